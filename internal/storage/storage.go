// Package storage gives merger the few file operations that it needs from a warehouse, the folder that holds its
// tables. That folder is on a local disk or in S3.
//
// File names use forward slashes and are relative to the store's root. The error for a missing file is fs.ErrNotExist.
// Stores are safe for concurrent use. They log outages through zap's global logger, because a store is opened before
// any job has a logger.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"merger/internal/base/option"
)

// Store holds files. A file can be replaced as a whole, but is never changed in place.
type Store interface {
	// Location returns a file's absolute path or URL. No file of another store has the same location.
	Location(name string) string
	// Create starts writing a file. The caller must choose a name that no other writer will choose, such as a random
	// one.
	Create(ctx context.Context, name string) (Writer, error)
	// Publish creates a whole file atomically and durably, if no file has that name. Otherwise it fails with
	// fs.ErrExist. The existing file may be the caller's own, if the store retried a request whose reply was lost.
	// After any other error, the file may or may not exist.
	Publish(ctx context.Context, name string, data []byte) error
	// Replace creates or overwrites a file atomically. A crash may bring the old content back.
	Replace(ctx context.Context, name string, data []byte) error
	// Open opens a file for reading.
	Open(ctx context.Context, name string) (File, error)
	// List returns the names of the files and folders directly inside a folder. A missing folder is empty.
	List(ctx context.Context, folder string) ([]string, error)
	// Walk calls visit with each file in or below a folder.
	Walk(ctx context.Context, folder string, visit func(Entry)) error
	// MakeFolder creates a folder, which may exist already.
	MakeFolder(ctx context.Context, folder string) error
	// Delete removes a file. A missing file is no error.
	Delete(ctx context.Context, name string) error
	// DeleteAll removes a folder and everything in it.
	DeleteAll(ctx context.Context, folder string) error
}

// Entry is a file as a listing describes it.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Writer is a file that is being written.
type Writer interface {
	io.Writer
	// Finish makes the file durable.
	Finish() error
	// Abort discards an unfinished file. After Finish it does nothing.
	Abort()
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Hint is advice for a user whose location Open has refused.
const Hint = "give a local path, file://… or s3://bucket/prefix"

// Open returns the store at a path or a URL, without reading or writing the store. Errors in the store's options are
// recorded in r, and are not returned.
func Open(location string, r *option.Reader) (Store, error) {
	if scheme, rest, found := strings.Cut(location, "://"); found && isS3Scheme(scheme) {
		return openS3(scheme, rest, r)
	}
	root, err := LocalPath(location)
	if err != nil {
		return nil, err
	}
	return &local{root: root}, nil
}

const temporarySuffix = ".tmp"

// temporaryName returns a unique hidden name in the same folder as another file. Paimon ignores hidden files.
func temporaryName(beside string) string {
	return path.Join(path.Dir(beside), "."+path.Base(beside)+"."+uuid.NewString()+temporarySuffix)
}

// IsTemporary reports whether a file is a store's own temporary file. Only an interrupted write leaves one behind.
func IsTemporary(name string) bool {
	return strings.HasPrefix(path.Base(name), ".") && strings.HasSuffix(name, temporarySuffix)
}

// LocalPath returns the absolute path for a relative path or a "file:" URL.
func LocalPath(location string) (string, error) {
	if scheme, _, found := strings.Cut(location, "://"); found && scheme != "file" {
		return "", fmt.Errorf("the scheme %s:// is not supported", scheme)
	}
	if rest, found := strings.CutPrefix(location, "file:"); found {
		location = strings.TrimPrefix(rest, "//")
	}
	if location == "" {
		return "", errors.New("the path is empty")
	}
	return filepath.Abs(location)
}

// ReadFile returns the whole content of a file.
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
	return writeAndFinish(w, data)
}

func writeAndFinish(w Writer, data []byte) error {
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Finish()
}
