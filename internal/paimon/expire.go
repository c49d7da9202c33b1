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

// Retention says which snapshots to keep: at least Min, at most Max, and between those any that was the newest within
// the last Time. A tag keeps its files, and a consumer keeps the snapshots that it has yet to read.
type Retention struct {
	Min, Max int64
	Time     time.Duration
	// From, unless it is 0, keeps that snapshot and all later ones.
	From int64
	// Overtaken lets a writer that is no longer the last expire what lies below its own snapshot.
	Overtaken bool
}

// Expire removes old snapshots and the files that only they need, and returns how many snapshots went. It does nothing
// unless head is the newest, so a writer that has been overtaken deletes nothing.
//
// Snapshots go first, oldest first, so that a crash leaves every remaining one readable.
func (t *Table) Expire(ctx context.Context, head *Snapshot, keep Retention, now time.Time) (int, error) {
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || head == nil || int64(len(ids)) <= keep.Min || (ids[len(ids)-1] != head.ID && !keep.Overtaken) {
		return 0, err
	}
	keep.From = min(head.ID, cmp.Or(keep.From, head.ID))
	chain, below, err := t.findExpired(ctx, ids, keep, now)
	if err != nil || len(chain) == 0 || len(chain)+len(below) == 1 {
		return 0, err
	}
	expired := chain[:len(chain)-1]
	oldest := chain[len(chain)-1]
	unused, err := t.findUnused(ctx, expired, oldest)
	if err != nil {
		if stands, _ := t.Stands(ctx, oldest); !stands && errors.Is(err, fs.ErrNotExist) {
			return 0, nil // Another process is ahead at the same work.
		}
		return 0, err
	}
	// A second look, since the first listing of the consumers may have been short.
	if unread, err := t.oldestUnread(ctx, now); err != nil || unread < oldest.ID {
		return 0, err
	}
	removed := ids[:len(below)+len(expired)]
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

// findExpired returns the snapshots to remove, followed by the oldest that stays. Each of those is the parent of the next.
//
// It also returns the ids below a break in that chain. Most are strays: what writers have left who woke after their
// snapshot's name had expired. Their manifests may name live files, so only their own files are removed. A damaged or
// unlisted snapshot makes a break too, so what lies below one goes no sooner than the retention allows.
func (t *Table) findExpired(ctx context.Context, ids []int64, keep Retention, now time.Time) (chain []*Snapshot, below []int64, err error) {
	unread, err := t.oldestUnread(ctx, now)
	if err != nil {
		return nil, nil, err
	}
	// linked is the unbroken chain that ends in the snapshot last read.
	var linked []*Snapshot
	for i, id := range ids {
		s, err := t.PollSnapshot(ctx, id)
		if errors.Is(err, ErrDamaged) {
			continue
		} else if s == nil {
			return nil, nil, err // Another process is ahead at the same work.
		}
		if len(linked) > 0 && !s.follows(linked[len(linked)-1]) {
			// No child vouches for the last one, which may be a stray.
			chain = chain[:min(len(chain), max(0, len(linked)-1))]
			linked = nil
		}
		linked = append(linked, s)
		// Keeping s as the oldest would leave this many.
		left := int64(len(ids) - i)
		young := now.Sub(time.UnixMilli(s.TimeMillis)) < keep.Time
		switch {
		case left < keep.Min, id > min(unread, keep.From):
			return chain, below, nil
		case !young, left >= keep.Max:
			chain = linked
			below = ids[:i+1-len(linked)]
		case !s.isAhead(now):
			return chain, below, nil
		}
		// A time in the future comes from a wrong clock. The snapshot is at least as old as the next one, which decides.
	}
	return chain, below, nil
}

// follows reports whether s is the child of a snapshot, as far as it tells.
func (s *Snapshot) follows(parent *Snapshot) bool {
	return s.ID == parent.ID+1 && (s.Parent() == "" || s.Parent() == parent.UUID)
}

type pathSet map[string]bool

// findUnused returns the files that the expired snapshots need and neither oldest nor a tag does.
func (t *Table) findUnused(ctx context.Context, expired []*Snapshot, oldest *Snapshot) (pathSet, error) {
	unused := pathSet{}
	used := pathSet{}
	for i, s := range expired {
		_, err := t.addMetadata(ctx, unused, s)
		err = errors.Join(err, t.addFiles(ctx, unused, s.changelogList(), kindAdd))
		if i > 0 {
			err = errors.Join(err, t.addFiles(ctx, unused, s.deltaList(), kindDelete))
		}
		// What cannot be read here is only deleted later, with the orphans. Another expiry may have been first.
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
	if err := t.addTagged(ctx, used); err != nil {
		return nil, err
	}
	maps.DeleteFunc(unused, func(name string, _ bool) bool { return used[name] })
	return unused, nil
}

// addFiles adds the files that a list's manifests add, or those that they remove for good.
func (t *Table) addFiles(ctx context.Context, paths pathSet, list listReference, kind int32) error {
	manifests, err := t.readLists(ctx, list)
	if err != nil {
		return err
	}
	entries, err := t.readManifests(ctx, manifests)
	for i := range entries {
		e := &entries[i]
		// A file that is both removed and added has only changed level.
		if err := t.markFile(paths, e.bucketID(), &e.File, e.Kind == kind); err != nil {
			return err
		}
	}
	return err
}

// markFile adds a data file and those that lie beside it, or takes them out.
func (t *Table) markFile(paths pathSet, id BucketID, f *DataFile, present bool) error {
	folder, err := t.BucketFolder(id)
	for _, name := range append([]string{f.Name}, f.ExtraFiles...) {
		paths[t.path(folder, name)] = present
		if !present {
			delete(paths, t.path(folder, name))
		}
	}
	return err
}

// addMetadata adds all that a snapshot names but its data files, and returns its manifests.
func (t *Table) addMetadata(ctx context.Context, paths pathSet, s *Snapshot) ([]manifestFile, error) {
	names := []string{s.BaseManifestList, s.DeltaManifestList, s.ChangelogManifestList}
	manifests, err := t.readLists(ctx, s.baseList(), s.deltaList(), s.changelogList())
	if err != nil {
		return nil, err
	}
	if s.Outbox() != "" {
		paths[t.path(outboxFolder, s.Outbox())] = true
	}
	for _, m := range manifests {
		names = append(names, m.Name)
	}
	for _, name := range append(names, s.IndexManifest, s.Properties[renumberingProperty]) {
		if name != "" {
			paths[t.path("manifest", name)] = true
		}
	}
	indexes, err := t.readIndexManifest(ctx, s)
	for _, index := range indexes {
		paths[t.path("index", index.Name)] = true
	}
	return manifests, err
}

// addTagged adds all that the tags name. It lists them twice, since nothing else would show that a listing is short.
func (t *Table) addTagged(ctx context.Context, paths pathSet) error {
	tagged := map[string]*Snapshot{}
	for range 2 {
		tags, err := t.Tags(ctx)
		if err != nil {
			return err
		}
		for _, tag := range tags {
			tagged[tag.DeltaManifestList] = tag.Snapshot
		}
	}
	for _, list := range slices.Sorted(maps.Keys(tagged)) {
		s := tagged[list]
		s.ChangelogManifestList = "" // A tag does not keep its snapshot's changelog.
		state, err := t.Load(ctx, s)
		if err != nil {
			return err
		}
		if _, err := t.addMetadata(ctx, paths, s); err != nil {
			return err
		}
		for id, b := range state.buckets {
			for _, f := range b.Files {
				if err := t.markFile(paths, id, f, true); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
