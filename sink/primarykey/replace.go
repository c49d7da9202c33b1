package primarykey

import (
	"context"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A rebuild replaces a table's rows by those of another table, the donor. It commits only the differences, as a
// checkpoint would: changed rows in a new sorted run, deletion vectors for the rows that they replace, and a changelog.
// So streaming readers, which skip a commit that overwrites files, see the replacement like any other change.

// Replace implements kind.Writer.
func (w *Writer) Replace(from *paimon.Table, state *paimon.State) checkpoint.Participant {
	return &replace{write: write{staged: w.newStaged()}, donor: from, donorState: state}
}

// replace is the checkpoint.Participant that gives each bucket the rows and the tombstones that it has in the donor.
type replace struct {
	write
	donor      *paimon.Table
	donorState *paimon.State
}

func (r *replace) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(attempt.Base.Buckets(), r.donorState.Buckets()) {
		ids = append(ids, bucket.ID)
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	ids = slices.Compact(ids)
	if err := r.freeLevels(ctx, attempt.Base, ids); err != nil {
		return err
	}
	if r.table.MovesRows {
		r.discardAll(ctx) // A bucket's sequence numbers depend on other buckets.
	}
	newFolder := r.folders()
	err := r.stageEach(ctx, attempt.Base, ids, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		in := bucketInput{areRows: true, folder: newFolder(), firstSequence: bucket.NextSequence()}
		if r.table.MovesRows {
			in.firstSequence = attempt.Base.Stripe(bucket.ID.Bucket).MaxSequence + 1
		}
		sorter := r.newSorter(r.resources.Scheduler.Workers())
		defer sorter.Release()
		if err := r.findDifferences(ctx, bucket, sorter.NewWriter()); err != nil {
			return nil, err
		}
		in.events = &sorter.Buffer
		return r.foldBucket(ctx, bucket, in)
	})
	if err != nil {
		return err
	}
	r.addTo(attempt)
	attempt.ChangesTable = true
	return nil
}

// findDifferences is a merge join of a bucket with the donor's. It adds to out each of the donor's rows that the bucket
// lacks, and a deleted row that remembers nothing for each key that only the bucket has.
func (r *replace) findDifferences(ctx context.Context, bucket *paimon.Bucket, out *lsm.SorterWriter) error {
	stored := openCursor(ctx, r.table.Table, bucket, true)
	wanted := openCursor(ctx, r.donor, r.donorState.Bucket(bucket.ID), true)
	fields := r.table.Schema.Fields
	removed := value.Row{Values: make([]value.Value, len(fields)), Kind: value.Delete}
	removed.Hidden = partialupdate.VacatedHidden()
	keyColumns := slices.Concat(r.table.SortKey, fields.Indexes(r.table.Schema.PartitionKeys))
	event := value.FullEvent(r.wrappedWidth())
	err := joinCursors(stored, wanted, func(old, next *paimon.MergedRow) error {
		if next == nil {
			for _, column := range keyColumns {
				removed.Values[column] = old.Values[column]
			}
			return out.Add(bucket.ID, old.Key, wrapRow(event, &removed))
		}
		isSame := old != nil && old.Kind == next.Kind && slices.Equal(old.Values, next.Values) &&
			old.Hidden == next.Hidden && (old.Hidden == "" || old.SchemaID == next.SchemaID)
		if isSame {
			return nil
		}
		return out.Add(bucket.ID, next.Key, wrapRow(event, next.Row))
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
