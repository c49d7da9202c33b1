package primarykey

import (
	"slices"
	"testing"

	"merger/internal/paimon"
)

// bucketWith returns a bucket whose sorted runs have some numbers of rows, newest first.
func bucketWith(runRows []int64) *paimon.Bucket {
	bucket := &paimon.Bucket{}
	for i, rows := range runRows {
		level := int32(paimon.Levels - len(runRows) + i)
		bucket.Files = append(bucket.Files, &paimon.DataFile{Level: level, Rows: rows})
	}
	return bucket
}

func smallRuns(count int) []int64 { return slices.Repeat([]int64{10}, count) }

func TestRunsToMerge(t *testing.T) {
	allLevelsUsed := smallRuns(paimon.Levels - 1)
	for _, c := range []struct {
		name      string
		runRows   []int64
		urgency   urgency
		writeOnly bool
		want      int
	}{
		{name: "fewer runs than the trigger", runRows: smallRuns(3), urgency: due, want: 0},
		{name: "as many similar runs as the trigger", runRows: smallRuns(4), urgency: due, want: 4},
		{name: "a large old run is left alone", runRows: []int64{10, 10, 10, 10, 1000}, urgency: due, want: 4},
		{name: "each run is larger than all newer runs", runRows: []int64{1, 2, 4, 8, 16}, urgency: due, want: 0},
		{name: "a write-only table", runRows: smallRuns(10), urgency: due, writeOnly: true, want: 0},
		{name: "write-only, and no free level", runRows: allLevelsUsed, urgency: due, writeOnly: true, want: 63},
		{name: "a checkpoint waits only if no level is free", runRows: smallRuns(10), urgency: crowded, want: 0},
		{name: "a full compaction takes all runs", runRows: []int64{1, 1000}, urgency: full, want: 2},
		{name: "a full compaction leaves one clean run", runRows: []int64{1000}, urgency: full, want: 0},
	} {
		options := &paimon.Options{CompactionRuns: 4, GarbagePercent: 100, WriteOnly: c.writeOnly}
		if got := runsToMerge(bucketWith(c.runRows), options, c.urgency); got != c.want {
			t.Errorf("%s: got %d runs, want %d", c.name, got, c.want)
		}
	}
}

func TestGarbageIsReplacedRowsAndNotTombstones(t *testing.T) {
	for _, c := range []struct {
		name                string
		newRows, deletedOld int64
		want                bool
	}{
		{"few rows have been replaced", 40, 40, false},
		{"most rows have been replaced", 60, 60, true},
		{"the oldest run is mostly tombstones", 10, 90, false},
	} {
		runs := []paimon.SortedRun{{{Name: "new", Rows: c.newRows}}, {{Name: "old", Rows: 100}}}
		if got := hasMuchGarbage(runs, map[string]int64{"old": c.deletedOld}, 50); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func TestReliefTakesOnlyFreeRunsOfAFillingBucket(t *testing.T) {
	for name, c := range map[string]struct {
		runRows    []int64
		free, want int
	}{
		"levels to spare":     {smallRuns(23), 23, 0},
		"a short merge":       {smallRuns(40), 40, 16},
		"beside a compaction": {smallRuns(40), 9, 9},
		"too few are free":    {smallRuns(40), 7, 0},
		"not a large run":     {slices.Concat(smallRuns(10), []int64{1000, 5000}, smallRuns(20)), 12, 10},
	} {
		if got := runsToRelieve(bucketWith(c.runRows), &paimon.Options{CompactionRuns: 8}, c.free); got != c.want {
			t.Errorf("%s: got %d runs, want %d", name, got, c.want)
		}
	}
}
