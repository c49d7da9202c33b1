package sink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/storage"
	"merger/sink/keyless"
	"merger/sink/kind"
)

func TestEveryCommitCarriesTheStatesAlong(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		a := start("a")
		a.run(2)
		name := a.latest().StateManifest()

		b := start("b")
		must(t, b.add())
		must(t, b.Compact(t.Context(), kind.Minor, nil))
		must(t, b.commitEmpty(t.Context()))
		_, err := b.Reset(t.Context(), "b", func(p []source.Position) ([]source.Position, error) { return p, nil })
		must(t, err)

		if got := b.latest().StateManifest(); got != name || name == "" {
			t.Errorf("the manifest %q has become %q", name, got)
		}
		a = start("a")
		a.run(1)
		a.expectState(a.latest(), 3)
		a.expect(4)
	})
}

func TestABatchCanChangeAStateAndNoRow(t *testing.T) {
	j := startJobIn(t, openLocal(t), nil, paimon.PrimaryKeyTable, "a")
	describe := func(_ context.Context, from Derivation) (Derived, error) {
		from.States.Describe("s", []byte("1"))
		return Derived{Events: &lsm.Buffer{}}, nil
	}
	before := j.latest().ID

	must(t, j.Write(t.Context(), Batch{Derive: describe}))
	must(t, j.Write(t.Context(), Batch{Derive: describe}))

	states, err := j.States(t.Context())
	must(t, err)
	if commits := j.latest().ID - before; commits != 1 || string(states.Description("s")) != "1" {
		t.Errorf("after %d commits, the description is %q", commits, states.Description("s"))
	}
}

func TestCompactionsKeepTheRunsFewAndNeedNoSnapshots(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(14)
		if runs := len(j.statesAt(j.latest())["a"].Runs); runs > 5 {
			t.Errorf("the state has %d runs", runs)
		}
		must(t, j.Finish(t.Context()))
		j.expectState(j.latest(), 14)
		j.expectNoStrayFiles()

		must(t, j.Compact(t.Context(), kind.Full, nil))
		if runs := j.statesAt(j.latest())["a"].Runs; len(runs) != 1 || runs[0][0].Entries != 4 {
			t.Errorf("a full compaction has left %+v", runs)
		}
		j.expectState(j.latest(), 14)
	})
}

func TestExpiryKeepsExactlyTheStateFilesThatSnapshotsAndTagsName(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(3)
		tagged := j.latest()
		must(t, j.Table.CreateTag(t.Context(), paimon.Tag{Snapshot: tagged, Name: "three"}))
		for _, kept := range []int64{4, 2, 1} {
			j.run(5)
			must(t, j.Finish(t.Context()))
			j.keepSnapshots(kept)
			j.expectNoStrayFiles()
		}
		j.expectState(tagged, 3)
		j.expectState(j.latest(), 18)
	})
}

// commitForeign commits a snapshot as another engine does, without merger's properties.
func (j *job) commitForeign() {
	base, err := j.Table.LoadLatest(j.t.Context())
	must(j.t, err)
	next, err := j.Table.Prepare(j.t.Context(), base, paimon.Commit{Kind: paimon.Append, User: "spark"})
	must(j.t, err)
	must(j.t, j.Table.PublishSnapshot(j.t.Context(), next.Snapshot))
}

func TestTheStatesSurviveAnotherEnginesSnapshot(t *testing.T) {
	j := startJobIn(t, openLocal(t), nil, paimon.AppendTable, "a")
	j.run(2)
	j.commitForeign()
	must(t, j.Follow(t.Context()))

	j.keepSnapshots(2)

	j.expectState(j.latest(), 2)
	j.run(1)
	j.expectState(j.latest(), 3)
}

