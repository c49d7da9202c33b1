package paimon

import (
	"encoding/binary"
	"errors"
	"math"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// BinaryRow is Paimon's encoding of a row, used for keys, partitions and statistics in manifests, the files that list a
// table's data files. It has three parts:
//
//	header         one byte of row kind and a bitmap of the null fields, padded to a multiple of 8 bytes
//	slots          8 bytes for each field: the value itself, or its offset and length in the variable part
//	variable part  the values that do not fit in a slot, each padded to a multiple of 8 bytes
//
// Paimon hashes and compares these bytes, so even the padding must be exactly as Paimon's Java library writes it.
const (
	slotBytes = 8
	// inlineMax is the length of the longest string that fits in a slot. The slot's last byte then holds the length.
	inlineMax = 7
	// inlineFlag is set in the last byte of a slot that holds a string itself.
	inlineFlag = 0x80
	// nullBitsAt is the bit at which the header's null bitmap starts.
	nullBitsAt = 8
	// fieldCountBytes is the size of the field count that precedes a BinaryRow in a manifest.
	fieldCountBytes = 4
)

func headerBytes(fieldCount int) int { return (fieldCount + 63 + nullBitsAt) / 64 * 8 }

// appendBinaryRow appends the given columns of a row as a BinaryRow. A column of a nested type must be null.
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
			// The slot holds v.N as it is.
		case len(v.S) <= inlineMax:
			var inline [slotBytes]byte
			copy(inline[:], v.S)
			inline[inlineMax] = inlineFlag | byte(len(v.S))
			slot = binary.LittleEndian.Uint64(inline[:])
		default:
			slot = offset | uint64(len(v.S))
			padding := -len(v.S) & 7
			dst = append(dst, v.S...)
			dst = append(dst, make([]byte, padding)...)
		}
		binary.LittleEndian.PutUint64(dst[start+header+slotBytes*i:], slot)
	}
	return dst
}

// appendCountedRow appends the number of columns and then a BinaryRow, which is how manifests store a row.
func appendCountedRow(dst []byte, fields schema.Fields, columns []int, row []value.Value) []byte {
	return appendBinaryRow(binary.BigEndian.AppendUint32(dst, uint32(len(columns))), fields, columns, row)
}

var errBinaryRow = errors.New("a manifest holds a row that does not fit the table's columns")

// readCountedRow decodes what appendCountedRow wrote. The result has a value for every field, which is null for the
// fields that are not in columns.
func readCountedRow(data []byte, fields schema.Fields, columns []int) ([]value.Value, error) {
	header := headerBytes(len(columns))
	if len(data) < fieldCountBytes+header+slotBytes*len(columns) {
		return nil, errBinaryRow
	}
	data = data[fieldCountBytes:]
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

// readSlot decodes a field that is not null from its slot in the row data. It returns NULL if the slot points outside
// the row, which means that the row is damaged.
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
