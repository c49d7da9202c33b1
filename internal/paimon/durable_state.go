package paimon

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"merger/internal/state/manifest"
)

// A snapshot is the version of a table that one commit creates. A durable state is a sorted map that merger stores in
// the table's folder; see package state. A state manifest lists the files of all of a table's states.

// StateProperty is the snapshot property that names the state manifest. A table without states lacks it.
const StateProperty = "merger.state"

// StateManifest returns the name of the snapshot's state manifest, or "" if it has none.
func (s *Snapshot) StateManifest() string { return s.Properties[StateProperty] }

// addStateFiles adds to paths a snapshot's state manifest, and the files that the manifest names. It reads nothing if
// the manifest is in paths already, because its files are then in paths too. After an error, paths is unchanged.
func (t *Table) addStateFiles(ctx context.Context, paths pathSet, s *Snapshot) error {
	name := s.StateManifest()
	if name == "" || paths[t.path(manifest.Folder, name)] {
		return nil
	}
	states, err := manifest.Read(ctx, t.Store, t.Folder, name)
	if err != nil {
		return err
	}
	paths[t.path(manifest.Folder, name)] = true
	for file := range states.Files() {
		paths[t.path(manifest.Folder, file)] = true
	}
	return nil
}

// addExpiredStateFiles adds to unused the state manifests and the state files of some expired snapshots, and adds to
// used those of the oldest snapshot that is kept. No later snapshot needs a file that this snapshot lacks, since a file
// that has left the manifest never comes back.
func (t *Table) addExpiredStateFiles(
	ctx context.Context, unused, used pathSet, expired []*Snapshot, oldest *Snapshot,
) error {
	if oldest.Properties[FormatProperty] == "" {
		// Another engine's snapshot names no state, although merger's next snapshot does. The files that the expired
		// snapshots alone have needed are left for orphan removal.
		return nil
	}
	if !slices.ContainsFunc(expired, func(s *Snapshot) bool { return s.StateManifest() != oldest.StateManifest() }) {
		return nil
	}
	for _, s := range expired {
		// The files that a missing or damaged manifest names are left for orphan removal too.
		err := t.addStateFiles(ctx, unused, s)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, manifest.ErrDamaged) {
			return err
		}
	}
	return t.addStateFiles(ctx, used, oldest)
}

// addStateSizes adds the size of each of a snapshot's state files to sizes. The snapshot may be nil.
func (t *Table) addStateSizes(ctx context.Context, sizes map[string]int64, s *Snapshot) error {
	if s == nil {
		return nil
	}
	states, err := manifest.Read(ctx, t.Store, t.Folder, s.StateManifest())
	if errors.Is(err, fs.ErrNotExist) {
		return t.checkFile(ctx, s, t.path(manifest.Folder, s.StateManifest()), 0)
	}
	for name, file := range states.Files() {
		sizes[t.path(manifest.Folder, name)] = file.Size
	}
	return err
}
