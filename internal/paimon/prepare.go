package paimon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"merger/internal/storage"
)

const (
	// manifestsFoldAt is how many manifests may pile up before the live files are listed afresh.
	manifestsFoldAt = 30
	// manifestEntriesMax lets a reader skip the manifests of other partitions in a large table.
	manifestEntriesMax = 20_000
	// clockSkewMax is how far a snapshot's time is moved on to stay in order with its parent's. A parent that is further
	// ahead had a wrong clock, which must not be handed down.
	clockSkewMax = 5 * time.Minute
)

// BucketChange is what a commit does to one bucket. A file that changes level is both removed and added.
type BucketChange struct {
	// Base is the version of the bucket that the change was made for.
	Base           *Bucket
	Removed, Added []*DataFile
	Changelog      []*DataFile
	// Vectors replaces the bucket's vector file.
	Vectors *IndexFile
	// Indexes replaces the bucket's, in a table without a key.
	Indexes []*IndexFile
	// Renumbered, if set, replaces the bucket's files with the same ones under other row ids. No delta shows that.
	Renumbered []*DataFile
	// Among, unless it is 0, takes the place of the table's number of buckets.
	Among int32
}

// Commit is what Prepare needs beyond the state that it builds on.
type Commit struct {
	Kind       string
	User       string
	Changes    []*BucketChange
	Properties map[string]string
	// Identifier numbers the user's commits. Unless it is set, the snapshot's id does.
	Identifier *int64
	// NextRowID is carried on from the snapshot before, unless this is higher.
	NextRowID int64
}

// Prepare writes the manifests of a commit, and returns the state that publishing its snapshot would give.
func (t *Table) Prepare(ctx context.Context, base *State, c Commit) (*State, error) {
	s := &Snapshot{
		Version: snapshotVersion, UUID: uuid.NewString(), ID: 1, SchemaID: t.Schema.ID,
		CommitUser: c.User, CommitKind: c.Kind, TimeMillis: time.Now().UnixMilli(), Properties: c.Properties,
	}
	if parent := base.Snapshot; parent != nil {
		s.ID = parent.ID + 1
		if !parent.isAhead(time.UnixMilli(s.TimeMillis).Add(clockSkewMax)) {
			s.TimeMillis = max(s.TimeMillis, parent.TimeMillis)
		}
		s.IndexManifest = parent.IndexManifest
		s.TotalRecordCount = parent.TotalRecordCount
		s.Watermark = parent.Watermark
		s.SchemaID = max(s.SchemaID, parent.SchemaID)
	}
	s.CommitIdentifier = s.ID
	if c.Identifier != nil {
		s.CommitIdentifier = *c.Identifier
	}
	if _, rowID := base.Snapshot.Next(); t.Options.TracksRows {
		s.NextRowID = new(max(rowID, c.NextRowID))
	}

	next := &State{Snapshot: s, buckets: maps.Clone(base.buckets), manifests: base.manifests}
	var delta, changelog []manifestEntry
	vectorsChanged := false
	listed := base
	for _, change := range c.Changes {
		id := change.Base.ID
		after := change.Apply()
		after.Among = cmp.Or(change.Among, int32(t.Options.Buckets))
		// Paimon's expiry would delete a moved file whose ADD came before its DELETE.
		delta = appendEntries(delta, kindDelete, change.Base, change.Removed)
		delta = appendEntries(delta, kindAdd, after, change.Added)
		changelog = appendEntries(changelog, kindAdd, after, change.Changelog)
		s.DeltaRecordCount += countRows(change.Added) - countRows(change.Removed)
		s.ChangelogRecordCount += countRows(change.Changelog)
		vectorsChanged = vectorsChanged || change.Vectors != change.Base.Vectors || !slices.Equal(change.Indexes, change.Base.Indexes)
		if change.Renumbered != nil {
			listed = next
		}
		next.buckets[id] = after
		if len(after.Files) == 0 {
			delete(next.buckets, id)
		}
	}
	t.Layout.buckets.recordSequenceFloor(base, s)
	s.TotalRecordCount += s.DeltaRecordCount

	var writes errgroup.Group
	writes.SetLimit(storage.WritesAtOnce(t.Store))
	var added []manifestFile
	writes.Go(func() (err error) {
		if listed != base || len(base.manifests) >= manifestsFoldAt+base.fileCount()/manifestEntriesMax {
			next.manifests, err = t.foldManifests(ctx, listed)
			if err != nil {
				return err
			}
		}
		s.BaseManifestList, s.BaseManifestListSize, err = t.writeList(ctx, next.manifests)
		return err
	})
	writes.Go(func() (err error) {
		added, err = t.writeManifests(ctx, delta)
		if err != nil {
			return err
		}
		s.DeltaManifestList, s.DeltaManifestListSize, err = t.writeList(ctx, added)
		return err
	})
	writes.Go(func() error {
		manifests, err := t.writeManifests(ctx, changelog)
		if len(manifests) > 0 {
			s.ChangelogManifestList, s.ChangelogManifestListSize, err = t.writeList(ctx, manifests)
		}
		return err
	})
	writes.Go(func() (err error) {
		if vectorsChanged {
			s.IndexManifest, err = t.writeIndexManifest(ctx, next)
		}
		return err
	})
	err := writes.Wait()
	next.manifests = slices.Concat(next.manifests, added)
	return next, err
}

