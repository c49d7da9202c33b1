package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	"merger/internal/value"
	"merger/schema"
)

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

var text = schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}

func fieldsOf(types ...schema.Type) (fields []schema.Field) {
	for i, t := range types {
		fields = append(fields, schema.Field{ID: i + 1, Name: fmt.Sprint("c", i), Type: t})
	}
	return fields
}

// The Reader decodes pages with parquet-go, so this checks the Writer's own pages against an independent
// implementation.
func TestRowsSurvivePagesAndRowGroups(t *testing.T) {
	fields := fieldsOf(schema.Type{Kind: schema.BigInt, NotNull: true}, text, schema.Type{Kind: schema.Double},
		schema.Type{Kind: schema.Boolean}, schema.ArrayOf(schema.ArrayOf(text)), schema.Type{Kind: schema.Int}, text)
	random := rand.New(rand.NewPCG(1, 1))
	var rows []value.Row
	for i := range 20_000 {
		// The strings and the small numbers repeat at first, and then outgrow their dictionaries. The last column
		// starts late.
		word := value.Text(fmt.Sprint(random.IntN(1 + i*i/100_000)))
		lists := []value.Value{{}, value.Nest(nil), value.Nest([]value.Value{word, {}})}
		row := []value.Value{value.Int(int64(i) - 7), word, value.Float(float64(i % 9)), value.Bool(i%3 == 0)}
		row = append(row, value.Nest(lists[:i%4]))
		row = append(row, value.Int(random.Int64N(int64(9+i/15_000*numberSpan))-4), value.Value{})
		if i > 5000 {
			row[6] = word
		}
		row[1+random.IntN(5)] = value.Value{}
		rows = append(rows, value.Row{Values: row, Sequence: int64(i), Kind: value.Kind(i % 4), Hidden: word.S[:i%2]})
	}
	rows[12345].Values[2] = value.Float(math.NaN())
	var file bytes.Buffer
	w := NewWriter(&file, fields, Options{Compression: "zstd", RowGroupBytes: 20 << 10, Key: []int{0}})
	for i := range rows {
		if err := w.Write(&rows[i]); err != nil {
			t.Fatal(err)
		}
	}
	summary, err := w.Close()
	if err != nil || len(w.rowGroups) < 3 {
		t.Fatalf("got %d row groups and %v", len(w.rowGroups), err)
	}
	b := summary.Bounds
	keyIsRight := b[0].Min.N == -7 && b[0].Max.N == 19_992 && summary.Last[0].N == 19_992
	if !keyIsRight || b[1].Min.S != "0" || b[2].Max.Valid || b[5].Min.N != -4 || b[5].Max.N < numberSpan {
		t.Errorf("the bounds are %v", b)
	}
	r, err := NewReader(memoryFile{bytes.NewReader(file.Bytes())}, "file", fields, fields, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range rows {
		hasRow := r.Next()
		got := r.Row()
		if !hasRow || !slices.Equal(got.Values, want.Values) || got.Hidden != want.Hidden || got.Kind != want.Kind {
			t.Fatalf("row %d: got %v, %v; want %v", i, got, r.Err(), want)
		}
	}
}

const batch = 256

// benchRows returns rows of 30 numbers and 10 strings.
func benchRows() ([]schema.Field, []value.Row) {
	numbers := slices.Repeat([]schema.Type{{Kind: schema.BigInt}}, 30)
	fields := fieldsOf(slices.Concat(numbers, slices.Repeat([]schema.Type{text}, 10))...)
	random := rand.New(rand.NewPCG(1, 1))
	rows := make([]value.Row, batch)
	for i := range rows {
		for _, f := range fields {
			v := value.Int(random.Int64())
			if f.Type.Kind.IsText() {
				v = value.Text(fmt.Sprintf("%016x", v.N))
			}
			rows[i].Values = append(rows[i].Values, value.Value{N: v.N, S: v.S, Valid: random.IntN(3) > 0})
		}
	}
	return fields, rows
}

// BenchmarkReader compares flatReader with the general path, on an uncompressed file.
func BenchmarkReader(b *testing.B) {
	const count = 100_000
	fields, rows := benchRows()
	var file bytes.Buffer
	w := NewWriter(&file, fields, Options{Compression: "none", RowGroupBytes: 32 << 20})
	for i := range count {
		_ = w.Write(&rows[i%batch])
	}
	_, _ = w.Close()
	for _, way := range []string{"slices", "values"} {
		b.Run(way, func(b *testing.B) {
			for b.Loop() {
				r, _ := NewReader(memoryFile{bytes.NewReader(file.Bytes())}, "file", fields, fields, nil)
				for i := 0; way == "values" && i < len(r.columns.columns); i++ {
					r.columns.columns[i].flat = nil
				}
				for r.Next() {
					continue
				}
				if err := errors.Join(r.Err(), r.Close()); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/row")
		})
	}
}

// BenchmarkWriter compares the Writer with parquet-go's column writers. Neither compresses.
func BenchmarkWriter(b *testing.B) {
	fields, rows := benchRows()
	b.Run("pages", func(b *testing.B) {
		w := NewWriter(io.Discard, fields, Options{Compression: "none", RowGroupBytes: 32 << 20})
		for i := range w.leaves {
			w.leaves[i].dictionary.givenUp = true
		}
		for i := 0; b.Loop(); i++ {
			_ = w.Write(&rows[i%batch])
		}
	})
	b.Run("column-writers", func(b *testing.B) {
		w := parquet.NewWriter(io.Discard, fileSchema(fields),
			parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain))
		cells := make([]parquet.Value, batch)
		for i := 0; b.Loop(); i++ {
			for column := 0; i%batch == 0 && column < len(fields); column++ {
				for j := range cells {
					switch v := rows[j].Values[column]; {
					case !v.Valid:
						cells[j] = parquet.Value{}
					case v.S != "":
						cells[j] = parquet.ByteArrayValue(value.Bytes(v.S)).Level(0, 1, 0)
					default:
						cells[j] = parquet.Int64Value(v.N).Level(0, 1, 0)
					}
				}
				_, _ = w.ColumnWriters()[column].WriteRowValues(cells)
			}
			if i%(400*batch) == 0 {
				_ = w.Flush()
			}
		}
	})
}
