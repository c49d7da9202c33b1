package paimon

import (
	"github.com/twmb/murmur3"

	"merger/internal/value"
)

// hashSeed is the seed of Paimon's Murmur3 hash of a bucket key: the columns that decide to which of a partition's
// buckets, or shards, a row belongs.
const hashSeed = 42

// BucketID identifies one bucket of one partition.
type BucketID = value.BucketID

// Router finds the partition and bucket of rows, exactly as Paimon does. It is not safe for concurrent use.
type Router struct {
	table   *Table
	scratch []byte
	// partition is the partition of the last row routed.
	partition knownPartition
	// partitions caches recent partitions by their encoded values, so that routing a row rarely allocates.
	partitions map[string]knownPartition
}

// knownPartition is what a Router remembers about one partition.
type knownPartition struct {
	// values holds the encoded values of the partition columns, as in BucketID.Partition.
	values string
	// unstorable says why the store cannot hold the partition's folder. It is nil if the store can.
	unstorable error
}

// partitionsMax is the size at which a Router empties its cache.
const partitionsMax = 4096

// NewRouter returns a Router. In a table without a fixed number of buckets, it routes every row to bucket 0.
func (t *Table) NewRouter() *Router {
	unpartitioned := knownPartition{values: string(appendCountedRow(nil, nil, nil, nil))}
	return &Router{table: t, partition: unpartitioned, partitions: map[string]knownPartition{}}
}

// Route returns the bucket that holds a row's key. It reads only the partition columns and the bucket key.
//
// If the table's rows move between partitions, the key may be in any of them, so Route returns a StripeID.
func (r *Router) Route(row []value.Value) BucketID {
	if r.table.MovesRows {
		return StripeID(r.Number(row))
	}
	return BucketID{Partition: r.Partition(row), Bucket: r.Number(row)}
}

// Partition returns the partition that a row's values name, encoded as in BucketID.
func (r *Router) Partition(row []value.Value) string {
	t := r.table
	if len(t.partitionKey) > 0 {
		r.scratch = appendCountedRow(r.scratch[:0], t.Schema.Fields, t.partitionKey, row)
		if r.partition.values != string(r.scratch) {
			r.partition = r.intern(r.scratch)
		}
	}
	return r.partition.values
}

// CheckPartition fails if the table's store (a file system or S3) cannot hold the folder of the partition that Route
// or Partition returned last, for example because the name is too long. The result is cached with the partition, so it
// is cheap to call for every row. A StripeID names no partition, and so gives no error.
func (r *Router) CheckPartition() error { return r.partition.unstorable }

// Number returns the number of a row's bucket. It reads only the bucket key.
func (r *Router) Number(row []value.Value) int32 {
	t := r.table
	buckets := int64(t.Options.Buckets)
	if buckets < 0 {
		return 0
	}
	if t.Options.BucketFunction == "mod" {
		_, bucket := value.FloorDiv(row[t.bucketKey[0]].N, buckets)
		return int32(bucket)
	}
	r.scratch = appendBinaryRow(r.scratch[:0], t.Schema.Fields, t.bucketKey, row)
	bucket := int32(murmur3.SeedSum32(hashSeed, r.scratch)) % int32(buckets)
	return max(bucket, -bucket)
}

// intern returns the cached partition with these encoded values, and adds it to the cache if it is new.
func (r *Router) intern(partition []byte) knownPartition {
	if known, found := r.partitions[string(partition)]; found {
		return known
	}
	if len(r.partitions) == partitionsMax {
		clear(r.partitions)
	}
	known := knownPartition{values: string(partition)}
	known.unstorable = r.table.checkPartition(BucketID{Partition: known.values})
	r.partitions[known.values] = known
	return known
}
