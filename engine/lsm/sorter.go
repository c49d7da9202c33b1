package lsm

import (
	"sync"

	"merger/internal/value"
)

// A sorter's writer flushes when it holds this many events, or when their keys and strings take this many bytes.
const (
	writerEventsMax = 1024
	writerBytesMax  = 256 << 10
)

// Sorter sorts events, which are rows on their way to a table. It is a Buffer that spills by itself: it moves the
// events to a sorted temporary file whenever they take too much memory. Any number of goroutines can add events, each
// through a writer of its own.
type Sorter struct {
	// BytesMax is the memory at which the events are spilled.
	BytesMax int64
	// Folder is where the spills go.
	Folder string
	// mu guards the Buffer while events are being added.
	mu sync.Mutex
	Buffer
}

// SorterWriter adds one goroutine's events to a Sorter, in batches. It must be flushed after the last event.
type SorterWriter struct {
	sorter *Sorter
	batch  Batch
	bytes  int
}

// NewWriter returns a writer for one goroutine.
func (s *Sorter) NewWriter() *SorterWriter { return &SorterWriter{sorter: s} }

// Add copies an event.
func (w *SorterWriter) Add(bucket value.BucketID, key []byte, event *value.Event) error {
	w.bytes += len(key)
	for _, column := range event.Given {
		w.bytes += len(event.Values[column].S)
	}
	w.batch.Add(bucket, key, event)
	if w.batch.Len() < writerEventsMax && w.bytes < writerBytesMax {
		return nil
	}
	return w.Flush()
}

// Flush moves the writer's events to the sorter, and spills the sorter's events if they take too much memory.
func (w *SorterWriter) Flush() error {
	sorter := w.sorter
	sorter.mu.Lock()
	defer sorter.mu.Unlock()
	sorter.Add(&w.batch)
	w.batch.Truncate(0)
	w.bytes = 0
	if sorter.Bytes() < sorter.BytesMax {
		return nil
	}
	writeSpill := sorter.Detach()
	return writeSpill(sorter.Folder)
}
