// Package partialupdate folds events into rows, under each of Paimon's merge engines. An event is a row on its way to a
// table: an insert (+I), the old or the new row of an update (-U, +U), or a delete (-D). To fold an event is to merge
// the event into the stored row of its key.
//
// All engines are built from sequence groups. A sequence group is a set of columns, its members, and an order that says
// which of two events is the newer for those columns. The order compares the events' sequences: their values in the
// group's sequence fields. A stamp is a sequence encoded as a string. A plain member shows the value from the group's
// newest event. An aggregated member combines the values of all events with an aggregate function. The columns outside
// the key and the groups that the table's options declare form one more group, called "ungrouped", which the option
// sequence.field orders:
//
//	deduplicate     all columns are plain, and the newest event also decides whether the row is visible
//	aggregation     all columns are aggregated
//	partial-update  the table may declare groups, and each ungrouped column keeps its last value that is not null
//	first-row       all columns are plain, and only the first event is applied
//
// A row carries hidden state beside its values: what the rules need to remember in order to give the same row for any
// order of arrival. A deleted key may stay as an invisible row, a tombstone, for the same purpose.
//
// Events that come from merger's copy of a database table are revocable: they count only while their source row stays
// as it is. The file revocable.go has their rules.
//
// A table without a key folds nothing, so its rules only decide which events the table admits.
//
// The package does no I/O. Rules are immutable, so goroutines may share them. A RowMerger serves one goroutine.
package partialupdate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
	"merger/internal/value"
	"merger/schema"
)

// The values of the option merge-engine.
const (
	deduplicate   = "deduplicate"
	partialUpdate = "partial-update"
	aggregation   = "aggregation"
	firstRow      = "first-row"
)

// Rules are a table's merge options, checked and bound to the table's columns. A column is an index into the fields.
type Rules struct {
	fields schema.Fields
	engine string
	// key lists the columns of the primary key.
	key []int
	// notNull lists the NOT NULL columns, which include those of the key.
	notNull []int

	// rowKindColumn is the column that rowkind.field names, or -1.
	rowKindColumn      int
	ignoreDelete       bool
	ignoreUpdateBefore bool
	// removeOnDelete is the engine's option remove-record-on-delete.
	removeOnDelete bool
	// tombstoneTTL is negative if tombstones are kept for ever.
	tombstoneTTL time.Duration

	// declared lists the groups that the options declare. An event is applied to each of them for which it has a
	// sequence.
	declared []*sequenceGroup
	// ungrouped has the columns that are in no declared group and not in the key. An event needs no sequence to be
	// applied to this group.
	ungrouped *sequenceGroup
	// groups is the result of allGroups.
	groups []*sequenceGroup
	// groupOf maps each sequence field and each member of a declared group to that group, and other columns to nil.
	groupOf []*sequenceGroup
	// ungroupedMemberOf maps each aggregated member of ungrouped to its description, and other columns to nil.
	ungroupedMemberOf []*groupMember
	// hasRowOwners is set if merger.row-owner names a group.
	hasRowOwners bool
	// aggregates is set if the engine is aggregation, or if a declared group has a member with an aggregate function.
	aggregates bool
	// newRowCheck is the argument of WithRowCheck, or nil.
	newRowCheck func() func(row []value.Value) error

	layout hiddenLayout
}

// sequenceGroup is a set of columns whose events are ordered by the same sequence fields.
type sequenceGroup struct {
	// number is the group's index in allGroups.
	number int
	// sequenceColumns are the columns that show the sequence of the group's newest event.
	sequenceColumns []int
	// order compares the sequence columns, and then the columns of sequence.field.
	order      seqgroup.Order
	plain      []groupMember
	aggregated []groupMember
	// storesStamp is set if the order has columns besides the sequence columns. The row's values then do not tell the
	// stamp of the group's newest event, so the hidden state holds that stamp.
	storesStamp bool
	// membersNeedStamps is set if an aggregated member needs the stamp of each event.
	membersNeedStamps bool
	// removesRow is set if the option partial-update.remove-record-on-sequence-group names the group. A delete that is
	// the group's newest event then removes the whole row.
	removesRow bool
	// ownsRow is set if the option merger.row-owner names the group. A row is then visible only while the newest event
	// of at least one such group is an insert or the new row of an update.
	ownsRow bool

	// These are the group's slots in the hidden state. See tagStamp, tagDeleteStamp, tagPresent and tagShown.
	stampSlot       int
	deleteStampSlot int
	presentSlot     int
	emptiedSlot     int
	shownSlot       int
}

