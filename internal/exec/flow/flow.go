package flow

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"merger/engine/lsm"
	"merger/internal/exec/lookups"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

// Options are what one run of a flow needs.
type Options struct {
	// States holds what the operators have stored in earlier runs, and takes their changes.
	States *state.Draft
	// IsOnlyRun is set if no run has come before this one and none will follow. The scans then only add rows, and an
	// operator need not store anything.
	IsOnlyRun bool
	// Expires must be set if plan.Expires holds for any plan, and must be the same in all runs.
	Expires bool
	// NewSorter returns an empty sorter, whose BytesMax is the memory for all of the flow's sorters together.
	NewSorter func() *lsm.Sorter
	// ForEach calls work for each number below count, and may do so concurrently. If it is nil, the operators run one
	// after the other.
	ForEach func(ctx context.Context, count int, work func(context.Context, int) error) error
	// OnFailure is told of a row that cannot be computed. If it returns nil, the flow goes on without that row. If it
	// is nil, such a row ends the run. It must be safe for concurrent use.
	OnFailure func(*Failure) error
	// Lookups keeps the tables that are looked up from one run to the next. If it is nil, they are read anew.
	Lookups *lookups.Cache
}

// Flow is one run of the operators of some plans. Call Add for each plan, feed the scans, and then call Finish. Call
// Release in any case.
type Flow struct {
	options Options
	scans   []Scan
	// constants send the rows of VALUES.
	constants []func() error
	// steps is in an order in which each operator comes after those that feed it.
	steps  []*step
	byName map[string]*step
	// consumer is the step whose inputs are being added, or nil.
	consumer *step
	// sorters holds the sorters of all operators.
	sorters []*lsm.Sorter
	// earliestMillis and latestMillis are the arguments of SetClock.
	earliestMillis, latestMillis int64
}

// Scan is one place at which a flow reads a relation.
type Scan struct {
	*plan.Scan
	// Filter is a condition without which a row has no effect here, or nil. The receivers apply it.
	Filter *expr.Expr
	// Open returns a receiver for changes of the relation, whose rows need only the wanted columns.
	Open func() Receiver
}

// operator is a node that sorts its inputs, and then reads them beside its state.
type operator interface {
	// open returns a receiver for the changes of one of the node's inputs. It may be called several times for an input,
	// also concurrently.
	open(input int) Receiver
	// run is called once all inputs have been flushed. It updates the states, and gives the node's net changes. It must
	// not flush the output.
	run(ctx context.Context, output Receiver) error
}

// step is an operator, and what it has of its flow.
type step struct {
	*Options
	flow *Flow
	// name starts the names of the operator's states.
	name     string
	operator operator
	// level is above that of each step that feeds this one. The steps of one level may run concurrently.
	level int
	// consumers open the receivers of the operator's changes.
	consumers []func() Receiver
	// sorters are released once the operator has run.
	sorters []*lsm.Sorter
	// writing counts the goroutines that add to the sorters.
	writing sync.WaitGroup
}

// StatePrefix starts the name of each state of an operator.
const StatePrefix = "flow/"

// IsOfJoin reports whether a state belongs to a join.
func IsOfJoin(stateName string) bool { return strings.HasPrefix(stateName, StatePrefix+"join-") }

// nameOf returns what the names of a node's states start with.
func nameOf(node plan.Node) string {
	hash := plan.Hash(node)
	return StatePrefix + plan.KindOf(node) + "-" + hex.EncodeToString(hash[:12]) + "/"
}

// New returns a flow without plans.
func New(options Options) *Flow { return &Flow{options: options, byName: map[string]*step{}} }

// Add adds a plan that has passed through plan.PruneColumns. The changes of its result go to the receivers that open
// returns, which may be used concurrently. IsNew says that no earlier run has had this plan.
func (f *Flow) Add(root plan.Node, isNew bool, open func() Receiver) {
	branches := plan.Branches(root)
	for number, branch := range branches {
		var idPrefix []byte
		if len(branches) > 1 {
			idPrefix = value.AppendSortableInt(nil, int64(number))
		}
		node := branch.Tree(root.Fields())
		if isVolatile(branch) && plan.Retracts(node) {
			remembered := f.stepFor(node, []plan.Node{branch.Input}, isNew, func(s *step) operator {
				return newRemembering(s, branch)
			})
			remembered.consumers = append(remembered.consumers, func() Receiver {
				return f.newCalc(node, passingAll(node), idPrefix, open())
			})
			continue
		}
		f.connect(branch, isNew, func() Receiver { return f.newCalc(node, branch, idPrefix, open()) })
	}
}

