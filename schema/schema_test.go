package schema_test

import (
	"slices"
	"strings"
	"testing"

	"merger/schema"
)

var (
	integer = schema.Type{Kind: schema.Int}
	text    = schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
	bytes   = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded}
	blob    = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: true}
)

func rowOf(fields ...schema.Field) schema.Type { return schema.Type{Kind: schema.Row, Fields: fields} }

func TestTypesPrintAsFlinkSQL(t *testing.T) {
	for want, typ := range map[string]schema.Type{
		"INT NOT NULL":                 {Kind: schema.Int, NotNull: true},
		"DECIMAL(10, 2)":               {Kind: schema.Decimal, Precision: 10, Scale: 2},
		"VARCHAR(20)":                  {Kind: schema.VarChar, Precision: 20},
		"TIME(0)":                      {Kind: schema.Time},
		"TIMESTAMP_LTZ(3)":             {Kind: schema.TimestampLTZ, Precision: 3},
		"STRING":                       text,
		"BYTES":                        bytes,
		"BLOB":                         blob,
		"MAP<STRING, ARRAY<INT>>":      schema.MapOf(text, schema.ArrayOf(integer)),
		"VECTOR<FLOAT, 768>":           schema.VectorOf(schema.Type{Kind: schema.Float}, 768),
		"ROW<`id` INT, `a``b` STRING>": rowOf(schema.Fields{{Name: "id", Type: integer}, {Name: "a`b", Type: text}}...),
	} {
		if got := typ.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFamiliesOfKinds(t *testing.T) {
	for want, inFamily := range map[string]func(schema.Kind) bool{
		"TINYINT SMALLINT INT BIGINT":                      schema.Kind.IsInteger,
		"FLOAT DOUBLE":                                     schema.Kind.IsFloat,
		"TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL": schema.Kind.IsNumber,
		"CHAR VARCHAR":                                     schema.Kind.IsText,
		"BINARY VARBINARY":                                 schema.Kind.IsBytes,
		"TIMESTAMP TIMESTAMP_LTZ":                          schema.Kind.IsTimestamp,
		"ARRAY MAP ROW":                                    schema.Kind.IsNested,
	} {
		var names []string
		for kind := schema.Null; kind <= schema.Row; kind++ {
			if inFamily(kind) {
				names = append(names, kind.String())
			}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEqual(t *testing.T) {
	required := schema.Type{Kind: schema.Int, NotNull: true}
	row := rowOf(schema.Field{ID: 1, Name: "a", Type: integer})
	for _, c := range []struct {
		name string
		a, b schema.Type
		want bool
	}{
		{"ids and comments are ignored", row, rowOf(schema.Field{ID: 2, Name: "a", Type: integer, Comment: "c"}), true},
		{"names of fields count", row, rowOf(schema.Field{ID: 1, Name: "b", Type: integer}), false},
		{"NOT NULL counts", integer, required, false},
		{"Nullable removes NOT NULL", integer, required.Nullable(), true},
		{"Nullable keeps an inner NOT NULL", schema.ArrayOf(integer), schema.ArrayOf(required).Nullable(), false},
		{"a VECTOR is not an ARRAY", schema.VectorOf(integer, 3), schema.ArrayOf(integer), false},
		{"a BLOB is not BYTES", blob, bytes, false},
	} {
		if got := c.a.Equal(c.b); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestNestedTypes(t *testing.T) {
	blobsByName := schema.MapOf(text, blob)
	for i, want := range []schema.Type{text, blob, text, blob} {
		if got := blobsByName.Member(i); !got.Equal(want) {
			t.Errorf("member %d of a map has the type %s, want %s", i, got, want)
		}
	}
	if !schema.ArrayOf(blobsByName).HasBlob() || schema.ArrayOf(bytes).HasBlob() {
		t.Error("HasBlob must find a nested BLOB, and must not take BYTES for one")
	}
}

func TestFindingFields(t *testing.T) {
	fields := schema.Fields{
		{ID: 4, Name: "id", Type: integer},
		{ID: 1, Name: "address", Type: rowOf(schema.Field{ID: 7, Name: "city", Type: text})},
	}
	for _, c := range []struct {
		name      string
		got, want int
	}{
		{"by name", fields.Index("address"), 1},
		{"names are case-sensitive", fields.Index("ID"), -1},
		{"by id", fields.IndexOfID(4), 0},
		{"a nested field is not found by id", fields.IndexOfID(7), -1},
		{"the highest id may be nested", fields.HighestID(), 7},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, c.got, c.want)
		}
	}
	if got := fields.Indexes(append(fields.Names(), "missing")); !slices.Equal(got, []int{0, 1, -1}) {
		t.Errorf("the indexes of both names and of an unknown name: got %v", got)
	}
}

func TestTheSortKeyLeavesOutPartitionKeys(t *testing.T) {
	table := schema.Table{PrimaryKey: []string{"shop", "day", "id"}, PartitionKeys: []string{"day"}}
	if got := table.SortKey(); !slices.Equal(got, []string{"shop", "id"}) {
		t.Errorf("got %q", got)
	}
	if !slices.Equal(table.PrimaryKey, []string{"shop", "day", "id"}) {
		t.Errorf("the primary key has changed to %q", table.PrimaryKey)
	}
}
