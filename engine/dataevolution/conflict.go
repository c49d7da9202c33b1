package dataevolution

import (
	"fmt"
	"slices"
	"sort"

	"merger/internal/paimon"
	"merger/schema"
)

// Rule names a way in which a change can have been overtaken.
type Rule string

// The rules. docs/data-evolution.md describes them.
const (
	FilesGone      Rule = "C1"
	Renumbered     Rule = "C2"
	RangeGone      Rule = "C3"
	RangesOverlap  Rule = "C4"
	IndexUncovered Rule = "C5"
	ColumnWritten  Rule = "C6"
	RangeWritten   Rule = "C7"
	ColumnRead     Rule = "stale read"
	// Expired is for callers that can no longer check the others.
	Expired Rule = "expired"
)

// Conflict says that a change must be prepared again.
type Conflict struct {
	Rule  Rule
	Cause string
}

func (c *Conflict) Error() string { return fmt.Sprintf("%s (conflict: %s)", c.Cause, c.Rule) }

func conflict(rule Rule, format string, args ...any) error {
	return &Conflict{rule, fmt.Sprintf(format, args...)}
}

// layout is the groups of a bucket.
type layout struct {
	groups []*Group
	// byFile finds the group of a normal file by its name.
	byFile map[string]*Group
}

// layouts keeps those of the buckets that have been asked for.
type layouts struct {
	bucket func(paimon.BucketID) *paimon.Bucket
	known  map[paimon.BucketID]*layout
}

func newLayouts(bucket func(paimon.BucketID) *paimon.Bucket) layouts {
	return layouts{bucket, map[paimon.BucketID]*layout{}}
}

func (ls layouts) of(id paimon.BucketID) (*layout, error) {
	if ls.known[id] == nil {
		groups, err := Groups(ls.bucket(id))
		if err != nil {
			return nil, err
		}
		ls.known[id] = &layout{groups, map[string]*Group{}}
		for _, g := range groups {
			for _, f := range g.Files {
				ls.known[id].byFile[f.Name] = g
			}
		}
	}
	return ls.known[id], nil
}

// covering returns the groups that overlap a range, or nil unless they have all of its ids.
func (l *layout) covering(r Range) []*Group {
	first := sort.Search(len(l.groups), func(i int) bool { return l.groups[i].End > r.First })
	for next, end := r.First, first; end < len(l.groups) && l.groups[end].First <= next; end++ {
		next = l.groups[end].End
		if next >= r.End {
			return l.groups[first : end+1]
		}
	}
	return nil
}

// checkUnmoved is C1 and C2, for a group that is now another, or nil.
func checkUnmoved(then, now *Group) error {
	switch {
	case now == nil || now.Anchor().Name != then.Anchor().Name:
		return conflict(FilesGone, "the files of the rows %s have been compacted or removed", then.Range)
	case now.Masked != then.Masked:
		return conflict(FilesGone, "some of the rows %s have been deleted", then.Range)
	case now.Range != then.Range && then.tracked():
		return conflict(Renumbered, "the rows %s have been given new ids", then.Range)
	}
	return nil
}

// replace removes the files of the replaced groups, and their vectors.
func (r *resolution) replace() error {
	current := newLayouts(r.state.Bucket)
	for _, then := range r.Replaced {
		l, err := current.of(then.Bucket)
		if err != nil {
			return err
		}
		now := l.byFile[then.Anchor().Name]
		b := r.bucket(then.Bucket)
		if err := checkUnmoved(then, now); err != nil {
			return err
		}
		// A compaction keeps the ids, so a newer column file may stay beside it.
		if r.Purpose != Compaction && len(now.Files)+len(now.Dedicated) != len(then.Files)+len(then.Dedicated) {
			return conflict(RangeWritten, "the rows %s have been updated", then.Range)
		}
		for _, old := range then.Files {
			at := slices.IndexFunc(now.Files, func(f *paimon.DataFile) bool { return f.Name == old.Name })
			if at < 0 {
				return conflict(FilesGone, "the file %s has been removed", old.Name)
			}
			b.Removed = append(b.Removed, now.Files[at])
		}
		b.Masks[then.Anchor().Name] = nil
		if r.Purpose != Compaction {
			b.Removed = append(b.Removed, now.Dedicated...)
		}
	}
	return nil
}

