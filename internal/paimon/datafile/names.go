package datafile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"merger/schema"
)

// Match returns one of the declared fields as the file spells it, or nil if the file lacks it. A name in another letter
// case counts where the exact one is absent, in ROWs too. Missing lists what the file lacks, as paths such as a.b.
func (c *Columns) Match(declared schema.Fields, i int) (stored *schema.Field, missing []string, err error) {
	defer c.survive(&err)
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

type nameMatcher struct {
	missing []string
	err     error
}

func (m *nameMatcher) matchField(
	parent *parquet.Column, declared schema.Fields, i int, prefix string,
) (schema.Field, bool) {
	field := declared[i]
	path := prefix + declared[i].Name
	column := parent.Column(field.Name)
	if column == nil {
		others := slices.DeleteFunc(slices.Clone(parent.Columns()), func(other *parquet.Column) bool {
			return !strings.EqualFold(other.Name(), field.Name) || declared.Index(other.Name()) >= 0
		})
		if len(others) == 0 {
			m.missing = append(m.missing, path)
			return field, false
		}
		if len(others) > 1 {
			m.err = fmt.Errorf("the column %s could be its %s or its %s; spell it as one of them",
				path, others[0].Name(), others[1].Name())
		}
		column = others[0]
	}
	field.Name = column.Name()
	field.Type = m.matchType(column, column.Repeated(), field.Type, path)
	return field, true
}

// matchType respells the fields of the ROWs in a type. It walks the column as storedType does, and leaves a type that
// does not suit the column for Want to refuse.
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
