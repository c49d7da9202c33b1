package paimon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"merger/internal/storage"
)

// namedBySnapshots matches the files, relative to a table, that are of no use unless a snapshot names them.
var namedBySnapshots = regexp.MustCompile(
	`^(([^/]+=[^/]*/)*bucket-\d+/(data|changelog)-[^/]+\.(parquet|parquet\.row|blob)|manifest/((index-)?manifest-[^/]+|[^/]+\.reassign-plan)|index/(index-[^/]+|[^/]+-global-index-[^/]+\.index)|outbox/outbox-[^/]+)$`)

// Orphans returns the files that were written before a time, and that no snapshot or tag names.
func (t *Table) Orphans(ctx context.Context, before time.Time) ([]string, error) {
	var old []string
	shared := false
	err := t.Store.Walk(ctx, t.Folder, func(file storage.Entry) {
		relative := strings.TrimPrefix(file.Name, path.Clean(t.Folder)+"/")
		// Another engine's branches and long-lived changelogs name files too, in ways that merger does not read.
		shared = shared || strings.HasPrefix(relative, "branch/") || strings.HasPrefix(relative, "changelog/")
		if file.Modified.Before(before) && (namedBySnapshots.MatchString(relative) || storage.IsTemporary(file.Name)) {
			old = append(old, file.Name)
		}
	})
	if err != nil || shared {
		return nil, err
	}
	return t.Unnamed(ctx, old)
}

// Unnamed returns those of some files that no snapshot or tag names. It fails unless it can read all that those name.
func (t *Table) Unnamed(ctx context.Context, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	left := slices.Clone(files)
	named := pathSet{}
	queued := map[int64]bool{}
	for _, id := range ids {
		queued[id] = true
	}
	// The newest and the oldest snapshot usually name every file that is old enough to ask about.
	newest := ids[len(ids)-1]
	queue := slices.Concat([]int64{newest}, ids[:len(ids)-1])
	for i := 0; i < len(queue); i++ {
		id := queue[i]
		kept, err := t.addNamedUnlessExpired(ctx, named, id)
		switch {
		case err != nil:
			return nil, err
		case !kept && id == newest:
			return t.Unnamed(ctx, files) // The whole listing has expired.
		case !kept:
			continue
		}
		left = slices.DeleteFunc(left, func(name string) bool { return named[name] })
		if len(left) == 0 {
			return nil, nil
		}
		// The listing may be short, so the snapshots beside it are asked for by name.
		for _, neighbour := range []int64{id - 1, id + 1} {
			if !queued[neighbour] {
				queued[neighbour] = true
				queue = append(queue, neighbour)
			}
		}
	}
	if err := t.addTagged(ctx, named); err != nil {
		return nil, err
	}
	slices.Sort(left)
	return slices.DeleteFunc(left, func(name string) bool { return named[name] }), nil
}

// addNamedUnlessExpired is addNamed for an id, and reports whether the table keeps a snapshot under it.
func (t *Table) addNamedUnlessExpired(ctx context.Context, paths pathSet, id int64) (kept bool, err error) {
	s, err := t.Snapshot(ctx, id)
	if s == nil {
		return false, err
	}
	err = t.addNamed(ctx, paths, s)
	if !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	// Expiry removes a snapshot before its files.
	if stands, err := t.Stands(ctx, s); !stands {
		return false, err
	}
	return true, fmt.Errorf("snapshot %d lacks a file, so no file can be told to be an orphan; restore it, or expire "+
		"that snapshot: %w", id, err)
}

// addNamed adds all that a snapshot names. It does not read a manifest again that paths has already.
func (t *Table) addNamed(ctx context.Context, paths pathSet, s *Snapshot) error {
	found := pathSet{}
	manifests, err := t.addMetadata(ctx, found, s)
	if err != nil {
		return err
	}
	entries, err := t.readManifests(ctx, slices.DeleteFunc(manifests, func(m manifestFile) bool { return paths[t.path("manifest", m.Name)] }))
	if err != nil {
		return err
	}
	for i := range entries {
		if err := t.markFile(found, entries[i].bucketID(), &entries[i].File, true); err != nil {
			return err
		}
	}
	maps.Copy(paths, found)
	return nil
}
