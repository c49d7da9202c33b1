package paimon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
	"golang.org/x/sync/errgroup"

	"merger/internal/storage"
)

// A snapshot, the version of a table that one commit creates, names its files through three kinds of Avro file. A
// manifest lists data files that were added to or removed from the table's buckets, which are its shards. A manifest
// list lists manifests. An index manifest lists index files. An index file holds either deletion vectors, which are
// bitmaps of the deleted rows of data files, or a global index, which maps a column's values to the ids of rows.

const (
	manifestVersion      = 2
	indexManifestVersion = 1

	// The values of manifestEntry.Kind.
	kindAdd    = 0
	kindDelete = 1

	// The values of DataFile.Source.
	sourceAppend  = 0
	sourceCompact = 1
)

// stats holds the statistics of some columns. Min and Max are each a BinaryRow, Paimon's encoding of a row, with one
// field per column.
type stats struct {
	Min        []byte    `avro:"_MIN_VALUES"`
	Max        []byte    `avro:"_MAX_VALUES"`
	NullCounts *[]*int64 `avro:"_NULL_COUNTS"`
}

// DataFile is what a manifest records about a data file, or about a changelog file, which lists one commit's changes to
// rows. It mirrors Paimon's class DataFileMeta.
type DataFile struct {
	Name string `avro:"_FILE_NAME"`
	Size int64  `avro:"_FILE_SIZE"`
	// Rows includes the rows that a deletion vector marks as deleted.
	Rows                int64     `avro:"_ROW_COUNT"`
	MinKey              []byte    `avro:"_MIN_KEY"`
	MaxKey              []byte    `avro:"_MAX_KEY"`
	KeyStats            stats     `avro:"_KEY_STATS"`
	ValueStats          stats     `avro:"_VALUE_STATS"`
	MinSequence         int64     `avro:"_MIN_SEQUENCE_NUMBER"`
	MaxSequence         int64     `avro:"_MAX_SEQUENCE_NUMBER"`
	SchemaID            int64     `avro:"_SCHEMA_ID"`
	Level               int32     `avro:"_LEVEL"`
	ExtraFiles          []string  `avro:"_EXTRA_FILES"`
	CreationMillis      *int64    `avro:"_CREATION_TIME"`
	DeleteRows          *int64    `avro:"_DELETE_ROW_COUNT"`
	EmbeddedIndex       *[]byte   `avro:"_EMBEDDED_FILE_INDEX"`
	Source              *int32    `avro:"_FILE_SOURCE"`
	ValueStatsColumns   *[]string `avro:"_VALUE_STATS_COLS"`
	ExternalPath        *string   `avro:"_EXTERNAL_PATH"`
	FirstRowID          *int64    `avro:"_FIRST_ROW_ID"`
	WriteColumns        *[]string `avro:"_WRITE_COLS"`
	WriteColumnSequence *[]int64  `avro:"_WRITE_COLS_SEQUENCES"`
}

// Compacted reports whether a compaction wrote the file. In any other data file that merger writes for a primary-key
// table, the rows have consecutive sequence numbers, so a row's position is its sequence number minus MinSequence.
func (f *DataFile) Compacted() bool { return f.Source != nil && *f.Source == sourceCompact }

// manifestEntry is a record of a manifest. It adds one data file to a bucket, or removes one.
type manifestEntry struct {
	Version      int32    `avro:"_VERSION"`
	Kind         int32    `avro:"_KIND"`
	Partition    []byte   `avro:"_PARTITION"`
	Bucket       int32    `avro:"_BUCKET"`
	TotalBuckets int32    `avro:"_TOTAL_BUCKETS"`
	File         DataFile `avro:"_FILE"`
}

func (e *manifestEntry) bucketID() BucketID {
	return BucketID{Partition: string(e.Partition), Bucket: e.Bucket}
}

