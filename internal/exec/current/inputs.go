package current

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"strings"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/state"
	"merger/internal/value"
)

// A feed is one SELECT from a source into a table. An add is the event (a row on its way to the table) that a feed
// computes from a current row of the source. The inputs of a table's key are its adds, in the order of their arrival.
// They are stored so that the table can compute a column such as a maximum again when a source row goes.

// arrivalInput is where events lie in a buffer that sorts them by arrival, and inputsInput is where changes to the
// inputs lie.
var (
	arrivalInput = lsm.StageInput("arrival")
	inputsInput  = lsm.StageInput("inputs")
)

// appendArrival encodes an arrival so that the bytes sort as value.Arrival.Compare does.
func appendArrival(dst []byte, a value.Arrival) []byte {
	for _, number := range [...]int64{a.Generation, int64(a.Origin.Stream), a.Origin.Offset, int64(a.Index)} {
		dst = appendOrdered(dst, number)
	}
	return dst
}

// appendOrdered encodes a number that is not negative: the count of its bytes, and then those bytes, highest first.
func appendOrdered(dst []byte, number int64) []byte {
	var whole [8]byte
	binary.BigEndian.PutUint64(whole[:], uint64(number))
	significant := whole[bits.LeadingZeros64(uint64(number))/8:]
	return append(append(dst, byte(len(significant))), significant...)
}

// cutOrdered decodes the numbers that appendOrdered has encoded. It reports false if data has more or fewer.
func cutOrdered(data []byte, numbers []int64) bool {
	for i := range numbers {
		if len(data) == 0 || int(data[0]) >= len(data) {
			return false
		}
		end := 1 + int(data[0])
		numbers[i] = 0
		for _, b := range data[1:end] {
			numbers[i] = numbers[i]<<8 | int64(b)
		}
		data = data[end:]
	}
	return len(data) == 0
}

// inputsWriter sorts one commit's changes to the inputs from one source. It serves one goroutine.
type inputsWriter struct {
	table   *catalog.Table
	sorter  *lsm.Sorter
	changes *lsm.SorterWriter
	// keyColumns lists the table's key.
	keyColumns []int

	// These are reused for each change.
	input        value.Event
	change       value.Event
	key, encoded []byte
}

func newInputsWriter(table *catalog.Table, sorter *lsm.Sorter) *inputsWriter {
	return &inputsWriter{
		table:      table,
		sorter:     sorter,
		changes:    sorter.NewWriter(),
		keyColumns: table.Schema.Fields.Indexes(table.Key),
		input:      value.Event{Values: make([]value.Value, len(table.Schema.Fields))},
		change:     *value.FullEvent(1),
	}
}

// replace removes the inputs of one row of the source, and adds those of the next.
func (w *inputsWriter) replace(from, to *row) error {
	w.propose(from, value.Delete)
	w.propose(to, value.Insert)
	return w.changes.Accept()
}

func (w *inputsWriter) propose(of *row, kind value.Kind) {
	if !of.isRevocable() {
		return
	}
	for i := range of.layout.feeds {
		feed := &of.layout.feeds[i]
		if !feed.KeepsInputs || !feed.gives(of.cells) {
			continue
		}
		feed.input.fill(&w.input, of.cells)
		w.key = value.AppendKey(w.key[:0], w.table.Schema.Fields, w.keyColumns, w.input.Values)
		w.key = appendOrdered(appendArrival(w.key, of.arrival), int64(i))
		w.encoded = w.encoded[:0]
		if kind == value.Insert {
			w.encoded = appendCells(appendNumbers(w.encoded, int64(of.layout.number)), of.cells, feed.inputCells)
		}
		w.change.Kind = kind
		w.change.Values[0] = value.Text(value.View(w.encoded))
		w.changes.Propose(inputsInput, w.key, &w.change)
	}
}

