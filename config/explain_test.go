package config

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"merger/internal/plan"
)

var rewrite = flag.Bool("rewrite", false, "write the planner's answers into testdata/explain")

const (
	caseSeparator   = "\n====\n"
	answerSeparator = "\n----\n"
)

// TestExplain runs the files in testdata/explain over the tables of testdata/tables.sql. A file is a list of cases,
// with ==== between them. A case is a script, then ----, and then what the script's EXPLAIN prints, or its error.
//
// To add a case, write its script and run go test ./config -run TestExplain -rewrite. Then read the diff.
func TestExplain(t *testing.T) {
	files, err := filepath.Glob("testdata/explain/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no cases: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			var answered []string
			for text := range strings.SplitSeq(readFile(t, file), caseSeparator) {
				script, want, _ := strings.Cut(strings.TrimSpace(text), answerSeparator)
				got := explainScript(t, script)
				answered = append(answered, script+answerSeparator+got+"\n")
				if got != want && !*rewrite {
					t.Errorf("%s\ngives\n%s\nand should give\n%s", script, got, want)
				}
			}
			if *rewrite {
				if err := os.WriteFile(file, []byte(strings.Join(answered, caseSeparator)), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// explainScript returns the text that a script's last statement prints, or the script's error.
func explainScript(t *testing.T, script string) string {
	t.Helper()
	session := newTestSession(t)
	applyDDL(t, session, readFile(t, "testdata/tables.sql"))
	planned, err := tryPlan(t, session, script)
	if err != nil {
		return err.Error()
	}
	result := planned.Before[len(planned.Before)-1].(*Query).Root.(*plan.Values)
	text, _ := result.Rows[0][0].AsConstant()
	return text.S
}
