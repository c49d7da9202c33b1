package exec

import (
	"merger/internal/plan"
	"merger/internal/value"
)

// clauses evaluates a list of clauses of UPDATE, DELETE or MERGE INTO, on one goroutine. It is all the SQL evaluation
// that those statements have, whatever the kind of their table.
type clauses []clause

// clause is a plan.Clause that is ready to run: its condition is the calc's filter, and its SET list the outputs.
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
