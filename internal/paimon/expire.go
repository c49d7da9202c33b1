package paimon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// Each commit to a table creates a snapshot, whose id is one above that of its parent, the previous snapshot. Snapshot
// expiry deletes the oldest snapshots. A tag is a named copy of a snapshot, and a consumer records which snapshot a
// streaming reader needs next.

// Retention says which snapshots snapshot expiry must keep. In addition, the snapshots that a consumer has yet to read
// are kept, and so are the files that a tag needs.
type Retention struct {
	// Min is how many snapshots are always kept.
	Min int64
	// Max is how many snapshots are kept at most, however young they are.
	Max int64
	// Time keeps each snapshot that was the newest at some moment in the past period of this length.
	Time time.Duration
	// From keeps the snapshot with this id and all later snapshots. Zero sets no such limit.
	From int64
	// Overtaken lets Expire delete snapshots that are older than the caller's latest snapshot, even if another writer
	// has committed a newer one.
	Overtaken bool
}

// Expire deletes old snapshots and the files that only they need, and returns how many snapshots it deleted. The head
// is the caller's latest snapshot. If the table has a newer snapshot, Expire does nothing, unless keep.Overtaken is
// set.
//
// Snapshots are deleted oldest first, and before their files. So after a crash, every remaining snapshot is readable.
func (t *Table) Expire(ctx context.Context, head *Snapshot, keep Retention, now time.Time) (int, error) {
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || head == nil || int64(len(ids)) <= keep.Min {
		return 0, err
	}
	if ids[len(ids)-1] != head.ID && !keep.Overtaken {
		return 0, nil
	}
	keep.From = min(head.ID, cmp.Or(keep.From, head.ID))
	chain, strays, err := t.findExpired(ctx, ids, keep, now)
	if err != nil || len(chain) == 0 {
		return 0, err
	}
	expired := chain[:len(chain)-1]
	oldest := chain[len(chain)-1]
	removed := ids[:len(strays)+len(expired)]
	if len(removed) == 0 {
		return 0, nil
	}
	unused, err := t.findUnused(ctx, expired, oldest)
	if err != nil {
		if exists, _ := t.HasSnapshot(ctx, oldest); !exists && errors.Is(err, fs.ErrNotExist) {
			return 0, nil // Another process has already expired these snapshots.
		}
		return 0, err
	}
	// findExpired has read the consumers already. Read them a second time, in case that listing was incomplete.
	unread, err := t.expireConsumers(ctx, now)
	if err != nil || unread < oldest.ID {
		return 0, err
	}
	for _, id := range removed {
		if err := t.DeleteSnapshot(ctx, id); err != nil {
			return 0, err
		}
	}
	if err := t.hint(ctx, earliestHint, oldest.ID); err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if err := t.Store.Delete(ctx, name); err != nil {
			return 0, err
		}
	}
	return len(removed), nil
}

// findExpired decides which snapshots expire. It returns a chain, in which each snapshot is the parent of the next. The
// last snapshot in the chain is the oldest to keep, and all the others expire.
//
// It also returns the ids that precede the chain without being linked to it. Most of these are stray snapshots, created
// by a stalled writer under an id that expiry had already freed. A stray may name files that the table still needs, so
// the caller must delete only the stray's snapshot file.
//
// A snapshot that is damaged, or missing from ids, also breaks the chain. The ids before that break belong to genuine
// snapshots, which must not be deleted early. So ids are returned as strays only if there is a later snapshot before
// which keep allows every snapshot to expire.
func (t *Table) findExpired(
	ctx context.Context, ids []int64, keep Retention, now time.Time,
) (chain []*Snapshot, strays []int64, err error) {
	unread, err := t.expireConsumers(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	// linked is the unbroken chain that ends in the last snapshot read.
	var linked []*Snapshot
	for i, id := range ids {
		s, err := t.PollSnapshot(ctx, id)
		if errors.Is(err, ErrDamaged) {
			continue
		}
		if s == nil {
			return nil, nil, err // If err is nil, another process is expiring the same snapshots.
		}
		if len(linked) > 0 && !s.follows(linked[len(linked)-1]) {
			// No snapshot names the last snapshot in linked as its parent. That last snapshot may be a stray, so it
			// must not become the oldest snapshot that is kept.
			chain = chain[:min(len(chain), len(linked)-1)]
			linked = nil
		}
		linked = append(linked, s)
		// remaining is how many snapshots the table would have if s became the oldest.
		remaining := int64(len(ids) - i)
		isYoung := now.Sub(time.UnixMilli(s.TimeMillis)) < keep.Time
		switch {
		case remaining < keep.Min, id > min(unread, keep.From):
			return chain, strays, nil
		case !isYoung, remaining >= keep.Max:
			chain = linked
			strays = ids[:i+1-len(linked)]
		case s.isAfter(now):
			// A time in the future comes from a wrong clock. The snapshot is at least as old as the next snapshot, so
			// the next snapshot's age decides.
		default:
			return chain, strays, nil
		}
	}
	return chain, strays, nil
}

// follows reports whether s is the child of parent. A snapshot written by another engine, such as Flink or Spark, does
// not name its parent, so only its id is checked.
func (s *Snapshot) follows(parent *Snapshot) bool {
	return s.ID == parent.ID+1 && (s.Parent() == "" || s.Parent() == parent.UUID)
}

// findUnused returns the files that the expired snapshots need, and that neither the oldest kept snapshot nor a tag
// needs.
func (t *Table) findUnused(ctx context.Context, expired []*Snapshot, oldest *Snapshot) (pathSet, error) {
	unused := pathSet{}
	used := pathSet{}
	for i, s := range expired {
		_, metadataErr := t.addMetadata(ctx, unused, s)
		changelogErr := t.addFiles(ctx, unused, s.changelogList(), kindAdd)
		// The last snapshot to need a data file is the parent of the snapshot that removed the file from the table. The
		// parent of expired[0] is gone already, so an earlier expiry has deleted the files that expired[0] removed.
		var removedErr error
		if i > 0 {
			removedErr = t.addFiles(ctx, unused, s.deltaList(), kindDelete)
		}
		// Metadata may be missing because another process is expiring the same snapshots. Any files that are named in
		// missing or damaged metadata are left for orphan removal, a separate sweep for files that no snapshot names.
		err := errors.Join(metadataErr, changelogErr, removedErr)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
	}
	if err := t.addFiles(ctx, unused, oldest.deltaList(), kindDelete); err != nil {
		return nil, err
	}
	if _, err := t.addMetadata(ctx, used, oldest); err != nil {
		return nil, err
	}
	if err := t.addExpiredStateFiles(ctx, unused, used, expired, oldest); err != nil {
		return nil, err
	}
	if err := t.addTagged(ctx, used); err != nil {
		return nil, err
	}
	maps.DeleteFunc(unused, func(name string, _ bool) bool { return used[name] })
	return unused, nil
}
