package partialupdate

import (
	"encoding/binary"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// A mirror is a stream of changes to a database table whose key is this table's key, and of which merger keeps no copy.
// So a row's hidden state (what the merge stores beside the columns) remembers each mirror's source row. A feed is one
// SELECT from a mirror. Its anchor is the column that stands for all of its columns, and whose field id its entry has.
//
// The payload of such an entry, whose tag is tagMirror, is:
//
//	flags (1 byte)   table (4 bytes)   place and shift   inherited columns   shard   former shard   rivals
//
// Package sourcerow encodes the place and the shift. The last four parts are optional. A shard has 4 bytes, and the
// other two follow their lengths. If the shift was stored without a journal, its spare row may end the payload.

// wholeRow is the anchor of a feed that fills the whole row, or only the key.
const wholeRow = -1

// mirrorChunkBytes is how much memory is allocated at once for encoded entries.
const mirrorChunkBytes = 16 << 10

// mirrorFlags say what is known of a source row.
type mirrorFlags uint8

const (
	// isLive is set if the source row exists.
	isLive mirrorFlags = 1 << iota
	// isShown is set if the source row also passes the feed's filter, so that the table has its values.
	isShown
	// spareIsNewer and spareIsShown describe the spare row that ends a payload. They are only read.
	spareIsNewer
	spareIsShown
	// The remaining flags say which optional parts an encoded entry has.
	hasInherited
	hasShard
	hasFormerShard
	hasRivals
)

func (f mirrorFlags) has(flag mirrorFlags) bool { return f&flag != 0 }

func (f *mirrorFlags) set(flag mirrorFlags, isSet bool) {
	*f &^= flag
	if isSet {
		*f |= flag
	}
}

// mirrorState is a decoded entry.
type mirrorState struct {
	// isStored is false if the row has no entry for the source row, as after an SQL INSERT or under an earlier release.
	isStored bool
	flags    mirrorFlags
	// table is value.Mirror.Table.
	table uint32
	// place is that of the source row's last change.
	place sourcerow.Place
	shift sourcerow.Shift
	// inherited lists, as uvarints, the field ids of the columns that all changes in the row's present Kafka partition
	// have left unchanged. Their values come from its former partition, which may still hold newer ones.
	inherited string
	shards    sourcerow.Shards
	// rivals holds the rows that other shards have under the key. See encodeRivals.
	rivals string
}

// mirrorScratch is the memory that a RowMerger needs for mirrored events.
type mirrorScratch struct {
	// chunk holds encoded entries. It is only appended to, since slots and saved rows point into it.
	chunk   []byte
	encoded []byte
	// values has room for a row.
	values []value.Value
	// filled is the result of withStoredSequences.
	filled value.Event
	// groups is the result of groupsOf.
	groups []*sequenceGroup
}

// assignMirrorSlots gives a slot to each anchor that MirrorAnchor can return.
func (r *Rules) assignMirrorSlots() {
	layout := &r.layout
	wholeRowSlot := layout.addSlot(tagMirror, wholeRowID)
	layout.mirrorSlots = slices.Repeat([]int{wholeRowSlot}, len(r.fields)+1)
	for column, field := range r.fields {
		if r.MirrorAnchor([]int{column}) == column {
			layout.mirrorSlots[column-wholeRow] = layout.addSlot(tagMirror, field.ID)
		}
	}
}

func (l *hiddenLayout) mirrorSlot(anchor int) int { return l.mirrorSlots[anchor-wholeRow] }

// MirrorAnchor returns value.Mirror.Anchor for a feed that fills some columns. That is the first sequence field of the
// first declared group that the feed orders. Without such a group, it is the first of the feed's ungrouped members.
func (r *Rules) MirrorAnchor(columns []int) int {
	if r.engine == deduplicate {
		return wholeRow
	}
	for _, column := range columns {
		if group := r.groupOrderedBy(column); group != nil {
			return group.sequenceColumns[0]
		}
	}
	for _, column := range columns {
		if r.isUngroupedMember(column) {
			return column
		}
	}
	return wholeRow
}

// isUngroupedMember reports whether a column is outside the key, the declared groups and sequence.field.
func (r *Rules) isUngroupedMember(column int) bool {
	return r.groupOf[column] == nil && !r.isKey(column) && !r.ungrouped.order.HasColumn(column)
}

// groupOfAnchor returns the sequence group that orders a feed's events.
func (r *Rules) groupOfAnchor(anchor int) *sequenceGroup {
	if anchor == wholeRow || r.groupOf[anchor] == nil {
		return r.ungrouped
	}
	return r.groupOf[anchor]
}

func (s *mirrorState) decode(payload string) (err error) {
	const headerBytes = 5
	data := value.Bytes(payload)
	if len(data) < headerBytes {
		return errDamagedHidden
	}
	flags := mirrorFlags(data[0])
	s.isStored = true
	s.flags = flags & (isLive | isShown)
	s.table = binary.LittleEndian.Uint32(data[1:])
	place, rest, ok := s.shift.Cut(data[headerBytes:])
	if !ok {
		return errDamagedHidden
	}
	s.place = place
	if flags.has(hasInherited) {
		s.inherited, rest, err = cutSized(rest)
	}
	if flags.has(hasShard) && err == nil {
		s.shards.Last, rest, err = cutShard(rest)
	}
	if flags.has(hasFormerShard) && err == nil {
		s.shards.Former, rest, err = cutShard(rest)
	}
	if flags.has(hasRivals) && err == nil {
		s.rivals, rest, err = cutSized(rest)
	}
	if flags.has(spareIsNewer | spareIsShown) {
		s.shift.AdoptDisplaced(value.View(rest), flags.has(spareIsNewer))
	}
	return err
}

func cutShard(data []byte) (shard value.Shard, rest []byte, err error) {
	const shardBytes = 4
	if len(data) < shardBytes {
		return 0, nil, errDamagedHidden
	}
	return value.Shard(binary.LittleEndian.Uint32(data)), data[shardBytes:], nil
}

// cutSized decodes a text that follows its length.
func cutSized(data []byte) (text string, rest []byte, err error) {
	length, lengthBytes := binary.Uvarint(data)
	if lengthBytes <= 0 || length > uint64(len(data)-lengthBytes) {
		return "", nil, errDamagedHidden
	}
	return value.View(data[lengthBytes:][:length]), data[lengthBytes:][length:], nil
}

func appendSized(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func (s *mirrorState) appendTo(dst []byte) []byte {
	flags := s.flags
	flags.set(hasInherited, s.inherited != "")
	flags.set(hasShard, s.shards.Last != 0)
	flags.set(hasFormerShard, s.shards.Former != 0)
	flags.set(hasRivals, s.rivals != "")
	dst = append(dst, byte(flags))
	dst = binary.LittleEndian.AppendUint32(dst, s.table)
	dst = s.shift.AppendTo(dst, s.place)
	if flags.has(hasInherited) {
		dst = appendSized(dst, s.inherited)
	}
	if flags.has(hasShard) {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(s.shards.Last))
	}
	if flags.has(hasFormerShard) {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(s.shards.Former))
	}
	if flags.has(hasRivals) {
		dst = appendSized(dst, s.rivals)
	}
	return dst
}

