package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"merger/integration/internal/peer"
	"merger/internal/expr"
)

func TestTheReadmeShowsWhatItsExamplePrints(t *testing.T) {
	l := newLake(t)
	job := l.command("run", "examples/orders/job.sql")
	job.Dir = ".."
	_, err := peer.Output(job)
	l.must(err)
	readme, err := os.ReadFile("../README.md")
	if l.must(err); !strings.Contains(string(readme), l.merger("sql", "SELECT * FROM wide ORDER BY id")) {
		t.Error("the README shows another table")
	}
}

func TestEveryFunctionIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/functions.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range expr.Functions() {
		name = strings.TrimSuffix(name, " LITERAL")
		if name[0] >= 'A' && name[0] <= 'Z' && !regexp.MustCompile("`"+name+`\b`).Match(manual) {
			t.Errorf("docs/functions.md lacks %s", name)
		}
	}
}
