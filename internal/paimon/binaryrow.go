package paimon

import (
	"encoding/binary"
	"errors"
	"math"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// A BinaryRow is a null bitmap, one 8-byte slot per field and a variable part. Java hashes and compares the bytes, so
// they must be exact.
const (
	slotBytes   = 8
	inlineMax   = 7
	inlineFlag  = 0x80
	nullBitsAt  = 8
	arityPrefix = 4
)

func headerBytes(arity int) int { return (arity + 63 + nullBitsAt) / 64 * 8 }

// appendBinaryRow appends the given columns of a row. Nested values must be null.
func appendBinaryRow(dst []byte, fields schema.Fields, columns []int, row []value.Value) []byte {
	start := len(dst)
	header := headerBytes(len(columns))
	dst = append(dst, make([]byte, header+slotBytes*len(columns))...)
	for i, column := range columns {
		t := &fields[column].Type
		v := row[column]
		slot := uint64(v.N)
		offset := uint64(len(dst)-start) << 32
		switch {
		case !v.Valid:
			dst[start+(i+nullBitsAt)/8] |= 1 << ((i + nullBitsAt) % 8)
		case t.Kind == schema.TinyInt:
			slot &= math.MaxUint8
		case t.Kind == schema.SmallInt:
			slot &= math.MaxUint16
		case t.Kind == schema.Int, t.Kind == schema.Date, t.Kind == schema.Time:
			slot &= math.MaxUint32
		case t.Kind == schema.Float:
			slot = uint64(math.Float32bits(float32(v.Float())))
		case t.Kind == schema.Decimal && t.Precision > value.SmallDigits:
			shortest := wire.TrimSign(v.AppendWide(nil))
			slot = offset | uint64(len(shortest))
			dst = append(append(dst, shortest...), make([]byte, value.WideBytes-len(shortest))...)
		case t.Kind.IsTimestamp() && t.Precision > 3:
			slot = offset | uint64(v.Nanos)
			dst = binary.LittleEndian.AppendUint64(dst, uint64(v.N))
		case !t.Kind.IsText() && !t.Kind.IsBytes():
		case len(v.S) <= inlineMax:
			var inline [slotBytes]byte
			copy(inline[:], v.S)
			inline[inlineMax] = inlineFlag | byte(len(v.S))
			slot = binary.LittleEndian.Uint64(inline[:])
		default:
			slot = offset | uint64(len(v.S))
			dst = append(append(dst, v.S...), make([]byte, -len(v.S)&7)...)
		}
		binary.LittleEndian.PutUint64(dst[start+header+slotBytes*i:], slot)
	}
	return dst
}

// appendCountedRow appends a BinaryRow as manifests hold it, after its field count.
func appendCountedRow(dst []byte, fields schema.Fields, columns []int, row []value.Value) []byte {
	return appendBinaryRow(binary.BigEndian.AppendUint32(dst, uint32(len(columns))), fields, columns, row)
}

var errBinaryRow = errors.New("a manifest holds a row that does not fit the table's columns")

// readCountedRow reverses appendCountedRow. The other columns of the result are null.
func readCountedRow(data []byte, fields schema.Fields, columns []int) ([]value.Value, error) {
	header := headerBytes(len(columns))
	if len(data) < arityPrefix+header+slotBytes*len(columns) {
		return nil, errBinaryRow
	}
	data = data[arityPrefix:]
	row := make([]value.Value, len(fields))
	for i, column := range columns {
		if data[(i+nullBitsAt)/8]&(1<<((i+nullBitsAt)%8)) != 0 {
			continue
		}
		row[column] = readSlot(data, data[header+slotBytes*i:][:slotBytes], &fields[column].Type)
		if !row[column].Valid {
			return nil, errBinaryRow
		}
	}
	return row, nil
}

// readSlot returns NULL if the slot points outside the row.
func readSlot(data, slot []byte, t *schema.Type) value.Value {
	n := binary.LittleEndian.Uint64(slot)
	variable := data[min(n>>32, uint64(len(data))):]
	length := int(uint32(n))
	text := t.Kind.IsText() || t.Kind.IsBytes()
	switch {
	case t.Kind.IsInteger():
		return value.Int(value.Wrap(int64(n), t.Kind))
	case t.Kind == schema.Date, t.Kind == schema.Time:
		return value.Int(int64(int32(n)))
	case t.Kind == schema.Float:
		return value.Float(float64(math.Float32frombits(uint32(n))))
	case t.Kind == schema.Decimal && t.Precision > value.SmallDigits:
		if length <= min(len(variable), value.WideBytes) {
			return value.FromWide(variable[:length])
		}
	case t.Kind.IsTimestamp() && t.Precision > 3:
		if len(variable) >= 8 {
			return value.Value{N: int64(binary.LittleEndian.Uint64(variable)), Nanos: int32(n), Valid: true}
		}
	case !text:
		return value.Int(int64(n))
	case slot[inlineMax]&inlineFlag != 0:
		return value.Text(string(slot[:slot[inlineMax]&inlineMax]))
	case length <= len(variable):
		return value.Text(string(variable[:length]))
	}
	return value.Value{}
}
