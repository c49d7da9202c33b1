package expr

import (
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// predicate is what compilation has found out about a BOOLEAN expression. Scans use it to skip files, joins to find
// their keys, and jobs to find the SELECTs whose WHERE may accept a record. Every field is optional.
type predicate struct {
	// mayBeTrue reports false if column statistics prove that the condition is TRUE for no row.
	mayBeTrue func(Extents) bool
	// mayBeFalse reports false if column statistics prove that the condition is FALSE for no row.
	mayBeFalse func(Extents) bool
	// probe is an index lookup that finds all rows for which the condition is TRUE.
	probe *Probe
	// allOf holds the operands if the condition is an AND or a BETWEEN.
	allOf []*Expr
	// anyOf holds the operands if the condition is an OR or an IN.
	anyOf []*Expr
	// equalSides holds the two operands, cast to one type, if the condition is an equality.
	equalSides []*Expr
}

// Extent is the statistics of one column over a set of rows, such as a file. The zero Extent means that nothing is
// known.
type Extent struct {
	// Min and Max are bounds of the values that are not NULL. If either is NULL, the bounds are unknown.
	Min, Max value.Value
	// NoNulls is set if the column is known to have no NULL.
	NoNulls bool
	// AllNulls is set if the column is known to have only NULLs.
	AllNulls bool
}

// Extents returns the statistics of a column, given its index in the row.
type Extents func(column int) Extent

// MayHold reports false if the statistics prove that the condition e is TRUE for no row. A nil condition always holds.
func (e *Expr) MayHold(extents Extents) bool {
	if e == nil {
		return true
	}
	if v, isConstant := e.AsConstant(); isConstant {
		return v.True()
	}
	return e.mayBeTrue == nil || e.mayBeTrue(extents)
}

// AsEquality returns the operands of the condition left = right. Both operands have the same type, which is not nested.
func (e *Expr) AsEquality() (left, right *Expr, ok bool) {
	if e.equalSides == nil {
		return nil, nil, false
	}
	return e.equalSides[0], e.equalSides[1], true
}

// AsInList recognises the conditions subject = constant and subject IN (constants), and ORs of such conditions with
// one subject. The condition is TRUE exactly if the subject's value equals one of the returned constants under Go's ==,
// so the constants can be the keys of a map. NULL constants match nothing and are left out.
//
// Floats are not recognised, because 0.0 = -0.0 in SQL although their bits differ.
func (e *Expr) AsInList() (subject *Expr, constants []value.Value, ok bool) {
	seen := map[*Expr]bool{}
	pending := []*Expr{e}
	for len(pending) > 0 {
		condition := pending[0]
		pending = pending[1:]
		if seen[condition] {
			continue
		}
		seen[condition] = true
		if condition.anyOf != nil {
			pending = append(pending, condition.anyOf...)
			continue
		}
		operand, constant, isEquality := condition.asEqualityWithConstant()
		if !isEquality || (subject != nil && !returnSameValues(subject, operand)) {
			return nil, nil, false
		}
		subject = operand
		if constant.Valid {
			constants = append(constants, constant)
		}
	}
	return subject, constants, true
}

// asEqualityWithConstant recognises operand = constant and constant = operand.
func (e *Expr) asEqualityWithConstant() (operand *Expr, constant value.Value, ok bool) {
	operand, other, isEquality := e.AsEquality()
	if !isEquality {
		return nil, value.Value{}, false
	}
	if operand.isConstant {
		operand, other = other, operand
	}
	constant, isConstant := other.AsConstant()
	return operand, constant, isConstant && !operand.isConstant && !operand.Volatile && !operand.Type.Kind.IsFloat()
}

// returnSameValues reports whether two expressions are known to return identical values, whatever their types.
func returnSameValues(a, b *Expr) bool {
	return a.Hash() == b.Hash() || (a.isColumn && b.isColumn && a.Reads[0] == b.Reads[0])
}

// Overlaps reports whether the column, whose type is t, may have a value between low and high, both included.
func (x Extent) Overlaps(t *schema.Type, low, high value.Value) bool {
	toHigh := x.possibleOrders(t, high)
	toLow := x.possibleOrders(t, low)
	return (toHigh[less] || toHigh[equal]) && (toLow[equal] || toLow[greater])
}

// possibleOrders returns the ways in which a value of the column may compare with v.
func (x Extent) possibleOrders(t *schema.Type, v value.Value) orders {
	if x.AllNulls || !v.Valid {
		return orders{}
	}
	// The bounds of floats are not trusted, because the programs that write data files differ in how a NaN affects
	// them.
	if !x.Min.Valid || !x.Max.Valid || t.Kind.IsFloat() || t.Kind.IsNested() {
		return orders{less: true, equal: true, greater: true}
	}
	low := value.Compare(t, x.Min, v)
	high := value.Compare(t, x.Max, v)
	return orders{less: low < 0, equal: low <= 0 && high >= 0, greater: high > 0}
}

// comparisonPredicate describes a comparison of two operands of type t, given the outcomes (less, equal, greater) for
// which the comparison is TRUE.
func comparisonPredicate(left, right *Expr, t *schema.Type, accepted orders) predicate {
	var p predicate
	if accepted == (orders{equal: true}) && !t.Kind.IsNested() {
		p.equalSides = []*Expr{left, right}
	}
	if right.isColumn {
		left, right = right, left
		accepted[less], accepted[greater] = accepted[greater], accepted[less]
	}
	column, isColumn := left.AsColumn()
	constant, isConstant := right.AsConstant()
	if !isColumn || !isConstant {
		return p
	}
	isOneRange := !accepted[less] || !accepted[greater]
	if constant.Valid && isOneRange && !t.Kind.IsFloat() && !t.Kind.IsNested() {
		p.probe = newProbe(column, t, constant, accepted)
	}
	p.mayBeTrue = func(extents Extents) bool {
		possible := extents(column).possibleOrders(t, constant)
		return (possible[less] && accepted[less]) ||
			(possible[equal] && accepted[equal]) ||
			(possible[greater] && accepted[greater])
	}
	return p
}

// andPredicate describes the AND of the conditions.
func andPredicate(conditions []*Expr) predicate {
	p := predicate{allOf: conditions}
	if len(conditions) == 2 {
		p.probe = intersectProbes(conditions[0].probe, conditions[1].probe)
	}
	p.mayBeTrue = func(extents Extents) bool {
		return !slices.ContainsFunc(conditions, func(c *Expr) bool { return !c.MayHold(extents) })
	}
	return p
}

// orPredicate describes the OR of the conditions.
func orPredicate(conditions []*Expr) predicate {
	return predicate{
		anyOf: conditions,
		mayBeTrue: func(extents Extents) bool {
			return slices.ContainsFunc(conditions, func(c *Expr) bool { return c.MayHold(extents) })
		},
	}
}

// isNullPredicate describes arg IS NULL.
func isNullPredicate(arg *Expr) predicate {
	column, isColumn := arg.AsColumn()
	if !isColumn {
		return predicate{}
	}
	return predicate{
		probe:      &Probe{Column: column, Type: &arg.Type, Null: true},
		mayBeTrue:  func(extents Extents) bool { return !extents(column).NoNulls },
		mayBeFalse: func(extents Extents) bool { return !extents(column).AllNulls },
	}
}
