package accumulate

import (
	"encoding/binary"
	"math"
	"slices"

	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

// Grouping is the keys and the calls of a GROUP BY, with the choice of what each call keeps of a group: a total (a
// small summary), a set (a sorted multiset of entries), or both.
type Grouping struct {
	keys  []column
	calls []call
	// plain lists the calls that keep only a total, and withSets lists the others. Both hold indexes in calls.
	plain, withSets []int
	// retracts is set if rows can be taken back.
	retracts bool
}

// column is a column of the input.
type column struct {
	index    int
	dataType *schema.Type
	// mergesEqualFloats makes read give one value for 0.0 and -0.0, and one for all NaNs.
	mergesEqualFloats bool
}

// setUse says why a call keeps a set.
type setUse uint8

const (
	noSet setUse = iota
	// forDistinct is for COUNT(DISTINCT …) and its like. Their total takes each entry once.
	forDistinct
	// forFirst is for a call whose result is the value of the first entry, as MIN's is.
	forFirst
	// forList is for a call whose result has the values of all entries.
	forList
)

type call struct {
	plan.AggregateCall
	input     schema.Fields
	arguments []column
	// required lists the columns that must not be NULL in a row that the call takes.
	required []int
	use      setUse
}

// New prepares the calls of a node. Retracts says whether rows can be taken back. It decides what is stored, so it must
// be the same in all runs.
func New(node *plan.Aggregate, retracts bool) *Grouping {
	input := node.Input.Fields()
	g := &Grouping{retracts: retracts}
	for _, key := range node.Keys {
		g.keys = append(g.keys, column{key, &input[key].Type, holdsFloats(&input[key].Type)})
	}
	for i, planned := range node.Calls {
		c := newCall(planned, input, retracts)
		g.calls = append(g.calls, c)
		if c.use == noSet {
			g.plain = append(g.plain, i)
		} else {
			g.withSets = append(g.withSets, i)
		}
	}
	return g
}

func newCall(planned plan.AggregateCall, input schema.Fields, retracts bool) call {
	c := call{AggregateCall: planned, input: input}
	switch c.Function {
	case "MIN", "MAX":
		if retracts {
			c.use = forFirst
		}
	case "FIRST_VALUE", "LAST_VALUE":
		c.use = forFirst
	case "LISTAGG", "ARRAY_AGG", "JSON_ARRAYAGG", "JSON_OBJECTAGG":
		c.use = forList
	default:
		if c.IsDistinct {
			c.use = forDistinct
		}
	}
	for _, index := range c.Arguments {
		t := &input[index].Type
		c.arguments = append(c.arguments, column{
			index:             index,
			dataType:          t,
			mergesEqualFloats: holdsFloats(t) && (c.IsDistinct || (c.isMinOrMax() && t.Kind.IsNested())),
		})
	}
	switch {
	case c.KeepsNulls:
	case c.Function == "JSON_OBJECTAGG":
		c.required = c.Arguments[1:] // A key that is NULL is an error.
	default:
		c.required = c.Arguments
	}
	return c
}

func (c *call) isMinOrMax() bool { return c.Function == "MIN" || c.Function == "MAX" }

// takes reports whether a row counts for the call.
func (c *call) takes(row []value.Value) bool {
	for _, index := range c.required {
		if !row[index].Valid {
			return false
		}
	}
	for _, index := range c.Filters {
		if !row[index].True() {
			return false
		}
	}
	return true
}

// valueIn returns the call's last argument, which is the value of a member of a JSON object, and otherwise the only one
// whose value matters. It returns NULL for COUNT(*).
func (c *call) valueIn(row []value.Value) value.Value {
	if len(c.arguments) == 0 {
		return value.Value{}
	}
	return c.arguments[len(c.arguments)-1].read(row)
}

func (c *column) read(row []value.Value) value.Value {
	if c.mergesEqualFloats {
		return withMergedFloats(c.dataType, row[c.index])
	}
	return row[c.index]
}

func holdsFloats(t *schema.Type) bool {
	return t.Kind.IsFloat() || slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return holdsFloats(&f.Type) })
}

// withMergedFloats replaces each -0.0 in a value by 0.0, and each NaN by one and the same NaN.
func withMergedFloats(t *schema.Type, v value.Value) value.Value {
	switch {
	case !v.Valid:
	case t.Kind.IsNested():
		members := v.Members(nil)
		for i := range members {
			members[i] = withMergedFloats(t.Member(i), members[i])
		}
		return value.Nest(members)
	case !t.Kind.IsFloat():
	case v.Float() == 0:
		return value.Float(0)
	case math.IsNaN(v.Float()):
		return value.Float(math.NaN())
	}
	return v
}

// An entry of a set is:
//
//	order   cells   the length of the cells, as a uvarint with its bytes reversed
//
// The order is made of values in the encoding of value.AppendSortable, so entries sort bytewise:
//
//	MIN                       the value; for a float, then 0 if its sign is minus, and otherwise 1
//	FIRST_VALUE               the columns of ORDER BY, then the row id
//	MAX, LAST_VALUE           the same as those two, with all bits inverted
//	a call with DISTINCT      the columns of ORDER BY, then the arguments
//	JSON_OBJECTAGG            the key
//	another list              the columns of ORDER BY, then the row id
//
// The cells are the arguments in the encoding of value.AppendCells. COUNT has none.

// appendEntry appends the entry of a row that the call takes. Scratch must have room for the arguments.
func (c *call) appendEntry(dst []byte, row []value.Value, id []byte, scratch []value.Value) []byte {
	arguments := scratch[:len(c.arguments)]
	for i := range arguments {
		arguments[i] = c.arguments[i].read(row)
	}
	orderStart := len(dst)
	dst = c.appendOrder(dst, row, id, arguments)
	if c.Function == "MAX" || c.Function == "LAST_VALUE" {
		for i := orderStart; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	cellsStart := len(dst)
	if c.Function != "COUNT" {
		dst = value.AppendCells(dst, arguments)
	}
	cellsEnd := len(dst)
	dst = binary.AppendUvarint(dst, uint64(cellsEnd-cellsStart))
	slices.Reverse(dst[cellsEnd:])
	return dst
}

func (c *call) appendOrder(dst []byte, row []value.Value, id []byte, arguments []value.Value) []byte {
	for _, by := range c.OrderBy {
		dst = value.AppendSortableAs(dst, &c.input[by.Column].Type, row[by.Column], by.Descending, by.NullsFirst)
	}
	switch {
	case c.isMinOrMax():
		dst = value.AppendSortable(dst, c.arguments[0].dataType, arguments[0])
		if c.arguments[0].dataType.Kind.IsFloat() {
			dst = append(dst, byte(value.Bool(arguments[0].N >= 0).N))
		}
	case c.Function == "JSON_OBJECTAGG":
		dst = value.AppendSortable(dst, c.arguments[0].dataType, arguments[0])
	case c.IsDistinct:
		for i, argument := range arguments {
			dst = value.AppendSortable(dst, c.arguments[i].dataType, argument)
		}
	default:
		dst = append(dst, id...)
	}
	return dst
}

// readEntry fills the arguments that an entry holds. It reports false if the entry is damaged.
func readEntry(entry []byte, arguments []value.Value) bool {
	var length uint64
	for shift := 0; len(entry) > 0 && shift < 64; shift += 7 {
		last := entry[len(entry)-1]
		entry = entry[:len(entry)-1]
		length |= uint64(last&0x7f) << shift
		if last < 0x80 {
			return length <= uint64(len(entry)) && value.DecodeCells(entry[len(entry)-int(length):], arguments)
		}
	}
	return false
}
