package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/keyless"
)

// comparison finds the cells in which a table differs from its recomputation.
type comparison struct {
	table    *catalog.Table
	progress checkpoint.Progress
	// volatile marks the columns that cannot be recomputed.
	volatile []bool
	// shared is set if another job writes the table too.
	shared bool
	report func([]value.Value) error

	rows, differing, faults int64
}

// keyedRow is a row with its sort key. Both are good until the next one is read.
type keyedRow struct {
	key    []byte
	values []value.Value
}

// sortedRows yields a bucket's visible rows in key order, and leaves its error in *err.
func sortedRows(ctx context.Context, table *catalog.Table, bucket *paimon.Bucket, err *error) iter.Seq[keyedRow] {
	return func(yield func(keyedRow) bool) {
		var vectors paimon.Vectors
		vectors, *err = table.ReadVectors(ctx, bucket)
		if *err != nil {
			return
		}
		*err = table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.Merged) error {
			if !row.Masked && !yield(keyedRow{row.Key, row.Values}) {
				return context.Canceled
			}
			return nil
		})
	}
}

func (c *comparison) compare(ctx context.Context, stored *paimon.State, scratch *catalog.Table, r keyless.Resources) error {
	recomputed, err := scratch.LoadLatest(ctx)
	if err != nil {
		return err
	} else if !c.table.HasKey() {
		return c.compareWithoutKey(ctx, stored, scratch, recomputed, r)
	}
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(stored.Buckets(), recomputed.Buckets()) {
		ids = append(ids, bucket.ID)
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	kept := map[string]bool{}
	for _, bucket := range stored.Buckets() {
		kept[bucket.ID.Partition] = true
	}
	for _, id := range slices.Compact(ids) {
		if !kept[id.Partition] && c.table.Lifecycle.Partitions != nil && c.progress.Expiries > 0 {
			continue
		}
		if err := c.compareBucket(ctx, stored.Bucket(id), scratch, recomputed.Bucket(id)); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) compareBucket(ctx context.Context, stored *paimon.Bucket, scratch *catalog.Table, recomputed *paimon.Bucket) error {
	var storedErr, recomputedErr, err error
	nextStored, stopStored := iter.Pull(sortedRows(ctx, c.table, stored, &storedErr))
	defer stopStored()
	nextRecomputed, stopRecomputed := iter.Pull(sortedRows(ctx, scratch, recomputed, &recomputedErr))
	defer stopRecomputed()
	a, hasA := nextStored()
	b, hasB := nextRecomputed()
	for ; (hasA || hasB) && err == nil && storedErr == nil && recomputedErr == nil; c.rows++ {
		switch order := bytes.Compare(a.key, b.key); {
		case hasA && (!hasB || order < 0):
			err = c.differ(a.values, nil)
			a, hasA = nextStored()
		case !hasA || order > 0:
			err = c.differ(nil, b.values)
			b, hasB = nextRecomputed()
		default:
			err = c.differ(a.values, b.values)
			a, hasA = nextStored()
			b, hasB = nextRecomputed()
		}
	}
	return errors.Join(err, storedErr, recomputedErr)
}

// compareWithoutKey reports each row that one side has more often than the other.
func (c *comparison) compareWithoutKey(ctx context.Context, stored *paimon.State, scratch *catalog.Table, recomputed *paimon.State, r keyless.Resources) error {
	ours, oursErr := keyless.Load(ctx, c.table.Table, stored)
	theirs, err := keyless.Load(ctx, scratch.Table, recomputed)
	if err = errors.Join(oursErr, err); err != nil {
		return err
	}
	wanted := make([]bool, ours.Width())
	for column, volatile := range c.volatile {
		wanted[column] = !volatile
	}
	return keyless.Differ(ctx, [2]*keyless.View{ours, theirs}, wanted, r, func(row []value.Value, counts [2]int64) (err error) {
		for c.rows += max(counts[0], counts[1]); counts[0] > counts[1] && err == nil; counts[0]-- {
			err = c.differ(row, nil)
		}
		for ; counts[1] > counts[0] && err == nil; counts[1]-- {
			err = c.differ(nil, row)
		}
		return err
	})
}

// differ reports the cells in which two rows of one key differ. If a row is missing, it reports the other whole.
func (c *comparison) differ(stored, recomputed []value.Value) (err error) {
	fields := c.table.Schema.Fields
	if records := c.table.Lifecycle.Records; stored == nil && records != nil && records.IsExpired(recomputed[records.Column], time.Now()) {
		return nil
	} else if recomputed == nil && c.isOthers(stored) {
		return nil
	} else if stored == nil || recomputed == nil {
		c.differing++
		show := func(row []value.Value) value.Value {
			if row == nil {
				return value.Value{}
			}
			return value.Text(string(value.AppendObject(nil, fields, row)))
		}
		return c.report([]value.Value{value.Text(c.table.Name), c.key(slices.Concat(stored, recomputed)), value.Text("*"), show(stored), show(recomputed)})
	}
	differs := false
	for i := range fields {
		if a, b := stored[i], recomputed[i]; a != b && !c.volatile[i] && !c.rounded(i, a, b) && err == nil {
			show := func(v value.Value) value.Value {
				return value.Value{S: string(value.AppendPlain(nil, &fields[i].Type, v)), Valid: v.Valid}
			}
			differs, err = true, c.report([]value.Value{value.Text(c.table.Name), c.key(stored), value.Text(fields[i].Name), show(a), show(b)})
		}
	}
	if differs {
		c.differing++
	}
	return err
}

// isOthers reports whether a row has only what another job has given it.
func (c *comparison) isOthers(row []value.Value) bool {
	for i, f := range c.table.Schema.Fields {
		if row[i].Valid && !c.volatile[i] && !slices.Contains(c.table.Key, f.Name) {
			return false
		}
	}
	return c.shared
}

// rounded reports whether two floats of an aggregate differ no more than another order of its inputs would make them.
func (c *comparison) rounded(column int, a, b value.Value) bool {
	kind := c.table.Schema.Fields[column].Type.Kind
	rule := c.table.Rules.Describe(column)
	if !kind.IsFloat() || !a.Valid || !b.Valid || (!strings.HasPrefix(rule, "sum") && !strings.HasPrefix(rule, "product")) {
		return false
	}
	tolerance := map[schema.Kind]float64{schema.Float: 1e-4, schema.Double: 1e-11}[kind]
	return math.Abs(a.Float()-b.Float()) <= tolerance*min(math.Abs(a.Float()), math.Abs(b.Float()))
}

func (c *comparison) key(row []value.Value) value.Value {
	var fields schema.Fields
	var values []value.Value
	for _, column := range c.table.Schema.Fields.Indexes(c.table.Schema.PrimaryKey) {
		fields = append(fields, c.table.Schema.Fields[column])
		values = append(values, row[column])
	}
	return value.Text(string(value.AppendObject(nil, fields, values)))
}

// verdict counts the differences, and lists what can explain them.
func (c *comparison) verdict() error {
	text := fmt.Sprintf("%s differs from its sources in %d of %s", c.table.Name, c.differing, output.Count(c.rows, "row"))
	notes := runtime.Caveats(c.table, c.progress)
	if c.faults > 0 {
		notes = append(notes, fmt.Sprint(c.faults, " records are bad for the job as it is now, and are no dead letters"))
	}
	for _, note := range notes {
		text += "\n  note: " + note
	}
	return errors.New(text)
}
