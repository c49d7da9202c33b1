package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

func TestAtomEncodings(t *testing.T) {
	wide := schema.Type{Kind: schema.Decimal, Precision: 30}
	minus129, _ := value.ParseDecimal("-129", wide.Precision, wide.Scale)
	withNanos := value.Value{N: 1, Nanos: 300, Valid: true}
	for _, c := range []struct {
		name string
		typ  schema.Type
		v    value.Value
		want string
	}{
		{"BOOLEAN is one byte", schema.Type{Kind: schema.Boolean}, value.Bool(true), "01"},
		{"SMALLINT keeps its sign", schema.Type{Kind: schema.SmallInt}, value.Int(-2), "feff"},
		{"INT is little-endian", schema.Type{Kind: schema.Int}, value.Int(258), "02010000"},
		{"FLOAT is IEEE 754", schema.Type{Kind: schema.Float}, value.Float(1), "0000803f"},
		{"STRING has no length", value.StringType, value.Text("hi"), "6869"},
		{"wide DECIMAL is big-endian and trimmed", wide, minus129, "ff7f"},
		{"TIMESTAMP(3)", schema.Type{Kind: schema.Timestamp, Precision: 3}, value.Int(1), "0100000000000000"},
		{"TIMESTAMP(9)", schema.Type{Kind: schema.Timestamp, Precision: 9}, withNanos, "0100000000000000ac02"},
	} {
		t.Run(c.name, func(t *testing.T) {
			data := AppendAtom(nil, &c.typ, c.v)
			if got := hex.EncodeToString(data); got != c.want {
				t.Errorf("encoded as %s, want %s", got, c.want)
			}
			var cursor Cursor
			if got := cursor.Atom(&c.typ, data); cursor.Failed || value.Compare(&c.typ, got, c.v) != 0 {
				t.Errorf("decoded as %v, %v", got, cursor.Err())
			}
		})
	}
}

func TestMalformedBytesFailTheCursor(t *testing.T) {
	integer := &schema.Type{Kind: schema.Int}
	for name, read := range map[string]func(c *Cursor){
		"taking too much":              func(c *Cursor) { c.Take(3) },
		"taking a negative length":     func(c *Cursor) { c.Take(-1) },
		"taking too much from the end": func(c *Cursor) { c.TakeLast(3) },
		"a length beyond the end":      func(c *Cursor) { c.Sized() },
		"an unfinished varint":         func(c *Cursor) { c.Deltas([]byte{0x80}) },
		"an INT of three bytes":        func(c *Cursor) { c.Atom(integer, make([]byte, 3)) },
		"an INT of five bytes":         func(c *Cursor) { c.Atom(integer, make([]byte, 5)) },
	} {
		cursor := &Cursor{Rest: []byte{5, 7}}
		read(cursor)
		if later := cursor.Int(1); later != 0 || !errors.Is(cursor.Err(), ErrDamaged) {
			t.Errorf("after %s, a read gives %d and %v", name, later, cursor.Err())
		}
	}
}

func TestACursorReadsFromBothEnds(t *testing.T) {
	numbers := []int64{10, 12, -1}
	data := append(AppendSized(nil, AppendDeltas(nil, numbers)), 0xff)
	if got := hex.EncodeToString(data); got != "03140419ff" {
		t.Errorf("encoded as %s", got)
	}
	cursor := &Cursor{Rest: data}
	last := cursor.TakeLast(1).Int(1)
	got := cursor.Deltas(cursor.Sized())
	if last != -1 || !slices.Equal(got, numbers) || len(cursor.Rest) > 0 || cursor.Failed {
		t.Errorf("read %v and %d, leaving %+v", got, last, cursor)
	}
}

func TestReadRefusesARangeOutsideTheFile(t *testing.T) {
	file := bytes.NewReader([]byte("abcd"))
	if cursor, err := Read(file, 1, 3); err != nil || string(cursor.Rest) != "bcd" {
		t.Errorf("got %v, %v", cursor, err)
	}
	for _, r := range []struct{ offset, length int64 }{{-1, 1}, {0, -1}, {2, 3}, {0, 1 << 60}} {
		if _, err := Read(file, r.offset, r.length); !errors.Is(err, ErrDamaged) {
			t.Errorf("%+v: got %v", r, err)
		}
	}
}

func TestDecompressNeedsTheExactSize(t *testing.T) {
	frame := Compress(nil, []byte("content"))
	if got, err := Decompress(frame, 7); err != nil || string(got) != "content" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, size := range []int64{-1, 6, 8, 1 << 40} {
		if _, err := Decompress(frame, size); !errors.Is(err, ErrDamaged) {
			t.Errorf("with the size %d, got %v", size, err)
		}
	}
}
