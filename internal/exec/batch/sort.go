package batch

import (
	"bytes"
	"context"
	"slices"

	"merger/engine/lsm"
	"merger/internal/exec"
	"merger/internal/plan"
	"merger/internal/value"
)

const (
	// spareRows keeps a small limit from causing a sort after every few rows.
	spareRows = 1024
	// heldRowBytes estimates the memory of a heldRow beside its key and its cells.
	heldRowBytes = 64
)

var sortInput = lsm.StageInput("order by")

// sorting is ORDER BY. Rows that tie keep their order.
//
// If only the first rows are needed, it holds rows in a list, and drops the others whenever the list has about twice
// that many. Otherwise, and once that list outgrows the memory, it uses a sorter, which spills to disk.
type sorting struct {
	// keep is the number of rows that are needed. It is negative if all are, and once the sorter has the rows.
	keep      int64
	held      []heldRow
	heldBytes int64
	// lastKey, unless nil, is the key of the last of the first keep rows so far. A row at or after it is not needed.
	lastKey []byte

	bytesMax int64
	sorted   *lsm.SorterWriter
	// These are reused for each row.
	cells []byte
	event *value.Event
}

type heldRow struct{ key, cells []byte }

func (r heldRow) bytes() int64 { return int64(len(r.key) + len(r.cells) + heldRowBytes) }

// runSort gives at least the first keep rows of a sort, or all rows if keep is negative.
func (e *Executor) runSort(ctx context.Context, sort *plan.Sort, keep int64, visit exec.Visitor) error {
	sorter := e.newSorter()
	defer sorter.Release()
	s := &sorting{keep: keep, bytesMax: sorter.BytesMax, sorted: sorter.NewWriter(), event: value.FullEvent(1)}
	fields := sort.Fields()
	var key []byte
	err := e.Run(ctx, sort.Input, func(row []value.Value) error {
		key = key[:0]
		for _, by := range sort.Keys {
			key = value.AppendSortableAs(key, &fields[by.Column].Type, row[by.Column], by.Descending, by.NullsFirst)
		}
		return s.add(key, row)
	})
	if err != nil {
		return err
	}
	if err := s.moveToSorter(); err != nil {
		return err
	}

	row := make([]value.Value, len(fields))
	events := sorter.Sorted(sortInput, 1)
	for events.NextKey() != nil {
		for event := events.Next(); event != nil; event = events.Next() {
			if err := ctx.Err(); err != nil {
				return err
			}
			value.DecodeCells(value.Bytes(event.Values[0].S), row)
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return events.Err()
}

func (s *sorting) add(key []byte, row []value.Value) error {
	if s.lastKey != nil && bytes.Compare(key, s.lastKey) >= 0 {
		return nil
	}
	s.cells = value.AppendCells(s.cells[:0], row)
	if s.keep < 0 {
		return s.addToSorter(key, s.cells)
	}
	both := slices.Concat(key, s.cells)
	held := heldRow{key: both[:len(key)], cells: both[len(key):]}
	s.held = append(s.held, held)
	s.heldBytes += held.bytes()
	if int64(len(s.held)-spareRows)/2 > s.keep {
		s.dropUnneeded()
	}
	if s.heldBytes > s.bytesMax {
		return s.moveToSorter()
	}
	return nil
}

func (s *sorting) dropUnneeded() {
	slices.SortStableFunc(s.held, func(a, b heldRow) int { return bytes.Compare(a.key, b.key) })
	for _, dropped := range s.held[s.keep:] {
		s.heldBytes -= dropped.bytes()
	}
	s.held = slices.Delete(s.held, int(s.keep), len(s.held))
	if s.keep > 0 {
		s.lastKey = s.held[s.keep-1].key
	}
}

func (s *sorting) addToSorter(key, cells []byte) error {
	s.event.Values[0] = value.Text(value.View(cells))
	return s.sorted.Add(sortInput, key, s.event)
}

// moveToSorter gives the held rows to the sorter, which then takes all later rows too.
func (s *sorting) moveToSorter() error {
	for i, held := range s.held {
		if err := s.addToSorter(held.key, held.cells); err != nil {
			return err
		}
		s.held[i] = heldRow{}
	}
	s.held = nil
	s.keep = -1
	return s.sorted.Flush()
}
