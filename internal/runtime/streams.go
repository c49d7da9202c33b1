package runtime

import (
	"sync"

	"merger/internal/source"
)

// streamKey names a stream (a Kafka partition or a file) of one of the job's sources.
type streamKey struct {
	sourceName string
	source.Stream
}

// streamNumbers gives each stream the small number by which an event (a row bound for a table) records the stream that
// it came from. Streams are numbered in the order in which they are first read, and keep their number when the job
// opens its sources again, as after a schema change. It is safe for concurrent use.
type streamNumbers struct {
	mu      sync.Mutex
	numbers map[streamKey]int
	keys    []streamKey
}

func (s *streamNumbers) number(key streamKey) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.numbers == nil {
		s.numbers = map[streamKey]int{}
	}
	number, known := s.numbers[key]
	if !known {
		number = len(s.keys)
		s.numbers[key] = number
		s.keys = append(s.keys, key)
	}
	return number
}

func (s *streamNumbers) key(number int) streamKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[number]
}
