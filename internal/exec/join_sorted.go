package exec

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink/keyless"
)

const (
	// joinPartitions is the number of hash partitions of the keys. Each is sorted and joined by itself, in parallel.
	joinPartitions = 16
	// keysPerProgressReport is how often the merge counts its progress and checks its context.
	keysPerProgressReport = 1024
)

// sortedSource is the sort-merge join of MERGE INTO, for a source that does not fit in memory. The target table is read
// by row ranges, which are runs of consecutive rows that share their files. The join takes three external sorts:
//
//  1. The source's rows are sorted by key.
//  2. The target's keys are sorted, each with the row range and the position of its row.
//  3. The two are merged. Each pair with equal keys is sorted again by the target row's range and position.
//
// The pairs then come in the order in which the target's rows are read and edited.
type sortedSource struct {
	draft *keyless.Draft
	// rows holds the result of step 1, and rowWriter adds to it.
	rows      *lsm.Sorter
	rowWriter *byteWriter
	// pairs holds the result of step 3.
	pairs *lsm.Sorter
}

func newSortedSource(draft *keyless.Draft) *sortedSource {
	rows := draft.NewSorter()
	return &sortedSource{draft: draft, rows: rows, rowWriter: newByteWriter(rows), pairs: draft.NewSorter()}
}

func (s *sortedSource) release() {
	s.rows.Release()
	s.pairs.Release()
}

// byteWriter puts plain bytes into an lsm.Sorter, on one goroutine. That sorter is made for events (rows bound for a
// table), and sorts them by bucket and key. So the bytes become an event's only column, the event's Origin carries any
// two numbers, and the buckets serve as numbered sections.
type byteWriter struct {
	*lsm.SorterWriter
	event value.Event
}

func newByteWriter(sorter *lsm.Sorter) *byteWriter {
	return &byteWriter{sorter.NewWriter(), value.Event{Values: make([]value.Value, 1), Given: []int32{0}}}
}

func (w *byteWriter) write(section int, key []byte, origin value.Origin, data string) error {
	w.event.Origin = origin
	w.event.Values[0] = value.Text(data)
	return w.Add(value.BucketID{Bucket: int32(section)}, key, &w.event)
}

// readSection returns, sorted by key, what byteWriters have written to one section of a sorter.
func readSection(sorter *lsm.Sorter, section int) *lsm.Events {
	return sorter.Sorted(value.BucketID{Bucket: int32(section)}, 1)
}

func partitionOf(key []byte) int { return int(xxhash.Sum64(key) % joinPartitions) }

// appendPosition appends a row's position in its row range, as bytes that sort in the same order.
func appendPosition(dst []byte, position int64) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(position))
}

func (s *sortedSource) add(key []byte, row candidate) error {
	return s.rowWriter.write(partitionOf(key), key, value.Origin{Offset: row.number}, value.View(row.cells))
}

func candidateOf(event *value.Event) candidate {
	return candidate{value.Bytes(event.Values[0].S), event.Origin.Offset}
}

