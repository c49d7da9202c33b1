package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"merger/internal/expr"
)

func TestEveryFunctionIsInTheManual(t *testing.T) {
	const page = "docs/reference/functions.md"
	text, err := os.ReadFile("../" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range expr.Functions() {
		name = strings.TrimSuffix(name, " LITERAL")
		isWord := name[0] >= 'A' && name[0] <= 'Z'
		if isWord && !regexp.MustCompile("`"+name+`\b`).Match(text) {
			t.Errorf("%s lacks %s", page, name)
		}
	}
}
