package accumulate

import (
	"bytes"
	"encoding/binary"
	"math"

	"merger/internal/value"
)

// A set is a sorted multiset of entries, each of which is a value together with what orders that value. The first
// entries are the set's head, which is stored with its group. The others are its tail, which is stored entry by entry.
// So a small group is one stored value, and a change to a huge group reads and writes little.
//
// The result of a list has all entries, so those are all in the head. For MIN and its like, the head is empty only if
// the set is. With its group, a set is stored as:
//
//	the head, sized   the number of entries in the tail   the tail's start, sized, unless the tail is empty
//
// The head has each entry, sized, followed by its count. The tail's start is above all entries of the head, and above
// no entry of the tail. A search for the tail's first entry begins there, and so passes no deletion marker that an
// earlier search has passed. The tails of all groups are one sorted map:
//
//	the group's key, the set's number, the entry → the entry's count
//
// The set's number is from 1, and is encoded by value.AppendSortableInt. The other numbers are varints.

// headBytes is the size at which a head takes no more entries.
const headBytes = 256

// Tails is the sorted map that holds the tails of sets. Reads show it as it was before any write. The keys of writes
// ascend.
type Tails interface {
	// Get returns a key's value, or nil.
	Get(key []byte) ([]byte, error)
	// Seek moves to the first key at or after a key, which Key and Value then give. After false, check Err.
	Seek(key []byte) bool
	Key() []byte
	Value() []byte
	Err() error

	Put(key, value []byte) error
	Delete(key []byte) error
}

// set merges ascending changes of counts into one call's stored set.
type set struct {
	call *call
	// number is the set's number, encoded.
	number []byte
	// countsRows is unset if it only matters whether an entry is there.
	countsRows bool
	// headBytesMax is the size at which the head takes no more entries.
	headBytesMax int
	// tails is nil if the entries beyond the head will never be needed.
	tails Tails

	// groupKey is the key of the current group.
	groupKey []byte
	// unread is the part of the stored head that has not been merged yet.
	unread decoder
	// oldTailStart is the stored tail's start. It is nil if the stored tail is empty.
	oldTailStart []byte

	// These describe the new set, as far as it has been merged.
	head      []byte
	tailCount int64
	tailStart []byte

	// These are reused.
	key, count []byte
}

func newSet(c *call, number int, tails Tails, retracts bool) set {
	s := set{
		call:         c,
		number:       value.AppendSortableInt(nil, int64(number)),
		countsRows:   retracts || c.use == forList,
		headBytesMax: headBytes,
		tails:        tails,
	}
	switch {
	case c.use == forList:
		s.headBytesMax = math.MaxInt
	case tails == nil, c.use == forFirst && !retracts:
		s.headBytesMax = 1
		s.tails = nil
	}
	return s
}

// begin starts with a group's stored set, or with an empty set if stored is nil.
func (s *set) begin(groupKey []byte, stored *decoder) {
	s.groupKey = groupKey
	s.unread = decoder{}
	s.oldTailStart = nil
	s.head = s.head[:0]
	s.tailCount = 0
	if stored == nil {
		return
	}
	s.unread.rest, s.tailCount, s.oldTailStart = readSet(stored)
	s.tailStart = append(s.tailStart[:0], s.oldTailStart...)
	if s.tailCount != 0 && s.tails == nil {
		stored.fail()
	}
}

func readSet(stored *decoder) (head []byte, tailCount int64, tailStart []byte) {
	head = stored.sized()
	tailCount = stored.varint()
	if tailCount != 0 {
		tailStart = stored.sized()
	}
	return head, tailCount, tailStart
}

func (s *set) appendTo(dst []byte) []byte {
	dst = binary.AppendVarint(appendSized(dst, s.head), s.tailCount)
	if s.tailCount > 0 {
		dst = appendSized(dst, s.tailStart)
	}
	return dst
}

