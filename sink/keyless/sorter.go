package keyless

import (
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Progress and memory are looked at after so many rows, or after one of this size.
const (
	laneEvents = 1024
	laneBytes  = 256 << 10
)

// sorter can also order plain bytes, in numbered piles.
type sorter struct{ lsm.Sorter }

func (r Resources) newSorter() *sorter {
	return &sorter{lsm.Sorter{BytesMax: r.MemoryBytes / sorterShare, Folder: r.Folder}}
}

type lane struct {
	*lsm.Lane
	// event carries bytes as its only value.
	event value.Event
}

func (s *sorter) newLane() *lane {
	return &lane{s.NewLane(), value.Event{Values: make([]value.Value, 1), Given: []int32{0}}}
}

func (l *lane) addBytes(pile int, key []byte, origin value.Origin, data string) error {
	l.event.Origin = origin
	l.event.Values[0] = value.Text(data)
	return l.Add(paimon.BucketID{Bucket: int32(pile)}, key, &l.event)
}

// pileID returns the bucket under which a sorter keeps a pile.
func pileID(number int) paimon.BucketID { return paimon.BucketID{Bucket: int32(number)} }

func (s *sorter) pile(number int) *lsm.Events {
	return s.Sorted(paimon.BucketID{Bucket: int32(number)}, 1)
}
