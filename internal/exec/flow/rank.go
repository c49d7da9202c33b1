package flow

import (
	"bytes"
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
	r := &ranking{step: s, node: node, partition: keyOfColumns(node.Input, node.Partition)}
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
	receiver := r.input.open()
	if r.node.Count == 1 && (r.IsOnlyRun || !plan.Retracts(r.node.Input)) {
		receiver = &loserDropper{Receiver: receiver, ranking: r}
	}
	if r.node.NewestFirst {
		return &idInverter{Receiver: receiver}
	}
	return receiver
}

// loserDropper spares the sort some rows that can never come first, if N is 1 and no row is ever taken back. It
// compares only neighbouring rows of one partition, as a join by the partition's columns gives them.
type loserDropper struct {
	Receiver
	ranking *ranking
	// best is the lowest place since the partition has changed, and partition is the start of that place.
	best, partition []byte
	place           []byte
}

func (d *loserDropper) Receive(change *Change) error {
	d.place, _ = d.ranking.input.keyOf(d.place[:0], change.New)
	d.place = append(d.place, change.ID...)
	if d.best == nil || !bytes.HasPrefix(d.place, d.partition) {
		d.partition, _ = d.ranking.partition(d.partition[:0], change.New)
	} else if bytes.Compare(d.place, d.best) > 0 {
		return nil
	}
	d.best, d.place = d.place, d.best
	return d.Receiver.Receive(change)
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
