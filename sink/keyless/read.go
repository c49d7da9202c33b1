package keyless

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/base/heartbeat"
	"merger/internal/expr"
	"merger/internal/value"
)

const batchRows = 128

// batch is consecutive rows of a group.
type batch struct {
	cells       []value.Value
	width, rows int
	// position is the first row's place in its group, and rowID its id.
	position, rowID int64
	// masked marks the rows that are deleted, or were not asked for.
	masked [batchRows]bool
	// states holds the hidden state, if that was asked for.
	states [batchRows]value.Value
}

func (b *batch) row(i int) []value.Value { return b.cells[i*b.width:][:b.width] }

func (b *batch) fillColumn(column int, v value.Value) {
	for at := column; at < len(b.cells); at += b.width {
		b.cells[at] = v
	}
}

// mark sets masked to a value for the rows whose positions come next.
func (b *batch) mark(positions roaring.IntPeekable, masked bool) {
	for positions.AdvanceIfNeeded(uint32(b.position)); positions.HasNext() && int64(positions.PeekNext()) < b.position+int64(b.rows); {
		b.masked[int64(positions.Next())-b.position] = masked
	}
}

// hidden is what a row has beside its columns.
type hidden struct {
	state  value.Value
	masked bool
}

// rowKind returns the kind that the merge rules give the row.
func (h hidden) rowKind() value.Kind {
	if h.masked {
		return value.Delete
	}
	return value.Insert
}

func (b *batch) hidden(i int) hidden { return hidden{b.states[i], b.masked[i]} }

func eachLive(visit func([]value.Value) error) func(*batch) error {
	return func(b *batch) (err error) {
		for i := 0; i < b.rows && err == nil; i++ {
			if !b.masked[i] {
				err = visit(b.row(i))
			}
		}
		return err
	}
}

// masksOf returns the positions of a group's deleted rows, which must not be changed.
func (v *View) masksOf(g *dataevolution.Group) (*roaring.Bitmap, error) {
	vectors, err := v.vectors[g.Bucket]()
	if masks := vectors[g.Anchor().Name]; masks != nil {
		return masks, nil
	}
	return roaring.New(), err
}

// request says what is read of a group.
type request struct {
	// wanted sets the width of a row, and may leave room for the caller's own values.
	wanted []bool
	// copied lists the wanted columns that are only written again, so that a descriptor will do for a blob.
	copied []int
	// selected, if set, has the positions of the only rows that matter.
	selected *roaring.Bitmap
	// filter, if set, may spare the reading of blobs.
	filter *expr.Expr
	// upgrade, if set, asks for the hidden state, and returns what brings that of an older definition up to date. The
	// blobs of deleted rows are then read too.
	upgrade func(ctx context.Context, schemaID int64) (*partialupdate.Upgrade, error)
}

// read calls visit with some rows of a group, deleted ones included.
func (v *View) read(ctx context.Context, g *dataevolution.Group, rows dataevolution.Range, r request, visit func(*batch) error) error {
	if rows.Len() <= 0 {
		return nil
	}
	for _, piece := range g.Cut(rows) {
		if err := v.readPiece(ctx, g, piece, r, visit); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) readPiece(ctx context.Context, g *dataevolution.Group, rows dataevolution.Range, r request, visit func(*batch) error) error {
	vector, err := v.masksOf(g)
	if err != nil {
		return err
	}
	b := &batch{cells: make([]value.Value, len(r.wanted)*int(min(batchRows, g.Len()))), width: len(r.wanted)}
	files := &providers{View: v, request: r, group: g, rows: rows}
	defer files.close()
	if err := files.open(ctx, b); err != nil {
		return err
	}
	first := dataevolution.RangeOf(g.Anchor()).First
	step := int64(batchRows)
	masks := vector.Iterator()
	if len(files.blobs) > 0 {
		step = 1 // A batch of blobs could take any amount of memory.
	}
	var selected roaring.IntPeekable
	if r.selected != nil {
		selected = r.selected.Iterator()
	}
	for b.rowID = rows.First; err == nil && b.rowID < rows.End; b.rowID += step {
		if selected != nil && !files.sequential {
			selected.AdvanceIfNeeded(uint32(b.rowID - first))
			if !selected.HasNext() || first+int64(selected.PeekNext()) >= rows.End {
				break
			}
			b.rowID = first + int64(selected.PeekNext())
		}
		b.position = b.rowID - first
		b.rows = int(min(step, rows.End-b.rowID))
		b.masked = [batchRows]bool{}
		if selected != nil {
			b.masked = allMasked
			b.mark(selected, false)
		}
		if r.upgrade == nil {
			b.mark(masks, true)
		}
		heartbeat.Beat(ctx)
		err = cmp.Or(ctx.Err(), files.fill(b))
		if err == nil {
			b.mark(masks, true)
			err = visit(b)
		}
	}
	return err
}

var allMasked = [batchRows]bool(slices.Repeat([]bool{true}, batchRows))
