package lsm

import (
	"slices"
	"sync"

	"merger/internal/value"
)

// A sorter's writer flushes when it holds this many events, or when they take this many bytes.
const (
	writerEventsMax = 1024
	writerBytesMax  = 256 << 10
)

// A reader holds a block of each spill in memory, and each spill is an open file. So when a sorter has more than
// sorterSpillsMax spills, it merges spillsPerMerge of them into one.
const (
	sorterSpillsMax = 256
	spillsPerMerge  = 32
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
	// accepted counts the events of the batch that cannot be withdrawn.
	accepted int
}

// NewWriter returns a writer for one goroutine.
func (s *Sorter) NewWriter() *SorterWriter { return &SorterWriter{sorter: s} }

// Add copies an event.
func (w *SorterWriter) Add(bucket value.BucketID, key []byte, event *value.Event) error {
	w.Propose(bucket, key, event)
	return w.Accept()
}

// Propose copies an event that Withdraw can still take back.
func (w *SorterWriter) Propose(bucket value.BucketID, key []byte, event *value.Event) {
	w.batch.Add(bucket, key, event)
}

// Withdraw drops the events that have been proposed since the last Accept.
func (w *SorterWriter) Withdraw() { w.batch.Truncate(w.accepted) }

// Accept adds the proposed events.
func (w *SorterWriter) Accept() error {
	w.accepted = w.batch.Len()
	if w.accepted < writerEventsMax && len(w.batch.data) < writerBytesMax {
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
	w.accepted = 0
	if sorter.Bytes() < sorter.BytesMax {
		return nil
	}
	writeSpill := sorter.Detach()
	if err := writeSpill(sorter.Folder); err != nil || len(sorter.spills) <= sorterSpillsMax {
		return err
	}
	return sorter.mergeSpills()
}

// mergeSpills merges the spills that are smallest together. They must be neighbours, to keep the order of arrival.
func (s *Sorter) mergeSpills() error {
	var first int
	var bytes, fewestBytes int64
	for last, spilled := range s.spills {
		bytes += spilled.fileBytes
		from := last + 1 - spillsPerMerge
		if from < 0 {
			continue
		}
		if from == 0 || bytes < fewestBytes {
			first = from
			fewestBytes = bytes
		}
		bytes -= s.spills[from].fileBytes
	}
	inputs := s.spills[first:][:spillsPerMerge]
	merged := &spill{}
	if err := merged.merge(inputs); err != nil {
		merged.close()
		return err
	}
	for _, input := range inputs {
		input.close()
	}
	s.spills = slices.Replace(s.spills, first, first+spillsPerMerge, merged)
	return nil
}
