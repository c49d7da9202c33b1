package plan

import (
	"slices"

	"merger/internal/expr"
)

// windowKeys returns unique keys of an Aggregate that groups by several bounds of one time window. Flink's spelling
// asks for GROUP BY window_start, window_end, although either of the two tells the windows apart.
func (a *Aggregate) windowKeys() (keys [][]int) {
	branches := Branches(a.Input)
	// inEachBranch reports whether a bound of a window is computed from the window's end.
	inEachBranch := func(bound, end int, isBound func(*expr.Expr) (*expr.Expr, bool)) bool {
		return !slices.ContainsFunc(branches, func(branch Branch) bool {
			ofEnd, is := isBound(branch.Columns[a.Keys[bound]])
			return !is || ofEnd.Hash() != branch.Columns[a.Keys[end]].Hash()
		})
	}
	for end := range a.Keys {
		isOfThisEnd := func(bound int) bool { return inEachBranch(bound, end, (*expr.Expr).AsWindowBound) }
		withEnd := slices.DeleteFunc(a.keyPlaces(), isOfThisEnd)
		if len(withEnd) == len(a.Keys) {
			continue
		}
		keys = append(keys, withEnd)
		for start := range a.Keys {
			if inEachBranch(start, end, (*expr.Expr).AsWindowStart) {
				withStart := slices.Clone(withEnd)
				withStart[slices.Index(withEnd, end)] = start
				keys = append(keys, withStart)
			}
		}
	}
	return keys
}
