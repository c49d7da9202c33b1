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

const (
	// NoPin is the number of no row.
	NoPin = -1
	// cancelCheckRows is how often a merge looks at its context.
	cancelCheckRows = 4096
)

// runCursor walks a run's rows that still say something: the visible ones, the -D ones, and the one numbered pinned.
type runCursor struct {
	table   *Table
	id      BucketID
	files   Run
	vectors Vectors
	pinned  int64

	reader   *datafile.Reader
	masks    roaring.IntPeekable
	key      []byte
	masked   bool
	schemaID int64
}

func (c *runCursor) next(ctx context.Context) (bool, error) {
	for {
		for c.reader != nil && c.reader.Next() {
			row := c.reader.Row()
			c.masked = c.masks != nil && c.masks.HasNext() && c.masks.PeekNext() == c.reader.Position()
			if c.masked {
				c.masks.Next()
			}
			if !c.masked || row.Kind == value.Delete || row.Sequence == c.pinned {
				c.key = value.AppendKey(c.key[:0], c.table.Schema.Fields, c.table.SortKey, row.Values)
				return true, nil
			}
		}
		if err := c.close(); err != nil || len(c.files) == 0 {
			return false, err
		}
		var err error
		c.reader, err = c.table.ReadFile(ctx, c.id, c.files[0], nil)
		if err != nil {
			return false, err
		}
		c.masks = nil
		if c.vectors[c.files[0].Name] != nil {
			c.masks = c.vectors[c.files[0].Name].Iterator()
		}
		c.schemaID = c.files[0].SchemaID
		c.files = c.files[1:]
	}
}

func (c *runCursor) close() error {
	reader := c.reader
	if reader == nil {
		return nil
	}
	c.reader = nil
	return errors.Join(reader.Err(), reader.Close())
}

// Merged is a row that is good until the next one, and must not be changed. Its values are in today's columns, and its
// hidden state is as it was written, under the schema with that id.
type Merged struct {
	*value.Row
	Key      []byte
	Masked   bool
	SchemaID int64
}

// MergeRuns calls visit, in key order, with each key's newest row that is visible, a -D, or numbered pinned. Runs come
// newest first.
func (t *Table) MergeRuns(ctx context.Context, id BucketID, runs []Run, vectors Vectors, pinned int64,
	visit func(Merged) error,
) error {
	// A sorted slice beats a heap here: there are few runs, and one of them often stays in front.
	var open []*runCursor
	advance := func(c *runCursor) error {
		more, err := c.next(ctx)
		if more {
			at, _ := slices.BinarySearchFunc(open, c, func(a, b *runCursor) int {
				if order := bytes.Compare(b.key, a.key); order != 0 {
					return order
				}
				return int(a.reader.Row().Sequence - b.reader.Row().Sequence)
			})
			open = slices.Insert(open, at, c)
		}
		return err
	}
	for _, run := range runs {
		c := &runCursor{table: t, id: id, files: run, vectors: vectors, pinned: pinned}
		defer c.close() // Only a cursor that another error cut short is still open.
		if err := advance(c); err != nil {
			return err
		}
	}
	var previous []byte
	for rows := 0; len(open) > 0; rows++ {
		if rows%cancelCheckRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		c := open[len(open)-1]
		open = open[:len(open)-1]
		if !bytes.Equal(c.key, previous) {
			if err := visit(Merged{c.reader.Row(), c.key, c.masked, c.schemaID}); err != nil {
				return err
			}
			previous = append(previous[:0], c.key...)
		}
		if err := advance(c); err != nil {
			return err
		}
	}
	return nil
}
