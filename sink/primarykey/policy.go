package primarykey

import "merger/internal/paimon"

// Each sorted run of a bucket has a level of its own, and there are only paimon.Levels of them. When a newer run
// replaces a row, the old row is marked as deleted in a deletion vector, so readers see one row for each key.
// Tombstones are marked as deleted too. The rows that are not marked are visible.

// urgency says which buckets are worth compacting.
type urgency uint8

const (
	// crowded takes only the buckets that have no level left for a new sorted run.
	crowded urgency = iota
	// due also takes the buckets that have too many runs, or too many rows marked as deleted.
	due
	// full takes every bucket that has more than one run, or any row marked as deleted.
	full
	// forIceberg takes only the buckets with a file of an older schema that Iceberg's readers would misread. The
	// urgencies due and full include those buckets too.
	forIceberg
)

// runsToMerge returns how many of a bucket's newest sorted runs to merge, or 0.
//
// Readers never merge runs, so many runs cost little. Rows that are marked as deleted cost disk space and scan time, so
// a bucket with too many of them is rewritten whole. Otherwise the policy is size-tiered: runs are merged when the
// oldest of them is no larger than the others together. A row is then rewritten only each time its run doubles.
func runsToMerge(bucket *paimon.Bucket, options *paimon.Options, urgency urgency) int {
	runs := bucket.Runs()
	deleted := bucket.DeletedRowCounts()
	switch {
	case urgency == forIceberg:
		return 0
	case urgency == full && (len(runs) > 1 || len(deleted) > 0):
		return len(runs)
	case len(runs) < 2:
		return 0
	case !isCrowded(bucket) && (urgency == crowded || options.WriteOnly):
		return 0
	}
	count := similarRuns(runs, deleted, min(options.CompactionRuns, paimon.Levels/2))
	if hasMuchGarbage(runs, deleted, options.GarbagePercent) || (isCrowded(bucket) && count == 0) {
		return len(runs)
	}
	return count
}

// hasMuchGarbage reports whether the rows that a rewrite would remove exceed a percentage of the rows that it would
// keep.
func hasMuchGarbage(runs []paimon.SortedRun, deleted map[string]int64, percent int64) bool {
	var newerRows, kept, garbage int64
	for i, run := range runs {
		rows, removable := sizeOf(run, deleted)
		if i == len(runs)-1 {
			// This is the oldest run. Each of its replaced rows has a successor in a newer run, so there are at most
			// newerRows of them. Any further marked rows are tombstones, which a rewrite may have to keep.
			removable = min(removable, newerRows)
		}
		newerRows += rows
		kept += rows - removable
		garbage += removable
	}
	return garbage*100 > kept*percent
}

// similarRuns returns the largest number n, at least countMin, for which the nth newest run has no more visible rows
// than all newer runs together. It returns 0 if there is no such number.
func similarRuns(runs []paimon.SortedRun, deleted map[string]int64, countMin int) int {
	count := 0
	var newerVisible int64
	for i, run := range runs {
		rows, deletedRows := sizeOf(run, deleted)
		visible := rows - deletedRows
		if i > 0 && i+1 >= countMin && visible <= newerVisible {
			count = i + 1
		}
		newerVisible += visible
	}
	return count
}

// sizeOf counts a run's rows, given the number of deleted rows by file name.
func sizeOf(run paimon.SortedRun, deleted map[string]int64) (rows, deletedRows int64) {
	for _, file := range run {
		rows += file.Rows
		deletedRows += deleted[file.Name]
	}
	return rows, deletedRows
}

// runsToRelieve returns how many of a bucket's newest runs a relief should merge, or 0. Only the newest freeRuns may be
// taken.
//
// A relief is a short compaction for a bucket that is waiting for a long one. During the rewrite of a large bucket, a
// job's commits, which each add a run, could otherwise use up all free levels, and would then have to wait.
func runsToRelieve(bucket *paimon.Bucket, options *paimon.Options, freeRuns int) int {
	const countMax = 16
	runs := bucket.Runs()
	countMin := min(options.CompactionRuns, countMax/2)
	if len(runs) < 3*countMin {
		return 0
	}
	return similarRuns(runs[:min(freeRuns, countMax)], bucket.DeletedRowCounts(), countMin)
}
