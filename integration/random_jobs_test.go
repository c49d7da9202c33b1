package integration

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/scenario"
)

// flinkRecordingFile holds Flink's results for the random jobs of the first seeds, one recordedJob to a line. With the
// recording, merger is compared with Flink without a JVM. To write the file again, run make record.
const flinkRecordingFile = "testdata/random-jobs/flink.jsonl"

// catalogSQL makes ${WAREHOUSE} the current catalog, in Flink or in merger. It turns off Hadoop's default
// configuration, which Flink would otherwise serialise with every operator.
const catalogSQL = "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}', " +
	"'hadoop-load-default-config' = 'false');\nUSE CATALOG lake;\n"

// recordedJob is Flink's result for one random job.
type recordedJob struct {
	Seed int `json:"seed"`
	// InputHash is a hash of the job's table and events. It shows when the generator has changed since the recording.
	InputHash string `json:"input"`
	// Rows are the rows of the table that Flink has written, as Paimon's library reads them.
	Rows []json.RawMessage `json:"rows"`
}

func (j recordedJob) lines() (rows []string) {
	for _, row := range j.Rows {
		rows = append(rows, string(row))
	}
	return rows
}

func (l *lake) readFlinkRecording() (recording []recordedJob) {
	for _, line := range lines(l.readFile(flinkRecordingFile)) {
		var job recordedJob
		l.must(json.Unmarshal([]byte(line), &job))
		recording = append(recording, job)
	}
	return recording
}

// randomJob is a random table with random events. It uses only features for which Paimon's result is deterministic.
type randomJob struct {
	*scenario.Scenario
	seed  int
	table string
}

func newRandomJob(seed int) randomJob {
	return randomJob{scenario.New(uint64(seed), scenario.Sound), seed, fmt.Sprint("t", seed)}
}

func (j randomJob) inputHash() string {
	hash := sha256.Sum256([]byte(j.String()))
	return fmt.Sprintf("%x", hash[:8])
}

// writeRandomJobs writes the events of the jobs to files, and writes one script that runs all the jobs, on Flink or on
// merger. It returns the script's path.
func (l *lake) writeRandomJobs(jobs []randomJob) string {
	// Flink runs each statement set as one job, in which every INSERT has its own write buffer.
	const insertsPerSet = 20
	const insert = "INSERT INTO %s /*+ OPTIONS('write-buffer-size' = '4 mb') */ SELECT * FROM s%d;\n"
	script := catalogSQL
	var inserts []string
	for _, job := range jobs {
		var events []byte
		for _, event := range job.Events {
			events = fmt.Appendf(events, "%s\n", event.JSON())
		}
		source := fileSource(l.write(job.table+".jsonl", string(events)), "json")
		script += job.Create(job.table)
		script += fmt.Sprintf("CREATE TEMPORARY TABLE s%d (%s) %s;\n", job.seed, job.ColumnList(), source)
		inserts = append(inserts, fmt.Sprintf(insert, job.table, job.seed))
	}
	for set := range slices.Chunk(inserts, insertsPerSet) {
		script += "EXECUTE STATEMENT SET BEGIN\n" + strings.Join(set, "") + "END;\n"
	}
	return l.write("job.sql", script)
}

// expectRandomTables checks that merger reads the rows want[i] from the table of jobs[i].
func (l *lake) expectRandomTables(jobs []randomJob, want [][]string) {
	l.Helper()
	var queries []string
	for _, job := range jobs {
		queries = append(queries, "SELECT * FROM "+job.table)
	}
	rows := 0
	for i, got := range l.queries(queries) {
		rows += len(want[i])
		if !sameRows(l.T, queries[i], jobs[i].withSetsSorted(got), jobs[i].withSetsSorted(want[i])) {
			l.Log(jobs[i])
		}
	}
	l.Logf("compared %d rows of %d tables", rows, len(jobs))
	if rows < max(len(jobs), 1) {
		l.Error("the tables hold too few rows for a meaningful comparison")
	}
}

// withSetsSorted returns rows in canonical form. It sorts the arrays that stand for sets, because Paimon keeps their
// elements in hash order.
func (j randomJob) withSetsSorted(rows []string) (sorted []string) {
	for _, line := range rows {
		row := parse(line).(map[string]any)
		for _, column := range j.Columns() {
			elements, isArray := row[column.Name].([]any)
			if isArray && (column.Options["distinct"] != "" || column.Options["nested-key"] != "") {
				slices.SortFunc(elements, func(a, b any) int { return strings.Compare(canonical(a), canonical(b)) })
			}
		}
		sorted = append(sorted, canonical(row))
	}
	return sorted
}

// TestRandomJobsGiveFlinksRecordedRows runs the recorded random jobs on merger. TestSlowRandomJobsAgreeWithFlink checks
// the recording itself against Flink.
func TestRandomJobsGiveFlinksRecordedRows(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var jobs []randomJob
	var want [][]string
	for _, recorded := range l.readFlinkRecording() {
		job := newRandomJob(recorded.Seed)
		if job.inputHash() != recorded.InputHash {
			t.Fatalf("seed %d no longer gives the job that was recorded; run make record", job.seed)
		}
		jobs = append(jobs, job)
		want = append(want, recorded.lines())
	}
	l.merger("run", l.writeRandomJobs(jobs))
	l.expectRandomTables(jobs, want)
}
