package paimon

import (
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// Kind says how a table stores its rows. KindOf derives it from the table's definition.
//
// Only the code that picks a table's writer or reader compares kinds. All other code asks what the kind implies: Layout
// says how the table's files are arranged, and the package catalog says which options and statements the table accepts.
type Kind int

const (
	// PrimaryKeyTable holds one row per key, in sorted runs.
	PrimaryKeyTable Kind = iota
	// AppendTable has no key, and holds its rows in the order of their arrival.
	AppendTable
	// PatchedTable is stored as an append table with Paimon's data evolution, in which a new file can replace some
	// columns of existing rows. merger merges each incoming row into the stored row that has the same values in the
	// columns that the option 'merger.key' names.
	PatchedTable
)

// KindOf returns the kind of table that a definition describes.
func KindOf(definition *schema.Table) Kind {
	switch {
	case len(definition.PrimaryKey) > 0:
		return PrimaryKeyTable
	case definition.Options[KeyOption] != "":
		return PatchedTable
	default:
		return AppendTable
	}
}

// Layout is what a table's kind implies for its files and snapshots.
type Layout struct {
	// AllowsOtherEngines is set if Flink, Spark and other engines may write the table while merger does. That is safe
	// only if merger does not merge incoming rows into stored rows. Such merging relies on hidden state that merger
	// stores with the rows, and that another engine would not keep up to date.
	AllowsOtherEngines bool
	// OtherEnginesLeaveUnmergedRows is set if another engine's snapshot may hold several rows of one key, which a
	// reader would have to merge. merger's own snapshots never do.
	OtherEnginesLeaveUnmergedRows bool

	defaultTargetFileBytes int64
	buckets                bucketLayout
}

// HasSortedRuns reports whether each bucket is an LSM tree, and not a list of appended files.
func (l Layout) HasSortedRuns() bool { return l.buckets == sortedRuns{} }

var layouts = [...]Layout{
	PrimaryKeyTable: {OtherEnginesLeaveUnmergedRows: true, defaultTargetFileBytes: 128 << 20, buckets: sortedRuns{}},
	AppendTable:     {AllowsOtherEngines: true, defaultTargetFileBytes: 256 << 20, buckets: appendedFiles{}},
	PatchedTable:    {defaultTargetFileBytes: 256 << 20, buckets: appendedFiles{}},
}

// bucketLayout is one of the two ways in which Paimon arranges the files of a bucket, which is one shard of a table's
// partition.
type bucketLayout interface {
	// checkBucketKey reports an error to reader for each column in bucketKey, the value of the option 'bucket-key',
	// that must not be used to pick a row's bucket.
	checkBucketKey(reader *option.Reader, definition *schema.Table, bucketKey []string)
	// attachIndex adds one of a snapshot's index files to the bucket that the file belongs to.
	attachIndex(bucket *Bucket, index *IndexFile)
	// needsRescale reports whether the bucket's rows must be redistributed among the buckets, now that the table has
	// bucketCount buckets.
	needsRescale(bucket *Bucket, bucketCount int) bool
	// recordSequenceFloor sets floorProperty in the snapshot that follows base, if that snapshot needs the property.
	// The property holds the sequence number at which an empty bucket starts.
	recordSequenceFloor(base *State, next *Snapshot)
	// formatKey returns a data file's lowest or highest key as the system table $files shows it.
	formatKey(table *Table, encodedKey []byte) value.Value
}

// sortedRuns is the layout of a primary-key table. A hash of the key picks the bucket. Each bucket is an LSM tree of
// rows with sequence numbers, and has at most one file of deletion vectors, which are bitmaps of the deleted rows in
// its data files.
type sortedRuns struct{}

func (sortedRuns) checkBucketKey(reader *option.Reader, definition *schema.Table, bucketKey []string) {
	sortKey := definition.SortKey()
	for _, name := range bucketKey {
		if !slices.Contains(sortKey, name) {
			reader.Fail("bucket-key", suggest.Hint(name, sortKey),
				"names %s, which is not a key column, or is a partition column", name)
		}
	}
}

func (sortedRuns) attachIndex(bucket *Bucket, index *IndexFile) {
	if index.IndexType == vectorIndexType {
		bucket.DeletionVectorFile = index
	}
}

func (sortedRuns) needsRescale(bucket *Bucket, bucketCount int) bool {
	return len(bucket.Files) > 0 && int(bucket.TotalBuckets) != bucketCount
}

func (sortedRuns) recordSequenceFloor(base *State, next *Snapshot) {
	floor := base.Snapshot.floor()
	if next.CommitKind == Overwrite {
		floor = base.NextSequence()
	} else if floor <= 0 {
		return
	}
	next.Properties[floorProperty] = strconv.FormatInt(floor, 10)
}

func (sortedRuns) formatKey(table *Table, encodedKey []byte) value.Value {
	fields := table.Schema.Fields
	row, err := readCountedRow(encodedKey, fields, table.SortKey)
	if err != nil {
		return value.Value{}
	}
	var texts []string
	for _, column := range table.SortKey {
		texts = append(texts, javaText(&fields[column].Type, row[column]))
	}
	return value.Text("[" + strings.Join(texts, ", ") + "]")
}

// appendedFiles is the layout of a table without a primary key. Its data files are unsorted and have no keys, and a
// bucket has any number of index files.
type appendedFiles struct{}

func (appendedFiles) checkBucketKey(*option.Reader, *schema.Table, []string) {}

func (appendedFiles) attachIndex(bucket *Bucket, index *IndexFile) {
	bucket.Indexes = append(bucket.Indexes, index)
}

func (appendedFiles) needsRescale(*Bucket, int) bool { return false }

func (appendedFiles) recordSequenceFloor(*State, *Snapshot) {}

func (appendedFiles) formatKey(*Table, []byte) value.Value { return value.Value{} }
