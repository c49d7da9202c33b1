package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"merger/internal/paimon"
	"merger/internal/source"
)

// Checkpoint says what a commit records in the table's Progress, the bookkeeping that each snapshot stores. The
// commit's files come from its participants (see Participant).
//
// The zero Checkpoint suits an SQL statement that takes effect each time it is run.
type Checkpoint struct {
	// Positions holds, by source name, the new read position of each Kafka partition or file that has been read
	// further. The writer must have claimed the source with Committer.Claim. It is not nil in a job's commit.
	Positions map[string][]source.Position
	// Statement identifies an SQL statement that must take effect only once, however often it is run. It is recorded
	// even if no row changes.
	Statement string
	// Edits is set if the Statement changes or removes stored rows.
	Edits bool
	// Empties is set if the commit removes or replaces all of the table's rows, which empties its durable states too.
	Empties bool
	// Replay numbers a replay: a commit that applies dead letters, which are bad records that were stored for later.
	// Unless the number is Progress.Replays + 1, another replay may have applied the same dead letters, and the commit
	// fails with ErrChanged.
	Replay int64
	// Round numbers a commit from the Go API.
	Round Round
	// Expires is set if the commit removes expired rows or partitions.
	Expires bool
	// Adopts names another table, whose rows the commit copies. This table must have no rows and no positions yet.
	Adopts string
	// Maintains is set if the commit does not count as an edit of the table's rows, as for a claim or a new index.
	Maintains bool
	// CostlyToRepeat is set if most of the commit's work is wasted when another writer commits first. While another job
	// is writing the table, such a commit starts by acquiring the lease, which asks other writers to wait.
	CostlyToRepeat bool
}

// Round numbers the commits of a program, so that a commit that the program repeats takes effect only once.
type Round struct {
	// Writer is the program's name for itself, or "" if the commit has no round.
	Writer string
	// Number rises with each of the program's commits.
	Number int64
}

// Has reports whether the table has already committed a checkpoint's statement or round.
func (p Progress) Has(checkpoint Checkpoint) bool {
	lastRound, known := p.Rounds[checkpoint.Round.Writer]
	return slices.Contains(p.Statements, checkpoint.Statement) || (known && checkpoint.Round.Number <= lastRound)
}

// beginAttempt checks that the checkpoint may follow the current state, and returns an attempt without files.
func (c *Committer) beginAttempt(ctx context.Context, checkpoint Checkpoint) (*Attempt, error) {
	if checkpoint.Replay != 0 && checkpoint.Replay != c.progress.Replays+1 {
		return nil, ErrChanged
	}
	if checkpoint.Adopts != "" && len(c.progress.Sources)+len(c.state.Buckets()) > 0 {
		return nil, fmt.Errorf("another process has written %s meanwhile; DROP it, and adopt again", c.table.Location())
	}
	if checkpoint.Statement != "" {
		if slices.Contains(c.progress.Lost, checkpoint.Statement) {
			return nil, errors.New("another engine has expired the snapshots that say whether an earlier run has " +
				"carried out this statement; take the statement out of the job")
		}
		if err := c.register(ctx, checkpoint.Statement); err != nil {
			return nil, err
		}
	}
	progress, err := c.progress.after(checkpoint, c.token)
	if err != nil {
		return nil, err
	}
	commit := paimon.Commit{Kind: paimon.Append, User: "merger-" + c.token}
	if checkpoint.Round.Writer != "" {
		commit.User = checkpoint.Round.Writer
		commit.Identifier = &checkpoint.Round.Number
	}
	return &Attempt{Base: c.state, Progress: progress, Commit: commit, committer: c}, nil
}

// after returns what the progress will be once a checkpoint is committed. The token identifies the committing run of a
// job, whose buckets are the ones that get the new positions.
func (p Progress) after(checkpoint Checkpoint, token string) (Progress, error) {
	next := p.clone()
	switch {
	case checkpoint.Statement != "":
		next.Statements = append(next.Statements, checkpoint.Statement)
	case checkpoint.Expires:
		next.Expiries++
	case checkpoint.Adopts != "":
		next.Adopted = checkpoint.Adopts
	case checkpoint.Replay != 0:
		next.Replays++
	}
	if checkpoint.Round.Writer != "" {
		next.Rounds = map[string]int64{}
		maps.Copy(next.Rounds, p.Rounds)
		next.Rounds[checkpoint.Round.Writer] = checkpoint.Round.Number
	}
	for name, moved := range checkpoint.Positions {
		advanced, err := next.Sources[name].advance(token, moved)
		if err != nil {
			return next, err
		}
		next.Sources[name] = advanced
	}
	return next, nil
}

// needsSnapshot reports whether a prepared attempt is worth publishing.
func (checkpoint Checkpoint) needsSnapshot(attempt *Attempt) bool {
	if attempt.Required || checkpoint.Statement != "" || len(checkpoint.Positions) > 0 {
		return true
	}
	// A replay that adds or removes a dead letter has set Required. In any other replay, all dead letters have failed
	// again.
	return attempt.ChangesTable && checkpoint.Replay == 0
}

// countsAsEdit reports whether a prepared attempt changes rows in a way that reading the table's sources again would
// not reproduce, as an UPDATE does.
func (checkpoint Checkpoint) countsAsEdit(attempt *Attempt) bool {
	if checkpoint.Maintains || attempt.Commit.Kind == paimon.Compact {
		return false
	}
	if checkpoint.Statement != "" {
		return checkpoint.Edits && attempt.ChangesTable
	}
	// A job's commit may move no position, as when a query runs for the first time.
	return checkpoint.Positions == nil && checkpoint.Replay == 0 && !checkpoint.Expires && checkpoint.Adopts == ""
}
