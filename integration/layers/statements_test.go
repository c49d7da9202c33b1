package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// inspectModule calls visit with each syntax node of each Go file. The file's path is relative to the module.
func inspectModule(t *testing.T, visit func(at token.Position, node ast.Node)) {
	t.Chdir("../..")
	files := token.NewFileSet()
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			visit(files.Position(node.Pos()), node)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// hidesSideEffect reports whether the head of an if holds a statement that does more than feed the condition. The
// head may assign to err, or declare variables. Each expression in it must give a value that the condition tests.
func hidesSideEffect(statement *ast.IfStmt) bool {
	if statement.Init == nil {
		return false
	}
	assignment, isAssignment := statement.Init.(*ast.AssignStmt)
	if !isAssignment {
		return true
	}
	assignsErr := len(assignment.Lhs) == 1 && types.ExprString(assignment.Lhs[0]) == "err"
	if assignment.Tok != token.DEFINE && !assignsErr {
		return true
	}
	tested := map[string]bool{}
	for node := range ast.Preorder(statement.Cond) {
		if name, isName := node.(*ast.Ident); isName {
			tested[name.Name] = true
		}
	}
	testedValues := 0
	for _, variable := range assignment.Lhs {
		if tested[types.ExprString(variable)] {
			testedValues++
		}
	}
	return testedValues < len(assignment.Rhs)
}

func TestASideEffectHasItsOwnLine(t *testing.T) {
	inspectModule(t, func(at token.Position, node ast.Node) {
		if statement, isIf := node.(*ast.IfStmt); isIf && hidesSideEffect(statement) {
			t.Errorf("%s: move the statement out of the head of the if", at)
		}
	})
}

func TestAnAssignmentHasAtMostTwoValues(t *testing.T) {
	inspectModule(t, func(at token.Position, node ast.Node) {
		if assignment, isAssignment := node.(*ast.AssignStmt); isAssignment && len(assignment.Rhs) > 2 {
			t.Errorf("%s: give each assignment its own line", at)
		}
	})
}
