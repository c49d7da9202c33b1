package catalog

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/schema"
)

// There are three kinds of table. A primary-key table merges each event (an incoming row) into the stored row of its
// key. An append table has no key, and may have data evolution: its rows then have ids, and its columns can be
// rewritten separately. A patched table has data evolution, and merges events by the columns in the option
// 'merger.key'.

// Operation is something that only some kinds of table can do.
type Operation int

const (
	// Overwrite is INSERT OVERWRITE.
	Overwrite Operation = iota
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
	// Retract is replacing a key's stored row entirely when an update arrives, unless the table's options choose
	// another way to merge the two.
	Retract
	// RowIDProcedures stands for everything that needs data evolution: global indexes (from a column's values to row
	// ids), the procedures that work on row ids, and reading through the Go API.
	RowIDProcedures
	// EditByRowID is writing through the Go API, the package table.
	EditByRowID
)

// kind holds everything in which the kinds of table differ, for their definitions and for the statements on them. There
// is one implementation for each paimon.Kind. What differs in their files is in paimon.Layout.
type kind interface {
	// operations returns what a table of this kind can do.
	operations(hasEvolution bool) []Operation
	// describe implements Table.Describe.
	describe(d *schema.Table) string
	// forMerging returns the definition as the merge rules see it, in which the primary key is the columns by which
	// events are merged.
	forMerging(d *schema.Table) *schema.Table

	// checkKey checks the primary key, or the option 'merger.key'.
	checkKey(d *schema.Table) error
	// checkColumn refuses a column of a type that this kind cannot store.
	checkColumn(f schema.Field) error
	// checkOption refuses an option that belongs to another kind. The caller passes the value trimmed and in lower
	// case.
	checkOption(key, value string) error
	// readFileOptions finishes a new Table. It parses and checks the options for this kind's files.
	readFileOptions(t *Table) error

	// obeys reports whether this kind reads an option, beyond the options that all kinds read.
	obeys(key string) bool
	// canOverride implements Table.CanOverride.
	canOverride(key string) bool
	// stores reports whether an option that the user has set is kept in the stored definition.
	stores(key string) bool
	// setLayoutOptions sets the options that describe the files that merger writes for this kind.
	setLayoutOptions(options *storedOptions)
}

var kinds = [...]kind{
	paimon.PrimaryKeyTable: primaryKeyKind{},
	paimon.AppendTable:     appendKind{},
	paimon.PatchedTable:    patchedKind{},
}

func kindOf(d *schema.Table) kind { return kinds[paimon.KindOf(d)] }

func forMerging(d *schema.Table) *schema.Table { return kindOf(d).forMerging(d) }

// Supports reports whether the table can do an operation.
func (t *Table) Supports(operation Operation) bool { return Supports(t.Table, operation) }

// Supports is like Table.Supports, but also takes a table that merger can only read.
func Supports(table *paimon.Table, operation Operation) bool {
	hasEvolution := option.NewReader(table.Schema.Options).Bool(dataEvolutionKey)
	return slices.Contains(kinds[table.Kind].operations(hasEvolution), operation)
}

// Describe returns a phrase about the table's kind that can follow its name and a comma, such as "with 8 buckets".
func (t *Table) Describe() string { return kinds[t.Kind].describe(t.Schema) }
