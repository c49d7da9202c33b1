package value

import (
	"cmp"
	"strings"
)

// BucketID identifies one bucket of one partition of a table.
type BucketID struct {
	// Partition holds the values of the partition columns, encoded as in Paimon's manifests.
	Partition string
	// Bucket is the bucket's number within the partition.
	Bucket int32
}

// Compare orders buckets by encoded partition, and then by number.
func (id BucketID) Compare(other BucketID) int {
	return cmp.Or(strings.Compare(id.Partition, other.Partition), cmp.Compare(id.Bucket, other.Bucket))
}
