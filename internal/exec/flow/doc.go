// Package flow keeps the results of queries with joins, groups and ranks up to date.
//
// A flow is the operators of some plans. One run of a flow takes the changes that its scans have had since the last
// run, and gives the changes of the plans' results. A job runs a table's flow once in each commit. A query that is
// printed is a single run, in which every row is new.
//
//	changes of a scan ─▶ filter, project ─▶ sort ─▶ operator ─▶ filter, project ─▶ sort ─▶ operator ─▶ … ─▶ result
//	                                                  ▲ │                                    ▲ │
//	                                                  │ ▼                                    │ ▼
//	                                             durable state                          durable state
//
// An operator runs after those that feed it, and reads its sorted input beside its state, in one pass. So the result is
// always that of the whole query over all changes so far, and never that of a half-applied update.
//
// # Row ids
//
// Every row of every node has an id, which no other row of that node has at the same time. No id of a node is a prefix
// of another. A source row's id is its key, or else its arrival. An operator makes its ids from those of its inputs, or
// from its keys.
//
// A Change takes back one row, adds one, or both. The changes of one run come in no order. Those of an operator are
// net: for each id, at most one takes back the row that the id had before the run, and at most one adds the row that it
// has afterwards. A scan may also add a row and take it back in the same run. An exchange cancels such pairs.
//
// # State
//
// An operator's states are named after plan.Hash of its node, so a changed query never meets state that does not fit
// it. Equal subtrees share one operator.
//
// # Concurrency
//
// A Flow serves one run. Different goroutines may feed its scans, each through a Receiver of its own. Operators that
// do not feed one another may run concurrently.
package flow
