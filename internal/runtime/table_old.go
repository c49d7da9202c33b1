package runtime

import (
	"context"
	"errors"
	"slices"
	"time"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// This file serves the callers that have not moved to sink.Sink yet.

// Commit calls Write.
func (t *Table) Commit(ctx context.Context, cp checkpoint.Checkpoint) error {
	batch := sink.Batch{Checkpoint: cp, Events: cp.Events, Tolerance: cp.Tolerance, DeadLetters: cp.Letters}
	if cp.Base == nil {
		return t.Write(ctx, batch)
	}
	if err := t.Refresh(ctx); err != nil && !errors.Is(err, checkpoint.ErrAltered) {
		return err
	}
	ids := cp.Events.Buckets()
	derived := false
	batch.Derive = func(_ context.Context, state *paimon.State) (*lsm.Buffer, error) {
		hasChanged := func(id paimon.BucketID) bool { return !cp.Base.Bucket(id).Same(state.Bucket(id)) }
		if derived || slices.ContainsFunc(ids, hasChanged) {
			return nil, checkpoint.ErrChanged
		}
		derived = true
		return cp.Events, nil
	}
	return t.Write(ctx, batch)
}

// ClaimWithKeys calls Claim.
func (t *Table) ClaimWithKeys(
	ctx context.Context, keys checkpoint.BucketKeys, resolve func(checkpoint.Progress) (map[string][]source.Position, error),
) error {
	return t.Claim(ctx, checkpoint.Claim{Keys: keys, Resolve: resolve})
}

// Deliver calls DeliverDeadLetters.
func (t *Table) Deliver(ctx context.Context) error {
	return t.DeliverDeadLetters(ctx)
}

// Age calls ApplyLifecycle.
func (t *Table) Age(ctx context.Context, now time.Time) error { return t.ApplyLifecycle(ctx, now) }

// EndTurn does nothing, since each commit releases the lease.
func (*Table) EndTurn(context.Context) {}

// NoteLoss does nothing, since each commit counts its losses.
func (*Table) NoteLoss(context.Context) {}

// FindStored returns what a table with a primary key stores about the key of a row, or nil.
func (t *Table) FindStored(ctx context.Context, row []value.Value) (*value.Row, error) {
	rows, err := t.Sink.FindStored(ctx, []sink.Key{sink.NewKey(t.Table, row)})
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}
