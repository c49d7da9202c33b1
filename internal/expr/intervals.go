package expr

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// An interval is not a value of its own in merger. It can only be added to a time or subtracted from one, and may be
// multiplied by an integer first, as in ts + n * INTERVAL '1' DAY.

// bindIntervalArithmetic binds a time plus or minus an interval. It returns nil for any other call.
func (s *Scope) bindIntervalArithmetic(node *sql.Call) *Expr {
	if (node.Name != "+" && node.Name != "-") || len(node.Args) != 2 {
		return nil
	}
	timeNode := node.Args[0]
	offsetNode := node.Args[1]
	if node.Name == "+" && findInterval(timeNode) != nil {
		timeNode, offsetNode = offsetNode, timeNode
	}
	interval := findInterval(offsetNode)
	if interval == nil {
		return nil
	}
	c := &call{Call: node, session: s.Session}
	start := s.bind(timeNode)
	length := c.parseInterval(interval)
	if !isTemporal(start.Type.Kind) {
		c.Fail("CAST it to DATE or TIMESTAMP first", "an interval cannot be added to %s", start.Type.Nullable())
	}
	if node.Name == "-" {
		length = length.negated()
	}
	factor := Constant(value.Int(1), intType)
	if product, isProduct := offsetNode.(*sql.Call); isProduct {
		for _, arg := range product.Args {
			if arg != interval {
				factor = s.bind(arg)
			}
		}
	}
	if kind := factor.Type.Kind; !kind.IsInteger() && kind != schema.Null {
		c.Fail("use a smaller unit, and CAST the factor to BIGINT", "an interval cannot be multiplied by %s", kind)
	}
	op := &operator{
		name:     "ADD_INTERVAL",
		at:       node.Pos,
		settings: fmt.Sprintf("%d months %d ms", length.months, length.millis),
		format:   func(args []fragment) fragment { return formatIntervalArithmetic(node.Name, interval, args) },
		compile:  func(args []*Expr) *Expr { return c.addPeriods(args[0], args[1], length) },
	}
	return op.apply(start, factor)
}

// formatIntervalArithmetic prints a call whose arguments are the time and the interval's factor.
func formatIntervalArithmetic(sign string, interval *sql.Interval, args []fragment) fragment {
	offset := atom("INTERVAL " + sql.QuoteText(interval.Amount) + " " + interval.Unit)
	if interval.To != "" {
		offset.text += " TO " + interval.To
	}
	if factor := args[1]; factor.text != "1" {
		offset = formatInfix("*", []fragment{factor, offset})
	}
	return formatInfix(sign, []fragment{args[0], offset})
}

// findInterval returns the interval literal if node is such a literal, or a product with one. Otherwise it returns nil.
func findInterval(node sql.Expr) *sql.Interval {
	candidates := []sql.Expr{node}
	if product, isCall := node.(*sql.Call); isCall && product.Name == "*" {
		candidates = product.Args
	}
	for _, candidate := range candidates {
		if interval, isInterval := candidate.(*sql.Interval); isInterval {
			return interval
		}
	}
	return nil
}

// compoundUnits are the units that an interval such as DAY TO MINUTE can span, from the largest to the smallest.
var compoundUnits = []string{"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"}

// parseInterval returns the length of an interval literal, whose text has one number for each of its units.
func (c *call) parseInterval(interval *sql.Interval) period {
	fail := func() {
		interval.Fail("write it as in INTERVAL '90' MINUTE or INTERVAL '1 02:30' DAY TO MINUTE",
			"%s does not fit the interval's units", value.Excerpt(interval.Amount))
	}
	unitNames := []string{interval.Unit}
	if interval.To != "" {
		first := slices.Index(compoundUnits, interval.Unit)
		last := slices.Index(compoundUnits, interval.To)
		if first < 0 || first >= last {
			fail()
		}
		unitNames = compoundUnits[first : last+1]
	}
	amount, negative := value.CutSign(interval.Amount)
	counts := strings.FieldsFunc(amount, func(r rune) bool { return strings.ContainsRune("- :", r) })
	if len(counts) != len(unitNames) {
		fail()
	}
	var total period
	for i, name := range unitNames {
		length, ok := parseCount(counts[i], c.unit(name))
		if !ok {
			fail()
		}
		total.months += length.months
		total.millis += length.millis
	}
	if negative {
		return total.negated()
	}
	return total
}

// parseCount parses a number of units. Only a number of seconds may have a fraction, of up to three digits.
func parseCount(text string, unit period) (period, bool) {
	if unit == timeUnits["SECOND"] {
		unit = timeUnits["MILLISECOND"]
		text += "e3"
	}
	count, err := value.Parse(text, &bigIntType)
	length, fits := unit.times(count.N)
	return length, fits && err == nil
}
