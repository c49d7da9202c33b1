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

// Omissions has an entry for each record that a table has read, but has set aside wholly or in part as a dead letter.
type Omissions map[deadletter.ID]*Omission

// Omission says which events of one record a table lacks. A nil Omission stands for a record that the table has whole.
type Omission struct {
	table *catalog.Table
	// unmergedKeys is the set of the keys whose events could not be merged.
	unmergedKeys map[string]bool
	// failedBeforeMerge is set if the record could not be decoded, or if a query failed on it.
	failedBeforeMerge bool
	// isApplied is nil unless some buckets of an instance group found the record good. It then reports whether an
	// event belongs to one of those buckets.
	isApplied func(*value.Event) bool
}

// IsWhole reports whether the table has no event of the record.
func (o *Omission) IsWhole() bool { return o != nil && o.failedBeforeMerge && o.isApplied == nil }

// Covers reports whether the table lacks one event of the record.
func (o *Omission) Covers(event *value.Event) bool {
	if o == nil {
		return false
	}
	if o.failedBeforeMerge && (o.isApplied == nil || !o.isApplied(event)) {
		return true
	}
	return o.unmergedKeys[runtime.RowKey(o.table, event.Values)]
}

// LoadOmissions reads the dead letters of a table at some progress. If the newest outbox file of that progress has not
// been delivered to the table of dead letters yet, its updates are applied on top.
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
	// At the stage Ignored, the format has passed over a part of the record, and the table has the record's events.
	if update.Removed || update.Stage == deadletter.Ignored {
		delete(omitted, id)
		return nil
	}
	events, err := runtime.UnmergedEvents(ctx, table, &update.DeadLetter)
	if err != nil {
		return err
	}
	omission := &Omission{table: table, failedBeforeMerge: update.Stage != deadletter.Merge}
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
