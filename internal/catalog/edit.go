package catalog

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// Edit is the next version of a definition, in the making. Its errors are of type *option.Error.
//
// A path names a column, and then fields inside it. An array's is "element", and a map's "value".
type Edit struct {
	*schema.Table
	highestID int
}

// NewEdit starts from the last of a table's definitions.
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

func cloneFields(fields []schema.Field) []schema.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Type.Fields = cloneFields(fields[i].Type.Fields)
	}
	return fields
}

// siblings returns the list that a path ends in, and whether that is a ROW's or the table's.
func (e *Edit) siblings(path []string) (fields *[]schema.Field, named bool, err error) {
	fields = (*[]schema.Field)(&e.Fields)
	named = true
	for i, name := range path[:len(path)-1] {
		at, err := indexIn(*fields, path[:i+1])
		if err != nil {
			return nil, false, err
		}
		t := &(*fields)[at].Type
		if !t.Kind.IsNested() || (t.Kind == schema.Map && path[i+1] == "key") {
			return nil, false, option.Errorf("", "name a field of a ROW, an ARRAY's element or a MAP's value", "%s is %s, and has no %s to change", name, t, path[i+1])
		}
		fields = &t.Fields
		named = t.Kind == schema.Row
	}
	return fields, named, nil
}

func indexIn(fields schema.Fields, path []string) (int, error) {
	at := fields.Index(path[len(path)-1])
	if at < 0 {
		return at, option.Errorf("", suggest.Hint(path[len(path)-1], fields.Names()), "the table has no column %s", strings.Join(path, "."))
	}
	return at, nil
}

// find returns a field's list and its place in it. Only a named field can be added, dropped or renamed.
func (e *Edit) find(path []string, mustBeNamed, mustExist bool) (*[]schema.Field, int, error) {
	fields, named, err := e.siblings(path)
	if err != nil {
		return nil, 0, err
	}
	at, err := indexIn(*fields, path)
	switch {
	case mustBeNamed && !named:
		err = option.Errorf("", "go on to a ROW, as in items.element.price", "%s is no field of a ROW", strings.Join(path, "."))
	case !mustExist && at >= 0:
		err = option.Errorf("", "choose another name", "the table already has a column %s", strings.Join(path, "."))
	case !mustExist:
		err = nil
	}
	return fields, at, err
}

// Field returns the field at a path, to be read or given a comment.
func (e *Edit) Field(path []string) (*schema.Field, error) {
	fields, at, err := e.find(path, false, true)
	if err != nil {
		return nil, err
	}
	return &(*fields)[at], nil
}

// Add appends a column, which the stored rows have as null.
func (e *Edit) Add(path []string, t schema.Type) error {
	fields, _, err := e.find(path, true, false)
	if err != nil {
		return err
	}
	added, err := e.number(path, t)
	e.pinTimeField(path[0])
	*fields = append(*fields, added)
	return err
}

func (e *Edit) number(path []string, t schema.Type) (schema.Field, error) {
	f := numberFields([]schema.Field{{Name: path[len(path)-1], Type: t}}, true, &e.highestID)[0]
	if t.NotNull {
		return f, option.Errorf("", "let it be null", "the new column %s cannot be NOT NULL, since the stored rows have no value for it", strings.Join(path, "."))
	}
	return f, nil
}

// Drop removes a column, and its options.
func (e *Edit) Drop(path []string) error {
	fields, at, err := e.find(path, true, true)
	switch {
	case err != nil:
		return err
	case len(path) == 1 && slices.Contains(keyed(e.Table).PrimaryKey, path[0]):
		return option.Errorf("", "write the rows to a new table", "the key column %s cannot be dropped", path[0])
	case len(path) == 1 && slices.Contains(e.PartitionKeys, path[0]):
		return option.Errorf("", "write the rows to a new table", "the partition column %s cannot be dropped", path[0])
	case len(path) == 1 && len(*fields) == 1:
		return option.Errorf("", "drop the table", "%s is the table's last column", path[0])
	case len(*fields) == 1:
		return option.Errorf("", "drop the ROW itself", "%s is the last field of its ROW", strings.Join(path, "."))
	}
	e.pinTimeField(path[0])
	*fields = slices.Delete(*fields, at, at+1)
	if len(path) == 1 {
		return e.dropFromOptions(path[0])
	}
	return nil
}

