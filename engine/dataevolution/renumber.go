package dataevolution

import (
	"slices"
	"sort"

	"merger/internal/paimon"
)

// Renumber gives each of some buckets whose ids have gaps one run of new ones, so that its groups can be joined. No data
// file changes. It returns nothing if none has gaps.
func (o *Options) Renumber(buckets []*paimon.Bucket, nextRowID int64) (*paimon.Commit, []paimon.Renumbering, error) {
	commit := &paimon.Commit{Kind: paimon.Overwrite, NextRowID: nextRowID}
	var plan []paimon.Renumbering
	for _, b := range buckets {
		groups, err := Groups(b)
		if err != nil {
			return nil, nil, err
		}
		moving := slices.DeleteFunc(runs(groups), func(run Task) bool { return o.keptRows > 0 && run.Rows() > o.keptRows })
		if len(moving) < 2 {
			continue
		}
		var moves []paimon.Move
		for _, run := range moving {
			moves = append(moves, paimon.Move{First: run[0].First, Last: run[len(run)-1].End - 1, To: commit.NextRowID})
			commit.NextRowID += run.Rows()
		}
		commit.Changes = append(commit.Changes, renumbered(b, moves))
		plan = append(plan, paimon.Renumbering{Partition: b.ID.Partition, Moves: moves})
	}
	if plan == nil {
		return nil, nil, nil
	}
	return commit, plan, nil
}

func renumbered(b *paimon.Bucket, moves []paimon.Move) *paimon.BucketChange {
	// shift reports false for a range that does not move as one.
	shift := func(r Range) (by int64, whole bool) {
		at := sort.Search(len(moves), func(i int) bool { return moves[i].Last >= r.First })
		if at == len(moves) || moves[at].First >= r.End {
			return 0, true
		}
		return moves[at].To - moves[at].First, Range{moves[at].First, moves[at].Last + 1}.covers(r)
	}
	change := &paimon.BucketChange{Base: b}
	for _, f := range b.Files {
		by, _ := shift(RangeOf(f))
		moved := new(*f)
		moved.FirstRowID = new(*f.FirstRowID + by)
		change.Renumbered = append(change.Renumbered, moved)
	}
	for _, index := range b.Indexes {
		if index.Global == nil {
			change.Indexes = append(change.Indexes, index)
		} else if by, whole := shift(IndexRange(index)); whole {
			moved := new(*index)
			moved.Global = new(*index.Global)
			moved.Global.First = index.Global.First + by
			moved.Global.Last = index.Global.Last + by
			change.Indexes = append(change.Indexes, moved)
		}
	}
	return change
}
