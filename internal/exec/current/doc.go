// Package current keeps a table's copies of the current rows of its keyed sources.
//
// A keyed source is a stream of changes (inserts, updates and deletes) to the rows of a database table whose key is
// known. The tool that captures the changes may omit an old row, fill it with dummy values, or send a change again. So
// the old row of a change is taken from the copy, and never from the message:
//
//	copy'(key) = the row of the key's newest change
//	events     = for each change, the retraction of SELECT(copy(key)), and then SELECT(new row)
//
// An event is a row on its way to the table, and a retraction is an event that takes an earlier one back. A feed is one
// SELECT from the source into the table.
//
// A worker gives each change to an Encoder, which buffers it under the source's key. At the table's next commit, the
// Stage reads those changes in key order beside the copy, and gives the events to the fold, which merges them into the
// table's rows. The copy and the rows are published by the same snapshot.
//
// # What is stored
//
// Each source has up to four states of package state:
//
//	rows/SOURCE        source key                               → entry (see entry.go)
//	inputs/SOURCE      table key, arrival, number of the feed   → layout number, cells
//	handovers/SOURCE   old key, new key, place of the change    → arrival of the delete, row (see handover.go)
//	waiting/SOURCE     source key of a row that awaits a handover  → timestamp of its record
//
// An entry holds the columns that the feeds read, and the values that each feed has computed from them. A retraction
// repeats those stored values, so it is exact even if the query has changed since, or reads the clock. A deleted key
// keeps an entry without values, so that an older change from another Kafka partition cannot bring the row back.
//
// The inputs are the same events again, by the table's key. They are kept only if the table must compute a column again
// from the remaining source rows when one row goes, as for a maximum. A sum needs none.
//
// # Concurrency
//
// Goroutines may share a Copies. An Encoder serves one goroutine. The Stage processes the sources in parallel.
package current
