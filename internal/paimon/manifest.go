package paimon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"merger/internal/storage"

	"github.com/twmb/avro"
	"golang.org/x/sync/errgroup"
)

const (
	manifestVersion      = 2
	indexManifestVersion = 1

	kindAdd    = 0
	kindDelete = 1

	sourceAppend  = 0
	sourceCompact = 1
)

type stats struct {
	Min        []byte    `avro:"_MIN_VALUES"`
	Max        []byte    `avro:"_MAX_VALUES"`
	NullCounts *[]*int64 `avro:"_NULL_COUNTS"`
}

// DataFile describes a file of rows. In a key table they are sorted by key.
type DataFile struct {
	Name string `avro:"_FILE_NAME"`
	Size int64  `avro:"_FILE_SIZE"`
	// Rows includes the masked ones.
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

// Compacted reports whether compaction wrote the file. In any other file of ours, sequence numbers rise by one a row.
func (f *DataFile) Compacted() bool { return f.Source != nil && *f.Source == sourceCompact }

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

// manifestFile is an entry of a manifest list.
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

// IndexFile describes a file of deletion vectors, or a global index.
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

// GlobalIndex says which rows and columns an index covers. The row ids in its file count from First.
type GlobalIndex struct {
	First         int64    `avro:"_ROW_RANGE_START"`
	Last          int64    `avro:"_ROW_RANGE_END"`
	FieldID       int32    `avro:"_INDEX_FIELD_ID"`
	ExtraFieldIDs *[]int32 `avro:"_EXTRA_FIELD_IDS"`
	Meta          *[]byte  `avro:"_INDEX_META"`
	SourceMeta    *[]byte  `avro:"_SOURCE_META"`
}

// Covers reports whether the index is on a column.
func (g *GlobalIndex) Covers(fieldID int) bool {
	return int(g.FieldID) == fieldID || (g.ExtraFieldIDs != nil && slices.Contains(*g.ExtraFieldIDs, int32(fieldID)))
}

type vectorRange struct {
	DataFile    string `avro:"f0"`
	Offset      int32  `avro:"f1"`
	Length      int32  `avro:"f2"`
	Cardinality *int64 `avro:"_CARDINALITY"`
}

// record spells an Avro record from pairs of name and type. A type that ends in ? may be null.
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
			"_FILE_NAME", "string", "_FILE_SIZE", "long", "_ROW_COUNT", "long", "_MIN_KEY", "bytes", "_MAX_KEY", "bytes",
			"_KEY_STATS", statsRecord("record__FILE__KEY_STATS"), "_VALUE_STATS", statsRecord("record__FILE__VALUE_STATS"),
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
			"_ROW_RANGE_START", "long", "_ROW_RANGE_END", "long", "_INDEX_FIELD_ID", "int", "_EXTRA_FIELD_IDS", array(`"int"`)+"?",
			"_INDEX_META", "bytes?", "_SOURCE_META", "bytes?")+"?"))
)

// Placed is a data file with its bucket.
type Placed struct {
	Bucket BucketID
	*DataFile
}

// Delta returns the files that a snapshot has added or removed.
func (t *Table) Delta(ctx context.Context, s *Snapshot) ([]Placed, error) {
	return t.listed(ctx, s.deltaList())
}

// Changelog returns a snapshot's changelog files, those of a bucket in their order.
func (t *Table) Changelog(ctx context.Context, s *Snapshot) ([]Placed, error) {
	return t.listed(ctx, s.changelogList())
}

func (t *Table) listed(ctx context.Context, list listReference) ([]Placed, error) {
	manifests, err := t.readLists(ctx, list)
	if err != nil {
		return nil, err
	}
	entries, err := t.readManifests(ctx, manifests)
	files := make([]Placed, len(entries))
	for i := range entries {
		files[i] = Placed{entries[i].bucketID(), &entries[i].File}
	}
	return files, err
}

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
