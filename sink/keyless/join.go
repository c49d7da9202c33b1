package keyless

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/value"
)

// Join is the ON of MERGE INTO.
type Join struct {
	// Width is the number of the source's columns.
	Width int
	// The keys are equal in pairs, which each have one type. Condition is the rest, or nil.
	TargetKey, SourceKey []*expr.Expr
	Condition            *expr.Expr
	// ReadsTarget lists the ids of the target's columns that the source is derived from.
	ReadsTarget []int
}

// candidate is a source row that has a target row's key.
type candidate struct {
	cells  []byte
	number int64
}

// matcher finds the candidates of one group's rows, in their order.
type matcher interface {
	prepare(*batch) error
	// candidates returns what is good until the next call.
	candidates(b *batch, row int) ([]candidate, error)
}

// source is the rows of a Join. They are in a hash table for as long as they fit, and otherwise sorted on disk.
type source struct {
	*Draft
	*Join
	// kept marks the source's columns that are needed once a key has matched.
	kept    []bool
	inserts bool

	hashed *hashTable
	sorted *sortedSource
	rows   int64
	// low and high enclose each part of the keys.
	low, high []value.Value
	// matched has a bit for each row, if some are to be inserted.
	matched []atomic.Uint64
}

func newSource(d *Draft, edit *Edit) *source {
	j := edit.Join
	conditions, values := expressionsOf(slices.Concat(edit.Matched, edit.Inserts))
	return &source{
		Draft: d, Join: j, kept: Wanted(d.Width()+j.Width, append(append(conditions, values...), j.Condition)...)[d.Width():],
		inserts: len(edit.Inserts) > 0, hashed: &hashTable{}, low: make([]value.Value, len(j.SourceKey)), high: make([]value.Value, len(j.SourceKey)),
	}
}

func (s *source) release() {
	if s.sorted != nil {
		s.sorted.release()
	}
}

// noKey is the key of a row that equals no other. No cell starts so.
var noKey = []byte{0xff}

// appendKey appends bytes that are the same for equal keys, and of which none is a prefix of another. If it is given, it
// calls each with every part.
func appendKey(dst []byte, key []*expr.Expr, env *expr.Env, each func(int, value.Value)) (_ []byte, matchable bool) {
	start := len(dst)
	for i, e := range key {
		v := e.Eval(env)
		if isFloat := e.Type.Kind.IsFloat(); !v.Valid || (isFloat && math.IsNaN(v.Float())) {
			return append(dst[:start], noKey...), false
		} else if isFloat && v.Float() == 0 {
			v.N = 0
		}
		dst = value.AppendCell(dst, 0, v)
		if each != nil {
			each(i, v)
		}
	}
	return dst, true
}

func (s *source) enclose(part int, v value.Value) {
	low := &s.low[part]
	high := &s.high[part]
	if v.S == "" && v.N > low.N && v.N < high.N && low.S == "" && high.S == "" {
		return
	}
	if t := &s.SourceKey[part].Type; !low.Valid {
		*low = v.Clone()
		*high = v.Clone()
	} else if value.Compare(t, v, *low) < 0 {
		*low = v.Clone()
	} else if value.Compare(t, v, *high) > 0 {
		*high = v.Clone()
	}
}

func (s *source) load(ctx context.Context, rows Rows) error {
	s.Meter.start("reading the source", 0)
	env := expr.Env{Row: make([]value.Value, s.View.Width()+len(s.kept))}
	enclose := s.enclose
	theirs := env.Row[s.View.Width():]
	var key, cells []byte
	err := rows(func(row []value.Value) error {
		copy(theirs, row)
		var matchable bool
		key, matchable = appendKey(key[:0], s.SourceKey, &env, enclose)
		if env.Err != nil || (!matchable && !s.inserts) {
			return env.Err
		}
		for column, keep := range s.kept {
			if !keep {
				theirs[column].Valid = false
			}
		}
		cells = value.AppendCells(cells[:0], theirs)
		s.rows++
		if s.sorted != nil {
			s.Meter.add(1)
			return s.sorted.add(key, cells, s.rows-1)
		}
		s.hashed.add(key, cells)
		if s.rows%batchRows != 0 && len(cells) < laneBytes {
			return nil
		}
		s.Meter.add(batchRows)
		if s.hashed.bytes() > s.MemoryBytes/joinShare {
			return s.spill()
		}
		return ctx.Err()
	})
	if s.inserts {
		s.matched = make([]atomic.Uint64, s.rows/64+1)
	}
	return err
}

func (s *source) spill() error {
	if len(s.SourceKey) == 0 {
		return errors.New("the source does not fit in half of --memory; raise that, or have ON equate columns of the two tables")
	}
	hashed := s.hashed
	s.hashed = nil
	s.sorted = newSortedSource(s.Resources)
	return hashed.each(func(r record) error { return s.sorted.add(r.key, r.cells, r.number) })
}

func (s *source) mayMatch(extents expr.Extents) bool {
	for i, e := range s.TargetKey {
		if column, is := e.AsColumn(); is && s.options.PrunesByKey && !extents(column).Overlaps(&e.Type, s.low[i], s.high[i]) {
			return false
		}
	}
	return s.rows > 0 && s.Condition.MayHold(extents)
}

// join prepares the matchers of some groups.
func (s *source) join(ctx context.Context, groups []*dataevolution.Group) error {
	if s.sorted != nil {
		return s.sorted.join(ctx, s, groups)
	}
	s.hashed.index()
	return nil
}

func (s *source) newMatcher(group int) matcher {
	if s.sorted != nil {
		return s.sorted.newMatcher(group)
	}
	return &hashMatcher{table: s.hashed, key: s.TargetKey}
}

func (s *source) markMatched(number int64) {
	if s.inserts {
		s.matched[number/64].Or(1 << (number % 64))
	}
}

func (s *source) eachUnmatched(visit func(cells []byte) error) error {
	unmatched := func(r record) error {
		if s.matched[r.number/64].Load()&(1<<(r.number%64)) != 0 {
			return nil
		}
		return visit(r.cells)
	}
	if s.sorted != nil {
		return s.sorted.each(unmatched)
	}
	return s.hashed.each(unmatched)
}

func appendPosition(dst []byte, position int64) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(position))
}
