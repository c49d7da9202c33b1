package paimon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sort"

	"merger/internal/storage"
)

// An Avro file that is cut at the end of a block is still a valid file, with fewer records. So each is read together
// with evidence that it is whole:
//
//	manifest          its size, in the manifest list
//	manifest list     its size, in the snapshot
//	index manifest    its number of records, in its own header, since Paimon records no size for it
//
// Older writers record no size for a list, and other engines no number in an index manifest. Such a file needs
// checking only if it ends where a cut could have left it. It is then compared with the rest of the metadata.

// listReference is what a snapshot says of one of its manifest lists.
type listReference struct {
	// name is empty if the snapshot has no such list.
	name string
	// size is 0 if the writer has not recorded it.
	size int64
	// rows is the number of rows in the files that the list adds, less those in the files that it removes.
	rows int64
	// hasManifests is set if the list cannot be empty, even though rows may be 0.
	hasManifests bool
}

func (s *Snapshot) baseList() listReference {
	return listReference{name: s.BaseManifestList, size: s.BaseManifestListSize, rows: s.TotalRecordCount - s.DeltaRecordCount}
}

func (s *Snapshot) deltaList() listReference {
	isOurCompaction := s.CommitKind == Compact && s.Parent() != ""
	return listReference{s.DeltaManifestList, s.DeltaManifestListSize, s.DeltaRecordCount, isOurCompaction}
}

func (s *Snapshot) changelogList() listReference {
	return listReference{name: s.ChangelogManifestList, size: s.ChangelogManifestListSize, rows: s.ChangelogRecordCount}
}

func (t *Table) readLists(ctx context.Context, lists ...listReference) ([]manifestFile, error) {
	return readEach(t, lists, func(list listReference) ([]manifestFile, error) {
		file, err := readRecords[manifestFile](ctx, t, list.name, list.size, manifestListSchema)
		if err == nil && list.size == 0 && file.mayBeCut {
			err = t.checkListRows(ctx, list, file.records)
		}
		return file.records, err
	})
}

// checkListRows compares a list's manifests with the snapshot's count of rows.
func (t *Table) checkListRows(ctx context.Context, list listReference, manifests []manifestFile) error {
	if list.hasManifests && len(manifests) == 0 {
		return t.damaged(errors.New("it is the list of a compaction, and has no manifests"), "manifest", list.name)
	}
	entries, err := t.readManifests(ctx, manifests)
	if err != nil {
		return err
	}
	var rows int64
	for i := range entries {
		if entries[i].Kind == kindAdd {
			rows += entries[i].File.Rows
		} else {
			rows -= entries[i].File.Rows
		}
	}
	if rows != list.rows {
		return t.damaged(fmt.Errorf("its files have %d rows, and the snapshot counts %d", rows, list.rows), "manifest", list.name)
	}
	return nil
}

func (t *Table) readManifests(ctx context.Context, manifests []manifestFile) ([]manifestEntry, error) {
	return readEach(t, manifests, func(m manifestFile) ([]manifestEntry, error) {
		file, err := readRecords[manifestEntry](ctx, t, m.Name, m.Size, manifestSchema)
		return file.records, err
	})
}

func (t *Table) readIndexManifest(ctx context.Context, s *Snapshot) ([]IndexFile, error) {
	file, err := readRecords[IndexFile](ctx, t, s.IndexManifest, 0, indexManifestSchema)
	if err == nil && file.mayBeCut {
		err = t.checkIndexHistory(ctx, s, file.records)
	}
	return file.records, err
}

