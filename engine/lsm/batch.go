// Package lsm holds what a table's writer keeps locally: the events that wait for the next checkpoint, and each key's
// latest row, in Pebble and in files beside it. Both can be lost at any time. Events are read again, and rows are
// rebuilt from the table.
//
// A buffered event is:
//
//	its length (4 bytes)  key length (uvarint)  key  flags  stream (uvarint)  offset, millis (varints)  cells
//
// Pebble holds, for each bucket:
//
//	'r' bucket 0 key             0 and the row; or 1, its CRC-32C (4 bytes), and its file, offset and length (uvarints)
//	'r' bucket 1                 the ledger, as JSON: the highest sequence number that has been applied, and the files
//	'p' file 0 sequence          a block of a data file's position index, up to that sequence number
//
// A row is:
//
//	sequence, schema id (uvarints)  kind  hidden length (uvarint)  hidden  cells
package lsm

import (
	"encoding/binary"
	"slices"

	"merger/internal/paimon"
	"merger/internal/value"
)

const (
	kindMask      = 0x0f
	sparseFlag    = 0x10
	pairedFlag    = 0x20
	keyOnlyFlag   = 0x40
	unchangedFlag = 0x80
)

// Batch gathers events on one goroutine, so that a Buffer's lock is taken once for many.
type Batch struct {
	data        []byte
	events      []batched
	keyBytesMax int
}

type batched struct {
	bucket paimon.BucketID
	prefix uint64
	end    int
}

// Add copies an event into the batch.
func (b *Batch) Add(bucket paimon.BucketID, key []byte, e *value.Event) {
	flags := byte(e.Kind)
	if e.Sparse {
		flags |= sparseFlag
	}
	if e.Paired {
		flags |= pairedFlag
	}
	if e.KeyOnly {
		flags |= keyOnlyFlag
	}
	if e.Unchanged {
		flags |= unchangedFlag
	}
	start := len(b.data)
	data := append(binary.AppendUvarint(append(b.data, 0, 0, 0, 0), uint64(len(key))), key...)
	data = binary.AppendUvarint(append(data, flags), uint64(e.Origin.Stream))
	data = binary.AppendVarint(binary.AppendVarint(data, e.Origin.Offset), e.Millis)
	b.data = e.AppendCells(data)
	binary.LittleEndian.PutUint32(b.data[start:], uint32(len(b.data)-start))
	b.events = append(b.events, batched{bucket, window(key, 0), len(b.data)})
	b.keyBytesMax = max(b.keyBytesMax, len(key))
}

// Len returns the number of events.
func (b *Batch) Len() int { return len(b.events) }

// Truncate keeps the first n events.
func (b *Batch) Truncate(n int) {
	b.events = b.events[:n]
	b.data = b.data[:0]
	if n > 0 {
		b.data = b.data[:b.events[n-1].end]
	}
}

// window returns eight bytes of a key, from depth on, padded with zeros.
func window(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}

// firstEvent returns the event that data starts with.
func firstEvent(data []byte) []byte { return data[:binary.LittleEndian.Uint32(data)] }

// cutKey splits an event after its key.
func cutKey(event []byte) (key, rest []byte) {
	if length := int(event[4]); length < 0x80 {
		return event[5 : 5+length], event[5+length:]
	}
	return value.CutSized(event[4:])
}

// readEvent decodes what follows an event's key. It first clears the columns that e was last given.
func readEvent(data []byte, e *value.Event) {
	for _, column := range e.Given {
		e.Values[column] = value.Value{}
	}
	flags := data[0]
	e.Kind = value.Kind(flags & kindMask)
	e.Sparse = flags&sparseFlag != 0
	e.Paired = flags&pairedFlag != 0
	e.KeyOnly = flags&keyOnlyFlag != 0
	e.Unchanged = flags&unchangedFlag != 0
	e.Origin, data = readOrigin(data[1:])
	millis, n := binary.Varint(data)
	e.Millis = millis
	e.Given, _ = value.ReadCells(data[n:], e.Values, e.Given[:0])
}

func readOrigin(data []byte) (origin value.Origin, rest []byte) {
	stream, n := binary.Uvarint(data)
	offset, m := binary.Varint(data[n:])
	return value.Origin{Stream: int(stream), Offset: offset}, data[n+m:]
}

// isCut reports whether an event lies at or after one of some origins in its stream.
func isCut(event []byte, cuts []value.Origin) bool {
	_, rest := cutKey(event)
	origin, _ := readOrigin(rest[1:])
	return slices.ContainsFunc(cuts, func(from value.Origin) bool { return origin.Stream == from.Stream && origin.Offset >= from.Offset })
}
