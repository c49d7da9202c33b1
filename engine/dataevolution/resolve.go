package dataevolution

import (
	"slices"

	"merger/internal/paimon"
)

// A change is the files that one writer has prepared from an earlier snapshot, its base, and now wants to commit. A row
// range is some rows with consecutive row ids, and the files that hold their columns. Dedicated files hold BLOB or
// VECTOR columns, and all other files are normal files. A row range's anchor is its oldest normal file. A file's
// version, which Paimon stores as its sequence number, is the id of the snapshot that added the file.

// Outcome is what a change does to one snapshot of the table: the files and indexes that the next snapshot must add and
// remove.
type Outcome struct {
	// Kind is the snapshot's commit kind.
	Kind      string
	NextRowID int64
	// Buckets lists the buckets that change, in a fixed order.
	Buckets []*BucketOutcome
}

// BucketOutcome is what a change does to one bucket. The caller must still write the changed deletion vectors to files.
type BucketOutcome struct {
	paimon.BucketChange
	// ChangedDeletionVectors holds the changed deletion vectors, by the name of their row range's anchor. Nil removes a
	// deletion vector.
	ChangedDeletionVectors paimon.DeletionVectors
}

// bucketSource gives the buckets of one state of a table, as a paimon.State does.
type bucketSource interface {
	Bucket(id paimon.BucketID) *paimon.Bucket
	Buckets() []*paimon.Bucket
}

// resolution is one call of Resolve.
type resolution struct {
	options *Options
	schemas Schemas
	change  *TableChange
	state   bucketSource
	// snapshotID is the id of the snapshot that is to commit the change.
	snapshotID int64
	outcome    Outcome
	// outcomeByBucket finds the elements of outcome.Buckets.
	outcomeByBucket map[paimon.BucketID]*BucketOutcome
}

// Resolve applies a change to the newest state of the table. It returns a *Conflict if other writers have made the
// change invalid.
//
// Since lists the files that the snapshots after the change's base have added or removed, apart from compactions. The
// list may be left empty unless the change NeedsHistory.
func (o *Options) Resolve(
	change *TableChange, state *paimon.State, since []paimon.BucketFile, schemas Schemas,
) (*Outcome, error) {
	r := &resolution{options: o, schemas: schemas, change: change, state: state}
	r.snapshotID, r.outcome.NextRowID = state.Snapshot.Next()
	return r.resolve(since)
}

