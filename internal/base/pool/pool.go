// Package pool reuses the memory of slices whose sizes vary.
package pool

import (
	"math/bits"
	"sync"
)

// Slices is a pool of slices in size classes. Class i holds slices with a capacity of at least 2^i. The zero Slices is
// empty, and it is safe for concurrent use. The garbage collector frees the slices that nobody asks for.
type Slices[T any] [bits.UintSize]sync.Pool

// Get returns a slice of length n, whose elements may have any value.
func (p *Slices[T]) Get(n int) []T {
	class := bits.Len(uint(max(n, 1) - 1))
	if s, found := p[class].Get().(*[]T); found {
		return (*s)[:n]
	}
	return make([]T, n, 1<<class)
}

// Put adds a slice, which the caller must not use afterwards.
func (p *Slices[T]) Put(s []T) {
	if cap(s) > 0 {
		p[bits.Len(uint(cap(s)))-1].Put(&s)
	}
}
