package command

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/internal/value"
)

// modifyAttemptsMax bounds how often an UPDATE or DELETE starts again because a job has written its buckets meanwhile.
const modifyAttemptsMax = 50

func (r *Runner) write(ctx context.Context, plan *catalog.Table, work func(*runtime.Table) error) error {
	table, err := runtime.OpenTable(ctx, plan, r.Options, 1)
	if err != nil {
		return err
	}
	return errors.Join(work(table), table.Close())
}

// checkpointOf returns the checkpoint of a statement, which a table takes only once if it stands in a job file.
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

// hasRun reports, and logs, whether a table has taken a checkpoint's statement before.
func (r *Runner) hasRun(table *runtime.Table, cp checkpoint.Checkpoint, at sql.Pos) bool {
	if !table.Progress().Has(cp) {
		return false
	}
	r.Log.Info("passed over a statement that an earlier run has carried out", zap.Stringer("statement", at))
	return true
}

func (r *Runner) modify(ctx context.Context, s *config.Modify) error {
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		if r.hasRun(table, r.checkpointOfEdit(s.Identity), s.Pos) {
			return nil
		}
		defer table.EndTurn(ctx)
		for range modifyAttemptsMax {
			seen := table.State()
			err := r.modifyOnce(ctx, s, table)
			if errors.Is(err, fs.ErrNotExist) {
				err = cmp.Or(table.Refresh(ctx), err)
			}
			if errors.Is(err, fs.ErrNotExist) && table.State() != seen {
				table.NoteLoss(ctx) // The job has expired what was being read.
			} else if !errors.Is(err, checkpoint.ErrChanged) {
				return err
			}
		}
		return errors.New("a job keeps changing these rows' buckets, and nothing was changed; stop the job, or try again")
	})
}

func (r *Runner) modifyOnce(ctx context.Context, s *config.Modify, table *runtime.Table) error {
	definition := s.Table.Schema
	key := definition.Fields.Indexes(s.Table.Key)
	reads := []*expr.Expr{s.Filter}
	event := value.Event{Values: make([]value.Value, len(definition.Fields)), Kind: value.Erase, Millis: time.Now().UnixMilli()}
	for _, column := range key {
		event.Given = append(event.Given, int32(column))
		reads = append(reads, expr.Column(column, definition.Fields[column].Type))
	}
	for _, o := range s.Outputs {
		event.Kind = value.Assign
		event.Given = append(event.Given, int32(o.Column))
		reads = append(reads, o.Expr)
	}
	slices.Sort(event.Given)

	events := table.NewSorter()
	defer events.Release()
	lane := events.NewLane()
	router := s.Table.NewRouter()
	cp := r.checkpointOfEdit(s.Identity)
	cp.Events = &events.Buffer
	cp.Base = table.State()
	var eventKey []byte
	var env expr.Env
	err := scanState(ctx, s.Table.Table, cp.Base, s.Filter, reads, func(row []value.Value) error {
		env.Row = row
		if s.Filter != nil && !s.Filter.Eval(&env).True() {
			return env.Err
		}
		for _, column := range key {
			event.Values[column] = row[column]
		}
		for _, o := range s.Outputs {
			event.Values[o.Column] = o.Eval(&env)
			if !event.Values[o.Column].Valid {
				event.Values[o.Column] = value.Cleared
			}
		}
		if env.Err != nil {
			return env.Err
		}
		eventKey = value.AppendKey(eventKey[:0], definition.Fields, s.Table.EventKey, event.Values)
		return lane.Add(router.Route(event.Values), eventKey, &event)
	})
	if err == nil {
		err = lane.Flush()
	}
	if err == nil {
		err = table.Commit(ctx, cp)
	}
	if err == nil {
		r.logChange(event.Kind.String(), s.Table.Name, zap.Int64("rows", cp.Events.Len()))
	}
	return err
}

// runStatement runs a step that reads or changes rows.
func (r *Runner) runStatement(ctx context.Context, step config.Step) error {
	switch s := step.(type) {
	case *config.Follow:
		return r.follow(ctx, s)
	case *config.Query:
		return r.query(ctx, s)
	case *config.Values:
		return r.insert(ctx, s)
	case *config.Modify:
		return r.modify(ctx, s)
	case *config.Edit:
		return r.edit(ctx, s)
	}
	return r.load(ctx, step.(*config.Load))
}
