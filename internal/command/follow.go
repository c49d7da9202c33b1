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
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/keyless"
)

// followInterval is how often a follower that has caught up looks for a snapshot.
const followInterval = 200 * time.Millisecond

// follower prints the changes of a key table, each with its kind in front.
type follower struct {
	*Runner
	*config.Follow
	table *paimon.Table
	out   *output.Printer
	reads []*expr.Expr
	env   expr.Env
	row   []value.Value
	seen  int64
}

// follow ends when ctx is done, or at the query's limit.
func (r *Runner) follow(ctx context.Context, s *config.Follow) error {
	b := s.Branches[0]
	f := &follower{
		Runner: r, Follow: s, table: b.Scan.Table, reads: append(slices.Clip(b.Columns), b.Filter),
		out: output.NewPrinter(r.Out, r.Format, slices.Concat(paimon.ListFields("rowkind"), s.Fields)),
	}
	if !f.table.Options.Changelog {
		r.Log.Warn("the table has no 'changelog-producer', so each new row shows as +U, with no old one")
	}
	next, err := f.begin(ctx)
	for ; err == nil; next++ {
		err = f.out.Flush()
		if err == nil && s.Consumer != "" {
			err = f.table.SetConsumer(ctx, s.Consumer, next)
		}
		if err == nil {
			err = f.printChanges(ctx, next)
		}
	}
	if errors.Is(err, errEnough) || ctx.Err() != nil {
		return f.out.Finish()
	}
	return errors.Join(err, f.out.Flush())
}

// begin prints the first rows, if they are wanted, and returns the first snapshot whose changes are.
func (f *follower) begin(ctx context.Context) (next int64, err error) {
	at := f.Branches[0].Scan.At
	consumers, err := f.table.Consumers(ctx)
	if known := slices.IndexFunc(consumers, func(c paimon.Consumer) bool { return c.ID == f.Consumer }); known >= 0 {
		return consumers[known].NextSnapshot, nil
	} else if at.ID != 0 || err != nil {
		return at.ID, err
	}
	state, err := f.table.LoadAt(ctx, at)
	if err != nil {
		return 0, err
	}
	next, _ = state.Snapshot.Next()
	if f.OnlyChanges || !at.Time.IsZero() {
		return next, nil
	} else if err := checkFinished(f.table, state.Snapshot); err != nil {
		return 0, err
	}
	return next, scanState(ctx, f.table, state, nil, f.reads, func(row []value.Value) error { return f.print(value.Insert, row) })
}

// await returns a snapshot once it is there.
func (f *follower) await(ctx context.Context, id int64) (*paimon.Snapshot, error) {
	for looks := 0; ; looks++ {
		if s, err := f.table.PollSnapshot(ctx, id); s != nil || err != nil {
			return s, err
		}
		if looks%10 == 0 { // A listing is slow on S3.
			if ids, err := f.table.SnapshotIDs(ctx); err != nil {
				return nil, err
			} else if len(ids) > 0 && ids[0] > id {
				return nil, fmt.Errorf("snapshot %d of %s has expired before it was read; start again, with /*+ OPTIONS('consumer-id' = 'NAME') */ "+
					"to have the table keep what is unread", id, f.table.Location())
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(followInterval):
		}
	}
}

func (f *follower) printChanges(ctx context.Context, id int64) error {
	s, err := f.await(ctx, id)
	if err != nil {
		return err
	}
	written, err := f.table.SchemaAt(ctx, s.SchemaID)
	if err != nil {
		return err
	}
	_, fits := value.NewColumnMap(written.Fields, f.table.Schema.Fields)
	switch {
	case !checkpoint.IsOurs(s):
		return checkFinished(f.table, s)
	case !fits:
		return fmt.Errorf("the type of a column of %s has changed; start again from snapshot %d", f.table.Location(), id)
	case s.IsRollback():
		return fmt.Errorf("snapshot %d has rolled %s back, which no change shows; start again from its rows, under a new 'consumer-id' if any", id, f.table.Location())
	case s.CommitKind == paimon.Overwrite && s.ChangelogManifestList == "":
		return f.printDropped(ctx, s)
	case s.CommitKind == paimon.Compact:
		return nil
	}
	list := f.table.Changelog
	adds := value.Insert
	if options, _ := paimon.ParseOptions(written); !options.Changelog {
		list = f.table.Delta
		adds = value.UpdateAfter
	}
	files, err := list(ctx, s)
	for i := 0; err == nil && i < len(files); i++ {
		err = f.table.ScanFile(ctx, files[i], nil, keyless.Wanted(len(f.table.Schema.Fields), f.reads...), func(row *value.Row) error {
			return f.print(cmp.Or(row.Kind, adds), row.Values)
		})
	}
	return err
}

// printDropped prints a delete for each row of the partitions that a snapshot without a changelog has dropped. Only the
// snapshot before it has those rows. A change of the number of buckets drops no partition.
func (f *follower) printDropped(ctx context.Context, s *paimon.Snapshot) error {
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
		return fmt.Errorf("snapshot %d has dropped rows of %s that can no longer be read; start again from its rows, "+
			"under a new 'consumer-id' if any: %w", s.ID, f.table.Location(), err)
	}
	isDropped := func(id paimon.BucketID, _ *paimon.DataFile) bool { return dropped[id.Partition] }
	wanted := keyless.Wanted(len(f.table.Schema.Fields), f.reads...)
	return f.table.ScanFiles(ctx, before, wanted, isDropped, func(row []value.Value) error {
		return f.print(value.Delete, row)
	})
}

func (f *follower) print(kind value.Kind, input []value.Value) error {
	b := &f.Branches[0]
	f.env.Row = input
	if b.Filter != nil && !b.Filter.Eval(&f.env).True() {
		return f.env.Err
	}
	f.row = append(f.row[:0], value.Text(kind.String()))
	for _, e := range b.Columns {
		f.row = append(f.row, e.Eval(&f.env))
	}
	err := f.env.Err
	f.seen++
	if err == nil && f.seen > f.Offset && f.Limit != 0 {
		err = f.out.Print(f.row)
	}
	if err == nil && f.Limit >= 0 && f.seen-f.Offset >= f.Limit {
		return errEnough
	}
	return err
}
