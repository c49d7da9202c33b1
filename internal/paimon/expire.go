package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Retention says which snapshots to keep: at least Min, at most Max, and between those any that was the newest within
// the last Time. A tag keeps its files, and a consumer keeps the snapshots that it has yet to read.
type Retention struct {
	Min, Max int64
	Time     time.Duration
}

// Expire removes old snapshots and the files that only they need, and returns how many snapshots went.
//
// Snapshots go first, oldest first, so that a crash leaves every remaining one readable.
func (t *Table) Expire(ctx context.Context, keep Retention, now time.Time) (int, error) {
	expired, oldest, err := t.findExpired(ctx, keep, now)
	if err != nil || len(expired) == 0 {
		return 0, err
	}
	unused, err := t.findUnused(ctx, expired, oldest)
	if err != nil {
		if first, _ := t.Snapshot(ctx, expired[0].ID); first == nil && errors.Is(err, fs.ErrNotExist) {
			return 0, nil // Another process is at the same work.
		}
		return 0, err
	}
	for _, s := range expired {
		if err := t.DeleteSnapshot(ctx, s.ID); err != nil {
			return 0, err
		}
	}
	if err := t.hint(ctx, "EARLIEST", oldest.ID); err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if err := t.Store.Delete(ctx, name); err != nil {
			return 0, err
		}
	}
	return len(expired), nil
}

// findExpired returns the snapshots to remove and the one after them.
func (t *Table) findExpired(ctx context.Context, keep Retention, now time.Time) ([]*Snapshot, *Snapshot, error) {
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || int64(len(ids)) <= keep.Min {
		return nil, nil, err
	}
	unread, err := t.oldestUnread(ctx)
	if err != nil {
		return nil, nil, err
	}
	var chain []*Snapshot
	for i, id := range ids {
		s, err := t.Snapshot(ctx, id)
		if s == nil {
			return nil, nil, err
		}
		if i > 0 && id != ids[i-1]+1 {
			// What lies below a gap was left by a writer that woke after its name had expired. It is no part of the
			// table's history, and its manifests may name live files.
			for _, stray := range ids[:i] {
				err = errors.Join(err, t.DeleteSnapshot(ctx, stray))
			}
			return nil, nil, err
		}
		// Keeping s as the oldest would leave this many.
		left := int64(len(ids) - i)
		young := now.Sub(time.UnixMilli(s.TimeMillis)) < keep.Time
		if i > 0 && (left < keep.Min || id > unread || (young && left < keep.Max)) {
			break
		}
		chain = append(chain, s)
	}
	return chain[:len(chain)-1], chain[len(chain)-1], nil
}

// oldestUnread returns the lowest snapshot id that a streaming consumer still needs.
func (t *Table) oldestUnread(ctx context.Context) (int64, error) {
	names, err := t.listPrefixed(ctx, "consumer")
	oldest := int64(math.MaxInt64)
	for _, name := range names {
		data, err := t.read(ctx, name)
		if err != nil {
			return 0, err
		}
		var consumer struct {
			NextSnapshot int64 `json:"nextSnapshot"`
		}
		if err := json.Unmarshal(data, &consumer); err != nil {
			return 0, t.damaged(err, name)
		}
		oldest = min(oldest, consumer.NextSnapshot)
	}
	return oldest, err
}

// listPrefixed returns the paths, relative to the table, of the files named prefix-X in the folder named prefix.
func (t *Table) listPrefixed(ctx context.Context, prefix string) ([]string, error) {
	names, err := t.Store.List(ctx, t.path(prefix))
	var paths []string
	for _, name := range names {
		if strings.HasPrefix(name, prefix+"-") {
			paths = append(paths, prefix+"/"+name)
		}
	}
	return paths, err
}

type pathSet map[string]bool

// findUnused returns the files that the expired snapshots need and neither oldest nor a tag does.
func (t *Table) findUnused(ctx context.Context, expired []*Snapshot, oldest *Snapshot) (pathSet, error) {
	unused, used := pathSet{}, pathSet{}
	for _, s := range expired {
		if err := t.addMetadata(ctx, unused, s); err != nil {
			return nil, err
		}
		if err := t.addFiles(ctx, unused, s.ChangelogManifestList, kindAdd); err != nil {
			return nil, err
		}
	}
	for _, s := range slices.Concat(expired[1:], []*Snapshot{oldest}) {
		if err := t.addFiles(ctx, unused, s.DeltaManifestList, kindDelete); err != nil {
			return nil, err
		}
	}
	if err := t.addMetadata(ctx, used, oldest); err != nil {
		return nil, err
	}
	if err := t.addTagged(ctx, used); err != nil {
		return nil, err
	}
	maps.DeleteFunc(unused, func(name string, _ bool) bool { return used[name] })
	return unused, nil
}

// addFiles adds the files that a list's manifests add, or those that they remove for good.
func (t *Table) addFiles(ctx context.Context, paths pathSet, list string, kind int32) error {
	manifests, err := t.readLists(ctx, list)
	if err != nil {
		return err
	}
	entries, err := t.readManifests(ctx, manifests)
	for i := range entries {
		e := &entries[i]
		path, err := t.filePath(e.bucketID(), e.File.Name)
		if err != nil {
			return err
		}
		if e.Kind == kind {
			paths[path] = true
		} else {
			delete(paths, path) // The file only changed level.
		}
	}
	return err
}

func (t *Table) addMetadata(ctx context.Context, paths pathSet, s *Snapshot) error {
	names := []string{s.BaseManifestList, s.DeltaManifestList, s.ChangelogManifestList}
	manifests, err := t.readLists(ctx, names...)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		names = append(names, m.Name)
	}
	for _, name := range append(names, s.IndexManifest) {
		if name != "" {
			paths[t.path("manifest", name)] = true
		}
	}
	indexes, err := readRecords[VectorFile](ctx, t, s.IndexManifest, indexManifestSchema)
	for _, index := range indexes {
		paths[t.path("index", index.Name)] = true
	}
	return err
}

func (t *Table) addTagged(ctx context.Context, paths pathSet) error {
	tags, err := t.listPrefixed(ctx, "tag")
	if err != nil {
		return err
	}
	for _, tag := range tags {
		s, err := t.readSnapshot(ctx, tag)
		if err != nil {
			return err
		} else if s == nil {
			continue
		}
		s.ChangelogManifestList = "" // A tag does not keep its snapshot's changelog.
		state, err := t.Load(ctx, s)
		if err != nil {
			return err
		}
		if err := t.addMetadata(ctx, paths, s); err != nil {
			return err
		}
		for id, b := range state.buckets {
			folder, err := t.BucketFolder(id)
			if err != nil {
				return err
			}
			for _, f := range b.Files {
				paths[t.path(folder, f.Name)] = true
			}
		}
	}
	return nil
}
