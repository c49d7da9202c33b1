package current

import (
	"context"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/state"
)

// A copy holds the current rows of one source, with an entry for each key. A change is an insert, an update or a delete
// of such a row. A feed is one SELECT from the source into the table, and turns rows into events: rows on their way to
// the table.

// keysPerBeat is how many keys are processed between two signs of life.
const keysPerBeat = 4096

// pass walks the buffered changes of one shape and the copy together, in key order, and writes the changed entries as
// one sorted run. It serves one goroutine.
type pass struct {
	*sourceRun
	reader    *state.Reader
	writer    *state.Writer
	handovers handovers
	keys      int

	// evaluator has the shape and the layout of the changes. It is nil in a pass that only applies truncates.
	evaluator *evaluator

	// key is the current key, and entry its entry.
	key       []byte
	entry     entry
	isChanged bool
	// waited is set if the key's stored row waits for values from its former key.
	waited bool
	// given is the key's row whose events the table has. It is entry.row, or an older row that entry.row supersedes.
	given *row
	// cause is the change that has given the key its row.
	cause cause

	// rows is the memory for the given, the current and the next row.
	rows    [3]row
	encoded []byte
}

func (p *pass) keepAlive(ctx context.Context) error {
	p.keys++
	if p.keys%keysPerBeat != 0 {
		return nil
	}
	heartbeat.Beat(ctx)
	return ctx.Err()
}

func (p *pass) applyChanges(ctx context.Context, changes *lsm.Events) error {
	applyAll := func() error {
		for change := changes.Next(); change != nil; change = changes.Next() {
			if err := p.applyOrReject(change); err != nil {
				return err
			}
		}
		return nil
	}
	for key := changes.NextKey(); key != nil; key = changes.NextKey() {
		if err := p.visit(ctx, key, applyAll); err != nil {
			return err
		}
	}
	return changes.Err()
}

// visit loads a key's entry, lets work change it, and stores it.
func (p *pass) visit(ctx context.Context, key []byte, work func() error) error {
	if err := p.keepAlive(ctx); err != nil {
		return err
	}
	stored, err := p.reader.Get(key)
	if err != nil {
		return err
	}
	if err := p.begin(key, stored); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return p.end()
}

// begin starts on a key. Stored is its entry, or nil.
func (p *pass) begin(key, stored []byte) error {
	p.entry = entry{row: &p.rows[0]}
	p.given = p.entry.row
	p.isChanged = false
	p.key = key
	p.waited = false
	if stored == nil {
		p.entry.row.reset(nil)
		p.scanner.begin(p.entry.row)
		return nil
	}
	if !p.entry.decode(stored, p.layouts) {
		return damaged(p.source.Name)
	}
	p.waited = p.entry.row.awaits != ""
	p.scanner.begin(p.entry.row)
	return nil
}

// end gives the table the key's last row, and stores the entry.
func (p *pass) end() error {
	if err := p.removeIfTruncated(); err != nil {
		return err
	}
	if err := p.handovers.endKey(p.key, p.waited, p.entry.row.awaits != "", p.cause.millis); err != nil {
		return err
	}
	if !p.isChanged {
		return nil
	}
	if err := p.settle(); err != nil {
		return err
	}
	if err := p.scanner.end(p.key, p.entry.row, p.cause.millis); err != nil {
		return err
	}
	p.encoded = p.entry.appendTo(p.encoded[:0])
	return p.writer.Put(p.key, p.encoded)
}

// newRow returns an empty row whose memory no other row of the key uses. The layout may be nil.
func (p *pass) newRow(of *layout) *row {
	for i := range p.rows {
		if free := &p.rows[i]; free != p.given && free != p.entry.row {
			free.reset(of)
			return free
		}
	}
	panic("current: all rows are in use")
}

// become makes a row the current key's row. The table gets the events at once, unless they can be netted with those of
// the key's other changes.
func (p *pass) become(next *row, caused cause) error {
	caused.shard = p.entry.shards.Last
	if !p.supersedes(next) {
		if err := p.settle(); err != nil {
			return err
		}
		if err := p.giver.transition(p.given, next, caused); err != nil {
			return err
		}
		p.given = next
	}
	p.entry.row = next
	p.cause = caused
	return nil
}

// settle gives the table the events that have been put off.
func (p *pass) settle() error {
	if p.given == p.entry.row {
		return nil
	}
	from := p.given
	p.given = p.entry.row
	return p.giver.transition(from, p.given, p.cause)
}

// supersedes reports whether the table ends up the same if it never sees the key's current row, but only the next one.
// An event leaves a trace even after its retraction: it creates the table's row, and turns a null sum into 0. So the
// next row must feed the same keys, and have values in the same cells.
func (p *pass) supersedes(next *row) bool {
	current := p.entry.row
	if current.awaits != "" || next.awaits != "" || p.stage.GivesEachChange {
		return false
	}
	mayKeepHistory := p.evaluator == nil || p.evaluator.shape.keeping.KeepsHistory
	if !next.isRevocable() || next.layout != current.layout || mayKeepHistory {
		return false
	}
	for cell := range next.cells {
		if next.cells[cell].Valid != current.cells[cell].Valid {
			return false
		}
	}
	for i := range next.layout.feeds {
		if !haveSameKey(current, next, i) {
			return false
		}
	}
	return true
}