// store writes the last change of each input to a state.
func (w *inputsWriter) store(ctx context.Context, states *state.Draft, name string) error {
	if err := w.changes.Flush(); err != nil || w.sorter.Len() == 0 {
		return err
	}
	writer := states.NewWriter(ctx, name)
	defer writer.Abort()
	changes := w.sorter.Sorted(inputsInput, 1)
	for key := changes.NextKey(); key != nil; key = changes.NextKey() {
		first := *changes.Next()
		last := first.Kind
		encoded := first.Values[0].S
		for change := changes.Next(); change != nil; change = changes.Next() {
			last = change.Kind
			encoded = change.Values[0].S
		}
		var err error
		switch {
		case last == value.Insert:
			err = writer.Put(key, value.Bytes(encoded))
		case first.Kind == value.Delete:
			err = writer.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	if err := changes.Err(); err != nil {
		return err
	}
	return writer.Finish()
}

// inputsReader implements fold.Inputs. It merges the inputs from all sources, including those that another job reads,
// or that no job reads any more.
type inputsReader struct {
	ctx        context.Context
	table      *catalog.Table
	states     *state.Draft
	keyColumns []int
	// cursors is nil until Each is first called.
	cursors []*inputsCursor

	// These are reused for each call.
	prefix []byte
	active []*inputsCursor
	cells  row
	event  value.Event
}

// inputsCursor reads the inputs from one source.
type inputsCursor struct {
	*state.Reader
	sourceName string
	layouts    []*layout
	// columns lists the table's columns that the inputs may have.
	columns []int
}

func newInputsReader(ctx context.Context, table *catalog.Table, states *state.Draft) *inputsReader {
	return &inputsReader{
		ctx:        ctx,
		table:      table,
		states:     states,
		keyColumns: table.Schema.Fields.Indexes(table.Key),
		event:      value.Event{Values: make([]value.Value, len(table.Schema.Fields))},
	}
}

func (r *inputsReader) open() error {
	r.cursors = []*inputsCursor{}
	for _, name := range r.states.Names() {
		sourceName, isInputs := strings.CutPrefix(name, inputsPrefix)
		if !isInputs {
			continue
		}
		described, err := Describe(r.states, sourceName)
		if err != nil || described == nil {
			return cmp.Or(err, damaged(sourceName))
		}
		cursor := &inputsCursor{sourceName: sourceName, layouts: described.bindLayouts(r.table)}
		for _, l := range cursor.layouts {
			for _, feed := range l.feeds {
				for _, move := range feed.input.moves {
					cursor.columns = append(cursor.columns, move.column)
				}
			}
		}
		cursor.Reader, err = r.states.NewReader(r.ctx, name)
		if err != nil {
			return err
		}
		r.cursors = append(r.cursors, cursor)
	}
	return nil
}

// Each implements fold.Inputs.
func (r *inputsReader) Each(row []value.Value, isWanted func(int) bool, visit func(*value.Event) error) error {
	if r.cursors == nil {
		if err := r.open(); err != nil {
			return err
		}
	}
	r.prefix = value.AppendKey(r.prefix[:0], r.table.Schema.Fields, r.keyColumns, row)
	r.active = r.active[:0]
	for _, cursor := range r.cursors {
		if slices.ContainsFunc(cursor.columns, isWanted) && cursor.Seek(r.prefix) && r.isAtKey(cursor) {
			r.active = append(r.active, cursor)
		}
	}
	for len(r.active) > 0 {
		cursor := slices.MinFunc(r.active, func(a, b *inputsCursor) int { return bytes.Compare(a.Key(), b.Key()) })
		if !r.decode(cursor) {
			return damaged(cursor.sourceName)
		}
		if err := visit(&r.event); err != nil {
			return err
		}
		if !cursor.Next() || !r.isAtKey(cursor) {
			r.active = slices.DeleteFunc(r.active, func(other *inputsCursor) bool { return other == cursor })
		}
	}
	for _, cursor := range r.cursors {
		if err := cursor.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (r *inputsReader) isAtKey(cursor *inputsCursor) bool {
	return bytes.HasPrefix(cursor.Key(), r.prefix)
}

// decode sets r.event to the input at a cursor. It reports false if the input is damaged.
func (r *inputsReader) decode(cursor *inputsCursor) bool {
	var numbers [5]int64
	stored := entryDecoder{data: cursor.Value()}
	layoutNumber := stored.number()
	if !cutOrdered(cursor.Key()[len(r.prefix):], numbers[:]) || uint64(layoutNumber) >= uint64(len(cursor.layouts)) {
		return false
	}
	r.cells.reset(cursor.layouts[layoutNumber])
	feeds := r.cells.layout.feeds
	_, isWhole := value.ReadCells(stored.data, r.cells.cells, nil)
	if !isWhole || stored.isDamaged || uint64(numbers[4]) >= uint64(len(feeds)) {
		return false
	}
	feed := &feeds[numbers[4]]
	feed.input.fill(&r.event, r.cells.cells)
	r.event.Sparse = feed.IsSparse
	r.event.Origin = value.Origin{Stream: int(numbers[1]), Offset: numbers[2]}
	r.event.Lineage = value.Lineage{
		Role: value.Revocable, Generation: numbers[0], AddOrigin: r.event.Origin, Index: int(numbers[3]),
	}
	return true
}

// Close implements fold.Inputs.
func (r *inputsReader) Close() (err error) {
	for _, cursor := range r.cursors {
		err = errors.Join(err, cursor.Close())
	}
	return err
}
