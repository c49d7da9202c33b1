package runtime

import (
	"fmt"
	"slices"

	"merger/config"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/value"
)

// dispatcher finds the feeds that may want a change, without evaluating the filter of every feed. A change is an
// insert, update or delete that has been decoded from a source's record. A feed is one SELECT from that source into a
// table, and its filter is its WHERE.
//
// Many filters compare one expression, the subject, with constants: kind = 'k17', or kind IN ('a', 'b') AND n > 0. The
// dispatcher evaluates the subject once, and looks its value up in a hash table of feeds. Those feeds then evaluate
// their whole filter as usual. A feed is left out only if it would give neither a row nor an error, so dispatching
// affects neither the tables' contents nor which records count as bad.
//
// It serves one goroutine at a time.
type dispatcher struct {
	all     []*feed
	indexes []*filterIndex
	// unindexed are the feeds that get every change.
	unindexed []*feed
	// shapes has one indexed feed for each distinct exec.Feed.Shape. Feeds of one shape get the same answer from
	// FilterDecides, so asking one of them is enough.
	shapes []*feed

	env expr.Env
	// chosen is reused for each result.
	chosen []*feed
}

// filterIndex holds the feeds whose filters have the same subject and the same guards (see constantTest).
type filterIndex struct {
	constantTest
	feeds []*feed
	// byValue lists the feeds that accept each value of the subject.
	byValue map[value.Value][]*feed
	// ifNull lists the feeds that must see a row whose subject is NULL. AND stops only at FALSE, so such a row can
	// still fail in a later condition.
	ifNull []*feed
}

// constantTest is one of the ANDed conditions of a filter, which compares a subject with constants.
type constantTest struct {
	subject   *expr.Expr
	constants []value.Value
	// guards are the earlier conditions that can fail. If one fails, so may the filter, whatever the subject is.
	guards []*expr.Expr
	// canFailLater is set if a later condition can fail.
	canFailLater bool
	// indexKey is equal for tests that can share an index.
	indexKey string
}

// constantTests returns the conditions of a filter by which it could be indexed.
func constantTests(filter *expr.Expr) (tests []constantTest) {
	if filter == nil || filter.Volatile {
		return nil
	}
	conditions := filter.Conjuncts()
	var guards []*expr.Expr
	var guardHashes []expr.Hash
	for i, condition := range conditions {
		subject, constants, isTest := condition.AsInList()
		canFailLater := slices.ContainsFunc(conditions[i+1:], (*expr.Expr).CanFail)
		// An IN whose list holds NULL is never FALSE, so the later conditions are evaluated for every row.
		if isTest && (!canFailLater || !hasNullConstant(condition)) {
			tests = append(tests, constantTest{
				subject:      subject,
				constants:    constants,
				guards:       slices.Clone(guards),
				canFailLater: canFailLater,
				indexKey:     fmt.Sprint(subject.Hash(), guardHashes),
			})
		}
		if condition.CanFail() {
			guards = append(guards, condition)
			guardHashes = append(guardHashes, condition.Hash())
		}
	}
	return tests
}

func hasNullConstant(condition *expr.Expr) bool {
	for node := range condition.Nodes() {
		if constant, isConstant := node.AsConstant(); isConstant && !constant.Valid {
			return true
		}
	}
	return false
}

func newDispatcher(from *config.Source, feeds []*feed) *dispatcher {
	tests := make([][]constantTest, len(feeds))
	// constants holds, by index key, the constants of all feeds together. The more there are, the better the index.
	constants := map[string]map[value.Value]bool{}
	feedCounts := map[string]int{}
	for i, f := range feeds {
		tests[i] = constantTests(f.plan.Filter)
		if from.MayKeepCopy(f.plan.Table) {
			// A copy of the source's rows must see the changes that the filter rejects too, since the filter may have
			// accepted an earlier version of the row.
			tests[i] = slices.DeleteFunc(tests[i], func(test constantTest) bool { return !from.IsFixed(test.subject) })
		}
		for _, test := range tests[i] {
			feedCounts[test.indexKey]++
			if constants[test.indexKey] == nil {
				constants[test.indexKey] = map[value.Value]bool{}
			}
			for _, constant := range test.constants {
				constants[test.indexKey][constant] = true
			}
		}
	}

	d := &dispatcher{all: feeds}
	for i, f := range feeds {
		// An index of one feed would only evaluate that feed's condition twice.
		shared := slices.DeleteFunc(tests[i], func(test constantTest) bool { return feedCounts[test.indexKey] < 2 })
		if len(shared) == 0 || len(feeds) == 1 {
			d.unindexed = append(d.unindexed, f)
			continue
		}
		d.index(f, slices.MaxFunc(shared, func(a, b constantTest) int {
			return len(constants[a.indexKey]) - len(constants[b.indexKey])
		}))
	}
	shapes := map[string]bool{}
	for _, index := range d.indexes {
		for _, f := range index.feeds {
			if shape := f.Shape(); !shapes[shape] {
				shapes[shape] = true
				d.shapes = append(d.shapes, f)
			}
		}
	}
	return d
}

func (d *dispatcher) index(f *feed, test constantTest) {
	at := slices.IndexFunc(d.indexes, func(index *filterIndex) bool { return index.indexKey == test.indexKey })
	if at < 0 {
		at = len(d.indexes)
		d.indexes = append(d.indexes, &filterIndex{constantTest: test, byValue: map[value.Value][]*feed{}})
	}
	index := d.indexes[at]
	index.feeds = append(index.feeds, f)
	for _, constant := range test.constants {
		if !slices.Contains(index.byValue[constant], f) {
			index.byValue[constant] = append(index.byValue[constant], f)
		}
	}
	if test.canFailLater {
		index.ifNull = append(index.ifNull, f)
	}
}

// feedsFor returns the feeds that may want a change, in the order of the script. The result is valid until the next
// call.
func (d *dispatcher) feedsFor(change *decode.Change) []*feed {
	if d.indexes == nil || !d.filtersDecide(change) {
		return d.all
	}
	d.chosen = append(d.chosen[:0], d.unindexed...)
	for _, index := range d.indexes {
		d.chosen = append(d.chosen, index.feedsFor(&d.env, change.Row)...)
		if change.Before != nil {
			d.chosen = append(d.chosen, index.feedsFor(&d.env, change.Before)...)
		}
	}
	if len(d.chosen) > 1 {
		slices.SortFunc(d.chosen, func(a, b *feed) int { return a.index - b.index })
		d.chosen = slices.Compact(d.chosen)
	}
	return d.chosen
}

// filtersDecide reports false for a change that a feed may need although its filter rejects the change's rows. For
// example, an update without its old row may concern a row that a filter accepted before the update, and that must now
// be deleted from that feed's table.
func (d *dispatcher) filtersDecide(change *decode.Change) bool {
	if change.Kind == value.Insert && !change.Unchanged && change.Key == nil {
		return true
	}
	if change.Truncates {
		return false
	}
	for _, f := range d.shapes {
		if !f.FilterDecides(change) {
			return false
		}
	}
	return true
}

// feedsFor returns the feeds of the index whose filter may accept a row, or fail on it.
func (index *filterIndex) feedsFor(env *expr.Env, row []value.Value) []*feed {
	env.Row = row
	for _, guard := range index.guards {
		guard.Eval(env)
	}
	subject := index.subject.Eval(env)
	if env.Err != nil {
		env.Err = nil
		return index.feeds
	}
	if !subject.Valid {
		return index.ifNull
	}
	return index.byValue[subject]
}
