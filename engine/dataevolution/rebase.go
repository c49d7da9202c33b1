package dataevolution

import (
	"errors"
	"slices"

	"merger/internal/paimon"
)

// A row range is some rows with consecutive row ids, and the files that hold their columns. A change is the files that
// one writer has prepared from an earlier snapshot, its base. To update rows, it has column files, each of which holds
// new values of some columns for exactly one row range.
//
// A change meets the conflict RangeGone if a compaction has combined or split the row ranges that the change wrote
// columns for. The values are still right, since the compaction has kept the row ids. A rebase copies those values into
// files that match the new row ranges, so that nothing has to be computed again.

// Rewrite describes a column file that a rebase must write for one of the new row ranges.
type Rewrite struct {
	RowRange *RowRange
	// FieldIDs lists the fields to write. An id may occur more than once.
	FieldIDs []int
	// Pieces divide the row range, and say where to read the values. Each piece has the change's files that cover the
	// piece as its newest files, followed by the row range's own files.
	Pieces []*RowRange
}

// Rebase plans the rebase of a change onto the table's newest snapshot. It returns the change's files that can be
// committed as they are, and the rewrites that replace the other files. It reports false if the change cannot be
// rebased: if its rows are gone, if one of its files of BLOB or VECTOR columns no longer lies within one row range, or
// if the table's options rule it out.
func (o *Options) Rebase(
	change *TableChange, state bucketSource, schemas Schemas,
) (kept []paimon.BucketFile, rewrites []Rewrite, ok bool) {
	// As in Paimon, a table with deletion vectors has no rebase.
	if o.DeletionVectors {
		return nil, nil, false
	}
	layouts := newLayoutCache(state.Bucket)
	// targets lists the row ranges that need a rewrite, in the order in which they are met.
	var targets []*RowRange
	filesByTarget := map[*RowRange][]*paimon.DataFile{}
	for _, file := range change.Added {
		layout, err := layouts.get(file.Bucket)
		if err != nil {
			return nil, nil, false
		}
		if file.FirstRowID == nil || layout.fits(file.DataFile) {
			kept = append(kept, file)
			continue
		}
		covering := layout.covering(RangeOf(file.DataFile))
		if covering == nil || isDedicated(file.DataFile) {
			return nil, nil, false
		}
		for _, target := range covering {
			if filesByTarget[target] == nil {
				targets = append(targets, target)
			}
			filesByTarget[target] = append(filesByTarget[target], file.DataFile)
		}
	}
	for _, target := range targets {
		rewrites = append(rewrites, planRewrite(target, filesByTarget[target], schemas))
	}
	return kept, rewrites, Task(targets).bytes() <= o.RebaseBytesMax
}

// planRewrite plans the column file of a row range, given the change's files that overlap the row range.
func planRewrite(target *RowRange, changed []*paimon.DataFile, schemas Schemas) Rewrite {
	rewrite := Rewrite{RowRange: target}
	for _, file := range changed {
		rewrite.FieldIDs = append(rewrite.FieldIDs, schemas.fieldIDsOf(file)...)
	}
	for _, rows := range target.splitAt(changed) {
		var covering []*paimon.DataFile
		for _, file := range changed {
			if RangeOf(file).covers(rows) {
				covering = append(covering, file)
			}
		}
		piece := &RowRange{Bucket: target.Bucket, Range: rows, Files: slices.Concat(covering, target.Files)}
		rewrite.Pieces = append(rewrite.Pieces, piece)
	}
	return rewrite
}

// CombineChanges combines several edits (changes that write columns) into one change, so that one snapshot commits them
// all. The edits must have the same base. CombineChanges fails if two edits write the same column of the same row
// range, since neither of the two files would be the newer.
func CombineChanges(changes []*TableChange, schemas Schemas) (*TableChange, error) {
	combined := &TableChange{}
	if len(changes) > 0 {
		combined.Base = changes[0].Base
	}
	for i, change := range changes {
		if change.Base.Snapshot != combined.Base.Snapshot {
			return nil, errors.New("the changes were not made from one snapshot; commit them one by one")
		}
		if change.Base != combined.Base {
			return nil, conflict(Expired, "orphan files were removed before change %d was made", i+1)
		}
		// All edits read the same snapshot, so only their writes can conflict.
		writes := &TableChange{Base: change.Base, Added: change.Added}
		if writes.checkColumns(combined.Added, schemas) != nil {
			return nil, errors.New("two of the changes write one column of one row range; make them one update")
		}
		combined.Added = append(combined.Added, change.Added...)
		combined.Reads = append(combined.Reads, change.Reads...)
	}
	return combined, nil
}
