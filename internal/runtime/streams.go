package runtime

import (
	"sync"

	"merger/internal/source"
)

// streamKey names a stream of one of the job's sources.
type streamKey struct {
	input *input
	source.Stream
}

// streamNumbers gives streams the small numbers that events carry.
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
	n, known := s.numbers[key]
	if !known {
		n = len(s.keys)
		s.numbers[key] = n
		s.keys = append(s.keys, key)
	}
	return n
}

func (s *streamNumbers) key(number int) streamKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[number]
}
