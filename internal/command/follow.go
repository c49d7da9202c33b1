package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/command/output"
	"merger/internal/exec"
	"merger/internal/exec/batch"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink"
)

const (
	// followInterval is how often a follower that has caught up polls for the next snapshot. Each commit to a table
	// adds one snapshot, with the next id.
	followInterval = 200 * time.Millisecond
	// pollsPerListing is how many polls go by between two listings of the snapshots, since a listing is slow on S3.
	pollsPerListing = 10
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
	table *paimon.Table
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
		snapshot, err := f.await(ctx, next)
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

// await returns a snapshot as soon as it exists.
func (f *follower) await(ctx context.Context, id int64) (*paimon.Snapshot, error) {
	for polls := 0; ; polls++ {
		snapshot, err := f.table.PollSnapshot(ctx, id)
		if snapshot != nil || err != nil {
			return snapshot, err
		}
		if polls%pollsPerListing == 0 {
			if err := f.checkNotExpired(ctx, id); err != nil {
				return nil, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(followInterval):
		}
	}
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
	case s.CommitKind == paimon.Overwrite && s.ChangelogManifestList == "":
		return f.readDroppedPartitions(ctx, s)
	case s.CommitKind == paimon.Compact:
		return nil
	}

	listFiles := f.table.Changelog
	kindOfNewRows := value.Insert
	if options, _ := paimon.ParseOptions(definition); !options.Changelog {
		// Without a changelog, the snapshot's new data files are read instead. They do not say whether a row replaces
		// an older one, so every new row is shown as an update.
		listFiles = f.table.Delta
		kindOfNewRows = value.UpdateAfter
	}
	files, err := listFiles(ctx, s)
	if err != nil {
		return err
	}
	visitChanges := func(isWanted func(value.Kind) bool) error {
		for _, file := range files {
			err := f.table.ScanFile(ctx, file, nil, f.wanted, func(row *value.Row) error {
				if !isWanted(row.Kind) {
					return nil
				}
				f.kind = cmp.Or(row.Kind, kindOfNewRows) // value.Insert is zero.
				return f.visit(row.Values)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	if !f.table.MovesRows {
		return visitChanges(func(value.Kind) bool { return true })
	}
	// A row that moves is deleted in one partition's file, and added in another's. The delete must be shown first.
	if err := visitChanges(func(kind value.Kind) bool { return kind == value.Delete }); err != nil {
		return err
	}
	return visitChanges(func(kind value.Kind) bool { return kind != value.Delete })
}

// readDroppedPartitions visits a delete for each row of the partitions that a snapshot without a changelog has dropped.
// Those rows are read from the previous snapshot. A change of the number of buckets also makes an overwriting snapshot
// without a changelog, but drops no partition, so nothing is visited for it.
func (f *follower) readDroppedPartitions(ctx context.Context, s *paimon.Snapshot) error {
	files, err := f.table.Delta(ctx, s)
	if err != nil {
		return err
	}
	after, err := f.table.Load(ctx, s)
	if err != nil {
		return err
	}
	dropped := map[string]bool{}
	for _, file := range files {
		dropped[file.Bucket.Partition] = true
	}
	for _, bucket := range after.Buckets() {
		delete(dropped, bucket.ID.Partition)
	}
	if len(dropped) == 0 {
		return nil
	}
	before, err := f.table.LoadAt(ctx, paimon.Version{ID: s.ID - 1})
	if err != nil {
		return fmt.Errorf("snapshot %d has dropped rows of %s that can no longer be read; start again from the "+
			"table's current rows, under a new 'consumer-id' if any: %w", s.ID, f.table.Location(), err)
	}
	isDropped := func(id paimon.BucketID, _ *paimon.DataFile) bool { return dropped[id.Partition] }
	f.kind = value.Delete
	return f.table.ScanFiles(ctx, before, f.wanted, isDropped, f.visit)
}
