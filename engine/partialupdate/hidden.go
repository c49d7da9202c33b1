package partialupdate

import (
	"encoding/binary"
	"errors"
	"slices"

	"merger/internal/value"
)

// A row's hidden state is what the merge must remember beside the columns, in order to give the same row for any order
// in which events (rows on their way to the table) arrive. A sequence group is a set of columns, its members, that are
// updated together, in the order of the events' values in the group's sequence fields. A stamp is those values of one
// event, encoded as a string. An invisible row is one that is stored, but that readers do not see.
//
// Hidden state is stored in data files, so its encoding must not change. The state is either empty, or a version byte
// followed by entries:
//
//	tag (1 byte)   field id (uvarint)   length (uvarint)   payload
//
// An entry about one column has that column's field id. An entry about a sequence group that the table's options
// declare has the id of the group's first sequence field. An entry about the whole row, or about the columns that are
// in no declared group, has the id wholeRowID. Stamps, and the lists of inputs that some aggregate functions keep, are
// encoded by value.Nest.
const (
	hiddenVersion = 1
	wholeRowID    = 1 << 20
)

// entryTag says what an entry of the hidden state holds.
type entryTag byte

const (
	// tagFunction holds the hidden state of an aggregate function.
	tagFunction entryTag = 1 + iota
	// tagOlderStamp is for a member without an aggregate function, if the group's event with the highest sequence left
	// that member out. It holds the stamp of the older event that the member's value comes from.
	tagOlderStamp
	// tagNull marks a NOT NULL column that is null in an invisible row. A data file has to store a zero there.
	tagNull
	// tagStamp holds the stamp of a group's newest event, which is the one with the highest sequence so far.
	tagStamp
	// tagDeleteStamp holds tiesApply or tiesAreIgnored, and then the stamp of a delete. Older events are ignored.
	tagDeleteStamp
	// tagPresent marks a group that the option merger.row-owner names, and whose newest event is an add: an insert, or
	// the new row of an update. Such a group keeps the row visible.
	tagPresent
	// tagRemoved marks a row that remove-record-on-sequence-group has removed. Only an add for a group that this option
	// names makes the row visible again.
	tagRemoved
	// tagTime is for an invisible row. It holds, as a varint, the latest timestamp of the source records whose events
	// have left the row invisible.
	tagTime
	// tagExpired marks a row that was removed for its age, or that has lost all of its revocable adds. Unlike other
	// invisible rows, it need not be kept to guard against late events. It is always the first entry.
	tagExpired
	// tagSince holds the row's provenance, which says from which commit on the row has had revocable adds: events that
	// count only while a row of a database table stays as it is. The next three tags occur only together with this one.
	tagSince
	// tagShown holds the provenance of a group whose newest event is a revocable add.
	tagShown
	// tagProvenance holds the provenance of a column whose aggregate function has had revocable adds.
	tagProvenance
	// tagBase holds the value and the hidden state that such a column would have without those adds.
	tagBase
	// tagMirror holds what is known of the row of a database table that has the same key. See mirror_state.go.
	tagMirror
	// tagRemainder holds what rounding has taken from a floating-point sum of revocable adds, and counts its
	// infinities and NaNs. It too occurs only together with tagSince.
	tagRemainder
	// tagEmptied marks a group that has lost its last revocable add, in a table with remove-record-on-sequence-group.
	// If that option names the group, the row is invisible.
	tagEmptied
	// tagEarlierSum marks a sum that had a value before the row's first revocable add. It occurs only together with
	// tagSince.
	tagEarlierSum
)

// flagSet is the payload of an entry that only marks something.
const flagSet = "\x01"

// The first byte of a delete stamp says what happens to an event whose stamp equals the delete's.
const (
	tiesApply      = "\x00"
	tiesAreIgnored = "\x01"
)

// expiredPrefix starts the hidden state of an expired row.
var expiredPrefix = string(appendEntry(nil, entryKey{tagExpired, wholeRowID}, flagSet))

var errDamagedHidden = errors.New("the row's hidden state is damaged, or comes from a newer merger; " +
	"upgrade, or restore the table")

// entryKey identifies an entry of the hidden state.
type entryKey struct {
	tag     entryTag
	fieldID uint64
}

// hiddenLayout gives a number, called a slot, to each entry that a table's rows can have. A RowMerger keeps the
// payloads in a slice with those indexes, where "" stands for no entry.
type hiddenLayout struct {
	// keys holds the key of each slot.
	keys   []entryKey
	slotOf map[entryKey]int

	expiredSlot int
	removedSlot int
	timeSlot    int
	// nullSlots has a slot for each column of Rules.notNull.
	nullSlots []int
	// mirrorSlots is read by mirrorSlot.
	mirrorSlots []int
	// sinceSlot is the first of the slots that only revocable events fill. They come last, and are all empty if it is.
	sinceSlot int
}