func TestARollbackRestoresTheStates(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		empty := j.latest()
		j.run(3)
		target := j.latest()
		j.run(6)
		must(t, j.Finish(t.Context()))

		must(t, Rollback(t.Context(), j.Table, paimon.Version{ID: target.ID}, j.detach()))

		j.expectState(j.latest(), 3)
		must(t, Rollback(t.Context(), j.Table, paimon.Version{ID: empty.ID}, j.detach()))
		j.expectEntries(j.latest(), nil)
		restored := paimon.Version{ID: j.latest().ID - 1}
		must(t, Rollback(t.Context(), j.Table, restored, j.detach()))
		// The snapshots expire one by one, so the target's own files are deleted while the restored ones are in use.
		j = start("a")
		for kept := j.latest().ID; kept > 0; kept-- {
			j.keepSnapshots(kept)
		}
		j.expectNoStrayFiles()
		j.run(1)
		j.expectState(j.latest(), 4)
		j.expect(4)
	})
}

func TestARollbackToATagRepairsALostManifest(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(2)
		must(t, j.Table.CreateTag(t.Context(), paimon.Tag{Snapshot: j.latest(), Name: "two"}))
		j.run(4)
		j.keepSnapshots(1)
		must(t, j.store.Delete(t.Context(), statePath(j.latest().StateManifest())))

		must(t, Rollback(t.Context(), j.Table, paimon.Version{Tag: "two"}, j.detach()))

		j = start("a")
		j.run(1)
		j.expectState(j.latest(), 3)
	})
}

func (j *job) removeOrphans() {
	j.t.Helper()
	orphans, err := j.Table.Orphans(j.t.Context(), time.Now().Add(time.Hour))
	must(j.t, err)
	must(j.t, j.RemoveOrphans(j.t.Context(), orphans))
}

func TestOrphanRemovalKeepsNamedStateFilesAndWritersRedoTheOthers(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(2)
		tagged := j.latest()
		must(t, j.Table.CreateTag(t.Context(), paimon.Tag{Snapshot: tagged, Name: "two"}))
		j.run(2) // This leaves a finished compaction, which is not published yet.
		j.keepSnapshots(1)
		other := start("b")
		must(t, storage.WriteFile(t.Context(), j.store, statePath("run-left-by-a-crash.sst"), []byte("x")))
		j.beforeNextPublish(other.removeOrphans)

		derivations, err := j.remember()

		must(t, err)
		if derivations != 2 {
			t.Errorf("the run that was removed as an orphan was written %d times", derivations)
		}
		j.expectState(j.latest(), 5)
		j.expectState(tagged, 2)
		j.expectNoStrayFiles()
	})
}

func TestTwoJobsKeepTheirOwnStatesWithoutDerivingAgain(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		a := start("a")
		b := start("b")
		for range 5 {
			a.beforeNextPublish(func() { b.run(1) })
			derivations, err := a.remember()
			must(t, err)
			must(t, a.Maintain(t.Context()))
			if derivations != 1 {
				t.Fatalf("a lost race has caused %d derivations", derivations)
			}
		}
		must(t, errors.Join(a.Finish(t.Context()), b.Finish(t.Context())))
		a.expectState(a.latest(), 5)
		b.expectState(b.latest(), 5)
		a.expect(10)
		a.expectNoStrayFiles()
	})
}

func TestATruncationEmptiesTheStatesEvenDuringACommit(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		statement := start("b")
		j.run(4)
		j.beforeNextPublish(func() {
			must(t, statement.truncate())
			states, err := statement.States(t.Context())
			must(t, err)
			if !states.WasEmptied("a") || string(states.Description("a")) != `{"of":"test"}` || states.Size("a") != 0 {
				t.Errorf("the truncation has left %+v", j.statesAt(j.latest()))
			}
		})

		j.run(1)

		j.expectEntries(j.latest(), map[string]string{"count": "1", recordKey(5): "read"})
		if j.statesAt(j.latest())["a"].Emptied {
			t.Error("the state still counts as emptied after a new description")
		}
		j.expectNoStrayFiles()
	})
}

