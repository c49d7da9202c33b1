package exec

import (
	"context"
	"slices"
	"strings"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink"
)

// This file finds the stored rows that a truncate of a mirror's database table removes; truncate.go has the rule. A
// feed is one SELECT from the mirror. A row is unmarked if it does not record its database table. A shard is one of
// several database tables that a source reads, such as the tables of one name in several schemas.

// RemoveTruncated adds to removals an event for each stored row that some truncates change. Undecided counts the
// unmarked rows that stay because they may have come from elsewhere.
//
// It scans the table once. The rows that do not record their shard take a second scan, since they stay if the first
// scan finds any row of another shard.
func RemoveTruncated(
	ctx context.Context, table *sink.Sink, truncates []*Truncate, removals *lsm.Sorter,
) (undecided int64, err error) {
	var scans []*truncateScan
	for _, t := range truncates {
		scans = append(scans, newTruncateScan(t, table.Table))
	}
	output := newFoldInput(table.Table, removals)
	err = scanForTruncates(ctx, table, scans, output, false)
	if err == nil && slices.ContainsFunc(scans, func(s *truncateScan) bool { return s.hasRowsWithoutShard }) {
		err = scanForTruncates(ctx, table, scans, output, true)
	}
	if err != nil {
		return 0, err
	}
	for _, scan := range scans {
		undecided += scan.undecided
	}
	return undecided, output.flush()
}

// scanForTruncates removes either the rows that do not record their shard, or the others.
func scanForTruncates(
	ctx context.Context, table *sink.Sink, scans []*truncateScan, output *foldInput, takesRowsWithoutShard bool,
) error {
	merger := table.Table.Rules.NewRowMerger()
	return table.ScanStored(ctx, func(bucket int32, row *value.Row) error {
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
			scan.noteShard(effect)
			if !effect.Changes || scan.lacksShard(effect) != takesRowsWithoutShard || !scan.concerns(row, effect) {
				continue
			}
			if err := output.add(scan.removalOf(row)); err != nil {
				return err
			}
		}
		return nil
	})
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
	// hasOtherShards and hasRowsWithoutShard say what the scan has met.
	hasOtherShards, hasRowsWithoutShard bool

	filter    calc
	sourceRow []value.Value
	undecided int64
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

// lacksShard reports whether only its shard could tell that a row is not from the truncated database table, and the row
// does not record it.
func (s *truncateScan) lacksShard(effect partialupdate.Truncation) bool {
	shard := s.event.Lineage.Shard
	return shard != 0 && !shard.HasOwnRows() && effect.Shard == 0
}

func (s *truncateScan) noteShard(effect partialupdate.Truncation) {
	lineage := &s.event.Lineage
	isOfOtherShard := effect.Table == lineage.Mirror.Table && effect.Shard.Differs(lineage.Shard)
	s.hasOtherShards = s.hasOtherShards || isOfOtherShard
	s.hasRowsWithoutShard = s.hasRowsWithoutShard || (effect.Changes && s.lacksShard(effect))
}

func (s *truncateScan) removalOf(row *value.Row) *value.Event {
	for _, column := range s.key {
		s.removal.Values[column] = row.Values[column]
	}
	return &s.removal
}

// concerns reports whether a row's values have come from the truncated database table.
func (s *truncateScan) concerns(row *value.Row, effect partialupdate.Truncation) bool {
	mayBeOfOtherShard := s.hasOtherShards && s.lacksShard(effect)
	isIdentified := s.isIdentified && !mayBeOfOtherShard
	switch {
	case effect.HasTable && effect.Table == s.event.Lineage.Mirror.Table:
		isIdentified = !mayBeOfOtherShard
	case effect.HasTable && effect.Table != s.sourceID && (s.isShared || s.readsSeveralTables):
		return false
	case !s.isInReach(row.Values):
		return false
	}
	if !isIdentified && row.Kind != value.Delete {
		s.undecided++
	}
	return isIdentified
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

// RemovalOf returns the event that RemoveTruncated would give one stored row of a table, or nil if it would give none.
func (t *Truncate) RemovalOf(table *catalog.Table, row *value.Row) (*value.Event, error) {
	scan := newTruncateScan(t, table)
	effect, err := table.Rules.NewRowMerger().CheckTruncate(row, &scan.removal)
	if err != nil || !effect.Changes || !scan.concerns(row, effect) {
		return nil, err
	}
	return scan.removalOf(row), nil
}
