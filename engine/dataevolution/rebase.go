package dataevolution

import (
	"errors"
	"slices"

	"merger/internal/paimon"
)

// Rewrite is a column file that a rebase must write for a group.
type Rewrite struct {
	Group    *Group
	FieldIDs []int
	// Pieces divide the group's range. Each has the staged files that cover it in front of the group's own.
	Pieces []*Group
}

// Rebase answers RangeGone: it returns the files of a change that still fit, and what must take the place of the others.
// It reports false if the rows are gone, or if the table's options forbid it.
func (o *Options) Rebase(c *Change, state *paimon.State, schemas Schemas) (kept []paimon.Placed, rewrites []Rewrite, ok bool) {
	current := newLayouts(state.Bucket)
	staged := map[*Group][]*paimon.DataFile{}
	var bytes int64
	for _, f := range c.Added {
		l, err := current.of(f.Bucket)
		switch {
		case err != nil, o.Vectors:
			return nil, nil, false
		case f.FirstRowID == nil || l.takes(f.DataFile):
			kept = append(kept, f)
			continue
		case isDedicated(f.DataFile), l.covering(RangeOf(f.DataFile)) == nil:
			return nil, nil, false
		}
		for _, g := range l.covering(RangeOf(f.DataFile)) {
			if staged[g] == nil {
				rewrites = append(rewrites, Rewrite{Group: g})
				bytes += g.Bytes()
			}
			staged[g] = append(staged[g], f.DataFile)
		}
	}
	for i := range rewrites {
		rewrites[i].divide(staged[rewrites[i].Group], schemas)
	}
	return kept, rewrites, bytes <= o.RebaseBytesMax
}

func (r *Rewrite) divide(staged []*paimon.DataFile, schemas Schemas) {
	for _, f := range staged {
		r.FieldIDs = append(r.FieldIDs, schemas.fieldIDs(f)...)
	}
	for _, piece := range cut(r.Group.Range, staged) {
		over := slices.DeleteFunc(slices.Clone(staged), func(f *paimon.DataFile) bool { return !RangeOf(f).covers(piece) })
		r.Pieces = append(r.Pieces, &Group{Bucket: r.Group.Bucket, Range: piece, Files: append(over, r.Group.Files...)})
	}
}

// Join returns edits as one. It fails if two of them write one column of one row, since neither would be the newer.
func Join(changes []*Change, schemas Schemas) (*Change, error) {
	all := &Change{}
	for i, c := range changes {
		all.Base = changes[0].Base
		if c.Base.Snapshot != all.Base.Snapshot {
			return nil, errors.New("the changes were not made from one snapshot; commit them one by one")
		} else if c.Base != all.Base {
			return nil, conflict(Expired, "orphan files were removed before change %d was made", i+1)
		}
		r := resolution{Change: &Change{Base: c.Base, Added: c.Added}, schemas: schemas}
		if r.checkColumns(all.Added) != nil {
			return nil, errors.New("two of the changes write one column of one row range; make them one update")
		}
		all.Added = append(all.Added, c.Added...)
		all.Reads = append(all.Reads, c.Reads...)
	}
	return all, nil
}
