package paimon

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/datafile"
	"merger/internal/value"
)

// Each bucket of a primary-key table is an LSM tree. A row that has been replaced stays in its file, and is marked as
// deleted in the file's deletion vector, a bitmap of row positions. A deleted key has a delete row (-D), which is a
// tombstone. A delete row is always marked as deleted too, so that Paimon's readers skip it.
//
// A row's hidden merge state is what merger must remember, beyond the row's values, to merge later updates into it.

const (
	// NoPin tells MergeRuns that no row is pinned. A pinned row takes part in the merge even if it is marked as
	// deleted.
	NoPin = -1
	// cancelCheckRows is how many rows MergeRuns reads between two checks of its context.
	cancelCheckRows = 4096
)

// runCursor reads the rows of one sorted run. It skips the rows that are marked as deleted, except for delete rows (-D)
// and the pinned row.
type runCursor struct {
	table *Table
	id    BucketID
	// files holds the files that have not been opened yet.
	files   SortedRun
	vectors DeletionVectors
	// pinned is the sequence number of the pinned row.
	pinned int64

	// reader reads the current file.
	reader *datafile.Reader
	// schemaID is the id of the schema that the current file was written with.
	schemaID int64
	// deletedPositions iterates over the current file's deletion vector. It is nil if the file has none.
	deletedPositions roaring.IntPeekable
	// key is the encoded key of the current row.
	key []byte
	// isDeleted is set if the current row is marked as deleted.
	isDeleted bool
}

// next moves to the next row, and reports whether there is one.
func (c *runCursor) next(ctx context.Context) (bool, error) {
	for {
		for c.reader != nil && c.reader.Next() {
			row := c.reader.Row()
			deleted := c.deletedPositions
			c.isDeleted = deleted != nil && deleted.HasNext() && deleted.PeekNext() == c.reader.Position()
			if c.isDeleted {
				deleted.Next()
			}
			if !c.isDeleted || row.Kind == value.Delete || row.Sequence == c.pinned {
				c.key = value.AppendKey(c.key[:0], c.table.Schema.Fields, c.table.SortKey, row.Values)
				return true, nil
			}
		}
		if err := c.close(); err != nil {
			return false, err
		}
		if len(c.files) == 0 {
			return false, nil
		}
		if err := c.openNextFile(ctx); err != nil {
			return false, err
		}
	}
}

func (c *runCursor) openNextFile(ctx context.Context) (err error) {
	file := c.files[0]
	c.files = c.files[1:]
	c.schemaID = file.SchemaID
	c.deletedPositions = nil
	if vector := c.vectors[file.Name]; vector != nil {
		c.deletedPositions = vector.Iterator()
	}
	c.reader, err = c.table.ReadFile(ctx, c.id, file, nil)
	return err
}

// close closes the current file, if there is one, and returns any error from reading it.
func (c *runCursor) close() error {
	reader := c.reader
	if reader == nil {
		return nil
	}
	c.reader = nil
	return errors.Join(reader.Err(), reader.Close())
}

// compareCursors sorts the cursor to read next to the end. That cursor has the lowest key, and among equal keys the
// highest sequence number.
func compareCursors(a, b *runCursor) int {
	if order := bytes.Compare(b.key, a.key); order != 0 {
		return order
	}
	return int(a.reader.Row().Sequence - b.reader.Row().Sequence)
}

// MergedRow is a row that MergeRuns visits. It is valid only during the visit, and must not be changed.
type MergedRow struct {
	// Row has values in the table's current columns. Its hidden merge state has not been converted, and still refers to
	// the columns of the schema with the id SchemaID.
	*value.Row
	// Key is the row's sort key, encoded by value.AppendKey.
	Key []byte
	// Deleted is set if a deletion vector marks the row as deleted.
	Deleted bool
	// SchemaID is the id of the schema that the row was written with.
	SchemaID int64
}

// MergeRuns does a k-way merge of a bucket's sorted runs, and calls visit with the newest row of each key, in key
// order.
//
// Rows that are marked as deleted take no part, with two exceptions. Delete rows (-D) do, because they carry the hidden
// merge state of a deleted key. And so does the row whose sequence number equals the argument pinned. A compaction pins
// its newest row, so that the bucket's highest sequence number never falls.
func (t *Table) MergeRuns(
	ctx context.Context, id BucketID, runs []SortedRun, vectors DeletionVectors, pinned int64,
	visit func(MergedRow) error,
) error {
	// cursors is sorted by compareCursors. A sorted slice is faster than a heap here, because there are few runs, and
	// one run often supplies many consecutive rows.
	var cursors []*runCursor
	advance := func(c *runCursor) error {
		hasRow, err := c.next(ctx)
		if hasRow {
			at, _ := slices.BinarySearchFunc(cursors, c, compareCursors)
			cursors = slices.Insert(cursors, at, c)
		}
		return err
	}
	for _, run := range runs {
		c := &runCursor{table: t, id: id, files: run, vectors: vectors, pinned: pinned}
		defer c.close() // A cursor closes itself at its end, so this matters only after an error.
		if err := advance(c); err != nil {
			return err
		}
	}
	var previousKey []byte
	for rows := 0; len(cursors) > 0; rows++ {
		if rows%cancelCheckRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		c := cursors[len(cursors)-1]
		cursors = cursors[:len(cursors)-1]
		if !bytes.Equal(c.key, previousKey) {
			if err := visit(MergedRow{c.reader.Row(), c.key, c.isDeleted, c.schemaID}); err != nil {
				return err
			}
			previousKey = append(previousKey[:0], c.key...)
		}
		if err := advance(c); err != nil {
			return err
		}
	}
	return nil
}
