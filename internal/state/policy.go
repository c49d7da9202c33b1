package state

import "merger/internal/state/manifest"

// A state is a list of sorted runs, newest first. A compaction merges neighbouring runs into one. The policy is tiered:
// it merges runs of similar size, so an entry is rewritten a number of times that grows with the logarithm of the
// state's size, and so does the number of runs.

const (
	// mergedRunsMin is the fewest runs that are worth a compaction.
	mergedRunsMin = 4
	// growthMin is how many times larger than each of them the runs of a tier must be together.
	growthMin = 3
	// runBytesMin is the size that a smaller run counts as. Writing a file costs at least that much.
	runBytesMin = 64 << 10
	// runsMax is the most runs that are left alone, whatever their sizes.
	runsMax = 24
)

// pickRuns returns the runs that are due for compaction, as runs[first:end], which may be empty. EndsInOldest says that
// the state has no run that is older than these.
func pickRuns(runs []manifest.Run, endsInOldest bool) (first, end int) {
	if len(runs) < mergedRunsMin {
		return 0, 0
	}
	if endsInOldest && mayBeHalfDead(runs) {
		return 0, len(runs)
	}
	sizes := make([]int64, len(runs))
	for i, run := range runs {
		sizes[i] = max(run.Size(), runBytesMin)
	}
	first, end = longestTier(sizes)
	if first == end && len(runs) > runsMax {
		first = smallestNeighbours(sizes)
		end = first + mergedRunsMin
	}
	return first, end
}

// mayBeHalfDead reports whether the newer runs could have replaced or deleted all of the oldest run's entries.
func mayBeHalfDead(runs []manifest.Run) bool {
	oldest := runs[len(runs)-1]
	var oldestEntries int64
	for _, file := range oldest {
		oldestEntries += file.Entries
	}
	entryBytes := oldest.Size() / oldestEntries
	var newerBytes int64
	for _, run := range runs[:len(runs)-1] {
		for _, file := range run {
			newerBytes += file.Size + file.Deletions*entryBytes
		}
	}
	return newerBytes >= oldest.Size()
}

// longestTier returns the longest span of runs that is a tier.
func longestTier(sizes []int64) (first, end int) {
	for from := range sizes {
		var sum, largest int64
		for last := from; last < len(sizes); last++ {
			sum += sizes[last]
			largest = max(largest, sizes[last])
			if count := last + 1 - from; count >= mergedRunsMin && count > end-first && sum >= growthMin*largest {
				first = from
				end = last + 1
			}
		}
	}
	return first, end
}

// smallestNeighbours returns the first of the mergedRunsMin neighbouring runs that are smallest together.
func smallestNeighbours(sizes []int64) (first int) {
	var smallest int64
	for from := range len(sizes) - mergedRunsMin + 1 {
		var sum int64
		for _, size := range sizes[from : from+mergedRunsMin] {
			sum += size
		}
		if from == 0 || sum < smallest {
			first = from
			smallest = sum
		}
	}
	return first
}
