package current

import (
	"merger/engine/sourcerow"
	"merger/internal/value"
)

// A copy holds the current rows of one source, with an entry for each key. Under a deferrable constraint, a key can
// have several rows for a while. The table has the events of one, the current row. Package sourcerow keeps the others
// as spare rows, and decides what each change (an insert, an update or a delete) does. This file carries that out. A
// stamp identifies a change, and says when it took place.

// describeChange describes a change of the current key to package sourcerow.
func (p *pass) describeChange(stamped *stamp, caused cause) sourcerow.Change {
	change := caused.change
	extra := change.Values[caused.layout.Width:]
	described := sourcerow.Change{
		Kind:          change.Kind,
		Place:         stamped.Place,
		Transaction:   change.Lineage.Transaction,
		Digest:        uint32(extra[digestsCell].N >> 32),
		OldDigest:     uint32(extra[digestsCell].N),
		IsOldRowBlank: extra[oldRowTraitsCell].N&blankBit != 0,
		LacksValues:   change.Unchanged,
	}
	if change.Kind == value.Insert && change.Lineage.OtherKey == value.View(p.key) {
		described.Kind = value.UpdateAfter
	}
	return described
}

// admitShard reports whether a change may be applied, given the database table that it comes from.
func (p *pass) admitShard(stamped *stamp, caused cause) bool {
	e := &p.entry
	before := e.shards
	isAdmitted := e.shards.Admit(caused.shard, caused.change.Kind, e.row.isLive(), stamped.IsOlderByTime(e.last.Place))
	p.isChanged = p.isChanged || (!isAdmitted && e.shards != before)
	return isAdmitted
}

// fillGap applies an overtaken change that may concern a row which still exists.
func (p *pass) fillGap(stamped *stamp, caused cause) error {
	e := &p.entry
	shift := e.shift
	described := p.describeChange(stamped, caused)
	described.Yields = true
	step := shift.Decide(e.row.isLive(), e.last.Place, &described)
	caused.forgets = step.Action != sourcerow.Stay && caused.layout.isMirrored()
	if err := p.act(step, stamped, caused); err != nil {
		return err
	}
	e.shift = shift
	p.isChanged = true
	return nil
}

// act changes the key's rows as package sourcerow has decided.
func (p *pass) act(step sourcerow.Step, stamped *stamp, caused cause) error {
	e := &p.entry
	if step.SaveCurrent != nil {
		*step.SaveCurrent = value.View(e.row.appendTo(nil))
	}
	if step.SaveNew != nil {
		*step.SaveNew = value.View(p.rowOf(caused).appendTo(nil))
	}
	switch {
	case step.Action == sourcerow.Stay && caused.forgets && e.row.layout.isMirrored():
		// The table may have rejected the current row as stale, in favour of the spare row that has gone.
		return p.become(p.newRow(nil).copyOf(e.row), caused)
	case step.Action == sourcerow.Ignore, step.Action == sourcerow.Stay:
		return nil
	case step.Action == sourcerow.Restore:
		return p.restore(step.Restored, caused)
	case step.Action == sourcerow.Remove, caused.change.Kind == value.Delete:
		return p.become(p.newRow(nil), caused)
	}
	return p.replaceRow(stamped, caused)
}

// restore makes a spare row the current row.
func (p *pass) restore(spare string, caused cause) error {
	restored := p.newRow(nil)
	if !p.decodeSpare(spare, restored) {
		return damaged(p.source.Name)
	}
	restored.arrival = caused.arrival
	p.hasKeyChanges = p.hasKeyChanges || restored.awaits != ""
	return p.become(restored, caused)
}

func (p *pass) decodeSpare(spare string, into *row) bool {
	d := entryDecoder{data: value.Bytes(spare)}
	d.row(into, p.layouts)
	return !d.isDamaged
}

// deletedRow returns the row that a delete has removed. A spare row counts only if it has the values of the message's
// old row. Otherwise that old row is made up, and the spare row is one that an unread truncate has removed.
func (p *pass) deletedRow(current *row, step sourcerow.Step, deletion *value.Event) *row {
	if step.Deleted == "" {
		return current
	}
	spare := new(row)
	if p.decodeSpare(step.Deleted, spare) && p.hasValues(spare, deletion.Values) {
		return spare
	}
	return current
}
