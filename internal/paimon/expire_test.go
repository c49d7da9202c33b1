package paimon

import (
	"os"
	"strings"
	"testing"
	"time"

	"merger/internal/storage"
)

var anHour = Retention{Min: 1, Max: 1000, Time: time.Hour}

// at returns an edit that sets a snapshot's time.
func at(moment time.Time) func(*Snapshot) {
	return func(s *Snapshot) { s.TimeMillis = moment.UnixMilli() }
}

// In each round, the store gives a false answer to a different request of snapshot expiry and orphan removal.
func TestNothingNeededIsDeletedOnAFalseAnswer(t *testing.T) {
	h := newHistory(t, "id")
	h.rewrite(nil)
	h.must(h.CreateTag(t.Context(), Tag{Snapshot: h.state.Snapshot, Name: "keep"}))
	for range 5 {
		h.rewrite(nil)
	}
	h.must(h.SetConsumer(t.Context(), "reader", 3))
	honest := h.Store
	later := time.Now().Add(48 * time.Hour)
	for omitted := range 4 {
		for request := 1; ; request++ {
			liar := &lyingStore{Store: honest, at: request, omitted: omitted}
			h.Store = liar
			_ = h.expire(anHour, later) // It may fail, but must do no harm.
			orphans, _ := h.Orphans(t.Context(), later)
			for _, name := range orphans {
				h.must(liar.Delete(t.Context(), name))
			}
			h.Store = honest
			for _, v := range []Version{{Tag: "keep"}, {ID: 3}, {ID: 4}, {ID: 5}, {ID: 6}} {
				h.expectWhole(v)
			}
			if liar.requests < request {
				h.expectSnapshots("[3 4 5 6]")
			}
			h.must(honest.Walk(t.Context(), ".", func(file storage.Entry) {
				if name, deleted := strings.CutSuffix(file.Name, deletedSuffix); deleted {
					h.must(os.Rename(honest.Location(file.Name), honest.Location(name)))
				}
			}))
			if liar.requests < request {
				break
			}
		}
	}
}

func TestTimeTravelIsNotMisledByAMissingAnswer(t *testing.T) {
	h := newHistory(t, "id")
	start := time.Now().Add(-time.Hour)
	for i := range 5 {
		h.rewrite(at(start.Add(time.Duration(i) * time.Minute)))
	}
	honest := h.Store
	for request := 2; request < 8; request++ {
		h.Store = &lyingStore{Store: honest, at: request}
		s, err := Version{Time: start.Add(90 * time.Second)}.Find(t.Context(), h.Table)
		if err != nil || s.ID != 2 {
			t.Errorf("with a false answer to request %d, got %v, %v; want snapshot 2", request, s, err)
		}
	}
}

func TestASnapshotFromTheFutureExpires(t *testing.T) {
	h := newHistory(t, "id")
	now := time.Now()
	h.rewrite(at(now.Add(-3 * time.Hour)))
	h.rewrite(at(now.AddDate(1, 0, 0)))
	h.rewrite(nil)
	h.rewrite(nil)
	if h.state.Snapshot.isAfter(time.Now()) {
		t.Error("a later snapshot has inherited the wrong time")
	}
	h.must(h.expire(anHour, now.Add(30*time.Minute)))
	h.expectSnapshots("[1 2 3 4]")
	h.must(h.expire(anHour, now.Add(2*time.Hour)))
	h.expectSnapshots("[4]")
	h.expectWhole(Version{})
}

func TestAnUnreadableSnapshotExpiresInItsTurn(t *testing.T) {
	for name, harm := range map[string]func(file string) error{
		"empty":   func(file string) error { return os.Truncate(file, 0) },
		"blank":   func(file string) error { return os.WriteFile(file, []byte("{}"), 0o666) },
		"missing": os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, "id")
			for range 5 {
				h.rewrite(nil)
			}
			h.must(harm(h.local("snapshot", "snapshot-3")))
			h.must(h.expire(anHour, time.Now()))
			h.expectWhole(Version{ID: 1})
			h.must(h.expire(anHour, time.Now().Add(2*time.Hour)))
			h.expectSnapshots("[5]")
			h.expectWhole(Version{})
		})
	}
}

func TestNoOrphansWhileASnapshotLacksAFile(t *testing.T) {
	h := newHistory(t, "id")
	h.rewrite(nil)
	h.must(os.Remove(h.local("manifest", h.state.Snapshot.DeltaManifestList)))
	h.rewrite(nil)
	if orphans, err := h.Orphans(t.Context(), time.Now().Add(time.Hour)); len(orphans) > 0 || err == nil {
		t.Errorf("got the orphans %v, %v", orphans, err)
	}
}

func TestATagsAgeIsTheSameInEveryZone(t *testing.T) {
	written := time.Date(2026, 1, 10, 12, 0, 0, 0, time.UTC)
	earlier := written.Add(-time.Hour)
	for _, c := range []struct {
		tag  storedTag
		want time.Time
	}{
		{storedTag{Created: []int{2026, 1, 10, 21, 0}}, written},
		{storedTag{Created: []int{2026, 1, 10, 4, 0}}, written},
		{storedTag{Created: []int{2026, 1, 1, 12, 0}}, written.AddDate(0, 0, -9)},
		{storedTag{Created: []int{2026, 1, 10, 20, 0}, CreatedMillis: earlier.UnixMilli()}, earlier},
	} {
		if got := c.tag.created(written); !got.Equal(c.want) {
			t.Errorf("%v: got %v, want %v", c.tag.Created, got, c.want)
		}
	}
}