func (r *resolution) resolve(since []paimon.BucketFile) (*Outcome, error) {
	r.outcomeByBucket = map[paimon.BucketID]*BucketOutcome{}
	r.outcome.Kind = r.change.commitKind()
	r.addFiles()
	r.dropBuckets()
	steps := []func() error{
		r.removeReplacedRowRanges,
		r.removeSingleFiles,
		r.checkColumnFilesFit,
		r.checkNoOverlaps,
		r.setDeletionVectors,
		func() error { return r.change.checkColumns(since, r.schemas) },
		r.removeIndexes,
		r.addIndexes,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(r.outcome.Buckets, func(a, b *BucketOutcome) int { return a.Base.ID.Compare(b.Base.ID) })
	return &r.outcome, nil
}

// bucketOutcome returns the outcome of a bucket, and adds the bucket to the changed buckets if need be.
func (r *resolution) bucketOutcome(id paimon.BucketID) *BucketOutcome {
	if outcome := r.outcomeByBucket[id]; outcome != nil {
		return outcome
	}
	base := r.state.Bucket(id)
	outcome := &BucketOutcome{
		BucketChange:           paimon.BucketChange{Base: base, Indexes: slices.Clone(base.Indexes)},
		ChangedDeletionVectors: paimon.DeletionVectors{},
	}
	r.outcomeByBucket[id] = outcome
	r.outcome.Buckets = append(r.outcome.Buckets, outcome)
	return outcome
}

// layoutsBefore gives the row ranges of the newest state.
func (r *resolution) layoutsBefore() layoutCache { return newLayoutCache(r.state.Bucket) }

// layoutsAfter gives the row ranges that the table has once the outcome so far is applied.
func (r *resolution) layoutsAfter() layoutCache {
	return newLayoutCache(func(id paimon.BucketID) *paimon.Bucket { return r.bucketOutcome(id).Apply() })
}

// addFiles gives the added files their versions and their row ids. Both differ between attempts to commit, so the
// outcome gets copies of the files.
func (r *resolution) addFiles() {
	var withoutIDs []*paimon.DataFile
	for _, added := range r.change.Added {
		file := new(*added.DataFile)
		// A compaction's file has its version already: that of its inputs.
		if file.MaxSequence == 0 {
			file.MinSequence = r.snapshotID
			file.MaxSequence = r.snapshotID
		}
		if file.FirstRowID == nil && r.options.Evolves {
			withoutIDs = append(withoutIDs, file)
		}
		bucket := r.bucketOutcome(added.Bucket)
		bucket.Added = append(bucket.Added, file)
	}
	// Each normal file is followed by the dedicated files of the same rows.
	for len(withoutIDs) > 0 {
		end := 1
		for end < len(withoutIDs) && isDedicated(withoutIDs[end]) {
			end++
		}
		AssignRowIDs(withoutIDs[:end], r.outcome.NextRowID)
		r.outcome.NextRowID += withoutIDs[0].Rows
		withoutIDs = withoutIDs[end:]
	}
}

func (r *resolution) dropBuckets() {
	if r.change.Drops == nil {
		return
	}
	for _, stored := range r.state.Buckets() {
		if r.change.Drops(stored.ID) {
			bucket := r.bucketOutcome(stored.ID)
			bucket.Removed = stored.Files
			bucket.Indexes = nil
		}
	}
}

func (r *resolution) removeReplacedRowRanges() error {
	layouts := r.layoutsBefore()
	for _, seen := range r.change.Replaced {
		layout, err := layouts.get(seen.Bucket)
		if err != nil {
			return err
		}
		current := layout.byFileName[seen.Anchor().Name]
		if err := checkSameRows(seen, current); err != nil {
			return err
		}
		if err := r.removeRowRange(seen, current); err != nil {
			return err
		}
	}
	return nil
}

// removeRowRange removes the files that the writer has seen in a row range, and the row range's deletion vector.
func (r *resolution) removeRowRange(seen, current *RowRange) error {
	// A compaction keeps the row ids, so a file that an update has added since the change's base can stay beside the
	// compaction's output, as can the dedicated files.
	keepsRowIDs := r.change.Purpose == Compaction
	if !keepsRowIDs && len(current.Files)+len(current.Dedicated) != len(seen.Files)+len(seen.Dedicated) {
		return conflict(RangeWritten, "the rows %s have been updated", seen.Range)
	}
	bucket := r.bucketOutcome(seen.Bucket)
	for _, seenFile := range seen.Files {
		index := slices.IndexFunc(current.Files, func(file *paimon.DataFile) bool { return file.Name == seenFile.Name })
		if index < 0 {
			return conflict(FilesGone, "the file %s has been removed", seenFile.Name)
		}
		bucket.Removed = append(bucket.Removed, current.Files[index])
	}
	bucket.ChangedDeletionVectors[seen.Anchor().Name] = nil
	if !keepsRowIDs {
		bucket.Removed = append(bucket.Removed, current.Dedicated...)
	}
	return nil
}

func (r *resolution) removeSingleFiles() error {
	for _, removed := range r.change.Removed {
		bucket := r.bucketOutcome(removed.Bucket)
		index := slices.IndexFunc(bucket.Base.Files, removed.Same)
		if index < 0 {
			return conflict(FilesGone, "the file %s has been removed or renumbered", removed.Name)
		}
		bucket.Removed = append(bucket.Removed, bucket.Base.Files[index])
	}
	return nil
}

// setDeletionVectors adds the change's deletion vectors to the outcome. It looks for each vector's row range among
// those that the table has after the change, since the row range may be one that the change adds.
func (r *resolution) setDeletionVectors() error {
	layouts := r.layoutsAfter()
	for _, vector := range r.change.DeletionVectors {
		seen := vector.RowRange
		layout, err := layouts.get(seen.Bucket)
		if err != nil {
			return err
		}
		anchor := seen.Anchor().Name
		if err := checkSameRows(seen, layout.byFileName[anchor]); err != nil {
			return err
		}
		deleted := vector.Rows
		if deleted.IsEmpty() {
			deleted = nil
		}
		r.bucketOutcome(seen.Bucket).ChangedDeletionVectors[anchor] = deleted
	}
	return nil
}
