package flow

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/value"
)

// An exchange sorts the changes of an operator's input by the operator's key, and then by row id. It spills to disk if
// memory runs short. Each change is stored under the key followed by the id, as:
//
//	length of the key   0, or the length of the old row + 1   the old row   0 or 1   the new row
//
// The lengths are uvarints, and a row is encoded by value.AppendCells.

// changesPerBeat is how many changes are read between two signs of life.
const changesPerBeat = 4096

var exchangeInput = lsm.StageInput("exchange")

// keyFunc appends a row's key. No key may be a prefix of another. If it reports false, the exchange drops the row.
type keyFunc func(dst []byte, row []value.Value) (key []byte, isKept bool)

type exchange struct {
	sorter *lsm.Sorter
	keyOf  keyFunc
	// writing counts the goroutines that add to the sorter.
	writing *sync.WaitGroup
}

func (s *step) newExchange(keyOf keyFunc) *exchange {
	return &exchange{s.newSorter(), keyOf, &s.writing}
}

// noKey is the keyFunc of an exchange that sorts by id alone.
func noKey(dst []byte, _ []value.Value) ([]byte, bool) { return dst, true }

// open returns a receiver for one goroutine.
func (e *exchange) open() Receiver {
	w := &exchangeWriter{keyOf: e.keyOf, sorted: e.sorter.NewWriter()}
	event := value.FullEvent(1)
	// Changes pile up while the sorter spills.
	const waitingDivisor = 4
	w.waiting = background{bytesMax: int(e.sorter.BytesMax / waitingDivisor), running: e.writing}
	w.waiting.consume = func(key, encoded []byte) error {
		event.Values[0] = value.Text(value.View(encoded))
		return w.sorted.Add(exchangeInput, key, event)
	}
	return w
}

type exchangeWriter struct {
	keyOf   keyFunc
	waiting background
	sorted  *lsm.SorterWriter

	// These are reused for each change.
	oldKey, newKey, cells, encoded []byte
}

func (w *exchangeWriter) Receive(change *Change) error {
	oldRow := w.withKey(&w.oldKey, change.Old)
	newRow := w.withKey(&w.newKey, change.New)
	if oldRow != nil && newRow != nil && bytes.Equal(w.oldKey, w.newKey) {
		return w.add(&w.newKey, change.ID, oldRow, newRow)
	}
	if oldRow != nil {
		if err := w.add(&w.oldKey, change.ID, oldRow, nil); err != nil {
			return err
		}
	}
	if newRow != nil {
		return w.add(&w.newKey, change.ID, nil, newRow)
	}
	return nil
}

// withKey computes a row's key, and returns the row. It returns nil if there is no row, or if the row is dropped.
func (w *exchangeWriter) withKey(key *[]byte, row []value.Value) []value.Value {
	if row == nil {
		return nil
	}
	var isKept bool
	*key, isKept = w.keyOf((*key)[:0], row)
	if !isKept {
		return nil
	}
	return row
}

func (w *exchangeWriter) add(key *[]byte, id []byte, oldRow, newRow []value.Value) error {
	encoded := binary.AppendUvarint(w.encoded[:0], uint64(len(*key)))
	if oldRow == nil {
		encoded = append(encoded, 0)
	} else {
		w.cells = value.AppendCells(w.cells[:0], oldRow)
		encoded = append(binary.AppendUvarint(encoded, uint64(len(w.cells)+1)), w.cells...)
	}
	if newRow == nil {
		encoded = append(encoded, 0)
	} else {
		encoded = value.AppendCells(append(encoded, 1), newRow)
	}
	w.encoded = encoded
	*key = append(*key, id...)
	return w.waiting.add(*key, encoded)
}

func (w *exchangeWriter) Flush() error {
	if err := w.waiting.flush(); err != nil {
		return err
	}
	return w.sorted.Flush()
}