func (l *hiddenLayout) addSlot(tag entryTag, fieldID int) (slot int) {
	key := entryKey{tag, uint64(fieldID)}
	slot = len(l.keys)
	l.slotOf[key] = slot
	l.keys = append(l.keys, key)
	return slot
}

// assignSlots numbers the groups, and builds the layout of the hidden state.
func (r *Rules) assignSlots() {
	layout := &r.layout
	layout.slotOf = map[entryKey]int{}
	layout.expiredSlot = layout.addSlot(tagExpired, wholeRowID)
	layout.removedSlot = layout.addSlot(tagRemoved, wholeRowID)
	layout.timeSlot = layout.addSlot(tagTime, wholeRowID)
	for _, column := range r.notNull {
		layout.nullSlots = append(layout.nullSlots, layout.addSlot(tagNull, r.fields[column].ID))
	}
	r.groups = append(slices.Clip(r.declared), r.ungrouped)
	for number, group := range r.groups {
		groupID := r.groupID(group)
		group.number = number
		group.stampSlot = layout.addSlot(tagStamp, groupID)
		group.deleteStampSlot = layout.addSlot(tagDeleteStamp, groupID)
		group.presentSlot = layout.addSlot(tagPresent, groupID)
		group.emptiedSlot = layout.addSlot(tagEmptied, groupID)
		for i, member := range group.plain {
			group.plain[i].slot = layout.addSlot(tagOlderStamp, r.fields[member.column].ID)
		}
		for i, member := range group.aggregated {
			group.aggregated[i].slot = layout.addSlot(tagFunction, r.fields[member.column].ID)
		}
	}
	r.assignMirrorSlots()
	r.assignRevocableSlots()
}

func (r *Rules) assignRevocableSlots() {
	layout := &r.layout
	layout.sinceSlot = layout.addSlot(tagSince, wholeRowID)
	for _, group := range r.groups {
		group.shownSlot = layout.addSlot(tagShown, r.groupID(group))
		for i, member := range group.aggregated {
			group.aggregated[i].provenanceSlot = layout.addSlot(tagProvenance, r.fields[member.column].ID)
			group.aggregated[i].baseSlot = layout.addSlot(tagBase, r.fields[member.column].ID)
			group.aggregated[i].remainderSlot = layout.addSlot(tagRemainder, r.fields[member.column].ID)
			group.aggregated[i].earlierSumSlot = layout.addSlot(tagEarlierSum, r.fields[member.column].ID)
		}
	}
}

// groupID returns the field id of the entries about a group.
func (r *Rules) groupID(group *sequenceGroup) int {
	if group == r.ungrouped {
		return wholeRowID
	}
	return r.fields[group.sequenceColumns[0]].ID
}

// decode puts the payload of each entry into its slot. It skips the entries that the layout has no slot for.
func (l *hiddenLayout) decode(hidden string, slots []string) error {
	return forEachEntry(hidden, func(key entryKey, payload string) {
		if slot, known := l.slotOf[key]; known {
			slots[slot] = payload
		}
	})
}

// encode appends the hidden state to dst, which must be empty.
func (l *hiddenLayout) encode(dst []byte, slots []string) []byte {
	for slot, payload := range slots {
		if payload != "" {
			dst = appendEntry(dst, l.keys[slot], payload)
		}
	}
	return dst
}

func forEachEntry(hidden string, visit func(key entryKey, payload string)) error {
	if hidden == "" {
		return nil
	}
	if hidden[0] != hiddenVersion {
		return errDamagedHidden
	}
	rest := value.Bytes(hidden[1:])
	for len(rest) > 0 {
		tag := entryTag(rest[0])
		fieldID, idBytes := binary.Uvarint(rest[1:])
		if idBytes <= 0 {
			return errDamagedHidden
		}
		rest = rest[1+idBytes:]
		length, lengthBytes := binary.Uvarint(rest)
		if lengthBytes <= 0 || length == 0 || length > uint64(len(rest)-lengthBytes) {
			return errDamagedHidden
		}
		rest = rest[lengthBytes:]
		visit(entryKey{tag, fieldID}, value.View(rest[:length]))
		rest = rest[length:]
	}
	return nil
}

// appendEntry appends an entry, and before the first entry also the version byte.
func appendEntry(dst []byte, key entryKey, payload string) []byte {
	if len(dst) == 0 {
		dst = append(dst, hiddenVersion)
	}
	dst = append(dst, byte(key.tag))
	dst = binary.AppendUvarint(dst, key.fieldID)
	dst = binary.AppendUvarint(dst, uint64(len(payload)))
	return append(dst, payload...)
}
