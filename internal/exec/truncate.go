package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/engine/sourcerow"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink"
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
	return t.event.Lineage.Mirror == earlier.event.Lineage.Mirror && earlier.place().Precedes(t.place(), true)
}

// RemoveTruncated adds to removals an event for each stored row that some truncates change. It scans the table once.
// Undecided counts the unmarked rows that stay because they may have come from elsewhere.
func RemoveTruncated(
	ctx context.Context, table *sink.Sink, truncates []*Truncate, removals *lsm.Sorter,
) (undecided int64, err error) {
	var scans []*truncateScan
	for _, t := range truncates {
		scans = append(scans, newTruncateScan(t, table.Table))
	}
	merger := table.Table.Rules.NewRowMerger()
	output := newFoldInput(table.Table, removals)
	err = table.ScanStored(ctx, func(bucket int32, row *value.Row) error {
		if strings.HasPrefix(row.Hidden, partialupdate.VacatedHidden()) && row.Kind == value.Delete {
			return nil
		}
		for _, scan := range scans {
			if !scan.TakesBucket(bucket) {
				continue
			}
			effect, err := merger.CheckTruncate(row, &scan.removal)
			if err != nil {
				return err
			}
			if !effect.Changes || !scan.concerns(row, effect) {
				continue
			}
			for _, column := range scan.key {
				scan.removal.Values[column] = row.Values[column]
			}
			if err := output.add(&scan.removal); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, scan := range scans {
		undecided += scan.undecided
	}
	return undecided, output.flush()
}

// truncateScan decides which rows belong to the database table of one truncate.
type truncateScan struct {
	*Truncate
	// key lists the table's key columns.
	key []int
	// removal is the event that removes the current row.
	removal value.Event
	// isShared is set if other sources may have filled the feed's columns.
	isShared bool
	// isIdentified is set if an unmarked row that has the fixed values can only have come from the truncated table.
	isIdentified bool
	filter       calc
	sourceRow    []value.Value
	undecided    int64
}

func newTruncateScan(t *Truncate, table *catalog.Table) *truncateScan {
	fields := table.Schema.Fields
	rules := table.Rules
	s := &truncateScan{
		Truncate:  t,
		key:       fields.Indexes(table.Key),
		removal:   t.event,
		filter:    newCalc(t.keyFilter, nil),
		sourceRow: make([]value.Value, t.sourceWidth),
	}
	anchor := t.event.Lineage.Mirror.Anchor
	s.isShared = slices.Contains(t.OtherColumns, anchor) || (anchor < 0 && t.HasOtherSources)
	hasConstantKey := slices.ContainsFunc(t.fixed, func(output plan.Output) bool {
		return len(output.Reads) == 0 && slices.Contains(s.key, output.Column)
	})
	s.isIdentified = (!s.isShared || hasConstantKey) && (!t.readsSeveralTables || t.namesTable)

	// A column that another source fills too keeps its value, unless it goes with the whole row or a sequence group.
	s.removal.Values = make([]value.Value, len(fields))
	s.removal.Given = nil
	for _, column := range t.event.Given {
		if !slices.Contains(t.OtherColumns, int(column)) || !rules.MergesAlone(int(column)) {
			s.removal.Values[column] = value.Cleared
			s.removal.Given = append(s.removal.Given, column)
		}
	}
	return s
}

// concerns reports whether a row's values have come from the truncated database table.
func (s *truncateScan) concerns(row *value.Row, effect partialupdate.Truncation) bool {
	switch {
	case effect.HasTable && effect.Table == s.event.Lineage.Mirror.Table:
		return true
	case effect.HasTable && effect.Table != s.sourceID && (s.isShared || s.readsSeveralTables):
		return false
	case !s.isInReach(row.Values):
		return false
	case !s.isIdentified && row.Kind != value.Delete:
		s.undecided++
	}
	return s.isIdentified
}

// isInReach reports whether the feed can have given a row, as far as its key and its fixed values tell.
func (s *truncateScan) isInReach(row []value.Value) bool {
	for _, output := range s.fixed {
		// A constant outside the key may have been another when the row was written.
		identifies := len(output.Reads) > 0 || slices.Contains(s.key, output.Column)
		if identifies && row[output.Column] != s.fixedValues[output.Column] {
			return false
		}
	}
	for _, column := range s.keyCopies {
		s.sourceRow[column.from] = row[column.to]
	}
	passes, err := s.filter.passes(s.sourceRow)
	return passes || err != nil
}
