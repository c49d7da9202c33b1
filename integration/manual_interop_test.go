//go:build interop

package integration

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

// Each snippet that shows how to read a table runs on the engine that it is written for, and must find the same row.
func TestSlowTheManualsReaders(t *testing.T) {
	t.Parallel()
	const page = "docs/reading.md"
	l := newLake(t)
	expectTheRow := func(snippet, output string) {
		if !strings.Contains(output, "Harbour Books") || !strings.Contains(output, "1270.50") {
			t.Errorf("the snippet\n%s\nprints %s", snippet, output)
		}
	}
	commands := l.snippets(page, "sh")
	l.shell("..", commands[0])
	for i, snippet := range l.snippets(page, "python") {
		script := l.write(fmt.Sprint(i, ".py"), snippet)
		expectTheRow(snippet, strings.Join(l.askPython("run\t" + script)[0], "\n"))
	}
	sparkSnippet := l.snippets(page, "sql spark")[0]
	expectTheRow(sparkSnippet, strings.Join(l.askSpark(sparkSnippet)[0], "\n"))
	flinkSnippet := l.snippets(page, "sql flink")[0]
	expectTheRow(flinkSnippet, l.flink(l.warehouse, l.write("flink.sql", flinkSnippet)))
	expectTheRow(commands[1], l.shell(l.dir, commands[1]))
}

// TestSlowMigration follows the migration guide with the wide4 job. Flink writes the first third of the events, merger
// adopts the table and writes the second third, and Flink takes the table back for the last third.
func TestSlowMigration(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	brokers := sharedBroker.use(t).plain
	const page, third = "docs/migration.md", 20_000
	topics, err := wide4.OpenTopics(l.Context(), brokers, "migration", wide4.NewStream(wide4.Shape{}, 3*third))
	l.must(err)
	defer topics.Close()
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, "migration")...)
	script := wide4.Shape{}.Script()
	old := filepath.Join(l.dir, "old")
	expect := func(what, got string) {
		if got != topics.Totals() {
			l.Fatalf("%s, the table has %s, want %s", what, got, topics.Totals())
		}
	}
	l.must(topics.Fill(l.Context(), third))
	flink, err := peer.Start(peer.Command(l.Context(), "flink", l.write("flink.sql", wide4.Shape{Endless: true}.Script()), "-D", "execution.checkpointing.interval=2s"),
		append(l.env, "WAREHOUSE="+old, "PEER_SAVEPOINTS=file://"+l.dir)...)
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
	before := l.contentsOf(old)

	l.must(topics.Fill(l.Context(), third))
	l.write("job.sql", script)
	commands := l.snippets(page, "sh")
	if report := l.shell(l.dir, commands[0]); !strings.Contains(report, "cannot know") || !maps.Equal(l.contentsOf(old), before) {
		l.Errorf("the original has changed, or the report is silent: %s", report)
	}
	expect("after merger's third", strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals)))

	options, _, _ := strings.Cut(l.snippets(page, "sql options")[0], "partition:0")
	for _, line := range lines(l.shell(l.dir, commands[1])) {
		script = strings.Replace(script, earliest, options+parse(line).(map[string]any)["specific_offsets"].(string)+"'", 1)
	}
	l.must(topics.Fill(l.Context(), third))
	l.flink(l.warehouse, l.write("flink.sql", script), "execution.checkpointing.interval=2s")
	expect("after Flink's last third", l.ask([]string{"totals\t" + tableFolder(l.warehouse, "wide")}, "paimon")[0][0])
	totals, err := os.ReadFile(wide4.Totals)
	l.must(err)
	query := string(totals[strings.Index(string(totals), "SELECT"):])
	expect("after Flink's compaction", strings.TrimSpace(l.flink(l.warehouse, l.write("flink.sql", batchSQL+
		"SET 'table.dml-sync' = 'true'; CALL sys.compact('default.wide'); CALL sys.expire_snapshots('default.wide', 1, 1);"+query))))
	if levels := l.csv("SELECT MIN(level), COUNT(*) FROM `wide$files`"); levels != "63,2" {
		l.Errorf("Flink's compaction has left the lowest level and the count of files at %s", levels)
	}
}
