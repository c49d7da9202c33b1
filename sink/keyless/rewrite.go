package keyless

import (
	"context"
	"math"
	"slices"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// A row range is some consecutive row ids, with the files that hold their columns. Under Paimon's data evolution it may
// have several normal files, with ordinary columns, and dedicated files, with BLOB or VECTOR columns. A Draft collects
// the files for a later commit. It rewrites row ranges in one of two ways:
//
//   - A compaction under data evolution merges their normal files, and keeps every row under its row id. Deleted rows
//     are copied too, and the new file gets a deletion vector that marks them. Dedicated files are left as they are.
//   - A materialisation writes all columns of the rows that are not deleted as new rows, with new row ids. This is
//     also how a table without data evolution is compacted.

// outputRange is one row range that a compaction writes.
type outputRange struct {
	// task is the adjacent row ranges that are read.
	task dataevolution.Task
	// rows are the row ids of the output. They are all of the task's, unless the task is split.
	rows dataevolution.Range
}

// Compact rewrites, in the buckets for which include is true, what Paimon's compaction would. It also drops the files
// of VECTOR columns that newer files supersede, and merges blob files if the table's options say so.
func (d *Draft) Compact(ctx context.Context, include func(paimon.BucketID) bool, full bool) error {
	ranges := d.rangesIn(include)
	tasks := d.options.PlanCompaction(ranges, full)
	if err := d.compact(ctx, tasks); err != nil || !d.options.Evolves {
		return err
	}
	isRewritten := map[*dataevolution.RowRange]bool{}
	for _, rowRange := range d.Change.Replaced {
		isRewritten[rowRange] = true
	}
	// afterwards lists the row ranges that the buckets will have.
	afterwards := d.outputRanges(tasks)
	for _, rowRange := range ranges {
		d.removeFiles(rowRange.Bucket, rowRange.SupersededVectorFiles(d.schemas))
		if !isRewritten[rowRange] {
			afterwards = append(afterwards, outputRange{dataevolution.Task{rowRange}, rowRange.Range})
		}
	}
	if !d.options.CompactsBlobs {
		return nil
	}
	return d.compactBlobs(ctx, afterwards)
}

// Materialise rewrites the row ranges that have deleted rows, and their small neighbours, in the buckets that include
// accepts.
func (d *Draft) Materialise(ctx context.Context, include func(paimon.BucketID) bool) error {
	return d.materialise(ctx, d.options.PlanMaterialisation(d.rangesIn(include)))
}

// beginRewrite records that the draft replaces the row ranges of some tasks. It returns the request that reads the
// columns which must be copied.
func (d *Draft) beginRewrite(tasks []dataevolution.Task, purpose dataevolution.Purpose) request {
	d.Change.Purpose = purpose
	d.Change.Replaced = slices.Concat(tasks...)
	d.Meter.start("rewriting files", dataevolution.Task(d.Change.Replaced).Rows())
	r := request{wanted: make([]bool, d.Width())}
	for column, field := range d.fields() {
		if purpose != dataevolution.Compaction || paimon.FileKindOf(d.table.Schema, field) == paimon.InNormalFile {
			r.wanted[column] = true
			r.copied = append(r.copied, column)
		}
	}
	if d.hasMergeState {
		r.upgrade = d.definition.Upgrade
	}
	return r
}

func (d *Draft) materialise(ctx context.Context, tasks []dataevolution.Task) error {
	allColumns := d.beginRewrite(tasks, dataevolution.Materialisation)
	rewrite := func(ctx context.Context, i int, bufferBytes int64) ([]paimon.BucketFile, error) {
		return d.materialiseTask(ctx, tasks[i], allColumns, bufferBytes)
	}
	return d.inParallel(ctx, len(tasks), len(allColumns.copied), rewrite)
}

func (d *Draft) materialiseTask(
	ctx context.Context, task dataevolution.Task, allColumns request, bufferBytes int64,
) ([]paimon.BucketFile, error) {
	// In a table with a 'merger.key', the merge rules may need a deleted key's row, to tell whether a change that
	// arrives later is older than the delete. Such a row is then copied too, and marked as deleted.
	keepsDeleted := func(hidden) bool { return false }
	if d.hasMergeState {
		merger := d.definition.Rules.NewRowMerger()
		keepsDeleted = func(h hidden) bool {
			return !merger.IsForgettable(&value.Row{Hidden: h.mergeState.S}, math.MinInt64)
		}
	}
	purpose := paimon.ForCompaction
	if d.options.Evolves {
		purpose = paimon.ForChanges // Paimon gives row ids only to the files that count as appended.
	}
	files, err := d.writeRows(ctx, task[0].Bucket, purpose, bufferBytes, func(add addRow) error {
		copyRows := func(b *batch) error {
			for i := range b.rows {
				if b.skipped[i] && !keepsDeleted(b.hidden(i)) {
					continue
				}
				if err := add(b.row(i), b.hidden(i)); err != nil {
					return err
				}
			}
			return nil
		}
		for _, rowRange := range task {
			if err := d.read(ctx, rowRange, rowRange.Range, allColumns, copyRows); err != nil {
				return err
			}
		}
		return nil
	})
	if !d.options.Evolves {
		for _, file := range files {
			file.MinSequence, file.MaxSequence = task.Versions()
		}
	}
	return files, err
}

func (d *Draft) outputRanges(tasks []dataevolution.Task) []outputRange {
	var outputs []outputRange
	for _, task := range tasks {
		for _, rows := range d.options.OutputRanges(task) {
			outputs = append(outputs, outputRange{task, rows})
		}
	}
	return outputs
}

func (d *Draft) compact(ctx context.Context, tasks []dataevolution.Task) error {
	if !d.options.Evolves {
		return d.materialise(ctx, tasks)
	}
	outputs := d.outputRanges(tasks)
	normalColumns := d.beginRewrite(tasks, dataevolution.Compaction)
	rewrite := func(ctx context.Context, i int, bufferBytes int64) ([]paimon.BucketFile, error) {
		return d.writeCompacted(ctx, outputs[i], normalColumns, bufferBytes)
	}
	return d.inParallel(ctx, len(outputs), len(normalColumns.copied), rewrite)
}

// writeCompacted writes the normal file of one output of a compaction.
func (d *Draft) writeCompacted(
	ctx context.Context, output outputRange, normalColumns request, bufferBytes int64,
) ([]paimon.BucketFile, error) {
	var fields schema.Fields
	for _, column := range normalColumns.copied {
		fields = append(fields, d.fields()[column])
	}
	values := make([]value.Value, len(fields))
	fill := func(out *fileSet) error {
		copyRows := func(b *batch) error {
			d.Meter.add(int64(b.rows))
			for i := range b.rows {
				for place, column := range normalColumns.copied {
					values[place] = b.row(i)[column]
				}
				if err := out.add(ctx, values, b.hidden(i)); err != nil {
					return err
				}
			}
			return nil
		}
		for _, rowRange := range output.task {
			if err := d.read(ctx, rowRange, rowRange.Common(output.rows), normalColumns, copyRows); err != nil {
				return err
			}
		}
		return nil
	}
	files, err := d.writeRange(ctx, output.task[0].Bucket, output.rows, fields, paimon.ForCompaction, bufferBytes, fill)
	if err != nil {
		return nil, err
	}
	// A reader takes each column from the file with the highest version. This file keeps the versions of its inputs, so
	// that an update which commits meanwhile still counts as newer.
	file := files[0].DataFile
	file.MinSequence, file.MaxSequence = output.task.Versions()
	file.WriteColumnSequence = output.task.ColumnVersions(d.schemas, fields)
	return files, nil
}
