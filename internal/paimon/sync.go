package paimon

import (
	"context"
	"maps"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"merger/internal/storage"
)

// syncFolders makes the names of a commit's new files durable, so that a power cut after the commit cannot lose any of
// them. Data files, index files and manifests (the lists of those files) are written with storage.CreateUnsynced, which
// syncs a file's content, but not its folder. That way, each folder is synced once per commit, and not once per file.
func (t *Table) syncFolders(ctx context.Context, changes []*BucketChange) error {
	folders, err := t.foldersWrittenBy(changes)
	if err != nil {
		return err
	}
	var syncs errgroup.Group
	syncs.SetLimit(storage.WritesAtOnce(t.Store))
	for _, folder := range folders {
		syncs.Go(func() error { return storage.SyncFolder(ctx, t.Store, t.path(folder)) })
	}
	return syncs.Wait()
}

// foldersWrittenBy returns the folders, within the table, that get new files from a commit with these changes.
//
// It includes all their ancestors up to the table's folder, even if those are not new. A writer that crashed may have
// created a folder without ever syncing its parent.
func (t *Table) foldersWrittenBy(changes []*BucketChange) ([]string, error) {
	folders := map[string]bool{".": true, "manifest": true}
	for _, change := range changes {
		if change.changesIndexes() {
			folders["index"] = true
		}
		if len(change.Added)+len(change.Changelog) == 0 {
			continue
		}
		folder, err := t.BucketFolder(change.Base.ID)
		if err != nil {
			return nil, err
		}
		for !folders[folder] {
			folders[folder] = true
			folder = path.Dir(folder)
		}
	}
	return slices.Sorted(maps.Keys(folders)), nil
}
