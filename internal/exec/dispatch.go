package exec

import (
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/value"
)

// A job with many tables gives a change only to the feeds whose filter may hold for it. The methods in this file tell
// the job when it may leave a feed out.

// FilterDecides reports whether the feed's filter alone decides that a change does not concern the feed. That is so if
// the feed gives neither an event nor an error when its filter is FALSE or NULL for the change's row and for its old
// row. It is not so where a row is incomplete, so that the filter cannot be evaluated or the change is a bad record.
func (f *Feed) FilterDecides(change *decode.Change) bool {
	if change.Unchanged && (f.filterReadsUnchanged(change.Row) || f.filterReadsUnchanged(change.Before)) {
		return false
	}
	var old []value.Value
	switch change.Kind {
	case value.Delete:
		old = change.Row
	case value.UpdateAfter:
		old = change.Before
	default:
		return true
	}
	keyOnly := f.isKeyOnly(change, old)
	if old != nil && !keyOnly {
		return true
	}
	rules := &f.oldRows
	return rules.needsOldValue == "" && rules.filterReadsOnlyKey && (rules.keyGivesTableKey || !keyOnly)
}

// Shape returns a text that is equal for two feeds of one source only if FilterDecides gives the same answer for both,
// whatever the change.
func (f *Feed) Shape() string {
	var filterReads []int
	if f.options.Filter != nil {
		filterReads = f.options.Filter.Reads
	}
	rules := &f.oldRows
	return fmt.Sprint(
		rules.payload, filterReads, rules.needsOldValue == "", rules.filterReadsOnlyKey, rules.keyGivesTableKey)
}

// filterReadsUnchanged reports whether the filter needs a value that a row lacks. The row may be nil.
func (f *Feed) filterReadsUnchanged(row []value.Value) bool {
	if row == nil || f.options.Filter == nil {
		return false
	}
	return slices.ContainsFunc(f.options.Filter.Reads, func(column int) bool { return row[column] == value.Unchanged })
}
