package catalog

import (
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// Retype changes the type of a column or a nested field. The new type must be able to hold every value of the old type.
//
// The new type of a ROW lists all the fields that the ROW is to have. Fields are matched by name. A field that is only
// in the new type is added, and a field that is only in the old type is dropped.
func (e *Edit) Retype(path []string, t schema.Type) error {
	f, err := e.Field(path)
	if err != nil {
		return err
	}
	changesMoreThanNullability := !t.Nullable().Equal(f.Type.Nullable())
	switch {
	case e.isKeyColumn(path) && changesMoreThanNullability:
		return option.Errorf("", rewriteHint,
			"the key column %s cannot change from %s, since its type decides a row's bucket and order",
			f.Name, f.Type.Nullable())
	case e.isKeyColumn(path):
		t.NotNull = f.Type.NotNull
	case e.isPartitionColumn(path) && changesMoreThanNullability:
		return option.Errorf("", rewriteHint,
			"the partition column %s cannot change from %s", f.Name, f.Type.Nullable())
	}
	e.pinTimeField(path[0])
	changed, err := e.changeType(path, f.Type, t)
	if err != nil {
		return err
	}
	f.Type = changed
	return nil
}

// changeType checks that a type may change into another. It returns the new type, in which the nested fields that stay
// keep their ids, and new ones get unused ids.
func (e *Edit) changeType(path []string, from, to schema.Type) (schema.Type, error) {
	const hint = "ADD a column of that type, fill it with UPDATE and CAST, DROP this one and RENAME the new one"
	name := strings.Join(path, ".")
	involvesBlobOrVector := from.HasBlob() || to.HasBlob() || from.IsVector() || to.IsVector()
	switch {
	case to.NotNull && !from.NotNull:
		return from, option.Errorf("", "leave out NOT NULL, and filter nulls in the job",
			"%s cannot become NOT NULL, since stored rows may hold nulls", name)
	case involvesBlobOrVector && !from.Nullable().Equal(to.Nullable()):
		return from, option.Errorf("", hint, "%s cannot change from %s to %s", name, from.Nullable(), to.Nullable())
	case !from.Kind.IsNested() && value.Widens(from, to):
		return to, nil
	case differOnlyInMembers(from, to):
		return e.changeMembers(path, from, to)
	}
	return from, option.Errorf("", hint,
		"changing %s from %s to %s could lose data", name, from.Nullable(), to.Nullable())
}

// differOnlyInMembers reports whether two types are both ROWs, both ARRAYs, or both MAPs with the same type of key.
func differOnlyInMembers(a, b schema.Type) bool {
	if a.Kind != b.Kind || !a.Kind.IsNested() {
		return false
	}
	return a.Kind != schema.Map || a.Member(0).Nullable().Equal(b.Member(0).Nullable())
}

// changeMembers is changeType for two nested types of the same kind.
func (e *Edit) changeMembers(path []string, from, to schema.Type) (schema.Type, error) {
	name := strings.Join(path, ".")
	to.Fields = slices.Clone(to.Fields)
	// lastKept is the position in from of the last member so far that both types have.
	lastKept := -1
	for i, member := range to.Fields {
		memberPath := append(slices.Clip(path), member.Name)
		at := schema.Fields(from.Fields).Index(member.Name)
		var err error
		switch {
		case at < 0:
			to.Fields[i], err = e.newField(memberPath, member.Type)
			to.Fields[i].Comment = member.Comment
		case at < lastKept:
			err = option.Errorf("", "keep their order", "the fields of the ROW %s cannot be reordered", name)
		case from.Kind == schema.Map && i == 0:
			to.Fields[i] = from.Fields[i] // A map's key stays exactly as it is.
		default:
			lastKept = at
			to.Fields[i].ID = from.Fields[at].ID
			to.Fields[i].Type, err = e.changeType(memberPath, from.Fields[at].Type, member.Type)
		}
		if err != nil {
			return from, err
		}
	}
	if to.Kind == schema.Row && lastKept < 0 {
		hint := "RENAME its fields one by one, as in " + name + "." + from.Fields[0].Name + " TO …"
		return from, option.Errorf("", hint, "the new type of %s keeps none of its fields", name)
	}
	return to, nil
}
