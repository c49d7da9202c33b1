package accumulate

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged says that a stored group cannot be read, or that it lacks a row that is taken back.
var ErrDamaged = errors.New("a stored group is damaged")

// decoder reads numbers and byte strings. After the first one that is damaged, it gives zeros.
type decoder struct {
	rest      []byte
	isDamaged bool
}

func (d *decoder) fail() {
	d.rest = nil
	d.isDamaged = true
}

func (d *decoder) varint() int64 {
	n, length := binary.Varint(d.rest)
	if length <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[length:]
	return n
}

// sized reads what appendSized has appended.
func (d *decoder) sized() []byte {
	size, length := binary.Uvarint(d.rest)
	if length <= 0 || size > uint64(len(d.rest)-length) {
		d.fail()
		return nil
	}
	sized := d.rest[length:][:size]
	d.rest = d.rest[length+int(size):]
	return sized
}

// appendSized appends a length as a uvarint, and then that many bytes.
func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}
