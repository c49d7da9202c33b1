package datafile

import (
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// batchRows is how many rows are read at once, column by column.
const batchRows = 32

// Reader reads the rows of a key table's file in order.
type Reader struct {
	columns *Columns
	// cells is a batch of rows in the file's layout, each of a width. Row is a view of one.
	cells    []value.Value
	width    int
	row      value.Row
	position int64
	err      error
}

// NewReader reads a file that was written with one list of columns as rows of another. Columns are matched by id. Only
// the wanted ones are filled; nil wants all, and the hidden state too. Closing the Reader closes the file.
func NewReader(file storage.File, location string, written, columns []schema.Field, wanted []bool) (*Reader, error) {
	c, err := OpenColumns(file, location, 0)
	if err != nil {
		return nil, err
	}
	fields := fileFields(columns)
	writtenFields := schema.Fields(fileFields(written))
	r := &Reader{columns: c, width: len(fields), position: -1}
	r.cells = make([]value.Value, r.width*int(min(batchRows, c.Rows())))
	for at := range fields {
		f := &fields[at]
		if column := at - valuesAt; wanted != nil && column >= 0 && (column == len(columns) || !wanted[column]) {
			continue
		}
		if old := writtenFields.IndexOfID(f.ID); old >= 0 && (f.Name != StateColumn || c.Has(f.Name)) {
			if err := c.Want(&writtenFields[old], f, at); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

// Next moves to the next row. When it returns false, Err says whether the file ended.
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
	r.row = value.Row{Values: cells[valuesAt : r.width-1], Hidden: cells[r.width-1].S, Sequence: cells[sequenceAt].N, Kind: value.Kind(cells[kindAt].N)}
	return r.err == nil
}

// Row returns the current row, which is good until Next and must not be changed.
func (r *Reader) Row() *value.Row { return &r.row }

// Position returns the number of the current row, from 0.
func (r *Reader) Position() uint32 { return uint32(r.position) }

// Err returns what stopped Next, or nil at the end of the file.
func (r *Reader) Err() error { return r.err }

// Close releases the file.
func (r *Reader) Close() error { return r.columns.Close() }
