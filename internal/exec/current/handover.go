package current

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/engine/sourcerow"
	"merger/internal/state"
	"merger/internal/value"
)

// A change of a row's key comes as a delete of the old key and an insert of the new key. The insert may leave a large
// value unchanged, and only the old key's row has that value. The two changes may lie in different Kafka partitions, so
// they can arrive in either order, in different commits, and more than once.
//
// So the delete stores its row as a handover, under a name that both changes can compute. The inserted row waits for
// that handover, and gives the table no events meanwhile. It gets its values in the first commit that has both changes.
// Until then the table still has the old key's row. A handover is kept for good, since the insert may be repeated.
//
// A handover can be of a row that was itself waiting. It then names the earlier handover, which has the values.

// handoverName returns the name of the handover for one change of a key, given the stamp of either of its two halves.
func handoverName(oldKey, newKey string, half *stamp) string {
	keys := []byte(oldKey + newKey)
	switch version := half.Version; {
	case version.Step > 1:
		// The step is the database's own number, while the position may have been corrected for one partition.
		return string(appendNumbers(keys, version.Step, version.Millis))
	case version.Position != 0:
		return string(appendNumbers(keys, version.Position))
	case half.isNamedByLine():
		return string(appendNumbers(keys, 0, int64(half.name), half.offset))
	default:
		return string(appendNumbers(keys, 0, version.Millis))
	}
}

// isNamedByLine reports whether only its line in a file identifies a change. Many lines may have the same time.
func (s *stamp) isNamedByLine() bool { return s.Stream == 0 && s.Version.Position == 0 }

// handovers reads and writes the states for key changes during one pass over a copy, which holds a source's current
// rows. It opens them only when they are needed.
type handovers struct {
	ctx        context.Context
	states     *state.Draft
	sourceName string

	reader *state.Reader
	writer *state.Writer
	// waiting writes the set of the keys whose rows wait.
	waiting *state.Writer
	// pending holds the new handovers of the current key, by name.
	pending map[string][]byte
}

func (h *handovers) open() (err error) {
	if h.reader == nil {
		h.reader, err = h.states.NewReader(h.ctx, handoversPrefix+h.sourceName)
	}
	return err
}

// find returns a stored handover, or nil. The result is valid until the next call.
func (h *handovers) find(name string) (stored []byte, err error) {
	if err := h.open(); err != nil {
		return nil, err
	}
	return h.reader.Get(value.Bytes(name))
}

// newestOf returns the stored form of the row in the newest handover from one key to another, or nil.
func (h *handovers) newestOf(oldKey, newKey string) (handed []byte, err error) {
	prefix := oldKey + newKey
	var newest value.Arrival
	consider := func(stored []byte) {
		d := entryDecoder{data: stored}
		if deleted := d.arrival(); deleted.Compare(newest) > 0 {
			newest = deleted
			handed = slices.Clone(d.data)
		}
	}
	for name, stored := range h.pending {
		if strings.HasPrefix(name, prefix) {
			consider(stored)
		}
	}
	if err := h.open(); err != nil {
		return nil, err
	}
	stored := h.reader
	for has := stored.Seek([]byte(prefix)); has && bytes.HasPrefix(stored.Key(), []byte(prefix)); has = stored.Next() {
		consider(stored.Value())
	}
	return handed, stored.Err()
}

// add stores a handover of the current key. If the delete is a repeat, the first handover stays. Handed is the
// stored form of the row, and is empty if the key had no row.
func (h *handovers) add(name string, handed []byte, deleted value.Arrival) error {
	stored, err := h.find(name)
	if stored != nil || h.pending[name] != nil || err != nil {
		return err
	}
	if h.pending == nil {
		h.pending = map[string][]byte{}
	}
	h.pending[name] = append(appendPlainArrival(nil, deleted), handed...)
	return nil
}

