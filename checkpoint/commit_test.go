package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"merger/internal/paimon"
)

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func TestAWonCommitPublishesPositionsAndIsApplied(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	rows := &fakeParticipant{}
	outbox := &fakeParticipant{}

	must(t, job.Commit(t.Context(), readTo(10), rows, outbox))

	rows.expect(t, "prepare 2", "applied 2")
	outbox.expect(t, "prepare 2", "applied 2")
	l.expectOffsets(10, 10)
}

func TestALostRaceIsPreparedAgainOnTheWinnersSnapshot(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	l.log.beforeCommit = []func(){l.runStatement}
	rows := &fakeParticipant{}

	must(t, job.Commit(t.Context(), readTo(10), rows))

	rows.expect(t, "prepare 2", "prepare 3", "applied 3")
	l.expectOffsets(10, 10)
	if edits := l.progress().Edits; edits != 1 {
		t.Errorf("the winner's edit is counted %d times", edits)
	}
}

func TestALostReplyKeepsTheFilesAndARestartGoesOnExactly(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	l.log.lostReply = errors.New("the connection was reset")
	rows := &fakeParticipant{}

	expectError(t, job.Commit(t.Context(), readTo(10), rows), ErrInDoubt)

	rows.expect(t, "prepare 2", "keep files")
	l.startJob()
	l.expectOffsets(10, 10)
}

func TestAFencedRunCommitsNothing(t *testing.T) {
	l := newLake(t)
	older := l.startJob()
	newer := l.startJob()
	rows := &fakeParticipant{}

	err := older.Commit(t.Context(), readTo(10), rows)

	if fenced, is := errors.AsType[*FencedError](err); !is || fenced.By != newer.Token() {
		t.Errorf("got %v, want to be fenced by %s", err, newer.Token())
	}
	rows.expect(t, "prepare 2", "delete files")
	l.expectOffsets(0, 0)
}

func TestFilesFromBeforeAnOrphanRemovalAreWrittenAgain(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	announce := PrepareFunc(func(_ context.Context, attempt *Attempt) error {
		attempt.Progress.OrphanRemovals++
		attempt.Required = true
		return nil
	})
	l.log.beforeCommit = []func(){func() {
		must(t, l.open(Run{}).Commit(t.Context(), Checkpoint{Maintains: true}, announce))
	}}
	rows := &fakeParticipant{}

	must(t, job.Commit(t.Context(), readTo(10), rows))

	rows.expect(t, "prepare 2", "delete files", "prepare 3", "applied 3")
}

func TestARollbackStopsEveryOtherWriter(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	rollBack := PrepareFunc(func(_ context.Context, attempt *Attempt) error {
		attempt.Progress = attempt.Progress.RolledBackTo(attempt.Progress, "another epoch")
		attempt.Required = true
		return nil
	})
	must(t, l.open(Run{}).Commit(t.Context(), Checkpoint{Maintains: true}, rollBack))

	expectError(t, job.Commit(t.Context(), readTo(10), &fakeParticipant{}), ErrReplaced)
}

func TestAFailureToPrepareIsRetriedOnlyIfANewerSnapshotMayHelp(t *testing.T) {
	diskFull := errors.New("the disk is full")
	for _, c := range []struct {
		name        string
		failure     error
		tableMoved  bool
		wantRetried bool
	}{
		{"a file has expired", fs.ErrNotExist, true, true},
		{"a file of the latest snapshot is missing", fs.ErrNotExist, false, false},
		{"a stale error, and a newer snapshot", Stale(diskFull), true, true},
		{"a stale error, and no newer snapshot", Stale(diskFull), false, false},
		{"any other error", diskFull, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLake(t)
			job := l.startJob()
			if c.tableMoved {
				l.runStatement()
			}
			rows := &fakeParticipant{failures: []error{c.failure}}

			err := job.Commit(t.Context(), readTo(10), rows)

			if c.wantRetried {
				must(t, err)
				rows.expect(t, "prepare 2", "prepare 3", "applied 3")
				return
			}
			expectError(t, err, c.failure)
			rows.expect(t, "prepare 2", "delete files")
		})
	}
}

func TestAParticipantMayCommitWhileItPrepares(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	compacted := false
	compactFirst := PrepareFunc(func(ctx context.Context, _ *Attempt) error {
		if compacted {
			return nil
		}
		compacted = true
		return job.Commit(ctx, Checkpoint{Maintains: true}, &fakeParticipant{})
	})
	rows := &fakeParticipant{}

	must(t, job.Commit(t.Context(), readTo(10), compactFirst, rows))

	rows.expect(t, "prepare 3", "applied 3")
}

