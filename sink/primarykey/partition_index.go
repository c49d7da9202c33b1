package primarykey

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// If a table's primary key omits a partition column, a key's row may be in any bucket of the key's stripe: the buckets
// that have one number, in all partitions. The stripe's partition index says in which. It is part of local state, the
// writer's cache of the table in Pebble, where it is stored like a bucket whose rows have one column, the partition.
//
// The index is right for each key that has a row or a tombstone. It may also have stale entries for other keys, such as
// those of a dropped partition. They do no harm, since the key is then not found in the partition that they name.
//
// Each commit numbers its rows above all earlier rows of their stripe. So one sequence number, the index's mark, says
// which of the stripe's files the index has yet to read.

// staleIndexRatio is how many entries an index may have for each row in its stripe's files. A larger index is mostly
// stale, and is built again.
const staleIndexRatio = 2

// partitionIndex reads and changes the index of one stripe. Its methods must be given keys in ascending order.
type partitionIndex struct {
	*lsm.Rows
	entry value.Row
}

func (w *Writer) openPartitionIndex(stripe paimon.BucketID) *partitionIndex {
	// The entries do not depend on the table's schema, so they all have the schema id 0 and are never upgraded.
	return &partitionIndex{w.local.NewRows(stripe, 0, nil), value.Row{Values: make([]value.Value, 1)}}
}

// findBucket returns the bucket of a stripe that may hold a key, or nil if no bucket does.
func (x *partitionIndex) findBucket(state *paimon.State, stripe paimon.BucketID, key []byte) (*paimon.Bucket, error) {
	if found, err := x.Find(key, &x.entry); !found {
		return nil, err
	}
	bucket := state.Bucket(paimon.BucketID{Partition: x.entry.Values[0].S, Bucket: stripe.Bucket})
	if len(bucket.Files) == 0 {
		return nil, nil
	}
	return bucket, nil
}

// placement says that a key has been given a stored row in a partition, or that it has lost its row.
type placement struct {
	// partition is "" if the key has lost its row.
	partition string
	// isVisible is false for a tombstone.
	isVisible bool
	sequence  int64
}

// overrides reports whether the index should hold p rather than another placement of the same key. A table has at most
// one visible row for a key. Of several tombstones, the newest counts.
func (p placement) overrides(other placement) bool {
	if p.partition == "" || other.partition == "" {
		return p.partition != ""
	}
	if p.isVisible != other.isVisible {
		return p.isVisible
	}
	return p.sequence > other.sequence
}

// placementWidth is the number of values in a placement's event.
const placementWidth = 1

// wrap fills an event from value.FullEvent(placementWidth), since a sorter takes only events.
func (p placement) wrap(event *value.Event) *value.Event {
	event.Values[0] = value.Text(p.partition)
	event.Origin.Offset = p.sequence
	event.Kind = value.Delete
	if p.isVisible {
		event.Kind = value.Insert
	}
	return event
}

func unwrapPlacement(event *value.Event) placement {
	return placement{partition: event.Values[0].S, isVisible: event.Kind == value.Insert, sequence: event.Origin.Offset}
}

// update prepares the change that records some placements, and that moves the index's mark to a sequence number.
func (x *partitionIndex) update(ctx context.Context, placements *lsm.Events, mark int64) error {
	err := eachKey(ctx, placements, func(key []byte) error {
		var latest placement
		for event := placements.Next(); event != nil; event = placements.Next() {
			if next := unwrapPlacement(event); next.overrides(latest) {
				latest = next
			}
		}
		if latest.partition == "" {
			return x.Delete(key)
		}
		x.entry.Values[0] = value.Text(latest.partition)
		_, err := x.Set(key, &x.entry)
		return err
	})
	if err != nil {
		return err
	}
	return x.Seal(mark)
}

