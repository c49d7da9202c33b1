// Package verify is the work of merger verify: it recomputes a table from its sources into a scratch table in a
// temporary local folder, and lists the cells in which the two differ. It writes nothing to the warehouse, where the
// real tables are.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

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
	"merger/internal/storage"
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
	quiet.StateFolder, err = os.MkdirTemp(v.Options.StateFolder, "verify-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(quiet.StateFolder)
	scratch, err := createScratchTable(ctx, table, quiet.StateFolder)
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
	if err == nil && c.differingRows == 0 {
		v.Options.Log.Info("the table equals its sources",
			zap.String("table", table.Name), zap.Int64("snapshot", state.Snapshot.ID), zap.Int64("rows", c.rows))
	}
	return c, err
}

// fill gives the scratch table what the job file has given the real one, in the same order.
func (v *Verifier) fill(ctx context.Context, options runtime.Options, c *comparison, scratch *catalog.Table) error {
	if err := v.RunSteps(ctx, options, c.insertsOfValues(v.Plan.Before, scratch)); err != nil {
		return err
	}
	r := &recomputation{options: options, table: c.table, progress: c.progress}
	if err := r.run(ctx, v.Plan.Job, scratch); err != nil {
		return err
	}
	c.badRecords = r.badRecords
	return v.RunSteps(ctx, options, c.insertsOfValues(v.Plan.After, scratch))
}

// createScratchTable creates an empty table that merges as the given one does. It has no changelog, no Iceberg
// metadata, no expiry of rows, and keeps only its newest snapshot.
func createScratchTable(ctx context.Context, like *catalog.Table, folder string) (*catalog.Table, error) {
	store, err := storage.Open(folder, nil)
	if err != nil {
		return nil, err
	}
	definition := new(*like.Schema)
	definition.ID = 0
	definition.Options = maps.Clone(definition.Options)
	maps.DeleteFunc(definition.Options, func(key, _ string) bool {
		return key == paimon.IcebergOption || slices.Contains(lifecycle.Switches, key)
	})
	definition.Options["changelog-producer"] = "none"
	definition.Options["snapshot.num-retained.min"] = "1"
	definition.Options["snapshot.num-retained.max"] = "1"
	table, err := catalog.NewTable(like.Name, catalog.Place{Store: store, Folder: "table"}, definition)
	if err != nil {
		return nil, err
	}
	return table, paimon.WriteSchema(ctx, store, table.Folder, definition)
}

// insertsOfValues picks the INSERT … VALUES statements that the real table has applied, and returns copies of them that
// write to the scratch table.
func (c *comparison) insertsOfValues(steps []config.Step, scratch *catalog.Table) (aimed []config.Step) {
	for _, insert := range config.InsertsOfValues(steps, c.table) {
		if slices.Contains(c.progress.Statements, insert.Identity) {
			aimed = append(aimed, insert.Into(scratch))
		}
	}
	return aimed
}
