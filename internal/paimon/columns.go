package paimon

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/schema"
)

// Home says which kind of file holds a column of a table without a key.
type Home uint8

// The homes. The last two are the dedicated ones.
const (
	InNormalFile Home = iota
	InVectorFile
	InBlobFile
)

// RowTrackingFields are the columns that a query on a table with row tracking sees after the table's own columns.
var RowTrackingFields = schema.Fields{
	{Name: "_ROW_ID", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
	{Name: "_SEQUENCE_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
}

const shortListKey = "data-evolution.write-cols-optimization.enabled"

// HoldsDescriptors reports whether a BLOB column stores only where its bytes lie.
func HoldsDescriptors(d *schema.Table, f schema.Field) bool {
	return f.Type.Blob && slices.Contains(option.NewReader(d.Options).List("blob-descriptor-field", ","), f.Name)
}

// HomeOf returns where a column is written.
func HomeOf(d *schema.Table, f schema.Field) Home {
	switch {
	case f.Type.HasBlob() && !HoldsDescriptors(d, f):
		return InBlobFile
	case f.Type.IsVector() && d.Options["vector.file.format"] != "":
		return InVectorFile
	}
	return InNormalFile
}

// Home returns the kind of the file.
func (f *DataFile) Home() Home {
	switch {
	case strings.HasSuffix(f.Name, ".blob"):
		return InBlobFile
	case strings.Contains(f.Name, ".vector."):
		return InVectorFile
	}
	return InNormalFile
}

// unlisted returns the columns of a file that lists none.
func unlisted(d *schema.Table) schema.Fields {
	if !strings.EqualFold(d.Options[shortListKey], "true") {
		return d.Fields
	}
	return slices.DeleteFunc(slices.Clone(d.Fields), func(f schema.Field) bool { return HomeOf(d, f) != InNormalFile })
}

// pick returns the named columns. A name such as s.a stands for one field of a ROW, and the ROW then has only such fields.
func pick(fields schema.Fields, names []string) (picked schema.Fields) {
	for _, name := range names {
		if at := fields.Index(name); at >= 0 {
			picked = append(picked, fields[at])
			continue
		}
		for _, f := range fields {
			child, inside := strings.CutPrefix(name, f.Name+".")
			if at := schema.Fields(f.Type.Fields).Index(child); inside && at >= 0 && f.Type.Kind == schema.Row {
				member := f.Type.Fields[at]
				f.Type.Fields = nil
				if picked.Index(f.Name) < 0 {
					picked = append(picked, f)
				}
				row := &picked[picked.Index(f.Name)].Type
				row.Fields = append(slices.Clip(row.Fields), member)
			}
		}
	}
	return picked
}

// Columns returns the columns that a file holds, given the definition that it was written under.
func (f *DataFile) Columns(written *schema.Table) schema.Fields {
	if f.WriteColumns == nil {
		return unlisted(written)
	}
	return pick(written.Fields, *f.WriteColumns)
}

// listColumns reverses Columns. It also returns the names of the columns that are whole.
func listColumns(d *schema.Table, fields schema.Fields) (list *[]string, whole []string) {
	var names []string
	whole = []string{}
	for _, f := range fields {
		if len(f.Type.Fields) == len(d.Fields[d.Fields.Index(f.Name)].Type.Fields) {
			names = append(names, f.Name)
			whole = append(whole, f.Name)
			continue
		}
		for _, child := range f.Type.Fields {
			names = append(names, f.Name+"."+child.Name)
		}
	}
	if slices.Equal(names, unlisted(d).Names()) {
		return nil, whole
	}
	return &names, whole
}

// CheckColumns fails if the file lists a path that is no direct field of a ROW. To pass over it would show older values.
func (f *DataFile) CheckColumns(written *schema.Table) error {
	for i := 0; f.WriteColumns != nil && i < len(*f.WriteColumns); i++ {
		if name := (*f.WriteColumns)[i : i+1]; strings.Contains(name[0], ".") && pick(written.Fields, name) == nil {
			return fmt.Errorf("the file %s lists %s, which is neither a column nor a direct field of one; roll back to an earlier snapshot", f.Name, name[0])
		}
	}
	return nil
}
