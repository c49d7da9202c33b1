package exec

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink/keyless"
)

// The join of MERGE INTO finds, for each target row, the source rows that have its key. It is a hash join with the
// source as the build side, for as long as the source fits in memory. A larger source makes it a sort-merge join on
// disk. Either way the target is then read in file order, one row range (a run of consecutive rows that share their
// files) at a time, and a matcher gives each row's candidates.

const (
	// The hash table may take the memory budget divided by hashTableDivisor.
	hashTableDivisor = 2
	// The hash table's size is checked after every keyless.BatchRows rows, and after each row of largeRowBytes or more.
	largeRowBytes = 256 << 10
)

// candidate is a source row that has a target row's key. The rest of ON has yet to be checked.
type candidate struct {
	// cells is the row as value.AppendCells encodes it.
	cells []byte
	// number is the row's index among the source's rows.
	number int64
}

// matcher finds the candidates for the rows of one row range, which must be asked for in their order.
type matcher interface {
	startBatch(keyless.RowBatch) error
	// candidates returns a slice that is valid until the next call.
	candidates(batch keyless.RowBatch, index int) ([]candidate, error)
}

// joinSource holds the source rows of MERGE INTO. One goroutine loads it, and then any number may match against it.
type joinSource struct {
	draft *keyless.Draft
	join  *plan.MergeJoin
	// start is the index of the source's first column in the joined row, which has the target's columns and then the
	// source's.
	start int
	// kept marks the source's columns that are still needed once the key has matched.
	kept []bool
	// hasInserts is set if the statement has a WHEN NOT MATCHED clause.
	hasInserts bool

	// Exactly one of hashed and sorted holds the rows.
	hashed *hashTable
	sorted *sortedSource
	rows   int64
	// lowest and highest bound each part of the source's keys. Row ranges outside those bounds are not read.
	lowest, highest []value.Value
	// matched has a bit for each source row that has matched. It is nil unless hasInserts is set.
	matched []atomic.Uint64
}

func newJoinSource(draft *keyless.Draft, edit *plan.Edit) *joinSource {
	join := edit.Join
	conditions, outputs := plan.Expressions(edit.Matched, edit.Inserts)
	read := plan.ColumnsRead(edit.Width(), slices.Concat(conditions, outputs, []*expr.Expr{join.Condition})...)
	return &joinSource{
		draft:      draft,
		join:       join,
		start:      edit.SourceStart(),
		kept:       read[edit.SourceStart():],
		hasInserts: len(edit.Inserts) > 0,
		hashed:     &hashTable{},
		lowest:     make([]value.Value, len(join.SourceKey)),
		highest:    make([]value.Value, len(join.SourceKey)),
	}
}

func (s *joinSource) release() {
	if s.sorted != nil {
		s.sorted.release()
	}
}

// unmatchableKey stands for a key that holds NULL or NaN, and so equals no other. No encoded value starts with this
// byte.
var unmatchableKey = []byte{0xff}

// appendKey appends the join key of env's row. Keys that are equal in SQL get the same bytes, and no key is a prefix of
// another. If eachPart is not nil, it is called with the index and the value of each part of the key.
func appendKey(
	dst []byte, key []*expr.Expr, env *expr.Env, eachPart func(int, value.Value),
) (_ []byte, matchable bool) {
	start := len(dst)
	for i, part := range key {
		v := part.Eval(env)
		isFloat := part.Type.Kind.IsFloat()
		if !v.Valid || (isFloat && math.IsNaN(v.Float())) {
			return append(dst[:start], unmatchableKey...), false
		}
		if isFloat && v.Float() == 0 {
			v.N = 0 // -0.0 equals 0.0.
		}
		dst = value.AppendCell(dst, 0, v)
		if eachPart != nil {
			eachPart(i, v)
		}
	}
	return dst, true
}

// widenBounds makes the bounds of one part of the key enclose a value.
func (s *joinSource) widenBounds(part int, v value.Value) {
	lowest := &s.lowest[part]
	highest := &s.highest[part]
	areSmallNumbers := v.S == "" && lowest.S == "" && highest.S == ""
	if areSmallNumbers && v.N > lowest.N && v.N < highest.N {
		return
	}
	partType := &s.join.SourceKey[part].Type
	switch {
	case !lowest.Valid:
		*lowest = v.Clone()
		*highest = v.Clone()
	case value.Compare(partType, v, *lowest) < 0:
		*lowest = v.Clone()
	case value.Compare(partType, v, *highest) > 0:
		*highest = v.Clone()
	}
}

