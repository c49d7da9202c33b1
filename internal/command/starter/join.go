package starter

import (
	"fmt"
	"slices"
	"strings"

	"merger/schema"
)

// A table has a row for each key of its main topic, such as orders. If a field of that topic is a foreign key, such as
// customer_id, the job joins the row that it refers to, and the table gets that row's columns too.

// plannedJoin is a LEFT JOIN of a table's main topic with the topic that one of its fields refers to.
type plannedJoin struct {
	link
	// to is the source of link.parent.
	to *plannedSource
	// alias names that source in the query, and starts the names of its columns.
	alias string
}

// planJoins gives each table's main source a join for each of its foreign keys.
func planJoins(tables []*plannedTable) {
	sourceOf := map[*topic]*plannedSource{}
	for _, table := range tables {
		for _, s := range table.sources {
			sourceOf[s.topic] = s
		}
	}
	for _, table := range tables {
		main := table.sources[0]
		aliases := map[string]bool{}
		takeUniqueName(aliases, main.entity)
		for _, l := range table.foreignKeys {
			alias := takeUniqueName(aliases, idStem(l.fieldName()), l.parent.entity)
			main.joins = append(main.joins, plannedJoin{l, sourceOf[l.parent], alias})
		}
	}
}

// addJoinedOutputs adds the fields of the rows that the source's joins find, except for their keys.
func (s *plannedSource) addJoinedOutputs(taken map[string]bool) {
	for _, join := range s.joins {
		for i, f := range join.to.fields {
			isMetadata := i == join.to.sequence && join.to.metadata != ""
			if isMetadata || slices.Contains(join.to.key, i) {
				continue
			}
			column := schema.Field{Name: takeUniqueName(taken, join.alias+"_"+columnName(f.Name)), Type: f.Type}
			s.outputs = append(s.outputs, filledColumn{Field: column, expression: qualify(join.alias, f.Name)})
		}
	}
}

func qualify(alias, field string) string { return quote(alias) + "." + quote(field) }

// field returns the expression that reads one of the source's fields in the source's INSERT.
func (s *plannedSource) field(name string) string {
	if s.joins == nil {
		return quote(name)
	}
	return qualify(s.entity, name)
}

// joinSQL returns what follows FROM in the INSERT of a source that has joins.
func (s *plannedSource) joinSQL() string {
	lines := []string{s.currentRowsSQL() + " AS " + quote(s.entity)}
	for _, join := range s.joins {
		foreignKey := s.fields[join.column]
		key := join.to.fields[join.to.key[0]]
		sides := []string{s.field(foreignKey.Name), qualify(join.alias, key.Name)}
		if foreignKey.Type.Kind.IsText() != key.Type.Kind.IsText() {
			for i := range sides {
				sides[i] = "CAST(" + sides[i] + " AS STRING)"
			}
		}
		lines = append(lines, fmt.Sprintf("LEFT JOIN %s AS %s ON %s = %s",
			join.to.currentRowsSQL(), quote(join.alias), sides[0], sides[1]))
	}
	return strings.Join(lines, "\n  ")
}

// currentRowsSQL returns a table or a subquery that has the newest row of each of the source's keys.
func (s *plannedSource) currentRowsSQL() string {
	if s.isChangeStream() {
		return quote(s.sqlName)
	}
	return fmt.Sprintf("(SELECT * FROM %s QUALIFY ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s DESC) = 1)",
		quote(s.sqlName), quote(s.keyNames()...), quote(s.fields[s.sequence].Name))
}

func (s *plannedSource) keyNames() (names []string) {
	for _, column := range s.key {
		names = append(names, s.fields[column].Name)
	}
	return names
}
