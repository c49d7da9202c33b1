package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/command/output"
	"merger/internal/exec"
	"merger/internal/exec/batch"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
	"merger/sink/changes"
)

// follow runs a streaming query, and prints each row with the kind of its change (+I, -U, +U or -D) in front. It ends
// when ctx is done, or at the query's LIMIT.
func (r *Runner) follow(ctx context.Context, s *config.Follow) error {
	printer := output.NewPrinter(r.Out, r.Format, slices.Concat(paimon.ListFields("rowkind"), s.Root.Fields()))
	relation := plan.Scans(s.Root)[0].Relation.(*config.TableRelation)
	if !relation.Table.Options.Changelog {
		r.Log.Warn("the table has no 'changelog-producer', so each new row shows as +U, with no old one")
	}
	f := &follower{Follow: s, table: relation.Table, start: relation.At, flush: printer.Flush}
	f.changes = changes.NewReader(f.table, plan.Scans(s.Root)[0].Wanted, r.NewSorter)
	var printed []value.Value
	executor := &batch.Executor{Read: f.read}
	err := executor.Run(ctx, s.Root, func(row []value.Value) error {
		printed = append(printed[:0], value.Text(f.kind.String()))
		printed = append(printed, row...)
		return printer.Print(printed)
	})
	if err == nil || ctx.Err() != nil {
		return printer.Finish()
	}
	return errors.Join(err, printer.Flush())
}

// follower reads a primary-key table's rows, and then the changes of each later snapshot, without end.
type follower struct {
	*config.Follow
	table   *paimon.Table
	changes *changes.Reader
	// start is the snapshot that the query's /*+ OPTIONS(…) */ hint names. The zero value means the newest.
	start paimon.Version
	// flush shows the rows that have been printed so far.
	flush func() error

	// wanted marks the columns that the query reads, and visit receives each row. Both are set by read.
	wanted []bool
	visit  exec.Visitor
	// kind is the kind of the change that is being visited.
	kind value.Kind
}

// read is the batch.Reader of the streaming query.
func (f *follower) read(ctx context.Context, scan *plan.Scan, _ *expr.Expr, visit exec.Visitor) error {
	f.wanted = scan.Wanted
	f.visit = visit
	next, err := f.begin(ctx)
	if err != nil {
		return err
	}
	for ; ; next++ {
		// A consumer is a named bookmark in the table, from which a restarted query continues. It advances only after
		// the rows have been shown, so a crash repeats rows and loses none.
		if err := f.flush(); err != nil {
			return err
		}
		if f.Consumer != "" {
			if err := f.table.SetConsumer(ctx, f.Consumer, next); err != nil {
				return err
			}
		}
		checkNotExpired := func() error { return f.checkNotExpired(ctx, next) }
		snapshot, err := changes.Await(ctx, f.table, next, changes.PollInterval, checkNotExpired)
		if err != nil {
			return err
		}
		if err := f.readChanges(ctx, snapshot); err != nil {
			return err
		}
	}
}

// begin visits the rows that the table already has, unless the query asks only for changes, starts from a snapshot id
// or a time, or continues from a stored consumer. It returns the id of the first snapshot whose changes the query
// wants.
func (f *follower) begin(ctx context.Context) (next int64, err error) {
	consumers, err := f.table.Consumers(ctx)
	if err != nil {
		return 0, err
	}
	for _, consumer := range consumers {
		if consumer.ID == f.Consumer {
			return consumer.NextSnapshot, nil
		}
	}
	if f.start.ID != 0 {
		return f.start.ID, nil
	}
	state, err := f.table.LoadAt(ctx, f.start)
	if err != nil {
		return 0, err
	}
	next, _ = state.Snapshot.Next()
	if f.OnlyChanges || !f.start.Time.IsZero() {
		return next, nil
	}
	if err := sink.CheckFinished(f.table, state.Snapshot); err != nil {
		return 0, err
	}
	f.kind = value.Insert
	return next, f.table.Scan(ctx, state, f.wanted, f.visit)
}

// checkNotExpired fails if a snapshot is missing because it has expired, and not because it is yet to come.
func (f *follower) checkNotExpired(ctx context.Context, id int64) error {
	ids, err := f.table.SnapshotIDs(ctx)
	if err != nil || len(ids) == 0 || ids[0] <= id {
		return err
	}
	return fmt.Errorf("snapshot %d of %s has expired before it was read; start again, "+
		"with /*+ OPTIONS('consumer-id' = 'NAME') */ to have the table keep what is unread", id, f.table.Location())
}

// readChanges visits the changes that one snapshot has made.
func (f *follower) readChanges(ctx context.Context, s *paimon.Snapshot) error {
	definition, err := f.table.SchemaAt(ctx, s.SchemaID)
	if err != nil {
		return err
	}
	_, typesFit := value.NewColumnMap(definition.Fields, f.table.Schema.Fields)
	switch {
	case !checkpoint.IsOurs(s):
		return sink.CheckFinished(f.table, s)
	case !typesFit:
		return fmt.Errorf("the type of a column of %s has changed; start again from snapshot %d",
			f.table.Location(), s.ID)
	case s.IsRollback():
		return fmt.Errorf("snapshot %d has rolled %s back, which cannot be shown as changes; "+
			"start again from the table's current rows, under a new 'consumer-id' if any", s.ID, f.table.Location())
	case s.CommitKind == paimon.Compact:
		return nil
	case s.ChangelogManifestList == "":
		return f.readWithoutChangelog(ctx, s, definition)
	}
	files, err := f.table.Changelog(ctx, s)
	if err != nil {
		return err
	}
	return changes.InOrderOfMoves(f.table, func(isWanted func(value.Kind) bool) error {
		for _, file := range files {
			err := f.table.ScanFile(ctx, file, nil, f.wanted, func(row *value.Row) error {
				if !isWanted(row.Kind) {
					return nil
				}
				return f.visitChange(row.Kind, row.Values)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// readWithoutChangelog visits the changes of a snapshot that has no changelog files. The data files do not say whether
// a row replaces an older one, so every new row is shown as an update.
func (f *follower) readWithoutChangelog(ctx context.Context, s *paimon.Snapshot, definition *schema.Table) error {
	if options, _ := paimon.ParseOptions(definition); options.Changelog && s.CommitKind == paimon.Append {
		return nil // The commit has changed no row.
	}
	parent, err := f.table.Snapshot(ctx, s.ID-1)
	if err != nil {
		return err
	}
	err = f.changes.Of(ctx, parent, s, f.visitChange)
	if errors.Is(err, changes.ErrNoParent) {
		return fmt.Errorf("%w; start again from the table's current rows, under a new 'consumer-id' if any", err)
	}
	return err
}

func (f *follower) visitChange(kind value.Kind, row []value.Value) error {
	f.kind = kind
	return f.visit(row)
}
