package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

// Each line of this file is an expression, a tab, and Flink's results for the rows of rows.jsonl.
const expressionsFile = "testdata/expressions/answers.tsv"

// checkExpressions runs the expressions as one script, and compares what it prints with the file.
func checkExpressions(t *testing.T, run func(l *lake, script string) string) {
	t.Parallel()
	l := newLake(t)
	job := l.command("run", "job.sql")
	job.Dir = peer.Path("testdata/expressions")
	_, err := peer.Output(job)
	l.must(err)
	data, err := os.ReadFile(expressionsFile)
	l.must(err)
	cases := lines(string(data))
	var items []string
	for i, line := range cases {
		expression, _, _ := strings.Cut(line, "\t")
		items = append(items, fmt.Sprintf("%s AS e%d", expression, i))
	}
	script := "SET 'table.local-time-zone' = 'America/New_York';\n"
	for some := range slices.Chunk(items, 60) {
		script += "SELECT " + strings.Join(some, ", ") + " FROM t;\n"
	}
	results := map[string][]any{}
	for _, line := range lines(run(l, script)) {
		for name, v := range parse(line).(map[string]any) {
			results[name] = append(results[name], v)
		}
	}
	for i, line := range cases {
		expression, want, _ := strings.Cut(line, "\t")
		if got := canonical(results[fmt.Sprint("e", i)]); got != canonical(parse(want)) {
			t.Errorf("%s\n got: %s\nwant: %s", expression, got, canonical(parse(want)))
		}
	}
}

func TestExpressionsGiveFlinksAnswers(t *testing.T) {
	checkExpressions(t, func(l *lake, script string) string { return strings.Join(l.sql(script), "\n") })
}
