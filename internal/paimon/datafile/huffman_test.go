package datafile

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/huff0"
)

func TestHuffmanFramesAreZstd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var scratch huff0.Scratch
	sizes := []int{
		1, 15, huffmanBytesMin - 1, huffmanBytesMin, 20_000, frameBlockBytesMax, frameBlockBytesMax + 1, 400_000,
	}
	for _, size := range sizes {
		for _, symbols := range []int{1, 2, 16, 250, 256} {
			data := make([]byte, size)
			for i := range data {
				data[i] = byte(random.IntN(symbols))
			}
			frame := appendHuffmanFrame(nil, data, &scratch)
			if got, err := zstdCodec.Decode(nil, frame); !bytes.Equal(got, data) {
				t.Errorf("%d bytes of %d symbols do not come back: %v", size, symbols, err)
			}
			if symbols == 16 && size >= 20_000 && len(frame) > size*6/10 {
				t.Errorf("%d bytes of four bits each take %d", size, len(frame))
			}
		}
	}
}

// BenchmarkCompression compresses a page of random amounts with Huffman coding alone, and with full zstd.
func BenchmarkCompression(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var page, out []byte
	for range pageRowsMax {
		page = binary.LittleEndian.AppendUint64(page, random.Uint64N(1e7))
	}
	var scratch huff0.Scratch
	run := func(name string, compress func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(page)))
			for b.Loop() {
				compress()
			}
			b.ReportMetric(float64(len(out))/pageRowsMax, "B/value")
		})
	}
	run("huffman", func() { out = appendHuffmanFrame(out[:0], page, &scratch) })
	run("library", func() { out, _ = zstdCodec.Encode(out, page) })
}
