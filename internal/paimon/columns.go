package paimon

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/schema"
)

// In a table without a primary key, the columns of a row may be spread over several data files, and a newer file may
// replace just some columns of older rows. A file's manifest entry (DataFile) says which columns the file holds.

// FileKind says which kind of data file holds a column, in a table without a primary key.
type FileKind uint8

// The kinds of data file. Paimon calls the last two "dedicated" files.
const (
	// InNormalFile is the Parquet file of the ordinary columns.
	InNormalFile FileKind = iota
	// InVectorFile is a separate Parquet file for VECTOR columns.
	InVectorFile
	// InBlobFile is a separate file for one BLOB column.
	InBlobFile
)

// RowTrackingFields are the columns that a query sees after the table's own columns, if the table has row tracking,
// which gives each row an id.
var RowTrackingFields = schema.Fields{
	{Name: "_ROW_ID", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
	{Name: "_SEQUENCE_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
}

// HoldsDescriptors reports whether a column is a BLOB that stores only descriptors, and not the blobs' bytes. A
// descriptor is a reference to a range of bytes in another file.
func HoldsDescriptors(d *schema.Table, f schema.Field) bool {
	return f.Type.Blob && slices.Contains(option.NewReader(d.Options).List("blob-descriptor-field", ","), f.Name)
}

// FileKindOf returns the kind of file that a column is written to.
func FileKindOf(d *schema.Table, f schema.Field) FileKind {
	switch {
	case f.Type.HasBlob() && !HoldsDescriptors(d, f):
		return InBlobFile
	case f.Type.IsVector() && d.Options["vector.file.format"] != "":
		return InVectorFile
	}
	return InNormalFile
}

// FileKind returns the kind of the file, which its name tells.
func (f *DataFile) FileKind() FileKind {
	switch {
	case strings.HasSuffix(f.Name, ".blob"):
		return InBlobFile
	case strings.Contains(f.Name, ".vector."):
		return InVectorFile
	}
	return InNormalFile
}

// defaultColumns returns the columns that a data file holds if its manifest entry lists no columns.
func defaultColumns(d *schema.Table) schema.Fields {
	if !strings.EqualFold(d.Options["data-evolution.write-cols-optimization.enabled"], "true") {
		return d.Fields
	}
	hasOwnFiles := func(f schema.Field) bool { return FileKindOf(d, f) != InNormalFile }
	return slices.DeleteFunc(slices.Clone(d.Fields), hasOwnFiles)
}

// pickColumns returns the columns with the given names, and skips unknown names. A name such as "address.city" stands
// for one field of a ROW column. The result then has that ROW column with only the named fields.
func pickColumns(fields schema.Fields, names []string) (picked schema.Fields) {
	for _, name := range names {
		if at := fields.Index(name); at >= 0 {
			picked = append(picked, fields[at])
			continue
		}
		for _, column := range fields {
			memberName, isInside := strings.CutPrefix(name, column.Name+".")
			at := schema.Fields(column.Type.Fields).Index(memberName)
			if !isInside || at < 0 || column.Type.Kind != schema.Row {
				continue
			}
			member := column.Type.Fields[at]
			if picked.Index(column.Name) < 0 {
				column.Type.Fields = nil
				picked = append(picked, column)
			}
			row := &picked[picked.Index(column.Name)].Type
			row.Fields = append(slices.Clip(row.Fields), member)
		}
	}
	return picked
}

// Columns returns the columns that the file holds, given the version of the table's definition that the file was
// written with.
func (f *DataFile) Columns(written *schema.Table) schema.Fields {
	if f.WriteColumns == nil {
		return defaultColumns(written)
	}
	return pickColumns(written.Fields, *f.WriteColumns)
}

// listColumns returns DataFile.WriteColumns for a file that holds the given fields. It also returns the names of the
// columns that the file holds whole, which excludes a ROW column with only some of its fields.
func listColumns(d *schema.Table, fields schema.Fields) (list *[]string, whole []string) {
	var names []string
	whole = []string{}
	for _, f := range fields {
		declared := d.Fields[d.Fields.Index(f.Name)]
		if len(f.Type.Fields) == len(declared.Type.Fields) {
			names = append(names, f.Name)
			whole = append(whole, f.Name)
			continue
		}
		for _, member := range f.Type.Fields {
			names = append(names, f.Name+"."+member.Name)
		}
	}
	if slices.Equal(names, defaultColumns(d).Names()) {
		return nil, whole
	}
	return &names, whole
}

// CheckColumns fails if the file's manifest entry lists a nested path that merger cannot read, such as "a.b.c". If a
// reader ignored that path, it would silently return the field's outdated values from an older file.
func (f *DataFile) CheckColumns(written *schema.Table) error {
	if f.WriteColumns == nil {
		return nil
	}
	for _, name := range *f.WriteColumns {
		if strings.Contains(name, ".") && pickColumns(written.Fields, []string{name}) == nil {
			return fmt.Errorf("the file %s lists %s, which is neither a column nor a direct field of one; "+
				"roll back to an earlier snapshot", f.Name, name)
		}
	}
	return nil
}
