//go:build interop

package integration

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

var (
	firstSeed   = flag.Int("job", 1, "the seed of the first random job")
	jobCount    = flag.Int("jobs", 200, "how many random jobs to compare with Flink")
	recordFlink = flag.Bool("record", false, "write Flink's results for the random jobs to "+flinkRecordingFile)
)

// manySinks holds the Flink settings for a job with many INSERTs, which needs more network buffers than the default.
var manySinks = []string{"taskmanager.memory.network.min=256m", "taskmanager.memory.network.max=256m"}

// TestSlowRandomJobsAgreeWithFlink runs random jobs on Flink and on merger, and compares the tables. For the seeds that
// are in the recording, it also checks that Flink still gives the recorded rows.
func TestSlowRandomJobsAgreeWithFlink(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var jobs []randomJob
	for i := range *jobCount {
		jobs = append(jobs, newRandomJob(*firstSeed+i))
	}
	script := l.writeRandomJobs(jobs)
	flinkWarehouse := filepath.Join(l.dir, "flink")
	l.flink(flinkWarehouse, script, manySinks...)
	var flinkRows [][]string
	for _, job := range jobs {
		flinkRows = append(flinkRows, l.readWithPaimon(flinkWarehouse, job.table))
	}

	if *recordFlink {
		l.writeFlinkRecording(jobs, flinkRows)
	}
	for _, recorded := range l.readFlinkRecording() {
		i := recorded.Seed - *firstSeed
		if 0 <= i && i < len(jobs) {
			got := jobs[i].withSetsSorted(recorded.lines())
			sameRows(t, "the recording of "+jobs[i].table, got, jobs[i].withSetsSorted(flinkRows[i]))
		}
	}

	l.merger("run", script)
	l.expectRandomTables(jobs, flinkRows)
}

// writeFlinkRecording replaces the recording. The rows of jobs[i] are rows[i].
func (l *lake) writeFlinkRecording(jobs []randomJob, rows [][]string) {
	var recording bytes.Buffer
	for i, job := range jobs {
		recorded := recordedJob{Seed: job.seed, InputHash: job.inputHash()}
		for _, row := range slices.Sorted(slices.Values(rows[i])) {
			recorded.Rows = append(recorded.Rows, json.RawMessage(row))
		}
		l.must(json.NewEncoder(&recording).Encode(recorded))
	}
	l.must(os.MkdirAll(filepath.Dir(flinkRecordingFile), 0o777))
	l.must(os.WriteFile(flinkRecordingFile, recording.Bytes(), 0o666))
}
