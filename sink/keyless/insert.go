package keyless

import (
	"context"
	"fmt"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// A Draft is an uncommitted change of a table, based on one snapshot, its view. An event is a row as an lsm.Buffer
// holds it. The buffer returns events by key, and then in the order of their arrival.

// rowsPerReport is how many rows are written between two updates of the progress meter, and two looks at the context.
const rowsPerReport = 1024

// Rows is a source of rows. It calls visit with each row, which is valid only during that call.
type Rows func(visit func([]value.Value) error) error

// addRow writes one new row.
type addRow = func([]value.Value, hidden) error

// writeRows writes the new rows that produce adds, into files of the table's target size in one bucket. It returns the
// files that it has finished, even if it fails.
func (d *Draft) writeRows(
	ctx context.Context, id paimon.BucketID, purpose paimon.Purpose, bufferBytes int64, produce func(add addRow) error,
) ([]paimon.BucketFile, error) {
	var files []paimon.BucketFile
	out := d.newFileSet(ctx, id, d.fields(), purpose, bufferBytes)
	defer func() { out.close(ctx) }()
	finishFiles := func() error {
		finished, err := out.finish()
		files = append(files, inBucket(id, finished)...)
		return err
	}
	err := produce(func(row []value.Value, h hidden) error {
		if err := out.add(ctx, row[:len(out.fields)], h); err != nil {
			return err
		}
		if out.rows%rowsPerReport == 0 {
			d.Meter.add(rowsPerReport)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		if out.rows < d.options.FileRowsMax && out.series[0].out.Size() < d.table.Options.TargetFileBytes {
			return nil
		}
		if err := finishFiles(); err != nil {
			return err
		}
		out.close(ctx)
		out = d.newFileSet(ctx, id, d.fields(), purpose, bufferBytes)
		return nil
	})
	if err == nil {
		err = finishFiles()
	}
	return files, err
}

// appendEvents adds each event of a buffer as a row. The events must all have the empty key, so that the rows of each
// partition get their row ids in the order of their arrival.
func (d *Draft) appendEvents(ctx context.Context, buffer *lsm.Buffer) error {
	ids := slices.SortedFunc(slices.Values(buffer.Buckets()), paimon.BucketID.Compare)
	d.Meter.start("writing new rows", buffer.Len())
	return d.inParallel(ctx, len(ids), 0, func(
		ctx context.Context, i int, bufferBytes int64,
	) ([]paimon.BucketFile, error) {
		return d.writeRows(ctx, ids[i], paimon.ForChanges, bufferBytes, func(add addRow) error {
			events := buffer.Sorted(ids[i], len(d.fields()))
			for events.NextKey() != nil {
				for event := events.Next(); event != nil; event = events.Next() {
					if err := add(event.Values, hidden{}); err != nil {
						return err
					}
				}
			}
			return events.Err()
		})
	})
}

// Insert adds rows to the draft, and returns their number.
func (d *Draft) Insert(ctx context.Context, rows Rows) (count int64, err error) {
	fields := d.fields()
	checked := func(visit func([]value.Value) error) error {
		return rows(func(row []value.Value) error {
			count++
			if err := CheckNulls(fields, row); err != nil {
				return err
			}
			return visit(row)
		})
	}
	d.Meter.start("reading new rows", 0)
	if len(d.table.Schema.PartitionKeys) == 0 {
		err = d.insertUnpartitioned(ctx, checked)
	} else {
		err = d.insertPartitioned(ctx, checked)
	}
	return count, err
}

func (d *Draft) insertUnpartitioned(ctx context.Context, rows Rows) error {
	onlyBucket := d.table.NewRouter().Route(nil)
	return d.inParallel(ctx, 1, 0, func(ctx context.Context, _ int, bufferBytes int64) ([]paimon.BucketFile, error) {
		return d.writeRows(ctx, onlyBucket, paimon.ForChanges, bufferBytes, func(add addRow) error {
			return rows(func(row []value.Value) error { return add(row, hidden{}) })
		})
	})
}

// insertPartitioned first sorts the rows by partition. An open file for each partition could take any amount of memory.
func (d *Draft) insertPartitioned(ctx context.Context, rows Rows) error {
	byPartition := d.newSorter()
	defer byPartition.Release()
	out := byPartition.NewWriter()
	router := d.table.NewRouter()
	event := value.FullEvent(len(d.fields()))
	err := rows(func(row []value.Value) error {
		event.Values = row
		d.Meter.add(1)
		return out.Add(router.Route(row), nil, event)
	})
	if err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return d.appendEvents(ctx, &byPartition.Buffer)
}

// CheckNulls fails if a row has a null in a NOT NULL column.
func CheckNulls(fields schema.Fields, row []value.Value) error {
	for i := range fields {
		if !row[i].Valid && fields[i].Type.NotNull && row[i] != value.Unchanged {
			return fmt.Errorf("the column %s would be null, but the table declares it NOT NULL; filter such rows, or "+
				"fill it with COALESCE", fields[i].Name)
		}
	}
	return nil
}

// Written returns a test of whether the draft has written a file in a bucket.
func (d *Draft) Written() func(paimon.BucketID) bool {
	written := map[paimon.BucketID]bool{}
	for _, file := range d.Change.Added {
		written[file.Bucket] = true
	}
	return func(id paimon.BucketID) bool { return written[id] }
}

// Overwrite makes the draft's rows replace the stored rows of the buckets for which include is true.
//
// Set derived if the new rows were computed from the table itself. The draft then replaces only the rows of its view,
// and conflicts with any commit that changes them. Otherwise it replaces whatever the buckets hold when it is
// committed.
func (d *Draft) Overwrite(include func(paimon.BucketID) bool, derived bool) {
	d.Change.Purpose = dataevolution.Overwrite
	if derived {
		d.Change.Replaced = d.rangesIn(include)
	} else {
		d.Change.Drops = include
	}
}
