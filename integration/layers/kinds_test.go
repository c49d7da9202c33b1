package layers

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
	"testing"
)

var tableKinds = []string{"PrimaryKeyTable", "AppendTable", "PatchedTable"}

// kindFiles may name a kind of table. The first two pick the writer and the reader. The other two state as data what
// each kind's files look like, and which options and statements it takes.
var kindFiles = []string{"sink/sink.go", "sink/read.go", "internal/paimon/kind.go", "internal/catalog/kind.go"}

func TestOnlyTheSinkAsksForATablesKind(t *testing.T) {
	named := map[string]bool{}
	inspectModule(t, func(at token.Position, node ast.Node) {
		name, isName := node.(*ast.Ident)
		if !isName || !slices.Contains(tableKinds, name.Name) || strings.HasSuffix(at.Filename, "_test.go") {
			return
		}
		named[name.Name] = true
		if !slices.Contains(kindFiles, at.Filename) {
			t.Errorf("%s: give the writer a method, or ask what the table supports", at)
		}
	})
	if len(named) != len(tableKinds) {
		t.Errorf("the code names only the kinds %v; update this test", named)
	}
}
