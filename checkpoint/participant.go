package checkpoint

import (
	"context"
	"errors"

	"merger/internal/paimon"
)

// Participant adds files or facts to one commit. Examples are the new rows, and the outbox of dead letters.
//
// Commit calls Prepare once for each attempt. It then calls either Applied or Abort.
type Participant interface {
	// Prepare writes the participant's files for attempt.Base, and adds them to the attempt. After a lost race, Prepare
	// is called again with a newer base, and may reuse the files that still fit.
	Prepare(ctx context.Context, attempt *Attempt) error
	// Applied reports that the last attempt has been published as the snapshot.
	Applied(ctx context.Context, snapshot *paimon.Snapshot) error
	// Abort releases all that has been prepared, which may be nothing. If the outcome is Lost, Abort may delete the
	// participant's files. If the outcome is Unknown, it must keep them.
	//
	// Abort is also called between two attempts, if orphan removal may have deleted the files. The next Prepare must
	// then start afresh.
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
	// Base is the state that the new snapshot would follow.
	Base *paimon.State
	// Progress is what the new snapshot will hold. It starts as the base's progress, advanced by the checkpoint.
	Progress Progress
	// Commit lists the files that the new snapshot adds and removes. Its Kind starts as paimon.Append.
	Commit paimon.Commit
	// ChangesTable is set by a participant that has events or files to commit.
	ChangesTable bool
	// Required is set by a participant that needs a snapshot, even if no row and no position changes.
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

// Observer keeps something in step with a table, whoever commits. Examples are local state and Iceberg metadata.
type Observer interface {
	// Loaded reports a state that another writer has committed. It is not called for the state that Open loads. If
	// Loaded fails, the Committer stays at its old state.
	Loaded(ctx context.Context, state *paimon.State) error
	// Committed reports a state that this writer has committed, after all participants have applied it.
	Committed(ctx context.Context, state *paimon.State) error
	// OrphansRemoved reports that every file which no snapshot names yet may be deleted at any moment.
	OrphansRemoved()
}

type noObserver struct{}

func (noObserver) Loaded(context.Context, *paimon.State) error    { return nil }
func (noObserver) Committed(context.Context, *paimon.State) error { return nil }
func (noObserver) OrphansRemoved()                                {}
