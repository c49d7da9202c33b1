package config

import (
	"encoding/json"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// evolvedOption lists, by source, the fields that have outgrown its definition, each with the id of the column that was
// added for it, or 0. It changes together with the columns, so a crash can never part the two.
const evolvedOption = catalog.EvolvedOption

func evolvedFields(at sql.Pos, d *schema.Table) map[string]schema.Fields {
	stored := map[string]paimon.FieldsJSON{}
	evolved := map[string]schema.Fields{}
	if text := d.Options[evolvedOption]; text != "" && json.Unmarshal([]byte(text), &stored) != nil {
		at.Fail("restore the table's last schema file", "the table's '%s' is damaged", evolvedOption)
	}
	for name, fields := range stored {
		evolved[name] = schema.Fields(fields)
	}
	return evolved
}

// widest returns fields with others added, or widened to them.
func widest(fields, others schema.Fields) schema.Fields {
	fields = slices.Clone(fields)
	for _, f := range others {
		if at := fields.Index(f.Name); at < 0 {
			fields = append(fields, f)
		} else {
			fields[at].Type = value.Wider(fields[at].Type, f.Type)
		}
	}
	return fields
}

// evolve plans what the tables of a source lack for some of its fields.
func (p *planner) evolve(source *Source, fields schema.Fields) {
	// These changes come between two runs of the job.
	writing := p.tables
	p.tables = nil
	defer func() { p.tables = writing }()
	for _, table := range p.plan.Job.Tables {
		feeds := slices.DeleteFunc(slices.Clone(source.Feeds), func(f *Feed) bool { return f.Table != table })
		if len(feeds) == 0 || len(fields) == 0 {
			continue
		}
		t := p.reread(feeds[0].Pos, table)
		g := growth{Edit: catalog.NewEdit(t.schemas), job: p.plan.Job, source: source, feeds: feeds, evolved: evolvedFields(feeds[0].Pos, t.latest())}
		for _, f := range fields {
			g.take(f)
		}
		stored := map[string]paimon.FieldsJSON{}
		for name, fields := range g.evolved {
			stored[name] = paimon.FieldsJSON(fields)
		}
		text, err := json.Marshal(stored)
		check(feeds[0].Pos, nil, err)
		g.Options[evolvedOption] = string(text)
		p.addVersion(feeds[0].Pos, nil, t, g.Table, "let the table "+t.name+" follow the fields of "+source.Name+": "+strings.Join(fields.Names(), ", "))
	}
}

// growth is one table following one source.
type growth struct {
	*catalog.Edit
	job     *Job
	source  *Source
	feeds   []*Feed
	evolved map[string]schema.Fields
}

func (g *growth) take(f schema.Field) {
	name := g.source.Name
	f.ID = 0
	known := g.evolved[name].Index(f.Name) >= 0
	if !known && !slices.Contains(g.source.declared, f.Name) {
		f.ID = g.add(f)
	}
	g.evolved[name] = widest(g.evolved[name], schema.Fields{f})
	f = g.evolved[name][g.evolved[name].Index(f.Name)]
	ids := []int{f.ID}
	for _, feed := range g.feeds {
		ids = append(ids, feed.copies[f.Name]...)
	}
	for _, id := range ids {
		if at := g.Fields.IndexOfID(id); at >= 0 && id != 0 {
			check(g.feeds[0].Pos, nil, g.Retype([]string{g.Fields[at].Name}, value.Wider(g.Fields[at].Type, f.Type)))
		}
	}
}

// add gives a field a column in its stream's group, and returns the id. A column of its name that nothing fills will do.
func (g *growth) add(f schema.Field) int {
	at := g.feeds[0].Pos
	group := g.group(f.Name)
	hint := "declare " + f.Name + " in the source " + g.source.Name + ", and select it into a column of another name, or leave it out"
	column := g.columnFor(f.Name)
	if g.Fields.Index(column) < 0 {
		check(at, nil, g.Add([]string{column}, f.Type))
	}
	id := g.Fields[g.Fields.Index(column)].ID
	if filler := g.fillerOf(id); filler != nil {
		at.Fail(hint, "the source %s brings a new field %s, but %s already fills the column of that name", g.source.Name, f.Name, filler.Name)
	}
	if id == 0 {
		at.Fail("declare "+f.Name+" in the source "+g.source.Name+", and select it",
			"the source %s brings a new field %s, which cannot be followed into the table's first column", g.source.Name, f.Name)
	}
	switch has, _ := catalog.GroupOf(g.Table, column); {
	case has == group:
	case has != "", strings.ContainsAny(f.Name, ",."), f.Name != strings.TrimSpace(f.Name):
		at.Fail(hint, "the source %s brings a new field %s, which cannot join its sequence group", g.source.Name, f.Name)
	default:
		g.Options[group] += "," + column
	}
	return id
}

// columnFor returns the name of a new field's column. That is the field's own, unless the table lacks it and has just
// one column that nothing fills and that differs only in letter case.
func (g *growth) columnFor(field string) string {
	var candidates []string
	for _, column := range g.Fields {
		if strings.EqualFold(column.Name, field) && g.fillerOf(column.ID) == nil {
			candidates = append(candidates, column.Name)
		}
	}
	if g.Fields.Index(field) >= 0 || len(candidates) != 1 {
		return field
	}
	return candidates[0]
}

// fillerOf returns a source that fills a column, or nil.
func (g *growth) fillerOf(id int) *Source {
	feedFills := func(feed *Feed) bool {
		return feed.Table == g.feeds[0].Table && feed.fills(feed.Table.Schema.Fields.IndexOfID(id))
	}
	for _, source := range g.job.Sources {
		// Among a source's evolved fields, the id 0 stands for no column.
		if (id != 0 && g.evolved[source.Name].IndexOfID(id) >= 0) || slices.ContainsFunc(source.Feeds, feedFills) {
			return source
		}
	}
	return nil
}

// group returns the option of the one sequence group that the source orders, or "".
func (g *growth) group(field string) (group string) {
	for _, feed := range g.feeds {
		for _, o := range feed.Outputs {
			at := g.Fields.IndexOfID(feed.Table.Schema.Fields[o.Column].ID)
			if at < 0 {
				continue
			}
			if key, orders := catalog.GroupOf(g.Table, g.Fields[at].Name); orders && group != "" && key != group {
				feed.Fail("ADD the column to one of them yourself, declare the field in the source and select it",
					"the source %s brings a new field %s, but feeds both '%s' and '%s'", g.source.Name, field, group, key)
			} else if orders {
				group = key
			}
		}
	}
	return group
}

// fillEvolved has a feed fill the columns that were added for its source's fields, unless they have been dropped.
func (p *planner) fillEvolved(feed *Feed, source *SourceRelation, columns []*expr.Expr) {
	fields := feed.Table.Schema.Fields
	for _, f := range evolvedFields(feed.Pos, feed.Table.Schema)[source.name()] {
		from := source.physical.Index(f.Name)
		to := fields.IndexOfID(f.ID)
		if from >= 0 && to >= 0 && f.ID != 0 && plan.IsNull(columns[to]) {
			columns[to] = p.obeyed.Assign(feed.Pos, expr.Column(from, source.physical[from].Type), fields[to])
		}
	}
}
