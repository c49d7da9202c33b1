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
	// wanted is nil in the first reading of the source. Later it holds the source rows whose changes are collected.
	wanted map[sourceRow]bool
	// isCopied says for each key that a change has had whether the table keeps a copy of such rows.
	isCopied map[*decode.SourceKey]bool

	// The remaining fields describe the current record.

	// ignored holds a step for each change that names the key but gives no event.
	ignored []step
	// applied holds a step for each event of the key, and for each collected change.
	applied []step
	// eventCount counts events, whatever their key, and is never reset. If a change leaves it as it was, the change has
	// given no event.
	eventCount int
	// namesKey is set once a change has named the key, and kind is that of the last such change.
	namesKey bool
	kind     value.Kind
	// hasCopiedChange is set once a change has been left for a later reading.
	hasCopiedChange bool
}

// query is one SELECT from the source into the table. The field feed evaluates the SELECT, but only to find a change's
// key and to test the WHERE. The events that it emits are discarded.
type query struct {
	plan *config.Feed
	feed *exec.Feed
}

func (s *search) newFinder(from *config.Source, history *connector.History, wanted map[sourceRow]bool) *finder {
	f := &finder{search: s, from: from, wanted: wanted, isCopied: map[*decode.SourceKey]bool{}}
	hooks := runtime.RereadHooks{
		Event: f.takeEvent, Change: f.takeChange, IgnoresNewFields: true, Copies: s.copies, Copied: f.takeCopied,
	}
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
	if !possible && f.wanted == nil {
		return nil
	}
	f.ignored = f.ignored[:0]
	f.applied = f.applied[:0]
	f.namesKey = false
	f.hasCopiedChange = false
	f.kind = value.Insert
	bad, err := f.rereader.Read(in.Stream, record, 0)
	if err != nil {
		return err
	}
	steps := slices.Concat(f.ignored, f.applied)
	for _, truncate := range f.rereader.TakeTruncates() {
		steps = append(steps, step{kind: value.Delete, truncate: &truncate})
	}
	// What the format has not skipped of a record still counts.
	if bad != nil && (bad.Stage != deadletter.Ignored || len(steps) == 0) {
		steps = nil
		if f.namesKey || (likely && f.wanted == nil && !f.hasCopiedChange) {
			steps = []step{{kind: f.kind, effects: noEffect("failed: ", bad.Err)}}
		}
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
	switch {
	case f.wanted != nil:
		return f.collect(change, apply)
	case change.Truncates:
		return apply(change)
	}
	at := f.queryNaming(change)
	if at < 0 {
		return nil
	}
	if f.goesToCopy(change) {
		f.hasCopiedChange = true
		return f.watch(sourceRow{f.from.Name, reread.RowName(change, change.KeyValues)})
	}
	f.namesKey = true
	f.kind = change.Kind
	eventsBefore := f.eventCount
	if err := apply(change); err != nil || f.eventCount > eventsBefore {
		return err
	}
	effects := noEffect("ignored: the table's options discard a ", change.Kind)
	if q := f.queries[at]; q.filtersOut(change) {
		effects = q.leftOut()
	}
	f.ignored = append(f.ignored, step{kind: change.Kind, effects: effects, index: f.rereader.ChangeIndex()})
	return nil
}

// queryNaming returns the index of a query that computes the key from a change's new or old row, or -1.
func (f *finder) queryNaming(change *decode.Change) int {
	givesKey := func(q query) bool { return f.hasKey(q, change.Row) || f.hasKey(q, change.Before) }
	return slices.IndexFunc(f.queries, givesKey)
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
		f.applied = append(f.applied, step{kind: event.Kind, event: keep(event), index: f.rereader.ChangeIndex()})
	}
}
