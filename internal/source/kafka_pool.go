package source

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/base/pool"
)

var (
	recordPool pool.Slices[kgo.Record]
	bytePool   pool.Slices[byte]
)

// fetchPool implements franz-go's pool interfaces and its Decompressor, so that the client reuses the memory of records
// that have been handled. Those records would otherwise be most of what a job allocates.
type fetchPool struct {
	// standard is franz-go's own decompressor, which takes its memory from this pool.
	standard kgo.Decompressor
	// ratioPercent is the size of the last record batch, in percent of its compressed size.
	ratioPercent atomic.Int64
}

func newFetchPool() *fetchPool {
	const usualRatioPercent = 300
	p := &fetchPool{}
	p.standard = kgo.DefaultDecompressor(p)
	p.ratioPercent.Store(usualRatioPercent)
	return p
}

func (*fetchPool) GetRecords(n int) []kgo.Record { return recordPool.Get(n) }

func (*fetchPool) PutRecords(s []kgo.Record) { recordPool.Put(s) }

// GetDecompressBytes expects a batch to compress as well as the last one has, or an eighth better.
func (p *fetchPool) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	// One batch that compresses extremely well must not make the next one take gigabytes.
	const ratioPercentMax = 3200
	expected := int64(len(compressed)) * min(p.ratioPercent.Load(), ratioPercentMax) / 100
	return bytePool.Get(int(expected + expected/8))
}

func (*fetchPool) PutDecompressBytes(s []byte) { bytePool.Put(s) }

func (p *fetchPool) Decompress(compressed []byte, codec kgo.CompressionCodecType) (records []byte, err error) {
	isDecoded := false
	if codec == kgo.CodecLz4 {
		records, isDecoded = appendLZ4Frame(p.GetDecompressBytes(compressed, codec)[:0], compressed)
	}
	if !isDecoded {
		records, err = p.standard.Decompress(compressed, codec)
	}
	p.ratioPercent.Store(100 * int64(len(records)) / int64(max(len(compressed), 1)))
	return records, err
}
