// Package unmerged reads a primary-key table that Flink or Spark has written. Such a table is an LSM tree for each
// bucket (hash partition of the keys), and may store several versions of one key. This package merges them as a Paimon
// reader would.
//
// A Table is immutable, so goroutines may share it.
package unmerged

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/internal/value"
)

// copyHint is the advice for a table that merger cannot read.
const copyHint = "have Flink copy its rows into a plain table with Parquet files, and use that"

// unsupportedOptions lists the Paimon options that move a table's files, or change how its rows are ordered, in ways
// that merger does not implement.
var unsupportedOptions = []string{
	"data-file.path-directory", "index-file-in-data-file-dir", "sequence.snapshot-ordering", "pk-clustering-override",
}

// Table is a table with its merge rules.
type Table struct {
	*paimon.Table
	Rules *partialupdate.Rules
	// usesLookup is set if Paimon's compactions look up each key's older rows when they move a row out of LSM level 0.
	// A row in any other level is then already merged with all older rows of its key.
	usesLookup bool
	// keepsLastWritten is set if a key's row is the version that was written last, whatever the others are.
	keepsLastWritten bool
}

// New checks that merger can merge the versions of a table.
func New(table *paimon.Table) (*Table, error) {
	for _, key := range unsupportedOptions {
		if text := table.Schema.Options[key]; text != "" && !strings.EqualFold(text, "false") {
			return nil, fmt.Errorf("%s has '%s', which is not supported; %s", table.Location(), key, copyHint)
		}
	}
	rules, err := partialupdate.New(table.Schema)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", table.Location(), err)
	}
	r := option.NewReader(table.Schema.Options)
	t := &Table{Table: table, Rules: rules}
	t.usesLookup = r.Bool("deletion-vectors.enabled") || r.Bool("force-lookup") ||
		strings.EqualFold(r.String("changelog-producer", ""), "lookup")
	ignoresDeletes := r.Bool("ignore-delete") || r.Bool("deduplicate.ignore-delete")
	t.keepsLastWritten = rules.IsDeduplicate() && !r.Has("sequence.field") && !ignoresDeletes
	return t, nil
}

// CheckBucket fails if a bucket has a data file that merger cannot read.
func (t *Table) CheckBucket(bucket *paimon.Bucket) error {
	// With postponed buckets, Paimon keeps new rows under a negative bucket number until the next compaction.
	if bucket.ID.Bucket < 0 {
		return fmt.Errorf("%s has rows that are in no bucket yet; have Flink compact it first", t.Location())
	}
	for _, f := range bucket.Files {
		if path.Ext(f.Name) != ".parquet" || f.ExternalPath != nil {
			return fmt.Errorf("%s of %s is no Parquet file in the table's folder; %s", f.Name, t.Location(), copyHint)
		}
	}
	return nil
}

// Merge calls visit with the merged row of each key of a bucket, in key order. The row of a deleted key has a kind that
// retracts. If newFiles is not nil, Merge visits only the keys that have a version in those files of the bucket.
//
// It sorts the versions in an empty sorter, which it then releases.
func (t *Table) Merge(
	ctx context.Context, bucket *paimon.Bucket, newFiles []*paimon.DataFile, sorter *lsm.Sorter,
	visit func(*value.Row) error,
) error {
	defer sorter.Release()
	if err := t.CheckBucket(bucket); err != nil {
		return err
	}
	if err := t.sortVersions(ctx, bucket, newFiles, sorter.NewWriter()); err != nil {
		return err
	}
	sorted := sorter.Sorted(bucket.ID, len(t.Schema.Fields))
	var versions []value.Row
	for sorted.NextKey() != nil && ctx.Err() == nil {
		var isWanted bool
		versions, isWanted = t.appendVersions(versions[:0], sorted)
		if !isWanted {
			continue
		}
		row, err := t.Rules.MergeAsPaimon(versions)
		if err == nil {
			err = visit(&row)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(ctx.Err(), sorted.Err())
}

// sortVersions writes the rows that Merge needs to out, unless a deletion vector marks them as deleted.
//
// A sorter takes only events, so each row becomes one. Origin.Stream carries the row's LSM level, and Origin.Offset its
// sequence number. Millis is 1 if the row makes Merge visit its key.
func (t *Table) sortVersions(
	ctx context.Context, bucket *paimon.Bucket, newFiles []*paimon.DataFile, out *lsm.SorterWriter,
) error {
	vectors, err := t.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return err
	}
	wantedFiles := bucket.Files
	var olderFiles []*paimon.DataFile
	if newFiles != nil {
		wantedFiles = newFiles
	}
	if newFiles != nil && !t.keepsLastWritten {
		isNew := func(f *paimon.DataFile) bool { return slices.ContainsFunc(newFiles, f.Same) }
		olderFiles = slices.DeleteFunc(slices.Clone(bucket.Files), isNew)
	}

	// wantedKeys holds a short hash of each wanted key. It spares the sorter most rows of other keys.
	wantedKeys := roaring.New()
	event := value.FullEvent(len(t.Schema.Fields))
	var key []byte
	for i, file := range slices.Concat(wantedFiles, olderFiles) {
		isWanted := i < len(wantedFiles)
		add := func(row *value.Row) error {
			key = value.AppendKey(key[:0], t.Schema.Fields, t.SortKey, row.Values)
			event.Millis = 0
			switch {
			case isWanted && olderFiles != nil:
				wantedKeys.Add(shortHash(key))
				event.Millis = 1
			case isWanted:
				event.Millis = 1
			case !wantedKeys.Contains(shortHash(key)):
				return nil
			}
			event.Values = row.Values
			event.Kind = row.Kind
			event.Origin = value.Origin{Stream: int(file.Level), Offset: row.Sequence}
			return out.Add(bucket.ID, key, event)
		}
		err := t.ScanFile(ctx, paimon.BucketFile{Bucket: bucket.ID, DataFile: file}, vectors, nil, add)
		if err := errors.Join(ctx.Err(), err); err != nil {
			return err
		}
	}
	return out.Flush()
}

// shortHash has 26 bits, so that a bitmap of such hashes takes at most 8 MiB.
func shortHash(key []byte) uint32 { return uint32(xxhash.Sum64(key) >> 38) }

// appendVersions consumes the stored rows of the current key, and appends the rows that Paimon would merge. The rows
// arrive ordered by level, from level 0, which is the newest. If t.usesLookup is set, Paimon has already merged all
// older rows into the first row outside level 0, so the rows after that one are skipped.
func (t *Table) appendVersions(versions []value.Row, sorted *lsm.Events) (_ []value.Row, isWanted bool) {
	isComplete := false
	for event := sorted.Next(); event != nil; event = sorted.Next() {
		isWanted = isWanted || event.Millis != 0
		if isComplete {
			continue
		}
		// Growing the slice in place reuses the Values of the previous key's rows.
		versions = slices.Grow(versions, 1)[:len(versions)+1]
		row := &versions[len(versions)-1]
		values := append(row.Values[:0], event.Values...)
		*row = value.Row{Values: values, Kind: event.Kind, Sequence: event.Origin.Offset}
		level := event.Origin.Stream
		isComplete = t.usesLookup && level > 0
	}
	return versions, isWanted
}
