package dataevolution

import (
	"slices"
	"sort"

	"merger/internal/paimon"
)

// Renumber plans sys.reassign_row_id. A row range is some rows with consecutive row ids, and their files. Row ranges
// can be compacted together only if there is no gap between their ids, and the ids of a partition have gaps wherever
// another partition got rows. So each bucket whose ids have gaps gets consecutive new ids, from nextRowID on. Only
// metadata changes, and no data file.
//
// Renumber returns the commit, and the list of moved ids that Paimon stores with it. Both are nil if there is nothing
// to do.
func (o *Options) Renumber(buckets []*paimon.Bucket, nextRowID int64) (*paimon.Commit, []paimon.Renumbering, error) {
	commit := &paimon.Commit{Kind: paimon.Overwrite, NextRowID: nextRowID}
	keepsItsIDs := func(run Task) bool { return o.renumberRowsMax > 0 && run.Rows() > o.renumberRowsMax }
	var renumberings []paimon.Renumbering
	for _, bucket := range buckets {
		rowRanges, err := RowRanges(bucket)
		if err != nil {
			return nil, nil, err
		}
		runs := slices.DeleteFunc(consecutiveRuns(rowRanges), keepsItsIDs)
		if len(runs) < 2 {
			continue
		}
		var moves []paimon.Move
		for _, run := range runs {
			ids := run.ids()
			moves = append(moves, paimon.Move{First: ids.First, Last: ids.End - 1, To: commit.NextRowID})
			commit.NextRowID += ids.Len()
		}
		commit.Changes = append(commit.Changes, renumberBucket(bucket, moves))
		renumberings = append(renumberings, paimon.Renumbering{Partition: bucket.ID.Partition, Moves: moves})
	}
	if renumberings == nil {
		return nil, nil, nil
	}
	return commit, renumberings, nil
}

// renumberBucket moves the ids of a bucket's files and of its global indexes, which map a column's values to row ids.
// It drops an index whose ids would not all move by the same amount.
func renumberBucket(bucket *paimon.Bucket, moves []paimon.Move) *paimon.BucketChange {
	change := &paimon.BucketChange{Base: bucket}
	for _, file := range bucket.Files {
		shift, _ := shiftOf(RangeOf(file), moves)
		moved := new(*file)
		moved.FirstRowID = new(*file.FirstRowID + shift)
		change.Renumbered = append(change.Renumbered, moved)
	}
	for _, index := range bucket.Indexes {
		if index.Global == nil {
			change.Indexes = append(change.Indexes, index) // Deletion vectors hold positions, and no ids.
			continue
		}
		shift, movesTogether := shiftOf(IndexRange(index), moves)
		if !movesTogether {
			continue
		}
		moved := new(*index)
		moved.Global = new(*index.Global)
		moved.Global.First += shift
		moved.Global.Last += shift
		change.Indexes = append(change.Indexes, moved)
	}
	return change
}

// shiftOf returns the amount that some sorted moves add to the ids of a range. It reports false if they do not add the
// same amount to all of those ids.
func shiftOf(ids Range, moves []paimon.Move) (shift int64, movesTogether bool) {
	index := sort.Search(len(moves), func(i int) bool { return moves[i].Last >= ids.First })
	if index == len(moves) || moves[index].First >= ids.End {
		return 0, true
	}
	move := moves[index]
	return move.To - move.First, Range{move.First, move.Last + 1}.covers(ids)
}
