package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"merger/internal/plan"
	"merger/internal/value"
)

// expiring makes an operator forget the rows that have not changed for a time to live (TTL). Forgetting gives no
// change, so the results that those rows have given stay. A join forgets single rows. A group or a rank forgets all
// rows of a key together, once none of them has changed for the TTL.
//
// Time is that of the records. A row is stamped with the latest timestamp of its run, and is judged by the earliest
// timestamp of a later run. So no record misses a row that is younger than the TTL, however long the runs are.
//
// If any operator of a flow forgets, all are wrapped, since the rows that come after it may be added twice, or be taken
// back with other values than they were added with. A gate before each input puts that right.
type expiring struct {
	*step
	node  plan.Node
	inner operator
	gates []*gate
	// forgetter is a second join on the same states. It takes back the expired rows, and its output is dropped.
	forgetter operator
}

// sweepsPerTTL is how often a gate's state is searched for expired entries within one TTL.
const sweepsPerTTL = 8

// sweep describes the state in which a gate keeps its stamps. It is stored as JSON, so the tags must not change.
type sweep struct {
	// Millis is the time by which the last search has judged.
	Millis int64 `json:"swept"`
}

// SetClock gives the earliest and the latest timestamp of the records that the scans have had in this run, in
// milliseconds since 1970. Both are 0 if there are none. Call it before Finish.
func (f *Flow) SetClock(earliest, latest int64) {
	f.earliestMillis = min(earliest, time.Now().UnixMilli()) // A timestamp in the future must not expire everything.
	f.latestMillis = cmp.Or(latest, time.Now().UnixMilli())
}

func newExpiring(s *step, node plan.Node) *expiring {
	e := &expiring{step: s, node: node, inner: newOperator(s, node)}
	switch node := node.(type) {
	case *plan.Join:
		e.forgetter = newJoin(s, node)
		left, right := node.KeyColumns()
		e.gates = []*gate{newRowGate(s, "left", node.Left, left), newRowGate(s, "right", node.Right, right)}
	case *plan.Aggregate:
		e.gates = []*gate{newKeyGate(s, node.Input, node.Keys)}
	case *plan.Rank:
		e.gates = []*gate{newKeyGate(s, node.Input, node.Partition)}
	}
	for i, ttl := range plan.TTLs(node) {
		e.gates[i].ttl = ttl
	}
	return e
}

// share notes that an equal node with other TTLs uses the operator too. The longer TTL then holds.
func (e *expiring) share(node plan.Node) {
	for i, ttl := range plan.TTLs(node) {
		e.gates[i].ttl = max(e.gates[i].ttl, ttl)
	}
}

func (e *expiring) open(input int) Receiver { return e.gates[input].open() }

func (e *expiring) run(ctx context.Context, output Receiver) error {
	for i, g := range e.gates {
		if err := e.expire(ctx, i, g); err != nil {
			return err
		}
	}
	if e.forgetter != nil {
		if err := e.forgetter.run(ctx, receivers{}); err != nil {
			return err
		}
	}
	for i, g := range e.gates {
		if err := g.pass(ctx, e.inner.open(i)); err != nil {
			return err
		}
	}
	return e.inner.run(ctx, output)
}

// expire removes what has expired in one input, if a search is due.
func (e *expiring) expire(ctx context.Context, input int, g *gate) error {
	now := e.flow.earliestMillis
	var last sweep
	_ = json.Unmarshal(e.States.Description(g.stamps), &last) // Without a description, a search is due.
	if g.ttl == plan.Forever || now-last.Millis <= g.ttl.Milliseconds()/sweepsPerTTL {
		return nil
	}
	description, err := json.Marshal(sweep{now})
	if err != nil {
		return err
	}
	e.States.Describe(g.stamps, description)
	cutoff := now - g.ttl.Milliseconds()
	if e.forgetter != nil {
		return g.expireRows(ctx, cutoff, e.forgetter.open(input))
	}
	return g.expireKeys(ctx, cutoff)
}

// keyOfColumns returns the keyFunc for some columns of a node.
func keyOfColumns(node plan.Node, columns []int) keyFunc {
	fields := node.Fields()
	return func(dst []byte, row []value.Value) ([]byte, bool) {
		for _, column := range columns {
			dst = value.AppendSortable(dst, &fields[column].Type, row[column])
		}
		return dst, true
	}
}
