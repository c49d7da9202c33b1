package jobs

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"merger/integration/internal/randomquery"
)

// This file turns the failure of a random job into a small shell script.

var keepsGoing = flag.Bool("keep-going", false, "report each seed of random queries that fails, and not only the first")

// shrunk plays the seed again with as few source rows as still make it fail, and returns that failed play.
func (q *queries) shrunk(size randomquery.Size) *queries {
	type sourceRow struct{ source, row int }
	var erased []sourceRow
	smallest := q
	for number, source := range q.Sources {
		for _, row := range source.Rows() {
			more := append(slices.Clone(erased), sourceRow{number, row})
			job := randomquery.New(q.seed, size)
			for _, e := range more {
				job.Sources[e.source].Erase(e.row)
			}
			if err := os.RemoveAll(q.folder); err != nil {
				return smallest
			}
			smaller := newQueries(newWorld(q.seed, q.folder, &totals{}), job, q.oracle)
			smaller.playInstalments()
			if smaller.firstFailure() != nil {
				smallest = smaller
				erased = more
			}
		}
	}
	return smallest
}

// report gives a world the failure of a play, with a script that runs the job on files, once for each checkpoint.
func (q *queries) report(t *testing.T, w *world) {
	table := q.wrongTable
	if table == nil {
		table = q.Tables[0]
		ends := map[string]offsets{}
		for _, source := range q.Sources {
			ends[source.Name] = q.endOffsets(source.Name)
		}
		q.checked[table.Name] = append(q.checked[table.Name], ends)
	}
	job := q.SQL("'file.compression' = 'none'", (*randomquery.Source).AsFile)
	script := "cat > job.sql <<'END'\n" + job + "END\ntouch"
	for _, source := range q.Sources {
		script += " " + source.Name
	}
	script += "\n"
	const run = "merger run job.sql --warehouse lake --state-dir state\n"
	written := map[string]offsets{}
	for _, read := range q.checked[table.Name] {
		appends := ""
		for _, source := range q.Sources {
			if lines := source.Lines(written[source.Name], read[source.Name]); lines != "" {
				appends += fmt.Sprintf("cat >> %s <<'END'\n%sEND\n", source.Name, lines)
			}
		}
		if appends != "" || len(written) == 0 {
			script += appends + run
		}
		written = read
	}
	reportScript(t, w, q.failure, script+"merger sql --warehouse lake --output csv '"+table.Query+"'\n")
}

// reportScript makes an error the world's failure, together with a script that should repeat it.
func reportScript(t *testing.T, w *world, err error, script string) {
	w.failure = fmt.Errorf("%w\nIf timing plays no part, this script repeats it in an empty folder:\n%s", err, script)
	if *keepsGoing {
		t.Errorf("seed %d: %v", w.seed, w.failure)
		w.failure = nil
	}
}
