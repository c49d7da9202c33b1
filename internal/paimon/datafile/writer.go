package datafile

import (
	"io"
	"math"

	"github.com/parquet-go/parquet-go"

	"merger/internal/value"
	"merger/schema"
)

const (
	// batchCells sizes the rows that are turned into columns at a time, so that they stay in the CPU's cache.
	batchCells   = 8192
	batchRowsMin = 32
	batchTextMax = 1 << 20

	pageBytesMax       = 64 << 10
	pageBytesMin       = 4 << 10
	dictionaryBytesMax = 256 << 10
)

// Options tune a Writer.
type Options struct {
	Compression string
	// RowGroupBytes is how much compressed data waits in memory.
	RowGroupBytes int64
}

// Summary describes a finished file.
type Summary struct {
	Size                     int64
	MinSequence, MaxSequence int64
	First, Last              []value.Value
	// Bounds has an entry per table column.
	Bounds []Bounds
}

// Writer writes one file.
type Writer struct {
	out     countingWriter
	fields  []schema.Field
	options Options
	// file is made when the first batch is full, since that shows which columns repeat their values.
	file *parquet.Writer

	// batch holds the waiting rows column by column, batchRows to a column, and text their strings.
	batch     []value.Value
	batchRows int
	waiting   int
	text      []byte
	leaves    [][]parquet.Value

	rows         int64
	size         int64
	rowGroupFrom int64
	summary      Summary
	// unordered marks the columns that hold a NaN, which Parquet's bounds leave out.
	unordered []bool
}

// NewWriter returns a Writer of rows with the given columns.
func NewWriter(out io.Writer, columns []schema.Field, options Options) *Writer {
	fields := fileFields(columns)
	w := &Writer{
		out: countingWriter{out: out}, fields: fields, options: options,
		batchRows: max(batchRowsMin, batchCells/len(fields)), unordered: make([]bool, len(fields)),
		summary: Summary{MinSequence: math.MaxInt64},
	}
	w.batch = make([]value.Value, w.batchRows*len(fields))
	return w
}

// Rows returns the number of rows written.
func (w *Writer) Rows() int64 { return w.rows }

// Size estimates the file's size so far.
func (w *Writer) Size() int64 { return w.size }

// Write adds a row, and keeps nothing that points into it. A null in a NOT NULL column is stored as zero.
func (w *Writer) Write(row *value.Row) error {
	if w.waiting == w.batchRows || len(w.text) > batchTextMax {
		if err := w.writeBatch(); err != nil {
			return err
		}
	}
	if w.rows == 0 {
		w.summary.First = value.CloneAll(row.Values)
	}
	w.summary.MinSequence = min(w.summary.MinSequence, row.Sequence)
	w.summary.MaxSequence = max(w.summary.MaxSequence, row.Sequence)

	batch, stride := w.batch[w.waiting:], w.batchRows
	batch[sequenceAt*stride], batch[kindAt*stride] = value.Int(row.Sequence), value.Int(int64(row.Kind))
	at := valuesAt * stride
	for _, v := range row.Values {
		if v.S != "" {
			v.S = w.keep(v.S)
		}
		batch[at] = v
		at += stride
	}
	batch[at] = value.Value{S: w.keep(row.Hidden), Valid: row.Hidden != ""}
	w.waiting++
	w.rows++
	return nil
}

func (w *Writer) keep(s string) string {
	w.text = append(w.text, s...)
	return value.View(w.text[len(w.text)-len(s):])
}

func (w *Writer) column(i int) []value.Value { return w.batch[i*w.batchRows:][:w.waiting] }

func (w *Writer) open() {
	dictionary := make([]bool, len(w.fields))
	for i := range w.fields {
		dictionary[i] = w.fields[i].Type.Kind.IsText() && repeats(w.column(i))
	}
	pageBytes := int(w.options.RowGroupBytes) / 4 / len(w.fields)
	w.file = parquet.NewWriter(&w.out, fileSchema(w.fields, dictionary),
		parquet.Compression(codecs[w.options.Compression]),
		parquet.DataPageVersion(1),
		parquet.DataPageStatistics(false),
		parquet.PageBufferSize(min(pageBytesMax, max(pageBytesMin, pageBytes))),
		parquet.DictionaryMaxBytes(dictionaryBytesMax),
		parquet.WriteBufferSize(256<<10),
		parquet.SkipPageBounds(StateColumn),
	)
}

// repeats reports whether a sample of texts has so few distinct ones that a dictionary pays.
func repeats(sample []value.Value) bool {
	distinct, present := map[string]bool{}, 0
	for _, v := range sample {
		if v.Valid {
			distinct[v.S] = true
			present++
		}
	}
	return len(distinct)*2 < present
}

func (w *Writer) writeBatch() error {
	if w.file == nil {
		w.open()
	}
	writers := w.file.ColumnWriters()
	for i := range w.fields {
		for _, leaf := range w.toLeaves(i) {
			if _, err := writers[0].WriteRowValues(leaf); err != nil {
				return err
			}
			writers = writers[1:]
		}
	}
	w.waiting, w.text = 0, w.text[:0]
	if w.size = w.file.Size(); w.size-w.rowGroupFrom < w.options.RowGroupBytes {
		return nil
	}
	err := w.file.Flush()
	w.rowGroupFrom = w.file.Size()
	return err
}

// toLeaves converts the waiting values of a column.
func (w *Writer) toLeaves(column int) [][]parquet.Value {
	t, values := &w.fields[column].Type, w.column(column)
	count := leafCount(t)
	for len(w.leaves) < count {
		w.leaves = append(w.leaves, make([]parquet.Value, 0, w.batchRows))
	}
	leaves := w.leaves[:count]
	if t.Kind.IsNested() {
		for i := range leaves {
			leaves[i] = leaves[i][:0]
		}
		for _, v := range values {
			shred(leaves, t, t.NotNull, v, 0, levels{})
		}
		return leaves
	}
	leaves[0] = leaves[0][:len(values)]
	convertColumn(leaves[0], t, values)
	if t.Kind.IsFloat() {
		for i := range values {
			w.unordered[column] = w.unordered[column] || math.IsNaN(values[i].Float())
		}
	}
	return leaves
}

func convertColumn(out []parquet.Value, t *schema.Type, values []value.Value) {
	form, definition := formOf(t), 1
	if t.NotNull {
		definition = 0
	}
	for i := range values {
		if v := &values[i]; v.Valid || t.NotNull {
			out[i] = toParquet(form, t, *v).Level(0, definition, 0)
		} else {
			out[i] = parquet.Value{}
		}
	}
}

// Close finishes a file that has at least one row.
func (w *Writer) Close() (*Summary, error) {
	columns := len(w.fields) - valuesAt - 1
	for i := range columns {
		w.summary.Last = append(w.summary.Last, w.column(valuesAt + i)[w.waiting-1].Clone())
	}
	if err := w.writeBatch(); err != nil {
		return nil, err
	}
	if err := w.file.Close(); err != nil {
		return nil, err
	}
	w.summary.Size = w.out.written
	w.summary.Bounds = footerBounds(w.file.File(), w.fields, w.unordered)[valuesAt:][:columns]
	return &w.summary, nil
}

type countingWriter struct {
	out     io.Writer
	written int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	c.written += int64(n)
	return n, err
}
