package lsm

import (
	"encoding/binary"
	"slices"

	"merger/internal/value"
)

// The flags byte of an encoded event holds the event's kind and its boolean fields.
const (
	kindBits      = 0x07
	lineageFlag   = 0x08
	sparseFlag    = 0x10
	pairedFlag    = 0x20
	keyOnlyFlag   = 0x40
	unchangedFlag = 0x80
)

// Batch encodes events (rows on their way to a table) on one goroutine, so that the lock around a Buffer is taken once
// for many events. The zero Batch is empty.
type Batch struct {
	// data holds the encoded events, one after the other. The package comment gives the encoding.
	data        []byte
	events      []batchedEvent
	keyBytesMax int
	// hasMoves is set if an event may have a value.Mirror.Move.
	hasMoves bool
}

type batchedEvent struct {
	bucket value.BucketID
	// keyPrefix is the first 8 bytes of the event's key.
	keyPrefix uint64
	// end is the offset in the batch's data at which the event ends.
	end int
	// isRevocable is set if the event has a revocable role.
	isRevocable bool
}

// Add copies an event into the batch. Among the keys of a bucket, none may be a prefix of another.
func (b *Batch) Add(bucket value.BucketID, key []byte, event *value.Event) {
	start := len(b.data)
	data := append(b.data, 0, 0, 0, 0) // The length is filled in below.
	data = binary.AppendUvarint(data, uint64(len(key)))
	data = append(data, key...)
	data = append(data, flagsOf(event))
	data = binary.AppendUvarint(data, uint64(event.Origin.Stream))
	data = binary.AppendVarint(data, event.Origin.Offset)
	data = binary.AppendVarint(data, event.Millis)
	if event.Lineage.Role != value.Plain {
		data = event.Lineage.AppendTo(data)
		b.hasMoves = b.hasMoves || (event.Lineage.Role == value.Mirrored && event.Lineage.Mirror.Move != 0)
	}
	b.data = event.AppendCells(data)
	binary.LittleEndian.PutUint32(b.data[start:], uint32(len(b.data)-start))
	b.events = append(b.events, batchedEvent{
		bucket: bucket, keyPrefix: eightBytesAt(key, 0), end: len(b.data),
		isRevocable: event.Lineage.Role.IsRevocable(),
	})
	b.keyBytesMax = max(b.keyBytesMax, len(key))
}

func flagsOf(event *value.Event) byte {
	flags := byte(event.Kind)
	if event.Lineage.Role != value.Plain {
		flags |= lineageFlag
	}
	if event.Sparse {
		flags |= sparseFlag
	}
	if event.Paired {
		flags |= pairedFlag
	}
	if event.KeyOnly {
		flags |= keyOnlyFlag
	}
	if event.Unchanged {
		flags |= unchangedFlag
	}
	return flags
}

// Len returns the number of events.
func (b *Batch) Len() int { return len(b.events) }

// Truncate keeps the first n events, and drops the rest.
func (b *Batch) Truncate(n int) {
	b.events = b.events[:n]
	b.data = b.data[:0]
	b.hasMoves = b.hasMoves && n > 0
	if n > 0 {
		b.data = b.data[:b.events[n-1].end]
	}
}

// eightBytesAt returns 8 bytes of a key, padded with zeros, as a number that sorts as those bytes do.
func eightBytesAt(key []byte, offset int) uint64 {
	if len(key) >= offset+8 {
		return binary.BigEndian.Uint64(key[offset:])
	}
	var padded [8]byte
	copy(padded[:], key[min(offset, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}

// firstEvent returns the encoded event that data starts with.
func firstEvent(data []byte) []byte { return data[:binary.LittleEndian.Uint32(data)] }

// cutKey returns the key of an encoded event, and the bytes that follow the key.
func cutKey(event []byte) (key, rest []byte) {
	// The usual key is short, so that its length takes one byte.
	if length := int(event[4]); length < 0x80 {
		return event[5 : 5+length], event[5+length:]
	}
	return value.CutSized(event[4:])
}

// decodeEvent decodes the bytes that follow an event's key. It reuses the event, and clears the event's earlier values.
func decodeEvent(data []byte, event *value.Event) {
	for _, column := range event.Given {
		event.Values[column] = value.Value{}
	}
	flags := data[0]
	event.Kind = value.Kind(flags & kindBits)
	event.Sparse = flags&sparseFlag != 0
	event.Paired = flags&pairedFlag != 0
	event.KeyOnly = flags&keyOnlyFlag != 0
	event.Unchanged = flags&unchangedFlag != 0
	event.Origin, data = decodeOrigin(data[1:])
	millis, millisBytes := binary.Varint(data)
	event.Millis = millis
	data = data[millisBytes:]
	if flags&lineageFlag != 0 {
		data = event.Lineage.Cut(data)
	} else if event.Lineage.Role != value.Plain {
		event.Lineage = value.Lineage{}
	}
	event.Given, _ = value.ReadCells(data, event.Values, event.Given[:0])
}

func decodeOrigin(data []byte) (origin value.Origin, rest []byte) {
	stream, streamBytes := binary.Uvarint(data)
	offset, offsetBytes := binary.Varint(data[streamBytes:])
	return value.Origin{Stream: int(stream), Offset: offset}, data[streamBytes+offsetBytes:]
}

// isCut reports whether an encoded event has been dropped by one of the cuts. A cut names a stream (a Kafka partition
// or a file) and an offset, and drops the events that come from that stream's records at or after that offset.
func isCut(event []byte, cuts []value.Origin) bool {
	_, rest := cutKey(event)
	origin, _ := decodeOrigin(rest[1:])
	return slices.ContainsFunc(cuts, func(cut value.Origin) bool {
		return origin.Stream == cut.Stream && origin.Offset >= cut.Offset
	})
}
