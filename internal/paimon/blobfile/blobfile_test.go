package blobfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

var (
	blob  = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: true}
	types = []schema.Type{blob, schema.ArrayOf(blob), schema.MapOf(value.StringType, blob)}
)

// write returns a file of three rows: an unchanged value, a NULL, and last. Every descriptor points into the text
// "this".
func write(t testing.TB, typ schema.Type, last value.Value) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, &typ, func(string) (wire.File, error) { return bytes.NewReader([]byte("this")), nil })
	if err := errors.Join(w.Add(value.Unchanged), w.Add(value.Value{}), w.Add(last), w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTheBytesArePaimons(t *testing.T) {
	for _, v := range []value.Value{value.Text("hi"), Descriptor{"anywhere", 1, 2}.Value()} {
		got := hex.EncodeToString(write(t, blob, v))
		if got != "cf114e5868691200000000000000dfb7353b0302260300000001" {
			t.Errorf("the file is %s", got)
		}
	}
}

// Every value that can be read from a file can be written to another file, and is then read back unchanged.
func FuzzReader(f *testing.F) {
	array := value.Nest([]value.Value{value.Text("a"), {}})
	entries := value.Nest([]value.Value{value.Text("k"), value.Text("v")})
	for i, v := range []value.Value{value.Text("hi"), array, entries} {
		f.Add(write(f, types[i], v), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, kind uint8) {
		typ := types[int(kind)%len(types)]
		r, err := NewReader(bytes.NewReader(data), 3)
		if err != nil {
			return
		}
		for row := range int64(3) {
			if !r.Has(row) {
				continue
			}
			r.Describe(row, "")
			if v, err := r.Value(row, &typ); err == nil && !bytes.Contains(data, []byte(value.BlobDescriptorMagic)) {
				again, _ := NewReader(bytes.NewReader(write(t, typ, v)), 3)
				if got, err := again.Value(2, &typ); err != nil || got != v {
					t.Fatalf("%v has become %v: %v", v, got, err)
				}
			}
		}
	})
}

func FuzzDescriptor(f *testing.F) {
	f.Add(Descriptor{"file:/a", 1, -1}.Value().S)
	f.Fuzz(func(t *testing.T, data string) {
		d, isDescriptor := ParseDescriptor(data)
		if !isDescriptor {
			return
		}
		if again, _ := ParseDescriptor(d.Value().S); again != d {
			t.Fatalf("%v has become %v", d, again)
		}
		_, section, err := d.Open(func(string) (wire.File, error) { return bytes.NewReader([]byte("four")), nil })
		if err == nil && (section.Size() > 4 || section.Size() < 0) {
			t.Fatalf("%v reaches %d bytes of a file that has 4", d, section.Size())
		}
	})
}
