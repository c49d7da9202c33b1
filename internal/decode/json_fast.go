package decode

import (
	"encoding/binary"
	"math/bits"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// This file is the fast path for decoding a JSON object into a row of columns. Most members (name-value pairs) come in
// the same order as in the previous message, and hold a plain number or a plain string. The fast path processes such a
// member eight bytes at a time, using arithmetic on 64-bit words (SIMD within a register, SWAR). It reports no errors:
// at anything unusual it stops, and the general reader in json_objects.go takes over. FuzzFastPath checks that both
// give the same rows.

// fastParser says which of the fast path's parsers reads a column's values.
type fastParser uint8

const (
	noFastParser fastParser = iota
	wholeNumber
	floatNumber
	decimalNumber
	plainText
	timestampText
)

func fastParserOf(t *schema.Type) fastParser {
	switch k := t.Kind; {
	case k.IsInteger():
		return wholeNumber
	case k == schema.Double:
		return floatNumber
	case k == schema.Decimal:
		return decimalNumber
	case k.IsText():
		return plainText
	case k.IsTimestamp():
		return timestampText
	}
	return noFastParser
}

// fastMember holds all that the fast path needs to recognise and read one member of an object.
type fastMember struct {
	// head holds the first 16 bytes of quotedName, as two little-endian words.
	head [2]uint64
	// mask selects the bytes of head that are in use, since quotedName may be shorter than 16 bytes.
	mask [2]uint64
	// quotedName is the member's name with its quotes and colon, as in `"id":`.
	quotedName string
	parser     fastParser
	typ        *schema.Type
}

func newFastMember(quotedName string, n *columnNode) fastMember {
	m := fastMember{quotedName: quotedName, typ: n.typ}
	if !n.decodesWire {
		m.parser = fastParserOf(n.typ)
	}
	for i, c := range []byte(quotedName[:min(len(quotedName), 16)]) {
		m.head[i/8] |= uint64(c) << (i % 8 * 8)
		m.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return m
}

// wordAt returns the eight bytes at an offset as a little-endian word. Bytes past the end of data are zero. data must
// hold at least eight bytes.
func wordAt(data []byte, at int) uint64 {
	if at+8 <= len(data) {
		return binary.LittleEndian.Uint64(data[at:])
	}
	return binary.LittleEndian.Uint64(data[len(data)-8:]) >> (8 * uint(at+8-len(data)))
}

// fastMembers reads consecutive members into row for as long as the fast path applies. A member's index is that of its
// column in n and in row. previous is the index of the member that was read before, or -1. It returns the index of the
// last member read. If objectEnded is set, the offset r.at is past the closing brace. Otherwise it is at the start of a
// member that the general reader must read.
func (r *jsonReader) fastMembers(n *columnNode, row []value.Value, previous int) (last int, objectEnded bool) {
	data := r.data
	for len(data) >= 8 {
		at := r.at
		i := n.nextMember[previous+1] // Predict the same order of members as in the last object.
		if i >= len(n.fast) {
			break
		}
		m := &n.fast[i]
		if byte(wordAt(data, at)) == ' ' {
			at++
		}
		differingBits := (wordAt(data, at)^m.head[0])&m.mask[0] | (wordAt(data, at+8)^m.head[1])&m.mask[1]
		if differingBits != 0 {
			break
		}
		if len(m.quotedName) > 16 && !strings.HasPrefix(value.View(data[at:]), m.quotedName) {
			break
		}
		at += len(m.quotedName)
		if byte(wordAt(data, at)) == ' ' {
			at++
		}
		var v value.Value
		switch m.parser {
		case wholeNumber, floatNumber, decimalNumber:
			v, at = fastNumber(data, at, m)
		case plainText:
			v, at = fastText(data, at)
		case timestampText:
			v, at = fastText(data, at)
			if v.Valid {
				v = r.fastTimestamp(v.S, m.typ)
			}
		}
		if !v.Valid || at >= len(data) || (data[at] != ',' && data[at] != '}') {
			break
		}
		row[i] = v
		previous = i
		r.at = at + 1
		if data[at] == '}' {
			return previous, true
		}
	}
	return previous, false
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// digitsAt reads up to eight decimal digits at an offset, as further digits of the number n. It returns the new number,
// and how many digits it read.
func digitsAt(data []byte, at int, n uint64) (uint64, int) {
	// The XOR turns each digit into a byte from 0 to 9. Adding 0x80-10 to each byte then sets the high bit of the bytes
	// that were not digits. The lowest such bit marks the end of the digits.
	word := wordAt(data, at) ^ '0'*lowBits
	count := bits.TrailingZeros64((word+(0x80-10)*lowBits|word)&highBits) / 8
	// Shift the bytes after the digits out of the word. Then three multiplications combine neighbouring digits into
	// numbers of two digits, of four digits, and finally of eight.
	word <<= uint(64 - 8*count)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return n*powersOfTen[count] + word*(10_000<<32+1)>>32, count
}

// fastNumber reads a number of up to 16 digits that has no exponent, and returns the offset after it. It returns null
// for a number that needs the general reader. The caller must check the byte that follows.
func fastNumber(data []byte, at int, m *fastMember) (value.Value, int) {
	first := byte(wordAt(data, at))
	negative := first == '-'
	if negative {
		at++
		first = byte(wordAt(data, at))
	}
	digits, count := digitsAt(data, at, 0)
	if count == 8 {
		var more int
		digits, more = digitsAt(data, at+8, digits)
		count += more
	}
	at += count
	if count == 0 || (first == '0' && count > 1) {
		return value.Value{}, at
	}
	scale := 0
	if m.parser != wholeNumber && byte(wordAt(data, at)) == '.' {
		digits, scale = digitsAt(data, at+1, digits)
		if scale == 0 {
			return value.Value{}, at
		}
		at += 1 + scale
	}
	n := int64(digits)
	if negative {
		n = -n
	}
	switch {
	case m.parser == wholeNumber:
		return value.Value{N: n, Valid: value.Fits(n, m.typ.Kind)}, at
	case count+scale > 15, negative && n == 0:
		// Give up: a float64 holds only 15 digits exactly, and an int64 cannot hold the sign of -0.0.
		return value.Value{}, at
	case m.parser == floatNumber:
		return value.Float(float64(n) / float64(powersOfTen[scale])), at
	case scale == m.typ.Scale && count+scale <= m.typ.Precision:
		return value.Int(n), at
	}
	return value.Int(n).Rescale(m.typ.Scale-scale, m.typ.Precision), at
}

// fastText reads an ASCII string without escapes, and returns the offset after it. It returns null for any other value.
func fastText(data []byte, at int) (value.Value, int) {
	end := plainTextEnd(data, at)
	if end < 0 {
		return value.Value{}, at
	}
	return value.Text(value.View(data[at+1 : end-1])), end
}

// fastTimestamp parses a timestamp of the form 2026-01-31 08:00:00, which may have a T for the space and a fraction,
// and must end in Z for a TIMESTAMP_LTZ. It returns null for any other form. The timestamps of consecutive messages lie
// close together, so it caches the latest minute and then usually has to parse only the seconds.
func (r *jsonReader) fastTimestamp(text string, t *schema.Type) value.Value {
	const minuteBytes, secondBytes = len("2006-01-02 15:04:"), len("2006-01-02 15:04:05")
	zoned := t.Kind == schema.TimestampLTZ
	clock, hasZone := strings.CutSuffix(text, "Z")
	if len(clock) < secondBytes || hasZone != zoned {
		return value.Value{}
	}
	second := twoDigits(clock[minuteBytes:])
	if r.knowsMinute && clock[:minuteBytes] == string(r.minutePrefix[:]) && second < 60 {
		v := value.Int(r.minuteMillis + int64(second)*1000)
		fraction := clock[secondBytes:]
		if fraction == "" {
			return v
		}
		if len(fraction) == len(".000") && fraction[0] == '.' && twoDigits(fraction[1:]) < 100 && isDigit(fraction[3]) {
			v.N += int64(twoDigits(fraction[1:])*10 + int(fraction[3]-'0'))
			return v
		}
	}
	v, ok := parseTimestamp(text, zoned)
	if !ok {
		return value.Value{}
	}
	// The minute 24:00 is not cached, because 24:00:00 is valid and 24:00:01 is not.
	if hour := twoDigits(clock[len("2006-01-02 "):]); hour < 24 {
		_, millisOfMinute := value.FloorDiv(v.N, 60_000)
		r.minutePrefix = [minuteBytes]byte(value.Bytes(clock))
		r.minuteMillis = v.N - millisOfMinute
		r.knowsMinute = true
	}
	return v
}
