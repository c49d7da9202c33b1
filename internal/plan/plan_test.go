package plan_test

import (
	"strings"
	"testing"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// table is a plan.Relation with the INT columns a, b and c.
type table string

var intType = schema.Type{Kind: schema.Int}

func (table) Fields() schema.Fields {
	return schema.Fields{{Name: "a", Type: intType}, {Name: "b", Type: intType}, {Name: "c", Type: intType}}
}
func (t table) String() string   { return string(t) }
func (t table) Identity() string { return string(t) }

// The functions below build nodes from SQL expressions, without any rewriting.

func scan(name string) plan.Node { return &plan.Scan{Relation: table(name)} }

func bind(input plan.Node, text string) *expr.Expr {
	parsed, err := sql.ParseExpr("test", text)
	if err != nil {
		panic(err)
	}
	scope := &expr.Scope{}
	for i, column := range plan.ColumnsOf(input.Fields()) {
		scope.Columns = append(scope.Columns, expr.Named{Name: input.Fields()[i].Name, Expr: column})
	}
	return scope.Bind(parsed)
}

func filter(input plan.Node, condition string) plan.Node {
	return &plan.Filter{Input: input, Condition: bind(input, condition)}
}

// project takes items such as "a" or "a + 1 AS x".
func project(input plan.Node, items ...string) plan.Node {
	node := &plan.Project{Input: input}
	for _, item := range items {
		text, name, hasAlias := strings.Cut(item, " AS ")
		if !hasAlias {
			name = text
		}
		e := bind(input, text)
		node.Columns = append(node.Columns, schema.Field{Name: name, Type: e.Type})
		node.Expressions = append(node.Expressions, e)
	}
	return node
}

func union(parts ...plan.Node) plan.Node { return &plan.UnionAll{Parts: parts} }

// values has one column, a, and a row for each number.
func values(numbers ...int64) plan.Node {
	node := &plan.Values{Columns: schema.Fields{{Name: "a", Type: intType}}}
	for _, n := range numbers {
		node.Rows = append(node.Rows, []*expr.Expr{expr.Constant(value.Int(n), intType)})
	}
	return node
}

func limit(input plan.Node, count int64) plan.Node { return &plan.Limit{Input: input, Count: count} }

func sortBy(input plan.Node, column int) plan.Node {
	return &plan.Sort{Input: input, Keys: []plan.SortKey{{Column: column}}}
}

type rewriteCase struct {
	name string
	tree plan.Node
	want string
}

// checkRewrites also checks that a rewrite leaves the tree that it is given as it is.
func checkRewrites(t *testing.T, rewrite func(plan.Node) plan.Node, cases []rewriteCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			before := plan.Explain(c.tree)
			got := plan.Explain(rewrite(c.tree))
			want := strings.TrimPrefix(strings.ReplaceAll(c.want, "\t", ""), "\n") + "\n"
			if got != want {
				t.Errorf("the tree\n%sbecomes\n%sand should become\n%s", before, got, want)
			}
			if after := plan.Explain(c.tree); after != before {
				t.Errorf("the given tree has been changed to\n%s", after)
			}
		})
	}
}

func TestSimplify(t *testing.T) {
	checkRewrites(t, plan.Simplify, []rewriteCase{
		{"two filters merge, the inner one first", filter(filter(scan("t"), "a <> 0"), "10 / a > 2"), `
			Filter(where=[a <> 0 AND 10 / a > 2])
			+- Scan(t, columns=[a, b, c])`},
		{"two projections merge", project(project(scan("t"), "a + b AS x", "c"), "x * 2 AS y"), `
			Project(select=[(a + b) * 2 AS y])
			+- Scan(t, columns=[a, b, c])`},
		{"a filter goes below a projection", filter(project(filter(scan("t"), "c = 1"), "a + b AS x"), "x > 0"), `
			Project(select=[a + b AS x])
			+- Filter(where=[c = 1 AND a + b > 0])
			   +- Scan(t, columns=[a, b, c])`},
		{"filters and projections go into a union", project(filter(union(scan("t"), scan("u")), "b > 0"), "a"), `
			UnionAll
			:- Project(select=[a])
			:  +- Filter(where=[b > 0])
			:     +- Scan(t, columns=[a, b, c])
			+- Project(select=[a])
			   +- Filter(where=[b > 0])
			      +- Scan(u, columns=[a, b, c])`},
		{"nested unions flatten", union(scan("t"), union(scan("u"), scan("v"))), `
			UnionAll
			:- Scan(t, columns=[a, b, c])
			:- Scan(u, columns=[a, b, c])
			+- Scan(v, columns=[a, b, c])`},
		{"values join, and take in a projection", project(union(values(1, 2), values(3)), "a * 10 AS x"), `
			Values(rows=[(10), (20), (30)])`},
		{"values keep their order around a scan", union(values(1), project(scan("t"), "a"), values(2)), `
			UnionAll
			:- Values(rows=[(1)])
			:- Project(select=[a])
			:  +- Scan(t, columns=[a, b, c])
			+- Values(rows=[(2)])`},
		{"a filter does not pass a limit", filter(limit(filter(filter(scan("t"), "a > 0"), "b > 0"), 5), "c > 0"), `
			Filter(where=[c > 0])
			+- Limit(count=5)
			   +- Filter(where=[a > 0 AND b > 0])
			      +- Scan(t, columns=[a, b, c])`},
	})
}