// endKey writes what has changed for a key. Millis is the timestamp of the record that has given the key its row.
func (h *handovers) endKey(key []byte, waited, waits bool, millis int64) error {
	if len(h.pending) > 0 {
		if err := h.writePending(); err != nil {
			return err
		}
	}
	if waited == waits {
		return nil
	}
	if h.waiting == nil {
		h.waiting = h.states.NewWriter(h.ctx, waitingPrefix+h.sourceName)
	}
	if waits {
		return h.waiting.Put(key, appendNumbers(nil, millis))
	}
	return h.waiting.Delete(key)
}

func (h *handovers) writePending() error {
	if h.writer == nil {
		h.writer = h.states.NewWriter(h.ctx, handoversPrefix+h.sourceName)
	}
	for _, name := range slices.Sorted(maps.Keys(h.pending)) {
		if err := h.writer.Put(value.Bytes(name), h.pending[name]); err != nil {
			return err
		}
	}
	clear(h.pending)
	return nil
}

// close ends the pass, whose error it is given and returns. It keeps what has been written only if there is no error.
func (h *handovers) close(err error) error {
	if h.reader != nil {
		err = errors.Join(err, h.reader.Close())
	}
	for _, writer := range []*state.Writer{h.writer, h.waiting} {
		if writer != nil {
			err = finish(writer, err)
		}
	}
	return err
}

// handOver stores the row that the delete of a key change removes.
func (p *pass) handOver(removed *row, stamped *stamp, caused cause) (err error) {
	p.hasKeyChanges = true
	oldKey := value.View(p.key)
	newKey := caused.change.Lineage.OtherKey
	var handed []byte
	if removed.isLive() {
		handed = removed.appendTo(nil)
	} else if stamped.isNamedByLine() {
		// The row has gone, so the change is a repeat. But it has another line, and so another name.
		handed, err = p.handovers.newestOf(oldKey, newKey)
		if err != nil {
			return err
		}
	}
	return p.handovers.add(handoverName(oldKey, newKey, stamped), handed, caused.arrival)
}

// takeOrAwait gives an inserted row the values of a handover that an earlier commit has stored, or else makes it wait.
// So a repeat of the insert never withdraws the row from the table.
func (p *pass) takeOrAwait(next *row, name string) error {
	isFound, err := p.takeHandedValues(next, name)
	if !isFound {
		next.awaits = name
		p.hasKeyChanges = true
	}
	return err
}

// takeHandedValues replaces the placeholders in a row, following the handovers from one name. It reports false if a
// handover has not arrived yet. If a delete of this commit has stored one of them, the row takes that delete's arrival.
func (p *pass) takeHandedValues(next *row, name string) (isFound bool, err error) {
	var handed row
	followed := map[string]bool{}
	for slices.Contains(next.cells, value.Unchanged) {
		if followed[name] {
			return true, neverSeen(next)
		}
		followed[name] = true
		stored, err := p.handovers.find(name)
		if stored == nil {
			return false, err
		}
		d := entryDecoder{data: slices.Clone(stored)}
		if deleted := d.arrival(); deleted.Generation > next.arrival.Generation {
			next.arrival = deleted
		}
		if len(d.data) == 0 {
			return true, neverSeen(next)
		}
		d.row(&handed, p.layouts)
		if d.isDamaged {
			return false, damaged(p.source.Name)
		}
		sourceRow := p.giver.sourceRow(&handed)
		for cell, column := range p.evaluator.shape.keeping.Columns {
			if next.cells[cell] == value.Unchanged {
				next.cells[cell] = sourceRow[column]
			}
		}
		name = handed.awaits
	}
	return true, nil
}

// neverSeen is the error for a row that has a placeholder, and no earlier row to take the value from.
func neverSeen(incomplete *row) error {
	name := incomplete.layout.Columns[slices.Index(incomplete.cells, value.Unchanged)].Name
	return badChange{fmt.Errorf("the change leaves the value of %s unchanged, but merger has never seen the row; %w",
		name, sourcerow.ErrUnseenRow)}
}
