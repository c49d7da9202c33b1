package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/suggest"
	"merger/internal/sql"
	"merger/schema"
)

// This file deals with the column lists of CREATE TABLE, both for sources (Kafka topics or files to read) and for
// stored Paimon tables.

// isPhysical reports whether a column is an ordinary one: neither computed (AS …) nor declared METADATA.
func isPhysical(column sql.Column) bool { return column.Expr == nil && column.MetadataKey == "" }

func physicalFields(s *sql.Create) (fields schema.Fields) {
	for _, column := range s.Columns {
		if isPhysical(column) {
			fields = append(fields, schema.Field{Name: column.Name, Type: column.Type, Comment: column.Comment})
		}
	}
	return fields
}

func namesOf(idents []sql.Ident) (names []string) {
	for _, ident := range idents {
		names = append(names, ident.Name)
	}
	return names
}

// identsAt turns names into identifiers that all have the same position in the script, for error messages.
func identsAt(at sql.Pos, names []string) (idents []sql.Ident) {
	for _, name := range names {
		idents = append(idents, sql.Ident{Pos: at, Name: strings.TrimSpace(name)})
	}
	return idents
}

// resolveColumns returns the indexes of named columns. It fails for a name that is unknown or repeated.
func resolveColumns(fields schema.Fields, idents []sql.Ident) []int {
	columns := fields.Indexes(namesOf(idents))
	for i, ident := range idents {
		if columns[i] < 0 {
			ident.Fail(suggest.Hint(ident.Name, fields.Names()), "the table has no stored column %s", ident.Name)
		}
		if slices.Contains(columns[:i], columns[i]) {
			ident.Fail("list it once", "the column %s is named twice", ident.Name)
		}
	}
	return columns
}

// resolveColumn is resolveColumns for one name that an argument of a procedure gives.
func resolveColumn(at sql.Pos, fields schema.Fields, name string) int {
	return resolveColumns(fields, identsAt(at, []string{name}))[0]
}

func checkColumnNames(s *sql.Create) {
	for i, column := range s.Columns {
		if hasColumn(s.Columns[:i], column.Name) {
			column.Fail("rename one", "there are two columns named %s", column.Name)
		}
	}
	resolveColumns(physicalFields(s), s.PrimaryKey)
	resolveColumns(physicalFields(s), s.PartitionKeys)
}

func hasColumn(columns []sql.Column, name string) bool {
	return slices.ContainsFunc(columns, func(column sql.Column) bool { return column.Name == name })
}

// asCreate returns the statement that would define a stored table.
func asCreate(at sql.Pos, definition *schema.Table) *sql.Create {
	s := &sql.Create{
		Pos:           at,
		Comment:       definition.Comment,
		PrimaryKey:    identsAt(at, definition.PrimaryKey),
		PartitionKeys: identsAt(at, definition.PartitionKeys),
	}
	for _, field := range definition.Fields {
		name := sql.Ident{Pos: at, Name: field.Name}
		s.Columns = append(s.Columns, sql.Column{Ident: name, Type: field.Type, Comment: field.Comment})
	}
	for _, key := range slices.Sorted(maps.Keys(definition.Options)) {
		s.Options = append(s.Options, sql.Option{Pos: at, Key: key, Value: definition.Options[key]})
	}
	return s
}

// expandLike returns a CREATE TABLE with all that its LIKE clause copies from another table or source.
func (p *planner) expandLike(s *sql.Create) *sql.Create {
	if s.Like == nil {
		return s
	}
	original := p.definitionToCopy(s.Like.Source)
	copies := func(feature string) bool { return s.Like.Modes[feature] != "EXCLUDING" }
	isLeftOut := func(column sql.Column) bool {
		if isPhysical(column) {
			return false
		}
		feature := "GENERATED"
		if column.MetadataKey != "" {
			feature = "METADATA"
		}
		return !copies(feature) || (s.Like.Modes[feature] == "OVERWRITING" && hasColumn(s.Columns, column.Name))
	}
	expanded := *s
	expanded.Columns = append(slices.DeleteFunc(slices.Clone(original.Columns), isLeftOut), s.Columns...)
	if copies("OPTIONS") {
		expanded.Options = slices.Concat(original.Options, s.Options)
	}
	if copies("CONSTRAINTS") && s.PrimaryKey == nil {
		expanded.PrimaryKey = original.PrimaryKey
	}
	if copies("PARTITIONS") && s.PartitionKeys == nil {
		expanded.PartitionKeys = original.PartitionKeys
	}
	return &expanded
}

func (p *planner) definitionToCopy(name sql.Name) *sql.Create {
	sourceOrView, table := p.find(p.current, name)
	if table != nil {
		return asCreate(name.Pos, table.latest())
	}
	if sourceOrView.Object == sql.View {
		name.Fail("name a table or a source", "LIKE cannot copy a view")
	}
	return sourceOrView.Create
}