func TestPruneColumns(t *testing.T) {
	sum := []plan.AggregateCall{{Function: "SUM", Arguments: []int{0}, Type: intType}}
	update := plan.Clause{
		Condition: bind(scan("t"), "b > 0"),
		Outputs:   []plan.Output{{Column: 2, Expr: bind(scan("t"), "1")}},
	}
	edit := &plan.Edit{Target: &plan.Scan{Relation: table("t")}, Key: []int{0}, Unmatched: []plan.Clause{update}}
	checkRewrites(t, plan.PruneColumns, []rewriteCase{
		{"a scan reads what is selected or filtered", project(filter(scan("t"), "c > 0"), "a"), `
			Project(select=[a])
			+- Filter(where=[c > 0])
			   +- Scan(t, columns=[a, c])`},
		{"an unused expression becomes null", project(limit(project(scan("t"), "a", "b + 1 AS x"), 5), "a"), `
			Project(select=[a])
			+- Limit(count=5)
			   +- Project(select=[a], null=[x])
			      +- Scan(t, columns=[a])`},
		{"a sort needs its key", project(sortBy(scan("t"), 1), "a"), `
			Project(select=[a])
			+- Sort(by=[b ASC NULLS LAST])
			   +- Scan(t, columns=[a, b])`},
		{"an aggregate needs its arguments", &plan.Aggregate{Input: project(scan("t"), "c"), Calls: sum}, `
			Aggregate(calls=[SUM(c)])
			+- Project(select=[c])
			   +- Scan(t, columns=[c])`},
		{"an update by key reads the key", edit, `
			Update(t, by key, set=[c = 1], where=[b > 0])
			+- Scan(t, columns=[a, b])`},
	})
}

func TestBranchesOfFilteredValues(t *testing.T) {
	tree := plan.Simplify(project(filter(values(1, 2), "a > 1"), "a * 10 AS x"))

	var got []string
	for _, branch := range plan.Branches(tree) {
		if branch.Input != nil {
			t.Errorf("a row of values has the input %v", branch.Input)
		}
		got = append(got, branch.Columns[0].SQL(nil)+" WHERE "+branch.Filter.SQL(nil))
	}

	if want := "10 WHERE FALSE; 20 WHERE TRUE"; strings.Join(got, "; ") != want {
		t.Errorf("the branches are %q, and should be %q", got, want)
	}
}

func TestHash(t *testing.T) {
	base := project(filter(scan("t"), "b > 0"), "a + 1 AS x")
	throughSubquery := project(filter(project(scan("t"), "b AS q", "a AS p"), "q > 0"), "p + 1 AS x")
	for _, c := range []struct {
		name   string
		tree   plan.Node
		isSame bool
	}{
		{"another alias and layout", project(filter(scan("t"), "(b>0)"), "a+1 AS y"), true},
		{"the same query through a subquery", throughSubquery, true},
		{"another table", project(filter(scan("u"), "b > 0"), "a + 1 AS x"), false},
		{"another constant", project(filter(scan("t"), "b > 0"), "a + 2 AS x"), false},
		{"another column", project(filter(scan("t"), "c > 0"), "a + 1 AS x"), false},
		{"no filter", project(scan("t"), "a + 1 AS x"), false},
		{"one more column, which is null", project(filter(scan("t"), "b > 0"), "a + 1 AS x", "NULL AS y"), false},
		{"a limit", limit(base, 5), false},
	} {
		if isSame := plan.Hash(plan.Simplify(c.tree)) == plan.Hash(base); isSame != c.isSame {
			t.Errorf("with %s, it is %v that the hash is the same", c.name, isSame)
		}
	}
	if plan.Hash(union(scan("t"), scan("u"))) == plan.Hash(union(scan("u"), scan("t"))) {
		t.Error("the order of a union's parts does not count")
	}
}
