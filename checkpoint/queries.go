package checkpoint

import (
	"maps"
	"slices"

	"merger/internal/source"
)

// A table remembers with which queries it has read each source, so that a rebuild knows which tables to compute anew. A
// run of a job records its queries when it claims the sources, so they cost no snapshot of their own.

// Query identifies the SELECTs that read one source into the table. It is stored as JSON, so the tags must not change.
type Query struct {
	// Plan is a digest of the SELECTs as they are bound. It changes if schema evolution widens a type that they read.
	Plan string `json:"plan"`
	// Script is a digest of the job's statements as they are written.
	Script string `json:"script"`
	// Untyped is like Script, but leaves out the declared types of columns.
	Untyped string `json:"untyped"`
	// IsMixed is set if the table has read earlier records of the source with other SELECTs.
	IsMixed bool `json:"mixed,omitempty"`
}

// HasRead reports whether the table may have read any record of a source, if only before its positions were reset.
func (p Progress) HasRead(name string) bool {
	wasReset := slices.ContainsFunc(p.Resets, func(reset Reset) bool { return reset.Source == name })
	return wasReset || slices.ContainsFunc(p.Sources[name].Furthest(), HasPassedRecords)
}

// HasPassedRecords reports whether a table that is at a position has read any record of the position's stream.
func HasPassedRecords(position source.Position) bool {
	if position.Topic != "" {
		return position.Offset > position.Start
	}
	return position.Bytes > 0 || position.Offset > 1
}

// HasOtherQuery reports whether the table is known to have read records of a source with another query than the given
// one. A plan that differs only through schema evolution or ALTER TABLE is the same query.
func (p Progress) HasOtherQuery(name string, query Query) bool {
	stored, isKnown := p.Queries[name]
	differs := stored.Plan != query.Plan && stored.Script != query.Script
	return isKnown && (stored.IsMixed || differs) && p.HasRead(name)
}

// queriesAfter returns what Queries holds once a run with some queries has claimed its sources.
func (p Progress) queriesAfter(claimed map[string]Query) map[string]Query {
	next := map[string]Query{}
	maps.Copy(next, p.Queries)
	for name, query := range claimed {
		// A table whose job has only got other types, as for larger numbers, still has the rows of that job.
		stored := p.Queries[name]
		query.IsMixed = p.HasOtherQuery(name, query) && (stored.IsMixed || stored.Untyped != query.Untyped)
		next[name] = query
	}
	return next
}

// Rebuilt returns the progress of a table whose rows are replaced by those of another table, which has been filled from
// the sources alone and has the progress filled. The run with the token becomes the owner of all sources.
func (p Progress) Rebuilt(filled Progress, token string) Progress {
	p.Sources = map[string]SourceProgress{}
	for name, read := range filled.Sources {
		p.Sources[name] = SourceProgress{Owner: token, Positions: read.Positions}
	}
	p.Resets = filled.Resets
	p.Expiries = filled.Expiries
	p.Rebuilds++
	p.Edits = 0
	p.HasForeignWrites = false
	p.FirstRelease = nil
	p.Routings = nil
	p.Lost = slices.DeleteFunc(slices.Clone(p.Lost), func(name string) bool {
		_, isRead := filled.Sources[name]
		return isRead
	})
	return p
}
