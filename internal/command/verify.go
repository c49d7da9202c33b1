package command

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
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/sink/keyless"
)

// Verify recomputes tables from their sources, in the state folder, and prints up to limit of the cells that differ. It
// writes nothing to the warehouse, and fails if there is a difference.
func (r *Runner) Verify(ctx context.Context, plan *config.Plan, tables []*catalog.Table, limit int64) error {
	out := output.NewPrinter(r.Out, r.Format, paimon.ListFields("table key column stored recomputed"))
	var verdicts []error
	printed := int64(0)
	for _, table := range tables {
		c := &comparison{table: table, volatile: outputs(plan.Job, table, func(o config.Output) bool { return o.Volatile }), report: func(row []value.Value) error {
			printed++
			if limit > 0 && printed > limit {
				return nil
			}
			return out.Print(row)
		}}
		switch err := r.verify(ctx, plan, c); {
		case errors.Is(err, source.ErrHistory):
			verdicts = append(verdicts, fmt.Errorf("%s cannot be verified: %w", table.Name, err))
		case err != nil:
			return fmt.Errorf("%s: %w", table.Name, err)
		case c.differing > 0:
			verdicts = append(verdicts, c.verdict())
		}
	}
	if printed > 0 {
		verdicts = append(verdicts, out.Finish())
	}
	if limit > 0 && printed > limit {
		verdicts = append(verdicts, fmt.Errorf("%d of %d differences are listed; --limit 0 lists all", limit, printed))
	}
	return errors.Join(verdicts...)
}

func (r *Runner) verify(ctx context.Context, plan *config.Plan, c *comparison) error {
	state, err := c.table.LoadLatest(ctx)
	if err != nil {
		return err
	} else if state.Snapshot == nil {
		return errors.New("it has no snapshot; run the job first")
	}
	c.progress, err = checkpoint.ProgressAt(ctx, c.table.Table, state.Snapshot)
	if err != nil {
		return err
	} else if c.progress.Adopted != "" {
		return fmt.Errorf("%w: its first rows are those of %s", source.ErrHistory, c.progress.Adopted)
	}
	if others := c.leaveOutOthers(plan.Job); others != nil {
		r.Log.Warn("the table has also read sources that the job lacks, so only the job's own columns are compared", zap.Strings("sources", others))
	}
	folder, err := os.MkdirTemp(r.StateFolder, "verify-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	scratch, err := scratchTable(ctx, c.table, folder)
	if err != nil {
		return err
	}
	quiet := *r
	quiet.StateFolder = folder
	quiet.Log = r.Log.WithOptions(zap.IncreaseLevel(zap.WarnLevel))
	if err := quiet.steps(ctx, c.values(plan.Before, scratch)); err != nil {
		return err
	}
	c.faults, err = runtime.Recompute(ctx, plan.Job, c.table, scratch, state.Snapshot, quiet.Options)
	if err != nil {
		return err
	}
	if err := quiet.steps(ctx, c.values(plan.After, scratch)); err != nil {
		return err
	}
	if err := c.compare(ctx, state, scratch, keyless.Resources{MemoryBytes: r.MemoryBytes, Folder: folder}); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("snapshot %d expired while it was verified; stop the job, or keep snapshots for longer: %w", state.Snapshot.ID, err)
	} else if err != nil {
		return err
	}
	if c.differing == 0 {
		r.Log.Info("the table equals its sources", zap.String("table", c.table.Name), zap.Int64("snapshot", state.Snapshot.ID), zap.Int64("rows", c.rows))
	}
	return nil
}

func scratchTable(ctx context.Context, like *catalog.Table, folder string) (*catalog.Table, error) {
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
	maps.Copy(definition.Options, map[string]string{"changelog-producer": "none", "snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"})
	table, err := catalog.NewTable(like.Name, catalog.Place{Store: store, Folder: "table"}, definition)
	if err != nil {
		return nil, err
	}
	return table, paimon.WriteSchema(ctx, store, table.Folder, definition)
}

// outputs marks the columns of a table that a job fills in some way.
func outputs(job *config.Job, table *catalog.Table, matches func(config.Output) bool) []bool {
	marked := make([]bool, len(table.Schema.Fields))
	for _, s := range job.Sources {
		for _, feed := range s.Feeds {
			for _, o := range feed.Outputs {
				if feed.Table == table && matches(o) {
					marked[o.Column] = true
				}
			}
		}
	}
	return marked
}

// leaveOutOthers returns the sources that only another job reads. If there are any, the columns that this one never fills may be theirs.
func (c *comparison) leaveOutOthers(job *config.Job) (others []string) {
	for _, name := range slices.Sorted(maps.Keys(c.progress.Sources)) {
		if len(Readings(job, c.table.Name, name)) == 0 {
			others = append(others, name)
			c.shared = true
		}
	}
	for column, filled := range outputs(job, c.table, func(config.Output) bool { return true }) {
		c.volatile[column] = c.volatile[column] || (c.shared && !filled)
	}
	return others
}

// values returns the INSERTs of values that the table has taken from a job file, aimed at another.
func (c *comparison) values(steps []config.Step, to *catalog.Table) (aimed []config.Step) {
	for _, step := range steps {
		v, is := step.(*config.Values)
		if !is || v.Rows[0].Table.Location() != c.table.Location() || !slices.Contains(c.progress.Statements, v.Identity) {
			continue
		}
		copied := &config.Values{Pos: v.Pos}
		for i, row := range v.Rows {
			copied.Rows = append(copied.Rows, new(*row))
			copied.Rows[i].Table = to
		}
		aimed = append(aimed, copied)
	}
	return aimed
}
