package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"merger/internal/expr"
)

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
