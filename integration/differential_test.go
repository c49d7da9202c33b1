//go:build interop

package integration

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/scenario"
)

var (
	firstJob   = flag.Int("job", 1, "the seed of the first random job")
	randomJobs = flag.Int("jobs", 200, "how many random jobs to compare with Flink")
	adoptions  = flag.Int("adoptions", 24, "how many random tables of Flink's to adopt; a multiple of 12")
)

// jobsPerSet is how many INSERTs share one Flink job.
const jobsPerSet = 20

func TestInteropRandomJobsAgreeWithFlink(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	theirs := filepath.Join(l.dir, "flink")
	var scenarios []*scenario.Scenario
	var inserts, queries, scans []string
	script := catalogSQL
	for seed := *firstJob; seed < *firstJob+*randomJobs; seed++ {
		s := scenario.New(uint64(seed), scenario.Sound)
		name := fmt.Sprint("t", seed)
		var events []byte
		for _, e := range s.Events {
			events = append(append(events, e.JSON()...), '\n')
		}
		// The hints keep Flink's buffers small enough for many sinks.
		script += s.Create(name) + fmt.Sprintf("CREATE TEMPORARY TABLE s%d (%s) WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = 'json');\n",
			seed, s.ColumnList(), l.write(name+".jsonl", string(events)))
		inserts = append(inserts, fmt.Sprintf("INSERT INTO %s /*+ OPTIONS('write-buffer-size' = '4 mb') */ SELECT * FROM s%d;\n", name, seed))
		scenarios = append(scenarios, s)
		queries = append(queries, "SELECT * FROM "+name)
		scans = append(scans, "scan\t"+tableFolder(theirs, name))
	}
	for set := range slices.Chunk(inserts, jobsPerSet) {
		script += "EXECUTE STATEMENT SET BEGIN\n" + strings.Join(set, "") + "END;\n"
	}
	job := l.write("job.sql", script)
	l.merger("run", job)
	l.flink(theirs, job, "-D", "taskmanager.memory.network.min=256m", "-D", "taskmanager.memory.network.max=256m")
	ours := l.queries(queries)
	rows := 0
	for i, want := range l.ask(scans, "paimon") {
		rows += len(want)
		if !sameRows(t, queries[i], withSetsSorted(scenarios[i], ours[i]), withSetsSorted(scenarios[i], want)) {
			t.Log(scenarios[i])
		}
	}
	t.Logf("compared %d rows of %d jobs", rows, len(scans))
	if rows < len(scans) {
		t.Error("the jobs wrote too little to mean much")
	}
}

// withSetsSorted sorts the arrays that Paimon keeps in hash order.
func withSetsSorted(s *scenario.Scenario, rows []string) (sorted []string) {
	for _, line := range rows {
		row := parse(line).(map[string]any)
		for _, c := range s.Columns() {
			if set, is := row[c.Name].([]any); is && (c.Options["distinct"] != "" || c.Options["nested-key"] != "") {
				slices.SortFunc(set, func(a, b any) int { return strings.Compare(canonical(a), canonical(b)) })
			}
		}
		sorted = append(sorted, canonical(row))
	}
	return sorted
}
