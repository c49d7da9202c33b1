package decode

import (
	"encoding/binary"
	"math/bits"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Most members of most messages come where they came last time, and are a plain number or a plain string. Those are read
// here, a word at a time. Whatever this declines goes to the general reader, which is the judge of both (FuzzQuick).

// shortcut is the form in which a column's values usually come.
type shortcut uint8

const (
	noShortcut shortcut = iota
	wholeNumber
	floatNumber
	decimalNumber
	plainText
	timestampText
)

func shortcutOf(t *schema.Type) shortcut {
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
	return noShortcut
}

// quickMember is what the short way needs of a member, in one place.
type quickMember struct {
	// head is the first bytes of the member's name as a message starts it, and mask says which count.
	head, mask [2]uint64
	spelling   string
	shortcut   shortcut
	typ        *schema.Type
}

func newQuickMember(spelling string, n *node) quickMember {
	m := quickMember{spelling: spelling, typ: n.typ}
	if !n.decoded {
		m.shortcut = shortcutOf(n.typ)
	}
	for i, c := range []byte(spelling[:min(len(spelling), 16)]) {
		m.head[i/8] |= uint64(c) << (i % 8 * 8)
		m.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return m
}

// wordAt returns eight bytes, with zeros for those past the end.
func wordAt(data []byte, at int) uint64 {
	if at+8 <= len(data) {
		return binary.LittleEndian.Uint64(data[at:])
	}
	return binary.LittleEndian.Uint64(data[len(data)-8:]) >> (8 * uint(at+8-len(data)))
}

// quickMembers reads members for as long as it can, and returns the last. It stops at the start of a member, or reports
// that it has left the object.
func (r *valueReader) quickMembers(n *node, row []value.Value, previous int) (last int, left bool) {
	data := r.data
	for len(data) >= 8 {
		at := r.at
		i := n.follows[previous+1]
		if i >= len(n.quick) {
			break
		}
		m := &n.quick[i]
		if byte(wordAt(data, at)) == ' ' {
			at++
		}
		if (wordAt(data, at)^m.head[0])&m.mask[0]|(wordAt(data, at+8)^m.head[1])&m.mask[1] != 0 ||
			(len(m.spelling) > 16 && !strings.HasPrefix(value.View(data[at:]), m.spelling)) {
			break
		}
		at += len(m.spelling)
		if byte(wordAt(data, at)) == ' ' {
			at++
		}
		var v value.Value
		switch m.shortcut {
		case wholeNumber, floatNumber, decimalNumber:
			v, at = quickNumber(data, at, m)
		case plainText:
			v, at = quickText(data, at)
		case timestampText:
			v, at = quickText(data, at)
			if v.Valid {
				v = r.quickTimestamp(v.S, m.typ)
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

var wordPowers = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// digitsAt appends up to eight digits to n, and returns how many there were.
func digitsAt(data []byte, at int, n uint64) (uint64, int) {
	word := wordAt(data, at) ^ '0'*lowBits
	count := bits.TrailingZeros64((word+(0x80-10)*lowBits|word)&highBits) / 8
	// The digits are joined in pairs, then in fours, then all.
	word <<= uint(64 - 8*count)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return n*wordPowers[count] + word*(10_000<<32+1)>>32, count
}

// quickNumber reads a short number, or returns NULL. What follows it is not checked.
func quickNumber(data []byte, at int, m *quickMember) (value.Value, int) {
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
	if m.shortcut != wholeNumber && byte(wordAt(data, at)) == '.' {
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
	case m.shortcut == wholeNumber:
		return value.Value{N: n, Valid: value.Fits(n, m.typ.Kind)}, at
	case count+scale > 15, negative && n == 0: // A DOUBLE holds 15 digits exactly.
		return value.Value{}, at
	case m.shortcut == floatNumber:
		return value.Float(float64(n) / float64(wordPowers[scale])), at
	case scale == m.typ.Scale && count+scale <= m.typ.Precision:
		return value.Int(n), at
	}
	return value.Int(n).Rescale(m.typ.Scale-scale, m.typ.Precision), at
}

// quickText reads a string of ASCII without escapes, or returns NULL.
func quickText(data []byte, at int) (value.Value, int) {
	if at >= len(data) || data[at] != '"' {
		return value.Value{}, at
	}
	for end := at + 1; end < len(data); end += 8 {
		if special := specialBytes(wordAt(data, end)); special != 0 {
			end += bits.TrailingZeros64(special) / 8
			return value.Value{S: value.View(data[at+1 : end]), Valid: data[end] == '"'}, end + 1
		}
	}
	return value.Value{}, at
}

// quickTimestamp remembers the last minute that it has read, since a stream's times lie close together.
func (r *valueReader) quickTimestamp(text string, t *schema.Type) value.Value {
	const minuteBytes, secondBytes = len("2006-01-02 15:04:"), len("2006-01-02 15:04:05")
	zoned := t.Kind == schema.TimestampLTZ
	clock, hasZone := strings.CutSuffix(text, "Z")
	if len(clock) < secondBytes || hasZone != zoned {
		return value.Value{}
	}
	second := pair(clock[minuteBytes:])
	if r.knowsMinute && clock[:minuteBytes] == string(r.minute[:]) && second < 60 {
		v := value.Int(r.minuteMillis + int64(second)*1000)
		if fraction := clock[secondBytes:]; fraction == "" {
			return v
		} else if len(fraction) == len(".000") && fraction[0] == '.' && pair(fraction[1:]) < 100 && fraction[3]-'0' <= 9 {
			v.N += int64(pair(fraction[1:])*10 + int(fraction[3]-'0'))
			return v
		}
	}
	v, ok := parseTimestamp(text, zoned)
	if !ok {
		return value.Value{}
	}
	if pair(clock[len("2006-01-02 "):]) < 24 { // 24:00 has no seconds.
		_, within := value.FloorDiv(v.N, 60_000)
		r.minute = [minuteBytes]byte(value.Bytes(clock))
		r.minuteMillis = v.N - within
		r.knowsMinute = true
	}
	return v
}
