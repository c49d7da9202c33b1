package command

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/exec"
	"merger/internal/exec/flow"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/sink"
	"merger/sink/keyless"
)

func (r *Runner) changeData(ctx context.Context, s *config.DataChange) error {
	if edit, isEdit := s.Root.(*plan.Edit); isEdit {
		if edit.Key != nil {
			return r.editByKey(ctx, s, edit)
		}
		return r.editInPlace(ctx, s, edit)
	}
	insert := s.Root.(*plan.Insert)
	switch {
	case insert.IsOfValues():
		return r.insertValues(ctx, s)
	case insert.IsTruncate():
		return r.truncate(ctx, s, insert.Overwrite.Partitions)
	case len(s.Table.Key) > 0:
		return r.insertByKey(ctx, s, insert)
	}
	return r.insertQuery(ctx, s, insert)
}

// editByKey runs an UPDATE or a DELETE on a table that finds rows by their key.
func (r *Runner) editByKey(ctx context.Context, s *config.DataChange, edit *plan.Edit) error {
	cp := r.checkpointOfEdit(s.Identity)
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		if r.hasRun(table, cp, s.Pos) {
			return nil
		}
		stage := &exec.EditStage{Table: s.Table, Edit: edit}
		if err := exec.Commit(ctx, table, sink.Batch{Checkpoint: cp}, stage); err != nil {
			return err
		}
		r.logChange(stage.Kind().String(), s.Table.Name, zap.Int64("rows", stage.Rows))
		return nil
	})
}

// editInPlace runs an UPDATE, a DELETE or a MERGE INTO on a table that identifies rows by their position in its files,
// and not by a key.
func (r *Runner) editInPlace(ctx context.Context, s *config.DataChange, edit *plan.Edit) error {
	var counts exec.Counts
	ran, err := r.draft(ctx, s.Pos, s.Table, r.checkpointOfEdit(s.Identity), func(draft *keyless.Draft) (err error) {
		counts, err = exec.EditInPlace(ctx, draft, edit, r.runQuery)
		return err
	})
	if ran {
		r.logChange("changed rows", s.Table.Name, zap.Int64("updated", counts.Updated),
			zap.Int64("deleted", counts.Deleted), zap.Int64("inserted", counts.Inserted))
	}
	return err
}

// insertQuery runs an INSERT that overwrites, or that reads a stored table.
func (r *Runner) insertQuery(ctx context.Context, s *config.DataChange, insert *plan.Insert) error {
	cp := r.checkpointOf(s.Identity)
	cp.Edits = insert.Overwrite != nil
	cp.Empties = insert.Overwrite != nil && !insert.Overwrite.Dynamic && insert.Overwrite.Partitions == nil
	var rows int64
	ran, err := r.draft(ctx, s.Pos, s.Table, cp, func(draft *keyless.Draft) (err error) {
		rows, err = exec.InsertQuery(ctx, draft, insert, r.runQuery)
		if err != nil || insert.Overwrite == nil {
			return err
		}
		isReplaced := draft.Written()
		if !insert.Overwrite.Dynamic {
			isReplaced, err = partitions(s.Table, draft.State(), insert.Overwrite.Partitions)
			if err != nil {
				return err
			}
		}
		draft.Overwrite(isReplaced, readsTable(insert.Input, s.Table))
		return nil
	})
	if ran {
		r.logChange("wrote rows", s.Table.Name, zap.Int64("rows", rows), zap.Bool("overwrite", cp.Edits))
	}
	return err
}

// readsTable reports whether a query reads a table, at any snapshot.
func readsTable(query plan.Node, table *catalog.Table) bool {
	return slices.ContainsFunc(plan.Scans(query), func(scan *plan.Scan) bool {
		relation, isTable := scan.Relation.(*config.TableRelation)
		return isTable && relation.Table.Location() == table.Location()
	})
}

// truncate removes the rows of the partitions that meet a condition, or all rows if the condition is nil.
func (r *Runner) truncate(ctx context.Context, s *config.DataChange, condition *expr.Expr) error {
	cp := r.checkpointOfEdit(s.Identity)
	cp.Empties = condition == nil
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		if r.hasRun(table, cp, s.Pos) {
			return nil
		}
		if cp.Empties {
			if err := refuseToEmptyJoins(ctx, s, table); err != nil {
				return err
			}
		}
		return table.Drop(ctx, cp, func(state *paimon.State) (func(paimon.BucketID) bool, error) {
			return partitions(s.Table, state, condition)
		})
	})
}

// refuseToEmptyJoins fails if a table keeps the state of a join. Emptying the table would empty that state too, and
// later rows would then find no earlier partner.
func refuseToEmptyJoins(ctx context.Context, s *config.DataChange, table *sink.Sink) error {
	states, err := table.States(ctx)
	if err != nil || !slices.ContainsFunc(states.Names(), flow.IsOfJoin) {
		return err
	}
	return s.Errorf("DELETE its rows, which keeps the join's state; or DROP the table, and let the job fill it anew",
		"a join fills %s, and would forget the rows that it has read", s.Table.Name)
}

// write opens a table for one statement, calls work with it, and closes it.
func (r *Runner) write(ctx context.Context, target *catalog.Table, work func(*sink.Sink) error) error {
	table, err := runtime.OpenTable(ctx, target, r.Options)
	if err != nil {
		return err
	}
	err = work(table.Sink)
	return errors.Join(err, table.Close())
}

// checkpointOf returns the checkpoint for a statement: what the statement's commit records in the table's snapshot. A
// job file is run again at every restart. There the checkpoint carries the statement's identity, a hash of its text, so
// that later runs skip the statement.
func (r *Runner) checkpointOf(identity string) checkpoint.Checkpoint {
	if !r.Restartable {
		return checkpoint.Checkpoint{}
	}
	return checkpoint.Checkpoint{Statement: identity}
}

// checkpointOfEdit is checkpointOf for a statement that changes or removes stored rows.
func (r *Runner) checkpointOfEdit(identity string) checkpoint.Checkpoint {
	cp := r.checkpointOf(identity)
	cp.Edits = true
	return cp
}

// hasRun reports whether a table has already recorded a checkpoint's statement, and logs that if so.
func (r *Runner) hasRun(table *sink.Sink, cp checkpoint.Checkpoint, at sql.Pos) bool {
	if !table.Progress().Has(cp) {
		return false
	}
	r.Log.Info("passed over a statement that an earlier run has carried out", zap.Stringer("statement", at))
	return true
}
