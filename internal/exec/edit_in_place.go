package exec

import (
	"context"
	"fmt"
	"slices"

	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/keyless"
)

// An edit is an UPDATE, a DELETE or a MERGE INTO. Here it is made in a draft: an uncommitted change to one snapshot of
// a table. The draft works on one row range at a time, which is a run of consecutive rows that share their files. For
// MERGE INTO, expressions read a joined row: the target's columns, followed by the source's.

// Counts are the numbers of rows that an edit has changed.
type Counts struct{ Updated, Deleted, Inserted int64 }

// UpdateInPlace is EditInPlace for an UPDATE, which has one clause and reads nothing but its own table.
func UpdateInPlace(ctx context.Context, draft *keyless.Draft, update plan.Clause) (Counts, error) {
	return EditInPlace(ctx, draft, &plan.Edit{Unmatched: []plan.Clause{update}}, nil)
}

// EditInPlace adds an UPDATE, a DELETE or a MERGE INTO to the draft of a table that finds rows by their position in its
// files. This package decides what becomes of each row, and the draft reads and writes the files. Query gives the
// rows of MERGE INTO's source.
func EditInPlace(
	ctx context.Context, draft *keyless.Draft, edit *plan.Edit, query QueryFunc,
) (counts Counts, err error) {
	var source *joinSource
	if edit.Join != nil {
		source = newJoinSource(draft, edit)
		defer source.release()
	}
	rewrite, err := draft.NewRowEdit(requestFor(draft, edit))
	if err != nil {
		return counts, err
	}
	if source != nil {
		draft.DependsOnColumns(targetColumnsInSource(edit))
		if err := source.load(ctx, query); err != nil {
			return counts, err
		}
	}

	ranges := draft.RangesThatMayHold(func(extents expr.Extents) bool {
		mayHold := func(c plan.Clause) bool { return c.Condition.MayHold(extents) }
		return (source != nil && source.mayMatch(extents)) || slices.ContainsFunc(edit.Unmatched, mayHold)
	})
	if source != nil {
		if err := source.prepareMatching(ctx, ranges); err != nil {
			return counts, err
		}
	}
	counts.Updated, counts.Deleted, err = rewrite.Run(ctx, ranges, func(rangeNumber int) keyless.RowEditor {
		return newRangeEditor(edit, draft.Width(), source, rangeNumber)
	})
	if err != nil || len(edit.Inserts) == 0 {
		return counts, err
	}

	counts.Inserted, err = draft.Insert(ctx, func(visit Visitor) error { return newRows(edit, source, visit) })
	if counts.Inserted > 0 {
		draft.DependsOnNoMatch(append(slices.Clip(edit.Join.TargetKey), edit.Join.Condition))
	}
	return counts, err
}

// requestFor tells the draft which columns an edit reads and sets.
func requestFor(draft *keyless.Draft, edit *plan.Edit) keyless.EditRequest {
	request := keyless.EditRequest{Width: draft.Width()}
	request.Conditions, request.Values = plan.Expressions(edit.Matched, edit.Unmatched)
	if join := edit.Join; join != nil {
		request.Width = edit.Width()
		request.Conditions = slices.Concat(request.Conditions, []*expr.Expr{join.Condition}, join.TargetKey)
	}
	for _, clause := range slices.Concat(edit.Matched, edit.Unmatched) {
		request.Sets = append(request.Sets, clause.Sets...)
	}
	return request
}

// targetColumnsInSource returns the ids of the target's columns that the source of MERGE INTO reads, as it does in
// MERGE INTO t USING (SELECT … FROM t).
func targetColumnsInSource(edit *plan.Edit) (ids []int) {
	isRowTracking := func(f schema.Field) bool { return paimon.RowTrackingFields.Index(f.Name) >= 0 }
	for _, branch := range plan.Branches(edit.Join.Source) {
		relation := branch.Relation()
		if relation == nil || relation.Identity() != edit.Target.Relation.Identity() {
			continue
		}
		fields := slices.DeleteFunc(slices.Clone(relation.Fields()), isRowTracking)
		ids = append(ids, keyless.ReadIDs(fields, append(slices.Clip(branch.Columns), branch.Filter)...)...)
	}
	return ids
}

