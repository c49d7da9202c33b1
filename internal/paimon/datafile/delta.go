package datafile

import (
	"github.com/parquet-go/parquet-go"

	"merger/schema"
)

// A leaf collects the values of one Parquet column, and encodes them page by page. Its open page is the page that has
// not been encoded yet. DELTA_BINARY_PACKED and PLAIN are Parquet's encodings of integers as differences, and as they
// are.

// trialValues is the number of values in the sample on which prefersDeltas tries both encodings.
const trialValues = 1024

// deltaSpansMax holds the types that may be delta-encoded. A page is delta-encoded only if its highest value minus its
// lowest is below the limit for its type, because Parquet readers disagree on how to decode differences that overflow.
var deltaSpansMax = map[schema.Kind]uint64{schema.Int: 1 << 30, schema.BigInt: 1 << 62}

// prefersDeltas reports whether to write the open page as DELTA_BINARY_PACKED, and not as PLAIN. Every few pages, it
// compresses a sample in both encodings. The smaller encoding is then used until the next sample.
func (l *leaf) prefersDeltas(e *pageEncoder, page Bounds) bool {
	span := uint64(page.Max.N - page.Min.N)
	if !page.Min.Valid || span >= deltaSpansMax[l.typ.Kind] || len(l.numbers) < trialValues {
		return false
	}
	l.pagesUntilDeltaTrial--
	if l.pagesUntilDeltaTrial < 0 {
		l.pagesUntilDeltaTrial = pagesPerSample
		l.usesDeltas = l.deltasAreSmaller(e, l.numbers[:trialValues])
	}
	return l.usesDeltas
}

// deltasAreSmaller reports whether the numbers compress to fewer bytes as DELTA_BINARY_PACKED than as PLAIN.
func (l *leaf) deltasAreSmaller(e *pageEncoder, numbers []int64) bool {
	compressedSize := func() int {
		// A codec that fails here will fail on the real page too, and is reported there.
		e.compressed, _ = e.codec.Encode(e.compressed, e.scratch)
		return len(e.compressed)
	}
	sample := leaf{typ: l.typ, form: l.form, numbers: numbers}
	e.scratch = sample.appendValues(e.scratch[:0])
	plainSize := compressedSize()
	if err := l.encodeDeltas(e, numbers); err != nil {
		return false
	}
	return compressedSize() < plainSize
}

// encodeDeltas encodes numbers as DELTA_BINARY_PACKED into e.scratch.
func (l *leaf) encodeDeltas(e *pageEncoder, numbers []int64) (err error) {
	if l.form == asInt64 {
		e.scratch, err = parquet.DeltaBinaryPacked.EncodeInt64(e.scratch[:0], numbers)
		return err
	}
	e.indexes = e.indexes[:0]
	for _, n := range numbers {
		e.indexes = append(e.indexes, int32(n))
	}
	e.scratch, err = parquet.DeltaBinaryPacked.EncodeInt32(e.scratch[:0], e.indexes)
	return err
}