// catchUpPartitionIndex brings a stripe's index up to a state of the table. It reads the keys of the files that are
// newer than the index's mark.
func (w *Writer) catchUpPartitionIndex(ctx context.Context, state *paimon.State, id paimon.BucketID) error {
	stripe := state.Stripe(id.Bucket)
	mark, err := w.local.AppliedSequence(id)
	if err != nil {
		return err
	}
	entries, err := w.local.KeyCount(id)
	if err != nil {
		return err
	}
	if mark > stripe.MaxSequence || entries > staleIndexRatio*stripe.StoredRows {
		if err := w.local.DropBucket(id); err != nil {
			return err
		}
		mark = noRows
	}
	if mark == stripe.MaxSequence {
		return nil
	}

	started := time.Now()
	// Each worker may be catching up with a stripe of its own.
	sorter := w.newSorter(min(w.resources.Scheduler.Workers(), w.table.Options.Buckets))
	defer sorter.Release()
	out := sorter.NewWriter()
	for _, bucket := range stripe.Buckets {
		if err := w.readPlacements(ctx, bucket, mark, out); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	index := w.openPartitionIndex(id)
	defer index.Discard()
	if err := index.update(ctx, sorter.Sorted(id, placementWidth), stripe.MaxSequence); err != nil {
		return err
	}
	if sorter.Len() > 0 {
		w.log.Info("loaded the partitions of keys from the table", zap.Int32("bucket", id.Bucket),
			zap.Int64("rows", sorter.Len()), zap.Duration("took", time.Since(started)))
	}
	return index.Apply()
}

// readPlacements adds to out a placement for each of a bucket's visible and deleted rows with a sequence number above
// mark. It skips the rows that were visible and have been replaced.
func (w *Writer) readPlacements(ctx context.Context, bucket *paimon.Bucket, mark int64, out *lsm.SorterWriter) error {
	if bucket.MaxSequence() <= mark {
		return nil
	}
	vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return err
	}
	fields := w.table.Schema.Fields
	// The element after the last column stands for the hidden merge state, which tells whether a tombstone matters.
	wanted := append(make([]bool, len(fields)), true)
	for _, column := range w.table.SortKey {
		wanted[column] = true
	}
	rules := w.table.Rules.NewRowMerger()
	event := value.FullEvent(placementWidth)
	var key []byte
	readFile := func(file *paimon.DataFile) error {
		reader, err := w.table.ReadFile(ctx, bucket.ID, file, wanted)
		if err != nil {
			return err
		}
		defer reader.Close()
		marked := vectors[file.Name]
		for reader.Next() {
			row := reader.Row()
			p := placement{partition: bucket.ID.Partition, isVisible: row.Kind != value.Delete, sequence: row.Sequence}
			if row.Sequence <= mark || (p.isVisible && marked != nil && marked.Contains(reader.Position())) {
				continue
			}
			if !p.isVisible && rules.IsForgettable(row, math.MinInt64) {
				p.partition = ""
			}
			key = value.AppendKey(key[:0], fields, w.table.SortKey, row.Values)
			if err := out.Add(paimon.StripeID(bucket.ID.Bucket), key, p.wrap(event)); err != nil {
				return err
			}
		}
		return reader.Err()
	}
	isIndexed := func(file *paimon.DataFile) bool { return file.MaxSequence <= mark }
	for _, file := range slices.DeleteFunc(slices.Clone(bucket.Files), isIndexed) {
		if err := cmp.Or(ctx.Err(), readFile(file)); err != nil {
			return err
		}
	}
	return nil
}

// locate returns the bucket that may hold a key's stored row, or nil. The id is what paimon.Router gives for the key.
func (w *Writer) locate(ctx context.Context, id paimon.BucketID, key []byte) (*paimon.Bucket, error) {
	state := w.committer.State()
	if !paimon.IsStripe(id) {
		return state.Bucket(id), nil
	}
	if err := w.catchUpPartitionIndex(ctx, state, id); err != nil {
		return nil, err
	}
	index := w.openPartitionIndex(id)
	defer index.Discard()
	return index.findBucket(state, id, key)
}
