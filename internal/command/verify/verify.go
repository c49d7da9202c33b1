// Package verify is the work of merger verify: it recomputes a table from its sources into a scratch table in a
// temporary local folder, and lists the cells in which the two differ. It writes nothing to the warehouse, where the
// real tables are.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/lifecycle"
	"merger/internal/command/output"
	"merger/internal/command/reread"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
)

// Fields are the columns of the list of differences.
var Fields = paimon.ListFields("table key column stored recomputed")

// Verifier verifies the tables of one job file.
type Verifier struct {
	Options runtime.Options
	Plan    *config.Plan
	// RunSteps runs statements. Verify passes it copies of the job file's INSERT … VALUES statements, which write to
	// the scratch table instead of the real one.
	RunSteps func(context.Context, runtime.Options, []config.Step) error
	// Printer receives up to Limit differences, or all of them if Limit is 0.
	Printer *output.Printer
	Limit   int64

	differences int64
}

// Verify fails if one of the tables differs from its sources, or cannot be compared with them.
func (v *Verifier) Verify(ctx context.Context, tables []*catalog.Table) error {
	var verdicts []error
	for _, table := range tables {
		c, err := v.verifyTable(ctx, table)
		switch {
		case errors.Is(err, source.ErrHistory):
			verdicts = append(verdicts, fmt.Errorf("%s cannot be verified: %w", table.Name, err))
		case err != nil:
			return fmt.Errorf("%s: %w", table.Name, err)
		case c.differingRows > 0:
			verdicts = append(verdicts, c.verdict())
		case c.doubtfulRows > 0:
			verdicts = append(verdicts, fmt.Errorf("%s cannot be verified: %d of %s would be different if they were "+
				"computed now, which is no fault, since %s", table.Name, c.doubtfulRows, output.Count(c.rows, "row"),
				strings.Join(c.doubts, ", and ")))
		}
	}
	if v.differences > 0 {
		verdicts = append(verdicts, v.Printer.Finish())
	}
	if v.isPastLimit() {
		cut := fmt.Errorf("%d of %d differences are listed; --limit 0 lists all", v.Limit, v.differences)
		verdicts = append(verdicts, cut)
	}
	return errors.Join(verdicts...)
}

func (v *Verifier) isPastLimit() bool { return v.Limit > 0 && v.differences > v.Limit }

func (v *Verifier) report(difference []value.Value) error {
	v.differences++
	if v.isPastLimit() {
		return nil
	}
	return v.Printer.Print(difference)
}

func (v *Verifier) verifyTable(ctx context.Context, table *catalog.Table) (*comparison, error) {
	state, err := table.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	if state.Snapshot == nil {
		return nil, errors.New("it has no snapshot; run the job first")
	}
	progress, err := checkpoint.ProgressAt(ctx, table.Table, state.Snapshot)
	if err != nil {
		return nil, err
	}
	if progress.Adopted != "" {
		return nil, fmt.Errorf("%w: its first rows are those of %s", source.ErrHistory, progress.Adopted)
	}
	c := newComparison(v.Plan.Job, table, progress, v.report)
	c.partialCopies, err = reread.PartialCopies(ctx, v.Plan.Job, table, state.Snapshot)
	if err != nil {
		return nil, err
	}
	if c.otherSources != nil {
		v.Options.Log.Warn(
			"the table has also read sources that the job lacks, so only the job's own columns are compared",
			zap.Strings("sources", c.otherSources))
	}

	quiet := v.Options
	quiet.Log = quiet.Log.WithOptions(zap.IncreaseLevel(zap.WarnLevel))
	folder, err := reread.NewScratch(v.Options.StateFolder)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	quiet.StateFolder = folder.Folder
	scratch, err := folder.NewTable(ctx, table, lifecycle.Switches)
	if err != nil {
		return nil, err
	}
	if err := v.fill(ctx, quiet, c, scratch); err != nil {
		return nil, err
	}
	err = c.compare(ctx, quiet, state, scratch)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(
			"snapshot %d expired while it was verified; stop the job, or keep snapshots for longer: %w",
			state.Snapshot.ID, err)
	}
	if err == nil && c.differingRows+c.doubtfulRows == 0 {
		v.Options.Log.Info("the table equals its sources",
			zap.String("table", table.Name), zap.Int64("snapshot", state.Snapshot.ID), zap.Int64("rows", c.rows))
	}
	return c, err
}

// fill gives the scratch table what the job file has given the real one, in the same order.
func (v *Verifier) fill(ctx context.Context, options runtime.Options, c *comparison, scratch *catalog.Table) error {
	before := reread.InsertsOfValues(v.Plan.Before, c.table, c.progress, scratch)
	if err := v.RunSteps(ctx, options, before); err != nil {
		return err
	}
	r := &recomputation{options: options, table: c.table, progress: c.progress}
	if err := r.run(ctx, v.Plan.Job, scratch); err != nil {
		return err
	}
	c.badRecords = r.badRecords
	return v.RunSteps(ctx, options, reread.InsertsOfValues(v.Plan.After, c.table, c.progress, scratch))
}
