package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"

	"merger/internal/paimon"
)

// A run is one start of a job. It claims a source by committing its id, the owner token, to the table. Only the owner
// of a source can advance the source's positions, which say how far the table has read.

// The texts of these errors are parts of longer messages.
var (
	// ErrFenced means that a newer run has claimed this run's sources. This run must stop.
	ErrFenced = errors.New("a newer run has taken over")
	// ErrAltered means that the table has a newer definition than the writer. The table must be opened again.
	ErrAltered = errors.New("start again")
	// ErrInDoubt means that a commit may or may not have been published. The commit's files must not be deleted.
	ErrInDoubt = errors.New("cannot tell whether")
	// ErrReplaced means that the table's history no longer includes the snapshots that the writer has seen.
	ErrReplaced = errors.New("was rolled back or replaced meanwhile")
	// ErrChanged means that two replays of dead letters (stored bad records) have raced, and the other one has
	// committed under the same Checkpoint.Replay number. The caller must read the dead letters again.
	ErrChanged = errors.New("the table changed meanwhile")
	// ErrMoved means that an older run has advanced the positions between a lazy Claim, which commits nothing, and the
	// later commit of its token. The token has been committed, but the records that this run has read so far must be
	// dropped. Call Claim again, and read from the new positions.
	ErrMoved = errors.New("an older run has read further meanwhile")
	// ErrUneven means that some work needs all buckets to have read equally far, and they have not. The buckets differ
	// after an instance group has run: several processes of one job, each of which commits its own buckets.
	ErrUneven = errors.New("an instance group has left the table's buckets at different positions; stop all " +
		"instances, and bring the buckets to the same positions with one merger run --until-caught-up")
)

// FencedError is ErrFenced with its details.
type FencedError struct {
	// Source is the name of the source that this run has lost.
	Source string
	// Location is the location of the table.
	Location string
	// By is the owner token of the newer run.
	By string
}

func (e *FencedError) Error() string {
	return fmt.Sprintf("%v the source %s of %s; this run has committed nothing since, and need not be restarted",
		ErrFenced, e.Source, e.Location)
}

func (*FencedError) Unwrap() error { return ErrFenced }

// Altered returns ErrAltered for a table.
func Altered(table *paimon.Table) error {
	return fmt.Errorf("the definition of %s was changed meanwhile; %w", table.Location(), ErrAltered)
}

func replaced(table *paimon.Table) error {
	return fmt.Errorf("%s %w; start again, and a job goes on from the positions that the table has now",
		table.Location(), ErrReplaced)
}

func gone(table *paimon.Table) error {
	return fmt.Errorf("%s %w, or has been renamed or dropped; if it has a new name, give the job that name",
		table.Location(), ErrReplaced)
}

// Stale marks an error of Participant.Prepare that might go away if Prepare is repeated on a newer snapshot. If the
// table has a newer snapshot, Commit tries again. Otherwise Commit returns the error.
//
// An error that wraps fs.ErrNotExist needs no mark, since another writer may have expired the file.
func Stale(err error) error { return staleError{err} }

type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func isStale(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.As(err, new(staleError))
}
