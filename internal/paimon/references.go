package paimon

import (
	"context"
	"maps"
	"slices"
)

// This file finds the files that a snapshot needs. A snapshot is the version of a table that one commit creates, and a
// tag is a named copy of a snapshot. A snapshot names manifest lists, which name manifests. Each entry of a manifest
// adds or removes one data file, or one changelog file, which lists a commit's changes to rows.

// pathSet is a set of file names in the store.
type pathSet map[string]bool

// addFiles adds to paths the data files whose last entry, in the manifests of a list, is of the given kind, kindAdd or
// kindDelete. An entry of the other kind takes the file out of paths: a file that is removed and then added has only
// moved to another LSM level.
func (t *Table) addFiles(ctx context.Context, paths pathSet, list listReference, kind int32) error {
	manifests, err := t.readLists(ctx, list)
	if err != nil {
		return err
	}
	entries, err := t.readManifests(ctx, manifests)
	if err != nil {
		return err
	}
	for i := range entries {
		entry := &entries[i]
		names, err := t.dataFilePaths(entry.bucketID(), &entry.File)
		if err != nil {
			return err
		}
		for _, name := range names {
			if entry.Kind == kind {
				paths[name] = true
			} else {
				delete(paths, name)
			}
		}
	}
	return nil
}

// addDataFile adds a data file and its extra files to paths.
func (t *Table) addDataFile(paths pathSet, id BucketID, f *DataFile) error {
	names, err := t.dataFilePaths(id, f)
	for _, name := range names {
		paths[name] = true
	}
	return err
}

// dataFilePaths returns the names in the store of a data file and of its extra files, such as a copy of its rows that
// is stored row by row.
func (t *Table) dataFilePaths(id BucketID, f *DataFile) ([]string, error) {
	folder, err := t.BucketFolder(id)
	if err != nil {
		return nil, err
	}
	names := []string{t.path(folder, f.Name)}
	for _, extra := range f.ExtraFiles {
		names = append(names, t.path(folder, extra))
	}
	return names, nil
}

// addMetadata adds to paths every file that a snapshot names, except data files, changelog files and durable state. It
// returns the snapshot's manifests.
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

// addTagged adds to paths every file that a tag needs. It lists the tags twice and takes the union. The store may
// return an incomplete listing, and no other file names the tags, so nothing else would reveal the omission.
func (t *Table) addTagged(ctx context.Context, paths pathSet) error {
	// Several tags may name one snapshot. Each snapshot has a DeltaManifestList of its own, so that name serves as the
	// key.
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
		s.ChangelogManifestList = "" // A tag does not protect its snapshot's changelog files from deletion.
		state, err := t.Load(ctx, s)
		if err != nil {
			return err
		}
		if _, err := t.addMetadata(ctx, paths, s); err != nil {
			return err
		}
		if err := t.addStateFiles(ctx, paths, s); err != nil {
			return err
		}
		for id, b := range state.buckets {
			for _, f := range b.Files {
				if err := t.addDataFile(paths, id, f); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
