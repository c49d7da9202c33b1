package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"merger/internal/base/heartbeat"
)

// local is a folder on a POSIX file system. Any answer of that is a heartbeat: an error ends the work by itself.
type local struct{ root string }

func (l *local) Location(name string) string { return filepath.Join(l.root, filepath.FromSlash(name)) }

func (l *local) Create(ctx context.Context, name string) (Writer, error) {
	defer heartbeat.Beat(ctx)
	return l.create(name)
}

func (l *local) create(name string) (*localWriter, error) {
	target := l.Location(name)
	if err := makeFolder(filepath.Dir(target)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &localWriter{File: file}, nil
}

// stage writes data beside name, under a name that readers pass over. It syncs even a hint, since Paimon cannot parse
// the empty file that a power cut would otherwise leave.
func (l *local) stage(name string, data []byte) (*localWriter, error) {
	w, err := l.create(temporaryName(name))
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		w.Abort()
		return nil, err
	}
	return w, nil
}

// Publish makes a hard link since, unlike a rename, that fails if the name is taken.
func (l *local) Publish(ctx context.Context, name string, data []byte) error {
	defer heartbeat.Beat(ctx)
	staged, err := l.stage(name, data)
	if err != nil {
		return err
	}
	defer staged.Abort()
	err = os.Link(staged.Name(), l.Location(name))
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("commits need hard links; put the warehouse on a file system that has them: %w", err)
	} else if err != nil {
		return err
	}
	return syncFolder(filepath.Dir(staged.Name()))
}

func (l *local) Replace(ctx context.Context, name string, data []byte) error {
	defer heartbeat.Beat(ctx)
	staged, err := l.stage(name, data)
	if err != nil {
		return err
	}
	defer staged.Abort()
	return os.Rename(staged.Name(), l.Location(name))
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
	return fs.WalkDir(os.DirFS(l.Location(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		heartbeat.Beat(ctx)
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			info, err = entry.Info()
			if err == nil {
				visit(Entry{path.Join(folder, name), info.Size(), info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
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
	// unsent counts the bytes since the disk was last set to work.
	unsent int
}

// Write keeps the disk busy with a large file, so that Finish has little to wait for.
func (w *localWriter) Write(p []byte) (int, error) {
	const sendBytes = 4 << 20
	n, err := w.File.Write(p)
	w.unsent += n
	if w.unsent >= sendBytes {
		w.unsent = 0
		startWriteback(w.File)
	}
	return n, err
}

func (w *localWriter) Finish() error {
	if err := errors.Join(w.Sync(), w.Close(), syncFolder(filepath.Dir(w.Name()))); err != nil {
		return err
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

// makeFolder is os.MkdirAll that survives a power cut.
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
	return errors.Join(file.Sync(), file.Close())
}

// IsDiskTrouble reports whether an error comes from a disk that is full, or that takes no more writes.
func IsDiskTrouble(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO}, errno)
}

// DiskHint is the way out of disk trouble.
const DiskHint = "make room on that disk, or repair it, and start again; nothing is lost"
