// Package state stores durable state: what the stages of a commit remember from one commit to the next. A state is a
// named, sorted map of bytes to bytes, with a small description. It is stored in the folder of its table, and changes
// in the same snapshot as the table's rows.
//
// A state is a list of sorted runs, and each run is one or more immutable sstables. A commit adds a run with the keys
// that it has changed. A state manifest (see package manifest) lists the runs of all of a table's states. Compactions
// merge runs in the background.
//
// Readers read the sstables themselves, so a run that is not committed yet can be read like any other, and a failed
// commit leaves nothing to roll back.
//
// # Lifetime of a file
//
// The snapshots that name a file are consecutive: a file that has left the manifest never comes back. Snapshot expiry
// relies on that, so a rollback copies the files that it needs under new names.
package state

import (
	"context"
	"fmt"
	"os"
	"path"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

// fileBytesDefault is the size at which a sorted run goes on in a new file.
const fileBytesDefault = 32 << 20

// Store is the files of one table's states. It holds no open file and no goroutine, and is safe for concurrent use.
type Store struct {
	files       storage.Store
	tableFolder string
	// fileBytes is the size at which a sorted run goes on in a new file.
	fileBytes uint64
}

// NewStore returns the store of the table in a folder.
func NewStore(files storage.Store, tableFolder string) *Store {
	return &Store{files: files, tableFolder: tableFolder, fileBytes: fileBytesDefault}
}

// NewTemporary returns a Draft without states, which belongs to no table. Its files are in a new folder inside parent,
// and remove deletes that folder.
func NewTemporary(parent string) (draft *Draft, remove func() error, err error) {
	folder, err := os.MkdirTemp(parent, "merger-state-")
	if err != nil {
		return nil, nil, err
	}
	files, err := storage.Open(folder, nil)
	if err != nil {
		return nil, nil, err
	}
	return NewStore(files, ".").NewDraft(nil), func() error { return os.RemoveAll(folder) }, nil
}

// ReadManifest returns the manifest with a name. The name "" stands for a table without states.
func (s *Store) ReadManifest(ctx context.Context, name string) (manifest.Manifest, error) {
	return manifest.Read(ctx, s.files, s.tableFolder, name)
}

// WriteManifest stores a manifest, and returns its name, which is "" if there are no states. It also makes the names of
// the files that have been written so far durable, since they are in the same folder.
func (s *Store) WriteManifest(ctx context.Context, m manifest.Manifest) (string, error) {
	if len(m) == 0 {
		return "", nil
	}
	return manifest.Write(ctx, s.files, s.tableFolder, m)
}

// Delete deletes a manifest or an sstable that no snapshot names, even if the context has been cancelled. If that
// fails, orphan removal deletes the file later.
func (s *Store) Delete(ctx context.Context, name string) {
	_ = s.files.Delete(context.WithoutCancel(ctx), s.path(name))
}

func (s *Store) deleteRuns(ctx context.Context, runs ...manifest.Run) {
	for _, run := range runs {
		for _, file := range run {
			s.Delete(ctx, file.Name)
		}
	}
}

func (s *Store) path(name string) string { return path.Join(s.tableFolder, manifest.Folder, name) }

func (s *Store) location(name string) string { return s.files.Location(s.path(name)) }

// open opens a file, and checks its size.
func (s *Store) open(ctx context.Context, file manifest.File) (storage.File, error) {
	opened, err := s.files.Open(ctx, s.path(file.Name))
	if err != nil {
		return nil, manifest.ExplainMissing(s.location(file.Name), err)
	}
	if size := opened.Size(); size != file.Size {
		_ = opened.Close()
		return nil, manifest.Damaged(s.location(file.Name), fmt.Errorf("it has %d bytes, not %d", size, file.Size))
	}
	return opened, nil
}
