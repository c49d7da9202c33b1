package paimon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"merger/internal/storage"
)

// Each commit creates a snapshot, whose parent is the table's previous snapshot. A manifest is a file whose entries add
// data files to the table or remove them. A snapshot names up to three lists of manifests: the base list gives the data
// files from before the commit, the delta list those that the commit adds or removes, and the changelog list the files
// that describe the commit's changes to rows. A snapshot may also name an index manifest, which lists all index files.

const (
	// manifestsMergeAt is how many manifests may accumulate before a commit replaces them with new manifests that list
	// only the table's current files.
	manifestsMergeAt = 30
	// manifestEntriesMax limits a manifest's size, so that a reader of one partition can skip most manifests.
	manifestEntriesMax = 20_000
	// clockSkewMax limits how far a snapshot's time is moved forward to keep it from preceding its parent's time. A
	// parent whose time is further ahead of this machine's clock was written with a wrong clock, and its time must not
	// spread to later snapshots.
	clockSkewMax = 5 * time.Minute
)

// BucketChange is what a commit does to one bucket, which is one shard of a table's partition. A file that moves to
// another LSM level is in both Removed and Added.
type BucketChange struct {
	// Base is the bucket before the change.
	Base      *Bucket
	Removed   []*DataFile
	Added     []*DataFile
	Changelog []*DataFile
	// DeletionVectorFile becomes the bucket's field of that name. To change nothing, set it to the value in Base.
	DeletionVectorFile *IndexFile
	// Indexes becomes the bucket's field of that name. To change nothing, set it to the value in Base.
	Indexes []*IndexFile
	// Renumbered, if not nil, replaces the bucket's files by the same files with a new FirstRowID. This change is
	// written to the snapshot's base list, and not to its delta list.
	Renumbered []*DataFile
	// TotalBuckets is the partition's number of buckets, which a manifest records with each file. Zero means the
	// table's Options.Buckets.
	TotalBuckets int32
}

// Commit describes a snapshot for Prepare to build.
type Commit struct {
	// Kind is Append, Compact or Overwrite.
	Kind string
	// User is Paimon's commit user, which identifies the writer.
	User       string
	Changes    []*BucketChange
	Properties map[string]string
	// Identifier is Paimon's commit identifier, which numbers one user's commits. If nil, the snapshot's id is used.
	Identifier *int64
	// NextRowID is the first row id that is still free after this commit. If the parent snapshot has a higher value,
	// the new snapshot keeps that value.
	NextRowID int64
}

// Prepare writes the manifests of a commit on top of base, the table's files before the commit, and returns the state
// after the commit. Nothing is visible to readers until the caller publishes that state's snapshot.
func (t *Table) Prepare(ctx context.Context, base *State, commit Commit) (*State, error) {
	snapshot := t.newSnapshot(base.Snapshot, commit)
	t.Layout.buckets.recordSequenceFloor(base, snapshot)
	p := preparation{
		table: t,
		base:  base,
		next:  &State{Snapshot: snapshot, buckets: maps.Clone(base.buckets), manifests: base.manifests},
	}
	for _, change := range commit.Changes {
		p.apply(change)
	}
	snapshot.TotalRecordCount += snapshot.DeltaRecordCount

	var writes errgroup.Group
	writes.SetLimit(storage.WritesAtOnce(t.Store))
	writes.Go(func() error { return p.writeBaseList(ctx) })
	writes.Go(func() error { return p.writeDeltaList(ctx) })
	writes.Go(func() error { return p.writeChangelogList(ctx) })
	writes.Go(func() error { return p.writeIndexManifest(ctx) })
	err := writes.Wait()
	p.next.manifests = slices.Concat(p.next.manifests, p.deltaManifests)
	if err != nil {
		return p.next, err
	}
	return p.next, t.syncFolders(ctx, commit.Changes)
}

// newSnapshot returns the snapshot that follows parent, without its manifest lists. The parent is nil in a new table.
func (t *Table) newSnapshot(parent *Snapshot, commit Commit) *Snapshot {
	id, nextRowID := parent.Next()
	s := &Snapshot{
		Version: snapshotVersion, UUID: uuid.NewString(), ID: id, SchemaID: t.Schema.ID,
		CommitUser: commit.User, CommitIdentifier: id, CommitKind: commit.Kind,
		TimeMillis: time.Now().UnixMilli(), Properties: commit.Properties,
	}
	if commit.Identifier != nil {
		s.CommitIdentifier = *commit.Identifier
	}
	if t.Options.TracksRows {
		s.NextRowID = new(max(nextRowID, commit.NextRowID))
	}
	if parent == nil {
		return s
	}
	if !parent.isAfter(time.UnixMilli(s.TimeMillis).Add(clockSkewMax)) {
		s.TimeMillis = max(s.TimeMillis, parent.TimeMillis)
	}
	s.IndexManifest = parent.IndexManifest
	s.TotalRecordCount = parent.TotalRecordCount
	s.Watermark = parent.Watermark
	s.SchemaID = max(s.SchemaID, parent.SchemaID)
	return s
}

