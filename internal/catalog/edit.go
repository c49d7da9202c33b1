package catalog

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/schema"
)

// rewriteHint is the advice for a change that the stored files rule out.
const rewriteHint = "write the rows to a new table"

// Edit builds the next version of a table's definition, for ALTER TABLE. Its errors are of type *option.Error.
//
// Its methods take a path: a column's name, followed by the names of nested fields, as in items.element.price. The
// member of an ARRAY is named "element", and the value of a MAP is named "value".
type Edit struct {
	*schema.Table
	// highestID is the highest field id that the table has ever had. Ids are never reused.
	highestID int
}

// NewEdit starts an Edit, given all the definitions that the table has had, oldest first.
func NewEdit(past []*schema.Table) *Edit {
	e := &Edit{Table: new(*past[len(past)-1])}
	e.Fields = cloneFields(e.Fields)
	e.Options = maps.Clone(e.Options)
	e.PrimaryKey = slices.Clone(e.PrimaryKey)
	for _, version := range past {
		e.highestID = max(e.highestID, version.Fields.HighestID())
	}
	return e
}

// cloneFields returns a deep copy.
func cloneFields(fields []schema.Field) []schema.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Type.Fields = cloneFields(fields[i].Type.Fields)
	}
	return fields
}

// siblings returns the list of fields that holds, or would hold, the field at a path: the table's columns, or the
// members of the enclosing type. It also reports whether those fields have names of their own, as columns and the
// fields of a ROW do, and the members of an ARRAY or a MAP do not.
func (e *Edit) siblings(path []string) (fields *[]schema.Field, isNamed bool, err error) {
	fields = (*[]schema.Field)(&e.Fields)
	isNamed = true
	for i, name := range path[:len(path)-1] {
		at, err := indexIn(*fields, path[:i+1])
		if err != nil {
			return nil, false, err
		}
		t := &(*fields)[at].Type
		if !t.Kind.IsNested() || (t.Kind == schema.Map && path[i+1] == "key") {
			return nil, false, option.Errorf("", "name a field of a ROW, an ARRAY's element or a MAP's value",
				"%s is %s, and has no %s to change", name, t, path[i+1])
		}
		fields = &t.Fields
		isNamed = t.Kind == schema.Row
	}
	return fields, isNamed, nil
}

// namedSiblings is like siblings, but fails for a member of an ARRAY or a MAP, which cannot be added, dropped or
// renamed.
func (e *Edit) namedSiblings(path []string) (*[]schema.Field, error) {
	fields, isNamed, err := e.siblings(path)
	if err != nil {
		return nil, err
	}
	if !isNamed {
		return nil, option.Errorf("", "name a field of a ROW, as in items.element.price",
			"%s is no field of a ROW", strings.Join(path, "."))
	}
	return fields, nil
}

// indexIn returns the position in fields of the last name of a path, and fails if there is no such field.
func indexIn(fields schema.Fields, path []string) (int, error) {
	name := path[len(path)-1]
	at := fields.Index(name)
	if at < 0 {
		return at, option.Errorf("", suggest.Hint(name, fields.Names()),
			"the table has no column %s", strings.Join(path, "."))
	}
	return at, nil
}

// checkNameIsFree fails if fields has a field with the last name of a path.
func checkNameIsFree(fields schema.Fields, path []string) error {
	if fields.Index(path[len(path)-1]) >= 0 {
		return option.Errorf("", "choose another name", "the table already has a column %s", strings.Join(path, "."))
	}
	return nil
}

func (e *Edit) isKeyColumn(path []string) bool {
	return len(path) == 1 && slices.Contains(forMerging(e.Table).PrimaryKey, path[0])
}

func (e *Edit) isPartitionColumn(path []string) bool {
	return len(path) == 1 && slices.Contains(e.PartitionKeys, path[0])
}

