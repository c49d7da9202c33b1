// Package exec runs the trees of package plan. It is the one executor, both of jobs (streaming INSERTs) and of
// statements that run once.
//
// A record of a source (Kafka topics or files) is decoded into changes: inserts, updates and deletes. A query turns a
// change into events, which are rows on their way to a table. The fold merges each event into the stored row of its
// key.
//
// The entry points are:
//
//   - Feed turns the changes of a source into the events of a table. The workers of a job call it for every record.
//   - InsertValues and InsertQuery run an INSERT that is not part of a job.
//   - Commit runs stages, which compute events from a table's stored rows, and then the fold. EditStage is such a
//     stage: it is UPDATE and DELETE on a table with a key.
//   - EditInPlace runs UPDATE, DELETE and MERGE INTO on a table whose rows are found by their position in its files.
//
// Package flow runs joins, groups and ranks, and package batch gives the rows of a query that runs once.
//
// All of them filter and project with one operator, calc.
//
// Concurrency: a plan may be shared. Every value that this package returns serves one goroutine. EditInPlace starts
// goroutines of its own, and they have ended when it returns.
package exec