// checkIndexHistory looks for proof that a snapshot's index manifest has lost records. merger never writes an empty
// one, and only a rollback takes the deletion vector from a data file that stays.
func (t *Table) checkIndexHistory(ctx context.Context, s *Snapshot, indexes []IndexFile) error {
	errEmpty := t.damaged(errors.New("it lists no index file"), "manifest", s.IndexManifest)
	if len(indexes) == 0 && !t.Layout.AllowsOtherEngines && s.Properties[FormatProperty] != "" {
		return errEmpty
	}
	before, first, err := t.findIndexManifestOrigin(ctx, s)
	if before == nil || first == nil {
		return err
	}
	// Paimon's rollback and its compaction of manifests repeat an older snapshot's properties.
	isOurs := first.Parent() != "" && first.Parent() == before.UUID
	if isOurs && len(indexes) == 0 {
		return errEmpty
	}
	mayBeRollback := first.IsRollback() || (!isOurs && first.CommitKind == Overwrite && first.Operation == "")
	if mayBeRollback {
		return nil
	}
	earlier, err := readRecords[IndexFile](ctx, t, before.IndexManifest, 0, indexManifestSchema)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) {
		return nil // The older snapshot has nothing to tell.
	} else if err != nil {
		return err
	}
	state, err := t.loadDataFiles(ctx, s)
	if err != nil {
		return err
	}
	wasMasked := maskedFiles(earlier.records)
	isMasked := maskedFiles(indexes)
	for _, bucket := range state.Buckets() {
		for _, f := range bucket.Files {
			if wasMasked[f.Name] && !isMasked[f.Name] {
				cause := fmt.Errorf("it lacks the deletion vector that %s has in snapshot %d", f.Name, before.ID)
				return t.damaged(cause, "manifest", s.IndexManifest)
			}
		}
	}
	return nil
}

// findIndexManifestOrigin returns the first snapshot that has the index manifest of s, and the one before that. Either
// is nil if the table no longer has it.
func (t *Table) findIndexManifestOrigin(ctx context.Context, s *Snapshot) (before, first *Snapshot, err error) {
	ids, err := t.SnapshotIDs(ctx)
	read := func(id int64) *Snapshot {
		other, readErr := t.Snapshot(ctx, id)
		if !errors.Is(readErr, ErrDamaged) {
			err = errors.Join(err, readErr)
		}
		return other
	}
	at := sort.Search(len(ids), func(i int) bool {
		if ids[i] >= s.ID {
			return true
		}
		other := read(ids[i])
		return other != nil && other.IndexManifest == s.IndexManifest
	})
	if at == 0 || at == len(ids) || ids[at] > s.ID {
		return nil, nil, err
	}
	before = read(ids[at] - 1)
	first = read(ids[at])
	if err != nil {
		return nil, nil, err
	}
	return before, first, nil
}

// maskedFiles returns the names of the data files that have a deletion vector.
func maskedFiles(indexes []IndexFile) map[string]bool {
	names := map[string]bool{}
	for i := range indexes {
		for _, r := range indexes[i].ranges() {
			names[r.DataFile] = true
		}
	}
	return names
}

// CheckFiles fails if a data or index file of a state is missing or short. It takes one listing of the table.
func (t *Table) CheckFiles(ctx context.Context, state *State) error {
	sizes := map[string]int64{}
	for _, bucket := range state.buckets {
		folder, err := t.BucketFolder(bucket.ID)
		if err != nil {
			return err
		}
		for _, f := range bucket.Files {
			if f.ExternalPath == nil {
				sizes[t.path(folder, f.Name)] = f.Size
			}
		}
		for _, f := range bucket.indexFiles() {
			if f.ExternalPath == nil {
				sizes[t.path("index", f.Name)] = f.Size
			}
		}
	}
	if len(sizes) == 0 {
		return nil
	}
	err := t.Store.Walk(ctx, t.Folder, func(file storage.Entry) {
		if file.Size >= sizes[file.Name] {
			delete(sizes, file.Name)
		}
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if err := t.checkFile(ctx, state.Snapshot, name, sizes[name]); err != nil {
			return err
		}
	}
	return nil
}

// checkFile asks for a file by name, since a listing alone proves nothing.
func (t *Table) checkFile(ctx context.Context, s *Snapshot, name string, size int64) error {
	file, err := t.Store.Open(ctx, name)
	if err == nil {
		defer file.Close()
		return Damaged(t.Store.Location(name), checkSize(file.Size(), size))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if stands, err := t.Stands(ctx, s); !stands {
		return err // The file has expired with its snapshot.
	}
	return fmt.Errorf("%s is missing, and snapshot %d needs it; restore it from a backup, or CALL sys.rollback_to with a "+
		"snapshot from before it was written", t.Store.Location(name), s.ID)
}

// checkSize fails for a file that is shorter than it was written.
func checkSize(size, written int64) error {
	if size < written {
		return fmt.Errorf("it has %d of its %d bytes", size, written)
	}
	return nil
}
