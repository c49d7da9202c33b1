package runtime

import (
	"context"
	"errors"
	"slices"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

// A keyed source is a stream of changes to the rows of a database table whose key is known. A table may keep a copy of
// such a source's current rows, from which it takes the old row of each update and delete. A feed is one SELECT from a
// source into a table.

// BindCopies tells a table's copies how some sources are planned. Stored, progress and states are those of the table's
// newest snapshot.
func BindCopies(
	copies *current.Copies, sources []*config.Source, table *catalog.Table,
	stored *paimon.State, progress checkpoint.Progress, states *state.Draft,
) error {
	if len(sources) == 0 {
		return nil
	}
	if err := bindQueries(copies, sources[0].Job(), table, progress, states); err != nil {
		return err
	}
	for _, planned := range sources {
		hasRead := slices.ContainsFunc(progress.Sources[planned.Name].Furthest(), checkpoint.HasPassedRecords)
		hasGivenRows := (hasRead || progress.Adopted != "") && len(stored.Buckets()) > 0
		if err := copies.Bind(copiedSource(planned, table), states, hasGivenRows); err != nil {
			return SourceError(planned.Name, err)
		}
	}
	return nil
}

// CheckQueries fails with a *current.ChangedQueryError if a table's states are not those of the job's stateful queries.
func CheckQueries(job *config.Job, table *catalog.Table, progress checkpoint.Progress, states *state.Draft) error {
	copies := current.NewCopies(table)
	if err := bindQueries(copies, job, table, progress, states); err != nil {
		return err
	}
	for _, planned := range job.Sources {
		if !planned.IsScannedFor(table) {
			continue
		}
		// Any other error is for whoever binds the copies, unless a rebuild replaces them first.
		err := copies.Bind(copiedSource(planned, table), states, true)
		if errors.As(err, new(*current.ChangedQueryError)) {
			return err
		}
	}
	return nil
}

func bindQueries(
	copies *current.Copies, job *config.Job, table *catalog.Table, progress checkpoint.Progress, states *state.Draft,
) error {
	hasRead := map[string]bool{}
	for _, planned := range job.Sources {
		if planned.Fills(table) {
			hasRead[planned.Name] = progress.HasRead(planned.Name)
		}
	}
	return copies.BindQueries(queriesInto(job, table), states, hasRead)
}

func queriesInto(job *config.Job, table *catalog.Table) (queries []current.Query) {
	for _, planned := range job.QueriesInto(table) {
		query := current.Query{
			Pos:        planned.Pos,
			Root:       planned.Root,
			Columns:    planned.Columns,
			Delivery:   job.Delivery(planned),
			DropsNulls: planned.DropsNulls,
		}
		for _, s := range planned.Sources {
			query.Sources = append(query.Sources, s.Name)
		}
		queries = append(queries, query)
	}
	return queries
}

// SetsRowsAside reports whether a row on which one of a table's stateful queries fails becomes a dead letter.
func SetsRowsAside(job *config.Job, table *catalog.Table) bool {
	setsAside := func(s *config.Source) bool { return s.DeadLetters && s.IsScannedFor(table) }
	return slices.ContainsFunc(job.Sources, setsAside)
}

func copiedSource(planned *config.Source, table *catalog.Table) *current.Source {
	copied := &current.Source{
		Name:        planned.Name,
		Connector:   planned.Connector,
		Fields:      planned.Fields,
		MayKeepCopy: planned.MayKeepCopy(table),
		Keeping:     func(key *decode.SourceKey) plan.Keeping { return planned.Keeping(table, key) },

		KeysEachVersion: planned.KeysEachVersion(table),
		IsScanned:       planned.IsScannedFor(table),
		Scanned:         planned.ScannedColumns(table),
	}
	for _, feed := range planned.CopiedFeeds(table) {
		copied.Feeds = append(copied.Feeds, feedOptions(planned, feed))
	}
	return copied
}

func feedOptions(from *config.Source, feed *config.Feed) exec.FeedOptions {
	return exec.FeedOptions{
		Pos:        feed.Pos,
		Table:      feed.Table,
		Filter:     feed.Filter,
		Outputs:    feed.Outputs,
		DropsNulls: feed.DropsNulls,
		Source:     from.Connector,
	}
}

// bindCopies prepares the table's copies for a pass of reading.
func (w *writer) bindCopies(ctx context.Context) error {
	states, err := w.sink.States(ctx)
	if err != nil {
		return err
	}
	return BindCopies(w.copies, w.sources(), w.table, w.sink.State(), w.sink.Progress(), states)
}

// hasNewQueries reports whether a stateful query of the table has yet to run for the first time.
func (w *writer) hasNewQueries(ctx context.Context) (bool, error) {
	if !w.copies.HasQueries() {
		return false, nil
	}
	states, err := w.sink.States(ctx)
	return err == nil && w.copies.HasNewQueries(states), err
}

// sources returns the job's sources that feed the table.
func (w *writer) sources() (sources []*config.Source) {
	for _, in := range w.inputs {
		sources = append(sources, in.plan)
	}
	return sources
}

// useCopies lets the worker buffer changes for the copies of its tables.
func (w *worker) useCopies(writers []*writer) {
	for i, r := range w.routes {
		add := func(input value.BucketID, key []byte, event *value.Event) {
			w.touch(r)
			r.batch.Add(input, key, event)
		}
		r.encoder = writers[i].copies.NewEncoder(w.plan.Name, add)
	}
}
