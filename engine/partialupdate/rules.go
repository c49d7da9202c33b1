// Package partialupdate folds one event into one row, under each of Paimon's merge engines. It does no I/O.
//
// Every engine is a list of groups. A group has an order and members; a plain member shows the value of the group's
// newest event, and any other has an aggregate function:
//
//	deduplicate     one group of plain members, ordered by sequence.field, whose newest event decides if the row shows
//	aggregation     one group of aggregated members, ordered by sequence.field
//	partial-update  the declared groups, and a last one in which the other columns keep their last non-null value
//	first-row       no group: the first event stands
//
// A table without a key folds nothing. Its rules only admit events.
//
// Rules are immutable and may be shared. A Folder serves one goroutine.
package partialupdate

import (
	"slices"
	"time"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/schema"
)

const (
	deduplicate   = "deduplicate"
	partialUpdate = "partial-update"
	aggregation   = "aggregation"
	firstRow      = "first-row"
)

// Rules are a table's merge options, checked and bound to its columns.
type Rules struct {
	fields  schema.Fields
	engine  string
	key     []int
	notNull []int

	rowKind            int
	ignoreDelete       bool
	ignoreUpdateBefore bool
	removeOnDelete     bool
	tombstoneTTL       time.Duration

	// declared are the sequence groups. An event takes part in those for which it has a sequence.
	declared []*group
	// sequenceOf maps a column to the declared group that it orders.
	sequenceOf []*group
	// groupOf maps a column to the declared group that has it, as a sequence field or as a member.
	groupOf []*group
	// rest has the columns of no declared group. Every event takes part in it.
	rest *group
	// restMember maps a column to its member of rest.
	restMember []*member
	hasOwners  bool
	aggregates bool

	layout stateLayout
}

type group struct {
	// number is its place among the declared groups and the rest.
	number   int
	sequence []int
	order    seqgroup.Order
	plain    []member
	folded   []member
	// stampHidden is set if the visible columns do not tell the stamp of the group's newest event.
	stampHidden bool
	// stamped is set if some member needs each event's stamp.
	stamped bool
	removes bool
	owns    bool

	stampSlot, floorSlot, presentSlot int
}

type member struct {
	column   int
	function *aggregate.Column
	slot     int
	// isLastValue marks a plain member that names that function.
	isLastValue bool
}

// New checks a table's merge options. Its errors are of type *option.Error.
func New(table *schema.Table) (*Rules, error) {
	p := &parser{Reader: option.NewReader(table.Options), table: table}
	r := &Rules{
		fields: table.Fields, key: table.Fields.Indexes(table.PrimaryKey), rowKind: -1,
		engine:             p.Enum("merge-engine", deduplicate, partialUpdate, aggregation, firstRow),
		ignoreUpdateBefore: p.Bool("ignore-update-before"),
		tombstoneTTL:       p.Duration("merger.tombstone-ttl", -1),
		sequenceOf:         make([]*group, len(table.Fields)),
		groupOf:            make([]*group, len(table.Fields)),
		restMember:         make([]*member, len(table.Fields)),
	}
	p.rules = r
	for i, f := range table.Fields {
		if f.Type.NotNull {
			r.notNull = append(r.notNull, i)
		}
	}
	for _, step := range []func(){p.checkFieldKeys, p.readRowKinds, p.readSequenceField, p.readGroups, p.readRest, p.readRemoval} {
		step()
		if p.Err() != nil {
			return nil, p.Err()
		}
	}
	r.layout.assign(r)
	return r, nil
}

// KeepsFirst reports whether the engine is first-row, whose rows never change.
func (r *Rules) KeepsFirst() bool { return r.engine == firstRow }

// KeepsLast reports whether the engine is deduplicate, whose rows are each of one event.
func (r *Rules) KeepsLast() bool { return r.engine == deduplicate }

// NeedsBefore reports whether an update must bring its old values, because an aggregate takes them back.
func (r *Rules) NeedsBefore() bool {
	return (r.aggregates || r.appends()) && !r.ignoreDelete && !r.ignoreUpdateBefore
}

// TakesBack says what a retraction does to a column's aggregate: whether it changes it at all, and whether it then needs
// the very value that was added.
func (r *Rules) TakesBack(column int) (changes, needsValue bool) {
	for _, g := range r.groups() {
		for _, m := range g.folded {
			if m.column == column && r.NeedsBefore() {
				return m.function.TakesBack()
			}
		}
	}
	return r.appends() && r.NeedsBefore(), false
}

func (r *Rules) appends() bool { return len(r.key) == 0 }

// IsSequence reports whether a column orders events.
func (r *Rules) IsSequence(column int) bool {
	return r.sequenceOf[column] != nil || r.rest.order.Reads(column)
}

// NeedsTime reports whether events must carry their record's timestamp.
func (r *Rules) NeedsTime() bool { return r.tombstoneTTL >= 0 }

func (r *Rules) groups() []*group { return append(slices.Clip(r.declared), r.rest) }

// parser builds Rules from options.
type parser struct {
	*option.Reader
	table *schema.Table
	rules *Rules
	// tieBreak and descending are sequence.field and its direction.
	tieBreak   []int
	descending bool
}

// columns resolves the names that an option gives.
func (p *parser) columns(key string, names []string) []int {
	for i, name := range names {
		if p.table.Fields.Index(name) < 0 {
			p.Fail(key, suggest.Hint(name, p.table.Fields.Names()), "names the column %s, which the table lacks", quoteOdd(name))
			return nil
		}
		if slices.Contains(names[:i], name) {
			p.Fail(key, "list it once", "names the column %s twice", name)
			return nil
		}
	}
	return p.table.Fields.Indexes(names)
}
