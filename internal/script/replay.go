package script

import (
	"context"
	"fmt"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/pipeline"
	"merger/internal/value"
)

// Replay applies the dead letters of tables that now succeed, and prints what has become of them.
func (r *Runner) Replay(ctx context.Context, plan *config.Job, tables []*catalog.Table) error {
	job, err := pipeline.Open(plan, r.Options)
	if err != nil {
		return err
	}
	defer job.Close()
	out := newPrinter(r.Out, r.Format, paimon.ListFields("table applied# failed# skipped#"))
	for _, table := range tables {
		n, err := job.Replay(ctx, table)
		if err != nil {
			return fmt.Errorf("%s: %w", table.Name, err)
		}
		if err := out.print([]value.Value{value.Text(table.Name), value.Int(n.Applied), value.Int(n.Failed), value.Int(n.Skipped)}); err != nil {
			return err
		}
	}
	return out.finish()
}