// load runs the source's query, and keeps its rows.
func (s *joinSource) load(ctx context.Context, query QueryFunc) error {
	s.draft.StartPhase("reading the source", 0)
	env := expr.Env{Row: make([]value.Value, s.start+len(s.kept))}
	sourceColumns := env.Row[s.start:]
	widenBounds := s.widenBounds
	var key, cells []byte
	err := query(ctx, s.join.Source, func(row []value.Value) error {
		copy(sourceColumns, row)
		var matchable bool
		key, matchable = appendKey(key[:0], s.join.SourceKey, &env, widenBounds)
		if env.Err != nil || (!matchable && !s.hasInserts) {
			return env.Err
		}
		for column, keep := range s.kept {
			if !keep {
				sourceColumns[column].Valid = false
			}
		}
		cells = value.AppendCells(cells[:0], sourceColumns)
		return s.add(ctx, key, cells)
	})
	if s.hasInserts {
		s.matched = make([]atomic.Uint64, s.rows/64+1)
	}
	return err
}

func (s *joinSource) add(ctx context.Context, key, cells []byte) error {
	s.rows++
	if s.sorted != nil {
		s.draft.CountRows(1)
		return s.sorted.add(key, candidate{cells, s.rows - 1})
	}
	s.hashed.add(key, cells)
	if s.rows%keyless.BatchRows != 0 && len(cells) < largeRowBytes {
		return nil
	}
	s.draft.CountRows(keyless.BatchRows)
	if s.hashed.bytes() > s.draft.MemoryBytes/hashTableDivisor {
		return s.spill()
	}
	return ctx.Err()
}

// spill switches from the hash join to the sort-merge join.
func (s *joinSource) spill() error {
	if len(s.join.SourceKey) == 0 {
		return errors.New("the source does not fit in half of --memory; " +
			"raise --memory, or have ON equate columns of the two tables")
	}
	hashed := s.hashed
	s.hashed = nil
	s.sorted = newSortedSource(s.draft)
	return hashed.each(func(entry hashEntry) error { return s.sorted.add(entry.key, entry.candidate) })
}

// mayMatch reports false only if no source row can match a target row whose columns lie within the given extents, which
// are each column's lowest and highest value.
func (s *joinSource) mayMatch(extents expr.Extents) bool {
	for i, part := range s.join.TargetKey {
		column, isColumn := part.AsColumn()
		if isColumn && s.draft.PrunesByKey() && !extents(column).Overlaps(&part.Type, s.lowest[i], s.highest[i]) {
			return false
		}
	}
	return s.rows > 0 && s.join.Condition.MayHold(extents)
}

// prepareMatching must be called after load, and before newMatcher.
func (s *joinSource) prepareMatching(ctx context.Context, ranges keyless.RowRanges) error {
	if s.sorted != nil {
		return s.sorted.join(ctx, s.join.TargetKey, ranges)
	}
	s.hashed.buildIndex()
	return nil
}

// newMatcher takes the index of a row range among those that prepareMatching was given.
func (s *joinSource) newMatcher(rangeNumber int) matcher {
	if s.sorted != nil {
		return s.sorted.newMatcher(rangeNumber)
	}
	return &hashMatcher{table: s.hashed, targetKey: s.join.TargetKey}
}

func (s *joinSource) markMatched(number int64) {
	if s.hasInserts {
		s.matched[number/64].Or(1 << (number % 64))
	}
}

// eachUnmatched visits the source rows that have matched no target row.
func (s *joinSource) eachUnmatched(visit func(cells []byte) error) error {
	visitIfUnmatched := func(row candidate) error {
		if s.matched[row.number/64].Load()&(1<<(row.number%64)) != 0 {
			return nil
		}
		return visit(row.cells)
	}
	if s.sorted != nil {
		return s.sorted.each(visitIfUnmatched)
	}
	return s.hashed.each(func(entry hashEntry) error { return visitIfUnmatched(entry.candidate) })
}
