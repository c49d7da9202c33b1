package checkpoint

import (
	"context"
	"errors"

	"merger/internal/paimon"
)

// Participant contributes to one commit: it adds files to the new snapshot, or changes the Progress that the snapshot
// records. For example, one participant writes the new rows. Another writes the dead letters (the bad records) to a
// file, and puts the file's name into the Progress.
//
// Committer.Commit calls Prepare once for each attempt. After the last attempt, it calls either Applied or Abort.
type Participant interface {
	// Prepare writes the participant's files for attempt.Base, and adds them to the attempt. If another writer commits
	// first, Prepare is called again with a newer base, and may reuse the files that are still correct for that base.
	Prepare(ctx context.Context, attempt *Attempt) error
	// Applied reports that the last attempt has been published as the snapshot.
	Applied(ctx context.Context, snapshot *paimon.Snapshot) error
	// Abort releases all that has been prepared, which may be nothing. If the outcome is Lost, no snapshot names the
	// participant's files, so Abort is free to delete them. If the outcome is Unknown, the snapshot may have been
	// published, so Abort must keep them.
	//
	// Abort is also called between two attempts, if orphan removal, which deletes files that no snapshot names, may
	// have deleted the participant's files. The next Prepare must then start afresh.
	Abort(ctx context.Context, outcome Outcome)
}

// PrepareFunc is a Participant that has nothing to apply or to release.
type PrepareFunc func(ctx context.Context, attempt *Attempt) error

// Prepare calls the function.
func (f PrepareFunc) Prepare(ctx context.Context, attempt *Attempt) error { return f(ctx, attempt) }

// Applied does nothing.
func (PrepareFunc) Applied(context.Context, *paimon.Snapshot) error { return nil }

// Abort does nothing.
func (PrepareFunc) Abort(context.Context, Outcome) {}

// Attempt is one try at publishing a commit. The participants fill it in, one after another.
type Attempt struct {
	// Base is the table's state (a snapshot and its files) that the new snapshot would follow.
	Base *paimon.State
	// Progress is the bookkeeping that the new snapshot will store, chiefly how far the table has read each source. It
	// starts as the base's Progress, updated by the Checkpoint that was passed to Committer.Commit.
	Progress Progress
	// Commit lists the files that the new snapshot adds and removes. Its Kind starts as paimon.Append.
	Commit paimon.Commit
	// ChangesTable is set by a participant that has files to add or remove, or that has merged incoming rows into the
	// table, even if those rows have changed nothing.
	ChangesTable bool
	// Required is set by a participant that needs a snapshot, even if no row changes and no source has been read
	// further.
	Required bool

	committer *Committer
}

var errOvertaken = Stale(errors.New("another writer has committed first"))

// CheckLatest returns a Stale error if the base is no longer the table's latest snapshot. A participant calls it after
// slow work, and returns the error, so that no more work is spent on an attempt that must lose.
func (a *Attempt) CheckLatest(ctx context.Context) error {
	if err := a.committer.Follow(ctx); err != nil {
		return err
	}
	if a.committer.state != a.Base {
		return errOvertaken
	}
	return nil
}

// Observer keeps derived data in step with a table, whoever commits. Examples are the cache of rows on the local disk,
// and the table's Iceberg metadata.
type Observer interface {
	// Loaded reports a state that another writer has committed. It is not called for the state that Open loads. If
	// Loaded fails, the Committer stays at its old state.
	Loaded(ctx context.Context, state *paimon.State) error
	// Committed reports a state that this writer has committed, after all participants have applied it.
	Committed(ctx context.Context, state *paimon.State) error
	// OrphansRemoved warns that some writer has begun an orphan removal. That removal could delete any file that has
	// been written but not yet committed, so the observer must not commit such a file.
	OrphansRemoved()
}

type noObserver struct{}

func (noObserver) Loaded(context.Context, *paimon.State) error    { return nil }
func (noObserver) Committed(context.Context, *paimon.State) error { return nil }
func (noObserver) OrphansRemoved()                                {}
