package keyless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// touchedGroup is a group in which a patch has events.
type touchedGroup struct {
	*patch
	*dataevolution.Group
	number    int
	positions *roaring.Bitmap

	row value.Row
	// changes are in the order of their rows. Columns marks the columns that they change, and hides that they change more.
	changes []rowChange
	columns []bool
	hides   bool
	masks   *roaring.Bitmap
}

type rowChange struct {
	position int64
	state    value.Value
	cells    []cell
}

type cell struct {
	column int
	value.Value
}

func (p *patch) newTouchedGroup(number int) *touchedGroup {
	return &touchedGroup{patch: p, Group: p.groups[number], number: number, positions: roaring.New()}
}

// run first folds the events, to learn which columns they change, and then writes those.
func (g *touchedGroup) run(ctx context.Context, bufferBytes int64) ([]paimon.Placed, error) {
	before, err := g.masksOf(g.Group)
	if err != nil {
		return nil, err
	}
	g.masks, g.columns, g.row.Values = before.Clone(), make([]bool, len(g.fields())), make([]value.Value, len(g.fields()))
	defer func() { g.changes = nil }()
	if err := g.foldAll(ctx); err != nil || len(g.changes) == 0 {
		return nil, err
	}
	if !g.masks.Equals(before) {
		g.addMask(dataevolution.Mask{Group: g.Group, Rows: g.masks})
	}
	g.changed.Add(int64(len(g.changes)))
	g.rewritten.Add(g.Len())
	return g.write(ctx, bufferBytes)
}

func (g *touchedGroup) foldAll(ctx context.Context) error {
	r := request{wanted: make([]bool, g.Width()), selected: g.positions, upgrade: g.plan.Upgrade}
	for column := range g.fields() {
		r.wanted[column] = true
		r.copied = append(r.copied, column)
	}
	fold := g.newFold()
	events := g.known.Sorted(paimon.BucketID{Bucket: int32(g.number)}, len(g.fields()))
	rows := dataevolution.Range{First: g.First + int64(g.positions.Minimum()), End: g.First + int64(g.positions.Maximum()) + 1}
	err := g.read(ctx, g.Group, rows, r, func(b *batch) (err error) {
		for i := 0; i < b.rows && err == nil; i++ {
			if position := b.position + int64(i); g.positions.Contains(uint32(position)) && events.NextKey() != nil {
				err = g.foldRow(fold, events, position, b.row(i)[:len(g.fields())], b.hidden(i))
			}
		}
		return err
	})
	g.collect(fold)
	return cmp.Or(events.Err(), err)
}

func (g *touchedGroup) foldRow(fold *sink.KeyFold, events *lsm.Events, position int64, stored []value.Value, h hidden) error {
	row := &g.row
	start := events.Mark()
	if e := events.Next(); e != nil && slices.ContainsFunc(g.plan.EventKey, func(column int) bool {
		return value.Compare(&g.fields()[column].Type, e.Values[column], stored[column]) != 0
	}) {
		return errors.Join(fmt.Errorf("the local state of %s disagrees with the table (row %d has another key); nothing was written; "+
			"start again, and it is rebuilt", g.table.Location(), g.First+position), g.RowIDs.SetLabel(""))
	}
	events.Rewind(start)
	load := func() error {
		copy(row.Values, stored)
		row.Hidden = h.state.S
		row.Kind = value.Insert
		if h.masked {
			row.Kind = value.Delete
		}
		return nil
	}
	_ = load()
	if _, err := fold.Fold(row, true, events, load); err != nil {
		return err
	}
	c := rowChange{position: position, state: stateOf(row).Clone()}
	for column, v := range row.Values {
		if v != stored[column] {
			g.columns[column] = true
			c.cells = append(c.cells, cell{column, v.Clone()})
		}
	}
	masked := row.Kind == value.Delete
	g.masks.Remove(uint32(position))
	if masked {
		g.masks.Add(uint32(position))
	}
	if hides := row.Hidden != h.state.S || masked != h.masked; hides || c.cells != nil {
		g.changes = append(g.changes, c)
		g.hides = g.hides || hides
	}
	return nil
}

// parts returns what is written. The hidden state needs a normal file, and that at least one column.
func (g *touchedGroup) parts() (parts []expr.Part) {
	past := g.schemas[g.Files[0].SchemaID].Fields
	indexes := g.state.Bucket(g.Bucket).Indexes
	var unindexed, indexed []int
	needsCarrier := g.hides
	for column, f := range g.fields() {
		normal := paimon.HomeOf(g.table.Schema, f) == paimon.InNormalFile
		at := past.IndexOfID(f.ID)
		// In a masked row, a column that was NOT NULL may hold a stand-in, which only the old state tells from a value.
		if g.columns[column] || (at >= 0 && past[at].Type.NotNull && !f.Type.NotNull) {
			parts = append(parts, expr.Part{Column: column, Field: -1})
			needsCarrier = needsCarrier && !normal
		}
		if normal && slices.ContainsFunc(indexes, func(index *paimon.IndexFile) bool { return index.Global != nil && index.Global.Covers(f.ID) }) {
			indexed = append(indexed, column)
		} else if normal {
			unindexed = append(unindexed, column)
		}
	}
	if needsCarrier {
		parts = append(parts, expr.Part{Column: append(unindexed, indexed...)[0], Field: -1})
	}
	return parts
}

func (g *touchedGroup) write(ctx context.Context, bufferBytes int64) ([]paimon.Placed, error) {
	written := g.project(g.parts())
	r, err := g.carrying(&written, make([]bool, g.Width()))
	r.upgrade = g.plan.Upgrade
	if err != nil {
		return nil, err
	}
	values := make([]value.Value, len(written.columns))
	changes := g.changes
	return g.writeRange(ctx, g.Bucket, g.Range, written.fields, paimon.ForChanges, bufferBytes, func(out *fileSet) error {
		return g.read(ctx, g.Group, g.Range, r, func(b *batch) (err error) {
			for i := 0; i < b.rows && err == nil; i++ {
				for at := range values {
					values[at] = written.kept(at, b.row(i))
				}
				state := b.states[i]
				if len(changes) > 0 && changes[0].position == b.position+int64(i) {
					for _, c := range changes[0].cells {
						values[slices.Index(written.columns, c.column)] = c.Value
					}
					state = changes[0].state
					changes = changes[1:]
				}
				err = out.add(ctx, values, hidden{state: state})
			}
			return err
		})
	})
}
