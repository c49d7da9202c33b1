package sink

import "merger/internal/paimon"

// Urgency says which buckets are worth compacting.
type Urgency uint8

// The urgencies.
const (
	// Crowded buckets have no level left for a new run.
	Crowded Urgency = iota
	// Due buckets are crowded, or have too many runs or masked rows.
	Due
	// Full takes every bucket that is more than one clean run.
	Full
)

// runsToMerge returns how many of a bucket's newest runs to merge, or 0.
//
// Readers never merge, so many runs cost little; masked rows cost a scan and the disk. A bucket is rewritten whole once
// it is mostly masked. Otherwise runs are merged when the oldest of them is no larger than the rest together, so that a
// row is rewritten only each time its run doubles.
func runsToMerge(bucket *paimon.Bucket, options *paimon.Options, urgency Urgency) int {
	runs, masked := bucket.Runs(), bucket.Masked()
	crowded := nextLevel(bucket) < 1
	switch {
	case urgency == Full && (len(runs) > 1 || len(masked) > 0):
		return len(runs)
	case !crowded && (urgency == Crowded || options.WriteOnly), len(runs) < 2:
		return 0
	}
	var count int
	var rows, live, garbage int64
	for i, run := range runs {
		var runRows, runMasked int64
		for _, file := range run {
			runRows += file.Rows
			runMasked += masked[file.Name]
		}
		if i == len(runs)-1 {
			// Each replaced row has a successor. What is masked beyond that is tombstones, which a rewrite would keep.
			runMasked = min(runMasked, rows)
		}
		if i > 0 && i+1 >= min(options.CompactionRuns, paimon.Levels/2) && runRows-runMasked <= live {
			count = i + 1
		}
		rows, live, garbage = rows+runRows, live+runRows-runMasked, garbage+runMasked
	}
	if garbage*100 > live*options.GarbagePercent || (crowded && count == 0) {
		return len(runs)
	}
	return count
}
