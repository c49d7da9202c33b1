package checkpoint

import (
	"fmt"
	"slices"

	"merger/internal/source"
)

// A source consists of streams: Kafka partitions, or files. A position says how far a table has read one stream. In an
// instance group, several processes (instances) share one job. Each instance reads every record, but writes only the
// buckets that it owns, and moves only their positions. So a source's positions can differ from bucket to bucket. A
// bucket here is a number, which stands for that bucket in every partition of the table. A table without hash buckets
// has only bucket 0.

// SourceProgress is how far a table has read one source.
type SourceProgress struct {
	// Owner is the token (the id) of the run of a job that is allowed to advance the positions. It is "" if ByBucket is
	// set.
	Owner string `json:"owner"`
	// Positions has one position for each stream. If ByBucket is set, these are the lowest positions of any bucket.
	Positions []source.Position `json:"positions"`
	// ByBucket is nil while all buckets have the same owner and the same positions.
	ByBucket []BucketProgress `json:"shares,omitempty"`
}

// BucketProgress is how far some buckets have read a source. All buckets of a source list the same streams, in the same
// order.
type BucketProgress struct {
	Buckets   []int32           `json:"buckets"`
	Owner     string            `json:"owner"`
	Positions []source.Position `json:"positions"`
}

// Of returns the progress of one bucket.
func (s SourceProgress) Of(bucket int32) BucketProgress {
	for _, buckets := range s.ByBucket {
		if slices.Contains(buckets.Buckets, bucket) {
			return buckets
		}
	}
	return BucketProgress{Owner: s.Owner, Positions: s.Positions}
}

// All returns ByBucket. If that is nil, All returns one entry, which lists no buckets and stands for every bucket.
func (s SourceProgress) All() []BucketProgress {
	if s.ByBucket == nil {
		return []BucketProgress{{Owner: s.Owner, Positions: s.Positions}}
	}
	return s.ByBucket
}

// IsEven reports whether all buckets have read equally far.
func (s SourceProgress) IsEven() bool {
	isAhead := func(buckets BucketProgress) bool { return !equallyFar(buckets.Positions, s.Positions) }
	return !slices.ContainsFunc(s.ByBucket, isAhead)
}

func equallyFar(a, b []source.Position) bool {
	return slices.EqualFunc(a, b, func(p, q source.Position) bool { return p.SameStream(q) && p.Order(q) == 0 })
}

// Furthest returns, for each stream, the highest position of any bucket.
func (s SourceProgress) Furthest() []source.Position { return s.extremes(1) }

func (s SourceProgress) lowest() []source.Position { return s.extremes(-1) }

// extremes returns the highest positions if sign is 1, and the lowest if sign is -1.
func (s SourceProgress) extremes(sign int) []source.Position {
	if s.ByBucket == nil {
		return s.Positions
	}
	positions := slices.Clone(s.ByBucket[0].Positions)
	for _, buckets := range s.ByBucket[1:] {
		for i, p := range buckets.Positions {
			if sign*p.Order(positions[i]) > 0 {
				positions[i] = p
			}
		}
	}
	return positions
}

// Fits reports whether the positions are valid for a table with some number of buckets. If all buckets have read
// equally far, the positions fit any number. Otherwise they fit only the number of buckets that they list.
func (p Progress) Fits(bucketCount int) bool {
	for _, read := range p.Sources {
		if !read.IsEven() && read.bucketCount() != bucketCount {
			return false
		}
	}
	return true
}

// CheckFits is like Fits, but returns an error, which names the table by its location.
func (p Progress) CheckFits(bucketCount int, location string) error {
	if p.Fits(bucketCount) {
		return nil
	}
	return fmt.Errorf("'bucket' of %s has been changed, and must first be changed back: %w", location, ErrUneven)
}

func (s SourceProgress) bucketCount() int {
	count := 0
	for _, buckets := range s.ByBucket {
		count += len(buckets.Buckets)
	}
	return count
}