// Apply returns the bucket after the change.
func (c *BucketChange) Apply() *Bucket {
	removed := map[*DataFile]bool{}
	for _, f := range c.Removed {
		removed[f] = true
	}
	kept := slices.DeleteFunc(slices.Clone(c.Base.Files), func(f *DataFile) bool { return removed[f] })
	if c.Renumbered != nil {
		kept = c.Renumbered
	}
	b := &Bucket{ID: c.Base.ID, Files: append(kept, c.Added...), Vectors: c.Vectors, Indexes: c.Indexes}
	b.sortFiles()
	return b
}

// Discard deletes the files of a change that no snapshot names, and that moves no file between levels.
func (t *Table) Discard(ctx context.Context, c *BucketChange) error {
	var errs []error
	for _, f := range slices.Concat(c.Added, c.Changelog) {
		errs = append(errs, t.DeleteFile(ctx, c.Base.ID, f.Name))
	}
	if c.Vectors != nil && c.Vectors != c.Base.Vectors {
		errs = append(errs, t.DeleteIndex(ctx, c.Vectors))
	}
	return errors.Join(errs...)
}

func countRows(files []*DataFile) (rows int64) {
	for _, f := range files {
		rows += f.Rows
	}
	return rows
}

func (s *State) fileCount() (count int) {
	for _, b := range s.buckets {
		count += len(b.Files)
	}
	return count
}

func appendEntries(entries []manifestEntry, kind int32, b *Bucket, files []*DataFile) []manifestEntry {
	for _, f := range files {
		entries = append(entries,
			manifestEntry{manifestVersion, kind, []byte(b.ID.Partition), b.ID.Bucket, b.Among, *f})
	}
	return entries
}

func (t *Table) foldManifests(ctx context.Context, s *State) ([]manifestFile, error) {
	var entries []manifestEntry
	for _, b := range s.Buckets() {
		entries = appendEntries(entries, kindAdd, b, b.Files)
	}
	return t.writeManifests(ctx, entries)
}

func (t *Table) writeManifests(ctx context.Context, entries []manifestEntry) ([]manifestFile, error) {
	var manifests []manifestFile
	for chunk := range slices.Chunk(entries, manifestEntriesMax) {
		m := manifestFile{Version: manifestVersion, Name: newName("manifest"), SchemaID: t.Schema.ID}
		for i := range chunk {
			m.Deleted += int64(chunk[i].Kind)
		}
		m.Added = int64(len(chunk)) - m.Deleted
		m.MinRowID, m.MaxRowID = rowIDBounds(chunk)
		var err error
		m.PartitionStats, err = t.partitionStats(chunk)
		if err != nil {
			return nil, err
		}
		m.Size, err = writeRecords(ctx, t, m.Name, manifestSchema, chunk)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, m)
	}
	return manifests, nil
}

// rowIDBounds returns nils unless every file has row ids.
func rowIDBounds(entries []manifestEntry) (lowest, highest *int64) {
	low := int64(math.MaxInt64)
	high := int64(0)
	for i := range entries {
		f := &entries[i].File
		if f.FirstRowID == nil {
			return nil, nil
		}
		low = min(low, *f.FirstRowID)
		high = max(high, *f.FirstRowID+f.Rows-1)
	}
	return &low, &high
}

func (t *Table) writeList(ctx context.Context, manifests []manifestFile) (name string, size int64, err error) {
	name = newName("manifest-list")
	size, err = writeRecords(ctx, t, name, manifestListSchema, manifests)
	return name, size, err
}

func (t *Table) writeIndexManifest(ctx context.Context, s *State) (string, error) {
	var files []IndexFile
	for _, b := range s.Buckets() {
		for _, index := range b.indexFiles() {
			files = append(files, *index)
		}
	}
	if len(files) == 0 {
		return "", nil
	}
	name := newName("index-manifest")
	_, err := writeRecords(ctx, t, name, indexManifestSchema, files)
	return name, err
}
