package command

import (
	"context"
	"fmt"
	"slices"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
)

// Replay applies the dead letters of tables that now succeed, and prints what has become of them.
func (r *Runner) Replay(ctx context.Context, plan *config.Plan, tables []*catalog.Table, o runtime.ReplayOptions) error {
	// An ALTER in the job file may be the very fix that the letters have waited for.
	alters := slices.DeleteFunc(slices.Clone(plan.Before), func(step config.Step) bool {
		change, is := step.(*config.Change)
		return !is || !change.Alters
	})
	if err := r.steps(ctx, alters); err != nil {
		return err
	}
	job, err := runtime.Open(plan.Job, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	out := output.NewPrinter(r.Out, r.Format, paimon.ListFields("table applied# failed# skipped#"))
	for _, table := range tables {
		n, err := job.Replay(ctx, table, o)
		if err != nil {
			return fmt.Errorf("%s: %w", table.Name, err)
		}
		if err := out.Print([]value.Value{value.Text(table.Name), value.Int(n.Applied), value.Int(n.Failed), value.Int(n.Skipped)}); err != nil {
			return err
		}
	}
	return out.Finish()
}