// connect sends the changes of a branch's input to the receivers that open returns.
func (f *Flow) connect(branch plan.Branch, isNew bool, open func() Receiver) {
	switch node := branch.Input.(type) {
	case nil:
		if isNew {
			f.constants = append(f.constants, func() error { return sendOneEmptyRow(open()) })
		}
	case *plan.Scan:
		f.scans = append(f.scans, Scan{node, branch.Filter, open})
	case *plan.Unnest:
		f.Add(node.Input, isNew, func() Receiver { return newUnnesting(node, open()) })
	default:
		s := f.stepFor(node, node.Inputs(), isNew, func(s *step) operator {
			if s.Expires && plan.TTLs(node) != nil {
				return newExpiring(s, node)
			}
			return newOperator(s, node)
		})
		if shared, expires := s.operator.(*expiring); expires {
			shared.share(node)
		}
		s.consumers = append(s.consumers, open)
	}
}

func newOperator(s *step, node plan.Node) operator {
	switch node := node.(type) {
	case *plan.Join:
		return newJoin(s, node)
	case *plan.Aggregate:
		return newGrouping(s, node)
	case *plan.Lookup:
		return newLookingUp(s, node)
	case *plan.Rank:
		return newRanking(s, node)
	}
	panic(fmt.Sprintf("flow: a %T is no operator", node))
}

func sendOneEmptyRow(to Receiver) error {
	return errors.Join(to.Receive(&Change{ID: []byte{0}, New: []value.Value{}}), to.Flush())
}

// stepFor returns the step that computes a node. If there is none yet, it adds one, after the steps of the inputs.
func (f *Flow) stepFor(node plan.Node, inputs []plan.Node, isNew bool, build func(*step) operator) *step {
	name := nameOf(node)
	s := f.byName[name]
	if s == nil {
		s = &step{Options: &f.options, flow: f, name: name}
		s.operator = build(s)
		f.addStep(s, inputs, isNew)
		f.byName[name] = s
	}
	if f.consumer != nil {
		f.consumer.level = max(f.consumer.level, s.level+1)
	}
	return s
}

// addStep adds the inputs of a step, and then the step.
func (f *Flow) addStep(s *step, inputs []plan.Node, isNew bool) {
	outer := f.consumer
	f.consumer = s
	for i, input := range inputs {
		f.Add(input, isNew, func() Receiver { return s.operator.open(i) })
	}
	f.consumer = outer
	f.steps = append(f.steps, s)
}

// newSorter returns a sorter that the flow releases once the operator has run. Call it while the operator is built.
func (s *step) newSorter() *lsm.Sorter {
	sorter := s.NewSorter()
	s.sorters = append(s.sorters, sorter)
	s.flow.sorters = append(s.flow.sorters, sorter)
	return sorter
}

// Scans returns the places at which the plans read relations. No plan may be added afterwards.
func (f *Flow) Scans() []Scan {
	for _, sorter := range f.sorters {
		sorter.BytesMax = f.options.NewSorter().BytesMax / int64(len(f.sorters))
	}
	return f.scans
}

// Owns reports whether a state belongs to one of the flow's operators.
func (f *Flow) Owns(stateName string) bool {
	return slices.ContainsFunc(f.steps, func(s *step) bool { return strings.HasPrefix(stateName, s.name) })
}

// Finish runs the operators. All receivers of the scans must have been flushed.
func (f *Flow) Finish(ctx context.Context) error {
	for _, send := range f.constants {
		if err := send(); err != nil {
			return err
		}
	}
	for level := 0; ; level++ {
		ready := slices.DeleteFunc(slices.Clone(f.steps), func(s *step) bool { return s.level != level })
		if len(ready) == 0 {
			return nil
		}
		if err := f.runSteps(ctx, ready); err != nil {
			return err
		}
	}
}

func (f *Flow) runSteps(ctx context.Context, steps []*step) error {
	if forEach := f.options.ForEach; forEach != nil {
		return forEach(ctx, len(steps), func(ctx context.Context, i int) error { return steps[i].runOperator(ctx) })
	}
	for _, s := range steps {
		if err := s.runOperator(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *step) runOperator(ctx context.Context) error {
	defer s.release()
	output := OpenAll(s.consumers)
	if err := s.operator.run(ctx, output); err != nil {
		return err
	}
	return output.Flush()
}

// Release frees the flow's memory and temporary files.
func (f *Flow) Release() {
	for _, s := range f.steps {
		s.release()
	}
}

func (s *step) release() {
	s.writing.Wait()
	for _, sorter := range s.sorters {
		sorter.Release()
	}
}
