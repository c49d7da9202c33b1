package flow

import (
	"context"

	"merger/internal/plan"
	"merger/internal/value"
)

// AddNet is like Add, but gives exactly one change for each row id that has changed, in the order of the ids, from one
// goroutine. If key is not nil, it lists columns in which no two rows agree, and their values replace the ids.
func (f *Flow) AddNet(root plan.Node, key []int, isNew bool, open func() Receiver) {
	s := &step{Options: &f.options, flow: f, name: nameOf(root), consumers: []func() Receiver{open}}
	n := &netting{width: len(root.Fields()), input: s.newExchange(noKey)}
	if key != nil {
		n.input.keyOf = keyOfColumns(root, key)
		n.dropsIDs = true
	}
	s.operator = n
	f.addStep(s, []plan.Node{root}, isNew)
}

// netting is the operator that only sorts its input. It has no state.
type netting struct {
	width    int
	input    *exchange
	dropsIDs bool
}

func (n *netting) open(int) Receiver {
	if n.dropsIDs {
		return &idDropper{Receiver: n.input.open()}
	}
	return n.input.open()
}

func (n *netting) run(ctx context.Context, output Receiver) error {
	oldRow := make([]value.Value, n.width)
	newRow := make([]value.Value, n.width)
	var change Change
	changes := n.input.read(ctx)
	for changes.next() {
		sorted := &changes.current
		change = Change{sorted.keyAndID, decodeRow(sorted.oldCells, oldRow), decodeRow(sorted.newCells, newRow)}
		if err := output.Receive(&change); err != nil {
			return err
		}
	}
	return changes.err()
}
