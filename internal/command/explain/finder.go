package explain

import (
	"slices"

	"merger/config"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// A record (a Kafka record, or a line of a file) is decoded into changes: inserts, updates or deletes of the source's
// rows. The job's queries turn each change into events, which are changes to the table's rows. "The key" is the one
// primary key that merger explain was asked about, and a step is one entry in that key's timeline. A change names the
// key if a query computes that key from the change's new or old row.

// finder finds the steps of the key in the records of one source. It serves one goroutine at a time.
type finder struct {
	*search
	from     *config.Source
	rereader *runtime.Rereader
	queries  []query

	// The remaining fields describe the current record.

	// ignored holds a step for each change that names the key but gives no event.
	ignored []step
	// applied holds a step for each event of the key.
	applied []step
	// eventCount counts events, whatever their key, and is never reset. If a change leaves it as it was, the change has
	// given no event.
	eventCount int
	// namesKey is set once a change has named the key, and kind is that of the last such change.
	namesKey bool
	kind     value.Kind
}

// query is one SELECT from the source into the table. The field feed evaluates the SELECT, but only to find a change's
// key and to test the WHERE. The events that it emits are discarded.
type query struct {
	plan *config.Feed
	feed *exec.Feed
}

func (s *search) newFinder(from *config.Source, history *connector.History) *finder {
	f := &finder{search: s, from: from}
	hooks := runtime.RereadHooks{Event: f.takeEvent, Change: f.takeChange}
	f.rereader = runtime.NewRereader(from, history, s.table, hooks)
	for _, plan := range from.Feeds {
		if plan.Table != s.table {
			continue
		}
		feed := exec.NewFeed(exec.FeedOptions{
			Pos: plan.Pos, Table: plan.Table, Filter: plan.Filter, Outputs: plan.Outputs, Source: from.Connector,
			Emit: func(*value.Event) error { return nil },
		})
		f.queries = append(f.queries, query{plan, feed})
	}
	return f
}

// searchRecord adds the steps of one record to the search.
func (f *finder) searchRecord(in source.Position, record *source.Record) error {
	possible, likely := f.rereader.Peek(record, func(row []value.Value, columns []int) bool {
		return !slices.ContainsFunc(columns, func(column int) bool { return row[column] != f.key.Row()[column] })
	})
	if !possible {
		return nil
	}
	f.ignored = f.ignored[:0]
	f.applied = f.applied[:0]
	f.namesKey = false
	f.kind = value.Insert
	bad, err := f.rereader.Read(in.Stream, record, 0)
	if err != nil {
		return err
	}
	steps := slices.Concat(f.ignored, f.applied)
	if bad != nil && (f.namesKey || likely) {
		steps = []step{{kind: f.kind, effects: noEffect("failed: ", bad.Err)}}
	}
	for _, found := range steps {
		found.ID = reread.RecordID(f.from, in, record.Offset)
		found.millis = record.Millis
		if err := f.add(found); err != nil {
			return err
		}
	}
	return nil
}

// takeChange calls apply, which turns a change into events, only if the change names the key. If no event results, it
// adds a step that says why.
func (f *finder) takeChange(change *decode.Change, apply func(*decode.Change) error) error {
	givesKey := func(q query) bool { return f.hasKey(q, change.Row) || f.hasKey(q, change.Before) }
	at := slices.IndexFunc(f.queries, givesKey)
	if at < 0 {
		return nil
	}
	f.namesKey = true
	f.kind = change.Kind
	eventsBefore := f.eventCount
	if err := apply(change); err != nil || f.eventCount > eventsBefore {
		return err
	}
	effects := noEffect("ignored: the table's options discard a ", change.Kind)
	if q := f.queries[at]; q.filtersOut(change) {
		effects = noEffect("left out: the WHERE of the query at ", q.plan.Pos, " does not hold")
	}
	f.ignored = append(f.ignored, step{kind: change.Kind, effects: effects})
	return nil
}

// hasKey reports whether a query computes the key from a row of the source. The row may be nil.
func (f *finder) hasKey(q query, sourceRow []value.Value) bool {
	row, computed := q.feed.KeyOf(sourceRow)
	return computed && f.key.Matches(row)
}

// filtersOut reports whether the query's WHERE drops the row of a change.
func (q query) filtersOut(change *decode.Change) bool {
	_ = q.feed.Retract(change, value.Origin{}, 0) // This evaluates the query, which has just succeeded for this change.
	return q.plan.Filter != nil && q.feed.NewRow() == nil
}

func (f *finder) takeEvent(event *value.Event) {
	f.eventCount++
	if f.key.Matches(event.Values) {
		f.applied = append(f.applied, step{kind: event.Kind, event: new(deadletter.CopyEvent(event))})
	}
}
