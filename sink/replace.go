package sink

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/value"
)

// A rebuild fills a temporary table, the donor, from the job's sources. One commit then gives the real table all that
// the donor has: its rows, its durable states, its positions in the sources, and its dead letters (stored bad records).

// Replacement says what replaces a table's content.
type Replacement struct {
	// Donor must have the table's definition, under the same schema id. Nothing may write it meanwhile.
	Donor *catalog.Table
	// Queries identifies the queries that have filled the donor.
	Queries map[string]checkpoint.Query
	// KeepsDeadLettersOf names the sources whose records the donor has not read again.
	KeepsDeadLettersOf []string
	// Check is given the table's progress before each attempt to commit. Its error ends the commit.
	Check func(checkpoint.Progress) error
}

// Replace commits a replacement, which fences every job that reads a source into the table.
func (s *Sink) Replace(ctx context.Context, r Replacement) error {
	donor, err := r.Donor.LoadLatest(ctx)
	if err != nil {
		return err
	}
	filled, err := checkpoint.ReadProgress(r.Donor.Table, donor.Snapshot)
	if err != nil {
		return err
	}
	cp := checkpoint.Checkpoint{Maintains: true, CostlyToRepeat: true}
	if err := s.Refresh(ctx); err != nil {
		return err
	}
	states, err := s.takeStates(ctx, r.Donor, donor.Snapshot, filled)
	if err != nil {
		return err
	}
	progress := checkpoint.PrepareFunc(func(ctx context.Context, attempt *checkpoint.Attempt) error {
		if err := r.Check(attempt.Progress); err != nil {
			return err
		}
		attempt.Progress = attempt.Progress.Rebuilt(filled, s.Token())
		attempt.Progress.Queries = r.Queries
		attempt.Required = true
		changes, err := s.replaceDeadLetters(ctx, r, attempt.Progress)
		if err != nil {
			return err
		}
		return s.prepareOutbox(ctx, attempt, changes)
	})
	if err := s.Commit(ctx, cp, progress, states, s.writer.Replace(r.Donor.Table, donor)); err != nil {
		return err
	}
	return s.DeliverPending(ctx)
}

// takeStates returns the participant that copies the donor's durable states.
func (s *Sink) takeStates(
	ctx context.Context, donor *catalog.Table, snapshot *paimon.Snapshot, filled checkpoint.Progress,
) (checkpoint.Participant, error) {
	from := state.NewStore(donor.Store, donor.Folder, nil)
	stored, err := from.ReadManifest(ctx, filled.StateManifest)
	if err != nil {
		return nil, err
	}
	states := from.NewDraft(stored)
	if len(stored) > 0 {
		RaiseGeneration(s.State().Snapshot, states, Generation(snapshot, states))
	}
	return s.states.restore(from, states.Manifest()), nil
}

// replaceDeadLetters returns the changes that turn the table's dead letters into the donor's. Only the differences are
// held in memory. Rebuilt is the progress that the table is about to get.
func (s *Sink) replaceDeadLetters(
	ctx context.Context, r Replacement, rebuilt checkpoint.Progress,
) ([]deadletter.OutboxEntry, error) {
	if err := s.DeliverPending(ctx); err != nil {
		return nil, err
	}
	stored, err := readDeadLetters(ctx, s.Table)
	if err != nil {
		return nil, err
	}
	wanted, err := readDeadLetters(ctx, r.Donor)
	if err != nil {
		return nil, err
	}
	var removals, additions []deadletter.OutboxEntry
	compare := func(oldRow, newRow []value.Value) (err error) {
		var old, added deadletter.DeadLetter
		var oldErr error
		if oldRow != nil {
			old, oldErr = deadletter.FromRow(oldRow)
		}
		if newRow != nil {
			added, err = deadletter.FromRow(newRow)
			added.Detail.Edits = int64(len(rebuilt.Statements))
			added.Detail.SetAsideMillis = cmp.Or(old.Detail.SetAsideMillis, added.Detail.SetAsideMillis)
		}
		isKept := newRow == nil && slices.Contains(r.KeepsDeadLettersOf, old.Source)
		if isKept || reflect.DeepEqual(old, added) {
			return errors.Join(oldErr, err)
		}
		if oldRow != nil {
			removals = append(removals, deadletter.OutboxEntry{DeadLetter: old, Removed: true})
		}
		if newRow != nil {
			additions = append(additions, deadletter.OutboxEntry{DeadLetter: added})
		}
		return errors.Join(oldErr, err)
	}
	err = stored.Compare(ctx, wanted, Comparison{Buckets: everyBucket, Visit: compare})
	return append(removals, additions...), err
}

// readDeadLetters returns a reader of the dead letters that have been delivered from a table.
func readDeadLetters(ctx context.Context, of *catalog.Table) (Reader, error) {
	table, _, err := FindDeadLetters(ctx, of)
	if err != nil {
		return nil, err
	}
	latest, err := table.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	return OpenReader(ctx, table.Table, latest)
}