// loadMirrorState reads the entry of an event's feed. If there is none, it judges by the row's values.
func (m *RowMerger) loadMirrorState(s *mirrorState, event *value.Event) error {
	if payload := m.slots[m.rules.layout.mirrorSlot(event.Lineage.Mirror.Anchor)]; payload != "" {
		return s.decode(payload)
	}
	s.table = event.Lineage.Mirror.Table
	s.flags.set(isLive|isShown, !m.keyUnknown && m.hasValuesOf(event))
	return nil
}

// hasValuesOf reports whether the row has values in the columns of an event's feed.
func (m *RowMerger) hasValuesOf(event *value.Event) bool {
	r := m.rules
	anchor := event.Lineage.Mirror.Anchor
	if anchor == wholeRow {
		return m.isVisible()
	}
	hasValue := func(member groupMember) bool { return m.row.Values[member.column].Valid }
	if group := r.groupOf[anchor]; group != nil {
		return m.isPresent(group) || slices.ContainsFunc(group.plain, hasValue) ||
			slices.ContainsFunc(group.aggregated, hasValue)
	}
	return slices.ContainsFunc(event.Given, func(column int32) bool {
		return m.row.Values[column].Valid && r.isUngroupedMember(int(column))
	})
}

func (m *RowMerger) storeMirrorState(s *mirrorState, anchor int) {
	scratch := &m.mirror
	scratch.encoded = s.appendTo(scratch.encoded[:0])
	if cap(scratch.chunk)-len(scratch.chunk) < len(scratch.encoded) {
		scratch.chunk = make([]byte, 0, max(mirrorChunkBytes, len(scratch.encoded)))
	}
	start := len(scratch.chunk)
	scratch.chunk = append(scratch.chunk, scratch.encoded...)
	m.setSlot(m.rules.layout.mirrorSlot(anchor), value.View(scratch.chunk[start:]))
}

// hasMirrorState reports whether the decoded hidden state has an entry of a mirror.
func (m *RowMerger) hasMirrorState() bool {
	return slices.ContainsFunc(m.rules.layout.mirrorSlots, func(slot int) bool { return m.slots[slot] != "" })
}

// decodeCells returns a row with the values that cells hold. It is valid until the next call.
func (m *RowMerger) decodeCells(cells string) ([]value.Value, error) {
	if m.mirror.values == nil {
		m.mirror.values = make([]value.Value, len(m.rules.fields))
	}
	if !value.DecodeCells(value.Bytes(cells), m.mirror.values) {
		return nil, errDamagedHidden
	}
	return m.mirror.values, nil
}

// mirrorConverter converts a mirror's entry from one version of a table's schema to the next.
func mirrorConverter(from, to *Rules) func(payload string) string {
	columns, _ := value.NewColumnMap(from.fields, to.fields)
	convertCells := func(cells string) string {
		row := make([]value.Value, len(from.fields))
		if cells == "" || !value.DecodeCells(value.Bytes(cells), row) {
			return cells
		}
		return value.View(value.AppendCells(nil, columns.Apply(make([]value.Value, len(to.fields)), row)))
	}
	// Damage is reported when the key's next event is merged.
	return func(payload string) string {
		var s mirrorState
		if err := s.decode(payload); err != nil || (!s.shift.HasJournal() && s.rivals == "") {
			return payload
		}
		rivals, err := decodeRivals(s.rivals)
		if err != nil {
			return payload
		}
		for i := range rivals {
			rivals[i].cells = convertCells(rivals[i].cells)
			rivals[i].shift.EditSpares(convertCells)
		}
		s.rivals = encodeRivals(rivals)
		s.shift.EditSpares(convertCells)
		return value.View(s.appendTo(nil))
	}
}
