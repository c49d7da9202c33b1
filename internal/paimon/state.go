package paimon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// A snapshot is the version of a table that one commit creates. It names manifests, whose entries add or remove data
// files. The files are divided among buckets, the shards of a partition. In a primary-key table, each bucket is an LSM
// tree, and gives the rows that are written to it rising sequence numbers.
//
// An index file holds either deletion vectors, which are bitmaps that mark rows of data files as deleted, or a global
// index, which maps a column's values to the ids of rows.

// State is the set of data and index files that make up a table at one snapshot.
type State struct {
	// Snapshot is nil before the first commit.
	Snapshot *Snapshot
	// buckets holds only the buckets that have data files.
	buckets map[BucketID]*Bucket
	// manifests are the snapshot's manifests. The next snapshot usually lists them again.
	manifests []manifestFile

	// stripes holds the buckets by their number. The first call of Stripe fills it.
	stripes      map[int32]Stripe
	groupStripes sync.Once
}

// Bucket is the files of one bucket at one snapshot.
type Bucket struct {
	ID BucketID
	// Files are ordered by LSM level, and within a level by key. Lower levels hold newer rows.
	Files []*DataFile
	// DeletionVectorFile holds all deletion vectors of a bucket in a primary-key table. It is nil if there are none.
	DeletionVectorFile *IndexFile
	// Indexes is used in a table without a primary key. It holds global indexes and files of deletion vectors.
	Indexes []*IndexFile
	// TotalBuckets is how many buckets the partition had when the files were written.
	TotalBuckets int32
	// floor is the sequence number that the bucket's next row gets, if the bucket has no files. See floorProperty.
	floor int64
}

// Bucket returns the bucket with the given id. A bucket that was never written is returned empty.
func (s *State) Bucket(id BucketID) *Bucket {
	if b := s.buckets[id]; b != nil {
		return b
	}
	return &Bucket{ID: id, floor: s.Snapshot.floor()}
}

// Buckets returns the buckets that have files, in a fixed order.
func (s *State) Buckets() []*Bucket {
	return slices.SortedFunc(maps.Values(s.buckets), func(a, b *Bucket) int { return a.ID.Compare(b.ID) })
}

// SortedRun is the files of one LSM level, in key order. Their key ranges do not overlap.
type SortedRun []*DataFile

// Runs returns the bucket's sorted runs, newest first.
func (b *Bucket) Runs() []SortedRun {
	var runs []SortedRun
	start := 0
	for end := 1; end <= len(b.Files); end++ {
		if end == len(b.Files) || b.Files[end].Level != b.Files[start].Level {
			runs = append(runs, b.Files[start:end:end])
			start = end
		}
	}
	return runs
}

// MaxSequence returns the highest sequence number in the run, or -1 if the run is empty.
func (r SortedRun) MaxSequence() int64 {
	highest := int64(-1)
	for _, f := range r {
		highest = max(highest, f.MaxSequence)
	}
	return highest
}

// MaxSequence returns the highest sequence number in the bucket, or -1 if the bucket is empty.
func (b *Bucket) MaxSequence() int64 { return SortedRun(b.Files).MaxSequence() }

// NextSequence returns the sequence number of the bucket's next row.
func (b *Bucket) NextSequence() int64 {
	if len(b.Files) == 0 {
		return b.floor
	}
	return b.MaxSequence() + 1
}

// NextSequence returns a sequence number above that of every row that the table has had since it was last rolled back
// to an earlier snapshot.
func (s *State) NextSequence() int64 {
	next := s.Snapshot.floor()
	for _, b := range s.buckets {
		next = max(next, b.NextSequence())
	}
	return next
}

// NeedsRescale reports whether the bucket's rows were distributed over a different number of buckets than the table
// has now.
func (t *Table) NeedsRescale(b *Bucket) bool {
	return t.Layout.buckets.needsRescale(b, t.Options.Buckets)
}

// DeletedRowCounts returns how many rows are marked as deleted in each data file, by file name.
func (b *Bucket) DeletedRowCounts() map[string]int64 {
	counts := map[string]int64{}
	for _, index := range b.indexFiles() {
		for _, r := range index.ranges() {
			if r.Cardinality != nil {
				counts[r.DataFile] = *r.Cardinality
			}
		}
	}
	return counts
}

