package paimon

import (
	"math"
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/schema"
)

// Levels is the height of a bucket's stack of sorted runs. Level 0 stays empty, since readers skip it.
const Levels = 64

// Options are the table options that govern files. The merge options belong to the engine.
type Options struct {
	// Buckets is -1 in a table without a key, and in one with dynamic buckets, which merger only describes.
	Buckets        int
	BucketKey      []string
	BucketFunction string

	DefaultPartition     string
	LegacyPartitionNames bool

	Compression     string
	TargetFileBytes int64
	Changelog       bool
	// Iceberg is the kind of place at which the table is shown as Iceberg, or "".
	Iceberg string

	// CompactionRuns is how many runs of like size are worth merging.
	CompactionRuns int
	// GarbagePercent is the number of masked rows, per hundred others, at which a bucket is rewritten.
	GarbagePercent int64
	// WriteOnly turns off compaction and expiry, except where a bucket has run out of levels.
	WriteOnly bool

	// TracksRows gives each row an id, and WideVectors writes deletion vectors of 64 bits.
	TracksRows, WideVectors bool

	// BlobSources are the folders outside the table that descriptors may name.
	BlobSources []string

	Retention Retention
	// ExpiresTags removes the tags whose time is up.
	ExpiresTags bool
	// OrphanAge is how long a file that no snapshot names is kept.
	OrphanAge time.Duration
	// ConsumerAge, unless it is 0, is how long a consumer that does not move on holds snapshots back.
	ConsumerAge time.Duration
}

// ParseOptions reads and checks a definition's options, with Paimon's defaults.
func ParseOptions(definition *schema.Table) (Options, error) {
	r := option.NewReader(definition.Options)
	layout := layouts[KindOf(definition)]
	o := Options{
		Buckets:              int(r.Int("bucket", -1, -2, math.MaxInt32)),
		BucketKey:            r.List("bucket-key", ","),
		BucketFunction:       r.Enum("bucket-function.type", "default", "mod", "hive"),
		DefaultPartition:     r.String("partition.default-name", "__DEFAULT_PARTITION__"),
		LegacyPartitionNames: r.Enum("partition.legacy-name", "true", "false") == "true",
		Compression:          r.Enum("file.compression", "zstd", "snappy", "gzip", "lz4", "none", "uncompressed"),
		TargetFileBytes:      r.Size("target-file-size", layout.defaultTargetFileBytes),
		Changelog:            r.Enum("changelog-producer", "none", "input", "lookup", "full-compaction") != "none",
		CompactionRuns:       int(r.Int("num-sorted-run.compaction-trigger", 8, 1, math.MaxInt32)),
		GarbagePercent:       r.Int("compaction.max-size-amplification-percent", 200, 0, math.MaxInt32),
		WriteOnly:            r.Bool("write-only") || r.Bool("write.compaction-skip"),
		TracksRows:           r.Bool("row-tracking.enabled"),
		WideVectors:          r.Bool("deletion-vectors.bitmap64"),
		BlobSources:          r.List("merger.blob-source", ","),
		OrphanAge:            r.Duration("merger.orphan-age", 24*time.Hour),
		ExpiresTags:          r.Enum("tag.time-expire-enabled", "true", "false") == "true",
		ConsumerAge:          r.Duration("consumer.expiration-time", 0),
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
