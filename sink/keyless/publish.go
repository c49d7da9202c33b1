package keyless

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
)

// A draft writes the files of a change against one snapshot, without a lock. A row range is some consecutive row ids,
// with the files that hold their columns. An update's column files must span exactly one row range each. If a
// compaction has merged or split those ranges since the draft began, the change is rebased: its column files are
// written again for the new ranges.

// publication is the checkpoint.Participant that fits a drafted change to whatever the table has become since the draft
// began. It fails with a *dataevolution.Conflict if that cannot be done.
type publication struct {
	*Writer
	// drafted is the change as it was drafted.
	drafted *dataevolution.TableChange
	// change is the drafted change, or its latest rebase.
	change  *dataevolution.TableChange
	schemas dataevolution.Schemas

	// since holds the files that other writers have added and removed after the draft began, as far as their snapshots
	// have been read.
	since []paimon.BucketFile
	// unread is the id of the first snapshot whose files are not in since.
	unread int64

	// rebasedFiles are the data files that rebases have written.
	rebasedFiles []paimon.BucketFile
	// vectorFiles are the files of deletion vectors that the attempts have written.
	vectorFiles []*paimon.IndexFile
}

func (w *Writer) newPublication(change *dataevolution.TableChange) *publication {
	return &publication{
		Writer:  w,
		drafted: change,
		change:  change,
		schemas: dataevolution.Schemas{},
		unread:  change.Base.Snapshot,
	}
}

func (p *publication) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	resolveErr := p.resolve(ctx, attempt)
	conflict, isConflict := errors.AsType[*dataevolution.Conflict](resolveErr)
	if !isConflict || conflict.Rule != dataevolution.RangeGone {
		return resolveErr
	}
	rebased, err := p.rebase(ctx, attempt.Base)
	if err != nil {
		return err
	}
	if !rebased {
		return resolveErr
	}
	p.log.Info("row ranges have been compacted meanwhile, so the change is rebased")
	return p.resolve(ctx, attempt)
}

// Applied deletes the files that earlier attempts have written, and that the snapshot does not use.
func (p *publication) Applied(ctx context.Context, _ *paimon.Snapshot) error {
	p.Abort(ctx, checkpoint.Won)
	return nil
}

func (p *publication) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if outcome != checkpoint.Unknown {
		p.deleteUnpublished(ctx, p.rebasedFiles, p.vectorFiles)
	}
	p.change = p.drafted
	p.rebasedFiles = nil
	p.vectorFiles = nil
}

// rebase rewrites the drafted column files for the row ranges that a state has. It reports false if that is impossible.
func (p *publication) rebase(ctx context.Context, state *paimon.State) (bool, error) {
	d, err := p.Begin(ctx, state)
	if err != nil {
		return false, err
	}
	rebased, err := d.rebase(ctx, p.drafted)
	for _, file := range d.Change.Added {
		if !slices.Contains(p.drafted.Added, file) {
			p.rebasedFiles = append(p.rebasedFiles, file)
		}
	}
	if rebased && err == nil {
		p.change = &d.Change
	}
	return rebased, err
}

// resolve checks the change for conflicts, and adds it to the attempt. New rows get their row ids now, and new files
// get their version, by which readers find a column's newest file.
func (p *publication) resolve(ctx context.Context, attempt *checkpoint.Attempt) error {
	if p.change.IsEmpty() {
		return nil
	}
	if attempt.Progress.OrphanRemovals != p.change.Base.OrphanRemovals {
		return expired("orphan files have been removed, and this change's uncommitted files may be among them")
	}
	if len(p.change.Indexes) > 0 {
		// The indexed column may have another type by now.
		altered, err := p.table.HasNewerSchema(ctx)
		if err != nil {
			return err
		}
		if altered {
			return checkpoint.Altered(p.table.Table)
		}
	}
	if err := p.readHistory(ctx, attempt.Base); err != nil {
		return err
	}
	if err := loadSchemas(ctx, p.table.Table, p.schemas, slices.Concat(p.change.Added, p.since)); err != nil {
		return err
	}
	outcome, err := p.table.Keyless.Resolve(p.change, attempt.Base, p.since, p.schemas)
	if err != nil || len(outcome.Buckets) == 0 {
		return err
	}
	for _, bucket := range outcome.Buckets {
		if err := p.replaceVectorFiles(ctx, bucket); err != nil {
			return err
		}
		attempt.Commit.Changes = append(attempt.Commit.Changes, &bucket.BucketChange)
	}
	attempt.Commit.Kind = outcome.Kind
	attempt.Commit.NextRowID = outcome.NextRowID
	attempt.ChangesTable = true
	return nil
}

