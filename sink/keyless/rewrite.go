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

// Compact rewrites what Paimon's plan would in some buckets, and drops the vector files that newer ones hide.
func (d *Draft) Compact(ctx context.Context, buckets func(paimon.BucketID) bool, full bool) error {
	groups := d.groupsIn(buckets)
	tasks := d.options.PlanCompaction(groups, full)
	if err := d.compact(ctx, tasks); err != nil || !d.options.Evolves {
		return err
	}
	pieces := d.pieces(tasks)
	replaced := map[*dataevolution.Group]bool{}
	for _, g := range d.Change.Replaced {
		replaced[g] = true
	}
	for _, g := range groups {
		d.remove(g.Bucket, g.HiddenVectors(d.schemas))
		if !replaced[g] {
			pieces = append(pieces, piece{dataevolution.Task{g}, g.Range})
		}
	}
	if !d.options.CompactsBlobs {
		return nil
	}
	return d.compactBlobs(ctx, pieces)
}

// Materialise rewrites the groups of some buckets that have deleted rows, and their small neighbours.
func (d *Draft) Materialise(ctx context.Context, buckets func(paimon.BucketID) bool) error {
	return d.rewriteLive(ctx, d.options.PlanMaterialisation(d.groupsIn(buckets)))
}

// replace returns a request for the columns that are to be copied.
func (d *Draft) replace(tasks []dataevolution.Task, purpose dataevolution.Purpose) (r request) {
	d.Change.Purpose, d.Change.Replaced, r.wanted = purpose, slices.Concat(tasks...), make([]bool, d.Width())
	d.Meter.start("rewriting files", dataevolution.Task(d.Change.Replaced).Rows())
	for column, f := range d.fields() {
		if purpose != dataevolution.Compaction || paimon.HomeOf(d.table.Schema, f) == paimon.InNormalFile {
			r.wanted[column] = true
			r.copied = append(r.copied, column)
		}
	}
	if d.hasMergeState {
		r.upgrade = d.plan.Upgrade
	}
	return r
}

func (d *Draft) rewriteLive(ctx context.Context, tasks []dataevolution.Task) error {
	all := d.replace(tasks, dataevolution.Materialisation)
	// A deleted key's row stays, masked, if a late event must still find it.
	remembers := d.hasMergeState && !d.plan.Rules.NewFolder().Forgettable(&value.Row{}, math.MinInt64)
	return d.inParallel(ctx, len(tasks), len(all.copied), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		// Paimon gives row ids only to the files that count as appended.
		purpose := paimon.ForCompaction
		if d.options.Evolves {
			purpose = paimon.ForChanges
		}
		files, err := d.writeRows(ctx, tasks[i][0].Bucket, purpose, bufferBytes, func(add func([]value.Value, hidden) error) error {
			survivors := func(b *batch) (err error) {
				for i := 0; i < b.rows && err == nil; i++ {
					if !b.masked[i] || remembers {
						err = add(b.row(i), b.hidden(i))
					}
				}
				return err
			}
			for _, g := range tasks[i] {
				if err := d.read(ctx, g, g.Range, all, survivors); err != nil {
					return err
				}
			}
			return nil
		})
		for _, f := range files {
			if !d.options.Evolves {
				f.MinSequence, f.MaxSequence = tasks[i].Versions()
			}
		}
		return files, err
	})
}

// piece is the rows of one file that a compaction writes.
type piece struct {
	task dataevolution.Task
	rows dataevolution.Range
}

func (d *Draft) pieces(tasks []dataevolution.Task) (pieces []piece) {
	for _, task := range tasks {
		for _, rows := range d.options.Pieces(task) {
			pieces = append(pieces, piece{task, rows})
		}
	}
	return pieces
}

func (d *Draft) compact(ctx context.Context, tasks []dataevolution.Task) error {
	if !d.options.Evolves {
		return d.rewriteLive(ctx, tasks)
	}
	pieces := d.pieces(tasks)
	normal := d.replace(tasks, dataevolution.Compaction)
	return d.inParallel(ctx, len(pieces), len(normal.copied), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return d.compactPiece(ctx, pieces[i], normal, bufferBytes)
	})
}

// compactPiece keeps the deleted rows in their places, and masks them again.
func (d *Draft) compactPiece(ctx context.Context, p piece, normal request, bufferBytes int64) ([]paimon.Placed, error) {
	id := p.task[0].Bucket
	values := make([]value.Value, len(normal.copied))
	var fields schema.Fields
	for _, column := range normal.copied {
		fields = append(fields, d.fields()[column])
	}
	files, err := d.writeRange(ctx, id, p.rows, fields, paimon.ForCompaction, bufferBytes, func(out *fileSet) (err error) {
		for i := 0; i < len(p.task) && err == nil; i++ {
			err = d.read(ctx, p.task[i], p.task[i].Common(p.rows), normal, func(b *batch) (err error) {
				d.Meter.add(int64(b.rows))
				for i := 0; i < b.rows && err == nil; i++ {
					for at, column := range normal.copied {
						values[at] = b.row(i)[column]
					}
					err = out.add(ctx, values, b.hidden(i))
				}
				return err
			})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	f := files[0].DataFile
	f.MinSequence, f.MaxSequence = p.task.Versions()
	f.WriteColumnSequence = p.task.ColumnVersions(d.schemas, fields)
	return files, nil
}
