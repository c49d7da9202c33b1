// Package wire holds the small encodings that Paimon's blob files, row sidecars and global indexes share.
package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/klauspost/compress/zstd"

	"merger/internal/value"
	"merger/schema"
)

// ErrDamaged says that bytes are not what their format allows.
var ErrDamaged = errors.New("its bytes do not follow its format")

// Cursor takes bytes apart. Past their end it returns zeros, and remembers that.
type Cursor struct {
	Rest   []byte
	Failed bool
}

// Take returns the next bytes, or nil.
func (c *Cursor) Take(n int64) (taken []byte) {
	c.Failed = c.Failed || n < 0 || n > int64(len(c.Rest))
	if !c.Failed {
		taken = c.Rest[:n:n]
		c.Rest = c.Rest[n:]
	}
	return taken
}

// TakeLast is Take from the end.
func (c *Cursor) TakeLast(n int64) *Cursor {
	tail := &Cursor{Rest: c.Rest}
	c.Rest = tail.Take(int64(len(c.Rest)) - n)
	c.Failed = c.Failed || tail.Failed
	tail.Failed = c.Failed
	return tail
}

// Int returns a signed little-endian number of some bytes.
func (c *Cursor) Int(size int64) int64 {
	var padded [8]byte
	copy(padded[:], c.Take(size))
	return int64(binary.LittleEndian.Uint64(padded[:])) << (64 - 8*size) >> (64 - 8*size)
}

// Uvarint returns a number that is not negative.
func (c *Cursor) Uvarint() int64 {
	n, size := binary.Uvarint(c.Rest)
	c.Failed = c.Failed || size <= 0 || n > math.MaxInt64
	if c.Failed {
		return 0
	}
	c.Rest = c.Rest[size:]
	return int64(n)
}

// Sized returns bytes that follow their length.
func (c *Cursor) Sized() []byte { return c.Take(c.Uvarint()) }

// Err returns ErrDamaged if the cursor has failed.
func (c *Cursor) Err() error {
	if c.Failed {
		return ErrDamaged
	}
	return nil
}

// AppendSized appends bytes after their length.
func AppendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendDeltas appends each number as its difference from the one before.
func AppendDeltas(dst []byte, numbers []int64) []byte {
	last := int64(0)
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n-last)
		last = n
	}
	return dst
}

// Deltas reverses AppendDeltas, for some bytes that the cursor has given.
func (c *Cursor) Deltas(data []byte) (numbers []int64) {
	for last := int64(0); len(data) > 0 && !c.Failed; numbers = append(numbers, last) {
		delta, size := binary.Varint(data)
		last += delta
		data = data[max(size, 0):]
		c.Failed = size <= 0
	}
	return numbers
}

var widths = map[schema.Kind]int64{
	schema.Boolean: 1, schema.TinyInt: 1, schema.SmallInt: 2, schema.Int: 4, schema.Date: 4, schema.Time: 4, schema.Float: 4,
	schema.BigInt: 8, schema.Double: 8, schema.Timestamp: 8, schema.TimestampLTZ: 8, schema.Decimal: 8,
}

func isWide(t *schema.Type) bool { return t.Kind == schema.Decimal && t.Precision > value.SmallDigits }

// NeedsLength reports whether the bytes of an atomic type do not tell where they end.
func NeedsLength(t *schema.Type) bool { return t.Kind.IsText() || t.Kind.IsBytes() || isWide(t) }

// AppendAtom appends a value that is neither null nor nested, without a length.
func AppendAtom(dst []byte, t *schema.Type, v value.Value) []byte {
	switch {
	case isWide(t):
		return append(dst, TrimSign(v.AppendWide(nil))...)
	case NeedsLength(t):
		return append(dst, v.S...)
	case t.Kind == schema.Float:
		v.N = int64(math.Float32bits(float32(v.Float())))
	}
	dst = binary.LittleEndian.AppendUint64(dst, uint64(v.N))[:len(dst)+int(widths[t.Kind])]
	if t.Kind.IsTimestamp() && t.Precision > 3 {
		dst = binary.AppendUvarint(dst, uint64(v.Nanos))
	}
	return dst
}

// TrimSign returns the shortest form of a big-endian two's complement number.
func TrimSign(b []byte) []byte {
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	return b
}

// Fixed reads a value of a type that needs no length.
func (c *Cursor) Fixed(t *schema.Type) value.Value {
	v := value.Int(c.Int(widths[t.Kind]))
	if t.Kind == schema.Float {
		v = value.Float(float64(math.Float32frombits(uint32(v.N))))
	} else if t.Kind.IsTimestamp() && t.Precision > 3 {
		v.Nanos = int32(c.Uvarint() % 1e6)
	}
	return v
}

// Atom reverses AppendAtom, for some bytes that the cursor has given. Text points into them.
func (c *Cursor) Atom(t *schema.Type, data []byte) value.Value {
	switch {
	case isWide(t) && (len(data) == 0 || len(data) > value.WideBytes):
		c.Failed = true
		return value.Int(0)
	case isWide(t):
		return value.FromWide(data)
	case NeedsLength(t):
		return value.Text(value.View(data))
	}
	own := Cursor{Rest: data}
	v := own.Fixed(t)
	c.Failed = c.Failed || own.Failed || len(own.Rest) > 0
	return v
}

// File is an open one.
type File interface {
	io.ReaderAt
	Size() int64
}

// Read returns a part of a file. It allocates nothing for one that lies outside.
func Read(file File, offset, length int64) (*Cursor, error) {
	if offset < 0 || length < 0 || length > file.Size() || offset > file.Size()-length {
		return nil, ErrDamaged
	}
	data := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(file, offset, length), data)
	return &Cursor{Rest: data}, err
}

// blockBytesMax bounds what a compressed block may claim to hold.
const blockBytesMax = 256 << 20

var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
)

// Compress appends a zstd frame.
func Compress(dst, data []byte) []byte { return encoder.EncodeAll(data, dst) }

// Decompress returns the contents of a zstd frame, which must have a size.
func Decompress(frame []byte, size int64) ([]byte, error) {
	// A block of zstd takes four bytes at least, and gives 128 KiB at most.
	if size < 0 || size > min(blockBytesMax, int64(len(frame))<<15) {
		return nil, ErrDamaged
	}
	data, err := decoder.DecodeAll(frame, make([]byte, 0, size))
	if err != nil || int64(len(data)) != size {
		return nil, errors.Join(ErrDamaged, err)
	}
	return data, nil
}
