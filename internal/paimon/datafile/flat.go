package datafile

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"merger/internal/value"
)

// flatKinds are the forms that a flatReader reads. It takes a page's values as slices, which is several times as fast
// as through parquet.Value (BenchmarkReader).
var flatKinds = map[form]parquet.Kind{asInt64: parquet.Int64, asInt32: parquet.Int32, asDouble: parquet.Double, asBytes: parquet.ByteArray}

var errPage = errors.New("a page does not hold the values that it declares")

// flatReader reads a column that is neither nested nor converted.
type flatReader struct {
	*leafReader
	// present has a 1 for each of the page's remaining rows that has a value, and at numbers the next value.
	present, ones []byte
	at            int
	// Numbers, or the indexes of strings, end in a spare one, which nulls read.
	numbers, entries []int64
	text             []byte
	offsets          []uint32
}

// fill stores the next rows' values at every stride-th cell.
func (f *flatReader) fill(cells []value.Value, stride, rows int) {
	for row := 0; row < rows; {
		if len(f.present) == 0 {
			if !f.nextPage() {
				f.reader.fail(io.ErrUnexpectedEOF)
				return
			} else if err := f.open(); err != nil {
				f.reader.fail(err)
				return
			}
		}
		present := f.present[:min(len(f.present), rows-row)]
		at := f.at
		if f.form == asBytes {
			for i, has := range present {
				cell := &cells[(row+i)*stride]
				index := f.numbers[at]
				cell.S = value.View(f.text[f.offsets[index]:f.offsets[index+int64(has)]])
				cell.Valid = has != 0
				at += int(has)
			}
		} else {
			for i, has := range present {
				cell := &cells[(row+i)*stride]
				cell.N = f.numbers[at] & -int64(has)
				cell.Valid = has != 0
				at += int(has)
			}
		}
		f.present = f.present[len(present):]
		f.at = at
		row += len(present)
	}
}

func (f *flatReader) open() error {
	count := int(f.page.NumValues() - f.page.NumNulls())
	f.present = f.page.DefinitionLevels()
	f.at = 0
	if len(f.present) == 0 {
		for len(f.ones) < count {
			f.ones = append(f.ones, 1)
		}
		f.present = f.ones[:count]
	}
	values := f.page.Data()
	dictionary := f.page.Dictionary()
	f.numbers = slices.Grow(f.numbers[:0], count+1)
	var err error
	switch {
	case dictionary != nil:
		err = f.lookUp(values.Int32(), dictionary.Page().Data())
	case f.form == asBytes:
		f.text, f.offsets = values.ByteArray()
		for i := range len(f.offsets) - 1 {
			f.numbers = append(f.numbers, int64(i))
		}
	default:
		f.numbers = appendNumbers(f.numbers, values)
	}
	if err != nil || len(f.numbers) < count || bytes.Count(f.present, []byte{0})+count != len(f.present) {
		return errPage
	}
	f.numbers = append(f.numbers[:count], 0)
	if len(f.offsets) == 0 {
		f.offsets = []uint32{0}
	}
	return nil
}

func (f *flatReader) lookUp(indexes []int32, entries encoding.Values) error {
	var count int
	if f.form == asBytes {
		f.text, f.offsets = entries.ByteArray()
		count = len(f.offsets) - 1
	} else {
		f.entries = appendNumbers(f.entries[:0], entries)
		count = len(f.entries)
	}
	for _, index := range indexes {
		if index < 0 || int(index) >= count {
			return errPage
		} else if f.form == asBytes {
			f.numbers = append(f.numbers, int64(index))
		} else {
			f.numbers = append(f.numbers, f.entries[index])
		}
	}
	return nil
}

func appendNumbers(dst []int64, values encoding.Values) []int64 {
	switch values.Kind() {
	case encoding.Int32:
		for _, n := range values.Int32() {
			dst = append(dst, int64(n))
		}
	case encoding.Double:
		for _, n := range values.Double() {
			dst = append(dst, int64(math.Float64bits(n)))
		}
	case encoding.Int64:
		dst = append(dst, values.Int64()...)
	}
	return dst
}
