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
	// Unshared buckets have a file that Iceberg's readers would get wrong. They are also due.
	Unshared
)

// runsToMerge returns how many of a bucket's newest runs to merge, or 0.
//
// Readers never merge, so many runs cost little; masked rows cost a scan and the disk. A bucket is rewritten whole once
// it is mostly masked. Otherwise runs are merged when the oldest of them is no larger than the rest together, so that a
// row is rewritten only each time its run doubles.
func runsToMerge(bucket *paimon.Bucket, options *paimon.Options, urgency Urgency) int {
	runs := bucket.Runs()
	masked := bucket.Masked()
	crowded := nextLevel(bucket) < 1
	switch {
	case urgency == Unshared:
		return 0
	case urgency == Full && (len(runs) > 1 || len(masked) > 0):
		return len(runs)
	case !crowded && (urgency == Crowded || options.WriteOnly), len(runs) < 2:
		return 0
	}
	count := likeRuns(runs, masked, min(options.CompactionRuns, paimon.Levels/2))
	var rows, live, garbage int64
	for i, run := range runs {
		runRows, runMasked := sizeOf(run, masked)
		if i == len(runs)-1 {
			// Each replaced row has a successor. What is masked beyond that is tombstones, which a rewrite would keep.
			runMasked = min(runMasked, rows)
		}
		rows += runRows
		live = live + runRows - runMasked
		garbage += runMasked
	}
	if garbage*100 > live*options.GarbagePercent || (crowded && count == 0) {
		return len(runs)
	}
	return count
}

// likeRuns returns the most runs, from fewest on, whose oldest has no more live rows than the rest together, or 0.
func likeRuns(runs []paimon.Run, masked map[string]int64, fewest int) (count int) {
	var live int64
	for i, run := range runs {
		rows, runMasked := sizeOf(run, masked)
		if i > 0 && i+1 >= fewest && rows-runMasked <= live {
			count = i + 1
		}
		live += rows - runMasked
	}
	return count
}

func sizeOf(run paimon.Run, masked map[string]int64) (rows, maskedRows int64) {
	for _, file := range run {
		rows += file.Rows
		maskedRows += masked[file.Name]
	}
	return rows, maskedRows
}

// runsToRelieve returns how many of a bucket's free runs to merge while its own compaction is long in coming, or 0. A
// rewrite of a large bucket can outlast all its levels, and checkpoints would then wait for it.
func runsToRelieve(bucket *paimon.Bucket, options *paimon.Options, free int) int {
	const runsMax = 16
	runs := bucket.Runs()
	fewest := min(options.CompactionRuns, runsMax/2)
	if len(runs) < 3*fewest {
		return 0
	}
	return likeRuns(runs[:min(free, runsMax)], bucket.Masked(), fewest)
}
