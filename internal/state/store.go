// Package state stores durable state: what the stages of a commit remember from one commit to the next. A state is a
// named, sorted map of bytes to bytes, with a small description. It is stored in the folder of its table, and changes
// in the same snapshot as the table's rows.
//
// A state is a list of sorted runs, and each run is one or more immutable sstables. A commit adds a run with the keys
// that it has changed. A state manifest (see package manifest) lists the runs of all of a table's states. Compactions
// merge runs in the background.
//
// Readers read the sstables themselves, so a run that is not committed yet can be read like any other, and a failed
// commit leaves nothing to roll back. The files of a table on an object store are read through a Cache on the local
// disk.
//
// # Memory
//
// A commit reads a state in key order, so it needs each block at most once, and a block cache would not be hit until
// the next commit. The operating system's page cache serves that purpose. A Reader holds one file of each run open,
// with that file's bloom filter and a few blocks, whatever the size of the state.
//
// # Lifetime of a file
//
// The snapshots that name a file are consecutive: a file that has left the manifest never comes back. Snapshot expiry
// relies on that, so a rollback copies the files that it needs under new names.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"strings"

	"merger/internal/base/heartbeat"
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
	fileBytes int64
	// cache is nil if the files are read in place.
	cache *tableCache
}

// NewStore returns the store of the table in a folder. The cache is used if the table is not on a local disk. It may be
// nil, and each read then fetches its bytes from the table.
func NewStore(files storage.Store, tableFolder string, cache *Cache) *Store {
	s := &Store{files: files, tableFolder: tableFolder, fileBytes: fileBytesDefault}
	if location := files.Location(tableFolder); cache != nil && strings.Contains(location, "://") {
		s.cache = cache.of(location)
	}
	return s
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
	return NewStore(files, ".", nil).NewDraft(nil), func() error { return os.RemoveAll(folder) }, nil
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
	s.cache.remove(name)
	_ = s.files.Delete(context.WithoutCancel(ctx), s.path(name))
}

// DeleteUnnamed deletes those of some new files that a manifest does not name. That manifest is the only one that may
// have published them, or nil if there is none.
func (s *Store) DeleteUnnamed(ctx context.Context, published manifest.Manifest, files ...manifest.File) {
	if len(files) == 0 {
		return
	}
	named := published.Files()
	for _, file := range files {
		if _, isNamed := named[file.Name]; !isNamed {
			s.Delete(ctx, file.Name)
		}
	}
}

// Copy copies a file of a store, which may be this one, under a new name. It checks the content on the way.
func (s *Store) Copy(ctx context.Context, from *Store, file manifest.File) (manifest.File, error) {
	out, err := s.create(ctx)
	if err != nil {
		return file, err
	}
	defer out.Abort()
	if err := from.readWhole(ctx, &file, out.Write); err != nil {
		return file, err
	}
	file.Name = out.file.Name
	return file, out.Finish()
}

// TrimCache tells the store the table's current manifest, and removes the local copies that are no longer needed. The
// first call must precede all writing.
func (s *Store) TrimCache(current manifest.Manifest) { s.cache.trim(current) }

func (s *Store) path(name string) string { return path.Join(s.tableFolder, manifest.Folder, name) }

func (s *Store) location(name string) string { return s.files.Location(s.path(name)) }

// open opens a file for reading, through the cache if there is one.
func (s *Store) open(ctx context.Context, file *manifest.File) (storage.File, error) {
	if s.cache == nil {
		return s.openStored(ctx, file)
	}
	return s.cache.open(ctx, file, func(write func([]byte) error) error { return s.readWhole(ctx, file, write) })
}

// openStored opens a file in the table's folder, and checks its size.
func (s *Store) openStored(ctx context.Context, file *manifest.File) (storage.File, error) {
	opened, err := s.files.Open(ctx, s.path(file.Name))
	if err != nil {
		return nil, manifest.ExplainMissing(s.location(file.Name), err)
	}
	if size := opened.Size(); size != file.Size {
		_ = opened.Close()
		cause := fmt.Errorf("it has %d bytes, and was written with %d", size, file.Size)
		return nil, manifest.Damaged(s.location(file.Name), cause)
	}
	return opened, nil
}

// readWhole passes a file in the table's folder to write, and then fails if the file has the wrong checksum.
func (s *Store) readWhole(ctx context.Context, file *manifest.File, write func([]byte) error) error {
	opened, err := s.openStored(ctx, file)
	if err != nil {
		return err
	}
	defer opened.Close()
	checksum, err := readChunks(ctx, opened, file.Size, write)
	if err == nil && checksum != file.Checksum {
		return manifest.Damaged(s.location(file.Name), errChecksum)
	}
	return err
}

var errChecksum = errors.New("its content does not have the checksum with which it was written")

// readChunks passes a file's bytes to write, and returns their checksum.
func readChunks(ctx context.Context, from io.ReaderAt, size int64, write func([]byte) error) (uint32, error) {
	const chunkBytes = 256 << 10
	var checksum uint32
	content := io.NewSectionReader(from, 0, size)
	buffer := make([]byte, min(size, chunkBytes))
	for left := size; left > 0; left -= chunkBytes {
		chunk := buffer[:min(left, chunkBytes)]
		if _, err := io.ReadFull(content, chunk); err != nil {
			return 0, err
		}
		checksum = crc32.Update(checksum, manifest.Castagnoli, chunk)
		heartbeat.Beat(ctx)
		if err := cmp.Or(write(chunk), ctx.Err()); err != nil {
			return 0, err
		}
	}
	return checksum, nil
}
