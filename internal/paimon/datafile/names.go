package datafile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"merger/schema"
)

// Match finds the column of the Parquet file that corresponds to declared[i], a column that the user has declared.
// Names are compared exactly first, and then ignoring letter case. The same goes for the fields of a ROW.
//
// It returns a copy of declared[i] with the names that the file uses, which can be passed to Columns.Want to read the
// column, or nil if the file lacks the column. It also lists each column or ROW field that the file lacks, as a path
// such as "address.city".
func (c *Columns) Match(declared schema.Fields, i int) (stored *schema.Field, missing []string, err error) {
	defer c.recoverDamage(&err)
	var m nameMatcher
	field, found := m.matchField(c.footer.Root(), declared, i, "")
	switch {
	case m.err != nil:
		return nil, nil, fmt.Errorf("read %s: %w", c.location, m.err)
	case !found:
		return nil, m.missing, nil
	}
	return &field, m.missing, nil
}

// nameMatcher collects the problems that one call of Match finds.
type nameMatcher struct {
	missing []string
	err     error
}

// matchField returns declared[i] with the names that it has among the children of parent, and whether it was found
// there.
func (m *nameMatcher) matchField(
	parent *parquet.Column, declared schema.Fields, i int, prefix string,
) (schema.Field, bool) {
	field := declared[i]
	path := prefix + declared[i].Name
	column := parent.Column(field.Name)
	if column == nil {
		// A column whose exact name belongs to another declared field is not a candidate.
		candidates := slices.DeleteFunc(slices.Clone(parent.Columns()), func(other *parquet.Column) bool {
			return !strings.EqualFold(other.Name(), field.Name) || declared.Index(other.Name()) >= 0
		})
		if len(candidates) == 0 {
			m.missing = append(m.missing, path)
			return field, false
		}
		if len(candidates) > 1 {
			m.err = fmt.Errorf("the column %s could be the file's %s or %s; spell it as one of them",
				path, candidates[0].Name(), candidates[1].Name())
		}
		column = candidates[0]
	}
	field.Name = column.Name()
	field.Type = m.matchType(column, column.Repeated(), field.Type, path)
	return field, true
}

// matchType gives the ROW fields inside a type the names that they have in the file. Parquet has several layouts for
// lists and maps, and matchType must recognise the same ones as storedType, which derives a column's type for reading.
// If the type does not suit the column, the type is returned unchanged, and Columns.Want refuses it later.
func (m *nameMatcher) matchType(column *parquet.Column, repeated bool, t schema.Type, path string) schema.Type {
	if !t.Kind.IsNested() || column.Leaf() {
		return t
	}
	declared := t.Fields
	children := column.Columns()
	t.Fields = slices.Clone(declared)
	matchMember := func(i int, member *parquet.Column, repeated bool) {
		t.Fields[i].Type = m.matchType(member, repeated, t.Fields[i].Type, path)
	}
	switch {
	case repeated && t.Kind != schema.Row:
		matchMember(0, column, false)
	case t.Kind == schema.Row:
		for i := range declared {
			t.Fields[i], _ = m.matchField(column, declared, i, path+".")
		}
	case len(children) == 1 && children[0].Repeated():
		switch inner := children[0].Columns(); {
		case len(inner) == 2 && t.Kind == schema.Map:
			matchMember(1, inner[1], inner[1].Repeated())
		case len(inner) == 1 && children[0].Name() != "array":
			matchMember(0, inner[0], inner[0].Repeated())
		default:
			matchMember(0, children[0], false)
		}
	}
	return t
}
