// Package layers holds the rules for the shape of the code that no linter knows.
package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// floors lists the folders of the module from the top down. A package is on the floor of the folder that holds it. It
// may import packages of its own floor and of lower ones.
var floors = [][]string{
	{"cmd", "table"},
	{"internal/command"},
	{"internal/runtime"},
	{"config"},
	{"internal/exec"},
	{"sink"},
	{"checkpoint"},
	{"internal/catalog"},
	{"engine"},
	{"internal/plan", "internal/sql", "internal/expr"},
	{"internal/source", "internal/decode", "internal/paimon", "internal/iceberg", "internal/state", "internal/storage"},
	{"internal/value", "internal/base"},
	{"schema"},
}

const (
	kafka = "github.com/twmb/franz-go"
	aws   = "github.com/aws"
)

// forbidden lists, by folder, what its packages must not depend on even indirectly, although the floors would allow it.
var forbidden = map[string][]string{
	"config":        {"merger/internal/exec", "merger/sink", "merger/checkpoint", "merger/engine/lsm"},
	"checkpoint":    {"merger/engine/lsm"},
	"engine/lsm":    {"merger/internal/paimon", kafka, aws},
	"internal/plan": {kafka, aws},
	"internal/sql":  {kafka, aws},
	"internal/expr": {kafka, aws},
}

// isIn reports whether an import path is that of a folder, or lies below it.
func isIn(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, folder+"/")
}

// floorOf returns the index of a package's floor, or -1 if the package is on none.
func floorOf(path string) int {
	return slices.IndexFunc(floors, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return isIn(path, "merger/"+folder) })
	})
}

// listPackages returns a list field of go list, such as Imports, for each package of the product.
func listPackages(t *testing.T, field string) map[string][]string {
	format := `{{.ImportPath}} {{join .` + field + ` " "}}`
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, "merger/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		if !isIn(paths[0], "merger/integration") {
			packages[paths[0]] = paths[1:]
		}
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	for path, imports := range listPackages(t, "Imports") {
		if floorOf(path) < 0 {
			t.Errorf("%s is on no floor", path)
		}
		for _, imported := range imports {
			if isIn(imported, "merger") && floorOf(imported) < floorOf(path) {
				t.Errorf("%s imports %s, which is on a higher floor", path, imported)
			}
		}
	}
}

func TestNoPackageHasAForbiddenDependency(t *testing.T) {
	for path, dependencies := range listPackages(t, "Deps") {
		for folder, unwanted := range forbidden {
			if !isIn(path, "merger/"+folder) {
				continue
			}
			for _, prefix := range unwanted {
				if slices.ContainsFunc(dependencies, func(dependency string) bool { return isIn(dependency, prefix) }) {
					t.Errorf("%s depends on %s", path, prefix)
				}
			}
		}
	}
}
