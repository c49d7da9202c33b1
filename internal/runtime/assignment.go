package runtime

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/source"
)

// An instance group is several processes (instances) that share one job, and divide the buckets of its tables among
// them. An event is a row bound for a table, computed from a source's record. A stream is a Kafka partition or a file.
// Each bucket has its own position in each stream, and an owner token: the id of the run (one start of a job) that may
// write the bucket.

// Assignment is the buckets that one instance of an instance group writes. Every instance reads all records of its
// tables' sources, and keeps the events for its own buckets.
type Assignment struct {
	// Buckets lists the bucket numbers by table location. The instance does not open a table that is not listed.
	Buckets map[string][]int32
	// Name is the prefix of the instance's owner tokens.
	Name string
	// Yields reports whether the instance must leave a bucket to the run that has a given owner token.
	Yields func(token string) bool
}

// offsetRange is the offsets of a stream that one bucket takes: from is the first, and to is past the last.
type offsetRange struct{ from, to int64 }

// offsetRanges has a range for each bucket. Nil means that every bucket takes every offset.
type offsetRanges []offsetRange

func (r offsetRanges) takes(bucket int32, offset int64) bool {
	return r == nil || (offset >= r[bucket].from && offset < r[bucket].to)
}

func (r offsetRanges) allTake(offset int64) bool {
	return !slices.ContainsFunc(r, func(taken offsetRange) bool { return offset < taken.from || offset >= taken.to })
}

// newOffsetRanges returns the ranges for the stream at an index of stored.Positions, and the lowest position among the
// buckets that the writer owns. A negative index stands for a stream in which the table has no stored position.
func newOffsetRanges(
	buckets int, owns func(int32) bool, stored checkpoint.SourceProgress, index int,
) (ranges offsetRanges, lowest source.Position) {
	ranges = make(offsetRanges, buckets)
	var owned []source.Position
	for bucket := range int32(buckets) {
		if !owns(bucket) {
			continue
		}
		var position source.Position
		if index >= 0 {
			position = stored.Of(bucket).Positions[index]
		}
		ranges[bucket] = offsetRange{position.Offset, math.MaxInt64}
		owned = append(owned, position)
	}
	if len(owned) == 0 {
		return ranges, lowest
	}
	lowest = slices.MinFunc(owned, source.Position.Order)
	if !slices.ContainsFunc(ranges, func(r offsetRange) bool { return r != ranges[0] }) {
		return nil, lowest
	}
	return ranges, lowest
}

// bucketKeys returns, for each source of a table, one digest for each SELECT from that source. The digest is of the
// expressions that compute the bucket key, whose hash picks a row's bucket. Snapshots store these digests, so the bytes
// that are hashed must not change.
func bucketKeys(plan *config.Job, table *catalog.Table) checkpoint.BucketKeys {
	keys := checkpoint.BucketKeys{}
	location := table.Location()
	columns := table.Schema.Fields.Indexes(table.Options.BucketKey)
	for _, s := range plan.Sources {
		for _, feed := range s.Feeds {
			if feed.Table.Location() != location {
				continue
			}
			var fingerprints []string
			for _, output := range feed.Outputs {
				if slices.Contains(columns, output.Column) {
					fingerprints = append(fingerprints, output.Fingerprint)
				}
			}
			digest := sha256.Sum256(fmt.Appendf(nil, "%q", fingerprints))
			keys[s.Name] = append(keys[s.Name], fmt.Sprintf("%.6x", digest))
		}
	}
	return keys
}
