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

// Schema evolution: when a record of a source (Kafka topics or files) has a field that the source's CREATE TABLE does
// not declare, or a value of a wider type, the tables that the source fills are altered to follow that field. They get
// a column for the new field, or wider columns. Such fields are called evolved.
//
// A feed is one SELECT of an INSERT, from one source into one table. A sequence group is a set of columns that are
// updated together, in the order of the group's sequence field. A table option defines each group.

// evolvedOption is the table option that records the evolved fields, as JSON, by the name of their source. A field's id
// there is the id of the column that was added for it, or 0 if none was, as for a declared field that has only widened.
// The option is stored in the same schema file as the columns, so a crash cannot leave one without the other.
const evolvedOption = catalog.EvolvedOption

// evolvedFields returns what a table's evolvedOption holds.
func evolvedFields(at sql.Pos, definition *schema.Table) map[string]schema.Fields {
	evolved := map[string]schema.Fields{}
	text := definition.Options[evolvedOption]
	if text == "" {
		return evolved
	}
	var decoded map[string]paimon.FieldsJSON
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		at.Fail("restore the table's last schema file", "the table's '%s' is damaged", evolvedOption)
	}
	for source, fields := range decoded {
		evolved[source] = schema.Fields(fields)
	}
	return evolved
}

// formatEvolvedFields is the reverse of evolvedFields.
func formatEvolvedFields(at sql.Pos, evolved map[string]schema.Fields) string {
	encoded := map[string]paimon.FieldsJSON{}
	for source, fields := range evolved {
		encoded[source] = paimon.FieldsJSON(fields)
	}
	text, err := json.Marshal(encoded)
	check(at, nil, err)
	return string(text)
}

// widest returns the union of two lists of fields by name. A field that is in both lists gets the wider type.
func widest(fields, others schema.Fields) schema.Fields {
	fields = slices.Clone(fields)
	for _, other := range others {
		if i := fields.Index(other.Name); i >= 0 {
			fields[i].Type = value.Wider(fields[i].Type, other.Type)
		} else {
			fields = append(fields, other)
		}
	}
	return fields
}

// evolve plans a new version of the definition of each table that a source fills, unless the table already follows the
// given evolved fields.
func (p *planner) evolve(source *Source, fields schema.Fields) {
	if len(fields) == 0 {
		return
	}
	// planner.change refuses to alter a table in p.tables, because the job writes it. That check is turned off here,
	// since these changes are applied before the job starts or while it is paused.
	jobTables := p.tables
	p.tables = nil
	defer func() { p.tables = jobTables }()

	for _, table := range p.plan.Job.Tables {
		feeds := slices.DeleteFunc(slices.Clone(source.Feeds), func(feed *Feed) bool { return feed.Table != table })
		if !source.Fills(table) {
			continue
		}
		at := p.plan.Job.Position()
		if len(feeds) > 0 {
			at = feeds[0].Pos
		}
		t := p.reread(at, table)
		e := evolution{
			Edit:    catalog.NewEdit(t.schemas),
			at:      at,
			job:     p.plan.Job,
			source:  source,
			feeds:   feeds,
			evolved: evolvedFields(at, t.latest()),
		}
		for _, field := range fields {
			e.follow(field)
		}
		if source.IsScannedFor(table) {
			p.widenForQueries(table, &e)
		}
		e.Options[evolvedOption] = formatEvolvedFields(at, e.evolved)
		what := "let the table " + t.name + " follow the fields of " + source.Name + ": " +
			strings.Join(fields.Names(), ", ")
		p.addVersion(at, nil, t, e.Table, what)
	}
}

// evolution builds the next version of one table's definition, for the evolved fields of one source.
type evolution struct {
	*catalog.Edit
	// at is where a mistake is reported.
	at     sql.Pos
	job    *Job
	source *Source
	// feeds are those from the source into the table. There are none if only stateful queries read the source.
	feeds []*Feed
	// evolved becomes the table's evolvedOption.
	evolved map[string]schema.Fields
}

// follow gives a new field a column, and widens every column into which a feed copies the field without computing on
// it.
func (e *evolution) follow(field schema.Field) {
	source := e.source.Name
	field.ID = 0
	isRecorded := e.evolved[source].Index(field.Name) >= 0
	if len(e.feeds) > 0 && !isRecorded && !slices.Contains(e.source.declared, field.Name) {
		field.ID = e.addColumn(field)
	}
	e.evolved[source] = widest(e.evolved[source], schema.Fields{field})
	recorded := e.evolved[source][e.evolved[source].Index(field.Name)]

	ids := []int{recorded.ID}
	for _, feed := range e.feeds {
		ids = append(ids, feed.copies[field.Name]...)
	}
	for _, id := range ids {
		index := e.Fields.IndexOfID(id)
		if index < 0 || id == 0 {
			continue
		}
		column := e.Fields[index]
		check(e.at, nil, e.Retype([]string{column.Name}, value.Wider(column.Type, recorded.Type)))
	}
}

