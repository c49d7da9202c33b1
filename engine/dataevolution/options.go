package dataevolution

import (
	"math"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A row range is some rows with consecutive row ids, and the files that hold their columns. An update writes a further
// file for the same ids, with only the changed columns. A dedicated file holds only BLOB or VECTOR columns. A global
// index maps the values of a column to row ids.

// The values of global-index.column-update-action, which says what an update does to a global index on its columns.
const (
	refuseUpdate = "THROW_ERROR"
	dropIndex    = "DROP_PARTITION_INDEX"
	keepIndex    = "IGNORE"
)

const dataEvolutionKey = "data-evolution.enabled"

// rowRangeRowsMax is the number of rows that Java's 32-bit deletion vector can address.
const rowRangeRowsMax = math.MaxInt32

// Options are the options of a table without a primary key.
type Options struct {
	// Evolves is set for a data-evolution table, which has row ids and whose updates write single columns.
	Evolves bool
	// DeletionVectors is set if the table has deletion vectors.
	DeletionVectors bool
	// DynamicOverwrite makes INSERT OVERWRITE replace only the partitions that it has rows for.
	DynamicOverwrite bool
	// PrunesByKey makes MERGE INTO skip the row ranges whose keys all lie outside the source's range of keys.
	PrunesByKey bool
	// Nested makes an update write only the fields of a ROW that it sets, and not the whole ROW.
	Nested bool
	// CompactsBlobs makes a compaction combine blob files too.
	CompactsBlobs bool
	// Sidecars makes writers add a sidecar: a row-oriented copy of a data file, from which single rows are read faster.
	Sidecars bool

	// FileRowsMax is the number of rows at which a file of new rows ends.
	FileRowsMax int64
	// DeletionVectorFileBytes is the size at which a file of deletion vectors ends.
	DeletionVectorFileBytes int64
	// BlobFileBytes is the size at which a dedicated file of a BLOB column ends.
	BlobFileBytes int64
	// EmbeddingFileBytes is the size at which a dedicated file of VECTOR columns ends.
	EmbeddingFileBytes int64
	// RebaseBytesMax bounds the total size of the row ranges that a rebase reads. A rebase copies an uncommitted
	// update's values into new files, if a compaction has meanwhile combined or split the update's row ranges. The
	// value 0 turns rebases off.
	RebaseBytesMax int64

	// indexUpdateAction is refuseUpdate, dropIndex or keepIndex.
	indexUpdateAction string
	// indexRowsMax is the number of rows up to which neighbouring row ranges share an index file.
	indexRowsMax int64
	// targetFileBytes is the size of the files that a compaction aims for.
	targetFileBytes int64
	// openFileCostBytes is the least that a file counts for in a compaction's plan, however small the file is.
	openFileCostBytes int64
	// compactionFilesMin is the number of files from which a compaction is worthwhile.
	compactionFilesMin int
	// compactionRowsMax bounds the rows that a compaction combines into one row range.
	compactionRowsMax int64
	// splitRatio is how many times the target size a file must exceed to be split. It is 0 if no file is split.
	splitRatio float64
	// renumberRowsMax is the length of the longest run of consecutive ids to which sys.reassign_row_id gives new ids.
	// It is 0 for no limit.
	renumberRowsMax int64
}

// ParseOptions reads and checks a table's options, with Paimon's defaults. It records any error in the reader.
func ParseOptions(r *option.Reader, files paimon.Options) Options {
	o := Options{
		Evolves:          r.Bool(dataEvolutionKey),
		DeletionVectors:  r.Bool("deletion-vectors.enabled"),
		DynamicOverwrite: r.Enum("dynamic-partition-overwrite", "true", "false") == "true",
		PrunesByKey:      r.Enum("data-evolution.merge-into.file-pruning", "true", "false") == "true",
		Nested:           r.Bool("data-evolution.nested-field.enabled"),
		CompactsBlobs:    r.Bool("blob-compaction.enabled"),
		Sidecars:         r.Bool("data-evolution.row-sidecar.enabled"),

		FileRowsMax:             min(r.Int("target-file-row-num", math.MaxInt64, 1, math.MaxInt64), rowRangeRowsMax),
		DeletionVectorFileBytes: r.Size("deletion-vector.index-file.target-size", 2<<20),
		BlobFileBytes:           r.Size("blob.target-file-size", files.TargetFileBytes),
		EmbeddingFileBytes:      r.Size("vector.target-file-size", files.TargetFileBytes),
		RebaseBytesMax:          readRebaseBytesMax(r),

		indexUpdateAction:  r.Enum("global-index.column-update-action", refuseUpdate, dropIndex, keepIndex),
		indexRowsMax:       r.Int("sorted-index.records-per-range", 10_000_000, 1, rowRangeRowsMax),
		targetFileBytes:    files.TargetFileBytes,
		openFileCostBytes:  r.Size("source.split.open-file-cost", 4<<20),
		compactionFilesMin: int(r.Int("compaction.min.file-num", 5, 1, math.MaxInt32)),
		compactionRowsMax:  rowRangeRowsMax,
		splitRatio:         readSplitRatio(r),
		renumberRowsMax:    r.Int("data-evolution.reassign.skip-contiguous-row-count", 20e9, 0, math.MaxInt64),
	}
	// In a table with the option merger.key, jobs update rows by that key. Each such update rewrites a column for a
	// whole row range, so the row ranges are kept small.
	if r.Has(paimon.KeyOption) {
		o.compactionRowsMax = o.FileRowsMax
	}
	// These options are used elsewhere. Reading them here checks their values, and marks their keys as known.
	r.Bool("data-evolution.write-cols-optimization.enabled")
	ParseReadOptions(r)

	switch {
	case o.Evolves && !files.TracksRows:
		r.Fail(dataEvolutionKey, "add 'row-tracking.enabled' = 'true'", "needs row ids")
	case files.TracksRows && !o.Evolves:
		r.Fail("row-tracking.enabled", "add '"+dataEvolutionKey+"' = 'true'", "is not supported without data evolution")
	case o.Evolves && r.Bool("clustering.incremental"):
		r.Fail("clustering.incremental", "remove it", "would reorder rows, which data evolution forbids")
	}
	return o
}

func readRebaseBytesMax(r *option.Reader) int64 {
	const key = "data-evolution.row-id-conflict-rewrite.max-size"
	// Reader.Size refuses a size of zero, which this option allows, with any unit.
	const unitLetters = " bkmgytes"
	if strings.TrimRight(strings.ToLower(r.String(key, "")), unitLetters) == "0" {
		return 0
	}
	return r.Size(key, 256<<20)
}

func readSplitRatio(r *option.Reader) float64 {
	const key = "data-evolution.compaction.large-file-ratio"
	text := r.String(key, "2")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || ratio < 1 || math.IsNaN(ratio) {
		r.Fail(key, "give a number from 1 on", "cannot be %s", value.Excerpt(text))
	}
	if !r.Bool("data-evolution.compaction.split-large-files") {
		return 0
	}
	return ratio
}

// ReadOptions holds the options that a query can override.
type ReadOptions struct {
	// Descriptors makes a BLOB column give descriptors, which say where the bytes lie, and not the bytes themselves.
	Descriptors bool
	// TrustsIndexes makes a search return only the rows that an index finds, even if the index is stale or incomplete.
	TrustsIndexes bool

	// sidecarRowsMax is the most rows that a query may select in a row range and still read them from the sidecar.
	sidecarRowsMax int64
	// sidecarFractionMax bounds those rows as a fraction of their row range.
	sidecarFractionMax float64
}

// ParseReadOptions reads and checks the options of a query. It records any error in the reader.
func ParseReadOptions(r *option.Reader) ReadOptions {
	o := ReadOptions{
		Descriptors:    r.Bool("blob-as-descriptor"),
		TrustsIndexes:  r.Enum("scalar-index.search-mode", "detail", "full", "fast") == "fast",
		sidecarRowsMax: r.Int("data-evolution.row-sidecar.max-selected-rows", 4096, 1, math.MaxInt64),
	}
	const fractionKey = "data-evolution.row-sidecar.max-selection-ratio"
	text := r.String(fractionKey, "0.05")
	fraction, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || fraction <= 0 || fraction > 1 {
		r.Fail(fractionKey, "give a share above 0, up to 1", "cannot be %s", value.Excerpt(text))
	}
	o.sidecarFractionMax = fraction
	return o
}

// PrefersSidecar reports whether the selected rows of a row range are few enough to be read from its sidecar.
func (o *ReadOptions) PrefersSidecar(selectedRows int64, rowRange *RowRange) bool {
	fraction := float64(selectedRows) / float64(rowRange.Len())
	return selectedRows < rowRange.Len() && selectedRows <= o.sidecarRowsMax && fraction <= o.sidecarFractionMax
}
