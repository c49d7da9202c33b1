package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// RenamesFolders reports whether RenameFolder works in a store. An object store can only copy files.
func RenamesFolders(store Store) bool {
	_, isLocal := store.(*local)
	return isLocal
}

// RenameFolder gives a folder another name in the same parent, atomically and durably. It fails with fs.ErrExist if
// there are files in or below a folder with that name.
func RenameFolder(store Store, from, to string) error {
	target := store.Location(to)
	removeEmptyFolders(target)
	err := os.Rename(store.Location(from), target)
	if errors.Is(err, syscall.ENOTEMPTY) {
		return errors.Join(fs.ErrExist, err)
	}
	if err != nil {
		return err
	}
	return syncFolder(filepath.Dir(target))
}

// removeEmptyFolders removes a folder and its subfolders, as far as they hold no files.
func removeEmptyFolders(folder string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return
	}
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyFolders(filepath.Join(folder, entry.Name()))
		}
	}
	_ = os.Remove(folder) // This fails if the folder is not empty.
}

// CopyFile copies a file within a store, and replaces a file that has the new name. It does nothing if the original has
// been deleted, which a read and a listing must agree on.
func CopyFile(ctx context.Context, store Store, from, to string) error {
	return UntilReadsAgree(store, func() (listedButMissing string, err error) {
		err = copyExisting(ctx, store, from, to)
		if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		listed, err := store.List(ctx, path.Dir(from))
		if err != nil || !slices.Contains(listed, path.Base(from)) {
			return "", err
		}
		return from, nil
	})
}

func copyExisting(ctx context.Context, store Store, from, to string) error {
	original, err := store.Open(ctx, from)
	if err != nil {
		return err
	}
	defer original.Close()
	content := io.NewSectionReader(original, 0, original.Size())
	const chunkBytes = 4 << 20
	buffer := make([]byte, min(original.Size(), chunkBytes))
	if original.Size() <= chunkBytes {
		if _, err := io.ReadFull(content, buffer); err != nil {
			return err
		}
		return store.Replace(ctx, to, buffer)
	}
	if err := store.Delete(ctx, to); err != nil {
		return err
	}
	copied, err := store.Create(ctx, to)
	if err != nil {
		return err
	}
	defer copied.Abort()
	if _, err := io.CopyBuffer(struct{ io.Writer }{copied}, content, buffer); err != nil {
		return err
	}
	return copied.Finish()
}
