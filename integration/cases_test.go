package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

func caseFolders(t *testing.T) []string {
	folders, _ := filepath.Glob(peer.Path("cases/*/*"))
	if len(folders) == 0 {
		t.Fatal("there are no cases")
	}
	return folders
}

func caseName(folder string) string {
	return filepath.Base(filepath.Dir(folder)) + "/" + filepath.Base(folder)
}

// runCase runs a case's job, and reports whether it is one that succeeds.
func (l *lake) runCase(folder string) bool {
	l.Helper()
	job := l.command("run", "job.sql")
	job.Dir = folder
	_, err := peer.Output(job)
	phrases, missing := os.ReadFile(filepath.Join(folder, "expected.error"))
	if missing == nil {
		l.failed(err, 0, lines(string(phrases))...)
	} else {
		l.must(err)
	}
	return missing != nil
}

// runCaseInSteps lets each input file grow in three steps, with a run after each, so that later rows mask earlier ones.
func (l *lake) runCaseInSteps(folder string) {
	l.Helper()
	files, _ := filepath.Glob(filepath.Join(folder, "*.*"))
	nested, _ := filepath.Glob(filepath.Join(folder, "*", "*.*"))
	for step := 1; step <= 3; step++ {
		for _, file := range slices.Concat(files, nested) {
			data, err := os.ReadFile(file)
			l.must(err)
			all := slices.Collect(strings.Lines(string(data)))
			// Without the header below it, a title would be a row.
			header := slices.IndexFunc(all, func(line string) bool { return strings.HasPrefix(line, "id,") })
			count := max(len(all)*step/3, header+1)
			// A quoted CSV field may span lines.
			for count < len(all) && (filepath.Ext(file) == ".sql" || strings.Count(strings.Join(all[:count], ""), `"`)%2 == 1) {
				count++
			}
			l.write(strings.TrimPrefix(file, folder), strings.Join(all[:count], ""))
		}
		l.merger("run", "job.sql")
	}
}

func TestCases(t *testing.T) {
	t.Parallel()
	for _, folder := range caseFolders(t) {
		t.Run(caseName(folder), func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			if !l.runCase(folder) {
				return
			}
			want, err := os.ReadFile(filepath.Join(folder, "expected.jsonl"))
			l.must(err)
			sameRows(t, "the table", l.sql("SELECT * FROM t"), lines(string(want)))

			l = newLake(t)
			l.runCaseInSteps(folder)
			sameRows(t, "the table of three runs", l.sql("SELECT * FROM t"), lines(string(want)))
		})
	}
}