// sortedChange is the net change of one row under one key. Its bytes are valid until its reader moves on.
type sortedChange struct {
	// keyAndID is the key, followed by the row's id.
	keyAndID []byte
	keyBytes int
	// oldCells and newCells are rows that value.AppendCells has encoded, or nil. They differ.
	oldCells, newCells []byte
}

func (c *sortedChange) key() []byte { return c.keyAndID[:c.keyBytes] }

func (c *sortedChange) id() []byte { return c.keyAndID[c.keyBytes:] }

// exchangeReader walks the net changes of an exchange.
type exchangeReader struct {
	ctx    context.Context
	events *lsm.Events
	// current is valid while next has returned true.
	current sortedChange
	count   int
	failure error
	// oldRows and newRows hold the rows of the current key and id that have not cancelled each other.
	oldRows, newRows [][]byte
}

// read returns a reader that stands before the first change. Several readers may be used by one goroutine, if all are
// created before the first is used.
func (e *exchange) read(ctx context.Context) *exchangeReader {
	return &exchangeReader{ctx: ctx, events: e.sorter.Sorted(exchangeInput, 1)}
}

// isEmpty reports whether the exchange has had no change.
func (e *exchange) isEmpty() bool { return e.sorter.Len() == 0 }

// next moves to the next change, and reports whether there is one. After false, check err.
func (r *exchangeReader) next() bool {
	for r.keepAlive() {
		r.current.keyAndID = r.events.NextKey()
		if r.current.keyAndID == nil {
			return false
		}
		r.oldRows = r.oldRows[:0]
		r.newRows = r.newRows[:0]
		for event := r.events.Next(); event != nil; event = r.events.Next() {
			r.take(value.Bytes(event.Values[0].S))
		}
		if len(r.oldRows) > 1 || len(r.newRows) > 1 {
			r.failure = errors.New("two rows of a query have the same row id; this is a bug in merger")
			return false
		}
		r.current.oldCells = lastOf(r.oldRows)
		r.current.newCells = lastOf(r.newRows)
		if r.current.oldCells != nil || r.current.newCells != nil {
			return true
		}
	}
	return false
}

func (r *exchangeReader) keepAlive() bool {
	r.count++
	if r.count%changesPerBeat == 0 && r.failure == nil {
		heartbeat.Beat(r.ctx)
		r.failure = r.ctx.Err()
	}
	return r.failure == nil
}

// take decodes one stored change.
func (r *exchangeReader) take(encoded []byte) {
	keyBytes, length := binary.Uvarint(encoded)
	r.current.keyBytes = int(keyBytes)
	encoded = encoded[length:]
	oldBytes, length := binary.Uvarint(encoded)
	encoded = encoded[length:]
	if oldBytes > 0 {
		addOrCancel(&r.oldRows, &r.newRows, encoded[:oldBytes-1])
		encoded = encoded[oldBytes-1:]
	}
	if encoded[0] == 1 {
		addOrCancel(&r.newRows, &r.oldRows, encoded[1:])
	}
}

// addOrCancel adds a row to a list, unless the opposite list has that row, and then removes it from there.
func addOrCancel(list, opposite *[][]byte, cells []byte) {
	at := slices.IndexFunc(*opposite, func(other []byte) bool { return bytes.Equal(other, cells) })
	if at < 0 {
		*list = append(*list, cells)
	} else {
		*opposite = slices.Delete(*opposite, at, at+1)
	}
}

func lastOf(rows [][]byte) []byte {
	if len(rows) == 0 {
		return nil
	}
	return rows[len(rows)-1]
}

func (r *exchangeReader) err() error {
	if r.failure != nil {
		return r.failure
	}
	return r.events.Err()
}

// decodeRow fills a row from its cells, and returns it. It returns nil if cells is nil.
func decodeRow(cells []byte, row []value.Value) []value.Value {
	if cells == nil {
		return nil
	}
	value.DecodeCells(cells, row)
	return row
}
