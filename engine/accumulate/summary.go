package accumulate

import (
	"cmp"

	"merger/internal/value"
)

// Summary computes an aggregation that has no keys and keeps no values, such as SELECT COUNT(*), SUM(x), in one pass
// over rows that are never taken back. It needs no sort and no stored state.
type Summary struct {
	calls  []call
	totals []total
}

// NewSummary returns nil if the aggregation has keys, or a call that keeps values.
func (g *Grouping) NewSummary() *Summary {
	if len(g.keys) > 0 || len(g.withSets) > 0 {
		return nil
	}
	return &Summary{calls: g.calls, totals: g.newPlainTotals()}
}

// Add adds a row.
func (s *Summary) Add(row []value.Value) {
	for i, total := range s.totals {
		if call := &s.calls[i]; call.takes(row) {
			total.add(call.valueIn(row), 1)
		}
	}
}

// Results returns the result of each call.
func (s *Summary) Results() (row []value.Value, err error) {
	row = make([]value.Value, len(s.totals))
	for i, total := range s.totals {
		err = cmp.Or(err, s.calls[i].fillResult(&row[i], total, nil))
	}
	return row, err
}
