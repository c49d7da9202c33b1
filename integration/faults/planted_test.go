//go:build planted

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestPlantedBugs(t *testing.T) {
	t.Run("key table", func(t *testing.T) {
		plant(t, slices.Concat(misreadings, keyTableBugs), ".", "-run", "Faults", "-faults", "50000")
	})
	t.Run("data evolution", func(t *testing.T) {
		plant(t, slices.Concat(misreadings, dataEvolutionBugs), ".", "-run", "Model", "-keyless-seeds", "1000")
	})
	t.Run("job loop", func(t *testing.T) {
		plant(t, jobLoopBugs, "./jobs", "-run", "JobLoop$", "-faults", "10000")
	})
	t.Run("durable state", func(t *testing.T) {
		plant(t, durableStateBugs, "./jobs", "-run", "JobLoopWithChanges", "-faults", "10000")
	})
	t.Run("queries", func(t *testing.T) {
		plant(t, queryBugs, "./jobs", "-run", "RandomQueries$", "-query-seeds", "5000")
	})
}

// failedSeed matches the report of a simulation: the seed, the command that repeats it, and what has gone wrong.
var failedSeed = regexp.MustCompile(`(seed \d+) \(.*\)(: .{1,120})`)

// plant runs a simulation once for each bug, with an overlay that replaces the bug's file. Each run must fail.
func plant(t *testing.T, bugs []bug, simulation ...string) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			path, source := b.plantedSource(t)
			planted := writeTemporary(t, "planted.go", source)
			overlay := writeTemporary(t, "overlay.json", fmt.Sprintf(`{"Replace":{%q:%q}}`, path, planted))
			arguments := append([]string{"test", "-vet=off", "-overlay", overlay}, simulation...)
			output, _ := exec.CommandContext(t.Context(), "go", arguments...).CombinedOutput()
			report := failedSeed.FindSubmatch(output)
			if report == nil {
				t.Fatalf("the simulation has not caught it:\n%s", output)
			}
			t.Logf("%s%s", report[1], report[2])
		})
	}
}

func writeTemporary(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
