package keyless

import (
	"bytes"
	"context"
	"slices"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// Reader is the kind.Reader of a table without a primary key.
type Reader struct{ view *View }

// NewReader returns a reader of one state of a table.
func NewReader(ctx context.Context, table *paimon.Table, state *paimon.State) (*Reader, error) {
	view, err := Load(ctx, table, state)
	return &Reader{view}, err
}

// Width implements kind.Reader. A row ends with _ROW_ID and _SEQUENCE_NUMBER.
func (r *Reader) Width() int { return r.view.Width() }

// Scan implements kind.Reader.
func (r *Reader) Scan(ctx context.Context, wanted []bool, filter *expr.Expr, visit func([]value.Value) error) error {
	return r.view.Scan(ctx, r.view.ranges, wanted, filter, visit)
}

// Find implements kind.Reader. It scans the key columns of the key's partition, and then reads the one row whole.
func (r *Reader) Find(ctx context.Context, key kind.Key) ([]value.Value, error) {
	for _, rowRange := range r.view.ranges {
		if rowRange.Bucket != key.Bucket {
			continue
		}
		rowID, err := r.findRowID(ctx, rowRange, key)
		if err != nil {
			return nil, err
		}
		if rowID >= 0 {
			return r.readRow(ctx, rowRange, rowID)
		}
	}
	return nil, nil
}

// findRowID returns the id of a key's row within a row range (some consecutive row ids), or -1 if the row is not there
// or is deleted.
func (r *Reader) findRowID(ctx context.Context, rowRange *dataevolution.RowRange, key kind.Key) (int64, error) {
	fields := r.view.fields()
	rowIDColumn := len(fields)
	wanted := make([]bool, r.Width())
	wanted[rowIDColumn] = true
	for _, column := range key.Columns {
		wanted[column] = true
	}
	rowID := int64(-1)
	var rowKey []byte
	err := r.view.Scan(ctx, []*dataevolution.RowRange{rowRange}, wanted, nil, func(row []value.Value) error {
		rowKey = value.AppendKey(rowKey[:0], fields, key.Columns, row)
		if bytes.Equal(rowKey, key.Bytes) {
			rowID = row[rowIDColumn].N
		}
		return nil
	})
	return rowID, err
}

func (r *Reader) readRow(ctx context.Context, rowRange *dataevolution.RowRange, rowID int64) ([]value.Value, error) {
	var found []value.Value
	allColumns := request{wanted: slices.Repeat([]bool{true}, r.Width())}
	oneRow := dataevolution.Range{First: rowID, End: rowID + 1}
	err := r.view.read(ctx, rowRange, oneRow, allColumns, eachVisible(func(row []value.Value) error {
		found = value.CloneAll(row[:len(r.view.fields())])
		return nil
	}))
	return found, err
}