// Field returns the field at a path. The caller may change its comment through the pointer.
func (e *Edit) Field(path []string) (*schema.Field, error) {
	fields, _, err := e.siblings(path)
	if err != nil {
		return nil, err
	}
	at, err := indexIn(*fields, path)
	if err != nil {
		return nil, err
	}
	return &(*fields)[at], nil
}

// Add appends a column, or a field of a ROW. In the stored rows, it is null.
func (e *Edit) Add(path []string, t schema.Type) error {
	fields, err := e.namedSiblings(path)
	if err != nil {
		return err
	}
	if err := checkNameIsFree(*fields, path); err != nil {
		return err
	}
	added, err := e.newField(path, t)
	if err != nil {
		return err
	}
	e.pinTimeField(path[0])
	*fields = append(*fields, added)
	return nil
}

// newField returns a field with unused ids, named after the end of a path.
func (e *Edit) newField(path []string, t schema.Type) (schema.Field, error) {
	if t.NotNull {
		return schema.Field{}, option.Errorf("", "let it be null",
			"the new column %s cannot be NOT NULL, since the stored rows have no value for it", strings.Join(path, "."))
	}
	return numberFields([]schema.Field{{Name: path[len(path)-1], Type: t}}, true, &e.highestID)[0], nil
}

// Drop removes a column and its options, or a field of a ROW.
func (e *Edit) Drop(path []string) error {
	fields, err := e.namedSiblings(path)
	if err != nil {
		return err
	}
	at, err := indexIn(*fields, path)
	isColumn := len(path) == 1
	switch {
	case err != nil:
		return err
	case e.isKeyColumn(path):
		return option.Errorf("", rewriteHint, "the key column %s cannot be dropped", path[0])
	case e.isPartitionColumn(path):
		return option.Errorf("", rewriteHint, "the partition column %s cannot be dropped", path[0])
	case isColumn && len(*fields) == 1:
		return option.Errorf("", "drop the table", "%s is the table's last column", path[0])
	case len(*fields) == 1:
		return option.Errorf("", "drop the ROW itself", "%s is the last field of its ROW", strings.Join(path, "."))
	}
	e.pinTimeField(path[0])
	*fields = slices.Delete(*fields, at, at+1)
	if isColumn {
		return e.dropFromOptions(path[0])
	}
	return nil
}

// Rename renames a column or a field of a ROW, also in the primary key and in the options.
func (e *Edit) Rename(path []string, name string) error {
	fields, err := e.namedSiblings(path)
	if err != nil {
		return err
	}
	at, err := indexIn(*fields, path)
	if err != nil {
		return err
	}
	newPath := append(slices.Clone(path[:len(path)-1]), name)
	if err := checkNameIsFree(*fields, newPath); err != nil {
		return err
	}
	if e.isPartitionColumn(path) {
		return option.Errorf("", rewriteHint,
			"the partition column %s cannot be renamed, since folders bear its name", path[0])
	}
	if len(path) == 1 && (*fields)[at].Type.HasBlob() {
		return option.Errorf("", "ADD a column, fill it with UPDATE and DROP this one",
			"the blob column %s cannot be renamed", path[0])
	}
	(*fields)[at].Name = name
	e.renameInOptions(path, name)
	return nil
}

// Move puts a column right after the column named after. If after is "", the column becomes the first.
func (e *Edit) Move(path []string, after string) error {
	if len(path) > 1 {
		return option.Errorf("", "leave out FIRST and AFTER; a new field goes last",
			"the fields of a ROW cannot be reordered")
	}
	at, err := indexIn(e.Fields, path)
	if err != nil {
		return err
	}
	if after == path[0] {
		return option.Errorf("", "name another column", "%s cannot go after itself", after)
	}
	moved := e.Fields[at]
	e.Fields = slices.Delete(e.Fields, at, at+1)
	afterAt := -1
	if after != "" {
		afterAt, err = indexIn(e.Fields, []string{after})
	}
	e.Fields = slices.Insert(e.Fields, afterAt+1, moved)
	return err
}
