package flow

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"merger/engine/accumulate"
	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

const (
	// A combiner may take its sorter's memory divided by combinerDivisor. In a job it takes combinerBytesMax at most,
	// since it starts afresh in each commit, and several goroutines have one.
	combinerDivisor  = 2
	combinerBytesMax = 2 << 20
)

var groupInput = lsm.StageInput("group")

// grouping is GROUP BY and DISTINCT. Package accumulate has the functions and the stored layouts. It combines the
// changes of rows into deltas, each of which belongs to one group. A run reads the deltas by key, and for each group
// that has some:
//
//	new group = stored group + Σ deltas
//	change    = the result of the stored group → the result of the new group
//
// A result row's id is its group's key. There are two states:
//
//	groups   the group's key → its number of rows, and what each call keeps
//	values   the values that a large group keeps for MIN, MAX and DISTINCT, with their counts
type grouping struct {
	*step
	node     *plan.Aggregate
	grouping *accumulate.Grouping
	deltas   *lsm.Sorter
}

func newGrouping(s *step, node *plan.Aggregate) operator {
	retracts := plan.Retracts(node.Input) && !s.IsOnlyRun
	return &grouping{step: s, node: node, grouping: accumulate.New(node, retracts), deltas: s.newSorter()}
}

func (g *grouping) open(int) Receiver {
	sorted := g.deltas.NewWriter()
	event := value.FullEvent(1)
	bytesMax := g.deltas.BytesMax / combinerDivisor
	if !g.IsOnlyRun {
		bytesMax = min(bytesMax, combinerBytesMax)
	}
	combiner := g.grouping.NewCombiner(int(bytesMax), func(key, delta []byte) error {
		event.Values[0] = value.Text(value.View(delta))
		return sorted.Add(groupInput, key, event)
	})
	return &combining{combiner, sorted}
}

// combining receives the changes of a grouping's input.
type combining struct {
	combiner *accumulate.Combiner
	sorted   *lsm.SorterWriter
}

func (c *combining) Receive(change *Change) error {
	if change.Old != nil {
		if err := c.combiner.Add(change.Old, change.ID, -1); err != nil {
			return err
		}
	}
	if change.New == nil {
		return nil
	}
	return c.combiner.Add(change.New, change.ID, 1)
}

func (c *combining) Flush() error { return errors.Join(c.combiner.Flush(), c.sorted.Flush()) }

func (g *grouping) run(ctx context.Context, output Receiver) error {
	if g.deltas.Len() == 0 && len(g.node.Keys) > 0 {
		return nil
	}
	fields := g.node.Fields()
	keyFields := fields[:len(g.node.Keys)]
	pass := &groupPass{
		output:   output,
		failures: failures{g.Options, g.name, keyFields, slices.Repeat([]bool{true}, len(keyFields))},
		oldRow:   make([]value.Value, len(fields)),
		newRow:   make([]value.Value, len(fields)),
	}
	return g.updateStates(ctx, []string{"groups", "values"}, func(states []*openState) error {
		var tails accumulate.Tails
		if !g.IsOnlyRun {
			pass.groups = states[0]
			tails = storedTails{states[1].Reader, states[1].writer}
		}
		pass.group = g.grouping.NewGroup(tails)
		err := pass.run(ctx, g.deltas.Sorted(groupInput, 1))
		if errors.Is(err, accumulate.ErrDamaged) {
			return states[0].damaged()
		}
		return err
	})
}

// storedTails implements accumulate.Tails.
type storedTails struct {
	*state.Reader
	*state.Writer
}

// groupPass is one run of a grouping.
type groupPass struct {
	// groups is nil if nothing is stored.
	groups   *openState
	output   Receiver
	failures failures

	// group is the current group, and stored is its stored form or nil.
	group  *accumulate.Group
	stored []byte
	// These are reused for each group.
	oldRow, newRow []value.Value
	change         Change
}

func (p *groupPass) run(ctx context.Context, deltas *lsm.Events) error {
	if only := p.group.OnlyGroupKey(); only != nil {
		if err := p.moveTo(only); err != nil {
			return err
		}
	}
	keys := 0
	for key := deltas.NextKey(); key != nil; key = deltas.NextKey() {
		for event := deltas.Next(); event != nil; event = deltas.Next() {
			if err := p.merge(key, value.Bytes(event.Values[0].S)); err != nil {
				return err
			}
		}
		keys++
		if keys%changesPerBeat == 0 {
			heartbeat.Beat(ctx)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	if err := deltas.Err(); err != nil {
		return err
	}
	return p.finishGroup()
}

func (p *groupPass) merge(key, delta []byte) error {
	if groupKey := accumulate.GroupKeyOf(key, delta); !bytes.Equal(groupKey, p.group.Key()) {
		if err := p.moveTo(groupKey); err != nil {
			return err
		}
	}
	return p.group.Merge(key, delta)
}

// moveTo finishes the current group, and begins the one with a key.
func (p *groupPass) moveTo(key []byte) (err error) {
	if err := p.finishGroup(); err != nil {
		return err
	}
	if p.groups != nil {
		p.stored, err = p.groups.Get(key)
		if err != nil {
			return err
		}
	}
	return p.group.Begin(key, p.stored)
}

// finishGroup stores the current group, if there is one, and gives the change of its result.
func (p *groupPass) finishGroup() error {
	key := p.group.Key()
	if key == nil {
		return nil
	}
	encoded, err := p.group.Finish()
	if err != nil || bytes.Equal(encoded, p.stored) {
		return err
	}
	if p.groups != nil {
		if err := p.groups.putOrDelete(key, encoded, p.stored != nil); err != nil {
			return err
		}
	}

	p.change = Change{ID: key}
	if p.stored != nil {
		p.change.Old, err = p.unlessFailed(p.oldRow, true, p.group.Old(p.oldRow))
	}
	if err == nil && encoded != nil {
		p.change.New, err = p.unlessFailed(p.newRow, false, p.group.New(p.newRow))
	}
	if err != nil || isSameRow(p.change.Old, p.change.New) {
		return err
	}
	return p.output.Receive(&p.change)
}

// unlessFailed returns a result row, or nil if the row could not be computed and has been set aside.
func (p *groupPass) unlessFailed(row []value.Value, isOld bool, cause error) ([]value.Value, error) {
	switch {
	case cause == nil:
		return row, nil
	case errors.Is(cause, accumulate.ErrDamaged):
		return nil, cause
	}
	return nil, p.failures.report(p.group.Key(), row, isOld, cause)
}