// groupMember is a column of a sequence group that is not one of the group's sequence columns.
type groupMember struct {
	column int
	// function is nil for a plain member.
	function *aggregate.Column
	// slot is the member's slot in the hidden state. See tagFunction and tagOlderStamp.
	slot int
	// These are an aggregated member's further slots. See tagProvenance, tagBase and tagRemainder.
	provenanceSlot int
	baseSlot       int
	remainderSlot  int
	earlierSumSlot int
	// namesLastValue is set for a member that is plain because its function is last_value.
	namesLastValue bool
}

// members returns the plain members, and then the aggregated members.
func (g *sequenceGroup) members() []groupMember { return slices.Concat(g.plain, g.aggregated) }

// columns returns the sequence columns and the members, in the table's order.
func (g *sequenceGroup) columns() []int {
	columns := slices.Clone(g.sequenceColumns)
	for _, member := range g.members() {
		columns = append(columns, member.column)
	}
	slices.Sort(columns)
	return columns
}

// hasSequence reports whether a row or an event has a value in any of the group's sequence columns.
func (g *sequenceGroup) hasSequence(values []value.Value) bool {
	for _, column := range g.sequenceColumns {
		if values[column].Valid {
			return true
		}
	}
	return false
}

// dependsOnOrder reports whether the order of the member's inputs can affect its value.
func (m groupMember) dependsOnOrder() bool { return m.function == nil || !m.function.IsCommutative() }

// allGroups returns the declared groups, and then the group of the ungrouped columns.
func (r *Rules) allGroups() []*sequenceGroup { return r.groups }

// groupOrderedBy returns the declared group that has a column as a sequence field, or nil.
func (r *Rules) groupOrderedBy(column int) *sequenceGroup {
	group := r.groupOf[column]
	if group == nil || !slices.Contains(group.sequenceColumns, column) {
		return nil
	}
	return group
}

func (r *Rules) isKeyless() bool { return len(r.key) == 0 }

func (r *Rules) isKey(column int) bool { return slices.Contains(r.key, column) }

// hasAnySequence reports whether the table has a sequence group or a sequence.field.
func (r *Rules) hasAnySequence() bool { return len(r.declared) > 0 || !r.ungrouped.order.IsArrival() }

// IsFirstRow reports whether the engine is first-row, under which a row never changes.
func (r *Rules) IsFirstRow() bool { return r.engine == firstRow }

// IsDeduplicate reports whether the engine is deduplicate, under which all of a row's values come from one event.
func (r *Rules) IsDeduplicate() bool { return r.engine == deduplicate }

// NeedsUpdateBefore reports whether an update must come with a -U event that has the old values. An aggregate function
// needs those values in order to undo them, as a sum does by subtracting. A table without a key needs the event in
// order to refuse the update.
func (r *Rules) NeedsUpdateBefore() bool {
	return (r.aggregates || r.isKeyless()) && !r.ignoreDelete && !r.ignoreUpdateBefore
}

// Retraction reports whether the -U event of an update affects a column, and if so, whether that event must carry
// exactly the value that the earlier event gave to the column.
func (r *Rules) Retraction(column int) (affects, needsValue bool) {
	if !r.NeedsUpdateBefore() {
		return false, false
	}
	for _, group := range r.allGroups() {
		for _, member := range group.aggregated {
			if member.column == column {
				return member.function.Retraction()
			}
		}
	}
	return r.isKeyless(), false
}

// IsSequence reports whether a column orders events: as a sequence field of a group, or under sequence.field.
func (r *Rules) IsSequence(column int) bool {
	return r.groupOrderedBy(column) != nil || r.ungrouped.order.HasColumn(column)
}

// NeedsTime reports whether events must carry the timestamp of the source record that they come from, by which
// tombstones expire.
func (r *Rules) NeedsTime() bool { return r.tombstoneTTL >= 0 }

// columnNames returns the names of some columns, separated by commas.
func (r *Rules) columnNames(columns []int) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = r.fields[column].Name
	}
	return strings.Join(names, ", ")
}

// keyError adds a row's key to an error, as a JSON object.
func (r *Rules) keyError(row []value.Value, err error) error {
	var fields []schema.Field
	var values []value.Value
	for _, column := range slices.Sorted(slices.Values(r.key)) {
		fields = append(fields, r.fields[column])
		values = append(values, row[column])
	}
	return fmt.Errorf("key %s: %w", value.AppendObject(nil, fields, values), err)
}

// columnError adds a column's name to an error.
func (r *Rules) columnError(column int, err error) error {
	return fmt.Errorf("column %s: %w", r.fields[column].Name, err)
}
