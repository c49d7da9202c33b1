//go:build interop

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/scenario"
)

var adoptions = flag.Int("adoptions", 24, "how many random tables that Flink has written to adopt; a multiple of 12")

// paimonLayouts holds table options that each make Paimon store a table in a different way.
var paimonLayouts = []string{
	"'write-only' = 'true'",
	"'write-only' = 'true', 'bucket' = '-1', 'dynamic-bucket.target-row-num' = '2'",
	compactsOften,
	"'deletion-vectors.enabled' = 'true'",
	"'deletion-vectors.enabled' = 'true', 'deletion-vectors.bitmap64' = 'true', 'bucket' = '-1'",
	"'changelog-producer' = 'lookup'",
}

const compactsOften = "'num-sorted-run.compaction-trigger' = '2'"

// createWithLayout returns the job's CREATE TABLE statement, with one of paimonLayouts that the seed chooses.
func (j randomJob) createWithLayout() string {
	layout := paimonLayouts[j.seed%len(paimonLayouts)]
	if j.Engine == scenario.FirstRow {
		layout = compactsOften
	}
	create := strings.TrimSuffix(j.Create(j.table), ");\n")
	if strings.Contains(layout, "'bucket'") {
		create = strings.NewReplacer("'bucket' = '1',", "", "'bucket' = '2',", "").Replace(create)
	}
	if !j.IgnoreDelete && j.Groups != nil && j.seed%2 == 0 {
		layout += ", 'partial-update.remove-record-on-sequence-group' = '" + j.Groups[0].Sequence[0] + "'"
	}
	return create + ", " + layout + ");\n"
}

// Flink writes random tables, and spreads each table's events at random over three commits. After merger has adopted a
// table, merger must read the same rows that Paimon reads from the original.
func TestSlowAdoptedTablesHavePaimonsRows(t *testing.T) {
	t.Parallel()
	const commits = 3
	const insert = "INSERT INTO %s /*+ OPTIONS('write-buffer-size' = '4 mb') */ SELECT * FROM %s;\n"
	l := newLake(t)
	script := batchSQL
	var jobs []randomJob
	var inserts [commits][]string
	for seed := *firstSeed; seed < *firstSeed+*adoptions; seed++ {
		job := newRandomJob(seed)
		jobs = append(jobs, job)
		script += job.createWithLayout()
		var events [commits][]byte
		random := rand.New(rand.NewPCG(uint64(seed), 9))
		for _, event := range job.Events {
			commit := random.IntN(commits)
			// Paimon's lookups fail if a partition value contains a slash.
			events[commit] = fmt.Appendln(events[commit], strings.ReplaceAll(string(event.JSON()), `"p/`, `"p`))
		}
		for commit := range commits {
			source := fmt.Sprint(job.table, "_", commit)
			options := fileSource(l.write(source, string(events[commit])), "json")
			script += fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) %s;\n", source, job.ColumnList(), options)
			inserts[commit] = append(inserts[commit], fmt.Sprintf(insert, job.table, source))
		}
	}
	for set := range slices.Chunk(slices.Concat(inserts[:]...), min(*adoptions, 12)) {
		script += "EXECUTE STATEMENT SET BEGIN\n" + strings.Join(set, "") + "END;\n"
	}
	flinkWarehouse := filepath.Join(l.dir, "flink")
	l.flink(flinkWarehouse, l.write("flink.sql", script), manySinks...)

	var want [][]string
	for _, job := range jobs {
		source := fmt.Sprintf("CREATE TABLE s (%s) %s;", job.ColumnList(), fileSource(job.table+"_0", "json"))
		jobFile := l.write("job.sql", source+"INSERT INTO "+job.table+" SELECT * FROM s")
		l.merger("adopt", jobFile, "--from", tableFolder(flinkWarehouse, job.table), "--offsets", "s=latest")
		l.merger("run", jobFile) // The job starts at the end of its file, so it must add nothing.
		want = append(want, l.readWithPaimon(flinkWarehouse, job.table))
	}
	l.expectRandomTables(jobs, want)
	if t.Failed() {
		t.Log("Flink's script was:\n", script)
	}
}

// Paimon does not record when a key was deleted. The adopted tombstone must still outlast 'merger.tombstone-ttl'.
func TestSlowAnAdoptedDeleteStopsAnOlderEvent(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const create = "CREATE TABLE t (op STRING, k INT PRIMARY KEY NOT ENFORCED, s INT) " +
		"WITH ('bucket' = '1', 'rowkind.field' = 'op', 'sequence.field' = 's', %s);\n"
	flinkWarehouse := filepath.Join(l.dir, "flink")
	script := batchSQL + fmt.Sprintf(create, "'write-only' = 'true'") +
		"INSERT INTO t VALUES ('-D', 1, 9), ('+I', 2, 1);"
	l.flink(flinkWarehouse, l.write("flink.sql", script))

	l.write("in/1.csv", "+I,2,1\n")
	job := l.write("job.sql", fmt.Sprintf(create, "'merger.tombstone-ttl' = '1 h'")+
		"CREATE TABLE s (op STRING, k INT, s INT) "+fileSource("in", "csv")+"; INSERT INTO t SELECT * FROM s")
	l.merger("adopt", job, "--from", tableFolder(flinkWarehouse, "t"), "--offsets", "s=latest")
	l.write("in/2.csv", "+I,1,7\n+I,3,7\n")
	l.merger("run", job)
	l.expect("SELECT k FROM t ORDER BY k", "2 3")
}
