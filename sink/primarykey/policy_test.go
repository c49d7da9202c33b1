package primarykey

import (
	"slices"
	"testing"

	"merger/internal/paimon"
)

func TestReliefTakesOnlyFreeRunsOfAFillingBucket(t *testing.T) {
	small := func(count int) []int64 { return slices.Repeat([]int64{10}, count) }
	for name, c := range map[string]struct {
		rows       []int64
		free, want int
	}{
		"levels to spare":     {small(23), 23, 0},
		"a short merge":       {small(40), 40, 16},
		"beside a compaction": {small(40), 9, 9},
		"too few are free":    {small(40), 7, 0},
		"not a large run":     {slices.Concat(small(10), []int64{1000, 5000}, small(20)), 12, 10},
	} {
		bucket := &paimon.Bucket{}
		for i, rows := range c.rows {
			bucket.Files = append(bucket.Files, &paimon.DataFile{Level: int32(paimon.Levels - len(c.rows) + i), Rows: rows})
		}
		if got := runsToRelieve(bucket, &paimon.Options{CompactionRuns: 8}, c.free); got != c.want {
			t.Errorf("%s: got %d runs, want %d", name, got, c.want)
		}
	}
}
