package config

import (
	"cmp"
	"maps"
	"slices"

	"merger/internal/expr"
	"merger/internal/source/connector"
	"merger/internal/sql"
	"merger/schema"
)

// sourceUse is a source as one FROM names it.
type sourceUse struct {
	*sql.Create
	hints sql.Options
	// fields are its physical columns, and after them those that it has outgrown its definition by.
	fields schema.Fields
}

// jobSource is a source that the job reads.
type jobSource struct {
	*Source
	created *sql.Create
	fields  schema.Fields
	options map[string]string
}

// sourceRelation binds a source's columns. Its options are checked only if an INSERT reads it, as in Flink.
func (p *planner) sourceRelation(s *sql.Create, hints sql.Options) relation {
	use := &sourceUse{Create: s, hints: hints}
	physical := widest(physicalFields(s), p.evolved[use.name()])
	use.fields = physical
	if len(s.Columns) == 0 {
		s.Name.Fail("list them in brackets after the name", "the source %s has no columns", s.Name)
	}
	scope := &expr.Scope{Session: p.obeyed.Session}
	columns := make([]*expr.Expr, len(s.Columns))
	next := len(physical)
	for i, c := range s.Columns {
		switch {
		case c.Expr != nil:
			continue
		case c.MetadataKey == "":
			columns[i] = expr.Column(physical.Index(c.Name), physical[physical.Index(c.Name)].Type)
		default:
			t, err := connector.MetadataType(slices.Concat(s.Options, hints).Map(), c.MetadataKey)
			check(c.Pos, nil, err)
			columns[i] = scope.Cast(c.Pos, expr.Column(next, t), c.Type)
			next++
		}
		scope.Columns = append(scope.Columns, expr.Named{Name: c.Name, Expr: columns[i]})
	}
	r := relation{branches: []Branch{{Columns: columns, source: use}}}
	for i, c := range s.Columns {
		if c.Expr != nil {
			columns[i] = scope.Bind(c.Expr)
		}
		r.fields = append(r.fields, schema.Field{Name: c.Name, Type: columns[i].Type})
	}
	return r
}

// name identifies what is read: a hint can point one definition at other data.
func (u *sourceUse) name() string {
	name := cmp.Or(u.Options.Map()[connector.NameOption], u.Name.Last())
	hints := u.hints.Map()
	if given := hints[connector.NameOption]; given != "" {
		return given
	}
	for _, key := range []string{"topic", "topic-pattern", "path"} {
		if text, set := hints[key]; set {
			name += "[" + text + "]"
		}
	}
	return name
}

// jobSource adds a source to the job, unless it is there.
func (p *planner) jobSource(at sql.Pos, u *sourceUse) *jobSource {
	name := u.name()
	options := u.options(p.settings)
	if known := p.sources[name]; known != nil {
		if known.created != u.Create || !maps.Equal(known.options, options) {
			at.Fail("declare a source with a name of its own for each; tables record their positions by that name",
				"the job reads %s twice, with different definitions or options", name)
		}
		return known
	}
	source := &Source{Connector: p.connect(u), Name: name, declared: physicalFields(u.Create).Names()}
	p.sources[name] = &jobSource{source, u.Create, u.fields, options}
	p.plan.Job.Sources = append(p.plan.Job.Sources, source)
	return p.sources[name]
}

func (u *sourceUse) options(s settings) map[string]string {
	return slices.Concat(s.forSources(), u.Options, u.hints).Map()
}

// connect checks a source's options.
func (p *planner) connect(u *sourceUse) *connector.Connector {
	written := slices.Concat(u.Options, u.hints)
	options := u.options(p.settings)
	if len(u.PartitionKeys) > 0 && options["connector"] == "filesystem" {
		u.PartitionKeys[0].Fail("remove PARTITIONED BY, and derive the column from METADATA FROM 'file.path'",
			"a partitioned filesystem source is not supported")
	}
	d := connector.Definition{Fields: u.fields, PrimaryKey: namesOf(u.PrimaryKey), Options: options}
	for _, c := range u.Columns {
		if c.MetadataKey != "" {
			d.Metadata = append(d.Metadata, c.MetadataKey)
		}
		if !isPhysical(c) {
			d.Others = append(d.Others, c.Name)
		}
	}
	c, err := connector.New(d)
	check(u.Pos, written, err)
	for _, key := range c.Unused {
		p.noteUnused("'" + key + "'")
	}
	return c
}
