package checkpoint

import (
	"fmt"
	"maps"
	"slices"

	"merger/internal/source"
)

// In an instance group, several processes (instances) share one job, and each commits only its own buckets. So each
// bucket has positions of its own, which say how far it has read each Kafka partition or file. A bucket takes the
// records beyond its positions that the job routes to it. Suppose that a changed job routed a record to another bucket
// while the two buckets stood at different positions. Both buckets could then take the record, or neither. So the table
// remembers how the job computes the bucket key, and the computation may change only while all buckets have read
// equally far.

// BucketKeys holds, by source name, one digest for each SELECT that reads the source. The digest is of the expressions
// that compute the table's bucket key.
type BucketKeys map[string][]string

// Routing records how the records of one source have been routed to buckets.
type Routing struct {
	// Keys are the source's digests from BucketKeys.
	Keys []string `json:"keys"`
	// Inherited holds the furthest positions that any bucket reached under merger's first release. In that release,
	// only one bucket stored a bad record as a dead letter, and the other buckets skipped the record without a trace.
	Inherited []source.Position `json:"inherited,omitempty"`
}

// admits reports whether a job with the digests in keys routes each record to the same buckets as before. It is allowed
// to have more SELECTs than before, or fewer.
func (r Routing) admits(keys []string) bool { return isSubset(keys, r.Keys) || isSubset(r.Keys, keys) }

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(key string) bool { return !slices.Contains(all, key) })
}

// reroute returns the routings to store when a job with the digests in keys takes over its sources. The location names
// the table in the error.
func (p Progress) reroute(keys BucketKeys, location string) (map[string]Routing, error) {
	routings := map[string]Routing{}
	maps.Copy(routings, p.Routings)
	for name := range keys {
		routing, known := routings[name]
		read := p.Sources[name]
		if !read.IsEven() && !routing.admits(keys[name]) {
			return nil, fmt.Errorf("this job computes the key of %s from the source %s in another way than the job "+
				"before it, so it could lose records or apply them twice; the earlier job must run once more, since %w",
				location, name, ErrUneven)
		}
		if !read.IsEven() && !known {
			routing.Inherited = read.Furthest()
		}
		routing.Keys = keys[name]
		routings[name] = routing
	}
	return routings, nil
}

// CheckKeys fails if some of the table's buckets have been taken over by a job whose digests disagree with keys. The
// location names the table in the error.
func (p Progress) CheckKeys(keys BucketKeys, location string) error {
	for name := range keys {
		if !p.Routings[name].admits(keys[name]) {
			return fmt.Errorf("%w buckets of %s, with a job that computes the key from the source %s in another way; "+
				"stop this instance, and start it with the newer run's job", ErrFenced, location, name)
		}
	}
	return nil
}

// routingsInUse returns the routings that are worth storing. It leaves out each source whose buckets all have one owner
// and one position, and each inherited position that all buckets have passed.
func (p Progress) routingsInUse() map[string]Routing {
	routings := map[string]Routing{}
	for name, routing := range p.Routings {
		read := p.Sources[name]
		if read.ByBucket == nil {
			continue
		}
		isPassed := func(inherited source.Position) bool {
			at := slices.IndexFunc(read.Positions, inherited.SameStream)
			return at < 0 || read.Positions[at].Offset >= inherited.Offset
		}
		routing.Inherited = slices.DeleteFunc(slices.Clone(routing.Inherited), isPassed)
		routings[name] = routing
	}
	return routings
}
