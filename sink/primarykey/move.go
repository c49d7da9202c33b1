package primarykey

import (
	"cmp"
	"context"
	"math"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
)

// This file commits events (buffered inserts, updates and deletes) to a table whose primary key omits a partition
// column. They come grouped by stripe: the buckets that have one number, in all partitions. A key has at most one
// stored row in its stripe, and the stripe's partition index says in which bucket. A commit takes three steps, each of
// which reads only what belongs to the keys of the events:
//
//  1. Regroup the events by the bucket that holds their key.
//  2. Fold each bucket: merge its events into its rows, and sort the results by the bucket in which they belong.
//  3. Write each bucket's results as a new sorted run, and prepare the update of the partition indexes.
//
// The first two steps are in move_fold.go.

// move is the checkpoint.Participant for such a commit. If another writer commits first, it repeats the three steps
// only for the stripes which that writer has changed.
type move struct {
	write
	// stagedOn is the state on which the changes were staged. It is nil unless the last Prepare has succeeded.
	stagedOn *paimon.State
}

func (m *move) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	stripes := m.events.Buckets()
	kept := m.discardOutdated(ctx, attempt.Base)
	unstaged := slices.DeleteFunc(slices.Clone(stripes), func(id paimon.BucketID) bool { return kept[id.Bucket] })
	m.stagedOn = nil
	if err := m.stageStripes(ctx, attempt.Base, unstaged); err != nil {
		return err
	}
	m.stagedOn = attempt.Base
	m.addTo(attempt)
	attempt.ChangesTable = len(stripes) > 0
	return nil
}

// discardOutdated discards the changes of the stripes that differ in state from when they were staged. It returns the
// numbers of the stripes whose changes it has kept.
func (m *move) discardOutdated(ctx context.Context, state *paimon.State) map[int32]bool {
	kept := map[int32]bool{}
	for _, c := range m.changes {
		if id := c.Base.ID; paimon.IsStripe(id) {
			kept[id.Bucket] = m.stagedOn != nil && m.resetsSeen == m.resets && m.stagedOn.SameAt(state, id)
		}
	}
	var current []*change
	for _, c := range m.changes {
		if kept[c.Base.ID.Bucket] {
			current = append(current, c)
		} else {
			m.discard(ctx, c)
		}
	}
	m.changes = current
	return kept
}

// stageStripes stages a change for each bucket whose rows the events of some stripes affect, and one for the partition
// index of each of those stripes.
func (m *move) stageStripes(ctx context.Context, state *paimon.State, stripes []paimon.BucketID) error {
	results := m.newSorter(2) // The other sorter is that of the regrouped events.
	defer results.Release()
	outcomes, err := m.foldStripes(ctx, state, stripes, results)
	if err != nil {
		return err
	}
	buckets := slices.DeleteFunc(results.Buckets(), paimon.IsStripe)
	if err := m.freeLevels(ctx, state, buckets); err != nil {
		return err
	}
	newFolder := m.folders()
	err = m.stageEach(ctx, state, buckets, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		c, err := m.foldBucket(ctx, bucket, bucketInput{
			events:        &results.Buffer,
			areRows:       true,
			folder:        newFolder(),
			firstSequence: state.Stripe(bucket.ID.Bucket).MaxSequence + 1,
		})
		if c != nil {
			c.horizonMillis = outcomes[bucket.ID.Bucket].horizonMillis
		}
		return c, err
	})
	if err != nil {
		return err
	}
	marks := m.marksAfterCommit(state, stripes)
	return m.stageEach(ctx, state, stripes, func(ctx context.Context, stripe *paimon.Bucket) (*change, error) {
		index := m.openPartitionIndex(stripe.ID)
		c := &change{
			BucketChange: paimon.BucketChange{Base: stripe},
			effect:       indexesPartitions,
			rows:         index.Rows,
			foldOutcome:  *outcomes[stripe.ID.Bucket],
		}
		return c, index.update(ctx, results.Sorted(stripe.ID, placementWidth), marks[stripe.ID.Bucket])
	})
}

// foldStripes takes the first two steps, and adds their results to a sorter. It returns the outcomes by bucket number.
func (m *move) foldStripes(
	ctx context.Context, state *paimon.State, stripes []paimon.BucketID, results *lsm.Sorter,
) (map[int32]*foldOutcome, error) {
	scheduler := m.resources.Scheduler
	// The indexes catch up before the regrouping begins, since both need the memory for sorting.
	err := scheduler.ForEach(ctx, len(stripes), func(ctx context.Context, i int) error {
		return m.catchUpPartitionIndex(ctx, state, stripes[i])
	})
	if err != nil {
		return nil, err
	}
	regrouped := m.newSorter(2)
	defer regrouped.Release()
	err = scheduler.ForEach(ctx, len(stripes), func(ctx context.Context, i int) error {
		return m.regroup(ctx, state, stripes[i], regrouped.NewWriter())
	})
	if err != nil {
		return nil, err
	}

	buckets := regrouped.Buckets()
	folded := make([]foldOutcome, len(buckets))
	newFolder := m.folders()
	err = scheduler.ForEach(ctx, len(buckets), func(ctx context.Context, i int) error {
		folder := newFolder()
		events := regrouped.Sorted(buckets[i], len(m.table.Schema.Fields))
		err := m.foldAndPlace(ctx, state.Bucket(buckets[i]), events, folder, results.NewWriter())
		folded[i] = outcomeOf(folder)
		return cmp.Or(err, folder.Close())
	})
	outcomes := map[int32]*foldOutcome{}
	for _, stripe := range stripes {
		outcomes[stripe.Bucket] = &foldOutcome{horizonMillis: math.MaxInt64}
	}
	for i, bucket := range buckets {
		outcomes[bucket.Bucket].add(folded[i])
	}
	return outcomes, err
}

// marksAfterCommit returns, by bucket number, the highest sequence number that each stripe will have once the staged
// changes are committed.
func (m *move) marksAfterCommit(state *paimon.State, stripes []paimon.BucketID) map[int32]int64 {
	marks := map[int32]int64{}
	for _, stripe := range stripes {
		marks[stripe.Bucket] = state.Stripe(stripe.Bucket).MaxSequence
	}
	for _, c := range m.changes {
		number := c.Base.ID.Bucket
		marks[number] = max(marks[number], paimon.SortedRun(c.Added).MaxSequence())
	}
	return marks
}
