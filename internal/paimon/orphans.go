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

// A snapshot is the version of a table that one commit creates. It names manifests, which list data files. A tag is a
// named copy of a snapshot. An orphan is a file that no snapshot or tag leads to, such as one that a crashed writer
// left behind.

// namedBySnapshots matches the paths, within a table, of the files that are useless unless a snapshot names them.
var namedBySnapshots = regexp.MustCompile(`^(` + strings.Join([]string{
	`([^/]+=[^/]*/)*bucket-\d+/(data|changelog)-[^/]+\.(parquet|parquet\.row|blob)`,
	`manifest/((index-)?manifest-[^/]+|[^/]+\.reassign-plan)`,
	`index/(index-[^/]+|[^/]+-global-index-[^/]+\.index)`,
	`outbox/outbox-[^/]+`,
	`state/(manifest-[^/]+\.json|run-[^/]+\.sst)`,
}, "|") + `)$`)

// Orphans returns the files that were written before the given time, and that no snapshot or tag names.
//
// It returns nothing for a table that has files in its folder branch or changelog. Paimon keeps there the table's
// branches, and the changelogs that outlive their snapshots. Both name files too, and merger does not read them, so it
// cannot tell which files they need.
func (t *Table) Orphans(ctx context.Context, before time.Time) ([]string, error) {
	var candidates []string
	hasUnknownReferences := false
	err := t.Store.Walk(ctx, t.Folder, func(file storage.Entry) {
		relative := strings.TrimPrefix(file.Name, path.Clean(t.Folder)+"/")
		if strings.HasPrefix(relative, "branch/") || strings.HasPrefix(relative, "changelog/") {
			hasUnknownReferences = true
		}
		if file.Modified.Before(before) && (namedBySnapshots.MatchString(relative) || storage.IsTemporary(file.Name)) {
			candidates = append(candidates, file.Name)
		}
	})
	if err != nil || hasUnknownReferences {
		return nil, err
	}
	return t.Unreferenced(ctx, candidates)
}

// Unreferenced returns those of the given files that no snapshot or tag names. If any snapshot's or tag's metadata
// cannot be read, it fails rather than guess.
func (t *Table) Unreferenced(ctx context.Context, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	remaining := slices.Clone(files)
	named := pathSet{}
	queued := map[int64]bool{}
	for _, id := range ids {
		queued[id] = true
	}
	// The newest snapshot is read first, and then the others from the oldest on. The first two that are read usually
	// name all the given files, which ends the search.
	newest := ids[len(ids)-1]
	queue := slices.Concat([]int64{newest}, ids[:len(ids)-1])
	for i := 0; i < len(queue); i++ {
		id := queue[i]
		exists, err := t.addNamedUnlessExpired(ctx, named, id)
		switch {
		case err != nil:
			return nil, err
		case !exists && id == newest:
			return t.Unreferenced(ctx, files) // Every listed snapshot has expired, so list them again.
		case !exists:
			continue
		}
		remaining = slices.DeleteFunc(remaining, func(name string) bool { return named[name] })
		if len(remaining) == 0 {
			return nil, nil
		}
		// The listing may be incomplete, so the snapshots with the neighbouring ids are read even if they were not
		// listed.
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
	slices.Sort(remaining)
	return slices.DeleteFunc(remaining, func(name string) bool { return named[name] }), nil
}

// addNamedUnlessExpired calls addNamed for the snapshot with the given id, and reports whether that snapshot exists.
func (t *Table) addNamedUnlessExpired(ctx context.Context, paths pathSet, id int64) (exists bool, err error) {
	s, err := t.Snapshot(ctx, id)
	if s == nil {
		return false, err
	}
	err = t.addNamed(ctx, paths, s)
	if !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	// Snapshot expiry deletes a snapshot before its files, so a missing file is harmless if the snapshot is gone too.
	if exists, err := t.HasSnapshot(ctx, s); !exists {
		return false, err
	}
	return true, fmt.Errorf("snapshot %d lacks a file, so merger cannot tell which files are unused; "+
		"restore the missing file, or expire that snapshot: %w", id, err)
}

// addNamed adds to paths every file that a snapshot names. It skips the manifests that are already in paths, because
// their data files are in paths too. After an error, paths is unchanged.
func (t *Table) addNamed(ctx context.Context, paths pathSet, s *Snapshot) error {
	found := pathSet{}
	manifests, err := t.addMetadata(ctx, found, s)
	if err != nil {
		return err
	}
	isKnown := func(m manifestFile) bool { return paths[t.path("manifest", m.Name)] }
	entries, err := t.readManifests(ctx, slices.DeleteFunc(manifests, isKnown))
	if err != nil {
		return err
	}
	for i := range entries {
		if err := t.addDataFile(found, entries[i].bucketID(), &entries[i].File); err != nil {
			return err
		}
	}
	if err := t.addStateFiles(ctx, paths, s); err != nil {
		return err
	}
	maps.Copy(paths, found)
	return nil
}
