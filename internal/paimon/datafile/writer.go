package datafile

import (
	"bufio"
	"io"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"merger/internal/value"
	"merger/schema"
)

// A page ends at the same row in every column: after so many rows, or once their strings are this large.
const (
	pageRowsMin = 256
	pageRowsMax = 8192
	pageTextMax = 4 << 20
)

// Options tune a Writer.
type Options struct {
	Compression string
	// RowGroupBytes is how much compressed data waits in memory.
	RowGroupBytes int64
	// Key lists the columns whose first and last values are wanted.
	Key []int
	// Bare leaves out the columns that a key table adds. Rows then go to WriteValues.
	Bare bool
	// Shared has a key table's file suit Iceberg's readers too.
	Shared bool
}

// Summary describes a finished file.
type Summary struct {
	Size                     int64
	MinSequence, MaxSequence int64
	// First and Last are rows that have only their key.
	First, Last []value.Value
	// Bounds has an entry per table column.
	Bounds []Bounds
}

// Writer writes one file. It fills pages itself, and leaves schema, levels, codecs and Thrift to parquet-go, whose own
// column writers take more than twice as long (BenchmarkWriter).
type Writer struct {
	out     countingWriter
	fields  []schema.Field
	options Options
	// columns holds the leaves of each field, and leaves all of them in order.
	columns [][]leaf
	// The table's own columns are so many fields, from this one on.
	valuesAt, width int
	// twinned lists the columns that the fields after those repeat.
	twinned []int
	leaves  []leaf
	pages   pageEncoder

	rows, rowGroupRows  int64
	pageRows, pageLimit int
	pageText            int
	// waitingBytes is the size of the finished pages of the open row group.
	waitingBytes int64
	rowGroups    []format.RowGroup
	indexes      []pageIndex

	summary Summary
	lastKey []byte
}

// NewWriter returns a Writer of rows with the given columns.
func NewWriter(out io.Writer, columns []schema.Field, options Options) *Writer {
	fields := fileFields(columns)
	first := valuesAt
	var twinned []int
	if options.Bare {
		fields = columns
		first = 0
	} else if options.Shared {
		fields, twinned = share(columns)
		fields = fileFields(fields)
	}
	w := &Writer{
		out: countingWriter{out: bufio.NewWriterSize(out, 256<<10)}, fields: fields, options: options, valuesAt: first, width: len(columns), twinned: twinned,
		pages:   pageEncoder{codec: codecs[options.Compression], triesDeltas: options.Bare},
		summary: Summary{MinSequence: math.MaxInt64, Last: make([]value.Value, len(columns))},
	}
	for i := range fields {
		w.leaves = appendLeaves(w.leaves, &fields[i].Type, fields[i].Type.NotNull, levels{})
	}
	rest := w.leaves
	for i := range fields {
		count := leafCount(&fields[i].Type)
		w.columns = append(w.columns, rest[:count])
		rest = rest[count:]
		w.columns[i][0].bounded = !fields[i].Type.Kind.IsNested() && formOf(&fields[i].Type) != asInt96 && i < first+len(columns)
		w.columns[i][0].unstated = options.Shared && isInMillis(fields[i].Type)
	}
	const cellBytes, shareOfRowGroup = 16, 4
	w.pageLimit = min(pageRowsMax, max(pageRowsMin, int(options.RowGroupBytes)/shareOfRowGroup/cellBytes/len(w.leaves)))
	w.out.write([]byte(magic))
	return w
}

// Rows returns the number of rows written.
func (w *Writer) Rows() int64 { return w.rows }

// Size returns the size of the finished pages.
func (w *Writer) Size() int64 { return w.out.written + w.waitingBytes }

// Write adds a row, and keeps nothing that points into it. A null in a NOT NULL column is stored as zero.
func (w *Writer) Write(row *value.Row) error {
	w.summary.MinSequence = min(w.summary.MinSequence, row.Sequence)
	w.summary.MaxSequence = max(w.summary.MaxSequence, row.Sequence)
	w.keepKey(row.Values)

	w.leaves[sequenceAt].add(value.Int(row.Sequence))
	w.leaves[kindAt].add(value.Int(int64(row.Kind)))
	if state := &w.leaves[len(w.leaves)-1]; row.Hidden == "" {
		state.definitions = append(state.definitions, 0)
	} else {
		state.add(value.Text(row.Hidden))
		w.pageText += len(row.Hidden)
	}
	w.writeTwins(row.Values)
	return w.WriteValues(row.Values)
}

// WriteValues is Write for a bare file.
func (w *Writer) WriteValues(values []value.Value) error {
	columns := w.columns[w.valuesAt:][:len(values)]
	for i := range values {
		v, l := &values[i], &columns[i][0]
		w.pageText += len(v.S)
		// The first two cases are most of all cells.
		switch {
		case l.quick && v.Valid:
			l.definitions = append(l.definitions, 1)
			l.numbers = append(l.numbers, v.N)
		case l.nested:
			t := &w.fields[w.valuesAt+i].Type
			shred(columns[i], t, t.NotNull, *v, 0, levels{})
		case !v.Valid && l.at.definition > 0:
			l.definitions = append(l.definitions, 0)
		default:
			l.add(*v)
		}
	}
	w.rows++
	w.pageRows++
	if w.pageRows < w.pageLimit && w.pageText < pageTextMax {
		return nil
	}
	if err := w.endPage(); err != nil || w.waitingBytes < w.options.RowGroupBytes {
		return err
	}
	return w.endRowGroup()
}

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

func (w *Writer) endPage() error {
	for i := 0; i < len(w.leaves) && w.pageRows > 0; i++ {
		size, err := w.leaves[i].endPage(&w.pages, w.rowGroupRows)
		if err != nil {
			return err
		}
		w.waitingBytes += int64(size)
	}
	w.rowGroupRows += int64(w.pageRows)
	w.pageRows = 0
	w.pageText = 0
	return nil
}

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
	w.waitingBytes = 0
	return w.out.err
}

// Close finishes a file that has at least one row.
func (w *Writer) Close() (*Summary, error) {
	for _, step := range []func() error{w.endPage, w.endRowGroup, w.writeFooter, w.out.out.Flush} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	w.summary.Size = w.out.written
	for _, column := range w.columns[w.valuesAt:][:w.width] {
		w.summary.Bounds = append(w.summary.Bounds, column[0].known(column[0].file))
	}
	return &w.summary, nil
}

// countingWriter keeps its first error.
type countingWriter struct {
	out     *bufio.Writer
	written int64
	err     error
}

func (c *countingWriter) write(p []byte) {
	_, c.err = c.out.Write(p)
	c.written += int64(len(p))
}
