package exec

import (
	"merger/internal/plan"
	"merger/internal/value"
)

// clauses evaluates a list of clauses of UPDATE, DELETE or MERGE INTO, on one goroutine. A clause is a condition with
// the update, delete or insert that it guards. These statements use it on every kind of table.
type clauses []clause

// clause is a plan.Clause that is ready to run: the embedded calc, the filter-and-project operator, has its condition
// as the filter and its SET list as the projection.
type clause struct {
	*plan.Clause
	calc
}

func newClauses(planned []plan.Clause) clauses {
	list := make(clauses, len(planned))
	for i := range planned {
		list[i] = clause{&planned[i], newCalc(planned[i].Condition, planned[i].Outputs)}
	}
	return list
}

// choose returns the first clause whose condition holds for a row, or nil.
func (list clauses) choose(row []value.Value) (*clause, error) {
	for i := range list {
		holds, err := list[i].passes(row)
		if err != nil {
			return nil, err
		}
		if holds {
			return &list[i], nil
		}
	}
	return nil, nil
}