func expired(cause string) error {
	return &dataevolution.Conflict{Rule: dataevolution.Expired, Cause: cause}
}

// readHistory adds to p.since the files of the snapshots up to that of state. It leaves out compactions, which change
// no value.
func (p *publication) readHistory(ctx context.Context, state *paimon.State) error {
	end, _ := state.Snapshot.Next()
	if end < p.unread {
		return expired("another engine has rolled the table back")
	}
	if !p.change.NeedsHistory() {
		return nil
	}
	for p.unread < end {
		files, err := p.changedFiles(ctx, p.unread)
		if errors.Is(err, fs.ErrNotExist) {
			return expired("snapshots have expired that were committed after the change was begun")
		}
		if err != nil {
			return err
		}
		p.since = append(p.since, files...)
		p.unread++
	}
	return nil
}

func (p *publication) changedFiles(ctx context.Context, snapshotID int64) ([]paimon.BucketFile, error) {
	snapshot, err := p.table.Snapshot(ctx, snapshotID)
	switch {
	case err != nil:
		return nil, err
	case snapshot == nil:
		return nil, fs.ErrNotExist
	case snapshot.CommitKind == paimon.Compact:
		return nil, nil
	}
	return p.table.Delta(ctx, snapshot)
}

// replaceVectorFiles rewrites each of a bucket's index files that holds a deletion vector which the commit changes. The
// other deletion vectors in such a file are copied.
func (p *publication) replaceVectorFiles(ctx context.Context, bucket *dataevolution.BucketOutcome) error {
	hasNewVector := func(dataFile string) bool {
		_, changes := bucket.ChangedDeletionVectors[dataFile]
		return changes
	}
	var kept, replaced []*paimon.IndexFile
	for _, index := range bucket.Indexes {
		if index.HasDeletionVectorFor(hasNewVector) {
			replaced = append(replaced, index)
		} else {
			kept = append(kept, index)
		}
	}
	vectors, err := p.table.ReadDeletionVectors(ctx, &paimon.Bucket{Indexes: replaced})
	if err != nil {
		return err
	}
	maps.Copy(vectors, bucket.ChangedDeletionVectors)
	written, err := p.writeVectors(ctx, bucket.Base.ID, vectors)
	p.vectorFiles = append(p.vectorFiles, written...)
	bucket.Indexes = slices.Concat(kept, written)
	return err
}

// writeVectors stores the deletion vectors that are not nil, in files of about the table's target size. If it fails, it
// still returns the files that it has written.
func (w *Writer) writeVectors(
	ctx context.Context, id paimon.BucketID, vectors paimon.DeletionVectors,
) ([]*paimon.IndexFile, error) {
	var files []*paimon.IndexFile
	hasNoVector := func(dataFile string) bool { return vectors[dataFile] == nil }
	dataFiles := slices.DeleteFunc(slices.Sorted(maps.Keys(vectors)), hasNoVector)
	inFile := paimon.DeletionVectors{}
	var bytes int64
	for i, name := range dataFiles {
		inFile[name] = vectors[name]
		bytes += int64(vectors[name].GetSerializedSizeInBytes())
		if bytes < w.table.Keyless.DeletionVectorFileBytes && i < len(dataFiles)-1 {
			continue
		}
		file, err := w.table.WriteDeletionVectors(ctx, id, inFile)
		if err != nil {
			return files, err
		}
		files = append(files, file)
		inFile = paimon.DeletionVectors{}
		bytes = 0
	}
	return files, nil
}
