package globalindex

import (
	"bytes"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

var number = schema.Type{Kind: schema.BigInt}

// write returns an index in which row n has the value 2n - rows. One more row, at the end, is null.
func write(t testing.TB, kind string, rows uint32) (file, meta []byte) {
	var out bytes.Buffer
	w := NewWriter(&out, kind, &number)
	for n := range rows {
		w.Add(value.Int(2*int64(n)-int64(rows)), roaring.BitmapOf(n))
	}
	_, meta, err := w.Close(roaring.BitmapOf(rows))
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), meta
}

func TestRangesAreFoundAcrossBlocks(t *testing.T) {
	const rows = 20_000
	for _, kind := range []string{BTree, Bitmap} {
		file, _ := write(t, kind, rows)
		r, err := NewReader(bytes.NewReader(file), kind, &number)
		if err != nil {
			t.Fatal(err)
		}
		expect := func(q Query, first, end int64) {
			want := roaring.New()
			want.AddRange(uint64(first), uint64(end))
			if got, err := r.Find(q); err != nil || !got.Equals(want) {
				t.Fatalf("%s: %v gives %v: %v", kind, q, got, err)
			}
		}
		expect(Query{Null: true}, rows, rows+1)
		expect(Query{High: value.Int(0)}, 0, rows/2+1)
		for n := int64(0); n < rows-900; n += 97 {
			expect(Query{Low: value.Int(2*n - rows - 1), High: value.Int(2*(n+n%900) - rows)}, n, n+n%900+1)
			expect(Query{Low: value.Int(2*n - rows + 1), High: value.Int(2*n - rows + 1)}, 0, 0)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, kind := range []string{BTree, Bitmap} {
		file, _ := write(f, kind, 3)
		f.Add(file, kind == BTree)
	}
	f.Fuzz(func(t *testing.T, data []byte, isTree bool) {
		kind := Bitmap
		if isTree {
			kind = BTree
		}
		r, err := NewReader(bytes.NewReader(data), kind, &number)
		if err != nil {
			return
		}
		for _, q := range []Query{{Null: true}, {Low: value.Int(-1)}, {High: value.Int(0)}} {
			if rows, err := r.Find(q); err == nil && rows.Validate() != nil {
				t.Fatalf("%v gives a broken bitmap", q)
			}
		}
	})
}

// FuzzBlock fuzzes the content of a block, because almost every change to a whole file already fails a checksum.
func FuzzBlock(f *testing.F) {
	file, _ := write(f, BTree, 3)
	f.Add(file[:41])
	f.Add(append([]byte{1, 8}, make([]byte, 10)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &Reader{file: bytes.NewReader(file), typ: &number}
		btreeEntries := r.btreeEntries(&wire.Cursor{Rest: data})
		bitmapEntries := r.bitmapEntries(&wire.Cursor{Rest: data})
		for _, entries := range [][]entry{btreeEntries, bitmapEntries} {
			if len(entries) > len(data) {
				t.Fatalf("%d bytes give %d entries", len(data), len(entries))
			}
		}
		for _, isBTree := range []bool{true, false} {
			r.isBTree = isBTree
			if rows := roaring.New(); r.addRows(rows, &wire.Cursor{Rest: data}) == nil && rows.Validate() != nil {
				t.Fatal("the bitmap is broken")
			}
		}
	})
}
