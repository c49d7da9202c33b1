package dataevolution

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"merger/internal/paimon"
)

func file(suffix string, first, last, size int64) *paimon.DataFile {
	return &paimon.DataFile{Name: fmt.Sprint("data-", first, "-", last, suffix), FirstRowID: &first, Rows: last - first + 1, Size: size, MinSequence: 1, MaxSequence: 1}
}

func twoRanges() *paimon.Bucket {
	return &paimon.Bucket{Files: []*paimon.DataFile{file(".parquet", 6, 9, 1), file(".parquet", 0, 5, 1)}}
}

func TestWhichFilesFitTheRanges(t *testing.T) {
	for f, fits := range map[*paimon.DataFile]bool{
		file("-b.parquet", 0, 5, 1): true, file(".parquet", 2, 4, 1): false, file(".parquet", 4, 7, 1): false, file(".parquet", 0, 9, 1): false,
		file(".blob", 0, 5, 1): true, file(".blob", 2, 4, 1): true, file(".blob", 4, 7, 1): false, file(".vector.parquet", 0, 9, 1): false,
	} {
		b := twoRanges()
		l, _ := newLayouts(func(paimon.BucketID) *paimon.Bucket { return b }).of(b.ID)
		if l.takes(f) != fits {
			t.Errorf("a commit of %s: want %t", f.Name, fits)
		}
		b.Files = append(b.Files, f)
		if _, err := Groups(b); (err == nil) != fits {
			t.Errorf("a read of %s: %v", f.Name, err)
		}
	}
}

func TestAnIndexMustBeCovered(t *testing.T) {
	for last, covered := range map[int64]bool{3: true, 9: true, 10: false} {
		id := paimon.BucketID{}
		r := &resolution{
			Change: &Change{Indexes: []*paimon.IndexFile{{Global: &paimon.GlobalIndex{First: 2, Last: last}}}},
			byID:   map[paimon.BucketID]*BucketOutcome{id: {BucketChange: paimon.BucketChange{Base: twoRanges()}}},
		}
		conflict, is := errors.AsType[*Conflict](r.addIndexes())
		if covered != (len(r.byID[id].Indexes) == 1) || covered == (is && conflict.Rule == IndexUncovered) {
			t.Errorf("an index of 2 to %d: %v", last, conflict)
		}
	}
}

func groupsOf(t *testing.T, files []*paimon.DataFile) []*Group {
	groups, err := Groups(&paimon.Bucket{Files: files})
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

func TestPlansTakeNeighboursOnceAndKeepEveryRow(t *testing.T) {
	planned := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		o := Options{Evolves: true, FileRowsMax: groupRowsMax, targetBytes: 1 + random.Int64N(300), openBytes: random.Int64N(20), filesMin: 1 + random.IntN(4), largeRatio: float64(random.IntN(3))}
		var files []*paimon.DataFile
		for next := int64(0); len(files) < 30; {
			first := next + random.Int64N(8)/7
			next = first + 1 + random.Int64N(20)
			files = append(files, file(".parquet", first, next-1, 1+random.Int64N(100)))
		}
		groups := groupsOf(t, files)
		for _, tasks := range [][]Task{o.PlanCompaction(groups, true), o.PlanUpkeep(groups)} {
			taken := map[*Group]bool{}
			for _, task := range tasks {
				pieces := o.Pieces(task)
				planned++
				if len(runs(task)) != 1 || pieces[0].First != task[0].First || pieces[len(pieces)-1].End != task[len(task)-1].End || len(task)+len(pieces) == 2 {
					t.Fatalf("seed %d: a task of %d groups has the pieces %v", seed, len(task), pieces)
				}
				for _, g := range task {
					if taken[g] {
						t.Fatalf("seed %d: %s is in two tasks", seed, g.Range)
					}
					taken[g] = true
				}
			}
		}
		var shards []*Group
		for i, count := 0, 1+random.IntN(40); i < count; i++ {
			shards = append(shards, Shard(groups, i, count)...)
		}
		if !slices.Equal(shards, groups) {
			t.Fatalf("seed %d: the shards are not the groups", seed)
		}
	}
	if planned < 1000 {
		t.Errorf("only %d tasks were planned", planned)
	}
}

func TestUpkeepKeepsFilesFewAndWritesEachRowAFewTimes(t *testing.T) {
	const checkpoints = 2000
	o := Options{Evolves: true, FileRowsMax: groupRowsMax, targetBytes: 1 << 40, filesMin: 5}
	random := rand.New(rand.NewPCG(1, 1))
	var files []*paimon.DataFile
	var rows, rewritten int64
	for range checkpoints {
		size := 50 + random.Int64N(100)
		files = append(files, file(".parquet", rows, rows+size-1, size))
		rows += size
		for _, task := range o.PlanUpkeep(groupsOf(t, files)) {
			files = slices.DeleteFunc(files, func(f *paimon.DataFile) bool { return slices.Contains(task.files(), f) })
			files = append(files, file(".parquet", task[0].First, task[len(task)-1].End-1, task.Rows()))
			rewritten += task.Rows()
		}
		if len(files) > 20 {
			t.Fatalf("there are %d files", len(files))
		}
	}
	if rewritten > 8*rows {
		t.Errorf("each row was written again %d times", rewritten/rows)
	}
}
