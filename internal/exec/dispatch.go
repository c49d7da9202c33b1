package exec

import (
	"fmt"

	"merger/internal/decode"
	"merger/internal/value"
)

// A change is a decoded insert, update or delete of a source's row. A feed is one SELECT of an INSERT, which filters
// changes and turns them into events, the rows bound for its table. A job with many tables gives a change only to the
// feeds whose filter may hold for it. The methods in this file tell the job when it may leave a feed out.

// FilterDecides does not evaluate the filter. It answers this question: if the filter rejected all rows of the change,
// would the feed certainly give no event and no error? Only then may the job skip the feed because of its filter.
//
// The answer can be no if the change lacks some values, or lacks its old row. The filter may then be impossible to
// evaluate, or the feed may have to report an error. If the change has a key, the old row in its message does not
// count, so the filter may have accepted any earlier version of the row.
func (f *Feed) FilterDecides(change *decode.Change) bool {
	if change.Key != nil {
		isMirror := f.mirrors(change.Key)
		if isMirror || !f.mirror.oldRows.reachIsFilter {
			return f.mirror.oldRows.reachIsFilter
		}
	}
	filter := f.options.Filter
	if change.Unchanged && (ReadsUnchanged(filter, change.Row) || ReadsUnchanged(filter, change.Before)) {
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
	keyOnly := f.oldRows.isKeyOnly(change, old)
	if old != nil && !keyOnly {
		return true
	}
	rules := &f.oldRows
	return rules.needsOldValue == "" && rules.reachIsFilter && (rules.keyGivesTableKey || !keyOnly)
}

// Shape returns a text that is equal for two feeds of one source only if FilterDecides gives the same answer for both,
// whatever the change.
func (f *Feed) Shape() string {
	var filterReads []int
	isVolatile := false
	if f.options.Filter != nil {
		filterReads = f.options.Filter.Reads
		isVolatile = f.options.Filter.Volatile
	}
	rules := &f.oldRows
	return fmt.Sprint(rules.payload, rules.keyInputs, filterReads, isVolatile, rules.needsOldValue == "",
		rules.reachIsFilter, rules.keyGivesTableKey, f.keyIsStable())
}
