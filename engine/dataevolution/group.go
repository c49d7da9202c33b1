// Package dataevolution makes the decisions of a table without a key: which files form a row range, which of them
// provides a column, whether a change still fits the table, and what to compact. It does no I/O.
//
// In a data-evolution table every row has an id, and a file holds some columns of a range of ids. A plain append table
// is the simple case: each file is a group of its own, whose range counts from 0.
//
// Its functions take merger's internal types. Programs use the package table.
package dataevolution

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"merger/internal/paimon"
	"merger/internal/value"
)

// Range is the row ids from First up to End, which is not one of them.
type Range struct{ First, End int64 }

// RangeOf returns a file's range.
func RangeOf(f *paimon.DataFile) Range {
	if f.FirstRowID == nil {
		return Range{0, f.Rows}
	}
	return Range{*f.FirstRowID, *f.FirstRowID + f.Rows}
}

// Len returns the number of ids.
func (r Range) Len() int64 { return r.End - r.First }

// Has reports whether an id is one of them.
func (r Range) Has(id int64) bool { return id >= r.First && id < r.End }

// Common returns the ids that two ranges share. If there are none, its Len is not positive.
func (r Range) Common(o Range) Range { return Range{max(r.First, o.First), min(r.End, o.End)} }

func (r Range) overlaps(o Range) bool { return r.Common(o).Len() > 0 }

func (r Range) covers(o Range) bool { return r.Common(o) == o }

func (r Range) String() string { return fmt.Sprintf("%d to %d", r.First, r.End-1) }

// Group is the files of one range.
type Group struct {
	Bucket paimon.BucketID
	Range
	// Files are the normal ones, newest first. Dedicated ones, of blobs and vectors, may cover a part of the range.
	Files, Dedicated []*paimon.DataFile
	// Masked counts the deleted rows.
	Masked int64
}

// Anchor returns the file under whose name the group's deletion vector is kept.
func (g *Group) Anchor() *paimon.DataFile { return g.Files[len(g.Files)-1] }

// Version returns the id of the last snapshot that wrote a column.
func (g *Group) Version() int64 { return g.Files[0].MaxSequence }

// Bytes returns the size of the normal files.
func (g *Group) Bytes() (bytes int64) {
	for _, f := range g.Files {
		bytes += f.Size
	}
	return bytes
}

func (g *Group) tracked() bool { return g.Files[0].FirstRowID != nil }

func isDedicated(f *paimon.DataFile) bool { return f.Home() != paimon.InNormalFile }

// Groups returns a bucket's groups in the order of their rows. It fails if ranges overlap and are not equal.
func Groups(b *paimon.Bucket) ([]*Group, error) {
	files := slices.Clone(b.Files)
	masked := b.Masked()
	slices.SortStableFunc(files, func(x, y *paimon.DataFile) int {
		if x.FirstRowID == nil || y.FirstRowID == nil {
			return cmp.Or(compareBools(x.FirstRowID == nil, y.FirstRowID == nil), cmp.Compare(x.MinSequence, y.MinSequence))
		}
		return cmp.Or(cmp.Compare(*x.FirstRowID, *y.FirstRowID), compareBools(isDedicated(x), isDedicated(y)),
			cmp.Compare(y.MaxSequence, x.MaxSequence), strings.Compare(y.Name, x.Name))
	})
	var groups []*Group
	var last *Group
	for _, f := range files {
		switch r := RangeOf(f); {
		case isDedicated(f) && last != nil && last.covers(r):
			last.Dedicated = append(last.Dedicated, f)
		case isDedicated(f):
			return nil, fmt.Errorf("the file %s, of the rows %s, lies within no row range", f.Name, r)
		case f.FirstRowID == nil || last == nil || r.First >= last.End:
			last = &Group{Bucket: b.ID, Range: r, Files: []*paimon.DataFile{f}, Masked: masked[f.Name]}
			groups = append(groups, last)
		case r == last.Range:
			last.Files = append(last.Files, f)
			last.Masked = masked[f.Name]
		default:
			return nil, fmt.Errorf("the file %s, of the rows %s, overlaps the range %s", f.Name, r, last.Range)
		}
	}
	return groups, nil
}

func compareBools(a, b bool) int { return int(value.Bool(a).N - value.Bool(b).N) }

// Shard returns one of count stretches of groups, which have about the same number of rows.
func Shard(groups []*Group, index, count int) (shard []*Group) {
	var total, before int64
	for _, g := range groups {
		total += g.Len()
	}
	for _, g := range groups {
		if (before+g.Len()/2)*int64(count)/max(total, 1) == int64(index) {
			shard = append(shard, g)
		}
		before += g.Len()
	}
	return shard
}