// preparation is the work of one call of Prepare. Its four write methods run in parallel, and each sets different
// fields of the new snapshot.
type preparation struct {
	table *Table
	base  *State
	next  *State

	// delta holds the entries of the data files that the commit adds or removes.
	delta []manifestEntry
	// deltaManifests are the manifests that delta was written to.
	deltaManifests []manifestFile
	changelog      []manifestEntry
	indexesChanged bool
	renumbersRows  bool
}

// apply adds one bucket's change to the next state, and to the entries that the manifests will hold.
func (p *preparation) apply(change *BucketChange) {
	before := change.Base
	after := change.Apply()
	after.TotalBuckets = cmp.Or(change.TotalBuckets, int32(p.table.Options.Buckets))
	// Removals come first. A file that moves to another level has an entry that removes it and one that adds it. If the
	// removal came last, Paimon would take the file to be unused, and delete it when it expires old snapshots.
	p.delta = appendEntries(p.delta, kindDelete, before, change.Removed)
	p.delta = appendEntries(p.delta, kindAdd, after, change.Added)
	p.changelog = appendEntries(p.changelog, kindAdd, after, change.Changelog)
	p.next.Snapshot.DeltaRecordCount += countRows(change.Added) - countRows(change.Removed)
	p.next.Snapshot.ChangelogRecordCount += countRows(change.Changelog)
	if change.changesIndexes() {
		p.indexesChanged = true
	}
	if change.Renumbered != nil {
		p.renumbersRows = true
	}
	if len(after.Files) == 0 {
		delete(p.next.buckets, before.ID)
	} else {
		p.next.buckets[before.ID] = after
	}
}

// writeBaseList writes the list of the manifests to which the snapshot's delta applies.
func (p *preparation) writeBaseList(ctx context.Context) (err error) {
	switch {
	case p.renumbersRows:
		// A delta list cannot change the row ids of files, so the base list has the files with their new ids.
		p.next.manifests, err = p.table.writeMergedManifests(ctx, p.next)
	case len(p.base.manifests) >= manifestsMergeAt+p.base.fileCount()/manifestEntriesMax:
		p.next.manifests, err = p.table.writeMergedManifests(ctx, p.base)
	}
	if err != nil {
		return err
	}
	s := p.next.Snapshot
	s.BaseManifestList, s.BaseManifestListSize, err = p.table.writeList(ctx, p.next.manifests)
	return err
}

func (p *preparation) writeDeltaList(ctx context.Context) (err error) {
	p.deltaManifests, err = p.table.writeManifests(ctx, p.delta)
	if err != nil {
		return err
	}
	s := p.next.Snapshot
	s.DeltaManifestList, s.DeltaManifestListSize, err = p.table.writeList(ctx, p.deltaManifests)
	return err
}

func (p *preparation) writeChangelogList(ctx context.Context) error {
	manifests, err := p.table.writeManifests(ctx, p.changelog)
	if err != nil || len(manifests) == 0 {
		return err
	}
	s := p.next.Snapshot
	s.ChangelogManifestList, s.ChangelogManifestListSize, err = p.table.writeList(ctx, manifests)
	return err
}

func (p *preparation) writeIndexManifest(ctx context.Context) (err error) {
	if p.indexesChanged {
		p.next.Snapshot.IndexManifest, err = p.table.writeIndexManifest(ctx, p.next)
	}
	return err
}

func (c *BucketChange) changesIndexes() bool {
	return c.DeletionVectorFile != c.Base.DeletionVectorFile || !slices.Equal(c.Indexes, c.Base.Indexes)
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
	b := &Bucket{
		ID:                 c.Base.ID,
		Files:              append(kept, c.Added...),
		DeletionVectorFile: c.DeletionVectorFile,
		Indexes:            c.Indexes,
	}
	b.sortFiles()
	return b
}

// Discard deletes the files that a change has written. The change must not have been committed, and must not move
// files between levels, because a moved file is in Added although the table still needs it.
func (t *Table) Discard(ctx context.Context, c *BucketChange) error {
	var errs []error
	for _, f := range slices.Concat(c.Added, c.Changelog) {
		errs = append(errs, t.DeleteFile(ctx, c.Base.ID, f.Name))
	}
	if c.DeletionVectorFile != nil && c.DeletionVectorFile != c.Base.DeletionVectorFile {
		errs = append(errs, t.DeleteIndex(ctx, c.DeletionVectorFile))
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
