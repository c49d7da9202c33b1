package datafile

import (
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// batchRows is how many rows are read at once, column by column.
const batchRows = 32

// Reader reads the rows of a primary-key table's data file, in order.
type Reader struct {
	columns *Columns
	// cells holds the current batch of rows, one after the other. Each row includes the file's system columns: the
	// sequence number and the row kind at the start, and the hidden merge state at the end.
	cells []value.Value
	// width is the number of cells in each row.
	width int
	// row is the current row. It points into cells.
	row      value.Row
	position int64
	err      error
}

// NewReader opens a data file. The caller passes the table's columns from when the file was written, and its current
// columns. The two are matched by field id, and rows are returned with the current columns.
//
// The Reader fills only the columns for which wanted is true. If wanted is nil, it fills all columns, and also
// Row.Hidden, the hidden merge state: what merger must remember, beyond a row's values, to merge later updates into the
// row. An element of wanted after the last column asks for Row.Hidden too. Closing the Reader closes the file.
func NewReader(file storage.File, location string, written, columns []schema.Field, wanted []bool) (*Reader, error) {
	c, err := OpenColumns(file, location, 0)
	if err != nil {
		return nil, err
	}
	fields := fileFields(columns)
	writtenFields := schema.Fields(fileFields(written))
	r := &Reader{columns: c, width: len(fields), position: -1}
	r.cells = make([]value.Value, r.width*int(min(batchRows, c.Rows())))
	isWanted := func(at int) bool {
		column := at - valuesAt
		isSystemColumn := column < 0
		return wanted == nil || isSystemColumn || (column < len(wanted) && wanted[column])
	}
	for at := range fields {
		f := &fields[at]
		writtenAt := writtenFields.IndexOfID(f.ID)
		if !isWanted(at) || writtenAt < 0 {
			continue
		}
		if f.Name == StateColumn && !c.Has(StateColumn) {
			continue // Only merger writes this column, and another engine, such as Flink, wrote the file.
		}
		if err := c.Want(&writtenFields[writtenAt], f, at); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Next moves to the next row. It returns false at the end of the file, and after an error, which Err then returns.
func (r *Reader) Next() bool {
	rows := r.columns.Rows()
	if r.position+1 >= rows || r.err != nil {
		return false
	}
	r.position++
	if r.position%batchRows == 0 {
		r.err = r.columns.Fill(r.cells, r.width, int(min(batchRows, rows-r.position)))
	}
	cells := r.cells[int(r.position%batchRows)*r.width:][:r.width]
	r.row = value.Row{
		Values:   cells[valuesAt : r.width-1],
		Hidden:   cells[r.width-1].S,
		Sequence: cells[sequenceAt].N,
		Kind:     value.Kind(cells[kindAt].N),
	}
	return r.err == nil
}

// Row returns the current row. It is valid until the next call of Next, and must not be changed.
func (r *Reader) Row() *value.Row { return &r.row }

// Position returns the position of the current row in the file, counted from 0.
func (r *Reader) Position() uint32 { return uint32(r.position) }

// Err returns the error that stopped Next, or nil if Next reached the end of the file.
func (r *Reader) Err() error { return r.err }

// Close closes the file.
func (r *Reader) Close() error { return r.columns.Close() }
