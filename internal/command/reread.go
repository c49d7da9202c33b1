package command

import (
	"context"
	"fmt"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/explain"
	"merger/internal/command/output"
	"merger/internal/command/replay"
	"merger/internal/command/verify"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
)

// This file holds the entry points of the commands that read again the records (Kafka records, or lines of files) that
// a job has already read. Each has a package for its work.

// Verify recomputes tables from their sources, and prints up to limit of the cells that differ. It fails if any do.
func (r *Runner) Verify(ctx context.Context, plan *config.Plan, tables []*catalog.Table, limit int64) error {
	verifier := verify.Verifier{
		Options:  r.Options,
		Plan:     plan,
		Printer:  output.NewPrinter(r.Out, r.Format, verify.Fields),
		Limit:    limit,
		RunSteps: r.stepsWith,
	}
	return verifier.Verify(ctx, tables)
}

// Explain prints what each insert, update or delete of one key has done to the key's row, and then the row that the
// table has.
func (r *Runner) Explain(ctx context.Context, job *config.Job, key *runtime.Key) error {
	timeline, err := explain.Trace(ctx, r.Options, job, key)
	if err != nil {
		return err
	}
	return timeline.Print(r.Out, r.Format, r.Log)
}

// Replay retries the dead letters of some tables: the bad records that the job has stored aside instead of applying
// them. For each table, it prints how many were applied, failed again, or were skipped.
func (r *Runner) Replay(ctx context.Context, plan *config.Plan, tables []*catalog.Table, order replay.Order) error {
	// The job file's ALTER statements run first, because one of them may be what makes the dead letters succeed.
	var alters []config.Step
	for _, step := range plan.Before {
		if change, isChange := step.(*config.CatalogChange); isChange && change.Alters {
			alters = append(alters, step)
		}
	}
	if err := r.steps(ctx, alters); err != nil {
		return err
	}
	printer := output.NewPrinter(r.Out, r.Format, paimon.ListFields("table applied# failed# skipped#"))
	for _, table := range tables {
		counts, err := replay.Run(ctx, r.Options, plan.Job, table, order)
		if err != nil {
			return fmt.Errorf("%s: %w", table.Name, err)
		}
		err = printer.Print([]value.Value{
			value.Text(table.Name), value.Int(counts.Applied), value.Int(counts.Failed), value.Int(counts.Skipped),
		})
		if err != nil {
			return err
		}
	}
	return printer.Finish()
}
