package catalog

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/schema"
)

// Operation is something that only some kinds of table can do.
type Operation int

const (
	// Overwrite is INSERT OVERWRITE.
	Overwrite Operation = iota
	// InsertFromTable is an INSERT whose query reads a stored table.
	InsertFromTable
	// MergeInto is MERGE INTO.
	MergeInto
	// EditInPlace is an UPDATE or DELETE that changes rows by their position in the files. In a table that cannot do
	// so, these statements become events, which are merged by key.
	EditInPlace
	// Follow is a streaming query over the table's changes.
	Follow
	// Rescale is changing the number of buckets. It implies that a hash of the bucket key picks each row's bucket.
	Rescale
	// LookUpByKey is fetching the one row of a key.
	LookUpByKey
	// Retract is replacing the old row of an update entirely, which a table does unless its options say otherwise.
	Retract
	// RowIDProcedures is all that needs data evolution: global indexes, the procedures that work on row ids, and
	// reading through the Go API.
	RowIDProcedures
	// EditByRowID is writing through the Go API.
	EditByRowID
)

// kind holds everything in which the kinds of table differ, for their definitions and for the statements on them.
type kind struct {
	// operations are what every table of the kind can do.
	operations []Operation
	// evolutionOperations are what a table of the kind can also do if it has data evolution.
	evolutionOperations []Operation
	// describe completes the words "create the table NAME, ".
	describe func(definition *schema.Table) string
}

var kinds = [...]kind{
	paimon.PrimaryKeyTable: {
		operations: []Operation{Follow, Rescale, LookUpByKey, Retract},
		describe:   func(d *schema.Table) string { return "with " + d.Options["bucket"] + " buckets" },
	},
	paimon.AppendTable: {
		operations:          []Operation{Overwrite, InsertFromTable, MergeInto, EditInPlace},
		evolutionOperations: []Operation{RowIDProcedures, EditByRowID},
		describe:            func(*schema.Table) string { return "which has no primary key and appends every row" },
	},
	paimon.PatchedTable: {
		operations:          []Operation{LookUpByKey},
		evolutionOperations: []Operation{RowIDProcedures},
		describe: func(d *schema.Table) string {
			return "whose columns are patched by " + d.Options[paimon.KeyOption]
		},
	},
}

// Supports reports whether the table can do an operation.
func (t *Table) Supports(operation Operation) bool { return Supports(t.Table, operation) }

// Supports reports whether a table, which need not be one that merger can write, can do an operation.
func Supports(table *paimon.Table, operation Operation) bool {
	kind := &kinds[table.Kind]
	if slices.Contains(kind.evolutionOperations, operation) {
		return option.NewReader(table.Schema.Options).Bool("data-evolution.enabled")
	}
	return slices.Contains(kind.operations, operation)
}

// Describe returns a phrase about the table's kind that can follow its name and a comma, such as "with 8 buckets".
func (t *Table) Describe() string { return kinds[t.Kind].describe(t.Schema) }
