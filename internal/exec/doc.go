// Package exec runs the trees of package plan. It is the one executor of jobs and of statements.
//
// The entry points are:
//
//   - Feed turns the changes of a source into the events of a table. The workers of a job call it for every record.
//   - Run gives the rows of a query, also of a streaming query that goes on to print a table's changes.
//   - InsertValues and InsertQuery run an INSERT that is no job.
//   - Commit runs the stages that come before a table's fold, and then the fold. EditStage is such a stage: it is
//     UPDATE and DELETE on a table with a key.
//   - EditInPlace runs UPDATE, DELETE and MERGE INTO on a table whose rows are found by position and not by key.
//
// All of them filter and project with one operator, calc.
//
// Concurrency: a plan may be shared. Every value that this package returns serves one goroutine. EditInPlace starts
// goroutines of its own, and they have ended when it returns.
package exec
