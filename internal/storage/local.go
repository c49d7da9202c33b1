package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"merger/internal/base/heartbeat"
)

// The limits of Linux and its common file systems.
const (
	fileNameBytesMax = 255
	pathBytesMax     = 4095
)

// local is a Store in a folder of a POSIX file system.
//
// A health check detects hung work by the absence of calls to heartbeat.Beat. The operations on files call it even if
// they fail, because a failed operation has not hung.
type local struct{ root string }

func (l *local) Location(name string) string { return filepath.Join(l.root, filepath.FromSlash(name)) }

func (l *local) url(name string) string { return l.Location(name) }

// parallelism allows parallel writes, because a disk can sync several files in one step.
func (l *local) parallelism() (reads, writes int) { return 1, 4 }

func (l *local) checkName(name string) error {
	if len(name) > fileNameBytesMax {
		return fmt.Errorf("its name would have %d bytes, and a file system allows %d", len(name), fileNameBytesMax)
	}
	return nil
}

func (l *local) checkPathLength(name string) error {
	if length := len(l.Location(name)); length > pathBytesMax {
		const format = "its files' paths would have up to %d bytes, and a file system allows %d"
		return fmt.Errorf(format, length, pathBytesMax)
	}
	return nil
}

func (l *local) locate(location string) (store Store, name string) {
	file, err := LocalPath(location)
	if err != nil {
		return nil, ""
	}
	return &local{root: filepath.Dir(file)}, filepath.Base(file)
}

func (l *local) Create(ctx context.Context, name string) (Writer, error) {
	defer heartbeat.Beat(ctx)
	return l.create(name)
}

func (l *local) create(name string) (*localWriter, error) {
	target := l.Location(name)
	if err := makeFolder(filepath.Dir(target)); err != nil {
		return nil, err
	}
	return newLocalWriter(target)
}

// newLocalWriter creates the file at an absolute path, and fails if the file exists.
func newLocalWriter(target string) (*localWriter, error) {
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &localWriter{File: file}, nil
}

// writeTemporary writes data to a temporary file in the folder of name. It always syncs the file, even though Replace
// does not promise durability. A power cut after Replace's rename could otherwise leave an empty file, which Paimon
// cannot parse.
func (l *local) writeTemporary(name string, data []byte) (*localWriter, error) {
	w, err := l.create(temporaryName(name))
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(data); err != nil {
		w.Abort()
		return nil, err
	}
	if err := w.Sync(); err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// Publish makes a hard link to a temporary file. Unlike a rename, a link fails if the name is taken.
func (l *local) Publish(ctx context.Context, name string, data []byte) error {
	defer heartbeat.Beat(ctx)
	temporary, err := l.writeTemporary(name, data)
	if err != nil {
		return err
	}
	defer temporary.Abort()
	err = os.Link(temporary.Name(), l.Location(name))
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("commits need hard links; put the warehouse on a file system that has them: %w", err)
	}
	if err != nil {
		return err
	}
	return syncFolder(filepath.Dir(temporary.Name()))
}

func (l *local) Replace(ctx context.Context, name string, data []byte) error {
	defer heartbeat.Beat(ctx)
	temporary, err := l.writeTemporary(name, data)
	if err != nil {
		return err
	}
	defer temporary.Abort()
	return os.Rename(temporary.Name(), l.Location(name))
}

func (l *local) Open(ctx context.Context, name string) (File, error) {
	defer heartbeat.Beat(ctx)
	file, err := os.Open(l.Location(name))
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return localFile{file, info.Size()}, nil
}

func (l *local) List(ctx context.Context, folder string) ([]string, error) {
	defer heartbeat.Beat(ctx)
	entries, err := os.ReadDir(l.Location(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (l *local) Walk(ctx context.Context, folder string, visit func(Entry)) error {
	visitFile := func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		visit(Entry{path.Join(folder, name), info.Size(), info.ModTime()})
		return nil
	}
	return fs.WalkDir(os.DirFS(l.Location(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		heartbeat.Beat(ctx)
		if err == nil && !entry.IsDir() {
			err = visitFile(name, entry)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The folder does not exist, or the file was deleted during the walk.
		}
		return err
	})
}

func (l *local) MakeFolder(_ context.Context, folder string) error {
	return makeFolder(l.Location(folder))
}

func (l *local) Delete(ctx context.Context, name string) error {
	defer heartbeat.Beat(ctx)
	if err := os.Remove(l.Location(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (l *local) DeleteAll(_ context.Context, folder string) error {
	return os.RemoveAll(l.Location(folder))
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

type localWriter struct {
	*os.File
	finished bool
	// skipsFolderSync is set for a file from CreateUnsynced, whose caller syncs the folder later.
	skipsFolderSync bool
	// bytesSinceWriteback counts the bytes written since the last call of startWriteback.
	bytesSinceWriteback int
}

// Write has the kernel flush a large file to disk as the file grows, so that the sync in Finish is short.
func (w *localWriter) Write(p []byte) (int, error) {
	const writebackBytes = 4 << 20
	n, err := w.File.Write(p)
	w.bytesSinceWriteback += n
	if w.bytesSinceWriteback >= writebackBytes {
		w.bytesSinceWriteback = 0
		startWriteback(w.File)
	}
	return n, err
}

func (w *localWriter) Finish() error {
	syncErr := w.Sync()
	closeErr := w.Close()
	if err := errors.Join(syncErr, closeErr); err != nil {
		return err
	}
	if !w.skipsFolderSync {
		if err := syncFolder(filepath.Dir(w.Name())); err != nil {
			return err
		}
	}
	w.finished = true
	return nil
}

func (w *localWriter) Abort() {
	if !w.finished {
		_ = w.Close()
		_ = os.Remove(w.Name())
	}
}

// makeFolder is like os.MkdirAll, but syncs each parent, so that the new folders survive a power cut.
func makeFolder(folder string) error {
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(folder)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
