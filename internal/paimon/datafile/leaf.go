package datafile

import (
	"encoding/binary"
	"math"
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// In Parquet, a leaf is a column of values that are not nested. An ARRAY, MAP or ROW column consists of one or more
// leaves. Each value has a definition level, which records nulls, and in a nested column a repetition level, which
// records where lists start. A leaf's values are stored in pages, and its pages in one row group form a column chunk.
// The open page is the one that is still collecting values.

// leaf collects the values of one Parquet leaf column for a Writer, and encodes them page by page.
type leaf struct {
	// The fields that are used for every value come first, to keep them close together in memory.

	// isPlainNumber is set for a nullable top-level column whose values go to numbers unchanged. That is the fast path.
	isPlainNumber bool
	// isNested is set in the first leaf of an ARRAY, MAP or ROW column.
	isNested bool
	// definitions holds the definition level of each value of the open page, including the nulls.
	definitions []byte
	// numbers holds the open page's values that are not null, if the form (how the file represents the type) is
	// asMicros or an earlier one.
	numbers []int64
	// plain holds the open page's values that are not null, in PLAIN encoding, for all other forms.
	plain []byte
	// repetitions holds the repetition level of each value of the open page, in a nested column.
	repetitions []byte

	typ  *schema.Type
	form form
	// maxLevels holds the leaf's highest definition and repetition level.
	maxLevels levels
	// hasBounds is set if the minimum and maximum are tracked. The first NaN clears it, because NaN has no order.
	hasBounds bool
	// omitsChunkBounds leaves the minimum and maximum out of the statistics of each column chunk.
	omitsChunkBounds bool
	// fileBounds holds the minimum, the maximum and the number of nulls in all finished row groups.
	fileBounds Bounds

	// usesFullZstd is set if the latest sample in compress showed that zstd's search for repeats is worth its time.
	usesFullZstd        bool
	pagesUntilZstdTrial int
	// usesDeltas is set if the latest sample in prefersDeltas was smaller with delta encoding than without.
	usesDeltas           bool
	pagesUntilDeltaTrial int

	chunk
}

// appendLeaves appends the leaves of a type, in the order of the file's schema. The argument at holds the levels of the
// type's parent.
func appendLeaves(leaves []leaf, t *schema.Type, notNull bool, at levels) []leaf {
	if !notNull {
		at.definition++
	}
	if !t.Kind.IsNested() {
		l := leaf{typ: t, form: formOf(t), maxLevels: at}
		l.isPlainNumber = !notNull && l.form <= asDouble
		return append(leaves, l)
	}
	if t.Kind != schema.Row {
		at = at.insideCollection()
	}
	first := len(leaves)
	for i := range t.Fields {
		leaves = appendLeaves(leaves, t.Member(i), required(t, i), at)
	}
	// Writer.WriteValues looks only at a column's first leaf to decide how to write the column.
	leaves[first].isPlainNumber = false
	leaves[first].isNested = true
	return leaves
}

// add appends a value that is not null to the open page.
func (l *leaf) add(v value.Value) {
	l.definitions = append(l.definitions, byte(l.maxLevels.definition))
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

// eachText calls visit with each string of the open page. It stops, and returns false, as soon as visit returns false.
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

// computePageBounds returns the minimum and maximum of the open page, which must have a value that is not null. Strings
// in the result point into the page.
func (l *leaf) computePageBounds() (b Bounds) {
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

// floatBounds is computePageBounds for FLOAT and DOUBLE. It clears l.hasBounds if the page has a NaN.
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
		if math.IsNaN(f) {
			l.hasBounds = false
		}
	}
	// Some readers treat -0 and +0 as equal, and others do not. A minimum of -0 and a maximum of +0 are right for both.
	if low == 0 {
		low = math.Copysign(0, -1)
	}
	if high == 0 {
		high = 0 // This replaces -0 with +0.
	}
	return Bounds{Min: value.Float(low), Max: value.Float(high)}
}

// reliableBounds returns the statistics of the whole file, without the minimum and maximum if those were not tracked.
func (l *leaf) reliableBounds() Bounds {
	if !l.hasBounds {
		return Bounds{Nulls: l.fileBounds.Nulls}
	}
	return l.fileBounds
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
