package sourcerow

import (
	"encoding/binary"
	"slices"

	"merger/internal/value"
)

// These bits say which parts of a Shift are encoded.
const (
	// writtenAtPlace stands for the usual Shift.written, which is the version of the row's place.
	writtenAtPlace = 1 << iota
	writtenPart
	identityPart
	// displacedPart and doubtPart are only read. They are from a Shift that had no journal; see cutDisplaced.
	displacedPart
	doubtPart
	// firstInsertPart is for a key whose only change so far is an insert, which has opened a gap. It holds the digest.
	firstInsertPart
	markPart
	journalPart
)

// These bits are the flags of an entry of the journal.
const (
	deletionFlag = 1 << iota
	currentFlag
	goneFlag
)

// AppendTo encodes a row's place and Shift. Both are stored in tables, so the encoding must not change:
//
//	stream (2 bytes)   version   parts (1 byte)   the parts that are set
//
// A version is three varints; see appendVersion. Most rows have no further part, or only firstInsertPart.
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
	if s.identity != 0 {
		dst[partsAt] |= identityPart
		dst = appendNumbers(dst, int64(s.identity))
	}
	if s.mark.transaction != 0 {
		dst[partsAt] |= markPart
		dst = appendVersion(appendNumbers(dst, s.mark.transaction), s.mark.last)
	}
	switch {
	case len(s.journal) > 0, len(s.recent.identities) > 0, s.gap.isOpen() && s.gap != gap{end: s.written}:
		dst[partsAt] |= journalPart
		dst = s.appendJournal(dst)
	case s.gap.isOpen():
		dst[partsAt] |= firstInsertPart
		dst = binary.LittleEndian.AppendUint32(dst, s.digest)
	}
	return dst
}

// appendJournal appends the digest, the gap, the recent changes and the entries. Each list follows its length.
func (s *Shift) appendJournal(dst []byte) []byte {
	dst = appendNumbers(dst, int64(s.digest))
	dst = appendVersion(appendVersion(dst, s.gap.start), s.gap.end)
	dst = appendNumbers(dst, int64(len(s.recent.identities)))
	for _, identity := range s.recent.identities {
		dst = appendNumbers(dst, int64(identity))
	}
	dst = appendNumbers(dst, int64(s.recent.sharedEnd), int64(len(s.journal)))
	for _, e := range s.journal {
		flags := flagIf(e.isDeletion, deletionFlag) | flagIf(e.isCurrent, currentFlag) | flagIf(e.isGone, goneFlag)
		dst = appendVersion(append(dst, flags), e.version)
		dst = append(appendNumbers(dst, int64(e.digest), int64(e.identity), int64(len(e.row))), e.row...)
	}
	return dst
}

func flagIf(isSet bool, flag byte) byte {
	if isSet {
		return flag
	}
	return 0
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
// The spare rows point into data.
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
	if parts&identityPart != 0 {
		s.identity = uint32(r.number())
	}
	if parts&displacedPart != 0 {
		s.cutDisplaced(&r, parts&doubtPart != 0)
	}
	if parts&markPart != 0 {
		s.mark = mark{r.number(), r.version()}
	}
	if parts&journalPart != 0 {
		s.cutJournal(&r)
	}
	if parts&firstInsertPart != 0 {
		s.gap.end = s.written
		s.digest = r.uint32()
	}
	return place, r.rest, !r.isDamaged
}

func (s *Shift) cutJournal(r *reader) {
	s.digest = uint32(r.number())
	s.gap = gap{r.version(), r.version()}
	for range r.length() {
		s.recent.identities = append(s.recent.identities, uint32(r.number()))
	}
	s.recent.sharedEnd = int(min(uint64(r.number()), uint64(len(s.recent.identities))))
	for range r.length() {
		flags := r.byte()
		s.journal = append(s.journal, entry{
			isDeletion: flags&deletionFlag != 0,
			isCurrent:  flags&currentFlag != 0,
			isGone:     flags&goneFlag != 0,
			version:    r.version(),
			digest:     uint32(r.number()),
			identity:   uint32(r.number()),
			row:        r.text(),
		})
	}
}

// cutDisplaced converts the stored form of a Shift that had no journal. It counted the rows that an insert had
// displaced, and the caller stored the last of them. It was in doubt while a truncate could still prove that the oldest
// of them had not existed.
func (s *Shift) cutDisplaced(r *reader, isInDoubt bool) {
	const displacedMax = 1 << 16
	s.mark.transaction = r.number()
	count := r.number()
	current := entry{version: s.written, digest: uint32(r.number()), isCurrent: true}
	if deleted := uint32(r.number()); deleted != 0 {
		s.recent.add(&Change{Transaction: s.mark.transaction, OldDigest: deleted}, true)
	}
	s.mark.last = r.version()
	displaced := entry{version: r.version()}
	oldest := displaced
	if isInDoubt {
		oldest.version = r.place().Version
	}
	switch {
	case count > 0:
		s.journal = append(slices.Repeat(journal{displaced}, int(min(count, displacedMax))), current)
		s.journal[0] = oldest
	case isInDoubt:
		oldest.isGone = true
		s.journal = journal{oldest, current, {version: s.mark.last, isDeletion: true}}
	}
}

// AdoptDisplaced takes over the spare row that was stored beside a Shift without a journal. Call it after Cut. IsNewer
// says that the spare row is the inserted one, and that the caller's current row is the one that was displaced.
func (s *Shift) AdoptDisplaced(row string, isNewer bool) {
	last := len(s.journal) - 1
	if last < 1 || !s.journal[last].isCurrent {
		return
	}
	for at := range s.journal {
		s.journal[at].row = row
	}
	current := last
	if isNewer {
		current--
	}
	s.journal[last].isCurrent = false
	s.journal[current].isCurrent = true
	s.journal[current].row = ""
	s.written = s.journal[current].version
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

func (r *reader) uint32() (n uint32) {
	for shift := 0; shift < 32; shift += 8 {
		n |= uint32(r.byte()) << shift
	}
	return n
}

// length reads the length of a list or a text, each of whose elements takes at least one byte.
func (r *reader) length() int {
	n := r.number()
	if uint64(n) > uint64(len(r.rest)) {
		*r = reader{isDamaged: true}
		return 0
	}
	return int(n)
}

func (r *reader) text() string {
	length := r.length()
	text := value.View(r.rest[:length])
	r.rest = r.rest[length:]
	return text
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
