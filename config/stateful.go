package config

import (
	"cmp"
	"slices"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// A stateful query is a SELECT of a job that has an operator, such as a join or a GROUP BY. It may read several
// sources. A feed is a SELECT that only filters and projects the rows of one source.

// StatefulQuery is one stateful query into one table.
type StatefulQuery struct {
	// Pos is the place of the SELECT.
	sql.Pos
	Table *catalog.Table
	// Root has a column for each of Columns, and has passed through plan.PruneColumns.
	Root plan.Node
	// Columns lists the table's columns that the query fills, in the order of their field ids.
	Columns []int
	// DropsNulls discards a row that has a null in a NOT NULL column, instead of failing.
	DropsNulls bool
	// Sources lists the sources that the query reads, each once.
	Sources []*Source
}

// isStatefulQuery reports whether a branch of a streaming INSERT has an operator, and reads a source.
func isStatefulQuery(branch plan.Branch) bool {
	return branch.Input != nil && plan.HasOperators(branch.Input) && len(sourceRelations(branch.Input)) > 0
}

// columnsOfQueries returns the table's columns that each stateful query of an INSERT fills.
func (m *columnMapping) columnsOfQueries(parts []relation) (filled [][]int) {
	for i, part := range parts {
		for _, branch := range plan.Branches(part.node) {
			if isStatefulQuery(branch) {
				row, _ := m.assignBranch(m.insert.Query.Selects[i], branch)
				filled = append(filled, filledColumns(plan.Outputs(row)))
			}
		}
	}
	return filled
}

func filledColumns(outputs []plan.Output) (columns []int) {
	for _, output := range outputs {
		columns = append(columns, output.Column)
	}
	return columns
}

// competes reports whether the table picks between the values of a row and those of other rows, which fill the given
// columns. A part of a UNION ALL that competes with a stateful query runs as such a query too, so that its rows show
// again when the other query takes a row back.
func competes(table *catalog.Table, row []*expr.Expr, others [][]int) bool {
	filled := filledColumns(plan.Outputs(row))
	sharesInputs := func(columns []int) bool { return table.Rules.ShareInputs(filled, columns) }
	return !table.Rules.RemembersHistory() && slices.ContainsFunc(others, sharesInputs)
}

func sourceRelations(node plan.Node) (relations []*SourceRelation) {
	for _, scan := range plan.Scans(node) {
		if relation, isSource := scan.Relation.(*SourceRelation); isSource {
			relations = append(relations, relation)
		}
	}
	return relations
}

// addQuery adds a branch to the job as a stateful query. The branch has an expression for each column of the table.
func (p *planner) addQuery(at sql.Pos, table *catalog.Table, branch plan.Branch) {
	job := p.jobWith(table)
	query := &StatefulQuery{Pos: at, Table: table, DropsNulls: p.obeyed.dropsNulls}
	for _, relation := range sourceRelations(branch.Input) {
		source := p.jobSource(at, relation).Source
		relation.connector = source.Connector
		if !slices.Contains(query.Sources, source) {
			query.Sources = append(query.Sources, source)
		}
		if source.DeadLetters || source.Lenient {
			p.createDeadLetters(at, table)
		}
	}

	// The query's hash must stay the same if the table gets another column, or if its columns are moved.
	fields := table.Schema.Fields
	outputs := plan.Outputs(branch.Columns)
	slices.SortFunc(outputs, func(a, b plan.Output) int {
		return cmp.Compare(fields[a.Column].ID, fields[b.Column].ID)
	})
	var filled schema.Fields
	branch.Columns = nil
	for _, output := range outputs {
		query.Columns = append(query.Columns, output.Column)
		branch.Columns = append(branch.Columns, output.Expr)
		filled = append(filled, fields[output.Column])
	}
	query.Root = plan.PruneColumns(plan.Simplify(branch.Tree(filled)))
	query.keepNewestRecords()
	if ttl := p.obeyed.stateTTL; ttl > 0 {
		query.Root = plan.WithDefaultTTL(query.Root, ttl)
	}
	checkFirstAndLast(query.Root)
	query.checkTable()
	job.Queries = append(job.Queries, query)
}

// keyPlaces returns the columns of Root that fill the table's key.
func (q *StatefulQuery) keyPlaces() (places []int) {
	for _, column := range q.Table.Schema.Fields.Indexes(q.Table.Key) {
		places = append(places, slices.Index(q.Columns, column))
	}
	return places
}

// tableKeepsLastRow reports whether each row of the query simply replaces the table's row of the same key.
func (q *StatefulQuery) tableKeepsLastRow() bool {
	rules := q.Table.Rules
	return rules.IsDeduplicate() && !slices.ContainsFunc(q.Columns, rules.IsSequence)
}

// keepNewestRecords makes the query give only the row of each key's newest record, if it joins plain records and the
// table keeps a key's last row. The table would otherwise take an old record's row for the last one whenever the other
// side of the join changes that row.
func (q *StatefulQuery) keepNewestRecords() {
	key := q.keyPlaces()
	mayShareKeys := key != nil && !plan.IsUniqueByValue(q.Root, key)
	if !q.tableKeepsLastRow() || !mayShareKeys || !q.retracts() || !followsRecords(q.Root) {
		return
	}
	q.Root = plan.Copying(&plan.Rank{Input: q.Root, Partition: key, NewestFirst: true, Count: 1})
}

// followsRecords reports whether each row of a node stems from one plain record of the node's leftmost source.
func followsRecords(node plan.Node) bool {
	switch node := node.(type) {
	case *plan.Scan:
		return !plan.Retracts(node)
	case *plan.Join:
		return !node.Kind.PadsLeft() && followsRecords(node.Left)
	case *plan.Project, *plan.Filter, *plan.Unnest, *plan.Lookup:
		return followsRecords(node.Inputs()[0])
	}
	return false
}

// retracts reports whether the query may take back or change a row that it has given.
func (q *StatefulQuery) retracts() bool {
	return slices.ContainsFunc(plan.Branches(q.Root), func(branch plan.Branch) bool {
		return branch.Input != nil && plan.Retracts(branch.Input) && !keepsFirstArrivals(branch.Input)
	})
}

// keepsFirstArrivals reports whether a node ranks the records of one source by their arrival, the oldest first. No
// later record can then displace a row.
func keepsFirstArrivals(node plan.Node) bool {
	rank, isRank := node.(*plan.Rank)
	if !isRank || len(rank.Order) > 0 || rank.NewestFirst || plan.Retracts(rank.Input) {
		return false
	}
	branches := plan.Branches(rank.Input)
	return len(branches) == 1 && branches[0].Relation() != nil
}

// checkTable fails if the table would remember the query's intermediate results, which depend on where the checkpoints
// fall.
func (q *StatefulQuery) checkTable() {
	rules := q.Table.Rules
	const cause = "this query may take back or change a row that it has given, and the table %s %s"
	switch {
	case !q.retracts():
	case len(q.Table.Key) == 0:
		q.Fail("give the table a PRIMARY KEY", cause, q.Table.Name, "has no key by which to find that row")
	case rules.IsFirstRow():
		q.Fail("remove the table's 'merge-engine', and choose the first row with ROW_NUMBER",
			cause, q.Table.Name, "keeps the first row of each key")
	case rules.RemembersHistory():
		q.Fail("remove 'ignore-delete', 'ignore-update-before' and 'rowkind.field' from the table",
			cause, q.Table.Name, "would ignore that")
	case rules.IgnoresRetractions(q.Columns):
		q.Fail("remove 'ignore-retract' from the columns that the query fills",
			cause, q.Table.Name, "would ignore that")
	}
}

// QueriesInto returns the job's stateful queries into a table, in the order of the script.
func (j *Job) QueriesInto(table *catalog.Table) []*StatefulQuery {
	isOther := func(query *StatefulQuery) bool { return query.Table.Location() != table.Location() }
	return slices.DeleteFunc(slices.Clone(j.Queries), isOther)
}

// KeepsState reports whether a table may keep durable state: a copy of a source, or the state of a stateful query.
func (j *Job) KeepsState(table *catalog.Table) bool {
	return len(j.QueriesInto(table)) > 0 || j.MayKeepCopy(table)
}

// Job returns the job that reads the source.
func (s *Source) Job() *Job { return s.job }

// Tables returns the tables that the source fills, through feeds or through stateful queries.
func (s *Source) Tables() []*catalog.Table {
	isOther := func(table *catalog.Table) bool { return !s.Fills(table) }
	return slices.DeleteFunc(slices.Clone(s.job.Tables), isOther)
}

// Fills reports whether the source fills a table, through a feed or through a stateful query.
func (s *Source) Fills(table *catalog.Table) bool {
	return len(s.FeedsInto(table)) > 0 || s.IsScannedFor(table)
}

// IsScannedFor reports whether a stateful query into a table reads the source.
func (s *Source) IsScannedFor(table *catalog.Table) bool {
	return slices.ContainsFunc(s.job.Queries, func(query *StatefulQuery) bool {
		return slices.Contains(query.Sources, s) && query.Table.Location() == table.Location()
	})
}

// ScannedColumns returns the source's columns that the stateful queries into a table read, in ascending order.
func (s *Source) ScannedColumns(table *catalog.Table) (columns []int) {
	for _, query := range s.job.QueriesInto(table) {
		for _, scan := range plan.Scans(query.Root) {
			if relation, isSource := scan.Relation.(*SourceRelation); !isSource || relation.SourceName() != s.Name {
				continue
			}
			for column, isWanted := range scan.Wanted {
				if isWanted {
					columns = append(columns, column)
				}
			}
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// Delivery says how the result of one of the job's stateful queries reaches its table.
func (j *Job) Delivery(query *StatefulQuery) plan.Delivery {
	table := query.Table
	rules := table.Rules
	key := query.keyPlaces()
	isUnique := plan.IsUniqueByValue(query.Root, key)
	if !query.retracts() && !j.competesWithRetractions(query) {
		joins := len(plan.NodesOf[*plan.Join](query.Root)) + len(plan.NodesOf[*plan.Lookup](query.Root))
		return plan.Delivery{NeedsOrder: len(key) > 0 && !isUnique && joins > 0}
	}
	delivery := plan.Delivery{Role: value.Revocable}
	if isUnique {
		delivery.Key = key
	}
	others := j.filledByOthers(table, nil, query)
	sharesInputs := func(columns []int) bool { return rules.ShareInputs(query.Columns, columns) }
	switch {
	case delivery.Key == nil || slices.ContainsFunc(others, sharesInputs):
		delivery.Key = nil
		delivery.KeepsInputs = rules.NeedsInputs(query.Columns)
	case query.tableKeepsLastRow():
		delivery.Role = value.Plain
	default:
		delivery.Role = value.Sole
	}
	return delivery
}

// competesWithRetractions reports whether a query's rows must show again when another SELECT takes a row back.
func (j *Job) competesWithRetractions(query *StatefulQuery) bool {
	rules := query.Table.Rules
	if rules.RemembersHistory() || rules.IgnoresRetractions(query.Columns) {
		return false
	}
	for _, source := range j.Sources {
		for _, feed := range source.FeedsInto(query.Table) {
			if source.IsChangeStream() && rules.ShareInputs(query.Columns, feed.filled()) {
				return true
			}
		}
	}
	return slices.ContainsFunc(j.QueriesInto(query.Table), func(other *StatefulQuery) bool {
		return other.retracts() && rules.ShareInputs(query.Columns, other.Columns)
	})
}

// filledByOthers returns the columns that each feed and each stateful query fills in a table, except for one feed and
// one query, which may be nil.
func (j *Job) filledByOthers(table *catalog.Table, feed *Feed, query *StatefulQuery) (filled [][]int) {
	for _, source := range j.Sources {
		for _, other := range source.FeedsInto(table) {
			if other != feed {
				filled = append(filled, other.filled())
			}
		}
	}
	for _, other := range j.QueriesInto(table) {
		if other != query {
			filled = append(filled, other.Columns)
		}
	}
	return filled
}