// manifestFile is a record of a manifest list. It describes one manifest.
type manifestFile struct {
	Version        int32  `avro:"_VERSION"`
	Name           string `avro:"_FILE_NAME"`
	Size           int64  `avro:"_FILE_SIZE"`
	Added          int64  `avro:"_NUM_ADDED_FILES"`
	Deleted        int64  `avro:"_NUM_DELETED_FILES"`
	PartitionStats stats  `avro:"_PARTITION_STATS"`
	SchemaID       int64  `avro:"_SCHEMA_ID"`
	MinRowID       *int64 `avro:"_MIN_ROW_ID"`
	MaxRowID       *int64 `avro:"_MAX_ROW_ID"`
}

// IndexFile is a record of an index manifest. It describes a file of deletion vectors, or a global index.
type IndexFile struct {
	Version      int32          `avro:"_VERSION"`
	Kind         int32          `avro:"_KIND"`
	Partition    []byte         `avro:"_PARTITION"`
	Bucket       int32          `avro:"_BUCKET"`
	IndexType    string         `avro:"_INDEX_TYPE"`
	Name         string         `avro:"_FILE_NAME"`
	Size         int64          `avro:"_FILE_SIZE"`
	Count        int64          `avro:"_ROW_COUNT"`
	Ranges       *[]vectorRange `avro:"_DELETIONS_VECTORS_RANGES"`
	ExternalPath *string        `avro:"_EXTERNAL_PATH"`
	Global       *GlobalIndex   `avro:"_GLOBAL_INDEX"`
}

// BucketID returns the bucket that the file belongs to.
func (f *IndexFile) BucketID() BucketID {
	return BucketID{Partition: string(f.Partition), Bucket: f.Bucket}
}

// GlobalIndex says which row ids and columns a global index covers. The index's file stores each row id as an offset
// from First.
type GlobalIndex struct {
	First         int64    `avro:"_ROW_RANGE_START"`
	Last          int64    `avro:"_ROW_RANGE_END"`
	FieldID       int32    `avro:"_INDEX_FIELD_ID"`
	ExtraFieldIDs *[]int32 `avro:"_EXTRA_FIELD_IDS"`
	Meta          *[]byte  `avro:"_INDEX_META"`
	SourceMeta    *[]byte  `avro:"_SOURCE_META"`
}

// Covers reports whether the index includes the column with the given field id.
func (g *GlobalIndex) Covers(fieldID int) bool {
	return int(g.FieldID) == fieldID || (g.ExtraFieldIDs != nil && slices.Contains(*g.ExtraFieldIDs, int32(fieldID)))
}

// vectorRange locates the deletion vector of one data file within an index file. Cardinality counts the deleted rows.
type vectorRange struct {
	DataFile    string `avro:"f0"`
	Offset      int32  `avro:"f1"`
	Length      int32  `avro:"f2"`
	Cardinality *int64 `avro:"_CARDINALITY"`
}

