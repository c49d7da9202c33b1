package decode

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"merger/internal/value"
	"merger/schema"
)

// A job works on records, which are byte strings, and may store a bad one as a dead letter. So each change of a Paimon
// table that a job reads is encoded as a record:
//
//	a hash of the table's column names and types (4 bytes)   value.Kind, or truncateKind (1 byte)   the row's cells
//
// The cells carry no names, so the hash makes a replay fail if the columns have changed meanwhile.

const truncateKind = 0xff

var errTableColumnsChanged = errors.New("the columns of the table that is read have changed since the row was set " +
	"aside, so it cannot be replayed; change the row in that table, and DELETE the dead letter")

// TableRows encodes the changes of a table as records.
type TableRows struct{ typeHash string }

// NewTableRows returns the encoder for a table with some columns.
func NewTableRows(fields schema.Fields) TableRows {
	rowType := schema.Type{Kind: schema.Row, Fields: fields}
	return TableRows{string(binary.LittleEndian.AppendUint32(nil, uint32(xxhash.Sum64String(rowType.String()))))}
}

// AppendChange appends the record of an insert, an upsert, or the delete of a key.
func (t TableRows) AppendChange(dst []byte, kind value.Kind, row []value.Value) []byte {
	return value.AppendCells(append(append(dst, t.typeHash...), byte(kind)), row)
}

// AppendTruncate appends the record that removes all earlier rows.
func (t TableRows) AppendTruncate(dst []byte) []byte {
	return append(append(dst, t.typeHash...), truncateKind)
}

// NewTableFormat returns the format of the records that TableRows makes.
func NewTableFormat(fields schema.Fields) *Format {
	rows := NewTableRows(fields)
	return &Format{
		Name:   "rows",
		Binary: true,
		NewDecoder: func(Hooks) Decoder {
			return &tableDecoder{TableRows: rows, row: make([]value.Value, len(fields))}
		},
	}
}

type tableDecoder struct {
	TableRows
	row    []value.Value
	change Change
}

func (d *tableDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) <= typeHashBytes || string(message[:typeHashBytes]) != d.typeHash {
		return errTableColumnsChanged
	}
	if !value.DecodeCells(message[typeHashBytes+1:], d.row) {
		return errTableColumnsChanged
	}
	switch kind := value.Kind(message[typeHashBytes]); kind {
	case value.Insert, value.UpdateAfter, value.Delete:
		d.change = Change{Kind: kind, Row: d.row, KeyOnly: kind == value.Delete}
	case truncateKind:
		d.change = Change{Kind: value.Delete, Row: d.row, Truncates: true}
	default:
		return errTableColumnsChanged
	}
	return emit(&d.change)
}
