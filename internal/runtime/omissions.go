package runtime

import (
	"context"
	"slices"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// omissions holds what a table lacks of the records that it has read. Goroutines may share it.
type omissions map[deadletter.ID]*omission

// omission is what a table lacks of a record that has a dead letter.
type omission struct {
	table *catalog.Table
	// unmerged holds the keys whose events could not be merged.
	unmerged map[string]bool
	// unread is set if the record has failed before the merge. Then applied, unless it is nil, tells the events of the
	// buckets in which it has not.
	unread  bool
	applied func(*value.Event) bool
}

// isWhole reports whether the table has nothing of the record.
func (o *omission) isWhole() bool { return o.unread && o.applied == nil }

// covers reports whether the table lacks one of the record's events.
func (o *omission) covers(e *value.Event) bool {
	return o.isWhole() || (o.unread && !o.applied(e)) || o.unmerged[primaryKey(o.table, e)]
}

// loadOmissions reads a table's dead letters, and on top of them a snapshot's outbox if it has yet to be delivered.
func loadOmissions(ctx context.Context, table *catalog.Table, outbox string, renamed renames) (omissions, error) {
	omitted := omissions{}
	if outbox == "" {
		return omitted, nil
	}
	letters, _, err := findLetters(ctx, table)
	if err != nil {
		return nil, err
	}
	state, err := letters.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	err = letters.Scan(ctx, state, nil, func(row []value.Value) error {
		letter, err := deadletter.FromRow(row)
		if err != nil {
			return err
		}
		return omitted.apply(ctx, table, renamed, &deadletter.Change{Letter: letter})
	})
	if err != nil {
		return nil, err
	}
	progress, err := checkpoint.ReadProgress(letters.Table, state.Snapshot)
	if err != nil || progress.Delivered == outbox {
		return omitted, err
	}
	pending, err := paimon.ReadOutbox(ctx, table.Table, outbox, deadletter.Parse)
	for i := 0; err == nil && i < len(pending); i++ {
		err = omitted.apply(ctx, table, renamed, &pending[i])
	}
	return omitted, err
}

func (omitted omissions) apply(ctx context.Context, table *catalog.Table, renamed renames, c *deadletter.Change) error {
	id := renamed.current(c.ID)
	if c.Removed || c.Stage == deadletter.Ignored {
		delete(omitted, id)
		return nil
	}
	events, err := mergeEvents(ctx, table, &c.Letter)
	if err != nil {
		return err
	}
	o := &omission{table: table, unread: c.Stage != deadletter.Merge}
	if events != nil {
		o.unmerged = map[string]bool{}
	}
	for _, e := range events {
		o.unmerged[primaryKey(table, e)] = true
	}
	omitted[id] = o
	o.applied, err = inOtherBuckets(table, &c.Letter)
	return err
}

// mergeEvents returns the events of a letter that could not be merged, in today's columns.
func mergeEvents(ctx context.Context, table *catalog.Table, letter *deadletter.Letter) ([]*value.Event, error) {
	if len(letter.Detail.Events) == 0 {
		return nil, nil
	}
	written, err := table.SchemaAt(ctx, letter.Detail.SchemaID)
	if err != nil {
		return nil, err
	}
	var events []*value.Event
	for _, kept := range letter.Detail.Events {
		e, err := kept.Restore(written.Fields, table.Schema.Fields)
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// renames holds, by source, the positions of the files that have moved.
type renames map[string][]source.Position

func newRenames(resolved map[string][]source.Position) renames {
	renamed := renames{}
	for name, positions := range resolved {
		renamed[name] = slices.DeleteFunc(slices.Clone(positions), func(p source.Position) bool { return p.Formerly == "" })
	}
	return renamed
}

// current returns a record's id under the present name of its file.
func (renamed renames) current(id deadletter.ID) deadletter.ID {
	for _, p := range renamed[id.Source] {
		if p.Continues(id.Stream) {
			id.Stream = p.Stream
			break
		}
	}
	return id
}

func recordID(in *input, stream source.Position, offset int64) deadletter.ID {
	return deadletter.ID{Source: in.plan.Name, Stream: stream.Stream, TopicID: stream.TopicID, Offset: offset}
}

func primaryKey(table *catalog.Table, e *value.Event) string { return rowKey(table, e.Values) }

func rowKey(table *catalog.Table, row []value.Value) string {
	fields := table.Schema.Fields
	return string(value.AppendKey(nil, fields, fields.Indexes(table.Key), row))
}
