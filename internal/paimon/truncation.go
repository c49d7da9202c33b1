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

// This file detects truncated metadata.
//
// Each commit creates a snapshot, which leads to three kinds of Avro file. A manifest list lists manifests. A manifest
// lists data files that were added or removed. An index manifest lists index files, such as those that hold deletion
// vectors: the bitmaps of the deleted rows of data files.
//
// An Avro file that is truncated at the end of a block is still a valid Avro file, with fewer records. A reader that
// believed such a file would lose data files or deletion vectors. So each file is checked against a size or a count
// that is stored elsewhere:
//
//	manifest          its size is in the manifest list
//	manifest list     its size is in the snapshot
//	index manifest    its number of records is in its own header, because Paimon records no size for it
//
// Older writers record no size for a manifest list, and other engines, such as Flink, put no count in an index
// manifest. If such a file ends right after its header or after a full block, as a truncated file could, its records
// are compared with the rest of the table's metadata.

// listReference is what a snapshot records about one of its manifest lists.
type listReference struct {
	// name is empty if the snapshot has no such list.
	name string
	// size is 0 if the writer has not recorded it.
	size int64
	// rows is the number of rows in the files that the list adds, less those in the files that it removes.
	rows int64
	// hasManifests is set if the list must have a manifest, even if rows is 0.
	hasManifests bool
}

func (s *Snapshot) baseList() listReference {
	rows := s.TotalRecordCount - s.DeltaRecordCount
	return listReference{name: s.BaseManifestList, size: s.BaseManifestListSize, rows: rows}
}

func (s *Snapshot) deltaList() listReference {
	// A compaction by merger always changes some file, although it may keep the number of rows.
	isOurCompaction := s.CommitKind == Compact && s.Parent() != ""
	return listReference{s.DeltaManifestList, s.DeltaManifestListSize, s.DeltaRecordCount, isOurCompaction}
}

func (s *Snapshot) changelogList() listReference {
	return listReference{name: s.ChangelogManifestList, size: s.ChangelogManifestListSize, rows: s.ChangelogRecordCount}
}

// readLists returns the manifests that the lists name, in order.
func (t *Table) readLists(ctx context.Context, lists ...listReference) ([]manifestFile, error) {
	return readEach(t, lists, func(list listReference) ([]manifestFile, error) {
		file, err := readRecords[manifestFile](ctx, t, list.name, list.size, manifestListSchema)
		if err == nil && list.size == 0 && file.mayBeTruncated {
			err = t.checkListRows(ctx, list, file.records)
		}
		return file.records, err
	})
}

// checkListRows fails unless the files in a list's manifests add up to the number of rows that the snapshot records.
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
		cause := fmt.Errorf("its files have %d rows, and the snapshot counts %d", rows, list.rows)
		return t.damaged(cause, "manifest", list.name)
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
	if err == nil && file.mayBeTruncated {
		err = t.checkIndexHistory(ctx, s, file.records)
	}
	return file.records, err
}

// checkIndexHistory fails if the table's history proves that a snapshot's index manifest has lost records. Two facts
// give such proof. merger never writes an empty index manifest. And a data file keeps its deletion vector for as long
// as the file is in the table, unless the table is rolled back.
func (t *Table) checkIndexHistory(ctx context.Context, s *Snapshot, indexes []IndexFile) error {
	errEmpty := t.damaged(errors.New("it lists no index file"), "manifest", s.IndexManifest)
	if len(indexes) == 0 && !t.Layout.AllowsOtherEngines && s.Properties[FormatProperty] != "" {
		return errEmpty
	}
	before, first, err := t.findIndexManifestOrigin(ctx, s)
	if before == nil || first == nil {
		return err
	}
	// Only merger records the UUID of a snapshot's parent. But Paimon copies an older snapshot's properties, including
	// that UUID, when it rolls back or compacts manifests. So merger has written the snapshot only if the UUID is that
	// of the snapshot just before it.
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
		return nil // The older index manifest is unreadable, so it proves nothing.
	}
	if err != nil {
		return err
	}
	state, err := t.loadDataFiles(ctx, s)
	if err != nil {
		return err
	}
	hadVector := filesWithDeletionVectors(earlier.records)
	hasVector := filesWithDeletionVectors(indexes)
	for _, bucket := range state.Buckets() {
		for _, f := range bucket.Files {
			if hadVector[f.Name] && !hasVector[f.Name] {
				cause := fmt.Errorf("it lacks the deletion vector that %s has in snapshot %d", f.Name, before.ID)
				return t.damaged(cause, "manifest", s.IndexManifest)
			}
		}
	}
	return nil
}

// findIndexManifestOrigin finds, by binary search, the first snapshot that names the same index manifest as s. It also
// returns the snapshot before that first snapshot. Either result is nil if it has expired or is damaged.
func (t *Table) findIndexManifestOrigin(ctx context.Context, s *Snapshot) (before, first *Snapshot, err error) {
	ids, err := t.SnapshotIDs(ctx)
	// read adds its error to err, because sort.Search cannot pass an error on.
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

// filesWithDeletionVectors returns the names of the data files that have a deletion vector in the index files.
func filesWithDeletionVectors(indexes []IndexFile) map[string]bool {
	names := map[string]bool{}
	for i := range indexes {
		for _, r := range indexes[i].ranges() {
			names[r.DataFile] = true
		}
	}
	return names
}

// CheckFiles fails if a data file, an index file or a file of durable state is missing or truncated. It lists the
// table's folder once.
func (t *Table) CheckFiles(ctx context.Context, state *State) error {
	// sizes holds the expected size of each file that has not been found intact yet.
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
	if err := t.addStateSizes(ctx, sizes, state.Snapshot); err != nil {
		return err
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

// checkFile opens a file that the listing in CheckFiles omits or shows too short, and fails if the file really is
// missing or truncated. The listing itself may be what is wrong.
func (t *Table) checkFile(ctx context.Context, s *Snapshot, name string, size int64) error {
	file, err := t.Store.Open(ctx, name)
	if err == nil {
		defer file.Close()
		return damagedError(t.Store.Location(name), checkSize(file.Size(), size))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if exists, err := t.HasSnapshot(ctx, s); !exists {
		return err // The snapshot has expired meanwhile, and the file with it.
	}
	return fmt.Errorf("%s is missing, and snapshot %d needs it; restore it from a backup, "+
		"or CALL sys.rollback_to with a snapshot from before it was written", t.Store.Location(name), s.ID)
}

// checkSize fails if a file's size is below the number of bytes that were written to it.
func checkSize(size, written int64) error {
	if size < written {
		return fmt.Errorf("it has %d of its %d bytes", size, written)
	}
	return nil
}