func TestAnOverwriteOfTheWholeTableEmptiesTheStates(t *testing.T) {
	j := startJobIn(t, openLocal(t), nil, paimon.AppendTable, "a")
	j.run(2)

	must(t, j.Draft(t.Context(), checkpoint.Checkpoint{Empties: true}, func(draft *keyless.Draft) error {
		draft.Overwrite(everyBucket, false)
		return nil
	}))

	j.expectEntries(j.latest(), nil)
}

func TestAnUnclearOutcomeKeepsTheStateFiles(t *testing.T) {
	for published, want := range map[bool]int{false: 5, true: 6} {
		forEachStore(t, func(t *testing.T, start func(string) *job) {
			j := start("a")
			j.run(4) // The next commit publishes a compaction too.
			j.store.hook = func(create func() error) error {
				if published {
					must(t, create())
				}
				return errors.New("the reply was lost")
			}
			if _, err := j.remember(); !errors.Is(err, checkpoint.ErrInDoubt) {
				t.Errorf("got %v", err)
			}
			j.states.compactor.Stop(t.Context()) // Close does this.

			j = start("a")
			j.run(1)
			j.expectState(j.latest(), want)
			j.removeOrphans()
			j.expectNoStrayFiles()
		})
	}
}

func TestAFailedOrFencedCommitLeavesNoStateFiles(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(1)
		failure := errors.New("the stage has failed")
		err := j.Write(t.Context(), Batch{Derive: func(ctx context.Context, from Derivation) (Derived, error) {
			w := from.States.NewWriter(ctx, "a")
			return Derived{}, errors.Join(w.Put([]byte("count"), []byte("99")), w.Finish(), failure)
		}})
		if !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
		j.beforeNextPublish(func() { start("a").run(1) })
		if _, err := j.remember(); !errors.Is(err, checkpoint.ErrFenced) {
			t.Errorf("got %v", err)
		}
		j.expectState(j.latest(), 2)
		j.expectNoStrayFiles()
	})
}

func TestAJobDoesNotStartIfAStateFileIsMissingOrShort(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(2)
		ctx := t.Context()
		for _, name := range []string{j.latest().StateManifest(), j.statesAt(j.latest())["a"].Runs[1][0].Name} {
			expectRefusal := func(phrase string) {
				t.Helper()
				restarted, err := Open(ctx, j.Table, j.detach(), Options{})
				must(t, err)
				defer restarted.Close()
				noSources := func(checkpoint.Progress) (map[string][]source.Position, error) { return nil, nil }
				err = restarted.Claim(ctx, checkpoint.Claim{Resolve: noSources})
				if err == nil || !strings.Contains(err.Error(), name+" "+phrase) {
					t.Errorf("got %v, want %q", err, phrase)
				}
			}
			data, err := storage.ReadFile(ctx, j.store, statePath(name))
			must(t, err)
			must(t, j.store.Replace(ctx, statePath(name), data[:len(data)-1]))
			expectRefusal("is damaged")
			must(t, j.store.Delete(ctx, statePath(name)))
			expectRefusal("is missing")
			must(t, storage.WriteFile(ctx, j.store, statePath(name), data))
		}
	})
}

func TestOnlyATableOnS3IsCachedAndTheCacheHoldsOnlyCurrentFiles(t *testing.T) {
	forEachStore(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.run(6)
		must(t, os.RemoveAll(j.cacheFolder))
		j.run(7)
		must(t, j.Finish(t.Context()))

		cached, err := filepath.Glob(filepath.Join(j.cacheFolder, "*", "*"))
		must(t, err)
		files := j.statesAt(j.latest()).Files()
		isOutdated := func(path string) bool { return files[filepath.Base(path)].Name == "" }
		isOnS3 := strings.HasPrefix(j.Table.Location(), "s3://")
		if slices.ContainsFunc(cached, isOutdated) || isOnS3 != (len(cached) > 0) {
			t.Errorf("the cache holds %v, and the manifest names %v", cached, files)
		}
		j.expectState(j.latest(), 13)
	})
}
