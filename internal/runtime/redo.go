package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/value"
	"merger/sink"
)

// A table may keep a copy of a source's current rows. A commit first applies the source's changes (inserts, updates and
// deletes) to that copy, and then folds the resulting events: it merges them into the table's rows. Either step may
// find that a record is bad. The copy must never hold a change that the table lacks. So the commit is then computed
// again without the whole record, which is called a redo. An origin identifies a record.

const (
	// redosMax bounds the redos of one commit.
	redosMax = 200
	// failuresOfOneRowMax is the number of bad records of one source row from which a commit leaves out the row's other
	// records too. The fold sees only some of a row's changes, so each redo may find just one more.
	failuresOfOneRowMax = 8
)

// ErrRedo may be returned by a stage of a TableCommit, to have the commit computed again.
var ErrRedo = errors.New("the commit must be computed again")

// TableCommit is one commit of the records that a job, or a command that reads records again, has buffered for a table.
type TableCommit struct {
	// Rows applies the changes to the table's copies. Its Tolerance says which records may be left out.
	Rows *current.Stage
	// SourceOf returns the name of a record's source.
	SourceOf func(value.Origin) string
	// Before and After are stages to run before and after Rows.
	Before, After []exec.Stage

	// LeftOut holds the records that the commit has found to be bad, and has applied nothing of.
	LeftOut map[value.Origin]BadRecord
}

// Run commits a batch. Its function DeadLetters, which must be set, is not given the records in LeftOut.
func (c *TableCommit) Run(ctx context.Context, table *sink.Sink, batch sink.Batch) error {
	return exec.WithKeyChanges(ctx, table, batch, func(batch sink.Batch, last ...exec.Stage) error {
		return c.run(ctx, table, batch, slices.Concat(c.After, last))
	})
}

func (c *TableCommit) run(ctx context.Context, table *sink.Sink, batch sink.Batch, after []exec.Stage) error {
	if c.Rows.Copies.IsEmpty() {
		return exec.Commit(ctx, table, batch, slices.Concat(c.Before, after)...)
	}
	c.LeftOut = map[value.Origin]BadRecord{}
	ofRecords := batch.Tolerance
	batch.Tolerance.Covers = func(origin value.Origin) bool {
		if origin.IsOfResult() {
			return c.Rows.SetsRowsAside
		}
		return ofRecords.MayReject(origin)
	}
	deadLetters := batch.DeadLetters
	batch.DeadLetters = func(rejected []sink.Rejection) ([]deadletter.OutboxEntry, error) {
		if err := c.leaveOutUnmerged(rejected); err != nil {
			return nil, err
		}
		return deadLetters(rejected)
	}
	stages := slices.Concat(c.Before, []exec.Stage{copiesStage{c}}, after)
	for range redosMax {
		if err := exec.Commit(ctx, table, batch, stages...); !errors.Is(err, ErrRedo) {
			return err
		}
	}
	return errors.New("the checkpoint was not committed, since each bad record that is set aside makes another " +
		"fail; correct the job, or shorten 'execution.checkpointing.interval'")
}

// leaveOutUnmerged returns ErrRedo if the fold has rejected events that have come from a copy, or from a stateful
// query such as a join.
func (c *TableCommit) leaveOutUnmerged(rejected []sink.Rejection) error {
	var failures []sink.EventError
	for i := range rejected {
		if rejected[i].Origin.IsOfResult() {
			failures = append(failures, rejected[i].EventError)
		}
	}
	if len(failures) > 0 {
		return cmp.Or(c.Rows.RefuseResults(failures), ErrRedo)
	}
	for i := range rejected {
		if r := &rejected[i]; r.MustRedo || c.Rows.Copies.Keeps(c.SourceOf(r.Origin)) {
			failures = append(failures, r.EventError)
		}
	}
	return c.leaveOut(failures, deadletter.Merge)
}

// leaveOut adds records to LeftOut, and returns ErrRedo if there are any.
func (c *TableCommit) leaveOut(failures []sink.EventError, stage deadletter.Stage) error {
	if len(failures) == 0 {
		return nil
	}
	before := len(c.LeftOut)
	for _, failure := range failures {
		if _, isKnown := c.LeftOut[failure.Origin]; !isKnown {
			c.LeftOut[failure.Origin] = BadRecord{stage, failure.Err}
		}
	}
	switch {
	case len(c.LeftOut) == before:
		return &failures[0] // The record is not the cause, since it has been left out already.
	case int64(len(c.LeftOut)) > c.Rows.Tolerance.RejectionsMax:
		return errors.Join(sink.ErrTooManyRejections, failures[0].Err)
	}
	c.Rows.ForgetRefusedResults()
	return ErrRedo
}

// copiesStage runs TableCommit.Rows without the records that are left out.
type copiesStage struct{ *TableCommit }

func (s copiesStage) Run(ctx context.Context, run *exec.StageRun) error {
	if len(s.LeftOut) > 0 {
		if err := s.Rows.Copies.EachRow(run.Input, s.giveUpRow); err != nil {
			return err
		}
		kept := &lsm.Buffer{}
		kept.ComeAfter(run.Input)
		kept.Skip(func(event *value.Event) bool {
			_, isLeftOut := s.LeftOut[event.Origin]
			return isLeftOut
		})
		run.Input = kept
	}
	if err := s.Rows.Run(ctx, run); err != nil {
		return err
	}
	return s.leaveOut(s.Rows.Rejected, deadletter.Query)
}

// giveUpRow leaves out all records of a source row, if too many of them could not be merged.
func (c *TableCommit) giveUpRow(records []value.Origin) {
	var failures []error
	for _, origin := range records {
		if bad := c.LeftOut[origin]; bad.Stage == deadletter.Merge {
			failures = append(failures, bad.Err)
		}
	}
	if len(failures) < failuresOfOneRowMax {
		return
	}
	cause := fmt.Errorf("too many other changes of its row could not be merged: %w", failures[0])
	for _, origin := range records {
		if _, isKnown := c.LeftOut[origin]; !isKnown {
			c.LeftOut[origin] = BadRecord{deadletter.Merge, cause}
		}
	}
}
