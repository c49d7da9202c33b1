package exec

import (
	"errors"
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// A feed is one SELECT of an INSERT. It turns each change of a source's row (an insert, an update or a delete) into
// events, which are rows on their way to a table. The event for an update's new row is called the addition.
//
// An update or a delete must take back (retract) the event that the source row's previous version gave the table.
// If the source has no key, merger remembers nothing of its rows, and must believe the message. Change-capture tools
// such as Debezium send that previous version, the old row, in one of three forms:
//
//   - Whole. The feed evaluates its query on the old row, and emits the result as a retraction.
//   - Only its key, with nulls in the other columns. The feed emits a retraction that holds only the table's key, and
//     the merge rules take back whatever is stored under that key. An aggregate such as sum needs the old value, so the
//     change is then an error.
//   - Not at all. The feed takes the key from the new row, and goes on as in the second case.

// incompleteRowHint returns the way out for a change that lacks values which the feed needs.
func (f *Feed) incompleteRowHint() string {
	if f.options.Source.DeclaredKey != nil {
		return "have the capture tool send whole rows"
	}
	return "declare the database table's PRIMARY KEY in the source, so that merger remembers each row"
}

// oldRowRules is what a feed works out once about old rows that are incomplete, for one key of the source.
type oldRowRules struct {
	// sourceKey lists the columns of that key.
	sourceKey []int
	// keyInputs lists the source's physical columns (those that are neither computed nor metadata) that the table's key
	// is computed from.
	keyInputs []int
	// payload lists the source's physical columns that are not part of the source's key.
	payload []int
	// keyGivesTableKey is set if the source's key is enough to compute the table's key.
	keyGivesTableKey bool
	// reach evaluates those conditions of the filter that need no payload. If it rejects a change, the feed has stored
	// nothing that the change could take back.
	reach calc
	// reachIsFilter is set if those are all of the filter's conditions.
	reachIsFilter bool
	// keyOnlyQuery evaluates the outputs that are known without the payload: the table's key, and those sequence fields
	// (the columns that order a key's events) that read only metadata, such as the Kafka record's timestamp.
	keyOnlyQuery calc
	// otherSequences are the outputs for the other sequence fields.
	otherSequences []plan.Output
	// changesAggregate is set if a retraction changes the value of some aggregate column.
	changesAggregate bool
	// needsOldValue names an aggregate column that cannot retract without the old value, or is "".
	needsOldValue string
}

// findOldRowRules takes the columns of the source's key. Without them, the source is taken to be keyed by the columns
// that give the table's key.
func (f *Feed) findOldRowRules(sourceKey []int) (rules oldRowRules) {
	source := f.options.Source
	isPhysical := func(column int) bool { return column < source.Width }
	for _, output := range f.outputsWhere(f.fillsKey) {
		rules.keyInputs = append(rules.keyInputs, output.Reads...)
	}
	rules.keyInputs = slices.DeleteFunc(rules.keyInputs, func(column int) bool { return !isPhysical(column) })
	if len(sourceKey) == 0 {
		sourceKey = rules.keyInputs
	}
	rules.sourceKey = sourceKey
	isPayload := func(column int) bool { return isPhysical(column) && !slices.Contains(sourceKey, column) }
	for column := range source.Width {
		if isPayload(column) {
			rules.payload = append(rules.payload, column)
		}
	}
	rules.keyGivesTableKey = !slices.ContainsFunc(rules.keyInputs, isPayload)

	reach := f.conditionsWithout(isPayload)
	rules.reach = newCalc(expr.And(reach...), nil)
	rules.reachIsFilter = len(reach) == len(f.options.Filter.Conjuncts())

	isKnown := func(output plan.Output) bool {
		readsOnlyMetadata := len(output.Reads) > 0 && !slices.ContainsFunc(output.Reads, isPhysical)
		return f.fillsKey(output) || (source.UpsertKey == nil && readsOnlyMetadata && f.rules.IsSequence(output.Column))
	}
	rules.keyOnlyQuery = newCalc(nil, f.outputsWhere(isKnown))
	rules.otherSequences = f.outputsWhere(func(output plan.Output) bool {
		return f.rules.IsSequence(output.Column) && !isKnown(output)
	})
	for _, output := range f.options.Outputs {
		changes, needsValue := f.rules.Retraction(output.Column)
		if changes && !source.Sparse {
			rules.changesAggregate = true
		}
		if needsValue {
			rules.needsOldValue = f.columnName(output.Column)
		}
	}
	return rules
}

// conditionsWithout returns those of the filter's ANDed conditions that depend only on columns which are not unknown.
func (f *Feed) conditionsWithout(isUnknown func(column int) bool) []*expr.Expr {
	return slices.DeleteFunc(f.options.Filter.Conjuncts(), func(condition *expr.Expr) bool {
		return condition.Volatile || slices.ContainsFunc(condition.Reads, isUnknown)
	})
}

// reaches reports whether the feed may have stored values for the key of a source row.
func (r *oldRowRules) reaches(row []value.Value) (bool, error) {
	passes, err := r.reach.passes(row)
	if err != nil && !r.reachIsFilter {
		return true, nil // A condition that was left out may guard the one that has failed.
	}
	return passes, err
}

// isKeyOnly reports whether a change's old row says nothing beyond its key.
func (r *oldRowRules) isKeyOnly(change *decode.Change, old []value.Value) bool {
	if change.KeyOnly || old == nil || change.OldRowTest == decode.NeverKeyOnly || len(r.payload) == 0 {
		return change.KeyOnly
	}
	return !slices.ContainsFunc(r.payload, func(column int) bool { return old[column].Valid })
}

// retractOldRow emits the retraction of a change's old row, which is nil if the change has none.
func (f *Feed) retractOldRow(change *decode.Change, old []value.Value, keyOnly bool) error {
	f.retraction.Kind = value.UpdateBefore
	if change.Kind == value.Delete {
		f.retraction.Kind = value.Delete
	}
	f.retraction.Origin = f.addition.Origin
	f.retraction.Millis = f.addition.Millis
	f.retraction.KeyOnly = old == nil || keyOnly
	if !f.retraction.KeyOnly {
		return f.retractWholeRow(old, change.Unchanged)
	}
	if err := f.checkKeyIsEnough(keyOnly); err != nil {
		return err
	}
	rowWithKey := change.Row
	if keyOnly {
		rowWithKey = old
	}
	if reaches, err := f.oldRows.reaches(rowWithKey); !reaches {
		return err
	}
	mayBeNew := change.KeyOnly || !keyOnly
	if hasKey, err := f.fillByKey(&f.oldRows, rowWithKey, mayBeNew); !hasKey {
		return err
	}
	f.retraction.Paired = f.keepsKey()
	if f.retraction.Paired && !f.oldRows.changesAggregate {
		return nil
	}
	return f.emitRetraction()
}

// checkKeyIsEnough fails if the table cannot take back an old row that is only a key, or else is missing.
func (f *Feed) checkKeyIsEnough(keyOnly bool) error {
	aggregate := f.oldRows.needsOldValue
	switch {
	case aggregate != "" && keyOnly:
		return fmt.Errorf("the old row has only its key, and the aggregate of %s must take back its old value; %s, "+
			"or if the row really was all null, also declare a column that is never null",
			aggregate, f.incompleteRowHint())
	case aggregate != "":
		return fmt.Errorf("the update has no old row, and the aggregate of %s must take back its old value; %s",
			aggregate, f.incompleteRowHint())
	case keyOnly && !f.oldRows.keyGivesTableKey:
		return fmt.Errorf("the old row has only the source's key, which does not give the key of %s; %s",
			f.options.Table.Name, f.incompleteRowHint())
	}
	return nil
}

// keepsKey reports whether the retraction and the addition of the current change have the same table key.
func (f *Feed) keepsKey() bool {
	differs := func(column int) bool { return f.retraction.Values[column] != f.addition.Values[column] }
	return f.hasAddition && !slices.ContainsFunc(f.tableKey, differs)
}

// retractWholeRow emits the retraction of an old row that has all its columns. The retraction is left out if the
// addition goes to the same key and simply overwrites the old values.
func (f *Feed) retractWholeRow(old []value.Value, hasUnchanged bool) error {
	passes, err := f.fill(&f.retraction, old, hasUnchanged, f.oldRows.payload)
	if !passes || err != nil {
		return err
	}
	f.retraction.Paired = f.keepsKey()
	if f.retraction.Paired && !f.rules.NeedsUpdateBefore() {
		return nil
	}
	return f.emitRetraction()
}

// fillByKey makes the retraction one that takes back whatever this feed has stored under the key of a source row. It
// reports false if the table's key cannot be computed.
//
// MayBeNew says that the table may never have stored anything for that source row. Without a key nothing can have been
// stored, so there is then nothing to retract and no error.
func (f *Feed) fillByKey(rules *oldRowRules, row []value.Value, mayBeNew bool) (hasKey bool, err error) {
	f.retraction.KeyOnly = true
	f.retraction.Unchanged = false
	values := f.retraction.Values
	for _, output := range f.options.Outputs {
		values[output.Column] = value.Cleared
	}
	err = rules.keyOnlyQuery.project(row, values)
	if err == nil && slices.ContainsFunc(f.tableKey, func(column int) bool { return !values[column].Valid }) {
		err = errors.New("the old row lacks the table's key; " + f.incompleteRowHint())
	}
	if err != nil && mayBeNew {
		return false, nil
	}
	return err == nil, err
}

// emitRetraction emits the retraction. The addition may hold value.Unchanged, a placeholder for a large value that the
// capture tool has left out. Such a column must keep its stored value, so the retraction gets the placeholder too.
func (f *Feed) emitRetraction() error {
	additionHasUnchanged := f.retraction.Paired && f.addition.Unchanged
	if !f.retraction.Unchanged && !additionHasUnchanged {
		return f.emit(&f.retraction)
	}
	for _, output := range f.options.Outputs {
		_, needsValue := f.rules.Retraction(output.Column)
		old := &f.retraction.Values[output.Column]
		switch {
		case f.retraction.Paired && f.addition.Values[output.Column] == value.Unchanged:
			*old = value.Unchanged
		case *old == value.Unchanged && needsValue:
			return fmt.Errorf("the old row lacks the value that the aggregate of %s must take back; %s",
				f.columnName(output.Column), f.incompleteRowHint())
		case *old == value.Unchanged:
			*old = value.Value{}
		}
	}
	// When an event with the flag Unchanged is merged, the table checks that the key has a stored value to keep. The
	// retraction is merged first, so the flag moves from the addition to the retraction.
	f.retraction.Unchanged = additionHasUnchanged
	if additionHasUnchanged {
		f.addition.Unchanged = false
	}
	return f.emit(&f.retraction)
}
