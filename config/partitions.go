package config

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// truncate plans TRUNCATE TABLE, ALTER TABLE … DROP PARTITION or CALL sys.drop_partition. Partitions returns the
// condition for the partitions to empty, or nil for all. Text is the statement's normalized text.
func (p *planner) truncate(at sql.Pos, name sql.Name, text string, partitions func(*catalog.Table) sql.Expr) {
	table := p.writable(name, nil)
	if catalog.IsDeadLetters(table.Schema) {
		at.Fail("DELETE the rows", "a table of dead letters cannot be truncated")
	}
	root := emptyPartitions(table, p.partitionCondition(table, "", partitions(table)))
	p.add(&DataChange{Pos: at, Table: table, Root: root, Identity: p.identifyEdit(at, "TRUNCATE "+text)})
}

// emptyPartitions returns the tree that overwrites some partitions with no rows.
func emptyPartitions(table *catalog.Table, partitions *expr.Expr) *plan.Insert {
	return &plan.Insert{
		Target:    targetOf(table),
		Input:     &plan.Values{Columns: table.Schema.Fields},
		Overwrite: &plan.Overwrite{Partitions: partitions, PartitionKeys: table.Schema.PartitionKeys},
	}
}

// partitionCondition binds a condition over a row of the table's partition columns. A nil condition stays nil. The
// condition may write a column as alias.column.
func (p *planner) partitionCondition(table *catalog.Table, alias string, condition sql.Expr) *expr.Expr {
	if condition == nil {
		return nil
	}
	scope := &expr.Scope{Session: p.obeyed.Session}
	fields := table.Schema.Fields
	for i, column := range fields.Indexes(table.Schema.PartitionKeys) {
		field := fields[column]
		named := expr.Named{Name: field.Name, Expr: expr.Column(i, field.Type), Table: alias}
		scope.Columns = append(scope.Columns, named)
	}
	return scope.Condition(condition)
}

// anyPartition returns the condition that a row lies in one of some partitions, or nil if the list is empty. Each
// partition is a list such as (dt = '2026-01-31', hh = 8), which may leave out partition columns.
func anyPartition(at sql.Pos, table *catalog.Table, partitions [][]sql.Assignment) (inAny sql.Expr) {
	call := func(name string, args ...sql.Expr) *sql.Call { return &sql.Call{Pos: at, Name: name, Args: args} }
	for _, partition := range partitions {
		var inThis sql.Expr = &sql.Literal{Pos: at, Kind: sql.BooleanLiteral, Text: "TRUE"}
		for i, assignment := range partition {
			name := assignment.Column
			column := resolveColumns(table.Schema.Fields, []sql.Ident{name})[0]
			if !slices.Contains(table.Schema.PartitionKeys, name.Name) {
				name.Fail("name a column of PARTITIONED BY", "%s is not partitioned by %s", table.Name, name.Name)
			}
			wanted := call("CAST", assignment.Value)
			wanted.Type = &table.Schema.Fields[column].Type
			hasValue := call("NOT", call("IS DISTINCT FROM", nameOf(assignment), wanted))
			if i == 0 {
				inThis = hasValue
			} else {
				inThis = call("AND", inThis, hasValue)
			}
		}
		if inAny == nil {
			inAny = inThis
		} else {
			inAny = call("OR", inAny, inThis)
		}
	}
	return inAny
}

// namedPartitions is anyPartition for the argument "partitions" of a procedure, which has the form dt=1,hh=2;dt=3.
// Semicolons separate the partitions.
func namedPartitions(at sql.Pos, table *catalog.Table, arguments *option.Reader) sql.Expr {
	var partitions [][]sql.Assignment
	for _, text := range arguments.List("partitions", ";") {
		var partition []sql.Assignment
		for _, pair := range parsePairs(at, text) {
			partition = append(partition, sql.Assignment{
				Column: sql.Ident{Pos: at, Name: pair.Key},
				Value:  &sql.Literal{Pos: at, Kind: sql.TextLiteral, Text: pair.Value},
			})
		}
		partitions = append(partitions, partition)
	}
	return anyPartition(at, table, partitions)
}
