package reread

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/storage"
)

// scratchPattern matches the name of a Scratch's folder.
const scratchPattern = "scratch-*"

// Scratch is a temporary local folder for tables that are computed anew from their sources.
type Scratch struct {
	// Folder may also serve as the state folder of whatever writes those tables.
	Folder string
	lock   io.Closer
	tables int
}

// NewScratch creates a Scratch inside a folder. It must be closed.
func NewScratch(parent string) (*Scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(parent, scratchPattern)
	if err != nil {
		return nil, err
	}
	lock, err := lsm.Lock(folder)
	return &Scratch{Folder: folder, lock: lock}, err
}

// Close deletes the folder.
func (s *Scratch) Close() error {
	err := os.RemoveAll(s.Folder)
	return errors.Join(err, s.lock.Close())
}

// RemoveAbandonedScratches deletes what killed processes have left inside a folder. A failure costs only disk space,
// and is not reported.
func RemoveAbandonedScratches(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if isScratch, _ := filepath.Match(scratchPattern, entry.Name()); isScratch && entry.IsDir() {
			_ = lsm.Remove(filepath.Join(parent, entry.Name())) // This leaves a folder alone that is locked.
		}
	}
}

// NewTable creates an empty table that merges as the given one does, and has the same schema ids. It has no changelog
// and no Iceberg metadata, keeps only its newest snapshot, and lacks the given options.
func (s *Scratch) NewTable(ctx context.Context, like *catalog.Table, without []string) (*catalog.Table, error) {
	store, err := storage.Open(s.Folder, nil)
	if err != nil {
		return nil, err
	}
	versions, err := like.SchemasFrom(ctx, 0)
	if err != nil {
		return nil, err
	}
	definition := new(*like.Schema)
	definition.Options = maps.Clone(definition.Options)
	for _, key := range append([]string{paimon.IcebergOption}, without...) {
		delete(definition.Options, key)
	}
	definition.Options["changelog-producer"] = "none"
	definition.Options["snapshot.num-retained.min"] = "1"
	definition.Options["snapshot.num-retained.max"] = "1"
	versions[len(versions)-1] = definition

	s.tables++
	place := catalog.Place{Store: store, Folder: path.Join("tables", strconv.Itoa(s.tables))}
	for _, version := range versions {
		if err := paimon.WriteSchema(ctx, store, place.Folder, version); err != nil {
			return nil, err
		}
	}
	return catalog.NewTable(like.Name, place, definition)
}

// InsertsOfValues picks the INSERT … VALUES statements that a table has applied, and returns copies of them that write
// to a scratch table.
func InsertsOfValues(
	steps []config.Step, table *catalog.Table, progress checkpoint.Progress, scratch *catalog.Table,
) (aimed []config.Step) {
	for _, insert := range config.InsertsOfValues(steps, table) {
		if slices.Contains(progress.Statements, insert.Identity) {
			aimed = append(aimed, insert.Into(scratch))
		}
	}
	return aimed
}