// addColumn gives a new field a column in the sequence group whose sequence field the source fills, if there is one,
// and returns the column's id. If the table has a column of the field's name that nothing fills, that column is used
// instead of a new one.
func (e *evolution) addColumn(field schema.Field) int {
	at := e.at
	source := e.source.Name
	sequenceGroup := e.sequenceGroup(field.Name)
	column := e.columnNameFor(field.Name)
	if e.Fields.Index(column) < 0 {
		check(at, nil, e.Add([]string{column}, field.Type))
	}
	id := e.Fields[e.Fields.Index(column)].ID

	declare := "declare " + field.Name + " in the source " + source
	hint := declare + ", and select it into a column of another name, or leave it out"
	if other := e.sourceFilling(id); other != nil {
		at.Fail(hint, "the source %s brings a new field %s, but %s already fills the column of that name",
			source, field.Name, other.Name)
	}
	// Paimon gives a table's first column the id 0, which in evolvedOption means no column.
	if id == 0 {
		at.Fail(declare+", and select it",
			"the source %s brings a new field %s, but schema evolution cannot fill the table's first column",
			source, field.Name)
	}
	currentGroup, _ := catalog.SequenceGroupOf(e.Table, column)
	if currentGroup == sequenceGroup {
		return id
	}
	fitsInOption := !strings.ContainsAny(field.Name, ",.") && field.Name == strings.TrimSpace(field.Name)
	if currentGroup != "" || !fitsInOption {
		at.Fail(hint, "the source %s brings a new field %s, which cannot join its sequence group", source, field.Name)
	}
	e.Options[sequenceGroup] += "," + column
	return id
}

// columnNameFor returns the name of a new field's column. That is the field's name, with one exception: the table has
// no column of that name, and exactly one column that nothing fills and whose name differs only in case. That column's
// name is then returned.
func (e *evolution) columnNameFor(field string) string {
	var candidates []string
	for _, column := range e.Fields {
		if strings.EqualFold(column.Name, field) && e.sourceFilling(column.ID) == nil {
			candidates = append(candidates, column.Name)
		}
	}
	if e.Fields.Index(field) >= 0 || len(candidates) != 1 {
		return field
	}
	return candidates[0]
}

// sourceFilling returns a source of the job that fills the column with an id, or nil.
func (e *evolution) sourceFilling(id int) *Source {
	table := e.feeds[0].Table
	fillsColumn := func(feed *Feed) bool { return feed.Table == table && feed.fills(table.Schema.Fields.IndexOfID(id)) }
	for _, source := range e.job.Sources {
		hasEvolvedIntoColumn := id != 0 && e.evolved[source.Name].IndexOfID(id) >= 0
		if hasEvolvedIntoColumn || slices.ContainsFunc(source.Feeds, fillsColumn) {
			return source
		}
	}
	for _, query := range e.job.QueriesInto(table) {
		if slices.Contains(query.Columns, table.Schema.Fields.IndexOfID(id)) {
			return query.Sources[0]
		}
	}
	return nil
}

// sequenceGroup returns the key of the option that defines the sequence group whose sequence field the source fills, or
// "" if there is none. It fails if there are two, since a new field would then have no obvious group.
func (e *evolution) sequenceGroup(newField string) (found string) {
	for _, feed := range e.feeds {
		for _, output := range feed.Outputs {
			column := e.Fields.IndexOfID(feed.Table.Schema.Fields[output.Column].ID)
			if column < 0 {
				continue
			}
			key, isSequenceField := catalog.SequenceGroupOf(e.Table, e.Fields[column].Name)
			if !isSequenceField {
				continue
			}
			if found != "" && key != found {
				feed.Fail("ADD the column to the table and to one of the two groups yourself, "+
					"declare the field in the source and select it",
					"the source %s brings a new field %s, but fills two sequence groups, '%s' and '%s'",
					e.source.Name, newField, found, key)
			}
			found = key
		}
	}
	return found
}

// fillEvolved completes row, a feed's expression for each column of its table, with expressions for the columns that
// were added for the source's evolved fields. It skips a column that has been dropped since, or that the query fills
// itself.
func (p *planner) fillEvolved(feed *Feed, source *SourceRelation, row []*expr.Expr) {
	columns := feed.Table.Schema.Fields
	for _, field := range evolvedFields(feed.Pos, feed.Table.Schema)[source.name()] {
		from := source.physical.Index(field.Name)
		to := columns.IndexOfID(field.ID)
		if from >= 0 && to >= 0 && field.ID != 0 && plan.IsNull(row[to]) {
			row[to] = p.obeyed.Assign(feed.Pos, expr.Column(from, source.physical[from].Type), columns[to])
		}
	}
}
