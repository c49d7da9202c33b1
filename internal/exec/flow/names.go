package flow

import (
	"merger/engine/lsm"
	"merger/internal/plan"
)

// OperatorNames returns, for each operator of a plan, what the names of its states start with. Two plans that differ
// only in their types list their operators in the same order.
func OperatorNames(root plan.Node) (names []string) {
	f := New(Options{NewSorter: func() *lsm.Sorter { return &lsm.Sorter{} }})
	defer f.Release()
	f.Add(root, false, nil)
	for _, s := range f.steps {
		names = append(names, s.name)
	}
	return names
}
