package command

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/exec"
	"merger/internal/plan"
	"merger/sink"
)

// insertByKey runs an INSERT that reads stored tables, into a table that merges rows by their key.
func (r *Runner) insertByKey(ctx context.Context, s *config.DataChange, insert *plan.Insert) error {
	cp := r.checkpointOf(s.Identity)
	cp.Edits = true // Reading the table's sources again would not give these rows.
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		if r.hasRun(table, cp, s.Pos) {
			return nil
		}
		events := table.NewSorter()
		defer events.Release()
		read := func(visit exec.Visitor) error { return r.runQuery(ctx, insert.Input, visit) }
		rows, err := exec.InsertByKey(s.Table, insert, read, events)
		if err == nil {
			err = exec.Commit(ctx, table, sink.Batch{Checkpoint: cp, Events: &events.Buffer})
		}
		if _, isAboutRow := errors.AsType[*sink.EventError](err); isAboutRow {
			return fmt.Errorf("table %s: %w", s.Table.Name, err)
		}
		if err == nil {
			r.logChange("wrote rows", s.Table.Name, zap.Int64("rows", rows))
		}
		return err
	})
}
