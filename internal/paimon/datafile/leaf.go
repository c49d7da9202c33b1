package datafile

import (
	"encoding/binary"
	"math"
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// leaf gathers the values of one Parquet column.
type leaf struct {
	// quick is set if a value of a top-level, optional column just goes to numbers. Nested is set inside any other type.
	quick, nested bool
	// The open page has a level per value, and its values that are not null in numbers or in plain.
	definitions []byte
	numbers     []int64
	plain       []byte
	repetitions []byte

	typ  *schema.Type
	form form
	// at holds the highest levels.
	at levels
	// bounded is set while the column's values have an order. A NaN ends that.
	bounded bool
	// unstated leaves the bounds out of the chunks' statistics.
	unstated bool
	file     Bounds
	// searches is set if zstd is to look for repeats, until the next sample.
	searches    bool
	untilSample int
	// deltas is set if differences are the shorter encoding, until the next trial.
	deltas     bool
	untilTrial int

	chunk
}

// appendLeaves adds the leaves of a type, in the order of the file's schema.
func appendLeaves(leaves []leaf, t *schema.Type, notNull bool, at levels) []leaf {
	if !notNull {
		at.definition++
	}
	if !t.Kind.IsNested() {
		l := leaf{typ: t, form: formOf(t), at: at}
		l.quick = !notNull && l.form <= asDouble
		return append(leaves, l)
	}
	if t.Kind != schema.Row {
		at = levels{at.definition + 1, at.depth + 1}
	}
	first := len(leaves)
	for i := range t.Fields {
		leaves = appendLeaves(leaves, t.Member(i), required(t, i), at)
	}
	leaves[first].quick, leaves[first].nested = false, true
	return leaves
}

// add appends a value that is present.
func (l *leaf) add(v value.Value) {
	l.definitions = append(l.definitions, byte(l.at.definition))
	switch {
	case l.form == asBytes:
		l.plain = append(binary.LittleEndian.AppendUint32(l.plain, uint32(len(v.S))), v.S...)
	case l.form == asMicros:
		l.numbers = append(l.numbers, v.Micros())
	case l.form < asMicros:
		l.numbers = append(l.numbers, v.N)
	default:
		l.plain = appendPlain(l.plain, l.form, l.typ, v)
	}
}

// eachText calls visit with the strings of the open page, until it returns false.
func (l *leaf) eachText(visit func(string) bool) bool {
	for rest := l.plain; len(rest) > 0; {
		end := 4 + binary.LittleEndian.Uint32(rest)
		if !visit(value.View(rest[4:end])) {
			return false
		}
		rest = rest[end:]
	}
	return true
}

// boundPage returns the bounds of the open page, which has a value. They may point into it.
func (l *leaf) boundPage() (b Bounds) {
	switch l.form {
	case asBytes:
		low := value.View(l.plain[4:][:binary.LittleEndian.Uint32(l.plain)])
		high := low
		l.eachText(func(s string) bool {
			if s < low {
				low = s
			} else if s > high {
				high = s
			}
			return true
		})
		return Bounds{Min: value.Text(low), Max: value.Text(high)}
	case asFixed:
		for wide := range slices.Chunk(l.plain, fixedBytes(l.typ.Precision)) {
			b.Include(l.typ, value.FromWide(wide))
		}
		return b
	case asFloat, asDouble:
		return l.floatBounds()
	}
	low := l.numbers[0]
	high := l.numbers[0]
	for _, n := range l.numbers {
		low = min(low, n)
		high = max(high, n)
	}
	if l.form == asMicros {
		return Bounds{Min: fromMicros(low), Max: fromMicros(high)}
	}
	return Bounds{Min: value.Int(low), Max: value.Int(high)}
}

func (l *leaf) floatBounds() Bounds {
	low := math.Inf(1)
	high := math.Inf(-1)
	for _, bits := range l.numbers {
		f := math.Float64frombits(uint64(bits))
		if f < low {
			low = f
		}
		if f > high {
			high = f
		}
		l.bounded = l.bounded && !math.IsNaN(f)
	}
	// Some readers take the two zeros as equal, and some do not.
	if low == 0 {
		low = math.Copysign(0, -1)
	}
	if high == 0 {
		high = 0
	}
	return Bounds{Min: value.Float(low), Max: value.Float(high)}
}

// known returns bounds without the values, if those cannot be trusted.
func (l *leaf) known(b Bounds) Bounds {
	if !l.bounded {
		return Bounds{Nulls: b.Nulls}
	}
	return b
}

// appendValues appends the open page's values in Parquet's PLAIN encoding.
func (l *leaf) appendValues(dst []byte) []byte {
	start := len(dst)
	count := len(l.numbers)
	switch l.form {
	case asInt64, asDouble, asMicros:
		dst = slices.Grow(dst, 8*count)[:start+8*count]
		for i, n := range l.numbers {
			binary.LittleEndian.PutUint64(dst[start+8*i:], uint64(n))
		}
	case asInt32:
		for _, n := range l.numbers {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
		}
	case asFloat:
		for _, n := range l.numbers {
			dst = appendPlain(dst, asFloat, l.typ, value.Int(n))
		}
	case asBoolean:
		dst = append(dst, make([]byte, (count+7)/8)...)
		for i, n := range l.numbers {
			dst[start+i/8] |= byte(n) << (i % 8)
		}
	default:
		dst = append(dst, l.plain...)
	}
	return dst
}
