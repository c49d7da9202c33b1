package storage

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
)

// Marker is a small durable file whose existence records a fact, such as that an SQL statement has run. No snapshot
// (version) of a table lists a marker among its files, so neither rolling the table back nor expiring its old snapshots
// removes the marker.
type Marker struct {
	Store Store
	Name  string
}

// Create writes the marker. If the marker exists already, Create succeeds and leaves the content as it is.
func (m Marker) Create(ctx context.Context, content []byte) error {
	err := m.Store.Publish(ctx, m.Name, content)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Replace deletes the marker, and creates it again with new content. A crash between the two steps leaves no marker.
func (m Marker) Replace(ctx context.Context, content []byte) error {
	if err := m.Store.Delete(ctx, m.Name); err != nil {
		return err
	}
	return m.Create(ctx, content)
}

// Read returns the marker's content. It reports the marker as not found only if a listing of its folder lacks it too,
// since a faulty gateway can answer a read with a false "not found".
func (m Marker) Read(ctx context.Context) (content []byte, found bool, err error) {
	return ReadIfExists(ctx, m.Store, m.Name)
}

// Exists reports whether the marker has been created.
func (m Marker) Exists(ctx context.Context) (bool, error) {
	_, found, err := m.Read(ctx)
	return found, err
}

// ReadMarkers returns the content of each marker in a folder whose name starts with prefix. The keys are the names
// within the folder.
func ReadMarkers(ctx context.Context, store Store, folder, prefix string) (contents map[string][]byte, err error) {
	err = UntilReadsAgree(store, func() (listedButMissing string, err error) {
		names, err := store.List(ctx, folder)
		if err != nil {
			return "", err
		}
		contents = map[string][]byte{}
		for _, name := range names {
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			file := path.Join(folder, name)
			contents[name], err = ReadFile(ctx, store, file)
			if errors.Is(err, fs.ErrNotExist) {
				return file, nil
			}
			if err != nil {
				return "", err
			}
		}
		return "", nil
	})
	return contents, err
}
