package rebuild

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/reread"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/sql"
	"merger/internal/state"
	"merger/sink"
)

// This file decides which tables a rebuild computes anew. A stateful query is a SELECT with a join, a group or the
// like. A copy holds the current rows of one source, and is stored with a table. It is partial if the table had read
// the source before the copy was begun. A table's progress is the bookkeeping in its snapshot.

// target is a table that may be rebuilt.
type target struct {
	table *catalog.Table
	// stored is the table under the name that it has until the job file's statements have run.
	stored *catalog.Table
	// sources are those of the job's sources that fill the table.
	sources []*config.Source
	// digests identify the job's queries into the table.
	digests map[string]checkpoint.Query
	// snapshot is the table's newest when it was chosen, and progress and states are that snapshot's.
	snapshot *paimon.Snapshot
	progress checkpoint.Progress
	states   *state.Draft

	// reason completes "since …". It is "" if the table needs no rebuild.
	reason string
	// isOptional is set if the table's queries are not known to have changed.
	isOptional bool
	// hasOtherTypes is set if the job's text differs from the table's last only in the types of columns.
	hasOtherTypes bool
	// onlyWidens is set if the table's states serve the new types, so that nothing is computed anew.
	onlyWidens bool
	// fromCopies names the sources that the table's copies stand in for.
	fromCopies []string
	// needsCopies is set if one of those sources has lost records.
	needsCopies bool

	standIn *catalog.Table
}

// Check fails if Run would refuse to rebuild a table, or if a stateful query has changed and no rebuild has been asked
// for. It is called before the job file's statements have run, and writes nothing. For each table that Run would
// change, it returns a text that completes "A run will …".
func (r *Rebuilder) Check(ctx context.Context) (actions map[*catalog.Table]string, err error) {
	quiet := *r
	quiet.Options.Log = zap.NewNop() // Run gives the warnings.
	targets, err := quiet.choose(ctx, r.Plan.Job, func(table *catalog.Table) *catalog.Table {
		if r.Plan.MayReset(table) {
			return nil // Only Run can tell what the table will hold.
		}
		return r.Plan.StoredAs(table)
	})
	actions = map[*catalog.Table]string{}
	for _, t := range targets {
		actions[t.table] = fmt.Sprintf("rebuild the table %s, since %s", t.table.Name, t.reason)
		if t.onlyWidens {
			actions[t.table] = "keep the state of the table " + t.table.Name + " under wider types"
		}
	}
	return actions, err
}

// choose returns the tables to rebuild. StoredAs returns the table whose snapshots a table of the job has, or nil.
func (r *Rebuilder) choose(
	ctx context.Context, job *config.Job, storedAs func(*catalog.Table) *catalog.Table,
) (targets []*target, err error) {
	hasDigests := false
	for _, table := range job.Tables {
		stored := storedAs(table)
		isForOthers := r.Options.Assignment != nil && r.Options.Assignment.Buckets[table.Location()] == nil
		if stored == nil || isForOthers || (!r.IsGiven && len(job.QueriesInto(table)) == 0) {
			continue
		}
		t, err := loadTarget(ctx, job, table, stored)
		if err == nil {
			err = r.findReason(job, t)
		}
		if err != nil {
			return nil, err
		}
		hasDigests = hasDigests || len(t.progress.Queries) > 0
		if t.reason != "" {
			targets = append(targets, t)
		}
	}
	var possible []*target
	for _, t := range targets {
		check := r.checkPossible
		if t.hasOtherTypes {
			check = r.checkWidening
		}
		err := check(ctx, t)
		switch {
		case err == nil:
			possible = append(possible, t)
		case t.isOptional && hasDigests && errors.As(err, new(refusal)):
			// This release has run the job before, so the flag is meant for the tables that are known to have changed.
			r.Options.Log.Warn("left a table as it is, although "+t.reason, zap.Error(err))
		default:
			return nil, err
		}
	}
	if r.IsGiven && len(targets) == 0 {
		r.Options.Log.Info("no table's query has changed, so there is nothing to rebuild")
	}
	return possible, nil
}

func loadTarget(ctx context.Context, job *config.Job, table, stored *catalog.Table) (t *target, err error) {
	t = &target{table: table, stored: stored, sources: reread.SourcesOf(job, table)}
	t.digests = runtime.QueriesToRecord(job, table)
	t.snapshot, t.progress, t.states, err = sink.ReadLatest(ctx, stored.Table)
	return t, err
}