// record returns the JSON of an Avro record type. The pairs alternate between a field's name and its type. A type that
// ends in "?" is nullable.
func record(name string, pairs ...string) string {
	var fields []string
	for i := 0; i < len(pairs); i += 2 {
		typ, nullable := strings.CutSuffix(pairs[i+1], "?")
		if typ[0] != '{' {
			typ = `"` + typ + `"`
		}
		if nullable {
			typ = `["null",` + typ + `],"default":null`
		}
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, pairs[i], typ))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"namespace":"org.apache.paimon.avro.generated","fields":[%s]}`,
		name, strings.Join(fields, ","))
}

func array(items string) string { return `{"type":"array","items":` + items + `}` }

func statsRecord(name string) string {
	return record(name, "_MIN_VALUES", "bytes", "_MAX_VALUES", "bytes", "_NULL_COUNTS", array(`["null","long"]`)+"?")
}

var (
	manifestSchema = avro.MustParse(record("record",
		"_VERSION", "int", "_KIND", "int", "_PARTITION", "bytes", "_BUCKET", "int", "_TOTAL_BUCKETS", "int",
		"_FILE", record("record__FILE",
			"_FILE_NAME", "string", "_FILE_SIZE", "long", "_ROW_COUNT", "long",
			"_MIN_KEY", "bytes", "_MAX_KEY", "bytes",
			"_KEY_STATS", statsRecord("record__FILE__KEY_STATS"),
			"_VALUE_STATS", statsRecord("record__FILE__VALUE_STATS"),
			"_MIN_SEQUENCE_NUMBER", "long", "_MAX_SEQUENCE_NUMBER", "long", "_SCHEMA_ID", "long", "_LEVEL", "int",
			"_EXTRA_FILES", array(`"string"`), "_CREATION_TIME", `{"type":"long","logicalType":"timestamp-millis"}?`,
			"_DELETE_ROW_COUNT", "long?", "_EMBEDDED_FILE_INDEX", "bytes?", "_FILE_SOURCE", "int?",
			"_VALUE_STATS_COLS", array(`"string"`)+"?", "_EXTERNAL_PATH", "string?", "_FIRST_ROW_ID", "long?",
			"_WRITE_COLS", array(`"string"`)+"?", "_WRITE_COLS_SEQUENCES", array(`"long"`)+"?")))

	manifestListSchema = avro.MustParse(record("record",
		"_VERSION", "int", "_FILE_NAME", "string", "_FILE_SIZE", "long", "_NUM_ADDED_FILES", "long",
		"_NUM_DELETED_FILES", "long", "_PARTITION_STATS", statsRecord("record__PARTITION_STATS"), "_SCHEMA_ID", "long",
		"_MIN_ROW_ID", "long?", "_MAX_ROW_ID", "long?"))

	indexManifestSchema = avro.MustParse(record("record",
		"_VERSION", "int", "_KIND", "int", "_PARTITION", "bytes", "_BUCKET", "int", "_INDEX_TYPE", "string",
		"_FILE_NAME", "string", "_FILE_SIZE", "long", "_ROW_COUNT", "long",
		"_DELETIONS_VECTORS_RANGES", array(`["null",`+record("record__DELETIONS_VECTORS_RANGES",
			"f0", "string", "f1", "int", "f2", "int", "_CARDINALITY", "long?")+`]`)+"?",
		"_EXTERNAL_PATH", "string?", "_GLOBAL_INDEX", record("record__GLOBAL_INDEX",
			"_ROW_RANGE_START", "long", "_ROW_RANGE_END", "long", "_INDEX_FIELD_ID", "int",
			"_EXTRA_FIELD_IDS", array(`"int"`)+"?", "_INDEX_META", "bytes?", "_SOURCE_META", "bytes?")+"?"))
)

// BucketFile is a data file together with the id of its bucket.
type BucketFile struct {
	Bucket BucketID
	*DataFile
}

// Delta returns the files that a snapshot has added or removed.
func (t *Table) Delta(ctx context.Context, s *Snapshot) ([]BucketFile, error) {
	return t.listedFiles(ctx, s.deltaList())
}

// Changelog returns a snapshot's changelog files. The files of each bucket are in the order in which they were written.
func (t *Table) Changelog(ctx context.Context, s *Snapshot) ([]BucketFile, error) {
	return t.listedFiles(ctx, s.changelogList())
}

// listedFiles returns the file of every entry in the manifests of a list.
func (t *Table) listedFiles(ctx context.Context, list listReference) ([]BucketFile, error) {
	manifests, err := t.readLists(ctx, list)
	if err != nil {
		return nil, err
	}
	entries, err := t.readManifests(ctx, manifests)
	files := make([]BucketFile, len(entries))
	for i := range entries {
		files[i] = BucketFile{entries[i].bucketID(), &entries[i].File}
	}
	return files, err
}

// readEach calls read for each source, as many at a time as suits the store, and concatenates the results in order.
// After one call has failed, no more are started.
func readEach[From, To any](t *Table, sources []From, read func(From) ([]To, error)) ([]To, error) {
	parts := make([][]To, len(sources))
	reading, failed := errgroup.WithContext(context.Background())
	reading.SetLimit(storage.ReadsAtOnce(t.Store))
	for i, source := range sources {
		reading.Go(func() (err error) {
			if failed.Err() == nil {
				parts[i], err = read(source)
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}
