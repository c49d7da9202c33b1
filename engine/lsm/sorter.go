package lsm

import (
	"sync"

	"merger/internal/paimon"
	"merger/internal/value"
)

// A Lane hands its events over when it has so many, or when their values are this large.
const (
	laneEvents = 1024
	laneBytes  = 256 << 10
)

// Sorter is a Buffer that moves its events to a folder by itself, whenever they take BytesMax.
type Sorter struct {
	BytesMax int64
	Folder   string
	mu       sync.Mutex
	Buffer
}

// Lane is one goroutine's way into a Sorter. It must be flushed at the end.
type Lane struct {
	sorter *Sorter
	batch  Batch
	bytes  int
}

// NewLane returns an empty one.
func (s *Sorter) NewLane() *Lane { return &Lane{sorter: s} }

// Add copies an event.
func (l *Lane) Add(bucket paimon.BucketID, key []byte, e *value.Event) error {
	l.bytes += len(key)
	for _, column := range e.Given {
		l.bytes += len(e.Values[column].S)
	}
	l.batch.Add(bucket, key, e)
	if l.batch.Len() < laneEvents && l.bytes < laneBytes {
		return nil
	}
	return l.Flush()
}

// Flush hands the events over.
func (l *Lane) Flush() error {
	s := l.sorter
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Add(&l.batch)
	l.batch.Truncate(0)
	l.bytes = 0
	if s.Bytes() < s.BytesMax {
		return nil
	}
	return s.Detach()(s.Folder)
}
