package datafile

import (
	"io"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"merger/internal/value"
	"merger/schema"
)

// A Parquet file consists of row groups. A row group has one column chunk for each leaf, which is a column of values
// that are not nested, and a chunk consists of pages. A page or a row group is open while it still collects values.
//
// A primary-key table's file also has three system columns: each row's sequence number, its kind (insert, update or
// delete), and its hidden merge state, which is what merger must remember to merge later updates into the row.

// All columns end their pages at the same row.
const (
	// pageRowsMin and pageRowsMax bound the number of rows in a full page. A file with more columns gets shorter pages.
	pageRowsMin = 256
	pageRowsMax = 8192
	// pageTextMax ends the pages early, once the strings in all open pages together have this many bytes.
	pageTextMax = 4 << 20
)

// Options configures a Writer.
type Options struct {
	// Compression is a value of the table option 'file.compression'.
	Compression string
	// RowGroupBytes is the compressed size at which a row group ends. The Writer holds the row group in memory until
	// then.
	RowGroupBytes int64
	// Key holds the positions of the columns to report in Summary.First and Summary.Last.
	Key []int
	// ValuesOnly leaves out the system columns of a primary-key table. Rows must then be added with WriteValues.
	ValuesOnly bool
	// IcebergCompatible writes a primary-key table's file so that readers of Apache Iceberg, another table format, can
	// read it too.
	IcebergCompatible bool
}

// Summary describes a finished file.
type Summary struct {
	Size                     int64
	MinSequence, MaxSequence int64
	// First and Last are the first and the last row, with only the columns in Options.Key set.
	First, Last []value.Value
	// Bounds holds the statistics of each of the table's columns.
	Bounds []Bounds
}

// Writer writes one Parquet file.
//
// It builds the pages itself, because parquet-go's column writers take more than twice as long. See BenchmarkWriter. It
// uses parquet-go for the schema, the encodings, the compression codecs and Thrift.
type Writer struct {
	out countingWriter
	// fields holds all top-level columns of the file, including the system columns.
	fields  []schema.Field
	options Options
	// leaves holds the leaves of all fields, in order.
	leaves []leaf
	// columns holds, for each field, its part of leaves.
	columns [][]leaf
	// valuesAt is the position in fields of the table's first column.
	valuesAt int
	// width is the number of the table's columns.
	width int
	// copiedForIceberg holds the positions of the table's columns that are written a second time, because Iceberg needs
	// a TIME in another unit than Paimon.
	copiedForIceberg []int
	pages            pageEncoder

	rows int64
	// rowGroupRows counts the rows in the finished pages of the open row group.
	rowGroupRows int64
	// rowGroupBytes is the size of those pages.
	rowGroupBytes int64
	// pageRows counts the rows in the open pages.
	pageRows int
	// pageRowsLimit is the value of pageRows at which the pages end.
	pageRowsLimit int
	// pageText counts the bytes of the strings in the open pages.
	pageText int

	// rowGroups holds the metadata of the finished row groups.
	rowGroups []format.RowGroup
	// indexes holds the page index of each finished column chunk.
	indexes []pageIndex

	summary Summary
	// lastKey holds the bytes of the strings in summary.Last.
	lastKey []byte
}

// NewWriter returns a Writer of rows with the given columns.
func NewWriter(out io.Writer, columns []schema.Field, options Options) *Writer {
	w := &Writer{
		out:     countingWriter{out: out},
		options: options,
		width:   len(columns),
		pages:   pageEncoder{codec: codecs[options.Compression], triesDeltas: options.ValuesOnly},
		summary: Summary{MinSequence: math.MaxInt64, Last: make([]value.Value, len(columns))},
	}
	if options.ValuesOnly {
		w.fields = columns
	} else {
		if options.IcebergCompatible {
			columns, w.copiedForIceberg = icebergColumns(columns)
		}
		w.fields = fileFields(columns)
		w.valuesAt = valuesAt
	}
	w.createLeaves()

	// The open pages may take about a quarter of the row group's memory.
	const cellBytes = 16
	pageRows := int(options.RowGroupBytes) / 4 / cellBytes / len(w.leaves)
	w.pageRowsLimit = min(pageRowsMax, max(pageRowsMin, pageRows))
	w.out.write([]byte(magic))
	return w
}

// createLeaves fills w.leaves and w.columns.
func (w *Writer) createLeaves() {
	for i := range w.fields {
		w.leaves = appendLeaves(w.leaves, &w.fields[i].Type, w.fields[i].Type.NotNull, levels{})
	}
	rest := w.leaves
	for i := range w.fields {
		t := &w.fields[i].Type
		count := leafCount(t)
		w.columns = append(w.columns, rest[:count])
		rest = rest[count:]

		// Some columns get no minimum and maximum. Parquet defines no order for its type INT96, and no reader filters
		// by the copies for Iceberg or by the hidden merge state.
		isOrdered := !t.Kind.IsNested() && formOf(t) != asInt96
		w.columns[i][0].hasBounds = isOrdered && i < w.valuesAt+w.width
		w.columns[i][0].omitsChunkBounds = w.options.IcebergCompatible && isMillisTimestamp(*t)
	}
}

