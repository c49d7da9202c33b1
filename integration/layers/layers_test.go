// Package layers holds the imports to the table in ARCHITECTURE.md.
package layers

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImportsPointDownTheTable(t *testing.T) {
	page, err := os.ReadFile("../../ARCHITECTURE.md")
	listing, listErr := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "merger/...").Output()
	if err != nil || listErr != nil {
		t.Fatal(err, listErr)
	}
	var order, found []string
	table := regexp.MustCompile(`(?s)## Packages.*?\n## `).FindString(string(page))
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(table, -1) {
		order = append(order, strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ")...)
	}
	ours := regexp.MustCompile(`(?m)(?:^| )merger/(?:internal/)?(\S+)`)
	for line := range strings.Lines(string(listing)) {
		packages := ours.FindAllStringSubmatch(line, -1)
		name := packages[0][1]
		if strings.HasPrefix(name, "integration") {
			continue
		} else if found = append(found, name); !slices.Contains(order, name) {
			t.Errorf("the table lacks %s", name)
		}
		for _, imported := range packages[1:] {
			if slices.Index(order, imported[1]) < slices.Index(order, name) {
				t.Errorf("%s imports %s, which comes before it", name, imported[1])
			}
		}
	}
	if gone := slices.DeleteFunc(order, func(name string) bool { return slices.Contains(found, name) }); len(gone) > 0 {
		t.Errorf("the table has %v, and the code does not", gone)
	}
}
