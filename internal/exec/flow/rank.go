package flow

import (
	"context"

	"merger/internal/plan"
	"merger/internal/value"
)

// ranking gives the first N rows of each partition:
//
//	output(partition) = the first N of the partition's rows, by (order, row id)
//
// A row's place is its partition, its order and its row id, in sortable bytes. If the newest row comes first, the bits
// of the id are inverted. The states are:
//
//	top    partition, row number → length of the order, length of the id, order, id, row
//	rest   place → row
//
// The lengths are uvarints, and a row is encoded by value.AppendCells. Top has the first N rows. It is read by lookups,
// which never walk over deletion markers. Rest has the other rows, and is read only to fill a gap in top. If the input
// never retracts, no gap can open, and rest stays empty.
//
// If N is 1, an output row's id is its partition, so that a new first row is an update. Otherwise it is the input row's
// id, so that a row which stays among the first N changes only if its number is given and changes.
type ranking struct {
	*step
	node      *plan.Rank
	partition keyFunc
	input     *exchange
}

func newRanking(s *step, node *plan.Rank) operator {
	fields := node.Input.Fields()
	r := &ranking{step: s, node: node}
	r.partition = func(dst []byte, row []value.Value) ([]byte, bool) {
		for _, column := range node.Partition {
			dst = value.AppendSortable(dst, &fields[column].Type, row[column])
		}
		return dst, true
	}
	r.input = s.newExchange(func(dst []byte, row []value.Value) ([]byte, bool) {
		dst, _ = r.partition(dst, row)
		for _, by := range node.Order {
			dst = value.AppendSortableAs(dst, &fields[by.Column].Type, row[by.Column], by.Descending, by.NullsFirst)
		}
		return dst, true
	})
	return r
}

func (r *ranking) open(int) Receiver {
	if r.node.NewestFirst {
		return &idInverter{Receiver: r.input.open()}
	}
	return r.input.open()
}

// idInverter inverts the bits of each id, which reverses the order of the ids.
type idInverter struct {
	Receiver
	output Change
}

func (v *idInverter) Receive(change *Change) error {
	id := v.output.ID[:0]
	for _, b := range change.ID {
		id = append(id, ^b)
	}
	v.output = Change{ID: id, Old: change.Old, New: change.New}
	return v.Receiver.Receive(&v.output)
}

func (r *ranking) run(ctx context.Context, output Receiver) error {
	if r.input.isEmpty() {
		return nil
	}
	return r.updateStates(ctx, []string{"top", "rest"}, func(states []*openState) error {
		pass := &rankPass{ranking: r, top: states[0], rest: states[1], changes: r.input.read(ctx), output: output}
		pass.keepsRest = plan.Retracts(r.node.Input)
		pass.inputWidth = len(r.node.Input.Fields())
		pass.oldRow = make([]value.Value, len(r.node.Fields()))
		pass.newRow = make([]value.Value, len(r.node.Fields()))
		pass.hasChange = pass.changes.next()
		for pass.hasChange {
			if err := pass.updatePartition(); err != nil {
				return err
			}
		}
		return pass.changes.err()
	})
}