// newRows visits the rows that the WHEN NOT MATCHED clauses insert. Call it once all target rows have been matched.
func newRows(edit *plan.Edit, source *joinSource, visit Visitor) error {
	inserts := newClauses(edit.Inserts)
	joined := make([]value.Value, edit.Width())
	inserted := make([]value.Value, edit.SourceStart()-len(paimon.RowTrackingFields))
	return source.eachUnmatched(func(cells []byte) error {
		value.DecodeCells(cells, joined[edit.SourceStart():])
		chosen, err := inserts.choose(joined)
		if chosen == nil {
			return err
		}
		clear(inserted)
		if err := chosen.project(joined, inserted); err != nil {
			return err
		}
		return visit(inserted)
	})
}

// rangeEditor is the keyless.RowEditor for one pass over one row range.
type rangeEditor struct {
	matched, unmatched clauses
	// chosen is the clause of the current row.
	chosen *clause
	// updated has a place for each of the table's columns.
	updated []value.Value

	// The other fields are set only for MERGE INTO.
	source  *joinSource
	matcher matcher
	// on evaluates the part of ON that is not the join's key.
	on calc
}

func newRangeEditor(edit *plan.Edit, targetWidth int, source *joinSource, rangeNumber int) *rangeEditor {
	editor := &rangeEditor{
		matched:   newClauses(edit.Matched),
		unmatched: newClauses(edit.Unmatched),
		updated:   make([]value.Value, targetWidth),
	}
	if source != nil {
		editor.source = source
		editor.matcher = source.newMatcher(rangeNumber)
		editor.on = newCalc(edit.Join.Condition, nil)
	}
	return editor
}

// StartBatch implements keyless.RowEditor.
func (e *rangeEditor) StartBatch(batch keyless.RowBatch) error {
	if e.matcher == nil {
		return nil
	}
	return e.matcher.startBatch(batch)
}

// Choose implements keyless.RowEditor.
func (e *rangeEditor) Choose(batch keyless.RowBatch, index int) (*plan.Clause, error) {
	list := e.unmatched
	if e.matcher != nil {
		found, err := e.match(batch, index)
		if err != nil {
			return nil, err
		}
		if found {
			list = e.matched
		}
	}
	chosen, err := list.choose(batch.Row(index))
	if chosen == nil {
		return nil, err
	}
	e.chosen = chosen
	return chosen.Clause, nil
}

// Update implements keyless.RowEditor.
func (e *rangeEditor) Update(row []value.Value) ([]value.Value, error) {
	return e.updated, e.chosen.project(row, e.updated)
}

// match reports whether a source row matches a target row. If so, it fills the source's columns of the joined row from
// that source row.
func (e *rangeEditor) match(batch keyless.RowBatch, index int) (bool, error) {
	candidates, err := e.matcher.candidates(batch, index)
	if err != nil {
		return false, err
	}
	joined := batch.Row(index)
	sourceColumns := joined[e.source.start:]
	found := -1
	for i, candidate := range candidates {
		value.DecodeCells(candidate.cells, sourceColumns)
		matches, err := e.on.passes(joined)
		if err != nil {
			return false, err
		}
		if !matches {
			continue
		}
		if found >= 0 && len(e.matched) > 0 {
			return false, e.ambiguousMatch(joined, batch.RowID(index))
		}
		found = i
		e.source.markMatched(candidate.number)
	}
	if found >= 0 && found < len(candidates)-1 {
		value.DecodeCells(candidates[found].cells, sourceColumns)
	}
	return found >= 0, nil
}

func (e *rangeEditor) ambiguousMatch(joined []value.Value, rowID int64) error {
	env := expr.Env{Row: joined}
	var key []byte
	for _, part := range e.source.join.TargetKey {
		key = value.AppendJSON(append(key, ' '), &part.Type, part.Eval(&env))
	}
	if key == nil {
		key = fmt.Append(nil, " in row ", rowID)
	}
	return fmt.Errorf("more than one source row matches the target row with the key%s, so nothing was changed; "+
		"leave one row for each key in the source", key)
}
