// Package storage is the few things that merger needs from the place where tables live.
//
// Names use forward slashes and are relative to the store's root. A missing file is fs.ErrNotExist. Stores are safe for
// concurrent use. They warn of an outage through zap's global logger, since they are opened before any job is.
package storage

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"merger/internal/base/option"
)

// Store holds immutable files.
type Store interface {
	// Location names a file for people, and tells it apart from the files of every other store.
	Location(name string) string
	// Create starts a file whose name nobody else will choose.
	Create(ctx context.Context, name string) (Writer, error)
	// Publish makes a whole file appear at once and durably, or fails with fs.ErrExist if the name is taken,
	// which it may be by a retry of this very call. After any other error the file may or may not exist.
	Publish(ctx context.Context, name string, data []byte) error
	// Replace overwrites a hint at once. A crash may undo it.
	Replace(ctx context.Context, name string, data []byte) error
	Open(ctx context.Context, name string) (File, error)
	// List returns the names directly inside a folder. A missing folder is empty.
	List(ctx context.Context, folder string) ([]string, error)
	// Walk calls visit with each file in or below a folder.
	Walk(ctx context.Context, folder string, visit func(Entry)) error
	// MakeFolder creates a folder, which may exist already.
	MakeFolder(ctx context.Context, folder string) error
	// Delete removes a file. A missing file is no error.
	Delete(ctx context.Context, name string) error
	// DeleteAll removes a folder with all that it holds.
	DeleteAll(ctx context.Context, folder string) error
}

// Entry is a file as a listing describes it.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Writer is a file in the making.
type Writer interface {
	io.Writer
	// Finish makes the file durable.
	Finish() error
	// Abort drops a file that was not finished. After Finish it does nothing.
	Abort()
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Hint says what Open takes.
const Hint = "give a local path, file://… or s3://bucket/prefix"

// Open returns the store at a path or a URL. It touches nothing. A fault in the store's options is left in r.
func Open(location string, r *option.Reader) (Store, error) {
	if scheme, rest, found := strings.Cut(location, "://"); found && isS3Scheme(scheme) {
		return openBucket(scheme, rest, r)
	}
	root, err := LocalPath(location)
	if err != nil {
		return nil, err
	}
	return &local{root: root}, nil
}

// ReadsAtOnce returns how many small files are worth reading in parallel.
func ReadsAtOnce(store Store) int {
	if _, remote := store.(*bucket); remote {
		return 16
	}
	return 1
}

// WritesAtOnce is the same for writing, where a disk too is slow: it syncs several files in one go.
func WritesAtOnce(store Store) int {
	if _, isLocal := store.(*local); isLocal {
		return 4
	}
	return ReadsAtOnce(store)
}

const temporarySuffix = ".tmp"

// temporaryName returns a name beside another that readers pass over.
func temporaryName(beside string) string {
	return path.Join(path.Dir(beside), "."+path.Base(beside)+"."+uuid.NewString()+temporarySuffix)
}

// IsTemporary reports whether a file is one that a store makes for a moment, and leaves only if it is interrupted.
func IsTemporary(name string) bool {
	return strings.HasPrefix(path.Base(name), ".") && strings.HasSuffix(name, temporarySuffix)
}

// LocalPath returns the absolute path that a path or a file: URL names.
func LocalPath(location string) (string, error) {
	if scheme, _, found := strings.Cut(location, "://"); found && scheme != "file" {
		return "", fmt.Errorf("the scheme %s:// is not supported", scheme)
	}
	if rest, found := strings.CutPrefix(location, "file:"); found {
		location = strings.TrimPrefix(rest, "//")
	}
	if location == "" {
		return "", fmt.Errorf("the path is empty")
	}
	return filepath.Abs(location)
}

// ReadFile returns a whole file.
func ReadFile(ctx context.Context, store Store, name string) ([]byte, error) {
	file, err := store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data); err != nil {
		return nil, fmt.Errorf("read %s: %w", store.Location(name), err)
	}
	return data, nil
}

// WriteFile creates a durable file.
func WriteFile(ctx context.Context, store Store, name string, data []byte) error {
	w, err := store.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Finish()
}