// split returns one entry for each of bucketCount buckets.
func (s SourceProgress) split(bucketCount int) []BucketProgress {
	// If the number of buckets has changed, the stored bucket numbers mean nothing. The number can change only while
	// all buckets have read equally far, so s.Positions is then right for every bucket.
	rescaled := s.bucketCount() != bucketCount
	all := make([]BucketProgress, bucketCount)
	for bucket := range int32(bucketCount) {
		all[bucket] = s.Of(bucket)
		if rescaled {
			all[bucket] = BucketProgress{Owner: s.Owner, Positions: s.Positions}
		}
		all[bucket].Buckets = []int32{bucket}
	}
	return all
}

// join reverses split: it merges the entries that have the same owner and positions. If an entry lacks a stream that
// another entry has, the entry gets that stream too, at the position where the table began to read it.
func join(all []BucketProgress) SourceProgress {
	var starts []source.Position
	for _, buckets := range all {
		for _, p := range buckets.Positions {
			if at, found := slices.BinarySearchFunc(starts, p, byStream); !found {
				starts = slices.Insert(starts, at, p.AtStart())
			}
		}
	}
	var joined SourceProgress
	for _, buckets := range all {
		positions := slices.Clone(starts)
		for _, p := range buckets.Positions {
			at, _ := slices.BinarySearchFunc(starts, p, byStream)
			positions[at] = p
		}
		at := slices.IndexFunc(joined.ByBucket, func(other BucketProgress) bool {
			return other.Owner == buckets.Owner && equallyFar(other.Positions, positions)
		})
		if at < 0 {
			at = len(joined.ByBucket)
			joined.ByBucket = append(joined.ByBucket, BucketProgress{Owner: buckets.Owner, Positions: positions})
		}
		joined.ByBucket[at].Buckets = append(joined.ByBucket[at].Buckets, buckets.Buckets...)
	}
	for _, buckets := range joined.ByBucket {
		slices.Sort(buckets.Buckets)
	}
	joined.Positions = joined.lowest()
	if len(joined.ByBucket) == 1 {
		joined.Owner = joined.ByBucket[0].Owner
		joined.ByBucket = nil
	}
	return joined
}

func byStream(a, b source.Position) int { return a.Compare(b.Stream) }

// advance moves the buckets of one owner to new positions. A bucket that is already further stays where it is.
func (s SourceProgress) advance(owner string, moved []source.Position) (SourceProgress, error) {
	for _, p := range moved {
		if at := slices.IndexFunc(s.Positions, p.SameStream); at >= 0 && p.Offset < s.Positions[at].Offset {
			return s, fmt.Errorf("bug: the position of %s would go back from %d to %d",
				p.Stream, s.Positions[at].Offset, p.Offset)
		}
	}
	all := slices.Clone(s.All())
	for i := range all {
		if s.ByBucket != nil && all[i].Owner != owner {
			continue
		}
		positions := slices.Clone(all[i].Positions)
		for _, p := range moved {
			at := slices.IndexFunc(positions, p.SameStream)
			if at < 0 {
				positions = append(positions, p)
				continue
			}
			if old := positions[at]; p.Offset >= old.Offset {
				// A job reads a stream once for all its tables, so p may stem from another table's position. This table
				// keeps its own first offset, and its own list of a file's former names.
				p.Start = old.Start
				p.Formerly = old.Formerly
				positions[at] = p
			}
		}
		all[i].Positions = positions
	}
	return join(all), nil
}

// claim gives an owner the buckets that owns accepts. The argument resolved holds the lowest positions of any bucket,
// updated to the source as it is now: new streams have been added, and renamed files have their new paths. Every bucket
// gets those streams, but a bucket that has read further keeps its offset.
func (s SourceProgress) claim(
	owner string, owns func(bucket int32) bool, bucketCount int, resolved []source.Position,
) SourceProgress {
	all := s.split(bucketCount)
	for bucket := range int32(bucketCount) {
		stored := all[bucket].Positions
		positions := slices.Clone(resolved)
		for i, lowest := range resolved {
			at := slices.IndexFunc(stored, lowest.SameStream)
			if at < 0 {
				at = slices.IndexFunc(stored, func(p source.Position) bool { return lowest.Continues(p.Stream) })
			}
			if at >= 0 && stored[at].Order(lowest) > 0 {
				positions[i] = stored[at]
				positions[i].Stream = lowest.Stream
				positions[i].Formerly = lowest.Formerly
			}
		}
		all[bucket].Positions = positions
		if owns(bucket) {
			all[bucket].Owner = owner
		}
	}
	return join(all)
}
