package reread

import (
	"context"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
)

// A record (a Kafka record, or a line of a file) gives events: inserts, updates and deletes of a table's rows. If that
// fails, the job sets the record aside as a dead letter. A commit first writes its changes to the dead letters into an
// outbox file, which is afterwards delivered (applied) to a separate table of dead letters.

// Omissions has an entry for each record that a table has read, but has set aside wholly or in part as a dead letter.
type Omissions map[deadletter.ID]*Omission

// Omission says which events of one record a table lacks. A nil Omission stands for a record whose events the table has
// all applied.
type Omission struct {
	table *catalog.Table
	// unmergedKeys is the set of the keys whose events could not be merged.
	unmergedKeys map[string]bool
	// holdsRecord is set if the dead letter holds the record, as when that could not be decoded.
	holdsRecord bool
	// isApplied is nil unless several processes share the job, each writing some of the table's buckets, and only some
	// buckets have set the record aside. It then reports whether an event belongs to one of the other buckets.
	isApplied func(*value.Event) bool
}

// IsWhole reports whether the whole record was omitted, so that the table has none of its events.
func (o *Omission) IsWhole() bool { return o != nil && o.holdsRecord && o.isApplied == nil }

// Covers reports whether the table lacks the given event of the record.
func (o *Omission) Covers(event *value.Event) bool {
	if o == nil {
		return false
	}
	if o.holdsRecord && (o.isApplied == nil || !o.isApplied(event)) {
		return true
	}
	return o.unmergedKeys[runtime.RowKey(o.table, event.Values)]
}

// LoadOmissions reads a table's dead letters. The argument progress is what one of the table's snapshots records, and
// names the newest outbox file as of that snapshot. If that file has not been delivered yet, LoadOmissions applies its
// changes to the result.
func LoadOmissions(
	ctx context.Context, table *catalog.Table, progress checkpoint.Progress, moved MovedFiles,
) (Omissions, error) {
	omitted := Omissions{}
	if progress.Outbox() == "" {
		return omitted, nil
	}
	deadLetters, state, err := runtime.LoadDeadLetters(ctx, table)
	if err != nil {
		return nil, err
	}
	err = deadLetters.Scan(ctx, state, nil, func(row []value.Value) error {
		deadLetter, err := deadletter.FromRow(row)
		if err != nil {
			return err
		}
		return omitted.apply(ctx, table, moved, &deadletter.OutboxEntry{DeadLetter: deadLetter})
	})
	if err != nil {
		return nil, err
	}
	delivery, err := checkpoint.ReadProgress(deadLetters.Table, state.Snapshot)
	if err != nil || delivery.Delivered == progress.Outbox() {
		return omitted, err
	}
	undelivered, err := paimon.ReadOutbox(ctx, table.Table, progress.Outbox(), deadletter.Parse)
	if err != nil {
		return nil, err
	}
	for i := range undelivered {
		if err := omitted.apply(ctx, table, moved, &undelivered[i]); err != nil {
			return nil, err
		}
	}
	return omitted, nil
}

// apply adds or removes the entry for one dead letter.
func (omitted Omissions) apply(
	ctx context.Context, table *catalog.Table, moved MovedFiles, update *deadletter.OutboxEntry,
) error {
	id := moved.Current(update.ID)
	// The stage Ignored means that the format has skipped an unparsable part of the record, under
	// 'ignore-parse-errors'. The table has all events that the rest gives, so nothing is omitted.
	if update.Removed || update.Stage == deadletter.Ignored {
		delete(omitted, id)
		return nil
	}
	events, err := runtime.UnmergedEvents(ctx, table, &update.DeadLetter)
	if err != nil {
		return err
	}
	omission := &Omission{table: table, holdsRecord: update.HoldsRecord()}
	if events != nil {
		omission.unmergedKeys = map[string]bool{}
	}
	for _, event := range events {
		omission.unmergedKeys[runtime.RowKey(table, event.Values)] = true
	}
	omitted[id] = omission
	omission.isApplied, err = runtime.InOtherBuckets(table, &update.DeadLetter)
	return err
}
