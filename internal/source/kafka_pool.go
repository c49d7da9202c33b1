package source

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPool lets the client reuse the slices of handled records, which are most of what a job would otherwise allocate.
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

// slicePool keeps slices by the power of two of their capacity.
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
