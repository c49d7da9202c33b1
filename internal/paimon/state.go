package paimon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
)

// State is what a snapshot holds.
type State struct {
	// Snapshot is nil before the first commit.
	Snapshot  *Snapshot
	buckets   map[BucketID]*Bucket
	manifests []manifestFile
}

// Bucket is the files of one bucket.
type Bucket struct {
	ID BucketID
	// Files are ordered by level, so newest first, and within a level by key.
	Files []*DataFile
	// Vectors holds all deletion vectors of a key table's bucket. It is nil while no row is masked.
	Vectors *IndexFile
	// Indexes are those of a table without a key: any number of files of deletion vectors, and global indexes.
	Indexes []*IndexFile
	// Among is the number of buckets that the partition had when the files were written.
	Among int32
	floor int64
}

// Bucket returns a bucket, which is empty if it was never written.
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

// Run is the files of one level. Their keys do not overlap.
type Run []*DataFile

// Runs returns the bucket's sorted runs, newest first.
func (b *Bucket) Runs() []Run {
	var runs []Run
	for start, end := 0, 0; start < len(b.Files); start = end {
		for end < len(b.Files) && b.Files[end].Level == b.Files[start].Level {
			end++
		}
		runs = append(runs, b.Files[start:end:end])
	}
	return runs
}

// MaxSequence returns the highest sequence number in the run, or -1.
func (r Run) MaxSequence() int64 {
	highest := int64(-1)
	for _, f := range r {
		highest = max(highest, f.MaxSequence)
	}
	return highest
}

// MaxSequence returns the highest sequence number in the bucket, or -1.
func (b *Bucket) MaxSequence() int64 { return Run(b.Files).MaxSequence() }

// NextSequence returns the sequence number of the bucket's next row.
func (b *Bucket) NextSequence() int64 {
	if len(b.Files) == 0 {
		return b.floor
	}
	return b.MaxSequence() + 1
}

// NextSequence returns a number above those of all rows that the table has had since its last rollback.
func (s *State) NextSequence() int64 {
	next := s.Snapshot.floor()
	for _, b := range s.buckets {
		next = max(next, b.NextSequence())
	}
	return next
}

// IsMisplaced reports whether a bucket of a key table is one of another number than the table's.
func (t *Table) IsMisplaced(b *Bucket) bool {
	return t.Layout.buckets.needsRescale(b, t.Options.Buckets)
}

// Masked returns the number of masked rows, by file name.
func (b *Bucket) Masked() map[string]int64 {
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
	if b.Vectors != nil {
		return []*IndexFile{b.Vectors}
	}
	return b.Indexes
}

// VisibleRows returns the number of rows that are not masked.
func (b *Bucket) VisibleRows() (rows int64) {
	masked := b.Masked()
	for _, f := range b.Files {
		rows += f.Rows - masked[f.Name]
	}
	return rows
}

// Same reports whether two versions of a bucket have the same files, levels and vectors.
func (b *Bucket) Same(other *Bucket) bool {
	return slices.EqualFunc(b.indexFiles(), other.indexFiles(), func(x, y *IndexFile) bool { return x.Name == y.Name }) &&
		slices.EqualFunc(b.Files, other.Files, (*DataFile).Same) && (len(b.Files) > 0 || b.floor == other.floor)
}

// Same reports whether two entries are of one file, at the same level and under the same row ids.
func (f *DataFile) Same(other *DataFile) bool {
	return f.Name == other.Name && f.Level == other.Level && intOrNull(f.FirstRowID) == intOrNull(other.FirstRowID)
}

// sortFiles keeps the files of a level in the order in which they were added, which for our runs is key order.
func (b *Bucket) sortFiles() {
	slices.SortStableFunc(b.Files, func(x, y *DataFile) int { return cmp.Compare(x.Level, y.Level) })
}

// Load reads the state of a snapshot, which may be nil.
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

// loadDataFiles reads the state of a snapshot, but for its index files.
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
		if file := entries[i].File; !deleted[identity{file.Name, file.Level}] {
			b := s.Bucket(entries[i].bucketID())
			b.Files = append(b.Files, &file)
			b.Among = entries[i].TotalBuckets
			s.buckets[b.ID] = b
		}
	}
	for _, b := range s.buckets {
		b.sortFiles()
	}
	return s, nil
}

// LoadLatest reads the state of the newest snapshot.
func (t *Table) LoadLatest(ctx context.Context) (*State, error) {
	var failed *Snapshot
	var failure error
	for {
		snapshot, err := t.LatestSnapshot(ctx)
		if err != nil {
			return nil, err
		} else if failed != nil && snapshot != nil && snapshot.ID == failed.ID {
			return nil, failure
		}
		// Files go missing if the snapshot expires while it is read, and there is then a newer one.
		state, err := t.Load(ctx, snapshot)
		if !errors.Is(err, fs.ErrNotExist) {
			return state, err
		}
		failed = snapshot
		failure = err
	}
}
