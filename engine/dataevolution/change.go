package dataevolution

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon"
)

// Purpose says what kind of change it is.
type Purpose uint8

// The purposes.
const (
	// Edit adds rows, writes columns and masks rows.
	Edit Purpose = iota
	// Overwrite replaces rows with others.
	Overwrite
	// Compaction rewrites groups under the same row ids.
	Compaction
	// Materialisation rewrites groups without their deleted rows, under new ids.
	Materialisation
)

// Base is what a writer knew of the table when it began.
type Base struct {
	// Snapshot is the first that it has not seen, and RowID the first id.
	Snapshot, RowID int64
	// Sweeps counts the removals of orphan files.
	Sweeps int64
}

// Change is files that have been written, and what they were derived from.
type Change struct {
	Purpose Purpose
	Base    Base
	// Added files that have no first row id are given one, in their order.
	Added    []paimon.Placed
	Replaced []*Group
	// Removed are single files that a compaction has no more use for.
	Removed []paimon.Placed
	// Drops, if set, chooses buckets that lose all that they have when the change is committed.
	Drops                   func(paimon.BucketID) bool
	Masks                   []Mask
	Indexes, DroppedIndexes []*paimon.IndexFile
	// Reads lists the ids of the columns that decided what becomes of the touched groups, and ReadsAnywhere those that
	// did so in any row.
	Reads, ReadsAnywhere []int
	// InsertsAbsent is set if it adds rows because the table had no row with their keys.
	InsertsAbsent bool
	// Exclusive is set if it rests on every row, even on which keys there are.
	Exclusive bool
}

// Mask is a group's whole deletion vector.
type Mask struct {
	Group *Group
	Rows  *roaring.Bitmap
}

// Outcome is a change, applied to one state of the table.
type Outcome struct {
	Kind      string
	NextRowID int64
	Buckets   []*BucketOutcome
}

// BucketOutcome lacks only the files of its deletion vectors.
type BucketOutcome struct {
	paimon.BucketChange
	// Masks holds the vectors that change, by anchor. Nil removes one.
	Masks paimon.Vectors
}

// resolution is an Outcome in the making.
type resolution struct {
	*Change
	Outcome
	options *Options
	state   *paimon.State
	schemas Schemas
	byID    map[paimon.BucketID]*BucketOutcome
}

// Resolve applies a change to the newest state. Since holds the files that the snapshots after the change's base have added
// or removed, but for compactions; it may be empty unless NeedsHistory. A change that no longer fits is a *Conflict.
func (o *Options) Resolve(c *Change, state *paimon.State, since []paimon.Placed, schemas Schemas) (*Outcome, error) {
	r := &resolution{Change: c, options: o, state: state, schemas: schemas, byID: map[paimon.BucketID]*BucketOutcome{}}
	r.Kind = paimon.Append
	switch {
	case c.Purpose >= Compaction:
		r.Kind = paimon.Compact
	case c.Purpose == Overwrite, len(c.Masks) > 0:
		r.Kind = paimon.Overwrite
	}
	r.add()
	r.drop()
	for _, step := range []func() error{r.replace, r.remove, r.checkRanges, r.mask, func() error { return r.checkColumns(since) }, r.updateIndexes} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(r.Buckets, func(a, b *BucketOutcome) int { return a.Base.ID.Compare(b.Base.ID) })
	return &r.Outcome, nil
}

func (r *resolution) bucket(id paimon.BucketID) *BucketOutcome {
	if r.byID[id] == nil {
		base := r.state.Bucket(id)
		r.byID[id] = &BucketOutcome{paimon.BucketChange{Base: base, Indexes: slices.Clone(base.Indexes)}, paimon.Vectors{}}
		r.Buckets = append(r.Buckets, r.byID[id])
	}
	return r.byID[id]
}

// add gives new files their version and their row ids. Both depend on the attempt, so it changes copies.
func (r *resolution) add() {
	var snapshot int64
	snapshot, r.NextRowID = r.state.Snapshot.Next()
	var unnumbered []*paimon.DataFile
	for _, placed := range r.Added {
		f := new(*placed.DataFile)
		if f.MaxSequence == 0 {
			f.MinSequence = snapshot
			f.MaxSequence = snapshot
		}
		if f.FirstRowID == nil && r.options.Evolves {
			unnumbered = append(unnumbered, f)
		}
		b := r.bucket(placed.Bucket)
		b.Added = append(b.Added, f)
	}
	// Each normal file is followed by its dedicated ones.
	for len(unnumbered) > 0 {
		end := 1
		for end < len(unnumbered) && isDedicated(unnumbered[end]) {
			end++
		}
		Number(unnumbered[:end], r.NextRowID)
		r.NextRowID += unnumbered[0].Rows
		unnumbered = unnumbered[end:]
	}
}

func (r *resolution) drop() {
	for _, base := range r.state.Buckets() {
		if r.Drops != nil && r.Drops(base.ID) {
			b := r.bucket(base.ID)
			b.Removed = base.Files
			b.Indexes = nil
		}
	}
}

// columnFiles returns the files that change columns of stored rows.
func (c *Change) columnFiles() (files []paimon.Placed) {
	for _, f := range c.Added {
		if c.Purpose == Edit && f.FirstRowID != nil {
			files = append(files, f)
		}
	}
	return files
}

// NeedsHistory reports whether Resolve must be told what has been committed since the base.
func (c *Change) NeedsHistory() bool {
	return len(c.columnFiles()) > 0 || (len(c.Masks) > 0 && len(c.Reads) > 0) || len(c.ReadsAnywhere) > 0 ||
		c.InsertsAbsent || c.Exclusive
}

// IsEmpty reports whether the change can have no effect.
func (c *Change) IsEmpty() bool {
	return len(c.Added)+len(c.Replaced)+len(c.Removed)+len(c.Masks)+len(c.Indexes)+len(c.DroppedIndexes) == 0 && c.Drops == nil
}
