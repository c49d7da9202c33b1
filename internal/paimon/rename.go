package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/internal/storage"
)

// Renaming a table moves its folder; package catalog has the steps. This file has the two things that a table stores
// meanwhile. The marker merger/renaming says that a renaming has begun and not ended. The barrier is a last snapshot in
// the old folder, on which merger commits nothing. It is needed only where a folder must be copied file by file.

const (
	renamingMarker = "renaming"
	// barrierProperty marks a barrier, and holds the table's new name.
	barrierProperty = "merger.renamed-to"
	// barrierAttemptsMax bounds the races for the next snapshot that a barrier may lose.
	barrierAttemptsMax = 1000
)

// ErrRenaming is wrapped by the error for a folder whose table is being renamed.
var ErrRenaming = errors.New("is being renamed")

// Renaming is the content of the marker. The names are those of folders in one database.
type Renaming struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Err returns the error for a folder that cannot be used until the renaming has ended.
func (r Renaming) Err(location string) error {
	return fmt.Errorf("%s %w; if no process is doing that, finish it with ALTER TABLE `%s` RENAME TO `%s`",
		location, ErrRenaming, r.From, r.To)
}

// RenamingMarker returns the marker in a table's folder.
func RenamingMarker(store storage.Store, folder string) storage.Marker {
	return storage.Marker{Store: store, Name: path.Join(folder, OwnFolder, renamingMarker)}
}

// ReadRenaming returns the content of the marker in a table's folder, or the zero Renaming if there is none.
func ReadRenaming(ctx context.Context, store storage.Store, folder string) (r Renaming, err error) {
	marker := RenamingMarker(store, folder)
	data, found, err := marker.Read(ctx)
	if !found {
		return r, err
	}
	return r, damagedError(store.Location(marker.Name), json.Unmarshal(data, &r))
}

// Mark stores the marker in a table's folder.
func (r Renaming) Mark(ctx context.Context, store storage.Store, folder string) error {
	stored, err := ReadRenaming(ctx, store, folder)
	if stored == r || err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return RenamingMarker(store, folder).Replace(ctx, data)
}

// CheckNotRenamed fails if a snapshot, which may be nil, is a barrier.
func (t *Table) CheckNotRenamed(s *Snapshot) error {
	if s == nil || s.Properties[barrierProperty] == "" {
		return nil
	}
	return Renaming{From: path.Base(t.Location()), To: s.Properties[barrierProperty]}.Err(t.Location())
}

// Bar commits a barrier, unless the newest snapshot is that barrier already, and returns the name of its file within
// the table. A barrier has the rows of the snapshot before it.
func (t *Table) Bar(ctx context.Context, newName string) (file string, err error) {
	for range barrierAttemptsMax {
		latest, err := t.LoadLatest(ctx)
		if err != nil {
			return "", err
		}
		parent := latest.Snapshot
		if parent != nil && parent.Properties[barrierProperty] == newName {
			return numbered("snapshot", parent.ID), nil
		}
		if err := t.CheckNotRenamed(parent); err != nil {
			return "", err
		}
		properties := map[string]string{}
		if parent != nil {
			maps.Copy(properties, parent.Properties)
			properties[ParentProperty] = parent.UUID
		}
		properties[barrierProperty] = newName
		properties[EpochProperty] = barrierProperty // This stops a running writer of an earlier release.
		barred, err := t.Prepare(ctx, latest, Commit{Kind: Compact, User: "merger-rename", Properties: properties})
		if err != nil {
			return "", err
		}
		if err := t.PublishSnapshot(ctx, barred.Snapshot); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return "", fmt.Errorf("other writers of %s keep committing; stop them, and try again", t.Location())
}

// IsWriterFile reports whether a name within a table's folder is one that a writer may create after its table has been
// dropped or renamed, before it notices.
func IsWriterFile(name string) bool {
	folder, _, _ := strings.Cut(name, "/")
	return namedBySnapshots.MatchString(name) || storage.IsTemporary(name) ||
		slices.Contains([]string{OwnFolder, "snapshot", "metadata", "consumer"}, folder)
}
