package dataevolution

import (
	"math"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/internal/value"
)

// What an update does to a global index of one of its columns.
const (
	refuseUpdate = "THROW_ERROR"
	dropIndex    = "DROP_PARTITION_INDEX"
	keepIndex    = "IGNORE"
)

// Options are those of a table without a key.
type Options struct {
	// Evolves is set if the table has row ids and column files, and Vectors if it has deletion vectors.
	Evolves, Vectors bool
	// DynamicOverwrite has INSERT OVERWRITE replace only the partitions that it has rows for.
	DynamicOverwrite bool
	// PrunesByKey has MERGE INTO pass over the groups whose keys lie outside the source's.
	PrunesByKey bool
	// FileRowsMax bounds a file of new rows, and VectorFileBytes is the size at which a file of deletion vectors ends.
	FileRowsMax, VectorFileBytes int64
	// RebaseBytesMax bounds the groups that a rebase may read. At 0 there is none.
	RebaseBytesMax int64

	// Nested writes the fields of a ROW that an update sets, and not the whole.
	Nested bool
	// BlobFileBytes and VectorColumnBytes are the sizes at which dedicated files end.
	BlobFileBytes, VectorColumnBytes int64
	CompactsBlobs, Sidecars          bool

	indexAction            string
	indexRows              int64
	targetBytes, openBytes int64
	binRowsMax             int64
	filesMin               int
	// largeRatio is 0 unless large files are split.
	largeRatio float64
	// keptRows is the length beyond which a run of ids is not renumbered, or 0.
	keptRows int64
}

// ParseOptions reads and checks a table's options, with Paimon's defaults. A fault is left in r.
func ParseOptions(r *option.Reader, files paimon.Options) Options {
	const evolvesKey, rebaseKey, ratioKey = "data-evolution.enabled", "data-evolution.row-id-conflict-rewrite.max-size", "data-evolution.compaction.large-file-ratio"
	o := Options{
		Evolves: r.Bool(evolvesKey), Vectors: r.Bool("deletion-vectors.enabled"),
		DynamicOverwrite: r.Enum("dynamic-partition-overwrite", "true", "false") == "true",
		PrunesByKey:      r.Enum("data-evolution.merge-into.file-pruning", "true", "false") == "true",
		FileRowsMax:      min(r.Int("target-file-row-num", math.MaxInt64, 1, math.MaxInt64), groupRowsMax),
		VectorFileBytes:  r.Size("deletion-vector.index-file.target-size", 2<<20),
		Nested:           r.Bool("data-evolution.nested-field.enabled"), CompactsBlobs: r.Bool("blob-compaction.enabled"),
		Sidecars:      r.Bool("data-evolution.row-sidecar.enabled"),
		BlobFileBytes: r.Size("blob.target-file-size", files.TargetFileBytes), VectorColumnBytes: r.Size("vector.target-file-size", files.TargetFileBytes),
		indexRows:   r.Int("sorted-index.records-per-range", 10_000_000, 1, groupRowsMax),
		indexAction: r.Enum("global-index.column-update-action", refuseUpdate, dropIndex, keepIndex),
		targetBytes: files.TargetFileBytes, openBytes: r.Size("source.split.open-file-cost", 4<<20),
		filesMin: int(r.Int("compaction.min.file-num", 5, 1, math.MaxInt32)),
		keptRows: r.Int("data-evolution.reassign.skip-contiguous-row-count", 20e9, 0, math.MaxInt64),
	}
	if text := strings.ToLower(r.String(rebaseKey, "1")); strings.TrimRight(text, " bkmgytes") != "0" {
		o.RebaseBytesMax = r.Size(rebaseKey, 256<<20)
	}
	text := r.String(ratioKey, "2")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if inRange := ratio >= 1; err != nil || !inRange {
		r.Fail(ratioKey, "give a number from 1 on", "cannot be %s", value.Excerpt(text))
	}
	if r.Bool("data-evolution.compaction.split-large-files") {
		o.largeRatio = ratio
	}
	o.binRowsMax = groupRowsMax
	if r.Has(paimon.KeyOption) {
		o.binRowsMax = o.FileRowsMax
	}
	r.Bool("data-evolution.write-cols-optimization.enabled")
	ParseReading(r)
	switch {
	case o.Evolves && !files.TracksRows:
		r.Fail(evolvesKey, "add 'row-tracking.enabled' = 'true'", "needs row ids")
	case files.TracksRows && !o.Evolves:
		r.Fail("row-tracking.enabled", "add '"+evolvesKey+"' = 'true'", "is not supported without data evolution")
	case o.Evolves && r.Bool("clustering.incremental"):
		r.Fail("clustering.incremental", "remove it", "would reorder rows, which data evolution forbids")
	}
	return o
}

// Reading are the options of a query.
type Reading struct {
	// Descriptors gives a blob's place for its bytes.
	Descriptors bool
	// TrustsIndexes searches only what an index covers, however old that is.
	TrustsIndexes bool

	sidecarRows  int64
	sidecarRatio float64
}

// ParseReading reads and checks them. A fault is left in r.
func ParseReading(r *option.Reader) Reading {
	const ratioKey = "data-evolution.row-sidecar.max-selection-ratio"
	o := Reading{
		Descriptors: r.Bool("blob-as-descriptor"), TrustsIndexes: r.Enum("scalar-index.search-mode", "detail", "full", "fast") == "fast",
		sidecarRows: r.Int("data-evolution.row-sidecar.max-selected-rows", 4096, 1, math.MaxInt64),
	}
	text := r.String(ratioKey, "0.05")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	o.sidecarRatio = ratio
	if err != nil || ratio <= 0 || ratio > 1 {
		r.Fail(ratioKey, "give a share above 0, up to 1", "cannot be %s", value.Excerpt(text))
	}
	return o
}

// PrefersSidecar reports whether some of a group's rows are few enough to be read one by one.
func (o *Reading) PrefersSidecar(selected int64, g *Group) bool {
	return selected < g.Len() && selected <= o.sidecarRows && float64(selected)/float64(g.Len()) <= o.sidecarRatio
}
