package keyless

import (
	"bytes"
	"context"
	"errors"

	"github.com/cespare/xxhash/v2"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// joinPiles is how many parts of a join can be worked on at once.
const joinPiles = 16

// sortedSource holds a source that does not fit in memory. Its rows and the target's keys are each sorted and then
// walked side by side. The pairs are sorted again, by their place in the target.
type sortedSource struct {
	rows, pairs *sorter
	adding      *lane
}

func newSortedSource(r Resources) *sortedSource {
	s := &sortedSource{rows: r.newSorter(), pairs: r.newSorter()}
	s.adding = s.rows.newLane()
	return s
}

func (s *sortedSource) release() {
	s.rows.Release()
	s.pairs.Release()
}

func pileOf(key []byte) int { return int(xxhash.Sum64(key) % joinPiles) }

func (s *sortedSource) add(key, cells []byte, number int64) error {
	return s.adding.addBytes(pileOf(key), key, value.Origin{Offset: number}, value.View(cells))
}

func candidateOf(e *value.Event) candidate {
	return candidate{value.Bytes(e.Values[0].S), e.Origin.Offset}
}

func (s *sortedSource) each(visit func(record) error) error {
	for pile := range joinPiles {
		rows := s.rows.pile(pile)
		for rows.NextKey() != nil {
			for e := rows.Next(); e != nil; e = rows.Next() {
				if err := visit(record{candidate: candidateOf(e)}); err != nil {
					return err
				}
			}
		}
		if err := rows.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sortedSource) join(ctx context.Context, of *source, groups []*dataevolution.Group) error {
	targets := of.newSorter()
	defer targets.Release()
	if err := s.adding.Flush(); err != nil {
		return err
	}
	of.Meter.start("reading the target's keys", dataevolution.Task(groups).Rows())
	err := of.inParallel(ctx, len(groups), len(of.TargetKey), func(ctx context.Context, i int, _ int64) ([]paimon.Placed, error) {
		return nil, addTargets(ctx, of, groups[i], i, targets.newLane())
	})
	if err != nil {
		return err
	}
	of.Meter.start("joining", targets.Len())
	return of.inParallel(ctx, joinPiles, 0, func(ctx context.Context, pile int, _ int64) ([]paimon.Placed, error) {
		return nil, s.pair(ctx, of.Meter, s.rows.pile(pile), targets.pile(pile))
	})
}

func addTargets(ctx context.Context, of *source, g *dataevolution.Group, number int, l *lane) error {
	var env expr.Env
	var key []byte
	err := of.read(ctx, g, g.Range, request{wanted: Wanted(of.View.Width(), of.TargetKey...)}, func(b *batch) (err error) {
		of.Meter.add(int64(b.rows))
		for i := 0; i < b.rows && err == nil; i++ {
			env.Row = b.row(i)
			if b.masked[i] {
				continue
			}
			var matchable bool
			key, matchable = appendKey(key[:0], of.TargetKey, &env, nil)
			if matchable {
				err = l.addBytes(pileOf(key), key, value.Origin{Stream: number, Offset: b.position + int64(i)}, "")
			}
		}
		return errors.Join(err, env.Err)
	})
	return errors.Join(err, l.Flush())
}

// pair adds each source row once for every target row of its key.
func (s *sortedSource) pair(ctx context.Context, meter *Meter, rows, targets *lsm.Events) error {
	l := s.pairs.newLane()
	theirs := rows.NextKey()
	var places []value.Origin
	var position []byte
	for key, keys := targets.NextKey(), 0; key != nil && theirs != nil; key, keys = targets.NextKey(), keys+1 {
		places = places[:0]
		for e := targets.Next(); e != nil; e = targets.Next() {
			places = append(places, e.Origin)
		}
		if keys%laneEvents == 0 {
			meter.add(laneEvents)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		for ; theirs != nil && bytes.Compare(theirs, key) <= 0; theirs = rows.NextKey() {
			for e := rows.Next(); e != nil; e = rows.Next() {
				for i := 0; i < len(places) && string(theirs) == string(key); i++ {
					position = appendPosition(position[:0], places[i].Offset)
					if err := l.addBytes(places[i].Stream, position, e.Origin, e.Values[0].S); err != nil {
						return err
					}
				}
			}
		}
	}
	return errors.Join(rows.Err(), targets.Err(), l.Flush())
}

// sortedMatcher walks the pairs of one group.
type sortedMatcher struct {
	pairs *lsm.Events
	// next is the position of the next pair, unless the last one's are still in use.
	next     []byte
	spent    bool
	position []byte
	found    []candidate
}

func (s *sortedSource) newMatcher(group int) matcher {
	return &sortedMatcher{pairs: s.pairs.pile(group), spent: true}
}

func (*sortedMatcher) prepare(*batch) error { return nil }

func (m *sortedMatcher) candidates(b *batch, row int) ([]candidate, error) {
	if m.spent {
		m.next = m.pairs.NextKey()
	}
	m.position = appendPosition(m.position[:0], b.position+int64(row))
	m.found = m.found[:0]
	m.spent = string(m.next) == string(m.position)
	if m.spent {
		for e := m.pairs.Next(); e != nil; e = m.pairs.Next() {
			m.found = append(m.found, candidateOf(e))
		}
	}
	return m.found, m.pairs.Err()
}
