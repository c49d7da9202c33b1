package state

import (
	"math/rand/v2"
	"slices"
	"testing"

	"merger/internal/state/manifest"
)

func runOfSize(size int64) manifest.Run { return manifest.Run{{Size: size, Entries: size / 100}} }

// Every commit adds new keys, which is the worst case: no compaction makes the state smaller.
func TestThePolicyBoundsTheRunsAndTheRewriting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, sizeOfCommit := range map[string]func() int64{
		"equal":  func() int64 { return 1 << 20 },
		"uneven": func() int64 { return 64 << 10 << random.IntN(10) },
	} {
		var runs []manifest.Run
		var added, rewritten int64
		var mostRuns int
		for range 10_000 {
			runs = slices.Insert(runs, 0, runOfSize(sizeOfCommit()))
			added += runs[0].Size()
			mostRuns = max(mostRuns, len(runs))
			if first, end := pickRuns(runs, true); first < end {
				size := slices.Concat(runs[first:end]...).Size()
				runs = slices.Replace(runs, first, end, runOfSize(size))
				rewritten += size
			}
		}
		if mostRuns > runsMax+1 || rewritten > 8*added {
			t.Errorf("%s: up to %d runs, and each byte is rewritten %d times", name, mostRuns, rewritten/added)
		}
	}
}

func TestManyDeletionsCompactTheWholeState(t *testing.T) {
	deletions := manifest.Run{{Size: 1 << 20, Entries: 1 << 20, Deletions: 1 << 20}}
	runs := []manifest.Run{runOfSize(1000), runOfSize(1000), deletions, runOfSize(100 << 20)}
	if first, end := pickRuns(runs, true); first != 0 || end != len(runs) {
		t.Errorf("the runs from %d to %d are picked", first, end)
	}
}
