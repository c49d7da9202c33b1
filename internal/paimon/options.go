package paimon

import (
	"math"
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/schema"
)

// Levels is the number of LSM levels in a bucket, which is one shard of a table's partition. Each level holds at most
// one sorted run. Level 0 stays empty, because Paimon's readers skip level 0 in a table with deletion vectors (bitmaps
// of the deleted rows of data files), which merger's primary-key tables use.
const Levels = 64

// Options holds the table options that govern files. The options that say how rows with the same key are merged are
// read elsewhere, by the code that merges them.
type Options struct {
	// Buckets is the number of buckets in each partition. It is negative in a table without a primary key, and in a
	// table that another engine, such as Flink, has created with a number of buckets that grows with the data. merger
	// cannot write the latter.
	Buckets int
	// BucketKey names the columns that pick a row's bucket.
	BucketKey []string
	// BucketFunction is "default" for Paimon's hash, "mod" or "hive".
	BucketFunction string

	// defaultPartition stands in a partition's folder name for a null or blank value.
	defaultPartition string
	// LegacyPartitionNames formats the values in folder names as Java's toString formats Paimon's internal values. A
	// DATE, for example, is then a number of days since 1970.
	LegacyPartitionNames bool

	// Compression names the codec of Parquet files.
	Compression string
	// TargetFileBytes is the size at which a writer starts the next data file.
	TargetFileBytes int64
	// Changelog is set if commits write changelog files, which list the inserted, updated and deleted rows for readers
	// that follow the table's changes.
	Changelog bool
	// Iceberg says where to keep the metadata that makes the table readable as an Apache Iceberg table, such as
	// "table-location". It is "" if the table has no such metadata.
	Iceberg string

	// CompactionRuns is how many sorted runs of similar size trigger a compaction.
	CompactionRuns int
	// GarbagePercent triggers the rewrite of a bucket that has this many deleted rows per hundred live rows.
	GarbagePercent int64
	// WriteOnly turns off compaction, and the deletion of old snapshots. A bucket that has no free level left for a new
	// sorted run is still compacted.
	WriteOnly bool

	// TracksRows is set if each row has a row id.
	TracksRows bool
	// DeletionVectors64 is set if deletion vectors are written as 64-bit bitmaps.
	DeletionVectors64 bool

	// BlobSources lists the folders outside the table that blob descriptors may point into. A descriptor is a value
	// that refers to a range of bytes in a file.
	BlobSources []string

	Retention Retention
	// ExpiresTags is set if a tag, which is a named snapshot, is deleted once its time to live has passed.
	ExpiresTags bool
	// OrphanAge is how old a file that no snapshot uses must be before merger deletes it.
	OrphanAge time.Duration
	// consumerAge is how long a consumer, which is the stored position of a reader that follows the table's changes, is
	// kept after its last update. Zero means no limit.
	consumerAge time.Duration
}

// ParseOptions reads and checks a definition's options.
func ParseOptions(definition *schema.Table) (Options, error) {
	r := option.NewReader(definition.Options)
	layout := layouts[KindOf(definition)]
	o := Options{
		Buckets:              int(r.Int("bucket", -1, -2, math.MaxInt32)),
		BucketKey:            r.List("bucket-key", ","),
		BucketFunction:       r.Enum("bucket-function.type", "default", "mod", "hive"),
		defaultPartition:     r.String("partition.default-name", "__DEFAULT_PARTITION__"),
		LegacyPartitionNames: r.Enum("partition.legacy-name", "true", "false") == "true",
		Compression:          r.Enum("file.compression", "zstd", "snappy", "gzip", "lz4", "none", "uncompressed"),
		TargetFileBytes:      r.Size("target-file-size", layout.defaultTargetFileBytes),
		Changelog:            r.Enum("changelog-producer", "none", "input", "lookup", "full-compaction") != "none",
		CompactionRuns:       int(r.Int("num-sorted-run.compaction-trigger", 8, 1, math.MaxInt32)),
		GarbagePercent:       r.Int("compaction.max-size-amplification-percent", 200, 0, math.MaxInt32),
		WriteOnly:            r.Bool("write-only") || r.Bool("write.compaction-skip"),
		TracksRows:           r.Bool("row-tracking.enabled"),
		DeletionVectors64:    r.Bool("deletion-vectors.bitmap64"),
		BlobSources:          r.List("merger.blob-source", ","),
		OrphanAge:            r.Duration("merger.orphan-age", 24*time.Hour),
		ExpiresTags:          r.Enum("tag.time-expire-enabled", "true", "false") == "true",
		consumerAge:          r.Duration("consumer.expiration-time", 0),
		Iceberg:              strings.ToLower(strings.TrimSpace(definition.Options[IcebergOption])),
		Retention: Retention{
			Min:  r.Int("snapshot.num-retained.min", 10, 1, math.MaxInt32),
			Max:  r.Int("snapshot.num-retained.max", math.MaxInt32, 1, math.MaxInt32),
			Time: r.Duration("snapshot.time-retained", time.Hour),
		},
	}
	if o.Buckets == 0 {
		r.Fail("bucket", "give 1 or more", "cannot be 0")
	}
	if o.Retention.Min > o.Retention.Max {
		r.Fail("snapshot.num-retained.max", "raise it, or lower 'snapshot.num-retained.min'",
			"is below the %d snapshots that are always kept", o.Retention.Min)
	}
	layout.buckets.checkBucketKey(r, definition, o.BucketKey)
	if len(o.BucketKey) == 0 {
		o.BucketKey = definition.SortKey()
	}
	return o, r.Err()
}
