package value

import "encoding/binary"

// A mirror is a stream of changes to a database table whose key is the key of one of merger's tables. merger keeps no
// copy of its rows, so the table's row must remember what is known of the source row. An event is a row on its way to
// the table, and a feed is the SELECT that computes it from a change.

// Mirror is the part of a Lineage that only an event of the role Mirrored has.
type Mirror struct {
	// Table identifies the source and its database table.
	Table uint32
	// Stream identifies the change's Kafka partition. It is 0 for a file.
	Stream uint16
	// Anchor is the column that stands for the feed's columns, or -1 if the feed fills the whole row.
	Anchor int
	// Change is the kind of the source's change. An insert or an update whose new row fails the feed's filter gives an
	// event of the kind UpdateBefore.
	Change Kind
	// Truncates marks a delete that stands for a truncate of the database table.
	Truncates bool
	// WasLeftOut is set on a retraction if the message says that the source row has not passed the filter before the
	// change. The table then needs no tombstone for a key that it does not know.
	WasLeftOut bool
	// IsOldRowBlank marks a delete whose old row has only nulls, zeros and empty texts besides the key.
	IsOldRowBlank bool
	// Digest and OldDigest are hashes of the change's new and old row. They are 0 if there is no such row, or if
	// Lineage.Transaction is 0.
	Digest, OldDigest uint32
	// Move is set on both halves of a change of the source's key, the delete and the insert, if the insert may leave a
	// value out. It identifies the pair.
	Move uint64
	// Sequences may be set on a retraction whose sequence fields are Cleared. It holds, as cells, what the change's row
	// gives for those fields.
	Sequences string
}

const (
	truncatesFlag = 0x80
	digestsFlag   = 0x40
	leftOutFlag   = 0x20
	moveFlag      = 0x10
	blankFlag     = 0x08
	changeBits    = 0x07
)

func (m *Mirror) appendTo(dst []byte) []byte {
	flags := byte(m.Change)
	if m.Truncates {
		flags |= truncatesFlag
	}
	if m.WasLeftOut {
		flags |= leftOutFlag
	}
	if m.IsOldRowBlank {
		flags |= blankFlag
	}
	if m.Digest|m.OldDigest != 0 {
		flags |= digestsFlag
	}
	if m.Move != 0 {
		flags |= moveFlag
	}
	dst = append(dst, flags)
	dst = binary.LittleEndian.AppendUint32(dst, m.Table)
	dst = binary.LittleEndian.AppendUint16(dst, m.Stream)
	if flags&digestsFlag != 0 {
		dst = binary.LittleEndian.AppendUint32(dst, m.Digest)
		dst = binary.LittleEndian.AppendUint32(dst, m.OldDigest)
	}
	if m.Move != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, m.Move)
	}
	dst = binary.AppendUvarint(dst, uint64(m.Anchor+1))
	dst = binary.AppendUvarint(dst, uint64(len(m.Sequences)))
	return append(dst, m.Sequences...)
}

// cut decodes what data starts with, and returns the bytes that follow. Sequences then points into data.
func (m *Mirror) cut(data []byte) (rest []byte) {
	flags := data[0]
	*m = Mirror{
		Change:        Kind(flags & changeBits),
		WasLeftOut:    flags&leftOutFlag != 0,
		IsOldRowBlank: flags&blankFlag != 0,
		Truncates:     flags&truncatesFlag != 0,
		Table:         binary.LittleEndian.Uint32(data[1:]),
		Stream:        binary.LittleEndian.Uint16(data[5:]),
	}
	rest = data[7:]
	if flags&digestsFlag != 0 {
		m.Digest = binary.LittleEndian.Uint32(rest)
		m.OldDigest = binary.LittleEndian.Uint32(rest[4:])
		rest = rest[8:]
	}
	if flags&moveFlag != 0 {
		m.Move = binary.LittleEndian.Uint64(rest)
		rest = rest[8:]
	}
	anchor, rest := cutNumber(rest)
	m.Anchor = int(anchor) - 1
	sequences, rest := CutSized(rest)
	m.Sequences = View(sequences)
	return rest
}
