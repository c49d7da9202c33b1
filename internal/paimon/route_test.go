package paimon

import (
	"math"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

// The expected hashes come from Paimon. With the largest possible number of buckets, a row's bucket is the absolute
// value of its hash.
func TestBucketsAreThoseOfPaimon(t *testing.T) {
	text := schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
	wide := schema.Type{Kind: schema.Decimal, Precision: 25, Scale: 2}
	large, _ := value.ParseDecimal("12345678901234567890123.45", wide.Precision, wide.Scale)
	withMicros := value.Value{N: 1767323045123, Nanos: 456000, Valid: true}
	for _, c := range []struct {
		t    schema.Type
		v    value.Value
		hash int32
	}{
		{schema.Type{Kind: schema.Int}, value.Int(5), 260196596},
		{text, value.Text("hello"), 243722546},
		{text, value.Text("hello-java"), -201703277},
		{schema.Type{Kind: schema.Decimal, Precision: 10, Scale: 2}, value.Int(1234567), 754928256},
		{wide, large, 1388205002},
		{schema.Type{Kind: schema.Timestamp, Precision: 3}, value.Int(1767323045123), -1766746798},
		{schema.Type{Kind: schema.Timestamp, Precision: 6}, withMicros, 1245041971},
	} {
		definition := &schema.Table{Fields: schema.Fields{{Name: "k", Type: c.t}}, PrimaryKey: []string{"k"}}
		table, err := NewTable(nil, "", definition)
		if err != nil {
			t.Fatal(err)
		}
		table.Options.Buckets = math.MaxInt32
		if got := table.NewRouter().Route([]value.Value{c.v}).Bucket; got != max(c.hash, -c.hash) {
			t.Errorf("%s: got %d, want %d", c.t, got, c.hash)
		}
	}
}
