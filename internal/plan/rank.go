package plan

import (
	"math"
	"slices"
	"time"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
)

// Unbounded is the Count of a Rank that gives all rows.
const Unbounded = math.MaxInt64

// Rank is ROW_NUMBER with an upper bound. It gives the first rows of each partition of its input.
type Rank struct {
	// At is the place in the script of the ROW_NUMBER or of the query with LIMIT. It is unset for any other Rank.
	At    sql.Pos
	Input Node
	// Partition lists the columns of PARTITION BY.
	Partition []int
	Order     []SortKey
	// NewestFirst decides between rows that tie in Order and come from a source without a key: the row that has arrived
	// last comes first.
	NewestFirst bool
	// Count is the highest row number that is given. It is at least 1, and may be Unbounded.
	Count int64
	// GivesNumber adds a last column with the row number, from 1.
	GivesNumber bool
	// TTL is how long a partition is kept after its last change, as in Join.TTLs.
	TTL time.Duration
}

// Fields implements Node.
func (r *Rank) Fields() schema.Fields {
	if !r.GivesNumber {
		return r.Input.Fields()
	}
	number := schema.Field{Name: "ROW_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true}}
	return append(slices.Clone(r.Input.Fields()), number)
}

// Inputs implements Node.
func (r *Rank) Inputs() []Node { return []Node{r.Input} }

func (r *Rank) withInputs(inputs []Node) Node {
	copied := *r
	copied.Input = inputs[0]
	return &copied
}

func (r *Rank) describe(d *description) {
	d.name = "Rank"
	input := r.Input.Fields()
	if r.Count != Unbounded {
		d.add("first=%d", r.Count)
	}
	if len(r.Partition) > 0 {
		d.list("of-each", d.columns(input, r.Partition))
	}
	order := d.sortKeys(input, r.Order)
	if r.NewestFirst {
		order = append(order, "newest first")
	}
	d.list("by", order)
	if r.GivesNumber {
		d.add("numbered")
	}
	if d.forHash && Retracts(r.Input) {
		d.add("retracting") // Such an input needs other state.
	}
}

func (r *Rank) narrowed(used []bool) (Node, []int) {
	width := len(r.Input.Fields())
	input := narrow(r.Input, alsoMarked(used[:width], slices.Concat(r.Partition, columnsOfSortKeys(r.Order))))
	narrowed := r.withInputs([]Node{input.input}).(*Rank)
	narrowed.Partition = input.places(r.Partition)
	narrowed.Order = input.sortKeys(r.Order)
	narrowed.GivesNumber = r.GivesNumber && used[width]
	if narrowed.GivesNumber {
		return narrowed, append(input.kept, width)
	}
	return narrowed, input.kept
}

func (r *Rank) retracts() bool { return true }

func (r *Rank) uniqueKeys(ofInputs [][][]int) [][]int {
	keys := slices.Clip(ofInputs[0])
	switch {
	case r.Count == 1:
		return append(keys, r.Partition)
	case r.GivesNumber:
		return append(keys, slices.Concat(r.Partition, []int{len(r.Input.Fields())}))
	}
	return keys
}

// pushIntoRank rewrites Filter over Rank. An upper bound on the row number becomes the rank's Count, and a condition on
// the partition goes below the rank.
func (s *simplifier) pushIntoRank(filter *Filter, rank *Rank) Node {
	bounded := *rank
	var rest []*expr.Expr
	conjuncts := filter.Condition.Conjuncts()
	for _, conjunct := range conjuncts {
		bound, isOnlyBound := upperBound(conjunct, len(rank.Input.Fields()))
		bounded.Count = min(bounded.Count, max(bound, 1))
		if !isOnlyBound || bound < 1 {
			rest = append(rest, conjunct)
		}
	}
	switch {
	case rest == nil:
		return &bounded
	case len(rest) < len(conjuncts) || bounded.Count < rank.Count:
		filter = &Filter{&bounded, expr.And(rest...)}
	}
	return s.pushBelow(filter, filter.Input, rank.Partition)
}

// upperBound returns the highest row number for which a condition can be TRUE, given the column of that number.
// IsOnlyBound is set if the condition is TRUE for all numbers from 1 up to that one.
func upperBound(condition *expr.Expr, number int) (bound int64, isOnlyBound bool) {
	name, args, _ := condition.AsCall()
	isNumber := func(e *expr.Expr) bool {
		column, isColumn := e.AsColumn()
		return isColumn && column == number
	}
	if name == "OR" {
		first, _ := upperBound(args[0], number)
		second, _ := upperBound(args[1], number)
		return max(first, second), false
	}
	if mirrored := map[string]string{">": "<", ">=": "<=", "=": "="}[name]; mirrored != "" && isNumber(args[1]) {
		name = mirrored
		args = []*expr.Expr{args[1], args[0]}
	}
	if len(args) < 2 || !isNumber(args[0]) {
		return Unbounded, false
	}
	var limits []int64
	for _, arg := range args[1:] {
		v, _ := arg.AsConstant()
		if !v.Valid || !arg.Type.Kind.IsInteger() {
			return Unbounded, false
		}
		limits = append(limits, max(v.N, 0))
	}
	switch name {
	case "<":
		return limits[0] - 1, true
	case "<=":
		return limits[0], true
	case "=", "IN":
		return slices.Max(limits), slices.Max(limits) == 1
	case "BETWEEN":
		return limits[1], limits[0] <= 1
	}
	return Unbounded, false
}
