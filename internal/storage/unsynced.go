package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"merger/internal/base/heartbeat"
)

// On a local disk, a new file survives a power cut only after two syncs: one of the file, for its content, and one of
// its folder, for its name. Store.Create does both for every file. A commit to a table writes many files into a few
// folders, so it is cheaper to create the files with CreateUnsynced, and then to call SyncFolder once for each folder.

// folderSyncer is a Store whose folders need syncing.
type folderSyncer interface {
	createUnsynced(ctx context.Context, name string) (Writer, error)
	syncFolder(ctx context.Context, folder string) error
}

// CreateUnsynced is like Store.Create, but the writer's Finish makes only the file's content durable. Before anything
// durable refers to the file, the caller must call SyncFolder for the file's folder, and for each folder above it that
// may have gained a subfolder.
func CreateUnsynced(ctx context.Context, store Store, name string) (Writer, error) {
	if syncer, ok := store.(folderSyncer); ok {
		return syncer.createUnsynced(ctx, name)
	}
	return store.Create(ctx, name)
}

// WriteUnsynced is like WriteFile, but uses CreateUnsynced.
func WriteUnsynced(ctx context.Context, store Store, name string, data []byte) error {
	w, err := CreateUnsynced(ctx, store, name)
	if err != nil {
		return err
	}
	return writeAndFinish(w, data)
}

// SyncFolder makes the names of the files and folders directly inside a folder durable. A missing folder is no error.
// In a store without real folders, such as S3, it does nothing.
func SyncFolder(ctx context.Context, store Store, folder string) error {
	if syncer, ok := store.(folderSyncer); ok {
		return syncer.syncFolder(ctx, folder)
	}
	return nil
}

func (l *local) createUnsynced(ctx context.Context, name string) (Writer, error) {
	defer heartbeat.Beat(ctx)
	target := l.Location(name)
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return nil, err
	}
	w, err := newLocalWriter(target)
	if err != nil {
		return nil, err
	}
	w.skipsFolderSync = true
	return w, nil
}

func (l *local) syncFolder(ctx context.Context, folder string) error {
	defer heartbeat.Beat(ctx)
	if err := syncFolder(l.Location(folder)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
