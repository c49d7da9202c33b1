package datafile

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// In a page of measurements, hashes or tokens, zstd's search for repeats takes most of its time and finds little. Such a
// page goes into a zstd frame (RFC 8878) whose blocks hold only Huffman-coded literals, which is about three times as
// fast (BenchmarkCompression).
const (
	frameMagic = 0xfd2fb528
	// frameDescriptor says that the frame is one segment, and gives its size in four bytes.
	frameDescriptor    = 0xa0
	frameBlockBytesMax = 128 << 10
	rawBlock           = 0 << 1
	compressedBlock    = 2 << 1
	// fourStreams starts a header of five bytes, for literals that have their own code and sizes of 18 bits.
	fourStreams    = 2 | 3<<2
	literalsHeader = 5
	// huffmanBytesMin is the size below which a page is not worth a code of its own.
	huffmanBytesMin = 1024
)

// appendHuffmanFrame appends data, which is not empty, as such a frame.
func appendHuffmanFrame(dst, data []byte, scratch *huff0.Scratch) []byte {
	le := binary.LittleEndian
	dst = le.AppendUint32(append(le.AppendUint32(dst, frameMagic), frameDescriptor), uint32(len(data)))
	left := len(data)
	for block := range slices.Chunk(data, frameBlockBytesMax) {
		header := func(kind, size int) []byte {
			if left == 0 {
				kind |= 1
			}
			return le.AppendUint32(dst, uint32(kind|size<<3))[:len(dst)+3]
		}
		left -= len(block)
		scratch.Reuse = huff0.ReusePolicyNone
		coded, _, err := huff0.Compress4X(block, scratch)
		if size := literalsHeader + len(coded) + 1; err != nil || len(block) < huffmanBytesMin || size >= len(block) {
			dst = append(header(rawBlock, len(block)), block...)
		} else {
			dst = header(compressedBlock, size)
			dst = le.AppendUint64(dst, fourStreams|uint64(len(block))<<4|uint64(len(coded))<<22)[:len(dst)+literalsHeader]
			dst = append(append(dst, coded...), 0) // No sequences follow.
		}
	}
	return dst
}

// A column tries both ways on a sample of every few pages, and searches for repeats if that saves enough.
const (
	sampleBytes       = 8 << 10
	pagesPerSample    = 16
	worthwhilePercent = 15
)

// compress fills compressed from body.
func (l *leaf) compress(e *pageEncoder) (err error) {
	if e.codec != zstdCodec || len(e.body) < 2*sampleBytes {
		e.compressed, err = e.codec.Encode(e.compressed, e.body)
		return err
	}
	l.untilSample--
	if l.untilSample < 0 {
		sample := e.body[len(e.body)-sampleBytes:]
		e.compressed, err = e.codec.Encode(e.compressed, sample)
		if err != nil {
			return err
		}
		searched := len(e.compressed)
		e.compressed = appendHuffmanFrame(e.compressed[:0], sample, &e.huffman)
		l.untilSample = pagesPerSample
		l.searches = 100*searched < (100-worthwhilePercent)*len(e.compressed)
	}
	if l.searches {
		e.compressed, err = e.codec.Encode(e.compressed, e.body)
	} else {
		e.compressed = appendHuffmanFrame(e.compressed[:0], e.body, &e.huffman)
	}
	return err
}
