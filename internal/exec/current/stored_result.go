package current

import (
	"encoding/json"
	"errors"
	"fmt"

	"merger/engine/lsm"
	"merger/internal/exec/flow"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// storedResult is for a stateful query whose result rows the table merges with other rows. It keeps a copy of the
// result, as of a keyed source whose key is the row id. So each result row gives a revocable event, and when the row
// goes, the table keeps what the other rows give.
//
//	rows/QUERY     row id → row (see entry.go)
//	inputs/QUERY   as for a source
//
// It takes the changes in the order of their ids, and serves one goroutine.
type storedResult struct {
	*queryRun
	query *Query
	// origin is that of the current change. Its offset counts the changes.
	origin value.Origin

	// The other fields are set at the first change.
	layouts []*layout
	// next is a row of the newest layout.
	next    row
	stored  row
	giver   *giver
	inputs  *lsm.Sorter
	reader  *state.Reader
	writer  *state.Writer
	encoded []byte
}

func (r *storedResult) open() error {
	table := r.stage.Copies.table
	states := r.run.States
	description, err := Describe(states, r.query.name)
	if err != nil {
		return err
	}
	if description == nil {
		description = &Description{}
	}
	number, err := description.addLayout(r.newestLayout())
	if err != nil {
		return err
	}
	text, err := json.Marshal(description)
	if err != nil {
		return err
	}
	states.Describe(rowsPrefix+r.query.name, text)
	r.layouts = description.bindLayouts(table)
	r.next.reset(r.layouts[number])
	r.inputs = r.run.NewSorter()
	r.inputs.BytesMax /= 2
	r.giver = newGiver(table, r.run.Output, r.inputs)
	r.writer = states.NewWriter(r.ctx, rowsPrefix+r.query.name)
	r.reader, err = states.NewReader(r.ctx, rowsPrefix+r.query.name)
	return err
}

// newestLayout has a cell for each column of the result, and then the cell storedFeed.DroppedCell.
func (r *storedResult) newestLayout() storedLayout {
	feed := storedFeed{Role: r.query.Role, KeepsInputs: r.query.KeepsInputs, DroppedCell: len(r.query.Columns)}
	for cell, column := range r.query.Columns {
		field := r.stage.Copies.table.Schema.Fields[column]
		feed.Outputs = append(feed.Outputs, schema.Field{ID: field.ID, Name: field.Name, Type: field.Type})
		feed.OutputCells = append(feed.OutputCells, cell)
	}
	return storedLayout{Width: len(r.query.Columns) + 1, Feeds: []storedFeed{feed}}
}

func (r *storedResult) Receive(change *flow.Change) error {
	if r.reader == nil {
		if err := r.open(); err != nil {
			return err
		}
	}
	from, err := r.load(change)
	if err != nil {
		return err
	}
	r.origin.Offset++
	caused := cause{arrival: value.Arrival{Generation: r.generation, Origin: r.origin}, millis: r.millis.Load()}
	to := &noRow
	if change.New != nil {
		to = &r.next
		to.arrival = caused.arrival
		copy(to.cells, change.New)
	}
	if err := r.setAsideIfRefused(change, from, to); err != nil {
		return err
	}
	err = r.giver.transition(from, to, caused)
	if bad, isBad := errors.AsType[badChange](err); isBad {
		return fmt.Errorf("%s: %w", r.query.Pos, bad.error)
	}
	switch {
	case err != nil:
		return err
	case change.New == nil:
		return r.writer.Delete(change.ID)
	}
	r.encoded = to.appendTo(r.encoded[:0])
	return r.writer.Put(change.ID, r.encoded)
}

// setAsideIfRefused marks the next row as dropped if the table could not merge it, and removes the dead letter of a
// stored row that has that mark.
func (r *storedResult) setAsideIfRefused(change *flow.Change, from, to *row) error {
	table := r.stage.Copies.table
	if from.isLive() && !from.layout.feeds[0].gives(from.cells) && change.Old != nil {
		failure := r.query.resultFailure(table, change.ID, change.Old, errors.New("the row could not be merged"))
		failure.IsWithdrawn = true
		if err := r.stage.setAside(failure); err != nil {
			return err
		}
	}
	if !to.isLive() {
		return nil
	}
	cause := r.stage.refused[r.origin]
	droppedCell := to.layout.feeds[0].DroppedCell
	to.cells[droppedCell] = value.Value{}
	if cause == nil {
		return nil
	}
	to.cells[droppedCell] = value.Bool(true)
	return r.stage.setAside(r.query.resultFailure(table, change.ID, change.New, cause))
}

// load returns the stored row that a change takes back.
func (r *storedResult) load(change *flow.Change) (*row, error) {
	stored, err := r.reader.Get(change.ID)
	if stored == nil {
		return &noRow, err
	}
	decoder := entryDecoder{data: stored}
	decoder.row(&r.stored, r.layouts)
	if decoder.isDamaged {
		return nil, damaged(r.query.name)
	}
	return &r.stored, nil
}

func (r *storedResult) Flush() error {
	if r.reader == nil {
		return nil
	}
	if err := errors.Join(r.writer.Finish(), r.giver.output.Flush()); err != nil {
		return err
	}
	return r.giver.inputs.store(r.ctx, r.run.States, inputsPrefix+r.query.name)
}

func (r *storedResult) release() {
	if r.inputs == nil {
		return
	}
	r.inputs.Release()
	r.writer.Abort()
	if r.reader != nil {
		_ = r.reader.Close() // Receive has returned the errors of reading.
	}
}
