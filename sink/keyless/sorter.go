package keyless

import (
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// newSorter returns an external sorter, which the caller must release.
func (r Resources) newSorter() *lsm.Sorter {
	return &lsm.Sorter{BytesMax: r.MemoryBytes / sorterDivisor, Folder: r.Folder}
}

// byteSorter is an external sort of byte strings by key. The underlying sorter takes only value.Events, so each entry
// is wrapped in an event with one value.
type byteSorter struct {
	sorter *lsm.Sorter
	out    *lsm.SorterWriter
	event  value.Event
}

func (r Resources) newByteSorter() *byteSorter {
	sorter := r.newSorter()
	event := value.Event{Values: make([]value.Value, 1), Given: []int32{0}}
	return &byteSorter{sorter: sorter, out: sorter.NewWriter(), event: event}
}

// add adds an entry. The sorted event will have origin as its Origin, in which callers carry a number of their own, and
// data as its only value.
func (s *byteSorter) add(key []byte, origin value.Origin, data string) error {
	s.event.Origin = origin
	s.event.Values[0] = value.Text(data)
	return s.out.Add(paimon.BucketID{}, key, &s.event)
}

// sorted ends the adding, and returns the entries ordered by key and then by arrival.
func (s *byteSorter) sorted() (*lsm.Events, error) {
	if err := s.out.Flush(); err != nil {
		return nil, err
	}
	return s.sorter.Sorted(paimon.BucketID{}, 1), nil
}

func (s *byteSorter) release() { s.sorter.Release() }
