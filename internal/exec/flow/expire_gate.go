package flow

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"merger/internal/base/heartbeat"
	"merger/internal/plan"
	"merger/internal/value"
)

// gate stands before one input of an operator that may forget rows. It knows which rows the operator has, and when they
// have last changed. It passes on a change with the old row that the operator has, or without one if that row has been
// forgotten. A stamp is a timestamp in milliseconds, as a varint. The states are:
//
//	SIDE-gate    row id → stamp, row        for one side of a join
//	gate-keys    key → stamp                for a group or a rank
//	gate-rows    key, row id → stamp, row   for a group or a rank whose input retracts
type gate struct {
	*step
	input *exchange
	width int
	ttl   time.Duration
	// dropsIDs is set if the key identifies the row.
	dropsIDs bool
	// rows names the state of the rows, or is "". Stamps names the state by which entries expire.
	rows, stamps string
}

// newRowGate returns the gate for a side of a join, with the given join key.
func newRowGate(s *step, side string, input plan.Node, key []int) *gate {
	g := &gate{step: s, input: s.newExchange(noKey), width: len(input.Fields()), rows: s.name + side + "-gate"}
	g.stamps = g.rows
	if len(key) > 0 && plan.IsUniqueByValue(input, key) {
		g.input.keyOf = keyOfColumns(input, key)
		g.dropsIDs = true
	}
	return g
}

// newKeyGate returns the gate for a group or a rank, all of whose states have keys that start with the given key.
func newKeyGate(s *step, input plan.Node, key []int) *gate {
	g := &gate{step: s, width: len(input.Fields()), stamps: s.name + "gate-keys"}
	g.input = s.newExchange(keyOfColumns(input, key))
	if plan.Retracts(input) {
		g.rows = s.name + "gate-rows"
	}
	return g
}

func (g *gate) open() Receiver {
	if g.dropsIDs {
		return &idDropper{Receiver: g.input.open()}
	}
	return g.input.open()
}

// update has work update the states with the given full names.
func (g *gate) update(ctx context.Context, work func([]*openState) error, names ...string) error {
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], g.name)
	}
	return g.updateStates(ctx, names, work)
}

// pass stamps the input's changes, and gives them to the operator.
func (g *gate) pass(ctx context.Context, to Receiver) error {
	if g.input.isEmpty() {
		return nil
	}
	hasKeys := g.stamps != g.rows
	names := []string{g.stamps}
	if hasKeys && g.rows != "" {
		names = append(names, g.rows)
	}
	stamp := binary.AppendVarint(nil, g.flow.latestMillis)
	oldRow := make([]value.Value, g.width)
	newRow := make([]value.Value, g.width)
	var lastKey, encoded []byte
	var change Change

	passAll := func(states []*openState) (err error) {
		changes := g.input.read(ctx)
		for err == nil && changes.next() {
			sorted := &changes.current
			change = Change{ID: sorted.keyAndID, New: decodeRow(sorted.newCells, newRow)}
			if hasKeys {
				change.ID = sorted.id()
			}
			if hasKeys && !bytes.Equal(lastKey, sorted.key()) {
				lastKey = append(lastKey[:0], sorted.key()...)
				err = states[0].put(lastKey, stamp)
			}
			if err == nil && g.rows != "" {
				encoded = append(append(encoded[:0], stamp...), sorted.newCells...)
				change.Old, err = replaceRow(states[len(states)-1], sorted, encoded, oldRow)
			}
			if err == nil && !isSameRow(change.Old, change.New) {
				err = to.Receive(&change)
			}
		}
		return errors.Join(err, changes.err())
	}
	return errors.Join(g.update(ctx, passAll, names...), to.Flush())
}

// replaceRow stores the entry of a change's new row. It fills and returns the row that was stored, or returns nil.
func replaceRow(rows *openState, change *sortedChange, entry []byte, row []value.Value) ([]value.Value, error) {
	stored, err := rows.Get(change.keyAndID)
	switch {
	case err != nil:
	case change.newCells != nil:
		err = rows.put(change.keyAndID, entry)
	case stored != nil:
		err = rows.delete(change.keyAndID)
	}
	if stored == nil || err != nil {
		return nil, err
	}
	_, size := binary.Varint(stored)
	if size <= 0 {
		return nil, rows.damaged()
	}
	return row, rows.decode(stored[size:], row)
}

// eachExpired deletes the entries whose stamp is below a cutoff, and calls visit with the key and the rest of each.
func eachExpired(ctx context.Context, stamps *openState, cutoff int64, visit func(key, rest []byte) error) error {
	entries := 0
	for isValid := stamps.Seek(nil); isValid; isValid = stamps.Next() {
		entries++
		if entries%changesPerBeat == 0 {
			heartbeat.Beat(ctx)
		}
		stamp, size := binary.Varint(stamps.Value())
		if size <= 0 {
			return stamps.damaged()
		}
		if stamp >= cutoff {
			continue
		}
		if err := errors.Join(visit(stamps.Key(), stamps.Value()[size:]), stamps.delete(stamps.Key())); err != nil {
			return err
		}
	}
	return stamps.Err()
}

// expireRows takes back the rows that have expired.
func (g *gate) expireRows(ctx context.Context, cutoff int64, to Receiver) error {
	change := Change{Old: make([]value.Value, g.width)}
	takeBackAll := func(states []*openState) error {
		return eachExpired(ctx, states[0], cutoff, func(id, cells []byte) error {
			change.ID = id
			if err := states[0].decode(cells, change.Old); err != nil {
				return err
			}
			return to.Receive(&change)
		})
	}
	return errors.Join(g.update(ctx, takeBackAll, g.rows), to.Flush())
}

// expireKeys deletes the keys that have expired from all of the operator's states.
func (g *gate) expireKeys(ctx context.Context, cutoff int64) error {
	names := []string{g.stamps}
	for _, name := range g.States.Names() {
		if strings.HasPrefix(name, g.name) && name != g.stamps {
			names = append(names, name)
		}
	}
	deleteAll := func(states []*openState) error {
		return eachExpired(ctx, states[0], cutoff, func(key, _ []byte) error {
			for _, each := range states[1:] {
				for isValid := each.SeekWithin(key, key); isValid; isValid = each.Next() {
					if err := each.delete(each.Key()); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return g.update(ctx, deleteAll, names...)
}