// change adds to the count of an entry, which must be above the entries of earlier changes. It returns the entry's
// earlier count.
func (s *set) change(entry []byte, delta int64) (before int64, err error) {
	before, err = s.mergeHeadUntil(entry)
	if err != nil {
		return 0, err
	}
	if s.oldTailStart == nil || bytes.Compare(entry, s.oldTailStart) < 0 {
		return before, s.keep(entry, s.counted(before+delta))
	}

	if err := s.refillHead(entry); err != nil {
		return 0, err
	}
	stored, err := s.tails.Get(s.keyOf(entry))
	if err != nil {
		return 0, err
	}
	before, _ = binary.Varint(stored)
	if s.lacksFirst() {
		return before, s.moveToHead(entry, before, before+delta)
	}
	return before, s.setInTail(entry, before, s.counted(before+delta))
}

// counted returns the count that is stored for an entry that so many rows have.
func (s *set) counted(rows int64) int64 {
	if s.countsRows {
		return rows
	}
	return min(rows, 1)
}

// finish must be called after the last change.
func (s *set) finish() error {
	if _, err := s.mergeHeadUntil(nil); err != nil {
		return err
	}
	return s.refillHead(nil)
}

// mergeHeadUntil keeps the stored head's entries that are below an entry, or all if that entry is nil. If the stored
// head has the entry itself, it reads past it and returns its count.
func (s *set) mergeHeadUntil(entry []byte) (count int64, err error) {
	for len(s.unread.rest) > 0 {
		next := s.unread
		stored := next.sized()
		count := next.varint()
		if next.isDamaged {
			return 0, ErrDamaged
		}
		order := -1
		if entry != nil {
			order = bytes.Compare(stored, entry)
		}
		if order > 0 {
			break
		}
		s.unread = next
		if order == 0 {
			return count, nil
		}
		if err := s.keep(stored, count); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// keep appends an entry that lies before the stored tail: to the head if there is room, and otherwise to the tail.
func (s *set) keep(entry []byte, count int64) error {
	switch {
	case count < 0:
		return ErrDamaged
	case count == 0:
		return nil
	case len(s.head) < s.headBytesMax:
		s.head = binary.AppendVarint(appendSized(s.head, entry), count)
		return nil
	case s.tails == nil:
		return nil
	}
	if s.tailCount == 0 || bytes.Compare(entry, s.tailStart) < 0 {
		s.tailStart = append(s.tailStart[:0], entry...)
	}
	return s.setInTail(entry, 0, count)
}

// lacksFirst reports whether the next entry that the tail has must move to the head.
func (s *set) lacksFirst() bool { return s.call.use == forFirst && len(s.head) == 0 }

// refillHead moves the tail's first entry to the head, if the head lacks it and the entry is below a limit. The limit
// may be nil.
func (s *set) refillHead(limit []byte) error {
	if !s.lacksFirst() || s.tailCount == 0 {
		return nil
	}
	found := s.tails.Seek(s.keyOf(s.tailStart))
	if err := s.tails.Err(); err != nil {
		return err
	}
	if !found {
		return ErrDamaged
	}
	first, isOfThisSet := bytes.CutPrefix(s.tails.Key(), s.keyOf(nil))
	count, _ := binary.Varint(s.tails.Value())
	switch {
	case !isOfThisSet, count <= 0:
		return ErrDamaged
	case limit != nil && bytes.Compare(first, limit) >= 0:
		return nil
	}
	return s.moveToHead(first, count, count)
}

// moveToHead removes an entry from the tail, which has none below it, and gives it a new count in the head.
func (s *set) moveToHead(entry []byte, before, after int64) error {
	s.tailStart = append(append(s.tailStart[:0], entry...), 0) // This is the lowest key above the entry.
	if err := s.setInTail(entry, before, 0); err != nil {
		return err
	}
	return s.keep(entry, after)
}

func (s *set) setInTail(entry []byte, before, after int64) error {
	switch {
	case after < 0:
		return ErrDamaged
	case after == before:
		return nil
	case after == 0:
		s.tailCount--
		return s.tails.Delete(s.keyOf(entry))
	case before == 0:
		s.tailCount++
	}
	s.count = binary.AppendVarint(s.count[:0], after)
	return s.tails.Put(s.keyOf(entry), s.count)
}

// keyOf returns an entry's key among the tails. It is valid until the next call.
func (s *set) keyOf(entry []byte) []byte {
	s.key = append(append(append(s.key[:0], s.groupKey...), s.number...), entry...)
	return s.key
}
