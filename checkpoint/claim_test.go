package checkpoint

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"merger/internal/source"
)

// startLazyJob opens the table, and begins a lazy claim of the source "orders".
func (l *lake) startLazyJob(run Run) *Committer {
	l.t.Helper()
	job := l.open(run)
	must(l.t, job.Claim(l.t.Context(), Claim{Resolve: resumeOrders, Lazy: true}))
	return job
}

func TestALazyClaimCommitsOnlyBeforeTheFirstCheckpoint(t *testing.T) {
	l := newLake(t)
	older := l.startJob()

	newer := l.startLazyJob(Run{})
	must(t, newer.Refresh(t.Context()))
	l.expectSnapshots(1)

	must(t, newer.Commit(t.Context(), readTo(10)))
	l.expectSnapshots(3)
	expectError(t, older.Commit(t.Context(), readTo(10)), ErrFenced)
}

func TestALazyClaimIsCommittedAtOnceIfARestartCouldNotRepeatIt(t *testing.T) {
	partition := func(number int32, offset int64) source.Position {
		return source.Position{Stream: source.Stream{Topic: "orders", Partition: number}, Offset: offset}
	}
	atFive := []source.Position{partition(0, 5)}
	file := source.Position{Stream: source.Stream{Path: "/orders.json"}, Offset: 5}
	for _, c := range []struct {
		name             string
		stored, resolved []source.Position
		wantCommitted    bool
	}{
		{"the same positions", atFive, atFive, false},
		{"a new partition", atFive, []source.Position{partition(0, 5), partition(1, 0)}, false},
		{"a new source", nil, atFive, true},
		{"a changed position", atFive, []source.Position{partition(0, 8)}, true},
		{"a first topic after files", []source.Position{file}, []source.Position{file, partition(0, 8)}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLake(t)
			claim := func(positions []source.Position, lazy bool) *Committer {
				job := l.open(Run{})
				resolve := func(Progress) (map[string][]source.Position, error) {
					return map[string][]source.Position{"orders": positions}, nil
				}
				must(t, job.Claim(t.Context(), Claim{Resolve: resolve, Lazy: lazy}))
				return job
			}
			if c.stored != nil {
				claim(c.stored, false)
			}

			job := claim(c.resolved, true)

			if job.HasClaimed() != c.wantCommitted {
				t.Errorf("HasClaimed is %t", job.HasClaimed())
			}
			must(t, job.CompleteClaim(t.Context()))
			read := l.progress().Sources["orders"]
			if read.Owner != job.Token() || len(read.Positions) != len(c.resolved) {
				t.Errorf("the completed claim has left %+v", read)
			}
		})
	}
}

func TestAnOlderRunThatClaimsLateDoesNotFenceANewerRun(t *testing.T) {
	l := newLake(t)
	l.startJob()
	older := l.startLazyJob(Run{})
	newer := l.startLazyJob(Run{})
	must(t, newer.CompleteClaim(t.Context()))

	expectError(t, older.Refresh(t.Context()), ErrFenced)
	expectError(t, older.Commit(t.Context(), readTo(5)), ErrFenced)
	must(t, newer.Commit(t.Context(), readTo(10)))
}

func TestAnOlderRunThatReopensTheTableIsStillOlder(t *testing.T) {
	l := newLake(t)
	l.startJob()
	older := l.startLazyJob(Run{})
	l.startJob()

	reopened := l.open(Run{Token: older.Token()})

	expectError(t, reopened.Claim(t.Context(), Claim{Resolve: resumeOrders}), ErrFenced)
}

func TestANewerRunTakesOverFromAnOlderRunThatHasClaimedFirst(t *testing.T) {
	l := newLake(t)
	l.startJob()
	older := l.startLazyJob(Run{})
	newer := l.startLazyJob(Run{})
	must(t, older.CompleteClaim(t.Context()))

	must(t, newer.Commit(t.Context(), readTo(10)))

	expectError(t, older.Commit(t.Context(), readTo(5)), ErrFenced)
}

func TestALazyClaimReportsThatAnOlderRunHasReadFurther(t *testing.T) {
	l := newLake(t)
	older := l.startJob()
	newer := l.startLazyJob(Run{})
	must(t, older.Commit(t.Context(), readTo(5)))
	must(t, newer.Refresh(t.Context()))

	// The newer run has read the offsets 0 to 10, of which the table already has 0 to 5.
	rows := &fakeParticipant{}
	expectError(t, newer.Commit(t.Context(), readTo(10), rows), ErrMoved)
	expectError(t, newer.Commit(t.Context(), readTo(10), rows), ErrMoved)
	rows.expect(t)
	l.expectOffsets(5, 5)

	// The claim stands, so the positions cannot move again while the newer run reads from offset 5.
	expectError(t, older.Commit(t.Context(), readTo(7)), ErrFenced)
	must(t, newer.Claim(t.Context(), Claim{Resolve: resumeOrders, Lazy: true}))
	must(t, newer.Commit(t.Context(), readTo(10)))
	l.expectOffsets(10, 10)
	l.expectSnapshots(4)
}

func TestAResetFencesARunThatHasNotClaimedYet(t *testing.T) {
	l := newLake(t)
	l.startJob()
	job := l.startLazyJob(Run{})

	toFifty := func([]source.Position) ([]source.Position, error) { return ordersAt(50)["orders"], nil }
	_, err := l.open(Run{}).Reset(t.Context(), "orders", toFifty)
	must(t, err)

	expectError(t, job.Commit(t.Context(), readTo(60)), ErrFenced)
	l.expectOffsets(50, 50)
}

func TestANewStartWinsEvenIfItsClockIsBehind(t *testing.T) {
	l := newLake(t)
	older := l.startJob()

	l.clock.Sleep(-time.Hour)
	l.startJob()

	expectError(t, older.Refresh(t.Context()), ErrFenced)
}

func TestATokenOfAnEarlierReleaseCountsAsOldest(t *testing.T) {
	token := newToken("group/instance/", time.Unix(1, 0), Progress{})
	random := "ffffffff" + uuid.NewString()[8:]
	if startedLater(random, token) || !startedLater(token, random) {
		t.Errorf("%s is not later than %s", token, random)
	}
}

func TestEachInstanceMovesAndLosesOnlyItsOwnBuckets(t *testing.T) {
	l := newLake(t)
	startInstance := func(bucket int32) *Committer {
		instance := l.open(Run{Buckets: []int32{bucket}})
		must(t, instance.Claim(t.Context(), Claim{Resolve: resumeOrders}))
		return instance
	}
	first := startInstance(0)
	second := startInstance(1)
	must(t, first.Commit(t.Context(), readTo(10)))
	must(t, second.Commit(t.Context(), readTo(4)))
	l.expectOffsets(10, 4)

	startInstance(1)
	expectError(t, second.Commit(t.Context(), readTo(5)), ErrFenced)
	must(t, first.Commit(t.Context(), readTo(11)))

	// A single job reads from the lowest position, and the bucket that is ahead stays where it is.
	must(t, l.startJob().Commit(t.Context(), readTo(7)))
	l.expectOffsets(11, 7)
}

func TestARenamedSourceIsRefused(t *testing.T) {
	l := newLake(t)
	l.startJob()
	renamed := func(Progress) (map[string][]source.Position, error) {
		return map[string][]source.Position{"purchases": ordersAt(0)["orders"]}, nil
	}

	if err := l.open(Run{}).Claim(t.Context(), Claim{Resolve: renamed}); err == nil {
		t.Error("the same topic would be read twice")
	}
	l.expectSnapshots(1)
}