// each visits all source rows.
func (s *sortedSource) each(visit func(candidate) error) error {
	for partition := range joinPartitions {
		rows := readSection(s.rows, partition)
		for rows.NextKey() != nil {
			for event := rows.Next(); event != nil; event = rows.Next() {
				if err := visit(candidateOf(event)); err != nil {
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

// join takes steps 2 and 3.
func (s *sortedSource) join(ctx context.Context, targetKey []*expr.Expr, ranges keyless.RowRanges) error {
	if err := s.rowWriter.Flush(); err != nil {
		return err
	}
	targetKeys := s.draft.NewSorter()
	defer targetKeys.Release()
	s.draft.StartPhase("reading the target's keys", ranges.Rows())
	err := s.draft.InParallel(ctx, len(ranges), len(targetKey), func(ctx context.Context, rangeNumber int) error {
		return s.sortTargetKeys(ctx, targetKey, ranges, rangeNumber, newByteWriter(targetKeys))
	})
	if err != nil {
		return err
	}
	s.draft.StartPhase("joining", targetKeys.Len())
	return s.draft.InParallel(ctx, joinPartitions, 0, func(ctx context.Context, partition int) error {
		return s.merge(ctx, readSection(s.rows, partition), readSection(targetKeys, partition))
	})
}

// sortTargetKeys takes step 2 for one row range. With each key it writes the range's number as Origin.Stream, and the
// row's position as Origin.Offset.
func (s *sortedSource) sortTargetKeys(
	ctx context.Context, targetKey []*expr.Expr, ranges keyless.RowRanges, rangeNumber int, out *byteWriter,
) error {
	var env expr.Env
	var key []byte
	wanted := plan.ColumnsRead(s.draft.Width(), targetKey...)
	err := s.draft.ReadRange(ctx, ranges[rangeNumber], wanted, func(batch keyless.RowBatch) error {
		s.draft.CountRows(int64(batch.Len()))
		for i := range batch.Len() {
			if batch.IsDeleted(i) {
				continue
			}
			env.Row = batch.Row(i)
			var matchable bool
			key, matchable = appendKey(key[:0], targetKey, &env, nil)
			if !matchable {
				continue
			}
			origin := value.Origin{Stream: rangeNumber, Offset: batch.Position(i)}
			if err := out.write(partitionOf(key), key, origin, ""); err != nil {
				return err
			}
		}
		return env.Err
	})
	return errors.Join(err, out.Flush())
}

// merge takes step 3 for one partition. It writes each source row once for every target row that has its key.
func (s *sortedSource) merge(ctx context.Context, sourceRows, targetKeys *lsm.Events) error {
	out := newByteWriter(s.pairs)
	var targets []value.Origin
	var position []byte
	sourceKey := sourceRows.NextKey()
	for keysSeen := 0; sourceKey != nil; keysSeen++ {
		targetKey := targetKeys.NextKey()
		if targetKey == nil {
			break
		}
		if keysSeen%keysPerProgressReport == 0 {
			s.draft.CountRows(keysPerProgressReport)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		targets = targets[:0]
		for event := targetKeys.Next(); event != nil; event = targetKeys.Next() {
			targets = append(targets, event.Origin)
		}
		for sourceKey != nil && bytes.Compare(sourceKey, targetKey) <= 0 {
			matches := bytes.Equal(sourceKey, targetKey)
			for row := sourceRows.Next(); row != nil; row = sourceRows.Next() {
				if !matches {
					continue
				}
				for _, target := range targets {
					position = appendPosition(position[:0], target.Offset)
					if err := out.write(target.Stream, position, row.Origin, row.Values[0].S); err != nil {
						return err
					}
				}
			}
			sourceKey = sourceRows.NextKey()
		}
	}
	return errors.Join(sourceRows.Err(), targetKeys.Err(), out.Flush())
}

// sortedMatcher walks the pairs of one row range, in step with the range's rows.
type sortedMatcher struct {
	pairs *lsm.Events
	// nextPosition is the encoded position of the next target row that has candidates, which are source rows with its
	// key. It is stale if mustAdvance is set.
	nextPosition []byte
	// mustAdvance delays the move to the next position, because that move invalidates the candidates last returned.
	mustAdvance bool
	position    []byte
	found       []candidate
}

func (s *sortedSource) newMatcher(rangeNumber int) matcher {
	return &sortedMatcher{pairs: readSection(s.pairs, rangeNumber), mustAdvance: true}
}

func (*sortedMatcher) startBatch(keyless.RowBatch) error { return nil }

func (m *sortedMatcher) candidates(batch keyless.RowBatch, index int) ([]candidate, error) {
	if m.mustAdvance {
		m.nextPosition = m.pairs.NextKey()
	}
	m.position = appendPosition(m.position[:0], batch.Position(index))
	m.found = m.found[:0]
	m.mustAdvance = bytes.Equal(m.nextPosition, m.position)
	if m.mustAdvance {
		for event := m.pairs.Next(); event != nil; event = m.pairs.Next() {
			m.found = append(m.found, candidateOf(event))
		}
	}
	return m.found, m.pairs.Err()
}