func (b *Bucket) indexFiles() []*IndexFile {
	if b.DeletionVectorFile != nil {
		return []*IndexFile{b.DeletionVectorFile}
	}
	return b.Indexes
}

// VisibleRows returns the number of rows that are not marked as deleted.
func (b *Bucket) VisibleRows() (rows int64) {
	deleted := b.DeletedRowCounts()
	for _, f := range b.Files {
		rows += f.Rows - deleted[f.Name]
	}
	return rows
}

// Same reports whether two versions of a bucket have the same data files and index files.
func (b *Bucket) Same(other *Bucket) bool {
	sameName := func(x, y *IndexFile) bool { return x.Name == y.Name }
	if !slices.EqualFunc(b.indexFiles(), other.indexFiles(), sameName) {
		return false
	}
	if len(b.Files) == 0 && b.floor != other.floor {
		return false // Both may be empty, but their next rows would get different sequence numbers.
	}
	return slices.EqualFunc(b.Files, other.Files, (*DataFile).Same)
}

// Same reports whether two manifest entries describe the same file, at the same level and with the same row ids.
func (f *DataFile) Same(other *DataFile) bool {
	return f.Name == other.Name && f.Level == other.Level && intOrNull(f.FirstRowID) == intOrNull(other.FirstRowID)
}

// sortFiles sorts by level. Within a level, files stay in the order in which they were added. merger adds the files of
// a sorted run in key order.
func (b *Bucket) sortFiles() {
	slices.SortStableFunc(b.Files, func(x, y *DataFile) int { return cmp.Compare(x.Level, y.Level) })
}

// Load reads the state of a snapshot. A nil snapshot gives the empty state.
func (t *Table) Load(ctx context.Context, snapshot *Snapshot) (*State, error) {
	if snapshot == nil {
		return &State{buckets: map[BucketID]*Bucket{}}, nil
	}
	s, err := t.loadDataFiles(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	indexes, err := t.readIndexManifest(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	for i := range indexes {
		index := &indexes[i]
		t.Layout.buckets.attachIndex(s.Bucket(index.BucketID()), index)
	}
	return s, nil
}

// loadDataFiles is Load without the index files. A data file is live if a manifest adds it and none removes it.
func (t *Table) loadDataFiles(ctx context.Context, snapshot *Snapshot) (*State, error) {
	s := &State{Snapshot: snapshot, buckets: map[BucketID]*Bucket{}}
	var err error
	s.manifests, err = t.readLists(ctx, snapshot.baseList(), snapshot.deltaList())
	if err != nil {
		return nil, err
	}
	entries, err := t.readManifests(ctx, s.manifests)
	if err != nil {
		return nil, err
	}
	// A file that moves to another level keeps its name, so the level is part of its identity.
	type identity struct {
		name  string
		level int32
	}
	deleted := map[identity]bool{}
	for i := range entries {
		if e := &entries[i]; e.Kind == kindDelete {
			deleted[identity{e.File.Name, e.File.Level}] = true
		}
	}
	for i := range entries {
		file := entries[i].File
		if deleted[identity{file.Name, file.Level}] {
			continue
		}
		b := s.Bucket(entries[i].bucketID())
		b.Files = append(b.Files, &file)
		b.TotalBuckets = entries[i].TotalBuckets
		s.buckets[b.ID] = b
	}
	for _, b := range s.buckets {
		b.sortFiles()
	}
	return s, nil
}

// LoadLatest reads the state of the newest snapshot.
//
// Another process may delete the snapshot as expired while it is being read, and its manifests then go missing. The
// newest snapshot never expires, so there must then be a newer one, and LoadLatest starts again. If there is no newer
// snapshot, a manifest is really lost, and that is an error.
func (t *Table) LoadLatest(ctx context.Context) (*State, error) {
	var failed *Snapshot
	var failure error
	for {
		snapshot, err := t.LatestSnapshot(ctx)
		if err != nil {
			return nil, err
		}
		if failed != nil && snapshot != nil && snapshot.ID == failed.ID {
			return nil, failure
		}
		state, err := t.Load(ctx, snapshot)
		if !errors.Is(err, fs.ErrNotExist) {
			return state, err
		}
		failed = snapshot
		failure = err
	}
}
