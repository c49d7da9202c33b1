package datafile

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

// bareFields are the columns of a file without system columns.
var bareFields = fieldsOf(
	schema.Type{Kind: schema.BigInt}, schema.Type{Kind: schema.Int, NotNull: true}, text, schema.ArrayOf(text))

func writeBare(t testing.TB, rows [][]value.Value, compression string) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, bareFields, Options{Compression: compression, RowGroupBytes: 400 << 10, ValuesOnly: true})
	for _, row := range rows {
		if err := w.WriteValues(row); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func bareRows(count int) (rows [][]value.Value) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(count) {
		// The numbers rise slowly, which suits delta encoding, except in one stretch that spans all 64 bits.
		wide := value.Int(i*1e6 + random.Int64N(1e4))
		if i/10_000 == 2 {
			wide.N = int64(random.Uint64())
		} else if i%11 == 0 {
			wide = value.Value{}
		}
		word := value.Text(strings.Repeat("x", int(i%5)))
		rows = append(rows, []value.Value{wide, value.Int(7*i - 1000), word, value.Nest(make([]value.Value, i%3))})
	}
	return rows
}

// readBare calls visit with each row, starting at firstRow.
func readBare(file []byte, firstRow int64, visit func(int64, []value.Value)) error {
	c, err := OpenColumns(memoryFile{bytes.NewReader(file)}, "the file", firstRow)
	if err != nil {
		return err
	}
	defer c.Close()
	for i := range bareFields {
		if err := c.Want(&bareFields[i], &bareFields[i], i); err != nil {
			return err
		}
	}
	row := make([]value.Value, len(bareFields))
	for at := firstRow; at < min(c.Rows(), 1e6); at++ {
		if err := c.Fill(row, len(row), 1); err != nil {
			return err
		}
		visit(at, row)
	}
	return nil
}

func TestABareFileIsReadFromAnyRow(t *testing.T) {
	rows := bareRows(200_000)
	file := writeBare(t, rows, "zstd")
	if len(file) > 4*len(rows) {
		t.Errorf("the file has %d bytes, so its integers cannot be delta-encoded", len(file))
	}
	for _, from := range []int64{0, 1, 25_000, 199_999} {
		next := from
		err := readBare(file, from, func(at int64, row []value.Value) {
			next = at + 1
			for column := range row {
				if row[column] != rows[at][column] {
					t.Fatalf("from %d: row %d has %v, want %v", from, at, row, rows[at])
				}
			}
		})
		if err != nil || next != int64(len(rows)) {
			t.Errorf("from %d: read up to %d: %v", from, next, err)
		}
	}
}

func FuzzColumns(f *testing.F) {
	f.Add(writeBare(f, bareRows(20), "none"))
	f.Add(writeBare(f, bareRows(1100), "zstd"))
	f.Fuzz(func(t *testing.T, file []byte) {
		err := readBare(file, 0, func(int64, []value.Value) {})
		if err != nil && !strings.Contains(err.Error(), "the file") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
