package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"merger/internal/source"
)

// The instances of a group each move the positions of their own buckets. A bucket here is a number, and stands for that
// bucket of every partition. A table without a key has only the bucket 0.

// ErrUneven is in the error for work that needs all buckets to have read equally far.
var ErrUneven = errors.New("a group has left its buckets at different positions; stop the group, and level them with one merger run --until-caught-up")

// Share is how far some buckets have read a source. The shares of a source all have the same streams.
type Share struct {
	Buckets   []int32           `json:"buckets"`
	Owner     string            `json:"owner"`
	Positions []source.Position `json:"positions"`
}

// Of returns the share that has a bucket.
func (s SourceProgress) Of(bucket int32) Share {
	for _, share := range s.Shares {
		if slices.Contains(share.Buckets, bucket) {
			return share
		}
	}
	return Share{Owner: s.Owner, Positions: s.Positions}
}

// IsEven reports whether all buckets have read equally far.
func (s SourceProgress) IsEven() bool {
	return !slices.ContainsFunc(s.Shares, func(share Share) bool { return !equallyFar(share.Positions, s.Positions) })
}

func equallyFar(a, b []source.Position) bool {
	return slices.EqualFunc(a, b, func(p, q source.Position) bool { return p.SameStream(q) && p.Order(q) == 0 })
}

// Furthest returns each stream's highest position.
func (s SourceProgress) Furthest() []source.Position { return s.extremes(1) }

// extremes returns the highest positions, or for the sign -1 the lowest.
func (s SourceProgress) extremes(sign int) []source.Position {
	if s.Shares == nil {
		return s.Positions
	}
	positions := slices.Clone(s.Shares[0].Positions)
	for _, share := range s.Shares[1:] {
		for i, p := range share.Positions {
			if sign*p.Order(positions[i]) > 0 {
				positions[i] = p
			}
		}
	}
	return positions
}

// Fits reports whether the positions hold for a table of so many buckets.
func (p Progress) Fits(buckets int) bool {
	for _, s := range p.Sources {
		if !s.IsEven() && s.buckets() != buckets {
			return false
		}
	}
	return true
}

func (s SourceProgress) buckets() (count int) {
	for _, share := range s.Shares {
		count += len(share.Buckets)
	}
	return count
}

// split returns a share for each of so many buckets.
func (s SourceProgress) split(count int) []Share {
	shares := make([]Share, count)
	for bucket := range int32(count) {
		shares[bucket] = (Share{Owner: s.Owner, Positions: s.Positions})
		if s.buckets() == count {
			shares[bucket] = s.Of(bucket)
		}
		shares[bucket].Buckets = []int32{bucket}
	}
	return shares
}

// join reverses split. A stream that some shares lack is at its start there.
func join(shares []Share) (s SourceProgress) {
	var starts []source.Position
	for _, share := range shares {
		for _, p := range share.Positions {
			if at, found := slices.BinarySearchFunc(starts, p, byStream); !found {
				starts = slices.Insert(starts, at, p.AtStart())
			}
		}
	}
	for _, share := range shares {
		positions := slices.Clone(starts)
		for _, p := range share.Positions {
			at, _ := slices.BinarySearchFunc(starts, p, byStream)
			positions[at] = p
		}
		at := slices.IndexFunc(s.Shares, func(known Share) bool { return known.Owner == share.Owner && equallyFar(known.Positions, positions) })
		if at < 0 {
			at = len(s.Shares)
			s.Shares = append(s.Shares, Share{Owner: share.Owner, Positions: positions})
		}
		s.Shares[at].Buckets = append(s.Shares[at].Buckets, share.Buckets...)
	}
	for _, share := range s.Shares {
		slices.Sort(share.Buckets)
	}
	s.Positions = s.extremes(-1)
	if len(s.Shares) == 1 {
		s.Owner = s.Shares[0].Owner
		s.Shares = nil
	}
	return s
}

func byStream(a, b source.Position) int { return a.Compare(b.Stream) }

// advance returns the progress with an owner's positions moved on. Those of its buckets that are further stay.
func (s SourceProgress) advance(owner string, moved []source.Position) (SourceProgress, error) {
	shares := slices.Clone(s.Shares)
	if shares == nil {
		shares = s.split(1)
	}
	for _, p := range moved {
		if at := slices.IndexFunc(s.Positions, p.SameStream); at >= 0 && p.Offset < s.Positions[at].Offset {
			return s, fmt.Errorf("bug: the position of %s would go back from %d to %d", p.Stream, s.Positions[at].Offset, p.Offset)
		}
	}
	for i := range shares {
		if s.Shares != nil && shares[i].Owner != owner {
			continue
		}
		positions := slices.Clone(shares[i].Positions)
		for _, p := range moved {
			if at := slices.IndexFunc(positions, p.SameStream); at < 0 {
				positions = append(positions, p)
			} else if old := positions[at]; p.Offset >= old.Offset {
				p.Start = old.Start
				p.Formerly = old.Formerly // The source may have been read from another table's position.
				positions[at] = p
			}
		}
		shares[i].Positions = positions
	}
	return join(shares), nil
}

// claim gives some of so many buckets to an owner. Resolved are the lowest positions, as the source has them now: with new
// streams, and with the new paths of files.
func (s SourceProgress) claim(owner string, owns func(bucket int32) bool, count int, resolved []source.Position) SourceProgress {
	shares := s.split(count)
	for i := range shares {
		share := &shares[i]
		positions := slices.Clone(resolved)
		for j, lowest := range resolved {
			continues := func(p source.Position) bool { return lowest.Continues(p.Stream) }
			if at := cmp.Or(slices.IndexFunc(share.Positions, lowest.SameStream)+1, slices.IndexFunc(share.Positions, continues)+1) - 1; at >= 0 && share.Positions[at].Order(lowest) > 0 {
				positions[j] = share.Positions[at]
				positions[j].Stream, positions[j].Formerly = lowest.Stream, lowest.Formerly
			}
		}
		share.Positions = positions
		if owns(int32(i)) {
			share.Owner = owner
		}
	}
	return join(shares)
}
