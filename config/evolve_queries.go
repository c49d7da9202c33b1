package config

import (
	"crypto/sha256"
	"maps"
	"slices"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

// A stateful query is a SELECT of a job that has an operator, such as a join. A field of a source is evolved if the
// source's records have it with a wider type than the CREATE TABLE. The query's results may then get wider types too,
// and the table's columns follow those. A new field reaches no column through such a query, since the query's text does
// not say where it would belong.

// widenForQueries widens each column of a table whose stateful query gives a wider type with the evolved fields.
func (p *planner) widenForQueries(table *catalog.Table, e *evolution) {
	evolved := maps.Clone(p.evolved)
	for name, fields := range e.evolved {
		evolved[name] = widest(evolved[name], fields)
	}
	for _, s := range e.job.inserts {
		if s.session.declared[table.Location()] == nil {
			continue
		}
		declared := p.resultsOf(s, table, nil)
		for i, result := range p.resultsOf(s, table, evolved) {
			column := e.Fields.IndexOfID(result.columnID)
			// A sum of integers is a BIGINT whatever it adds, and may fill a narrower column.
			hasWiderInputs := result.Kind.IsInteger() && result.hash != declared[i].hash
			if column < 0 || (result.Equal(declared[i].Type) && !hasWiderInputs) {
				continue
			}
			field := e.Fields[column]
			wider := value.Wider(field.Type, result.Type)
			if wider.Kind == schema.Decimal && result.Scale > max(wider.Scale, declared[i].Scale) {
				s.Fail("CAST the value in the query and --rebuild; or fill a new table, with fewer than 38 digits in "+
					"that column so that it can grow",
					"the query now gives %s for the column %s of %s, and its type %s would round that",
					result.Nullable(), field.Name, table.Name, field.Type.Nullable())
			}
			check(s.Pos, nil, e.Retype([]string{field.Name}, wider))
		}
	}
}

// queryResult is one value that a stateful query gives.
type queryResult struct {
	schema.Type
	// columnID is the id of the table's column for the value.
	columnID int
	// hash is that of the part of the plan that computes the value.
	hash [sha256.Size]byte
}

// resultsOf binds an INSERT with some evolved fields, and returns the values of its stateful queries.
func (p *planner) resultsOf(s jobInsert, table *catalog.Table, evolved map[string]schema.Fields) []queryResult {
	trial := newPlanner(p.ctx, new(*s.session))
	trial.catalog = p.catalog
	trial.explaining = true
	maps.Copy(trial.evolved, evolved)
	parts := trial.selects(tableScope{home: trial.current}, s.Query)
	mapping := trial.mapColumns(s.Insert, table, parts)
	var results []queryResult
	for _, part := range slices.DeleteFunc(parts, func(part relation) bool { return !plan.HasOperators(part.node) }) {
		fields := part.node.Fields()
		for i, column := range mapping.targets {
			alone := &plan.Project{Input: part.node, Columns: fields[i : i+1]}
			alone.Expressions = plan.ColumnsOf(fields)[i : i+1]
			hash := plan.Hash(plan.PruneColumns(plan.Simplify(alone)))
			results = append(results, queryResult{fields[i].Type, mapping.declared.Fields[column].ID, hash})
		}
	}
	return results
}
