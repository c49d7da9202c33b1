package paimon

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/twmb/murmur3"

	"merger/internal/value"
	"merger/schema"
)

const hashSeed = 42

// BucketID names one bucket of one partition.
type BucketID struct {
	// Partition is the partition's values as manifests hold them.
	Partition string
	Bucket    int32
}

// Compare gives buckets a fixed order.
func (id BucketID) Compare(other BucketID) int {
	return cmp.Or(strings.Compare(id.Partition, other.Partition), cmp.Compare(id.Bucket, other.Bucket))
}

// Router finds the buckets of rows. It serves one goroutine.
type Router struct {
	table     *Table
	scratch   []byte
	partition string
	// partitions holds those that were met lately, so that streams that go back and forth allocate nothing.
	partitions map[string]string
}

const partitionsMax = 4096

// NewRouter returns a Router for a table with a fixed number of buckets, or without a key.
func (t *Table) NewRouter() *Router {
	return &Router{table: t, partition: string(appendCountedRow(nil, nil, nil, nil)), partitions: map[string]string{}}
}

// Route returns the bucket of a row whose key columns are set.
func (r *Router) Route(row []value.Value) BucketID {
	t := r.table
	if len(t.partitionKey) > 0 {
		r.scratch = appendCountedRow(r.scratch[:0], t.Schema.Fields, t.partitionKey, row)
		if r.partition != string(r.scratch) {
			r.partition = r.intern(r.scratch)
		}
	}
	return BucketID{r.partition, r.Number(row)}
}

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

func (r *Router) intern(partition []byte) string {
	known, found := r.partitions[string(partition)]
	if !found {
		if len(r.partitions) == partitionsMax {
			clear(r.partitions)
		}
		known = string(partition)
		r.partitions[known] = known
	}
	return known
}

// PartitionValues returns the values of a bucket's partition columns.
func (t *Table) PartitionValues(id BucketID) ([]value.Value, error) {
	row, err := readCountedRow([]byte(id.Partition), t.Schema.Fields, t.partitionKey)
	if err != nil {
		return nil, err
	}
	values := make([]value.Value, len(t.partitionKey))
	for i, column := range t.partitionKey {
		values[i] = row[column]
	}
	return values, nil
}

// BucketFolder returns the folder of a bucket's files, relative to the table's.
func (t *Table) BucketFolder(id BucketID) (string, error) {
	values, err := t.PartitionValues(id)
	if err != nil {
		return "", err
	}
	folder := ""
	for i, column := range t.partitionKey {
		field := &t.Schema.Fields[column]
		text := t.Options.DefaultPartition
		if v := values[i]; v.Valid && (!field.Type.Kind.IsText() || !value.IsBlank(v.S)) {
			text = partitionText(&field.Type, v, t.Options.LegacyPartitionNames)
		}
		folder += escapePath(field.Name) + "=" + escapePath(text) + "/"
	}
	return path.Join(folder, "bucket-"+strconv.Itoa(int(id.Bucket))), nil
}

func partitionText(typ *schema.Type, v value.Value, asJava bool) string {
	switch {
	case !asJava:
	case typ.Kind == schema.Date, typ.Kind == schema.Time:
		return strconv.FormatInt(v.N, 10)
	case typ.Kind.IsTimestamp():
		// Java's LocalDateTime drops zero groups of three digits, and then zero seconds.
		text := string(value.AppendTimestamp(nil, v, 9, 'T'))
		text = strings.TrimSuffix(strings.TrimSuffix(text, "000"), "000")
		return strings.TrimSuffix(strings.TrimSuffix(text, ":00.000"), ".000")
	}
	return string(value.AppendPlain(nil, typ, v))
}

func escapePath(text string) string {
	var escaped []byte
	for _, c := range []byte(text) {
		if c < ' ' || c == 0x7f || strings.IndexByte(`"#%'*/:=?\{}[]^`, c) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
