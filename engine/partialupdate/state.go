package partialupdate

import (
	"encoding/binary"
	"errors"

	"merger/internal/value"
)

// Hidden state is empty, or a version byte followed by entries:
//
//	tag (1 byte)   field id (uvarint)   length (uvarint)   payload
//
// A group is known by the id of its first sequence field. The row itself, and the group of the remaining columns, use
// the id rowID. Stamps and histories are nested values (see value.Nest).
const (
	stateVersion = 1
	rowID        = 1 << 20
)

type tag byte

const (
	// tagFunction is an aggregate function's own state.
	tagFunction tag = 1 + iota
	// tagLagging is the stamp of a plain member that its group's newest event left out.
	tagLagging
	// tagNull marks a NOT NULL column that is null in an invisible row. A data file must store a zero there.
	tagNull
	// tagStamp is the stamp of a group's newest event.
	tagStamp
	// tagFloor is a flag and the stamp of a removal. Older events are void, and equal ones too if the flag is set.
	tagFloor
	// tagPresent marks an owning group whose newest event is an add.
	tagPresent
	// tagRemoved marks a row that only an add of a removing group brings back.
	tagRemoved
	// tagTime is the timestamp of an invisible row's latest record, as a varint.
	tagTime
	// tagExpired marks a row of which nothing is to be remembered. It comes first.
	tagExpired
)

const flagSet = "\x01"

// expiredState starts the hidden state of such a row.
var expiredState = string(appendEntry(nil, slotKey{tagExpired, rowID}, flagSet))

var errState = errors.New("the row's hidden state is damaged, or comes from a newer merger; upgrade, or restore the table")

type slotKey struct {
	tag tag
	id  uint64
}

// stateLayout numbers the entries that a table's rows can have, so that a Folder can keep them in a slice.
type stateLayout struct {
	keys  []slotKey
	slots map[slotKey]int

	expired, removed, time int
	// nulls is parallel to Rules.notNull.
	nulls []int
}

func (l *stateLayout) add(t tag, id int) int {
	key := slotKey{t, uint64(id)}
	l.slots[key] = len(l.keys)
	l.keys = append(l.keys, key)
	return len(l.keys) - 1
}

func (l *stateLayout) assign(r *Rules) {
	l.slots = map[slotKey]int{}
	l.expired, l.removed, l.time = l.add(tagExpired, rowID), l.add(tagRemoved, rowID), l.add(tagTime, rowID)
	for _, column := range r.notNull {
		l.nulls = append(l.nulls, l.add(tagNull, r.fields[column].ID))
	}
	for number, g := range r.groups() {
		id := rowID
		g.number = number
		if g != r.rest {
			id = r.fields[g.sequence[0]].ID
		}
		g.stampSlot = l.add(tagStamp, id)
		g.floorSlot = l.add(tagFloor, id)
		g.presentSlot = l.add(tagPresent, id)
		for i := range g.plain {
			g.plain[i].slot = l.add(tagLagging, r.fields[g.plain[i].column].ID)
		}
		for i := range g.folded {
			g.folded[i].slot = l.add(tagFunction, r.fields[g.folded[i].column].ID)
		}
	}
}

// eachEntry calls visit with the entries of hidden state.
func eachEntry(hidden string, visit func(key slotKey, payload string)) error {
	if hidden == "" {
		return nil
	} else if hidden[0] != stateVersion {
		return errState
	}
	for rest := value.Bytes(hidden[1:]); len(rest) > 0; {
		id, n := binary.Uvarint(rest[1:])
		if n <= 0 {
			return errState
		}
		key := slotKey{tag(rest[0]), id}
		rest = rest[1+n:]
		length, n := binary.Uvarint(rest)
		if n <= 0 || length == 0 || length > uint64(len(rest)-n) {
			return errState
		}
		visit(key, value.View(rest[n:][:length]))
		rest = rest[n+int(length):]
	}
	return nil
}

func appendEntry(dst []byte, key slotKey, payload string) []byte {
	if len(dst) == 0 {
		dst = append(dst, stateVersion)
	}
	dst = binary.AppendUvarint(append(dst, byte(key.tag)), key.id)
	return append(binary.AppendUvarint(dst, uint64(len(payload))), payload...)
}

// decode spreads hidden state over slots.
func (l *stateLayout) decode(hidden string, slots []string) error {
	return eachEntry(hidden, func(key slotKey, payload string) {
		if slot, known := l.slots[key]; known {
			slots[slot] = payload
		}
	})
}

func (l *stateLayout) encode(dst []byte, slots []string) []byte {
	for slot, payload := range slots {
		if payload != "" {
			dst = appendEntry(dst, l.keys[slot], payload)
		}
	}
	return dst
}
