package state

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

// unusedFor is how long the copies of another table must have been unchanged before OpenCache removes them. Nothing
// else could tell that a table on an object store has been dropped.
const unusedFor = 7 * 24 * time.Hour

// Cache is a folder on the local disk with copies of the sstables of tables on object stores. It has a subfolder for
// each table. A file is copied when it is written, or else when it is first read.
//
// Any part of the folder may be deleted at any time, and several processes may share it. Copies are not synced, so a
// process compares each copy that it has not made itself with the file's checksum before it uses the copy.
type Cache struct{ folder string }

var tableFolderName = regexp.MustCompile(`^[0-9a-f]{24}$`)

// OpenCache returns the cache in a folder, which need not exist. It removes the copies of the tables that have not been
// used for long, except those of the tables at the given locations.
func OpenCache(folder string, locations []string) *Cache {
	c := &Cache{folder}
	entries, _ := os.ReadDir(folder) // A folder that cannot be read has nothing to remove.
	for _, entry := range entries {
		subfolder := filepath.Join(folder, entry.Name())
		info, err := entry.Info()
		isUnused := err == nil && tableFolderName.MatchString(entry.Name()) && time.Since(info.ModTime()) > unusedFor
		isWanted := func(location string) bool { return c.folderOf(location) == subfolder }
		if isUnused && !slices.ContainsFunc(locations, isWanted) {
			_ = os.RemoveAll(subfolder) // The next process tries again.
		}
	}
	return c
}

func (c *Cache) folderOf(location string) string {
	return filepath.Join(c.folder, fmt.Sprintf("%.12x", sha256.Sum256([]byte(location))))
}

func (c *Cache) of(location string) *tableCache {
	return &tableCache{folder: c.folderOf(location), copies: map[string]*localCopy{}}
}

// tableCache is the copies of one table's files. The methods remove and trim do nothing on a nil tableCache.
type tableCache struct {
	folder string

	mu sync.Mutex
	// copies holds, by name, the copies that this process has opened or made.
	copies map[string]*localCopy
	// current holds the files of the manifest that trim was last given. It is nil before the first call.
	current map[string]manifest.File
}

// localCopy is what a process knows about the copy of one file.
type localCopy struct {
	// mu is held while the copy is checked or made, so that several readers do not each fetch the file.
	mu sync.Mutex
	// checked identifies the file that is known to have the right content, or is nil.
	checked os.FileInfo
}

func (c *tableCache) copyOf(name string) *localCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.copies[name] == nil {
		c.copies[name] = &localCopy{}
	}
	return c.copies[name]
}

func (c *tableCache) path(name string) string { return filepath.Join(c.folder, name) }

// open opens the copy of a file. If there is no intact copy, fetch must pass the file's checked content to write.
func (c *tableCache) open(
	ctx context.Context, file *manifest.File, fetch func(write func([]byte) error) error,
) (storage.File, error) {
	local := c.copyOf(file.Name)
	local.mu.Lock()
	defer local.mu.Unlock()
	if opened, err := os.Open(c.path(file.Name)); err == nil {
		if local.isIntact(ctx, opened, file) {
			return cachedFile{opened, file.Size}, nil
		}
		_ = opened.Close()
	}
	w, err := c.create(file.Name)
	if err != nil {
		return nil, err
	}
	err = fetch(func(chunk []byte) error {
		_, err := w.Write(chunk)
		return err
	})
	if err != nil {
		w.abort()
		return nil, err
	}
	return cachedFile{w.finishLocked(local), file.Size}, nil
}

func (l *localCopy) isIntact(ctx context.Context, opened *os.File, file *manifest.File) bool {
	info, err := opened.Stat()
	if err != nil || info.Size() != file.Size {
		return false
	}
	if l.checked != nil && os.SameFile(l.checked, info) && l.checked.ModTime().Equal(info.ModTime()) {
		return true
	}
	checksum, err := readChunks(ctx, opened, file.Size, func([]byte) error { return nil })
	if err != nil || checksum != file.Checksum {
		return false
	}
	l.checked = info
	return true
}

type cachedFile struct {
	*os.File
	size int64
}

func (f cachedFile) Size() int64 { return f.size }

// discardDamaged removes a copy that was intact and can no longer be read, and returns the error for that.
func (c *tableCache) discardDamaged(name string, cause error) error {
	c.remove(name)
	const format = "the local copy %s has been damaged; check the disk, and start again, which fetches a new copy: %w"
	return fmt.Errorf(format, c.path(name), cause)
}

// remove removes a file's copy. Readers that have it open can go on.
func (c *tableCache) remove(name string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.copies, name)
	_ = os.Remove(c.path(name)) // The next process tries again.
}

// trim removes the copies of the files that have left the manifest since the last call. The first call removes all
// that the manifest does not name, such as the half-written copies of a process that was killed.
func (c *tableCache) trim(current manifest.Manifest) {
	if c == nil {
		return
	}
	var candidates []string
	named := current.Files()
	c.mu.Lock()
	previous := c.current
	c.current = named
	c.mu.Unlock()
	for name := range previous {
		candidates = append(candidates, name)
	}
	if previous == nil {
		entries, _ := os.ReadDir(c.folder) // A folder that cannot be read has nothing to remove.
		for _, entry := range entries {
			candidates = append(candidates, entry.Name())
		}
	}
	for _, name := range candidates {
		if _, isNamed := named[name]; !isNamed {
			c.remove(name)
		}
	}
}

// cacheWriter writes a copy under a temporary name.
type cacheWriter struct {
	cache *tableCache
	name  string
	file  *os.File
}

func (c *tableCache) create(name string) (*cacheWriter, error) {
	var file *os.File
	var err error
	// The folder can be deleted between the two steps.
	for range 3 {
		if err = os.MkdirAll(c.folder, 0o700); err == nil {
			file, err = os.CreateTemp(c.folder, name+".*.tmp")
		}
		if err == nil {
			return &cacheWriter{cache: c, name: name, file: file}, nil
		}
	}
	return nil, c.explain(err)
}

// explain does not wrap the error, which might say that a file is missing. A commit would take that to mean that its
// snapshot has expired.
func (c *tableCache) explain(err error) error {
	const format = "cannot keep a copy of the table's durable state in %s; make room there, or choose another folder " +
		"with --state-dir: %s"
	return fmt.Errorf(format, c.folder, err.Error())
}

func (w *cacheWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		return n, w.cache.explain(err)
	}
	return n, nil
}

// finish gives the copy its name, and returns it, still open.
func (w *cacheWriter) finish() *os.File {
	local := w.cache.copyOf(w.name)
	local.mu.Lock()
	defer local.mu.Unlock()
	return w.finishLocked(local)
}

func (w *cacheWriter) finishLocked(local *localCopy) *os.File {
	local.checked, _ = w.file.Stat() // After an error, the next reader checks the copy.
	if err := os.Rename(w.file.Name(), w.cache.path(w.name)); err != nil {
		_ = os.Remove(w.file.Name()) // Usually the folder has just been deleted. The open file can still be read.
	}
	return w.file
}

func (w *cacheWriter) abort() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}
