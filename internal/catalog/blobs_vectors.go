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

// This file checks BLOB and VECTOR columns, which a data-evolution table can store in files of their own. That is a
// Paimon table whose rows have ids, and whose columns can be written separately.

const (
	blobFieldsKey       = "blob-field"
	descriptorFieldsKey = "blob-descriptor-field"
	vectorFieldsKey     = "vector-field"
	vectorFormatKey     = "vector.file.format"
	nestedFilesKey      = "data-evolution.nested-field.enabled"
	dimensionSuffix     = ".vector-dim"

	enableEvolutionHint = "set 'row-tracking.enabled' and 'data-evolution.enabled'"
)

// typeListOptions list the columns that are to be BLOB or VECTOR. Flink and Spark have no such types, so their users
// declare these columns as BYTES or ARRAY, and name them in these options.
var typeListOptions = []string{blobFieldsKey, descriptorFieldsKey, vectorFieldsKey}

// vectorElementKinds are the types that the elements of a VECTOR may have.
var vectorElementKinds = []schema.Kind{
	schema.Boolean, schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.Float, schema.Double,
}

// dimensionKey returns the key of the option that gives the length of a column in 'vector-field'.
func dimensionKey(column string) string { return "field." + column + dimensionSuffix }

// WithListedTypes returns a copy of a definition in which the columns that typeListOptions name have the type BLOB or
// VECTOR. A column that is already in the earlier definition keeps its type. For a new table, earlier is nil.
func WithListedTypes(d, earlier *schema.Table) *schema.Table {
	d = new(*d)
	d.Fields = cloneFields(d.Fields)
	r := option.NewReader(d.Options)
	for i, f := range d.Fields {
		if earlier != nil && earlier.Fields.IndexOfID(f.ID) >= 0 {
			continue
		}
		isListedIn := func(key string) bool { return slices.Contains(r.List(key, ","), f.Name) }
		t := &d.Fields[i].Type
		if isListedIn(vectorFieldsKey) && t.Kind == schema.Array && !t.IsVector() {
			// A VECTOR is an ARRAY whose precision is its length.
			t.Precision = int(r.Int(dimensionKey(f.Name), 0, 1, math.MaxInt32))
		}
		if t.Kind == schema.Array || t.Kind == schema.Map {
			t = t.Member(len(t.Fields) - 1) // The array's elements, or the map's values, become the blobs.
		}
		if (isListedIn(blobFieldsKey) || isListedIn(descriptorFieldsKey)) && t.Kind.IsBytes() {
			*t = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, NotNull: t.NotNull, Blob: true}
		}
	}
	return d
}

// CheckDescriptorChange fails if an existing BLOB column would switch between storing the blobs' bytes and storing only
// descriptors, which say where those bytes are. The two are kept in different kinds of file.
func CheckDescriptorChange(before, after *schema.Table) error {
	for _, f := range before.Fields {
		at := after.Fields.IndexOfID(f.ID)
		if at >= 0 && paimon.HoldsDescriptors(before, f) != paimon.HoldsDescriptors(after, after.Fields[at]) {
			return option.Errorf(descriptorFieldsKey,
				"ADD a new column instead; a stored column cannot switch between blobs and their descriptors",
				"cannot be changed for the stored column %s", f.Name)
		}
	}
	return nil
}

// checkBlobsAndVectors checks a definition's BLOB and VECTOR columns, and the options for them.
func checkBlobsAndVectors(d *schema.Table) error {
	r := option.NewReader(d.Options)
	for _, key := range typeListOptions {
		for _, name := range r.List(key, ",") {
			if err := checkListedColumn(d, key, name); err != nil {
				return err
			}
		}
	}
	hasEvolution := r.Bool(dataEvolutionKey)
	for _, f := range d.Fields {
		if err := checkBlobOrVectorType(f); err != nil {
			return err
		}
		if f.Type.HasBlob() && !hasEvolution {
			return option.Errorf("", "declare it BYTES, or "+enableEvolutionHint,
				"the blob column %s needs a data-evolution table", f.Name)
		}
		if err := kindOf(d).checkColumn(f); err != nil {
			return err
		}
	}
	isOrdinary := func(f schema.Field) bool { return paimon.FileKindOf(d, f) == paimon.InNormalFile }
	switch format := d.Options[vectorFormatKey]; {
	case format != "" && !strings.EqualFold(format, "parquet"):
		return option.Errorf(vectorFormatKey, "use parquet",
			"is %s, which merger cannot write; lance and vortex need native libraries", format)
	case format != "" && !hasEvolution:
		return option.Errorf(vectorFormatKey, "remove it, or "+enableEvolutionHint, "needs a data-evolution table")
	case !slices.ContainsFunc(d.Fields, isOrdinary):
		return option.Errorf("", "add one, such as an id",
			"the table has no column that is neither a blob nor a vector")
	}
	return nil
}

// checkListedColumn fails unless a column that one of the typeListOptions names exists, and has the matching type.
func checkListedColumn(d *schema.Table, key, name string) error {
	at := d.Fields.Index(name)
	if at < 0 {
		return option.Errorf(key, suggest.Hint(name, d.Fields.Names()), "names %s, which is no column", name)
	}
	switch t := d.Fields[at].Type; {
	case key == vectorFieldsKey && !t.IsVector():
		hint := "declare a new column as VECTOR<FLOAT, n>, or as an ARRAY with '" + dimensionKey(name) + "'"
		return option.Errorf(key, hint, "names %s, which is %s", name, t.Nullable())
	case key == blobFieldsKey && !t.HasBlob(), key == descriptorFieldsKey && !t.Blob:
		return option.Errorf(key, "declare a new column as BLOB", "names %s, which is %s", name, t.Nullable())
	}
	return nil
}

// checkBlobOrVectorType fails for a VECTOR of an unsupported type, and for a BLOB that is nested in an unsupported way.
func checkBlobOrVectorType(f schema.Field) error {
	t := f.Type
	if t.IsVector() && !slices.Contains(vectorElementKinds, t.Member(0).Kind) {
		return option.Errorf("", "use booleans, integers, FLOAT or DOUBLE",
			"the vector column %s cannot hold %s", f.Name, t.Member(0).Nullable())
	}
	if t.Blob || !t.HasBlob() {
		return nil
	}
	isArrayOfBlobs := t.Kind == schema.Array && t.Member(0).Blob
	isMapToBlobs := t.Kind == schema.Map && !t.Member(0).HasBlob() && t.Member(1).Blob
	if !isArrayOfBlobs && !isMapToBlobs {
		return option.Errorf("", "a BLOB may be a column, the element of an ARRAY or the value of a MAP",
			"the column %s cannot be %s", f.Name, t.Nullable())
	}
	return nil
}
