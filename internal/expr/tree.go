package expr

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"merger/internal/sql"
)

// operator is everything about a call of a SQL function or operator except its arguments. It is kept in the expression
// tree, so that a rewrite can compile the call again with other arguments.
type operator struct {
	// name is a SQL function or operator, such as UPPER or +, or an operation that merger adds, such as ASSIGN.
	name string
	// at is the position in the script that the call's errors report.
	at sql.Pos
	// settings describes, for Expr.Hash, whatever else decides the result, such as the target type of a CAST.
	settings string
	// zone is the session's time zone, or nil for an operator that never uses a zone.
	zone *time.Location
	// format prints the call, given its printed arguments.
	format func(args []fragment) fragment
	// compile checks the types of the arguments and builds the closure Expr.Eval. It may change the slice.
	compile func(args []*Expr) *Expr
}

// callNode is an inner node of the tree. Copies of an Expr share one callNode, so its address identifies the node.
type callNode struct {
	operator *operator
	args     []*Expr
	hash     Hash
}

// apply builds the node that calls the operator with the given arguments. A call that folds to a constant becomes a
// constant node.
func (op *operator) apply(args ...*Expr) *Expr {
	e := *op.compile(slices.Clone(args))
	if !e.isConstant {
		zoneMatters := e.UsesZone || e.convertsOffsets
		e.call = &callNode{operator: op, args: args, hash: hashCall(op, args, zoneMatters)}
	}
	return &e
}

// AsCall returns the name of the function or operator that e calls, and the arguments. Do not change the slice.
func (e *Expr) AsCall() (name string, args []*Expr, ok bool) {
	if e.call == nil {
		return "", nil, false
	}
	return e.call.operator.name, e.call.args, true
}

// Nodes yields e and all expressions below it, each call before its arguments. A call that several parents share is
// yielded only once.
func (e *Expr) Nodes() iter.Seq[*Expr] {
	return e.walk(func(*Expr) bool { return true })
}

// walk is Nodes, but enters only the calls for which descend returns true.
func (e *Expr) walk(descend func(*Expr) bool) iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) {
		seen := map[*callNode]bool{}
		pending := []*Expr{e}
		for len(pending) > 0 {
			node := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			if seen[node.call] {
				continue
			}
			if !yield(node) {
				return
			}
			if node.call == nil {
				continue
			}
			seen[node.call] = true
			if descend(node) {
				for _, arg := range slices.Backward(node.call.args) {
					pending = append(pending, arg)
				}
			}
		}
	}
}

// Conjuncts splits a condition at its ANDs, and returns the operands in the order in which they are evaluated. A nil
// condition has no conjuncts. The function And joins conjuncts again.
func (e *Expr) Conjuncts() []*Expr {
	if e == nil {
		return nil
	}
	isAnd := func(node *Expr) bool { return node.call != nil && node.call.operator.name == "AND" }
	return slices.DeleteFunc(slices.Collect(e.walk(isAnd)), isAnd)
}

// Substitute returns e with each column i replaced by columns[i], which must have the column's type. This is how a
// projection or a filter is merged into the projection below it. A nil e gives nil.
//
// The calls of e are compiled again, so constants are folded and errors keep their positions in the script. The result
// has the Type and the Fingerprint of e. The cost depends only on the size of e, not on the size of the replacements.
//
// A constant can make a call invalid, as a malformed pattern does with REGEXP. Substitute then panics through
// sql.Pos.Fail, as binding does. That cannot happen if e was bound with Reference(i, columns[i]) as its column i,
// because the binding has then checked the constants already.
func (e *Expr) Substitute(columns []*Expr) *Expr {
	if e == nil {
		return nil
	}
	s := substitution{columns: columns, rebuilt: map[*callNode]*Expr{}}
	result := s.rewrite(e)
	if e.Fingerprint == "" {
		return result
	}
	return result.WithFingerprint(e.Fingerprint)
}

// substitution is the state of one call of Substitute.
type substitution struct {
	columns []*Expr
	// rebuilt remembers the result for each call, so that a shared call is compiled once and stays shared.
	rebuilt map[*callNode]*Expr
}

func (s substitution) rewrite(e *Expr) *Expr {
	if len(e.Reads) == 0 {
		return e
	}
	if e.call == nil {
		replacement := s.columns[e.Reads[0]]
		if !sameType(replacement.Type, e.Type) {
			panic(fmt.Sprintf("expr: column %d is %s, but its replacement is %s", e.Reads[0], e.Type, replacement.Type))
		}
		return replacement.withType(e.Type)
	}
	if s.rebuilt[e.call] == nil {
		args := make([]*Expr, len(e.call.args))
		for i, arg := range e.call.args {
			args[i] = s.rewrite(arg)
		}
		s.rebuilt[e.call] = e.call.operator.apply(args...)
	}
	// A constant argument can narrow the type of a call, as in ROUND(price, 1). The cast restores the type.
	op := e.call.operator
	return Session{Zone: op.zone}.Cast(op.at, s.rebuilt[e.call], e.Type)
}
