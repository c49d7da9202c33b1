package rowfile

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

var (
	text    = schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
	number  = schema.Type{Kind: schema.Int}
	columns = schema.Fields{
		{Type: number},
		{Type: text},
		{Type: schema.VectorOf(number, 1)},
		{Type: schema.MapOf(text, schema.ArrayOf(number))},
		{Type: schema.Type{Kind: schema.Timestamp, Precision: 9}},
		{Type: schema.Type{Kind: schema.Decimal, Precision: 30}},
	}
)

func rowAt(n int64) []value.Value {
	list := value.Nest([]value.Value{value.Int(-n)})
	word := value.Text(strings.Repeat("x", int(n%99)))
	entries := value.Nest([]value.Value{value.Text("k"), list})
	return []value.Value{value.Int(n), word, list, entries, {N: n, Nanos: 7, Valid: true}, {}}
}

func write(t testing.TB, rows int64) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, columns)
	for n := range rows {
		if err := w.Write(rowAt(n)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestRowsAreFoundAcrossBlocks(t *testing.T) {
	r, err := NewReader(bytes.NewReader(write(t, 5000)), columns, 5000)
	if err != nil {
		t.Fatal(err)
	}
	for n := int64(4999); n >= 0; n -= 7 {
		if got, err := r.Row(nil, n); err != nil || !slices.Equal(got, rowAt(n)) {
			t.Fatalf("row %d is %v: %v", n, got, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(write(f, 3))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data), columns, 3)
		if err != nil {
			return
		}
		for n := range int64(3) {
			if row, err := r.Row(nil, n); err == nil && len(row) != len(columns) {
				t.Fatalf("row %d is %v", n, row)
			}
		}
	})
}

// FuzzRow fuzzes a decompressed row, because almost every change to a whole file already fails in zstd.
func FuzzRow(f *testing.F) {
	data := write(f, 1)
	r, err := NewReader(bytes.NewReader(data), columns, 1)
	if err != nil || r.load(0) != nil {
		f.Fatal("the seed cannot be read")
	}
	f.Add(r.block)
	f.Fuzz(func(t *testing.T, data []byte) {
		c := wire.Cursor{Rest: data}
		row := readMembers(nil, &c, &r.rowType, int64(len(columns)), rowFields)
		if !c.Failed && (len(row) != len(columns) || row[3].Len() > 16*len(data)) {
			t.Fatalf("%d bytes give %v", len(data), row)
		}
	})
}
