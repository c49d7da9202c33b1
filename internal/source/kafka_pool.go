package source

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPool implements franz-go's pool interfaces, so that the client reuses the memory of records that have been
// handled. Those records would otherwise be most of what a job allocates.
type fetchPool struct{}

var (
	recordPool slicePool[kgo.Record]
	bytePool   slicePool[byte]
)

func (fetchPool) GetRecords(n int) []kgo.Record { return recordPool.get(n) }

func (fetchPool) PutRecords(s []kgo.Record) { recordPool.put(s) }

func (fetchPool) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	const usualRatio = 3
	return bytePool.get(usualRatio * len(compressed))
}

func (fetchPool) PutDecompressBytes(s []byte) { bytePool.put(s) }

// slicePool is a pool of slices in size classes. Class i holds slices with a capacity of at least 2^i.
type slicePool[T any] [bits.UintSize]sync.Pool

func (p *slicePool[T]) get(n int) []T {
	class := bits.Len(uint(max(n, 1) - 1))
	if s, found := p[class].Get().(*[]T); found {
		return (*s)[:n]
	}
	return make([]T, n, 1<<class)
}

func (p *slicePool[T]) put(s []T) {
	if cap(s) > 0 {
		p[bits.Len(uint(cap(s)))-1].Put(&s)
	}
}
