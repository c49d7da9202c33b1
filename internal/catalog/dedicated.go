package catalog

import (
	"math"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/paimon"
	"merger/schema"
)

const (
	blobFields       = "blob-field"
	descriptorFields = "blob-descriptor-field"
	vectorFields     = "vector-field"
	vectorFormat     = "vector.file.format"
	nestedFiles      = "data-evolution.nested-field.enabled"
	dimensionSuffix  = ".vector-dim"
)

// typeLists name the columns that are blobs or vectors, for which Flink and Spark have no types.
var typeLists = []string{blobFields, descriptorFields, vectorFields}

var vectorElements = []schema.Kind{schema.Boolean, schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.Float, schema.Double}

func dimensionKey(column string) string { return "field." + column + dimensionSuffix }

// WithListedTypes returns a definition in which the columns that options list are BLOB or VECTOR. It leaves alone the
// columns that an earlier definition, which may be nil, has.
func WithListedTypes(d, earlier *schema.Table) *schema.Table {
	d = new(*d)
	d.Fields = cloneFields(d.Fields)
	r := option.NewReader(d.Options)
	for i, f := range d.Fields {
		t := &d.Fields[i].Type
		lists := func(key string) bool { return slices.Contains(r.List(key, ","), f.Name) }
		if earlier != nil && earlier.Fields.IndexOfID(f.ID) >= 0 {
			continue
		} else if lists(vectorFields) && t.Kind == schema.Array && !t.IsVector() {
			t.Precision = int(r.Int(dimensionKey(f.Name), 0, 1, math.MaxInt32))
		}
		if t.Kind == schema.Array || t.Kind == schema.Map {
			t = t.Member(len(t.Fields) - 1)
		}
		if (lists(blobFields) || lists(descriptorFields)) && t.Kind.IsBytes() {
			*t = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, NotNull: t.NotNull, Blob: true}
		}
	}
	return d
}

// CheckDescriptorChange refuses to move a stored blob column between the normal files and its own.
func CheckDescriptorChange(before, after *schema.Table) error {
	for _, f := range before.Fields {
		if at := after.Fields.IndexOfID(f.ID); at >= 0 && paimon.HoldsDescriptors(before, f) != paimon.HoldsDescriptors(after, after.Fields[at]) {
			return option.Errorf(descriptorFields, "ADD a new column for that", "cannot be changed for the stored column %s", f.Name)
		}
	}
	return nil
}

func checkDedicated(d *schema.Table) error {
	r := option.NewReader(d.Options)
	for _, key := range typeLists {
		for _, name := range r.List(key, ",") {
			if err := checkListed(d, key, name); err != nil {
				return err
			}
		}
	}
	evolves := r.Bool("data-evolution.enabled")
	ordinary := 0
	for _, f := range d.Fields {
		if err := checkDedicatedType(f); err != nil {
			return err
		} else if f.Type.HasBlob() && !evolves {
			return option.Errorf("", "declare it BYTES, or set 'row-tracking.enabled' and 'data-evolution.enabled'", "the blob column %s needs a data-evolution table", f.Name)
		} else if f.Type.IsVector() && len(d.PrimaryKey) > 0 {
			return option.Errorf("", "declare it ARRAY", "the vector column %s is not supported in a table with a primary key", f.Name)
		} else if paimon.HomeOf(d, f) == paimon.InNormalFile {
			ordinary++
		}
	}
	switch format := d.Options[vectorFormat]; {
	case format != "" && !strings.EqualFold(format, "parquet"):
		return option.Errorf(vectorFormat, "use parquet", "is %s, which merger cannot write; lance and vortex need native libraries", format)
	case format != "" && !evolves:
		return option.Errorf(vectorFormat, "remove it, or set 'row-tracking.enabled' and 'data-evolution.enabled'", "needs a data-evolution table")
	case ordinary == 0:
		return option.Errorf("", "add one, such as an id", "the table has no column that is neither a blob nor a vector")
	}
	return nil
}

func checkListed(d *schema.Table, key, name string) error {
	at := d.Fields.Index(name)
	if at < 0 {
		return option.Errorf(key, suggest.Hint(name, d.Fields.Names()), "names %s, which is no column", name)
	}
	switch t := d.Fields[at].Type; {
	case key == vectorFields && !t.IsVector():
		return option.Errorf(key, "declare a new column as VECTOR<FLOAT, n>, or as an ARRAY with '"+dimensionKey(name)+"'", "names %s, which is %s", name, t.Nullable())
	case key == blobFields && !t.HasBlob(), key == descriptorFields && !t.Blob:
		return option.Errorf(key, "declare a new column as BLOB", "names %s, which is %s", name, t.Nullable())
	}
	return nil
}

func checkDedicatedType(f schema.Field) error {
	switch t := f.Type; {
	case t.IsVector() && !slices.Contains(vectorElements, t.Member(0).Kind):
		return option.Errorf("", "use booleans, integers, FLOAT or DOUBLE", "the vector column %s cannot hold %s", f.Name, t.Member(0).Nullable())
	case t.Blob || !t.HasBlob():
	case t.Kind == schema.Row || !t.Member(len(t.Fields)-1).Blob || (t.Kind == schema.Map && t.Member(0).HasBlob()):
		return option.Errorf("", "a BLOB may be a column, the element of an ARRAY or the value of a MAP", "the column %s cannot be %s", f.Name, t.Nullable())
	}
	return nil
}
