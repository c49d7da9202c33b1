package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

var (
	booleanType = schema.Type{Kind: schema.Boolean}
)

// listing returns a query with a row for each text.
func listing(at sql.Pos, column string, texts ...string) *Query {
	q := &Query{Pos: at, Fields: schema.Fields{{Name: column, Type: value.StringType}}, Limit: -1}
	for _, text := range texts {
		q.Branches = append(q.Branches, Branch{Columns: []*expr.Expr{expr.Text(text)}})
	}
	return q
}

func (p *planner) show(s *sql.Show) *Query {
	column := string(s.Object) + " name"
	in := p.current
	switch {
	case s.Create != nil:
		_, t := p.find(p.current, *s.Create)
		if t == nil {
			s.Create.Fail("DESCRIBE it to see its columns", "%s is a source or a view, and only a stored table has a stored definition", s.Create)
		}
		return listing(s.Pos, "result", spellCreate(s.Create.Last(), t.latest()))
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

func spellComment(comment string) string {
	if comment == "" {
		return ""
	}
	return " COMMENT " + sql.QuoteText(comment)
}

func spellCreate(name string, d *schema.Table) string {
	var columns, options []string
	for _, f := range d.Fields {
		columns = append(columns, sql.QuoteNames(f.Name)+" "+f.Type.String()+spellComment(f.Comment))
	}
	if len(d.PrimaryKey) > 0 {
		columns = append(columns, "PRIMARY KEY ("+sql.QuoteNames(d.PrimaryKey...)+") NOT ENFORCED")
	}
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if !catalog.HoldsSecret(d, key) {
			options = append(options, sql.QuoteText(key)+" = "+sql.QuoteText(d.Options[key]))
		}
	}
	clauses := spellComment(d.Comment)
	if len(d.PartitionKeys) > 0 {
		clauses += " PARTITIONED BY (" + sql.QuoteNames(d.PartitionKeys...) + ")"
	}
	return fmt.Sprintf("CREATE TABLE %s (\n  %s\n)%s WITH (\n  %s\n)",
		sql.QuoteNames(name), strings.Join(columns, ",\n  "), clauses, strings.Join(options, ",\n  "))
}

// describe has Flink's columns. Extras says how a column is merged.
func (p *planner) describe(s *sql.Describe) *Query {
	input := p.from(lexical{home: p.current}, &sql.From{Pos: s.Name.Pos, Name: s.Name})
	q := &Query{Pos: s.Pos, Limit: -1}
	for _, name := range []string{"name", "type", "null", "key", "extras", "watermark", "comment"} {
		q.Fields = append(q.Fields, schema.Field{Name: name, Type: value.StringType})
	}
	q.Fields[2].Type = booleanType
	var table *catalog.Table
	if _, t := p.lookUp(s.Name.Pos, p.objectName(p.current, s.Name)); t != nil {
		table, _ = catalog.NewTable(t.name, t.place, t.latest()) // Without rules there is just less to say.
	}
	commented := slices.ContainsFunc(input.fields, func(f schema.Field) bool { return f.Comment != "" })
	if !commented {
		q.Fields = q.Fields[:len(q.Fields)-1]
	}
	optional := func(text string) *expr.Expr {
		return expr.Constant(value.Value{S: text, Valid: text != ""}, value.StringType)
	}
	for i, f := range input.shown() {
		var key string
		var extras []string
		if table != nil && slices.Contains(table.Schema.PrimaryKey, f.Name) {
			key = "PRI(" + strings.Join(table.Schema.PrimaryKey, ", ") + ")"
		} else if table != nil {
			extras = append(extras, table.Rules.Describe(i))
		}
		if f.Default != nil {
			extras = append(extras, "default "+*f.Default)
		}
		q.Branches = append(q.Branches, Branch{Columns: []*expr.Expr{
			expr.Text(f.Name), expr.Text(f.Type.Nullable().String()), expr.Constant(value.Bool(!f.Type.NotNull), booleanType),
			optional(key), optional(strings.Join(extras, ", ")), optional(""), optional(f.Comment),
		}})
	}
	return q
}
