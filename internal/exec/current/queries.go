package current

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/exec/flow"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/state"
)

// A stateful query is a SELECT into a table that has an operator, such as a join. Its operators keep durable state,
// which fits only that query. So a table stores a name for each of its queries, which is a hash, and refuses a job
// whose queries have other names.

// queryPrefix starts the name of each stateful query. A state of that name describes the query, and has no entries.
const queryPrefix = "query/"

// Query is a stateful query into a table.
type Query struct {
	// Pos is the place of the SELECT in the script.
	Pos sql.Pos
	// Root has passed through plan.PruneColumns. Each relation that it scans is a ScannedSource.
	Root plan.Node
	// Columns lists the table's column for each column of Root.
	Columns []int
	plan.Delivery
	// DropsNulls discards a row that has a null in a NOT NULL column, instead of failing.
	DropsNulls bool
	// Sources names the sources that the query reads.
	Sources []string

	name string
}

// ScannedSource is the plan.Relation of a source.
type ScannedSource interface {
	// SourceName returns Source.Name.
	SourceName() string
}

// ChangedQueryError says that a table's stored rows and states are not those of the job's queries.
type ChangedQueryError struct {
	Table string
	// Cause says what has changed.
	Cause string
}

// RebuildHint is the hint for a ChangedQueryError.
const RebuildHint = "run the job with --rebuild, which computes the table anew while readers see the old rows; " +
	"or restore the former query"

func (e *ChangedQueryError) Error() string {
	return fmt.Sprintf("table %s: %s\n  hint: %s", e.Table, e.Cause, RebuildHint)
}

// BindQueries says which stateful queries the job has for the table from now on. States are those of the table's
// newest snapshot. HasRead has an entry for each of the job's sources that fills the table, which says whether the
// table has read any of its records. The result is a *ChangedQueryError if the table has had other queries over those
// sources.
func (c *Copies) BindQueries(queries []Query, states *state.Draft, hasRead map[string]bool) error {
	names := nameQueries(queries, c.table)
	c.mu.Lock()
	c.queries = queries
	c.mu.Unlock()

	// emptiedSources marks the sources of former queries whose rows TRUNCATE TABLE has removed.
	emptiedSources := map[string]bool{}
	// startedOperators names the operators that have run.
	var startedOperators []string
	for _, name := range states.Names() {
		if !strings.HasPrefix(name, queryPrefix) {
			continue
		}
		var stored storedQuery
		if err := json.Unmarshal(states.Description(name), &stored); err != nil {
			return fmt.Errorf("the description of the table's %s is damaged: %w", name, err)
		}
		if !states.WasEmptied(name) {
			startedOperators = append(startedOperators, stored.Operators...)
		}
		if slices.Contains(names, name) {
			continue
		}
		for _, source := range stored.Sources {
			_, isOfJob := hasRead[source]
			if isOfJob && !states.WasEmptied(name) {
				return &ChangedQueryError{c.table.Name, "the query over " + strings.Join(stored.Sources, ", ") +
					" has changed, and its stored rows and state belong to the former query"}
			}
			emptiedSources[source] = isOfJob
		}
	}
	isLate := func(source string) bool { return hasRead[source] && !emptiedSources[source] }
	hasStarted := func(operator string) bool { return slices.Contains(startedOperators, operator) }
	for _, query := range queries {
		if states.Description(query.name) != nil {
			continue
		}
		if at := slices.IndexFunc(query.Sources, isLate); at >= 0 {
			return &ChangedQueryError{c.table.Name, fmt.Sprintf("the query at %s is new, and would lack the records "+
				"of %s that the table has already read", query.Pos, query.Sources[at])}
		}
		// An operator can give rows without any record, as a GROUP BY over VALUES does.
		if slices.ContainsFunc(flow.OperatorNames(query.Root), hasStarted) {
			return &ChangedQueryError{c.table.Name, fmt.Sprintf("the query at %s is new, and would lack the rows of a "+
				"join or a group that it shares with an older query", query.Pos)}
		}
	}
	return nil
}

// nameQueries gives each query its name, and returns the names. A name covers all that decides what the table stores.
func nameQueries(queries []Query, table *catalog.Table) (names []string) {
	counts := map[string]int{}
	expires := anyExpires(queries)
	for i := range queries {
		query := &queries[i]
		text := fmt.Sprintf("%x %d %t %t", plan.Hash(query.Root), query.Role, query.KeepsInputs, expires)
		for _, column := range query.Columns {
			text += fmt.Sprint(" ", table.Schema.Fields[column].ID)
		}
		counts[text]++ // A job may have the same query twice.
		query.name = fmt.Sprintf("%s%.12x", queryPrefix, sha256.Sum256(fmt.Append(nil, text, " ", counts[text])))
		names = append(names, query.name)
	}
	return names
}

// anyExpires reports whether a query has a time to live for some of its state.
func anyExpires(queries []Query) bool {
	return slices.ContainsFunc(queries, func(query Query) bool { return plan.Expires(query.Root) })
}

// isNew reports whether the query has not run since the table was created or emptied.
func (q *Query) isNew(states *state.Draft) bool {
	return states.Description(q.name) == nil || states.WasEmptied(q.name)
}

// HasNewQueries reports whether a query has not run yet. It may give rows without any record, as COUNT(*) does.
func (c *Copies) HasNewQueries(states *state.Draft) bool {
	return slices.ContainsFunc(c.boundQueries(), func(query Query) bool { return query.isNew(states) })
}

// HasQueries reports whether the job has a stateful query into the table.
func (c *Copies) HasQueries() bool { return len(c.boundQueries()) > 0 }

func (c *Copies) boundQueries() []Query {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queries
}
