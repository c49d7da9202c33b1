package plan

import (
	"slices"

	"merger/internal/expr"
)

// Simplify inlines views and subqueries. It rewrites every stack of projections, filters and unions to
//
//	UnionAll of Project over Filter over some other node
//
// in which each of the three levels may be missing. Branches splits that form into its parts. The executor can then
// evaluate a whole stack in one step for each row, and never computes a column that an outer SELECT does not use.
//
// It also moves conditions below operators; see pushdown.go. A subtree that needs no rewriting is returned as it is, so
// that it stays shared.
func Simplify(root Node) Node {
	s := newSimplifier()
	return bottomUp(root, func(node Node, simplified func(Node) Node) Node {
		if inputs := mapInputs(node, simplified); !slices.Equal(inputs, node.Inputs()) {
			node = node.withInputs(inputs)
		}
		return s.rewrite(node)
	})
}

// simplifier is the state of one call of Simplify.
type simplifier struct {
	// pushed remembers what each filter over an operator has become, so that a shared operator stays shared.
	pushed map[filterOver]Node
}

type filterOver struct {
	condition expr.Hash
	operator  Operator
}

func newSimplifier() *simplifier { return &simplifier{pushed: map[filterOver]Node{}} }

// rewrite applies the rule that fits a node, if there is one. The node's inputs must be simplified already, and then
// the result is simplified too.
func (s *simplifier) rewrite(node Node) Node {
	switch node := node.(type) {
	case *Filter:
		switch input := node.Input.(type) {
		case *Filter:
			return s.mergeFilters(node, input)
		case *Project:
			return s.pushFilterBelowProject(node, input)
		case *UnionAll:
			return s.pushIntoUnion(node, input)
		case Operator:
			return s.pushIntoOperator(node, input)
		}
	case *Project:
		switch input := node.Input.(type) {
		case *Project:
			return mergeProjects(node, input)
		case *Values:
			return projectValues(node, input)
		case *UnionAll:
			return s.pushIntoUnion(node, input)
		}
	case *UnionAll:
		if !isFlat(node) {
			return flattenUnion(node)
		}
	}
	return node
}

// filter applies some conjuncts to a simplified node.
func (s *simplifier) filter(node Node, conjuncts []*expr.Expr) Node {
	if len(conjuncts) == 0 {
		return node
	}
	return s.rewrite(filtered(node, conjuncts))
}

// mergeFilters rewrites Filter(b) over Filter(a) to Filter(a AND b). The inner condition stays first, since it may
// guard the outer one, as x <> 0 guards 1 / x > 2.
func (s *simplifier) mergeFilters(outer, inner *Filter) Node {
	return s.rewrite(&Filter{inner.Input, expr.And(inner.Condition, outer.Condition)})
}

// pushFilterBelowProject rewrites Filter over Project to Project over Filter.
func (s *simplifier) pushFilterBelowProject(filter *Filter, project *Project) Node {
	pushed := s.rewrite(&Filter{project.Input, substitute(filter.Condition, project.Expressions)})
	if below, isProject := pushed.(*Project); isProject {
		return mergeProjects(project, below)
	}
	return project.withInputs([]Node{pushed})
}

// pushIntoOperator rewrites Filter over an Operator.
func (s *simplifier) pushIntoOperator(filter *Filter, operator Operator) Node {
	key := filterOver{filter.Condition.Hash(), operator}
	if known := s.pushed[key]; known != nil {
		return known
	}
	var node Node = filter
	switch operator := operator.(type) {
	case *Join:
		node = s.pushIntoJoin(filter, operator)
	case *Rank:
		node = s.pushIntoRank(filter, operator)
	case *Unnest:
		node = s.pushBelow(filter, operator, Indexes(len(operator.Input.Fields())))
	}
	if node != Node(filter) {
		s.pushed[key] = node
	}
	return node
}

// mergeProjects rewrites Project over Project to one Project.
func mergeProjects(outer, inner *Project) Node {
	return &Project{inner.Input, outer.Columns, substituteAll(outer.Expressions, inner.Expressions)}
}

// projectValues rewrites Project over Values to Values that hold the projected rows.
func projectValues(project *Project, values *Values) Node {
	projected := &Values{Columns: project.Columns}
	for _, row := range values.Rows {
		projected.Rows = append(projected.Rows, substituteAll(project.Expressions, row))
	}
	return projected
}

// pushIntoUnion rewrites a Filter or a Project over UnionAll to a UnionAll with that node over each part.
func (s *simplifier) pushIntoUnion(node Node, union *UnionAll) Node {
	pushed := &UnionAll{}
	for _, part := range union.Parts {
		pushed.Parts = append(pushed.Parts, s.rewrite(node.withInputs([]Node{part})))
	}
	return flattenUnion(pushed)
}

// isFlat reports whether flattenUnion has nothing to do.
func isFlat(union *UnionAll) bool {
	followsValues := false
	for _, part := range union.Parts {
		_, isUnion := part.(*UnionAll)
		_, isValues := part.(*Values)
		if isUnion || (isValues && followsValues) {
			return false
		}
		followsValues = isValues
	}
	return len(union.Parts) > 1
}

// flattenUnion lifts the parts of nested unions, and joins neighbouring Values. A union of one part becomes that part.
func flattenUnion(union *UnionAll) Node {
	var parts []Node
	// lastValues is the last of parts if that is a Values. It is a new node, so rows can be appended to it.
	var lastValues *Values
	add := func(part Node) {
		values, isValues := part.(*Values)
		if !isValues {
			parts = append(parts, part)
			lastValues = nil
			return
		}
		if lastValues == nil {
			lastValues = &Values{Columns: values.Columns}
			parts = append(parts, lastValues)
		}
		lastValues.Rows = append(lastValues.Rows, values.Rows...)
	}
	for _, part := range union.Parts {
		for _, nested := range partsOf(part) {
			add(nested)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &UnionAll{parts}
}

// partsOf returns the parts of a union. Any other node is its own only part.
func partsOf(node Node) []Node {
	if union, isUnion := node.(*UnionAll); isUnion {
		return union.Parts
	}
	return []Node{node}
}

// substitute replaces each column that an expression reads by the expression that computes that column. A nil
// expression stays nil.
//
// A fingerprint identifies an expression as the script wrote it. A table stores a digest of the fingerprints of the
// expressions that compute its bucket key, in order to notice when they change. An expression that the script has not
// written, such as a column of * or an implicit cast, has no fingerprint of its own. So it takes over the fingerprint
// of the one column that it reads.
func substitute(e *expr.Expr, columns []*expr.Expr) *expr.Expr {
	if e == nil || len(e.Reads) == 0 {
		return e
	}
	substituted := e.Substitute(columns)
	if e.Fingerprint == "" && len(e.Reads) == 1 {
		return substituted.WithFingerprint(columns[e.Reads[0]].Fingerprint)
	}
	return substituted
}

func substituteAll(expressions, columns []*expr.Expr) []*expr.Expr {
	substituted := make([]*expr.Expr, len(expressions))
	for i, e := range expressions {
		substituted[i] = substitute(e, columns)
	}
	return substituted
}
