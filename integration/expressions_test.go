package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

const (
	// flinksAnswersFile has one line for each expression: the expression, a tab, and a JSON array with Flink's result
	// for each row of testdata/expressions/rows.jsonl.
	flinksAnswersFile = "testdata/expressions/answers.tsv"
	// departuresFile lists the expressions of flinksAnswersFile for which merger's results differ on purpose. Each line
	// has the expression, merger's results, and what Flink gets wrong. A result such as {"error": "overflow"} means
	// that the query fails with that phrase in its message.
	departuresFile = "testdata/expressions/departures.tsv"

	expressionsZone = "SET 'table.local-time-zone' = 'America/New_York';\n"
)

// answer is an expression, with its result for each row of the table.
type answer struct {
	expression string
	results    []any
}

func (l *lake) readAnswers(file string) (answers []answer) {
	data, err := os.ReadFile(file)
	l.must(err)
	for _, line := range lines(string(data)) {
		cells := strings.Split(line, "\t")
		answers = append(answers, answer{cells[0], parse(cells[1]).([]any)})
	}
	return answers
}

// newExpressionsLake returns a lake whose table t has the rows that the answers are for.
func newExpressionsLake(t *testing.T) *lake {
	l := newLake(t)
	job := l.command("run", "job.sql")
	job.Dir = peer.Path("testdata/expressions")
	_, err := peer.Output(job)
	l.must(err)
	return l
}

// checkAnswers puts all expressions into one script, runs the script with the function run, and compares the printed
// rows with the answers.
func (l *lake) checkAnswers(answers []answer, run func(script string) []string) {
	var items []string
	for i, a := range answers {
		items = append(items, fmt.Sprintf("%s AS e%d", a.expression, i))
	}
	script := expressionsZone
	for some := range slices.Chunk(items, 60) {
		script += "SELECT " + strings.Join(some, ", ") + " FROM t;\n"
	}
	results := map[string][]any{}
	for _, line := range run(script) {
		for name, v := range parse(line).(map[string]any) {
			results[name] = append(results[name], v)
		}
	}
	for i, a := range answers {
		if got, want := canonical(results[fmt.Sprint("e", i)]), canonical(a.results); got != want {
			l.Errorf("%s\n got: %s\nwant: %s", a.expression, got, want)
		}
	}
}

func TestExpressionsGiveFlinksAnswers(t *testing.T) {
	t.Parallel()
	l := newExpressionsLake(t)
	answers := l.readAnswers(flinksAnswersFile)
	for _, departure := range l.readAnswers(departuresFile) {
		at := slices.IndexFunc(answers, func(a answer) bool { return a.expression == departure.expression })
		if at < 0 || canonical(answers[at].results) == canonical(departure.results) {
			t.Fatalf("%s departs from no answer of Flink's", departure.expression)
		}
		answers = slices.Delete(answers, at, at+1)
	}
	l.checkAnswers(answers, l.sql)
}

func TestExpressionsDepartFromFlinksWrongAnswers(t *testing.T) {
	t.Parallel()
	l := newExpressionsLake(t)
	departures := l.readAnswers(departuresFile)
	for i, d := range departures {
		// A row that must fail is checked with its own query. In the query for all rows, that row then gives NULL.
		failing := "0"
		for row, result := range d.results {
			if failure, is := result.(map[string]any); is {
				query := fmt.Sprintf("SELECT %s FROM t WHERE id = %d", d.expression, row+1)
				l.failsSQL(1, expressionsZone+query, failure["error"].(string))
				failing += fmt.Sprint(", ", row+1)
				d.results[row] = nil
			}
		}
		departures[i].expression = fmt.Sprintf("CASE WHEN id NOT IN (%s) THEN %s END", failing, d.expression)
	}
	l.checkAnswers(departures, l.sql)
}
