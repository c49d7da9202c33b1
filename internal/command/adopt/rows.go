package adopt

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// The original is the Paimon table that another engine has written, and that is being copied into a new table. It is an
// LSM tree for each bucket (hash partition of the keys), and may store several unmerged rows for one key. An event is a
// row together with its kind, such as insert or delete.

// Read adds the merged row of each key of the original to events, and returns how many of the keys are not deleted.
//
// It works on several buckets in parallel. For each bucket, it first sorts all stored rows by key, and then merges the
// rows of each key. That sorting takes up to events.BytesMax of memory, in addition to what events itself takes.
func (f *Fit) Read(ctx context.Context, events *lsm.Sorter) (int64, error) {
	var visibleRows atomic.Int64
	workers := runtime.GOMAXPROCS(0)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, bucket := range f.State.Buckets() {
		group.Go(func() error {
			stored := &lsm.Sorter{BytesMax: events.BytesMax / int64(workers), Folder: events.Folder}
			return f.readBucket(ctx, bucket, stored, events.NewWriter(), &visibleRows)
		})
	}
	err := group.Wait()
	if err == nil && f.MovesRows {
		err = f.checkKeysAreUnique(events)
	}
	return visibleRows.Load(), err
}

// checkKeysAreUnique fails if a key has more than one event. That can happen if the original's primary key omits a
// partition column, since Paimon does not look for a key's older row if the table has a fixed number of buckets.
func (f *Fit) checkKeysAreUnique(events *lsm.Sorter) error {
	fields := f.into.Schema.Fields
	for _, id := range events.Buckets() {
		sorted := events.Sorted(id, len(fields))
		for sorted.NextKey() != nil {
			sorted.Next()
			second := sorted.Next()
			if second == nil {
				continue
			}
			var keyFields schema.Fields
			var key []value.Value
			for _, column := range fields.Indexes(f.into.Key) {
				keyFields = append(keyFields, fields[column])
				key = append(key, second.Values[column])
			}
			return fmt.Errorf("the key %s has a row in several partitions of %s; have Flink delete the outdated rows, "+
				"and adopt again", value.AppendObject(nil, keyFields, key), f.Location())
		}
		if err := sorted.Err(); err != nil {
			return err
		}
	}
	return nil
}

// readBucket writes the merged row of each key of a bucket to out, as an event for the new table.
func (f *Fit) readBucket(
	ctx context.Context, bucket *paimon.Bucket, stored *lsm.Sorter, out *lsm.SorterWriter, visibleRows *atomic.Int64,
) error {
	// A deleted key keeps the value of its sequence field, the column that orders the key's updates, so that a late,
	// older update cannot bring the row back. A delete event can carry that value into the new table only if both
	// tables use the merge engine deduplicate, which keeps each key's newest row. Otherwise deleted keys are left out.
	// They are also left out if the original's rows move between partitions. A key that is deleted in this partition
	// may then live on in another, and Paimon allows no sequence field there.
	keepsDeletes := f.Rules.IsDeduplicate() && f.into.Rules.IsDeduplicate() && !f.MovesRows
	event := value.FullEvent(len(f.into.Schema.Fields))
	// The original does not say when a key was deleted, so 'merger.tombstone-ttl' counts from the adoption.
	event.Millis = time.Now().UnixMilli()
	router := f.into.NewRouter()
	var key []byte
	err := f.Merge(ctx, bucket, nil, stored, func(row *value.Row) error {
		switch {
		case !row.Kind.Retracts():
			event.Kind = value.Adopt
			visibleRows.Add(1)
		case keepsDeletes:
			event.Kind = value.Delete
		default:
			return nil
		}
		for i, v := range row.Values {
			event.Values[f.positions[i]] = f.convert[i].Apply(v)
		}
		key = value.AppendKey(key[:0], f.into.Schema.Fields, f.into.EventKey, event.Values)
		return out.Add(router.Route(event.Values), key, event)
	})
	return errors.Join(err, out.Flush())
}
