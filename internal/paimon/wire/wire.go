// Package wire holds the encodings that three of Paimon's file formats have in common: files of blobs, row-oriented
// copies of data files, and indexes of columns. The encodings are those of numbers, of atomic (not nested) values and
// of zstd blocks. Its functions are safe for concurrent use, and a Cursor is not.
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

// ErrDamaged is the error for bytes that do not follow their format.
var ErrDamaged = errors.New("its bytes do not follow its format")

// Cursor decodes a byte slice piece by piece. A read past the end, or of a malformed value, sets Failed. From then on,
// every read returns a zero value. So a caller can make many reads, and check Err once at the end.
type Cursor struct {
	// Rest holds the bytes that have not been read.
	Rest   []byte
	Failed bool
}

// Require fails the cursor, by setting Failed, unless the condition holds.
func (c *Cursor) Require(condition bool) {
	if !condition {
		c.Failed = true
	}
}

// Take reads the next n bytes, without copying them. It returns nil if the cursor has failed.
func (c *Cursor) Take(n int64) []byte {
	c.Require(n >= 0 && n <= int64(len(c.Rest)))
	if c.Failed {
		return nil
	}
	taken := c.Rest[:n:n]
	c.Rest = c.Rest[n:]
	return taken
}

// TakeLast cuts the last n bytes off the cursor, and returns a new cursor over them. If there are not that many bytes,
// both cursors fail.
func (c *Cursor) TakeLast(n int64) *Cursor {
	tail := &Cursor{Rest: c.Rest}
	c.Rest = tail.Take(int64(len(c.Rest)) - n)
	c.Require(!tail.Failed)
	tail.Failed = c.Failed
	return tail
}

// Int reads a signed little-endian integer of 1 to 8 bytes.
func (c *Cursor) Int(size int64) int64 {
	var padded [8]byte
	copy(padded[:], c.Take(size))
	unusedBits := 64 - 8*size
	return int64(binary.LittleEndian.Uint64(padded[:])) << unusedBits >> unusedBits // The shifts extend the sign.
}

// Uvarint reads an unsigned varint, which must fit in an int64.
func (c *Cursor) Uvarint() int64 {
	n, size := binary.Uvarint(c.Rest)
	c.Require(size > 0 && n <= math.MaxInt64)
	if c.Failed {
		return 0
	}
	c.Rest = c.Rest[size:]
	return int64(n)
}

// Sized reads what AppendSized wrote.
func (c *Cursor) Sized() []byte { return c.Take(c.Uvarint()) }

// Err returns ErrDamaged if the cursor has failed.
func (c *Cursor) Err() error {
	if c.Failed {
		return ErrDamaged
	}
	return nil
}

// AppendSized appends the length of data as an unsigned varint, and then data.
func AppendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// AppendDeltas appends each number's difference from the previous number, as a signed varint.
func AppendDeltas(dst []byte, numbers []int64) []byte {
	last := int64(0)
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n-last)
		last = n
	}
	return dst
}

// Deltas decodes data, which AppendDeltas wrote. It does not advance the cursor, but fails it if data is malformed.
func (c *Cursor) Deltas(data []byte) (numbers []int64) {
	last := int64(0)
	for len(data) > 0 && !c.Failed {
		delta, size := binary.Varint(data)
		c.Require(size > 0)
		data = data[max(size, 0):]
		last += delta
		numbers = append(numbers, last)
	}
	return numbers
}

// widths holds the size in bytes of each fixed-size type. The entry for DECIMAL does not apply to a wide DECIMAL (see
// isWide), whose size varies.
var widths = map[schema.Kind]int64{
	schema.Boolean: 1, schema.TinyInt: 1, schema.SmallInt: 2,
	schema.Int: 4, schema.Date: 4, schema.Time: 4, schema.Float: 4,
	schema.BigInt: 8, schema.Double: 8, schema.Timestamp: 8, schema.TimestampLTZ: 8, schema.Decimal: 8,
}

// isWide reports whether a type is a DECIMAL whose values do not fit in an int64.
func isWide(t *schema.Type) bool { return t.Kind == schema.Decimal && t.Precision > value.SmallDigits }

// NeedsLength reports whether a reader must be told the length of an encoded value of this atomic type.
func NeedsLength(t *schema.Type) bool { return t.Kind.IsText() || t.Kind.IsBytes() || isWide(t) }

// AppendAtom appends an atomic value, which is one that is not an ARRAY, MAP or ROW. The value must not be null. No
// length is written. A timestamp is milliseconds, followed by a varint of nanoseconds if its precision is above 3.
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

// TrimSign removes the redundant leading bytes from a big-endian two's complement integer.
func TrimSign(b []byte) []byte {
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	return b
}

// Fixed reads an atomic value of a type for which NeedsLength is false.
func (c *Cursor) Fixed(t *schema.Type) value.Value {
	v := value.Int(c.Int(widths[t.Kind]))
	if t.Kind == schema.Float {
		v = value.Float(float64(math.Float32frombits(uint32(v.N))))
	} else if t.Kind.IsTimestamp() && t.Precision > 3 {
		v.Nanos = int32(c.Uvarint() % 1e6)
	}
	return v
}

// Atom decodes data, which must be exactly one value from AppendAtom. It does not advance the cursor, but fails it if
// data is malformed. A string in the result points into data.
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
	inner := Cursor{Rest: data}
	v := inner.Fixed(t)
	c.Require(!inner.Failed && len(inner.Rest) == 0)
	return v
}

// File is a file that is open for reading.
type File interface {
	io.ReaderAt
	Size() int64
}

// Read reads a range of a file. The range may come from damaged bytes, so it is checked before any memory is allocated.
func Read(file File, offset, length int64) (*Cursor, error) {
	if offset < 0 || length < 0 || length > file.Size() || offset > file.Size()-length {
		return nil, ErrDamaged
	}
	data := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(file, offset, length), data)
	return &Cursor{Rest: data}, err
}

// blockBytesMax limits the uncompressed size that a compressed block may claim.
const blockBytesMax = 256 << 20

var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
)

// Compress appends data to dst, compressed as one zstd frame.
func Compress(dst, data []byte) []byte { return encoder.EncodeAll(data, dst) }

// Decompress returns the content of a zstd frame. It fails unless the content has exactly the given size.
func Decompress(frame []byte, size int64) ([]byte, error) {
	// A zstd block takes at least 4 bytes and yields at most 128 KiB, so no frame expands more than 2^15 times.
	if size < 0 || size > min(blockBytesMax, int64(len(frame))<<15) {
		return nil, ErrDamaged
	}
	data, err := decoder.DecodeAll(frame, make([]byte, 0, size))
	if err != nil || int64(len(data)) != size {
		return nil, errors.Join(ErrDamaged, err)
	}
	return data, nil
}
