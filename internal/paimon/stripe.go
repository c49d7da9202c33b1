package paimon

import (
	"slices"

	"merger/schema"
)

// If a table's primary key omits a partition column, a key's row can move from one partition to another. The row keeps
// its bucket number, which is a hash of the key. So a key belongs to a stripe: the buckets that have one number, in all
// partitions.

// anyPartition stands for the partition in the id of a stripe. No encoded partition is this short.
const anyPartition = "*"

// movesRows reports whether a definition has a primary key that omits a partition column.
func movesRows(definition *schema.Table) bool {
	isOutsideKey := func(name string) bool { return !slices.Contains(definition.PrimaryKey, name) }
	return len(definition.PrimaryKey) > 0 && slices.ContainsFunc(definition.PartitionKeys, isOutsideKey)
}

// StripeID returns the id of the stripe with a bucket number. No bucket has that id.
func StripeID(number int32) BucketID { return BucketID{Partition: anyPartition, Bucket: number} }

// IsStripe reports whether an id comes from StripeID.
func IsStripe(id BucketID) bool { return id.Partition == anyPartition }

// Stripe is the buckets that have one number, at one snapshot.
type Stripe struct {
	// Buckets holds those that have files, ordered by partition.
	Buckets []*Bucket
	// MaxSequence is at least the highest sequence number that the buckets have had, even in a dropped partition. It is
	// -1 in a new table.
	MaxSequence int64
	// StoredRows counts the rows in the buckets' files, including those that are marked as deleted.
	StoredRows int64
}

// Stripe returns the stripe with a bucket number.
func (s *State) Stripe(number int32) Stripe {
	s.groupStripes.Do(func() {
		s.stripes = map[int32]Stripe{}
		for _, bucket := range s.Buckets() {
			stripe := s.stripes[bucket.ID.Bucket]
			stripe.Buckets = append(stripe.Buckets, bucket)
			stripe.MaxSequence = max(stripe.MaxSequence, bucket.MaxSequence())
			stripe.StoredRows += countRows(bucket.Files)
			s.stripes[bucket.ID.Bucket] = stripe
		}
	})
	stripe, hasFiles := s.stripes[number]
	if !hasFiles {
		stripe.MaxSequence = -1
	}
	stripe.MaxSequence = max(stripe.MaxSequence, s.Snapshot.floor()-1)
	return stripe
}

// SameAt reports whether two states have the same files in a bucket or a stripe, and would give its next row the same
// sequence number.
func (s *State) SameAt(other *State, id BucketID) bool {
	if !IsStripe(id) {
		return s.Bucket(id).Same(other.Bucket(id))
	}
	sameBucket := func(a, b *Bucket) bool { return a.ID == b.ID && a.Same(b) }
	return s.Snapshot.floor() == other.Snapshot.floor() &&
		slices.EqualFunc(s.Stripe(id.Bucket).Buckets, other.Stripe(id.Bucket).Buckets, sameBucket)
}
