//go:build interop

package integration

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

// Each snippet that shows how to read a table runs on the engine that it is written for, and must find the same row.
func TestSlowTheManualsReaders(t *testing.T) {
	t.Parallel()
	const page = "docs/how-to/query-from-other-engines.md"
	const followPage = "docs/how-to/follow-changes.md"
	l := newLake(t)
	expectTheRow := func(snippet, output string) {
		if !strings.Contains(output, "Harbour Books") || !strings.Contains(output, "1270.50") {
			t.Errorf("the snippet\n%s\nprints %s", snippet, output)
		}
	}
	// The first script of each page creates the table and sets an option. The readers get a table with both options.
	followScripts := l.snippets(followPage, "sh")
	l.shell("..", l.snippets(page, "sh")[0])
	l.shell("..", followScripts[0])

	for i, snippet := range l.snippets(page, "python") {
		script := l.write(fmt.Sprint(i, ".py"), snippet)
		expectTheRow(snippet, strings.Join(l.askPython("run\t" + script)[0], "\n"))
	}
	sparkSnippet := l.snippets(page, "sql spark")[0]
	expectTheRow(sparkSnippet, strings.Join(l.askSpark(sparkSnippet)[0], "\n"))
	flinkSnippet := l.snippets(page, "sql flink")[0]
	expectTheRow(flinkSnippet, l.flink(l.warehouse, l.write("flink.sql", flinkSnippet)))
	expectTheRow(followScripts[1], l.shell(l.dir, followScripts[1]))
}

// TestSlowMigration follows the migration guide with the wide4 job. Flink writes the first third of the events, merger
// adopts the table and writes the second third, and Flink takes the table back for the last third.
func TestSlowMigration(t *testing.T) {
	t.Parallel()
	const page = "docs/how-to/move-from-flink.md"
	const third = 20_000
	const flinkCheckpoints = "execution.checkpointing.interval=2s"
	l := newLake(t)
	brokers := sharedBroker.use(t).plain
	topics, err := wide4.OpenTopics(l.Context(), brokers, "migration", wide4.NewStream(wide4.Shape{}, 3*third))
	l.must(err)
	defer topics.Close()
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, "migration")...)
	expectTotals := func(when, got string) {
		if got != topics.Totals() {
			l.Fatalf("%s, the table has %s, want %s", when, got, topics.Totals())
		}
	}

	// Flink writes the first third into the old warehouse, and stops with a savepoint.
	oldWarehouse := filepath.Join(l.dir, "old")
	l.must(topics.Fill(l.Context(), third))
	endlessJob := l.write("flink.sql", wide4.Shape{Endless: true}.Script())
	flinkEnv := append(l.env, "WAREHOUSE="+oldWarehouse, "PEER_SAVEPOINTS=file://"+l.dir)
	flink, err := peer.Start(peer.Command(l.Context(), "flink", endlessJob, "-D", flinkCheckpoints), flinkEnv...)
	l.must(err)
	l.eventually("Flink to read its third", func() bool {
		offsets, err := topics.Committed(l.Context())
		read := int64(0)
		for _, offset := range offsets {
			read += offset
		}
		return err == nil && read == third
	})
	flink.Close()
	if !flink.ProcessState.Success() {
		l.Fatal("Flink has not stopped with a savepoint")
	}
	oldFiles := l.contentsOf(oldWarehouse)

	// merger adopts the table, and writes the second third.
	l.must(topics.Fill(l.Context(), third))
	job := wide4.Shape{}.Script()
	l.write("job.sql", job)
	scripts := l.snippets(page, "sh")
	report := l.shell(l.dir, scripts[0])
	if !strings.Contains(report, "cannot know") {
		l.Errorf("the report does not say what the old table cannot tell: %s", report)
	}
	if !maps.Equal(l.contentsOf(oldWarehouse), oldFiles) {
		l.Error("the old table has changed")
	}
	expectTotals("after merger's third", strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals)))

	// Flink continues from merger's offsets, and writes the last third.
	optionsBeforeOffsets, _, _ := strings.Cut(l.snippets(page, "sql options")[0], "partition:0")
	for _, line := range lines(l.shell(l.dir, scripts[1])) {
		offsets := parse(line).(map[string]any)["specific_offsets"].(string)
		job = strings.Replace(job, earliest, optionsBeforeOffsets+offsets+"'", 1)
	}
	l.must(topics.Fill(l.Context(), third))
	l.flink(l.warehouse, l.write("flink.sql", job), flinkCheckpoints)
	paimonAnswers := l.ask([]string{"totals\t" + tableFolder(l.warehouse, "wide")}, "paimon")
	expectTotals("after Flink's last third", paimonAnswers[0][0])

	// Flink compacts the table, and expires merger's snapshots.
	const maintenance = `SET 'table.dml-sync' = 'true';
		CALL sys.compact('default.wide');
		CALL sys.expire_snapshots('default.wide', 1, 1);`
	totalsScript := l.readFile(wide4.Totals)
	totalsQuery := totalsScript[strings.Index(totalsScript, "SELECT"):]
	totals := l.flink(l.warehouse, l.write("flink.sql", batchSQL+maintenance+totalsQuery))
	expectTotals("after Flink's compaction", strings.TrimSpace(totals))
	if levels := l.csv("SELECT MIN(level), COUNT(*) FROM `wide$files`"); levels != "63,2" {
		l.Errorf("Flink's compaction has left the lowest level and the count of files at %s", levels)
	}
}
