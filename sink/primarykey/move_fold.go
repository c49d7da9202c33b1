package primarykey

import (
	"context"
	"slices"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/base/heartbeat"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// If a table's primary key omits a partition column, the events (inserts, updates and deletes) of a key are folded, or
// merged, into its one stored row, in whichever partition that is. The result then belongs:
//
//   - in the partition that its values name, if it is visible;
//   - where the stored row was, if it is a tombstone: a deleted row that is kept to guard against late events.
//
// A key that leaves a bucket vacates it with a deleted row that remembers nothing. Merely marking the old row in a
// deletion vector could uncover an older tombstone of the key, and would not reach other writers' caches of the bucket.
//
// A stripe is the buckets that have one number, in all partitions. Its partition index maps each key to a partition.

// regroup copies the events of a stripe to out, each under the bucket that holds its key. The events of a key without
// a row go under the bucket that the first of them names.
func (m *move) regroup(ctx context.Context, state *paimon.State, stripe paimon.BucketID, out *lsm.SorterWriter) error {
	done := m.resources.Scheduler.Busy()
	defer done()
	index := m.openPartitionIndex(stripe)
	defer index.Discard()
	firstPartition := m.newFirstPartitions()
	events := m.events.Sorted(stripe, len(m.table.Schema.Fields))
	err := eachKey(ctx, events, func(key []byte) error {
		bucket, err := index.findBucket(state, stripe, key)
		if err != nil {
			return err
		}
		id := paimon.BucketID{Bucket: stripe.Bucket}
		if bucket != nil {
			id = bucket.ID
		}
		for event := events.Next(); event != nil; event = events.Next() {
			if id.Partition == "" {
				id.Partition = firstPartition(event)
			}
			if err := out.Add(id, key, event); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// newFirstPartitions returns a function that gives the partition for the first event of a key without a row. The key's
// tombstone may be stored there, so the partition must be valid even if the event lacks its values or has bad ones.
func (w *Writer) newFirstPartitions() func(*value.Event) string {
	fields := w.table.Schema.Fields
	columns := fields.Indexes(w.table.Schema.PartitionKeys)
	router := w.table.NewRouter()
	// blank has the values that a data file holds for a column without a value: null, or zero if it is NOT NULL.
	blank := make([]value.Value, len(fields))
	for _, column := range columns {
		blank[column].Valid = fields[column].Type.NotNull
	}
	row := slices.Clone(blank)
	return func(event *value.Event) string {
		for _, column := range columns {
			row[column] = blank[column]
			if event.Values[column].Valid {
				row[column] = event.Values[column]
			}
		}
		partition := router.Partition(row)
		if router.CheckPartition() == nil {
			return partition
		}
		return router.Partition(blank)
	}
}

// placer sends the folded rows of one bucket to the buckets in which they belong.
type placer struct {
	// from is the bucket whose keys are being folded.
	from   paimon.BucketID
	router *paimon.Router
	// out takes wrapped rows under the ids of buckets, and changes of the partition index under the stripe's id.
	out *lsm.SorterWriter
	// vacated is the row with which a key leaves the bucket. It has values only in the key and the partition columns.
	vacated    value.Row
	keyColumns []int
	// rowEvent and placementEvent are reused for what is added to out.
	rowEvent       *value.Event
	placementEvent *value.Event
}

func (w *Writer) newPlacer(from paimon.BucketID, out *lsm.SorterWriter) (*placer, error) {
	fields := w.table.Schema.Fields
	partition, err := w.table.PartitionValues(from)
	if err != nil {
		return nil, err
	}
	vacated := value.Row{Values: make([]value.Value, len(fields)), Kind: value.Delete}
	vacated.Hidden = partialupdate.VacatedHidden()
	for i, column := range fields.Indexes(w.table.Schema.PartitionKeys) {
		vacated.Values[column] = partition[i]
	}
	return &placer{
		from:           from,
		router:         w.table.NewRouter(),
		out:            out,
		vacated:        vacated,
		keyColumns:     w.table.SortKey,
		rowEvent:       value.FullEvent(w.wrappedWidth()),
		placementEvent: value.FullEvent(placementWidth),
	}, nil
}

// foldAndPlace folds a bucket's events into its rows, and adds the results to out. It changes nothing.
func (w *Writer) foldAndPlace(
	ctx context.Context, bucket *paimon.Bucket, events *lsm.Events, folder *fold.Folder, out *lsm.SorterWriter,
) error {
	done := w.resources.Scheduler.Busy()
	defer done()
	if err := w.catchUpIfBehind(ctx, bucket); err != nil {
		return err
	}
	p, err := w.newPlacer(bucket.ID, out)
	if err != nil {
		return err
	}
	folder.Beat = func() { heartbeat.Beat(ctx) }
	rows := w.newRows(ctx, bucket.ID)
	defer rows.Discard()
	row := &value.Row{Values: make([]value.Value, len(w.table.Schema.Fields))}
	err = eachKey(ctx, events, func(key []byte) error {
		found, err := rows.Find(key, row)
		if err != nil {
			return err
		}
		wasVisible := found && row.Kind != value.Delete
		known, err := foldRow(folder, rows, key, row, found, events)
		switch {
		case !known:
			return err
		case folder.MustStore(row):
			return p.place(key, row, found, wasVisible)
		case found:
			return p.remove(key, row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// place sends a key's folded row to its bucket. Found and wasVisible describe the key's stored row.
func (p *placer) place(key []byte, row *value.Row, found, wasVisible bool) error {
	to := p.from
	if row.Kind != value.Delete {
		to.Partition = p.router.Partition(row.Values)
	}
	if err := p.out.Add(to, key, wrapRow(p.rowEvent, row)); err != nil {
		return err
	}
	if to == p.from && wasVisible {
		return nil // The index names this partition already.
	}
	if to != p.from && found {
		if err := p.vacate(key, row); err != nil {
			return err
		}
	}
	return p.index(key, to.Partition)
}

// remove takes a key out of the bucket and out of the index.
func (p *placer) remove(key []byte, row *value.Row) error {
	if err := p.vacate(key, row); err != nil {
		return err
	}
	return p.index(key, "")
}

func (p *placer) vacate(key []byte, row *value.Row) error {
	for _, column := range p.keyColumns {
		p.vacated.Values[column] = row.Values[column]
	}
	return p.out.Add(p.from, key, wrapRow(p.rowEvent, &p.vacated))
}

// index records a key's partition, which is "" if the key has no row.
func (p *placer) index(key []byte, partition string) error {
	return p.out.Add(paimon.StripeID(p.from.Bucket), key, placement{partition: partition}.wrap(p.placementEvent))
}