func (r *resolution) remove() error {
	for _, old := range r.Removed {
		b := r.bucket(old.Bucket)
		at := slices.IndexFunc(b.Base.Files, old.Same)
		if at < 0 {
			return conflict(FilesGone, "the file %s has been removed or renumbered", old.Name)
		}
		b.Removed = append(b.Removed, b.Base.Files[at])
	}
	return nil
}

// checkRanges is C3. A compaction's files lie within the groups that it replaces, which replace has found in place.
func (r *resolution) checkRanges() error {
	current := newLayouts(r.state.Bucket)
	for _, f := range r.columnFiles() {
		l, err := current.of(f.Bucket)
		if err != nil {
			return err
		}
		if !l.takes(f.DataFile) {
			return conflict(RangeGone, "the rows %s are no longer one row range, since they have been compacted, renumbered or removed", RangeOf(f.DataFile))
		}
	}
	return nil
}

func (l *layout) takes(f *paimon.DataFile) bool {
	groups := l.covering(RangeOf(f))
	return len(groups) == 1 && (isDedicated(f) || groups[0].Range == RangeOf(f))
}

func (r *resolution) after() layouts {
	return newLayouts(func(id paimon.BucketID) *paimon.Bucket { return r.bucket(id).Apply() })
}

// mask is C4, and then sets the vectors.
func (r *resolution) mask() error {
	after := r.after()
	for i := 0; r.Purpose != Edit && i < len(r.Buckets); i++ {
		if _, err := after.of(r.Buckets[i].Base.ID); err != nil {
			return conflict(RangesOverlap, "rows that were being compacted have been updated: %v", err)
		}
	}
	for _, m := range r.Masks {
		l, err := after.of(m.Group.Bucket)
		if err == nil {
			err = checkUnmoved(m.Group, l.byFile[m.Group.Anchor().Name])
		}
		if err != nil {
			return err
		}
		masks := r.bucket(m.Group.Bucket).Masks
		masks[m.Group.Anchor().Name] = m.Rows
		if m.Rows.IsEmpty() {
			masks[m.Group.Anchor().Name] = nil
		}
	}
	return nil
}

// checkColumns is C6, and the same for the columns that were read.
func (r *resolution) checkColumns(since []paimon.Placed) error {
	if r.Exclusive && len(since) > 0 {
		return conflict(ColumnRead, "another writer has changed rows")
	}
	written := r.columnFiles()
	for _, other := range since {
		rows := RangeOf(other.DataFile)
		if other.FirstRowID == nil || rows.First >= r.Base.RowID {
			if r.InsertsAbsent {
				return conflict(ColumnRead, "another writer has added rows, which may have the keys that were to be inserted")
			}
			continue
		}
		columns := other.Columns(r.schemas[other.SchemaID])
		shared := func(ids []int) string {
			if at := slices.IndexFunc(columns, func(f schema.Field) bool {
				return slices.ContainsFunc(IDs(f), func(id int) bool { return slices.Contains(ids, id) })
			}); at >= 0 {
				return columns[at].Name
			}
			return ""
		}
		touched := slices.ContainsFunc(r.Masks, func(m Mask) bool { return m.Group.overlaps(rows) })
		for _, f := range written {
			if !RangeOf(f.DataFile).overlaps(rows) {
				continue
			}
			if name := shared(r.schemas.fieldIDs(f.DataFile)); name != "" {
				return conflict(ColumnWritten, "another writer has changed the column %s in the rows %s", name, rows)
			}
			touched = true
		}
		name := shared(r.ReadsAnywhere)
		if name == "" && touched {
			name = shared(r.Reads)
		}
		if name != "" {
			return conflict(ColumnRead, "another writer has changed the column %s, which was read, in the rows %s", name, rows)
		}
	}
	return nil
}
