package sourcerow

import (
	"encoding/binary"

	"merger/internal/value"
)

// These bits say which parts of a Shift are encoded.
const (
	// writtenAtPlace stands for the usual Shift.written, which is the version of the row's place.
	writtenAtPlace = 1 << iota
	writtenPart
	insertPart
	markPart
	doubtPart
)

// AppendTo encodes a row's place and Shift. Both are stored in tables, so the encoding must not change:
//
//	stream (2 bytes)   version   parts (1 byte)   the parts that are set
//
// A version is three varints; see appendVersion. Most rows have no further part.
func (s *Shift) AppendTo(dst []byte, place Place) []byte {
	dst = appendPlace(dst, place)
	partsAt := len(dst)
	dst = append(dst, 0)
	switch s.written {
	case value.Version{}:
	case place.Version:
		dst[partsAt] |= writtenAtPlace
	default:
		dst[partsAt] |= writtenPart
		dst = appendVersion(dst, s.written)
	}
	if s.insertDigest != 0 {
		dst[partsAt] |= insertPart
		dst = appendNumbers(dst, int64(s.insertDigest))
	}
	m := &s.mark
	if m.transaction != 0 {
		dst[partsAt] |= markPart
		dst = appendNumbers(dst, m.transaction, int64(m.displaced), int64(m.currentDigest), int64(m.deletedDigest))
		dst = appendVersion(dst, m.last)
		dst = appendVersion(dst, m.displacedWritten)
	}
	if m.isInDoubt {
		dst[partsAt] |= doubtPart
		dst = appendPlace(dst, m.oldest)
	}
	return dst
}

func appendPlace(dst []byte, p Place) []byte {
	return appendVersion(binary.LittleEndian.AppendUint16(dst, p.Stream), p.Version)
}

// appendVersion appends the position, the time and the step. A step is either small, or close to the position. So the
// third number is twice the step, or else one more than twice the step's distance from the position.
func appendVersion(dst []byte, v value.Version) []byte {
	step := v.Step << 1
	if v.Step > v.Position/2 {
		step = (v.Position-v.Step)<<1 | 1
	}
	return appendNumbers(dst, v.Position, v.Millis, step)
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// Cut decodes what AppendTo has encoded, and returns the bytes that follow. It reports false if the data is damaged.
func (s *Shift) Cut(data []byte) (place Place, rest []byte, ok bool) {
	r := reader{rest: data}
	place = r.place()
	*s = Shift{}
	parts := r.byte()
	if parts&writtenAtPlace != 0 {
		s.written = place.Version
	}
	if parts&writtenPart != 0 {
		s.written = r.version()
	}
	if parts&insertPart != 0 {
		s.insertDigest = uint32(r.number())
	}
	if parts&markPart != 0 {
		s.mark = mark{
			transaction:      r.number(),
			displaced:        int(r.number()),
			currentDigest:    uint32(r.number()),
			deletedDigest:    uint32(r.number()),
			last:             r.version(),
			displacedWritten: r.version(),
		}
	}
	if parts&doubtPart != 0 {
		s.mark.isInDoubt = true
		s.mark.oldest = r.place()
	}
	return place, r.rest, !r.isDamaged
}

// reader returns zeros once it has met damaged data.
type reader struct {
	rest      []byte
	isDamaged bool
}

func (r *reader) byte() byte {
	if len(r.rest) == 0 {
		r.isDamaged = true
		return 0
	}
	first := r.rest[0]
	r.rest = r.rest[1:]
	return first
}

func (r *reader) number() int64 {
	n, length := binary.Varint(r.rest)
	if length <= 0 {
		*r = reader{isDamaged: true}
		return 0
	}
	r.rest = r.rest[length:]
	return n
}

func (r *reader) place() (p Place) {
	p.Stream = uint16(r.byte())
	p.Stream |= uint16(r.byte()) << 8
	p.Version = r.version()
	return p
}

func (r *reader) version() (v value.Version) {
	v.Position = r.number()
	v.Millis = r.number()
	step := r.number()
	v.Step = step >> 1
	if step&1 != 0 {
		v.Step = v.Position - v.Step
	}
	return v
}