// findReason sets a target's reason. It fails if a stateful query has changed, and the user has not asked for a
// rebuild.
func (r *Rebuilder) findReason(job *config.Job, t *target) error {
	var hasChanged, isMixed, lacksDigest, differsBeyondTypes bool
	for name, digest := range t.digests {
		stored, isKnown := t.progress.Queries[name]
		hasChanged = hasChanged || t.progress.HasOtherQuery(name, digest)
		isMixed = isMixed || stored.IsMixed
		lacksDigest = lacksDigest || (!isKnown && t.progress.HasRead(name))
		differsBeyondTypes = differsBeyondTypes || stored.Untyped != digest.Untyped
	}
	err := runtime.CheckQueries(job, t.table, t.progress, t.states)
	misfit, isMisfit := errors.AsType[*current.ChangedQueryError](err)
	switch {
	case err != nil && !isMisfit:
		return err
	case isMisfit && !differsBeyondTypes && (!r.IsGiven || !isMixed):
		t.reason = "a column has another type than the state of its queries was stored with"
		t.hasOtherTypes = true
	case isMisfit && !r.IsGiven:
		return &sql.Error{
			Pos:   job.QueriesInto(t.table)[0].Pos,
			Cause: "the table " + t.table.Name + " cannot go on: " + misfit.Cause,
			Hint:  current.RebuildHint,
		}
	case !r.IsGiven:
	case isMisfit, hasChanged:
		t.reason = "its query has changed"
	case len(t.droppedSources()) > 0:
		t.reason = "the job no longer reads " + t.droppedSources()[0]
	case lacksDigest:
		t.reason = "an older merger has written it, and has not recorded its query"
		t.isOptional = true
	default:
		partial, err := reread.PartialSources(t.sources, t.table, t.progress, t.states)
		if len(partial) > 0 {
			t.reason = "its copy of " + partial[0] + " is partial"
			t.isOptional = true
		}
		return err
	}
	return nil
}

// refusal is the error for a table that cannot be rebuilt.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (t *target) refuse(cause error, hint string) error {
	if len(t.progress.Queries) == 0 {
		hint += ". If this table's query is unchanged, run the job once without --rebuild, which records the query"
	}
	return refusal{fmt.Errorf("%s cannot be rebuilt, and stays as it is: %w\n  hint: %s", t.table.Name, cause, hint)}
}

// checkPossible fails unless each source can give a table all that it has given before. It sets target.fromCopies.
func (r *Rebuilder) checkPossible(ctx context.Context, t *target) error {
	if t.progress.Adopted != "" {
		return t.refuse(fmt.Errorf("its first rows are those of %s", t.progress.Adopted), "fill a new table")
	}
	if assignment := r.Options.Assignment; assignment != nil &&
		len(assignment.Buckets[t.table.Location()]) < t.table.Options.Buckets {
		return t.refuse(errors.New("several instances write it"),
			"run the job once with --rebuild --until-caught-up and without --group, and then start the instances")
	}
	if err := r.checkOtherWrites(ctx, t); err != nil {
		return err
	}
	copies, err := t.newCopies()
	if err != nil {
		return err
	}
	for _, s := range t.sources {
		if !t.progress.HasRead(s.Name) {
			continue
		}
		fit, err := copies.FitOf(s.Name, t.states)
		if err != nil {
			return err
		}
		if !t.progress.Sources[s.Name].IsEven() {
			fit = current.Unfit
		}
		if t.progress.Edits > 0 {
			fit = min(fit, current.Close) // The edit may have been a TRUNCATE TABLE, which empties the copies too.
		}
		if err := r.chooseInput(ctx, t, s, fit); err != nil {
			return err
		}
	}
	return nil
}

// newCopies returns the copies of a table that has the target's definition, and has read nothing.
func (t *target) newCopies() (*current.Copies, error) {
	copies := current.NewCopies(t.table)
	none := state.NewStore(t.table.Store, t.table.Folder, nil).NewDraft(nil)
	return copies, runtime.BindCopies(copies, t.sources, t.table, &paimon.State{}, checkpoint.Progress{}, none)
}

// chooseInput decides whether a source is read again, or whether the table's copy stands in for it.
func (r *Rebuilder) chooseInput(ctx context.Context, t *target, s *config.Source, fit current.Fit) error {
	err := r.checkHistory(ctx, t, s)
	isLost := errors.Is(err, source.ErrHistory)
	switch {
	case err != nil && !isLost:
		return runtime.SourceError(s.Name, err)
	case fit == current.Exact, fit == current.Close && isLost:
		t.fromCopies = append(t.fromCopies, s.Name)
		t.needsCopies = t.needsCopies || isLost
	case isLost:
		return t.refuse(runtime.SourceError(s.Name, err), "the table stores too little of that source to do without "+
			"those records; restore the former query, or fill a new table from the records that are left")
	}
	return nil
}

// checkHistory fails with source.ErrHistory unless a source can give all the records that a table has read from it.
func (r *Rebuilder) checkHistory(ctx context.Context, t *target, s *config.Source) error {
	opened, err := reread.Open(r.Options, s, 1)
	if err != nil {
		return err
	}
	defer opened.Close()
	read := t.progress.Sources[s.Name].Furthest()
	starts, err := opened.Rewind(ctx, read)
	if err != nil || r.DiscardsOtherWrites {
		return err
	}
	for _, position := range read {
		isRewound := func(start source.Position) bool {
			return start.Continues(position.Stream) || (start.Path != "" && start.Path == position.Path)
		}
		if checkpoint.HasPassedRecords(position) && !slices.ContainsFunc(starts, isRewound) {
			return fmt.Errorf("%w: it no longer names the %s, whose rows only --discard-other-writes would drop",
				source.ErrHistory, position.Stream)
		}
	}
	return nil
}
