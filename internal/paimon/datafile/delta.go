package datafile

import (
	"github.com/parquet-go/parquet-go"

	"merger/schema"
)

// trialValues is how many integers of every few pages are tried both as they are and as differences.
const trialValues = 1024

// favoursDeltas reports whether the open page, which has these bounds, is to be written as DELTA_BINARY_PACKED.
func (l *leaf) favoursDeltas(e *pageEncoder, b Bounds) bool {
	// Readers disagree on differences that overflow.
	spanMax := map[schema.Kind]uint64{schema.Int: 1 << 30, schema.BigInt: 1 << 62}[l.typ.Kind]
	if !b.Min.Valid || uint64(b.Max.N-b.Min.N) >= spanMax || len(l.numbers) < trialValues {
		return false
	}
	l.untilTrial--
	if l.untilTrial < 0 {
		// A codec that fails here fails again on the page.
		size := func() int {
			e.compressed, _ = e.codec.Encode(e.compressed, e.scratch)
			return len(e.compressed)
		}
		sample := leaf{typ: l.typ, form: l.form, numbers: l.numbers[:trialValues]}
		e.scratch = sample.appendValues(e.scratch[:0])
		plain := size()
		l.untilTrial, l.deltas = pagesPerSample, l.encodeDeltas(e, sample.numbers) == nil && size() < plain
	}
	return l.deltas
}

// encodeDeltas fills the encoder's scratch.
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
