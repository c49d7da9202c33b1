package adopt

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Read adds an event for each key, and returns how many are visible. It takes as much memory again as the sorter does.
func (f *Fit) Read(ctx context.Context, events *lsm.Sorter) (int64, error) {
	var rows atomic.Int64
	workers := runtime.GOMAXPROCS(0)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, bucket := range f.State.Buckets() {
		group.Go(func() error {
			versions := &lsm.Sorter{BytesMax: events.BytesMax / int64(workers), Folder: events.Folder}
			defer versions.Release()
			if err := f.gather(ctx, bucket, versions.NewLane()); err != nil {
				return err
			}
			return f.merge(ctx, versions.Sorted(bucket.ID, len(f.Schema.Fields)), events.NewLane(), &rows)
		})
	}
	err := group.Wait()
	return rows.Load(), err
}

// gather adds every row of a bucket that is not masked. Its origin is its level and its sequence number.
func (f *Fit) gather(ctx context.Context, bucket *paimon.Bucket, lane *lsm.Lane) error {
	vectors, err := f.ReadVectors(ctx, bucket)
	e := value.FullEvent(len(f.Schema.Fields))
	var key []byte
	for i := 0; err == nil && i < len(bucket.Files); i++ {
		file := paimon.Placed{Bucket: bucket.ID, DataFile: bucket.Files[i]}
		err = cmp.Or(ctx.Err(), f.ScanFile(ctx, file, vectors, nil, func(row *value.Row) error {
			e.Values = row.Values
			e.Kind = row.Kind
			e.Origin = value.Origin{Stream: int(file.Level), Offset: row.Sequence}
			key = value.AppendKey(key[:0], f.Schema.Fields, f.SortKey, row.Values)
			return lane.Add(bucket.ID, key, e)
		}))
	}
	return errors.Join(err, lane.Flush())
}

func (f *Fit) merge(ctx context.Context, sorted *lsm.Events, lane *lsm.Lane, rows *atomic.Int64) error {
	e := value.FullEvent(len(f.into.Schema.Fields))
	router := f.into.NewRouter()
	var versions []value.Row
	var key []byte
	for sorted.NextKey() != nil && ctx.Err() == nil {
		versions = f.versions(sorted, versions[:0])
		row, err := f.rules.AsPaimon(versions)
		if err != nil {
			return err
		}
		e.Kind = value.Delete
		if !row.Kind.Retracts() {
			e.Kind = value.Adopt
			rows.Add(1)
		} else if !f.rules.KeepsLast() || !f.into.Rules.KeepsLast() {
			continue // Only there does a deleted row say no more than its sequence.
		}
		for i, v := range row.Values {
			e.Values[f.places[i]] = f.convert[i].Apply(v)
		}
		key = value.AppendKey(key[:0], f.into.Schema.Fields, f.into.EventKey, e.Values)
		if err := lane.Add(router.Route(e.Values), key, e); err != nil {
			return err
		}
	}
	return errors.Join(ctx.Err(), sorted.Err(), lane.Flush())
}

// versions appends those of the current key that count. They come by level, the lowest first.
func (f *Fit) versions(sorted *lsm.Events, versions []value.Row) []value.Row {
	complete := false
	for e := sorted.Next(); e != nil; e = sorted.Next() {
		if !complete {
			versions = slices.Grow(versions, 1)[:len(versions)+1]
			v := &versions[len(versions)-1]
			*v = value.Row{Values: append(v.Values[:0], e.Values...), Kind: e.Kind, Sequence: e.Origin.Offset}
			complete = f.looksUp && e.Origin.Stream > 0
		}
	}
	return versions
}