func TestACheckpointThatTheTableHasIsNotTakenAgain(t *testing.T) {
	for name, checkpoint := range map[string]Checkpoint{
		"a statement of a job file": {Statement: "insert 1"},
		"a round of the Go API":     {Round: Round{Writer: "labeller", Number: 7}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			first := l.open(Run{})
			second := l.open(Run{})
			must(t, first.Commit(t.Context(), checkpoint, &fakeParticipant{}))
			rows := &fakeParticipant{}

			must(t, second.Commit(t.Context(), checkpoint, rows))

			rows.expect(t, "prepare 1", "delete files")
			l.expectSnapshots(1)
		})
	}
}

func TestOfTwoReplaysWithOneNumberOnlyTheFirstCommits(t *testing.T) {
	l := newLake(t)
	first := l.open(Run{})
	second := l.open(Run{})
	removeDeadLetters := PrepareFunc(func(_ context.Context, attempt *Attempt) error {
		attempt.Required = true
		return nil
	})

	must(t, first.Commit(t.Context(), Checkpoint{Replay: 1}, removeDeadLetters))
	expectError(t, second.Commit(t.Context(), Checkpoint{Replay: 1}, removeDeadLetters), ErrChanged)
}

func TestWhatIsPublishedAndWhatCountsAsAnEdit(t *testing.T) {
	for _, c := range []struct {
		name          string
		checkpoint    Checkpoint
		attempt       Attempt
		wantPublished bool
		wantEdit      bool
	}{
		{name: "a statement that changes nothing"},
		{name: "a statement", attempt: Attempt{ChangesTable: true}, wantPublished: true, wantEdit: true},
		{name: "positions without rows", checkpoint: readTo(1), wantPublished: true},
		{
			name: "a job file's DELETE of no row", checkpoint: Checkpoint{Statement: "s", Edits: true},
			wantPublished: true,
		},
		{
			name: "a job file's DELETE", checkpoint: Checkpoint{Statement: "s", Edits: true},
			attempt: Attempt{ChangesTable: true}, wantPublished: true, wantEdit: true,
		},
		{
			name: "a job file's INSERT", checkpoint: Checkpoint{Statement: "s"},
			attempt: Attempt{ChangesTable: true}, wantPublished: true,
		},
		{
			name: "row expiry", checkpoint: Checkpoint{Expires: true},
			attempt: Attempt{ChangesTable: true}, wantPublished: true,
		},
		{
			name:    "a compaction",
			attempt: Attempt{ChangesTable: true, Commit: paimon.Commit{Kind: paimon.Compact}}, wantPublished: true,
		},
		{name: "a replay that fails again", checkpoint: Checkpoint{Replay: 1}, attempt: Attempt{ChangesTable: true}},
	} {
		published := c.checkpoint.needsSnapshot(&c.attempt)
		edit := published && c.checkpoint.countsAsEdit(&c.attempt)
		if published != c.wantPublished || edit != c.wantEdit {
			t.Errorf("%s: published is %t, and counted as an edit is %t", c.name, published, edit)
		}
	}
}

func TestAWriterThatLosesTwiceHoldsTheLeaseUntilItHasWon(t *testing.T) {
	l := newLake(t)
	slow := l.open(Run{})
	leaseHolder := func() string {
		text, err := l.table.ReadOwnFile(t.Context(), leaseFile)
		must(t, err)
		holder, _, _ := strings.Cut(text, " ")
		return holder
	}
	var holders []string
	look := func() { holders = append(holders, leaseHolder()) }
	lookAndOvertake := func() {
		look()
		l.runStatement()
	}
	l.log.beforeCommit = []func(){lookAndOvertake, lookAndOvertake, look}

	must(t, slow.Commit(t.Context(), Checkpoint{}, &fakeParticipant{}))

	look()
	if got, want := strings.Join(holders, ","), ",,"+slow.Token()+","; got != want {
		t.Errorf("at the three attempts and afterwards, the holders are %q, want %q", got, want)
	}
}

func TestTheLeaseOfACrashedWriterExpires(t *testing.T) {
	l := newLake(t)
	job := l.startJob()
	must(t, l.table.WriteOwnFile(t.Context(), leaseFile, "crashed-writer 3000"))
	began := l.clock.Now()

	must(t, job.Commit(t.Context(), readTo(10)))

	if waited := l.clock.Now().Sub(began); waited < 3*time.Second || waited > 3*time.Second+2*pollMax {
		t.Errorf("the job has waited %v on its clock for a lease of 3s", waited)
	}
}