// Rename renames a column wherever the definition names it.
func (e *Edit) Rename(path []string, name string) error {
	fields, at, err := e.find(path, true, true)
	if err == nil {
		_, _, err = e.find(append(slices.Clone(path[:len(path)-1]), name), true, false)
	}
	if err != nil {
		return err
	}
	if len(path) == 1 && slices.Contains(e.PartitionKeys, path[0]) {
		return option.Errorf("", "write the rows to a new table", "the partition column %s cannot be renamed, since folders bear its name", path[0])
	}
	if len(path) == 1 && (*fields)[at].Type.HasBlob() {
		return option.Errorf("", "ADD a column, fill it with UPDATE and DROP this one", "the blob column %s cannot be renamed", path[0])
	}
	(*fields)[at].Name = name
	e.renameInOptions(path, name)
	return nil
}

// Move puts a column after another, or first if that is "".
func (e *Edit) Move(path []string, after string) error {
	if len(path) > 1 {
		return option.Errorf("", "leave out FIRST and AFTER; a new field goes last", "the fields of a ROW cannot be reordered")
	}
	at, err := indexIn(e.Fields, path)
	if err != nil {
		return err
	} else if after == path[0] {
		return option.Errorf("", "name another column", "%s cannot go after itself", after)
	}
	moved := e.Fields[at]
	to := -1
	e.Fields = slices.Delete(e.Fields, at, at+1)
	if after != "" {
		to, err = indexIn(e.Fields, []string{after})
	}
	e.Fields = slices.Insert(e.Fields, to+1, moved)
	return err
}

// Retype widens a column. A ROW is restated: its fields are matched by name, and the others are added or dropped.
func (e *Edit) Retype(path []string, t schema.Type) error {
	f, err := e.Field(path)
	if err != nil {
		return err
	}
	if len(path) == 1 && slices.Contains(keyed(e.Table).PrimaryKey, f.Name) {
		t.NotNull = f.Type.NotNull
		if !t.Equal(f.Type) {
			return option.Errorf("", "write the rows to a new table", "the key column %s cannot change from %s, since that decides where its row lies", f.Name, f.Type.Nullable())
		}
	} else if len(path) == 1 && slices.Contains(e.PartitionKeys, f.Name) && !t.Nullable().Equal(f.Type.Nullable()) {
		return option.Errorf("", "write the rows to a new table", "the partition column %s cannot change from %s", f.Name, f.Type.Nullable())
	}
	e.pinTimeField(path[0])
	f.Type, err = e.retype(path, f.Type, t)
	return err
}

func (e *Edit) retype(path []string, from, to schema.Type) (schema.Type, error) {
	name := strings.Join(path, ".")
	hint := "ADD a column of that type, fill it with UPDATE and CAST, DROP this one and RENAME the new one"
	switch {
	case to.NotNull && !from.NotNull:
		return from, option.Errorf("", "leave out NOT NULL, and filter nulls in the job", "%s cannot become NOT NULL, since stored rows may hold nulls", name)
	case (from.HasBlob() || to.HasBlob() || from.IsVector() || to.IsVector()) && !from.Nullable().Equal(to.Nullable()):
		return from, option.Errorf("", hint, "%s cannot change from %s to %s", name, from.Nullable(), to.Nullable())
	case !from.Kind.IsNested() && value.Widens(from, to):
		return to, nil
	case from.Kind != to.Kind, !from.Kind.IsNested(), from.Kind == schema.Map && !from.Member(0).Nullable().Equal(to.Member(0).Nullable()):
		return from, option.Errorf("", hint, "changing %s from %s to %s could lose data", name, from.Nullable(), to.Nullable())
	}
	to.Fields = slices.Clone(to.Fields)
	last := -1
	for i, f := range to.Fields {
		var err error
		inner := append(slices.Clip(path), f.Name)
		switch at := schema.Fields(from.Fields).Index(f.Name); {
		case at < 0:
			to.Fields[i], err = e.number(inner, f.Type)
			to.Fields[i].Comment = f.Comment
		case at < last:
			err = option.Errorf("", "keep their order", "the fields of the ROW %s cannot be reordered", name)
		case from.Kind == schema.Map && i == 0:
			to.Fields[i] = from.Fields[i]
		default:
			to.Fields[i].ID = from.Fields[at].ID
			last = at
			to.Fields[i].Type, err = e.retype(inner, from.Fields[at].Type, f.Type)
		}
		if err != nil {
			return from, err
		}
	}
	if to.Kind == schema.Row && last < 0 {
		return from, option.Errorf("", "RENAME its fields one by one, as in "+name+"."+from.Fields[0].Name+" TO …", "the new type of %s keeps none of its fields", name)
	}
	return to, nil
}
