package paimon

import (
	"github.com/twmb/murmur3"

	"merger/internal/value"
)

const hashSeed = 42

// BucketID identifies one bucket of one partition.
type BucketID = value.BucketID

// Router finds the buckets of rows. It serves one goroutine.
type Router struct {
	table   *Table
	scratch []byte
	// partition is that of the last row.
	partition knownPartition
	// partitions holds those that were met lately, so that streams that go back and forth allocate nothing.
	partitions map[string]knownPartition
}

type knownPartition struct {
	// values is as in a BucketID.
	values string
	// unstorable is set if the store cannot hold the partition's folder.
	unstorable error
}

const partitionsMax = 4096

// NewRouter returns a Router for a table with a fixed number of buckets, or without a key.
func (t *Table) NewRouter() *Router {
	unpartitioned := knownPartition{values: string(appendCountedRow(nil, nil, nil, nil))}
	return &Router{table: t, partition: unpartitioned, partitions: map[string]knownPartition{}}
}

// Route returns the bucket of a row whose key columns are set.
func (r *Router) Route(row []value.Value) BucketID {
	t := r.table
	if len(t.partitionKey) > 0 {
		r.scratch = appendCountedRow(r.scratch[:0], t.Schema.Fields, t.partitionKey, row)
		if r.partition.values != string(r.scratch) {
			r.partition = r.intern(r.scratch)
		}
	}
	return BucketID{Partition: r.partition.values, Bucket: r.Number(row)}
}

// CheckPartition fails if the store cannot hold the partition of the row that Route was last given. The error names
// the column and its value. The answer is kept with the partition, so a call costs nothing.
func (r *Router) CheckPartition() error { return r.partition.unstorable }

// Number returns the number of a row's bucket, for which it needs only the bucket key.
func (r *Router) Number(row []value.Value) int32 {
	t := r.table
	buckets := int64(t.Options.Buckets)
	if buckets < 0 {
		return 0
	} else if t.Options.BucketFunction == "mod" {
		_, bucket := value.FloorDiv(row[t.bucketKey[0]].N, buckets)
		return int32(bucket)
	}
	r.scratch = appendBinaryRow(r.scratch[:0], t.Schema.Fields, t.bucketKey, row)
	bucket := int32(murmur3.SeedSum32(hashSeed, r.scratch)) % int32(buckets)
	return max(bucket, -bucket)
}

func (r *Router) intern(partition []byte) knownPartition {
	known, found := r.partitions[string(partition)]
	if !found {
		if len(r.partitions) == partitionsMax {
			clear(r.partitions)
		}
		known.values = string(partition)
		known.unstorable = r.table.checkPartition(BucketID{Partition: known.values})
		r.partitions[known.values] = known
	}
	return known
}
