package keyless

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// Rows calls visit with each row of something. A row is good only during the call.
type Rows func(visit func([]value.Value) error) error

// addRow writes one new row.
type addRow = func([]value.Value, hidden) error

// writeRows writes new rows of one bucket into files of the target size. It returns those that it has finished, even with an error.
func (d *Draft) writeRows(ctx context.Context, id paimon.BucketID, purpose paimon.Purpose, bufferBytes int64,
	rows func(add func([]value.Value, hidden) error) error,
) (files []paimon.Placed, err error) {
	out := d.newFileSet(ctx, id, d.fields(), purpose, bufferBytes)
	defer func() { out.close(ctx) }()
	roll := func() error {
		finished, err := out.finish()
		out.close(ctx)
		files = append(files, placed(id, finished)...)
		out = d.newFileSet(ctx, id, d.fields(), purpose, bufferBytes)
		return err
	}
	err = rows(func(row []value.Value, h hidden) error {
		err := out.add(ctx, row[:len(out.fields)], h)
		if err == nil && out.rows%laneEvents == 0 {
			d.Meter.add(laneEvents)
			err = ctx.Err()
		}
		if err != nil || (out.rows < d.options.FileRowsMax && out.series[0].out.Size() < d.table.Options.TargetFileBytes) {
			return err
		}
		return roll()
	})
	if err == nil {
		err = roll()
	}
	return files, err
}

// Append adds the rows of a buffer, whose keys are all empty. Each partition's get ids in the order of their arrival.
func (d *Draft) Append(ctx context.Context, buffer *lsm.Buffer) error {
	ids := slices.SortedFunc(slices.Values(buffer.Buckets()), paimon.BucketID.Compare)
	d.Meter.start("writing new rows", buffer.Len())
	return d.inParallel(ctx, len(ids), 0, func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return d.writeRows(ctx, ids[i], paimon.ForChanges, bufferBytes, func(add func([]value.Value, hidden) error) error {
			events := buffer.Sorted(ids[i], len(d.fields()))
			for events.NextKey() != nil {
				for e := events.Next(); e != nil; e = events.Next() {
					if err := add(e.Values, hidden{}); err != nil {
						return err
					}
				}
			}
			return events.Err()
		})
	})
}

// Insert adds rows, and returns their number.
func (d *Draft) Insert(ctx context.Context, rows Rows) (count int64, err error) {
	fields := d.fields()
	router := d.table.NewRouter()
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
		err := d.inParallel(ctx, 1, 0, func(ctx context.Context, _ int, bufferBytes int64) ([]paimon.Placed, error) {
			return d.writeRows(ctx, router.Route(nil), paimon.ForChanges, bufferBytes, func(add func([]value.Value, hidden) error) error {
				return checked(func(row []value.Value) error { return add(row, hidden{}) })
			})
		})
		return count, err
	}
	// An open file for each partition could take any amount of memory.
	byPartition := d.newSorter()
	defer byPartition.Release()
	l := byPartition.newLane()
	e := &value.Event{}
	for column := range fields {
		e.Given = append(e.Given, int32(column))
	}
	err = checked(func(row []value.Value) error {
		e.Values = row
		d.Meter.add(1)
		return l.Add(router.Route(row), nil, e)
	})
	if err = errors.Join(err, l.Flush()); err != nil {
		return 0, err
	}
	return count, d.Append(ctx, &byPartition.Buffer)
}

// CheckNulls fails if a row has a null in a NOT NULL column.
func CheckNulls(fields schema.Fields, row []value.Value) error {
	for i := range fields {
		if !row[i].Valid && fields[i].Type.NotNull && row[i] != value.Unchanged {
			return fmt.Errorf("the column %s would be null, but the table declares it NOT NULL; filter such rows, or fill it with COALESCE", fields[i].Name)
		}
	}
	return nil
}

// Written returns what tells whether the draft has rows for a bucket.
func (d *Draft) Written() func(paimon.BucketID) bool {
	written := map[paimon.BucketID]bool{}
	for _, f := range d.Change.Added {
		written[f.Bucket] = true
	}
	return func(id paimon.BucketID) bool { return written[id] }
}

// Overwrite has the draft's rows replace those of some buckets. If they were derived from the table, it replaces only the
// rows of its view, and only if they are still the same.
func (d *Draft) Overwrite(buckets func(paimon.BucketID) bool, derived bool) {
	d.Change.Purpose = dataevolution.Overwrite
	if derived {
		d.Change.Replaced = d.groupsIn(buckets)
	} else {
		d.Change.Drops = buckets
	}
}

func (v *View) groupsIn(buckets func(paimon.BucketID) bool) []*dataevolution.Group {
	return slices.DeleteFunc(slices.Clone(v.groups), func(g *dataevolution.Group) bool { return !buckets(g.Bucket) })
}
