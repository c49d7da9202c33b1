// Package accumulate computes the aggregate functions of GROUP BY, over rows that are added and taken back.
//
// A group's result depends only on the rows that the group has now. It depends neither on their order, nor on the rows
// that have come and gone, nor on how the changes were divided among runs. So sums are exact, also of floats, and are
// rounded and checked only when a result is computed.
//
// A call of a function keeps a total, a set, or both:
//
//   - A total is a small summary, such as a count and a sum. Two totals can be merged into one.
//   - A set is a sorted multiset of entries. An entry is a value together with what orders that value. Lists and
//     DISTINCT need a set, and so do MIN and MAX if rows can be taken back.
//
// The work has two halves, and the caller sorts between them:
//
//	rows ─▶ Combiner ─▶ deltas ─▶ sort by key ─▶ Group ─▶ results
//	                                              ▲ │
//	                                              │ ▼
//	                                         stored groups
//
// A delta is what some rows change in one group: in its totals, and in the count of at most one entry. The layouts of
// deltas and of stored groups are in combiner.go, group.go and set.go.
//
// Concurrency: a Grouping may be shared. A Combiner or a Group serves one goroutine.
package accumulate
