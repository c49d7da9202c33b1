package integration

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

var casesFolder = flag.String("cases", peer.Path("cases"), "the absolute path of the folder of conformance cases")

// caseFolders returns the folder of each conformance case. The file cases/README.md describes them.
func caseFolders(t *testing.T) []string {
	folders, _ := filepath.Glob(filepath.Join(*casesFolder, "*", "*", "job.sql"))
	for i, job := range folders {
		folders[i] = filepath.Dir(job)
	}
	if len(folders) == 0 {
		t.Fatal("there are no cases")
	}
	return folders
}

func caseName(folder string) string {
	return filepath.Base(filepath.Dir(folder)) + "/" + filepath.Base(folder)
}

// runCase runs the job of a case. If the case has a file expected.error, the job must fail with each line of that file
// in its message, and runCase returns false. Otherwise the job must succeed.
func (l *lake) runCase(folder string) (succeeded bool) {
	l.Helper()
	job := l.command("run", "job.sql")
	job.Dir = folder
	_, runErr := peer.Output(job)
	phrases, err := os.ReadFile(filepath.Join(folder, "expected.error"))
	if errors.Is(err, fs.ErrNotExist) {
		l.must(runErr)
		return true
	}
	l.must(err)
	l.failed(runErr, 0, lines(string(phrases))...)
	return false
}

// runCaseInSteps copies a case into the lake's directory a third of each input file at a time, and runs the job after
// each third. Later commits then replace rows of earlier commits.
func (l *lake) runCaseInSteps(folder string) {
	l.Helper()
	files, _ := filepath.Glob(filepath.Join(folder, "*.*"))
	nested, _ := filepath.Glob(filepath.Join(folder, "*", "*.*"))
	for step := 1; step <= 3; step++ {
		for _, file := range slices.Concat(files, nested) {
			data, err := os.ReadFile(file)
			l.must(err)
			all := slices.Collect(strings.Lines(string(data)))
			// A CSV file may have a title above its header. Without the header, the title would be read as a row.
			header := slices.IndexFunc(all, func(line string) bool { return strings.HasPrefix(line, "id,") })
			count := max(len(all)*step/3, header+1)
			if filepath.Ext(file) == ".sql" {
				count = len(all)
			}
			// A quoted CSV field may span lines, and the file must not end inside such a field.
			for count < len(all) && strings.Count(strings.Join(all[:count], ""), `"`)%2 == 1 {
				count++
			}
			l.write(strings.TrimPrefix(file, folder), strings.Join(all[:count], ""))
		}
		l.merger("run", "job.sql")
	}
}

// Each case must give its expected rows, both in one run and in three runs.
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

// Each script in testdata must print what Flink or Spark, with Paimon, has printed for the same script.
func TestScriptsGiveTheRecordedOutput(t *testing.T) {
	t.Parallel()
	scripts, _ := filepath.Glob(peer.Path("testdata/*/*/script.sql"))
	if len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, script := range scripts {
		folder := filepath.Dir(script)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			want, err := os.ReadFile(filepath.Join(folder, "expected.jsonl"))
			l.must(err)
			if l.merger("sql", "--output", "jsonl", "-f", script) != string(want) {
				t.Errorf("the output is not that of %s", folder)
			}
		})
	}
}
