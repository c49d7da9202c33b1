package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// listing returns a query with one column, and a row for each text.
func listing(at sql.Pos, column string, texts ...string) *Query {
	values := &plan.Values{Columns: schema.Fields{{Name: column, Type: value.StringType}}}
	for _, text := range texts {
		values.Rows = append(values.Rows, []*expr.Expr{expr.Text(text)})
	}
	return &Query{Pos: at, Root: values}
}

func (p *planner) show(s *sql.Show) *Query {
	column := string(s.Object) + " name"
	in := p.current
	switch {
	case s.Create != nil:
		return listing(s.Pos, "result", p.showCreate(*s.Create))
	case s.Current && s.Object == sql.Catalog:
		return listing(s.Pos, "current "+column, in.catalog)
	case s.Current:
		return listing(s.Pos, "current "+column, in.database)
	case s.Object == sql.Catalog:
		return listing(s.Pos, column, slices.Sorted(maps.Keys(p.catalogs))...)
	case s.Object == sql.Database:
		if s.In != nil {
			in.catalog = s.In.String()
		}
		_, c := p.namedCatalog(s.Pos, in.catalog)
		return listing(s.Pos, column, p.databases(s.Pos, c)...)
	case s.In != nil:
		in = p.namespace(s.In.Pos, in, s.In.Parts)
	}
	return listing(s.Pos, column, p.tableNames(s.Pos, in, s.Object == sql.View)...)
}

// showCreate returns the CREATE TABLE of a stored table, without the options that hold secrets.
func (p *planner) showCreate(name sql.Name) string {
	_, t := p.find(p.current, name)
	if t == nil {
		name.Fail("DESCRIBE it to see its columns",
			"%s is a source or a view, and only a stored table has a stored definition", name)
	}
	definition := t.latest()
	var columns, options []string
	for _, field := range definition.Fields {
		columns = append(columns, sql.QuoteNames(field.Name)+" "+field.Type.String()+commentClause(field.Comment))
	}
	if len(definition.PrimaryKey) > 0 {
		columns = append(columns, "PRIMARY KEY ("+sql.QuoteNames(definition.PrimaryKey...)+") NOT ENFORCED")
	}
	for _, key := range slices.Sorted(maps.Keys(definition.Options)) {
		if !catalog.HoldsSecret(definition, key) {
			options = append(options, sql.QuoteText(key)+" = "+sql.QuoteText(definition.Options[key]))
		}
	}
	clauses := commentClause(definition.Comment)
	if len(definition.PartitionKeys) > 0 {
		clauses += " PARTITIONED BY (" + sql.QuoteNames(definition.PartitionKeys...) + ")"
	}
	return fmt.Sprintf("CREATE TABLE %s (\n  %s\n)%s WITH (\n  %s\n)",
		sql.QuoteNames(name.Last()), strings.Join(columns, ",\n  "), clauses, strings.Join(options, ",\n  "))
}

func commentClause(comment string) string {
	if comment == "" {
		return ""
	}
	return " COMMENT " + sql.QuoteText(comment)
}

var booleanType = schema.Type{Kind: schema.Boolean}

// describeColumns are the columns of Flink's DESCRIBE. The last is left out if no column has a comment.
var describeColumns = schema.Fields{
	{Name: "name", Type: value.StringType},
	{Name: "type", Type: value.StringType},
	{Name: "null", Type: booleanType},
	{Name: "key", Type: value.StringType},
	{Name: "extras", Type: value.StringType},
	{Name: "watermark", Type: value.StringType},
	{Name: "comment", Type: value.StringType},
}

// describe lists the columns of a table, a source or a view. For a table, "extras" says how a new value of each column
// is merged with the stored value.
func (p *planner) describe(s *sql.Describe) *Query {
	described := p.from(tableScope{home: p.current}, &sql.From{Pos: s.Name.Pos, Name: s.Name})
	var table *catalog.Table
	if _, t := p.lookUp(s.Name.Pos, p.objectName(p.current, s.Name)); t != nil {
		// A table that merger cannot write has no merge rules to describe, which is no error here.
		table, _ = catalog.NewTable(t.name, t.place, t.latest())
	}
	values := &plan.Values{Columns: describeColumns}
	if !slices.ContainsFunc(described.fields, func(f schema.Field) bool { return f.Comment != "" }) {
		values.Columns = describeColumns[:len(describeColumns)-1]
	}
	nullIfEmpty := func(text string) *expr.Expr {
		return expr.Constant(value.Value{S: text, Valid: text != ""}, value.StringType)
	}
	for i, field := range described.shown() {
		var key string
		var extras []string
		if table != nil && slices.Contains(table.Schema.PrimaryKey, field.Name) {
			key = "PRI(" + strings.Join(table.Schema.PrimaryKey, ", ") + ")"
		} else if table != nil {
			extras = append(extras, table.Rules.Describe(i))
		}
		if field.Default != nil {
			extras = append(extras, "default "+*field.Default)
		}
		row := []*expr.Expr{
			expr.Text(field.Name),
			expr.Text(field.Type.Nullable().String()),
			expr.Constant(value.Bool(!field.Type.NotNull), booleanType),
			nullIfEmpty(key),
			nullIfEmpty(strings.Join(extras, ", ")),
			plan.Null(value.StringType),
			nullIfEmpty(field.Comment),
		}
		values.Rows = append(values.Rows, row[:len(values.Columns)])
	}
	return &Query{Pos: s.Pos, Root: values}
}
