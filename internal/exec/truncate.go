package exec

import (
	"fmt"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// A mirror is a source whose key is the table's key, and a feed is one SELECT from it. A truncate of the source's
// database table comes in one Kafka partition, and the changes before and after it come in all partitions, in any
// order. So each mirrored row records its database table and its last change, and a commit with a truncate does this:
//
//	removals = { delete(key) : row in the table, row's last change precedes the truncate }
//	events   = removals, and then { event in the commit : event does not precede the truncate }
//
// A row without such a record is called unmarked. It comes from an SQL statement, from another source or from an
// earlier release. It counts as older than the truncate, and is removed if only the truncated database table can have
// given it.

// Truncate is a truncate that a feed has read.
type Truncate struct {
	// TakesBucket says which buckets have yet to apply the truncate. The caller must set it.
	TakesBucket func(bucket int32) bool
	// OtherColumns lists the table's columns that other sources fill, and must be set by the caller.
	OtherColumns []int
	// HasOtherSources is set by the caller if the table has had other sources, whatever their columns.
	HasOtherSources bool

	// event is the removal of a row, without the row's key.
	event value.Event
	// sourceID is the value.Mirror.Table of the rows that the source gave while it read only one database table.
	sourceID uint32
	// readsSeveralTables is set if the source has other database tables.
	readsSeveralTables bool

	// The remaining fields tell whether an unmarked row can have come from the truncated database table.

	// fixed lists the outputs that have the same value in all rows of that table. Their values are in fixedValues.
	fixed       []plan.Output
	fixedValues []value.Value
	// namesTable is set if a fixed output names the database table, or if the filter admits only that table.
	namesTable bool
	// keyFilter holds the filter's conditions on the columns that keyCopies copy, or is nil.
	keyFilter *expr.Expr
	// keyCopies are the outputs that copy a column of the source into the table's key.
	keyCopies   []columnCopy
	sourceWidth int
}

// Origin returns the place of the truncate's record.
func (t *Truncate) Origin() value.Origin { return t.event.Origin }

// NeedsOldValues reports whether an aggregate of the feed can take a row back only if it is given the row's values.
func (f *Feed) NeedsOldValues() bool { return f.oldRows.needsOldValue != "" }

// Truncate takes the place of Retract and Add for a change that truncates a database table. It returns nil if the
// truncate does not concern the feed's table. It fails if the table cannot remove a source's rows by their keys.
func (f *Feed) Truncate(change *decode.Change, origin value.Origin, millis int64) (*Truncate, error) {
	f.hasAddition = false
	from := f.options.Source
	isPhysical := func(column int) bool { return column < from.Width }
	ofMetadata := newCalc(expr.And(f.conditionsWithout(isPhysical)...), nil)
	if passes, err := ofMetadata.passes(change.Row); !passes && err == nil {
		return nil, nil
	}
	admitted, err := f.rules.AdmitTruncate()
	if err == nil && admitted && f.NeedsOldValues() {
		err = fmt.Errorf("the aggregate of %s must take back the value of each row; %s",
			f.oldRows.needsOldValue, f.incompleteRowHint())
	}
	if err != nil {
		return nil, fmt.Errorf("the message truncates its database table, but table %s: %w", f.options.Table.Name, err)
	}
	if !admitted || !f.keyIsStable() {
		return nil, nil // The table keeps the source's history.
	}

	f.identify(change.Table)
	t := &Truncate{
		sourceID:           tableID(f.options.SourceName, "", ""),
		readsSeveralTables: from.ReadsSeveralTables || from.HasSeveralTopics,
		sourceWidth:        from.Width,
	}
	t.event = value.Event{Kind: value.Delete, KeyOnly: true, Given: f.retraction.Given, Origin: origin, Millis: millis}
	t.event.Lineage = value.Lineage{Role: value.Mirrored, Version: change.Version, Mirror: value.Mirror{
		Table: f.mirror.tableID, Stream: f.mirror.streamID, Anchor: f.anchor(), Change: value.Delete, Truncates: true,
	}}
	t.event.Lineage.Shard = change.Shard
	return t, f.describeRows(t, change.Row)
}

// describeRows fills the fields of a truncate that are for unmarked rows. Metadata is the row of the truncate's change.
func (f *Feed) describeRows(t *Truncate, metadata []value.Value) error {
	from := f.options.Source
	varies := func(column int) bool { return !from.NamesTable(column) }
	for _, output := range f.options.Outputs {
		if column, isCopy := output.AsColumn(); isCopy && f.fillsKey(output) && column < from.Width {
			t.keyCopies = append(t.keyCopies, columnCopy{column, output.Column})
		}
		if !output.Volatile && !slices.ContainsFunc(output.Reads, varies) {
			t.fixed = append(t.fixed, output)
			t.namesTable = t.namesTable || len(output.Reads) > 0
		}
	}
	for _, condition := range f.conditionsWithout(varies) {
		_, constants, isTest := condition.AsInList()
		t.namesTable = t.namesTable || (isTest && len(constants) == 1)
	}
	t.keyFilter = expr.And(f.conditionsWithout(func(column int) bool {
		return !slices.ContainsFunc(t.keyCopies, func(c columnCopy) bool { return c.from == column })
	})...)

	values := make([]value.Value, len(f.addition.Values))
	err := NewSelector(nil, t.fixed).Project(metadata, values)
	t.fixedValues = value.CloneAll(values)
	return err
}

func (t *Truncate) place() sourcerow.Place {
	return sourcerow.Place{Version: t.event.Lineage.Version, Stream: t.event.Lineage.Mirror.Stream}
}

// Supersedes reports whether the truncate makes an earlier one of the same feed and the same stream needless.
func (t *Truncate) Supersedes(earlier *Truncate) bool {
	own, other := &t.event.Lineage, &earlier.event.Lineage
	return own.Mirror == other.Mirror && own.Shard == other.Shard && earlier.place().Precedes(t.place(), true)
}
