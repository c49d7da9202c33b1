package runtime

import (
	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
)

// QueriesToRecord returns what a table stores of a job's queries into it, by the name of each source that they read.
func QueriesToRecord(job *config.Job, table *catalog.Table) map[string]checkpoint.Query {
	queries := map[string]checkpoint.Query{}
	for name, digest := range job.Digests(table) {
		queries[name] = checkpoint.Query{Plan: digest.Plan, Script: digest.Script, Untyped: digest.Untyped}
	}
	return queries
}
