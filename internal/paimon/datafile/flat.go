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

// flatKinds holds the forms (the ways in which a Parquet file represents values) that a flatReader can read, each with
// the Parquet physical type that the file must use for it.
var flatKinds = map[form]parquet.Kind{
	asInt64: parquet.Int64, asInt32: parquet.Int32, asDouble: parquet.Double, asBytes: parquet.ByteArray,
}

func isFlat(column *parquet.Column, f form) bool {
	kind, found := flatKinds[f]
	return found && column.Type().Kind() == kind
}

var errPage = errors.New("a page does not hold the values that it declares")

// flatReader is the fast path for a column that is not nested and needs no conversion. It reads a page's values as
// slices, which is several times faster than reading them one by one as parquet.Value. See BenchmarkReader.
type flatReader struct {
	*leafReader
	// present has a byte for each unread row of the page: 1 if the row has a value, and 0 if it is null.
	present []byte
	// ones is a reusable slice of ones. It serves as present for a NOT NULL column, whose pages have no definition
	// levels, which are Parquet's record of nulls.
	ones []byte
	// numbers holds the page's values that are not null. For a column of strings, it holds each string's index in the
	// field offsets. It has one extra element at the end, because fill reads the next element even for a null.
	numbers []int64
	// at is the index in numbers of the next value.
	at int
	// entries holds the values of a numeric dictionary.
	entries []int64
	// text holds the strings of the page, or of its dictionary. String i is text[offsets[i]:offsets[i+1]].
	text    []byte
	offsets []uint32
}

// fill stores the values of the next rows in cells[0], cells[stride] and so on.
//
// The inner loops use arithmetic on the present flag in place of a branch, which the CPU would often mispredict.
func (f *flatReader) fill(cells []value.Value, stride, rows int) {
	for row := 0; row < rows; {
		if len(f.present) == 0 {
			if err := f.openNextPage(); err != nil {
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
				cell.N = f.numbers[at] & -int64(has) // The mask is all ones for a value, and zero for a null.
				cell.Valid = has != 0
				at += int(has)
			}
		}
		f.present = f.present[len(present):]
		f.at = at
		row += len(present)
	}
}

// openNextPage reads the next page into f.present and f.numbers.
func (f *flatReader) openNextPage() error {
	if !f.nextPage() {
		return io.ErrUnexpectedEOF
	}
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
	nulls := bytes.Count(f.present, []byte{0})
	if err != nil || len(f.numbers) < count || nulls+count != len(f.present) {
		return errPage
	}
	f.numbers = append(f.numbers[:count], 0)
	if len(f.offsets) == 0 {
		f.offsets = []uint32{0}
	}
	return nil
}

// lookUp fills f.numbers from a dictionary-encoded page, given the page's indexes and the dictionary's entries.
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
		}
		if f.form == asBytes {
			f.numbers = append(f.numbers, int64(index))
		} else {
			f.numbers = append(f.numbers, f.entries[index])
		}
	}
	return nil
}

// appendNumbers appends numeric values as value.Value holds them in its field N: an integer as it is, and a DOUBLE as
// its bits.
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
