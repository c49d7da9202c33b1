package config

import (
	"cmp"
	"maps"
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/sql"
	"merger/schema"
)

// A source is a CREATE TABLE that describes Kafka topics or files to read. The script's streaming INSERTs, its job,
// keep reading sources, and each table stores its positions: how far it has read each source. A hint is an option that
// a FROM gives as /*+ OPTIONS(…) */. A physical column is one that is neither computed nor METADATA.

// SourceRelation is the plan.Relation for a source, as one FROM names it.
type SourceRelation struct {
	// Files is set if a statement that runs once, such as MERGE INTO, reads the source. It is nil in a job, whose
	// sources are in Job.Sources.
	Files *connector.Connector

	// connector is set once a stateful query of the job reads the source.
	connector *connector.Connector
	// table is set if the source is a stored table. It then has no definition and no hints.
	table *followedTable

	definition *sql.Create
	hints      sql.Options
	// physical are the declared physical columns, followed by the undeclared fields that schema evolution has found in
	// the source's records.
	physical schema.Fields
	// metadata are the metadata columns, with the types in which the connector gives them.
	metadata schema.Fields
}

// Fields implements plan.Relation. They are the columns of a decoded row.
func (r *SourceRelation) Fields() schema.Fields { return slices.Concat(r.physical, r.metadata) }

// String implements plan.Relation.
func (r *SourceRelation) String() string { return "source " + r.name() }

// Identity implements plan.Relation.
func (r *SourceRelation) Identity() string { return r.String() }

// Retracts implements plan.ChangingRelation.
func (r *SourceRelation) Retracts() bool { return r.connector != nil && r.connector.IsChangeStream() }

// UniqueKey implements plan.ChangingRelation.
func (r *SourceRelation) UniqueKey() []int {
	if r.connector == nil || r.connector.DeclaredKey == nil || r.connector.ReadsSeveralTables {
		return nil
	}
	return r.connector.DeclaredKey.Columns
}

// SourceName returns the name of the job's Source.
func (r *SourceRelation) SourceName() string { return r.name() }

// name returns the name under which tables store the source's positions. A hint can point one definition at another
// topic or path, which is then part of the name.
func (r *SourceRelation) name() string {
	if r.table != nil {
		return r.table.name
	}
	hints := r.hints.Map()
	if given := hints[connector.NameOption]; given != "" {
		return given
	}
	name := cmp.Or(r.definition.Options.Map()[connector.NameOption], r.definition.Name.Last())
	for _, key := range []string{"topic", "topic-pattern", "path"} {
		if text, isSet := hints[key]; isSet {
			name += "[" + text + "]"
		}
	}
	return name
}

// options returns the source's options. A hint overrides the WITH clause, which overrides the session's settings.
func (r *SourceRelation) options(s settings) map[string]string {
	return slices.Concat(s.forSources(), r.definition.Options, r.hints).Map()
}

// sourceRelation binds a source's columns: a scan, and a projection that casts metadata and adds computed columns. As
// in Flink, the source's options are checked only once a statement reads the source.
func (p *planner) sourceRelation(s *sql.Create, hints sql.Options) relation {
	if len(s.Columns) == 0 {
		s.Name.Fail("list them in brackets after the name", "the source %s has no columns", s.Name)
	}
	source := &SourceRelation{definition: s, hints: hints}
	evolved := connector.WithoutOtherNames(p.evolved[source.name()], source.options(p.settings))
	source.physical = widest(physicalFields(s), evolved)

	scope := &expr.Scope{Session: p.obeyed.Session}
	columns := make([]*expr.Expr, len(s.Columns))
	for i, column := range s.Columns {
		switch {
		case column.Expr != nil:
			continue
		case column.MetadataKey == "":
			index := source.physical.Index(column.Name)
			columns[i] = expr.Column(index, source.physical[index].Type)
		default:
			givenType, err := connector.MetadataType(slices.Concat(s.Options, hints).Map(), column.MetadataKey)
			check(column.Pos, nil, err)
			given := expr.Column(len(source.physical)+len(source.metadata), givenType)
			source.metadata = append(source.metadata, schema.Field{Name: column.Name, Type: givenType})
			columns[i] = scope.Cast(column.Pos, given, column.Type)
		}
		scope.Columns = append(scope.Columns, expr.Named{Name: column.Name, Expr: columns[i]})
	}

	project := &plan.Project{Input: &plan.Scan{Relation: source}, Expressions: columns}
	for i, column := range s.Columns {
		if column.Expr != nil {
			columns[i] = scope.Bind(column.Expr)
		}
		project.Columns = append(project.Columns, schema.Field{Name: column.Name, Type: columns[i].Type})
	}
	return relationOf(project)
}

// jobSource is a source of the job, with its CREATE TABLE and its options. Another FROM that gives the same name must
// have the same two.
type jobSource struct {
	*Source
	definition *sql.Create
	options    map[string]string
}

// jobSource returns the job's source for a relation, and adds that source to the job if it is new.
func (p *planner) jobSource(at sql.Pos, r *SourceRelation) *jobSource {
	if r.table != nil {
		return p.jobTableSource(at, r.table)
	}
	name := r.name()
	options := r.options(p.settings)
	if known := p.sources[name]; known != nil {
		if known.definition != r.definition || !maps.Equal(known.options, options) {
			at.Fail("declare two sources with different names; tables record their positions by the source's name",
				"the job reads %s twice, with different definitions or options", name)
		}
		return known
	}
	source := &Source{
		Connector: p.connect(r),
		Name:      name,
		Fields:    r.Fields(),
		job:       p.plan.Job,
		declared:  physicalFields(r.definition).Names(),
	}
	p.sources[name] = &jobSource{source, r.definition, options}
	p.plan.Job.Sources = append(p.plan.Job.Sources, source)
	return p.sources[name]
}

// openFiles prepares the sources that one SELECT of a statement outside the job reads. Such a statement reads
// its sources to the end and stores no position. A topic has no end, so it is refused.
func (p *planner) openFiles(at sql.Pos, branch plan.Branch) {
	if branch.Input == nil {
		return
	}
	for _, source := range sourceRelations(branch.Input) {
		source.Files = p.connect(source)
		if source.options(p.settings)["connector"] != "filesystem" {
			at.Fail("INSERT its rows into a table with merger run, and read that",
				"this statement can read tables and files, but not the source %s", source.definition.Name)
		}
	}
}

// connect checks a source's options, and returns its connector.
func (p *planner) connect(r *SourceRelation) *connector.Connector {
	s := r.definition
	options := r.options(p.settings)
	if len(s.PartitionKeys) > 0 && options["connector"] == "filesystem" {
		s.PartitionKeys[0].Fail("remove PARTITIONED BY, and derive the column from METADATA FROM 'file.path'",
			"a partitioned filesystem source is not supported")
	}
	definition := connector.Definition{Fields: r.physical, PrimaryKey: namesOf(s.PrimaryKey), Options: options}
	for _, column := range s.Columns {
		if column.MetadataKey != "" {
			definition.Metadata = append(definition.Metadata, column.MetadataKey)
		}
		if !isPhysical(column) {
			definition.OtherColumns = append(definition.OtherColumns, column.Name)
		}
	}
	connected, err := connector.New(definition)
	check(s.Pos, slices.Concat(s.Options, r.hints), err)
	for _, key := range connected.Unused {
		p.noteUnused("'" + key + "'")
	}
	return connected
}