// Rows returns the number of rows written.
func (w *Writer) Rows() int64 { return w.rows }

// Size returns the size of the file so far, not counting the open pages.
func (w *Writer) Size() int64 { return w.out.written + w.rowGroupBytes }

// Write adds a row of a primary-key table. It copies what it needs, so the caller may reuse the row. A null in a NOT
// NULL column is stored as the type's zero value.
func (w *Writer) Write(row *value.Row) error {
	w.summary.MinSequence = min(w.summary.MinSequence, row.Sequence)
	w.summary.MaxSequence = max(w.summary.MaxSequence, row.Sequence)
	w.keepKey(row.Values)

	w.leaves[sequenceAt].add(value.Int(row.Sequence))
	w.leaves[kindAt].add(value.Int(int64(row.Kind)))
	state := &w.leaves[len(w.leaves)-1]
	if row.Hidden == "" {
		state.definitions = append(state.definitions, 0)
	} else {
		state.add(value.Text(row.Hidden))
		w.pageText += len(row.Hidden)
	}
	w.writeIcebergCopies(row.Values)
	return w.WriteValues(row.Values)
}

// WriteValues adds a row to a file that has Options.ValuesOnly.
func (w *Writer) WriteValues(values []value.Value) error {
	columns := w.columns[w.valuesAt:][:len(values)]
	for i := range values {
		v := &values[i]
		l := &columns[i][0]
		w.pageText += len(v.S)
		switch {
		case l.isPlainNumber && v.Valid:
			// This is leaf.add, inlined for the most common kind of value.
			l.definitions = append(l.definitions, 1)
			l.numbers = append(l.numbers, v.N)
		case l.isNested:
			t := &w.fields[w.valuesAt+i].Type
			shred(columns[i], t, t.NotNull, *v, 0, levels{})
		case !v.Valid && l.maxLevels.definition > 0:
			l.definitions = append(l.definitions, 0)
		default:
			l.add(*v)
		}
	}
	w.rows++
	w.pageRows++
	if w.pageRows < w.pageRowsLimit && w.pageText < pageTextMax {
		return nil
	}
	if err := w.endPage(); err != nil {
		return err
	}
	if w.rowGroupBytes < w.options.RowGroupBytes {
		return nil
	}
	return w.endRowGroup()
}

// keepKey copies a row's key to summary.Last, and for the first row also to summary.First.
func (w *Writer) keepKey(row []value.Value) {
	w.lastKey = w.lastKey[:0]
	for _, column := range w.options.Key {
		v := row[column]
		w.lastKey = append(w.lastKey, v.S...)
		v.S = value.View(w.lastKey[len(w.lastKey)-len(v.S):])
		w.summary.Last[column] = v
	}
	if w.rows == 0 {
		w.summary.First = value.CloneAll(w.summary.Last)
	}
}

// endPage ends the open page of every leaf.
func (w *Writer) endPage() error {
	if w.pageRows == 0 {
		return nil
	}
	for i := range w.leaves {
		size, err := w.leaves[i].endPage(&w.pages, w.rowGroupRows)
		if err != nil {
			return err
		}
		w.rowGroupBytes += int64(size)
	}
	w.rowGroupRows += int64(w.pageRows)
	w.pageRows = 0
	w.pageText = 0
	return nil
}

// endRowGroup writes the finished pages of every leaf as one row group.
func (w *Writer) endRowGroup() error {
	if w.rowGroupRows == 0 {
		return nil
	}
	group := format.RowGroup{NumRows: w.rowGroupRows, FileOffset: w.out.written, Ordinal: int16(len(w.rowGroups))}
	for i := range w.leaves {
		chunk, index, err := w.leaves[i].endChunk(&w.pages, &w.out)
		if err != nil {
			return err
		}
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: chunk})
		w.indexes = append(w.indexes, index)
		group.TotalByteSize += chunk.TotalUncompressedSize
		group.TotalCompressedSize += chunk.TotalCompressedSize
	}
	w.rowGroups = append(w.rowGroups, group)
	w.rowGroupRows = 0
	w.rowGroupBytes = 0
	return w.out.err
}

// Close finishes the file, which must have at least one row. It does not close the underlying writer.
func (w *Writer) Close() (*Summary, error) {
	w.pages.isSinglePageFile = int64(w.pageRows) == w.rows
	for _, step := range []func() error{w.endPage, w.endRowGroup, w.writeFooter, w.out.flush} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	w.summary.Size = w.out.written
	for _, column := range w.columns[w.valuesAt:][:w.width] {
		w.summary.Bounds = append(w.summary.Bounds, column[0].reliableBounds())
	}
	return &w.summary, nil
}
