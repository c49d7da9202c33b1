package expr

import (
	"slices"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// bindInterval binds a time plus or minus an interval. It returns nil for any other call.
func (c *call) bindInterval() *Expr {
	if (c.Name != "+" && c.Name != "-") || len(c.Args) != 2 {
		return nil
	}
	base := c.Args[0]
	offset := c.Args[1]
	if c.Name == "+" && intervalIn(base) != nil {
		base, offset = offset, base
	}
	interval := intervalIn(offset)
	if interval == nil {
		return nil
	}
	e := c.scope.bind(base)
	u := c.length(interval)
	if !isTemporal(e.Type.Kind) {
		c.Fail("CAST it to DATE or TIMESTAMP first", "an interval cannot be added to %s", e.Type.Nullable())
	}
	if c.Name == "-" {
		u = unit{-u.months, -u.millis}
	}
	factor := Constant(value.Int(1), intType)
	if product, scaled := offset.(*sql.Call); scaled {
		for _, arg := range product.Args {
			if arg != interval {
				factor = c.scope.bind(arg)
			}
		}
	}
	if k := factor.Type.Kind; !k.IsInteger() && k != schema.Null {
		c.Fail("use a smaller unit, and CAST the factor to BIGINT", "an interval cannot be multiplied by %s", k)
	}
	return c.shift(e, factor, u)
}

// intervalIn returns the interval that a node is, or that it multiplies.
func intervalIn(node sql.Expr) *sql.Interval {
	candidates := []sql.Expr{node}
	if product, is := node.(*sql.Call); is && product.Name == "*" {
		candidates = product.Args
	}
	for _, candidate := range candidates {
		if interval, is := candidate.(*sql.Interval); is {
			return interval
		}
	}
	return nil
}

// spanUnits are those that an interval can run through, in order.
var spanUnits = []string{"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"}

// length reads an interval's amount, which has a number for each of its units.
func (c *call) length(interval *sql.Interval) (total unit) {
	names := []string{interval.Unit}
	if first, last := slices.Index(spanUnits, interval.Unit), slices.Index(spanUnits, interval.To); first >= 0 && first < last {
		names = spanUnits[first : last+1]
	}
	amount, negative := value.CutSign(interval.Amount)
	counts := strings.FieldsFunc(amount, func(c rune) bool { return strings.ContainsRune("- :", c) })
	ok := len(counts) == len(names) && (interval.To == "" || len(names) > 1)
	for i := 0; ok && i < len(names); i++ {
		var part unit
		part, ok = c.unit(names[i]).count(counts[i])
		total = unit{total.months + part.months, total.millis + part.millis}
	}
	if !ok {
		interval.Fail("write it as in INTERVAL '90' MINUTE or INTERVAL '1 02:30' DAY TO MINUTE",
			"%s does not fit the interval's units", value.Excerpt(interval.Amount))
	}
	if negative {
		return unit{-total.months, -total.millis}
	}
	return total
}

// count reads a number of units. Only seconds may have a fraction, down to milliseconds.
func (u unit) count(text string) (unit, bool) {
	if u == units["SECOND"] {
		u = units["MILLISECOND"]
		text += "e3"
	}
	n, err := value.Parse(text, &bigIntType)
	length, fits := u.times(n.N)
	return length, fits && err == nil
}
