package datafile

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// zstd compresses in two steps: it searches for repeated byte sequences, and then Huffman-codes what is left. In a
// Parquet page of measurements, hashes or tokens, the search takes most of the time and finds little. For such a page,
// merger skips the search, and builds a valid zstd frame (RFC 8878) whose blocks hold only Huffman-coded literals. That
// is about three times faster. See BenchmarkCompression.
const (
	frameMagic = 0xfd2fb528
	// frameDescriptor says that the frame is a single segment, and that its content size follows in four bytes.
	frameDescriptor    = 0xa0
	frameBlockBytesMax = 128 << 10

	// The flags in the low three bits of a block header.
	lastBlock       = 1
	rawBlock        = 0 << 1
	compressedBlock = 2 << 1

	// fourStreams is the low four bits of a literals header. It says that the literals have their own Huffman table and
	// are coded in four streams, and that two sizes of 18 bits each follow.
	fourStreams         = 2 | 3<<2
	literalsHeaderBytes = 5
	// huffmanBytesMin is the size below which a block is stored raw, because a Huffman table would not pay for itself.
	huffmanBytesMin = 1024
)

// appendHuffmanFrame appends data as a zstd frame of Huffman-coded literals. The data must not be empty.
func appendHuffmanFrame(dst, data []byte, scratch *huff0.Scratch) []byte {
	le := binary.LittleEndian
	dst = le.AppendUint32(dst, frameMagic)
	dst = append(dst, frameDescriptor)
	dst = le.AppendUint32(dst, uint32(len(data)))
	remaining := len(data)
	for block := range slices.Chunk(data, frameBlockBytesMax) {
		remaining -= len(block)
		flags := 0
		if remaining == 0 {
			flags = lastBlock
		}
		coded := huffmanCode(block, scratch)
		size := literalsHeaderBytes + len(coded) + 1
		if coded == nil || size >= len(block) {
			dst = appendBlockHeader(dst, flags|rawBlock, len(block))
			dst = append(dst, block...)
			continue
		}
		dst = appendBlockHeader(dst, flags|compressedBlock, size)
		literalsHeader := fourStreams | uint64(len(block))<<4 | uint64(len(coded))<<22
		dst = le.AppendUint64(dst, literalsHeader)[:len(dst)+literalsHeaderBytes]
		dst = append(dst, coded...)
		dst = append(dst, 0) // The block refers to no repeated sequences.
	}
	return dst
}

// huffmanCode returns a block's Huffman table and streams, or nil if the block is too small or cannot be coded.
func huffmanCode(block []byte, scratch *huff0.Scratch) []byte {
	if len(block) < huffmanBytesMin {
		return nil
	}
	scratch.Reuse = huff0.ReusePolicyNone
	coded, _, err := huff0.Compress4X(block, scratch)
	if err != nil {
		return nil
	}
	return coded
}

// appendBlockHeader appends the three bytes that start a zstd block.
func appendBlockHeader(dst []byte, flags, size int) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(flags|size<<3))[:len(dst)+3]
}

const (
	sampleBytes = 8 << 10
	// pagesPerSample is for how many further pages of a column the choice that was made from one sample holds, before
	// the next sample is taken.
	pagesPerSample = 16
	// worthwhilePercent is how much smaller zstd with the search must make a sample, compared with Huffman coding
	// alone, for the search to be used.
	worthwhilePercent = 15
	// tinyPageBytes is the size below which a page is never searched for repeats, if its file has only one page for
	// each column. The search could save only a few kilobytes, in a file that compaction soon replaces, and a job with
	// many tables writes thousands of such files.
	tinyPageBytes = 4 << 10
)

// compress compresses e.body into e.compressed. With zstd, it compresses a sample both ways every few pages, and skips
// the search for repeats unless the sample shows that the search is worthwhile.
func (l *leaf) compress(e *pageEncoder) (err error) {
	if e.codec == zstdCodec && e.isSinglePageFile && len(e.body) < tinyPageBytes {
		e.compressed = appendHuffmanFrame(e.compressed[:0], e.body, &e.huffman)
		return nil
	}
	// A sample of a short page pays only if more pages follow, as they do when a writer has little memory.
	isWorthSampling := len(e.body) >= 2*sampleBytes || (!e.isSinglePageFile && len(e.body) >= 2*huffmanBytesMin)
	if e.codec != zstdCodec || !isWorthSampling {
		e.compressed, err = e.codec.Encode(e.compressed, e.body)
		return err
	}
	l.pagesUntilZstdTrial--
	if l.pagesUntilZstdTrial < 0 {
		sample := e.body[max(0, len(e.body)-sampleBytes):]
		e.compressed, err = e.codec.Encode(e.compressed, sample)
		if err != nil {
			return err
		}
		fullSize := len(e.compressed)
		e.compressed = appendHuffmanFrame(e.compressed[:0], sample, &e.huffman)
		huffmanSize := len(e.compressed)
		l.pagesUntilZstdTrial = pagesPerSample
		l.usesFullZstd = 100*fullSize < (100-worthwhilePercent)*huffmanSize
	}
	if l.usesFullZstd {
		e.compressed, err = e.codec.Encode(e.compressed, e.body)
		return err
	}
	e.compressed = appendHuffmanFrame(e.compressed[:0], e.body, &e.huffman)
	return nil
}
