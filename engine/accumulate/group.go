package accumulate

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"merger/internal/value"
)

// A group is stored under its key (see combiner.go), as the number of its rows in a varint, followed by what each call
// keeps: its total (a small summary), its set (a sorted multiset of entries), or the total and then the set. A group
// without rows is not stored, unless it is the only group of an aggregation without keys.

// Group merges deltas into stored groups, one group at a time, in the order of their keys. A delta is what some rows
// change in one group. For each group, call Begin, then Merge with each of its deltas in order, and then Finish.
type Group struct {
	*Grouping
	key []byte
	// cells holds the values of the key's columns, once a delta has given them.
	cells []byte
	rows  int64
	// totals has each call's total, or nil.
	totals []total
	// sets has a set for each call of withSets. Those before the current one are finished.
	sets    []set
	current int
	// entry is an entry of the current set. Its count has yet to change by entryDelta.
	entry      []byte
	entryDelta int64

	// stored is the group as it was before, or nil.
	stored []byte
	// oldTotals serves Old.
	oldTotals []total
	// These are reused.
	reading   decoder
	encoded   []byte
	arguments [1]value.Value
}

// NewGroup returns a Group. Tails is nil if there are no stored groups, and none will be stored.
func (g *Grouping) NewGroup(tails Tails) *Group {
	group := &Group{Grouping: g}
	for i := range g.calls {
		group.totals = append(group.totals, g.calls[i].newTotal())
		group.oldTotals = append(group.oldTotals, g.calls[i].newTotal())
	}
	for i, number := range g.withSets {
		group.sets = append(group.sets, newSet(&g.calls[number], i+1, tails, g.retracts))
	}
	return group
}

// Key returns the key that Begin was given.
func (g *Group) Key() []byte { return g.key }

// Begin starts with a stored group, or with an empty one if stored is nil. Stored must not change until the next Begin.
func (g *Group) Begin(key, stored []byte) error {
	g.key = append(g.key[:0], key...)
	g.cells = g.cells[:0]
	g.stored = stored
	g.rows = 0
	g.current = 0
	g.entryDelta = 0
	var old *decoder
	if stored != nil {
		old = &g.reading
		*old = decoder{rest: stored}
		g.rows = old.varint()
	}
	sets := g.sets
	for i, total := range g.totals {
		load(total, old)
		if g.calls[i].use != noSet {
			sets[0].begin(g.key, old)
			sets = sets[1:]
		}
	}
	if old != nil && (old.isDamaged || len(old.rest) > 0) {
		return ErrDamaged
	}
	return nil
}

// load sets a total to a stored one. Both may be nil.
func load(t total, stored *decoder) {
	if t == nil {
		return
	}
	t.reset()
	if stored != nil {
		t.merge(stored)
	}
}

// Merge applies a delta of the group.
func (g *Group) Merge(key, delta []byte) error {
	d := &g.reading
	*d = decoder{rest: delta}
	afterGroupKey := key[d.varint():]
	count := d.varint()
	if isMain := len(d.rest) > 0; isMain {
		g.rows += count
		g.cells = append(g.cells[:0], d.sized()...)
		for _, number := range g.plain {
			g.totals[number].merge(d)
		}
	}
	if afterGroupKey[0] == 0 {
		return nil
	}

	entry, isOfCurrent := bytes.CutPrefix(afterGroupKey, g.sets[g.current].number)
	for !isOfCurrent {
		if err := g.finishSet(); err != nil {
			return err
		}
		entry, isOfCurrent = bytes.CutPrefix(afterGroupKey, g.sets[g.current].number)
	}
	if !bytes.Equal(entry, g.entry) {
		if err := g.changeEntry(); err != nil {
			return err
		}
		g.entry = append(g.entry[:0], entry...)
	}
	g.entryDelta += count
	return nil
}

// changeEntry applies the net change of the current entry.
func (g *Group) changeEntry() error {
	delta := g.entryDelta
	if delta == 0 {
		return nil
	}
	g.entryDelta = 0
	before, err := g.sets[g.current].change(g.entry, delta)
	distinctTotal := g.totals[g.withSets[g.current]]
	if err != nil || distinctTotal == nil {
		return err
	}
	readEntry(g.entry, g.arguments[:])
	switch {
	case before == 0:
		distinctTotal.add(g.arguments[0], 1)
	case before+delta == 0:
		distinctTotal.add(g.arguments[0], -1)
	}
	return nil
}

func (g *Group) finishSet() error {
	if err := g.changeEntry(); err != nil {
		return err
	}
	g.current++
	return g.sets[g.current-1].finish()
}

// Finish returns the group's new stored form, which is empty if the group has ceased to exist. It is valid until the
// next Finish.
func (g *Group) Finish() (stored []byte, err error) {
	for g.current < len(g.sets) {
		if err := g.finishSet(); err != nil {
			return nil, err
		}
	}
	switch {
	case g.rows < 0:
		return nil, ErrDamaged
	case g.rows == 0 && len(g.keys) > 0:
		return nil, nil
	case !g.retracts:
		g.rows = min(g.rows, 1) // The count would decide nothing, and would make DISTINCT write each repeated row.
	}
	encoded := binary.AppendVarint(g.encoded[:0], g.rows)
	sets := g.sets
	for i, total := range g.totals {
		if total != nil {
			encoded = total.appendTo(encoded)
		}
		if g.calls[i].use != noSet {
			encoded = sets[0].appendTo(encoded)
			sets = sets[1:]
		}
	}
	g.encoded = encoded
	return encoded, nil
}

// Old fills a row with the keys and the results that the group had when it was stored. New does the same for the group
// as it is now. Both must be called after Finish, and the row is valid until the next Begin.
//
// An error other than ErrDamaged says why a result cannot be computed. The keys are filled even then.
func (g *Group) Old(row []value.Value) (failure error) {
	results := g.fillKeys(row)
	stored := &g.reading
	*stored = decoder{rest: g.stored}
	stored.varint()
	for i, total := range g.oldTotals {
		load(total, stored)
		var head []byte
		if g.calls[i].use != noSet {
			head, _, _ = readSet(stored)
		}
		failure = cmp.Or(failure, g.calls[i].fillResult(&results[i], total, head))
	}
	return failure
}

// New is described with Old.
func (g *Group) New(row []value.Value) (failure error) {
	results := g.fillKeys(row)
	sets := g.sets
	for i, total := range g.totals {
		var head []byte
		if g.calls[i].use != noSet {
			head = sets[0].head
			sets = sets[1:]
		}
		failure = cmp.Or(failure, g.calls[i].fillResult(&results[i], total, head))
	}
	return failure
}

func (g *Group) fillKeys(row []value.Value) (results []value.Value) {
	value.DecodeCells(g.cells, row[:len(g.keys)])
	return row[len(g.keys):]
}

func (c *call) fillResult(result *value.Value, t total, head []byte) (err error) {
	if t != nil {
		*result, err = t.result()
	} else {
		*result, err = c.resultOf(head)
	}
	return err
}
