package keyless

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Edit is UPDATE, DELETE or MERGE INTO. Its expressions read a row of the table, followed by one of the source.
type Edit struct {
	// Join is nil if there is no source, and every row is then unmatched.
	Join *Join
	// Of each list, the first clause whose condition holds is applied. Inserts are for source rows without a match.
	Matched, Unmatched, Inserts []Clause
}

// Clause says what becomes of a row.
type Clause struct {
	// Condition may be nil.
	Condition *expr.Expr
	Deletes   bool
	// Values has an expression for each column that is set, and nil for the others.
	Values []*expr.Expr
	// Sets lists what an update changes of those columns.
	Sets []expr.Part
}

// Counts are the rows that an edit has changed.
type Counts struct{ Updated, Deleted, Inserted int64 }

func choose(clauses []Clause, env *expr.Env) *Clause {
	for i := range clauses {
		if c := &clauses[i]; c.Condition == nil || c.Condition.Eval(env).True() {
			return c
		}
	}
	return nil
}

func expressionsOf(clauses []Clause) (conditions, values []*expr.Expr) {
	for _, c := range clauses {
		conditions = append(conditions, c.Condition)
		values = append(values, c.Values...)
	}
	return conditions, values
}

// SourceReads marks the columns that are read of the source, whose row starts at a place.
func (e *Edit) SourceReads(start int) []bool {
	conditions, values := expressionsOf(slices.Concat(e.Matched, e.Unmatched, e.Inserts))
	return Wanted(start+e.Join.Width, slices.Concat(conditions, values, e.Join.SourceKey, []*expr.Expr{e.Join.Condition})...)[start:]
}

// edition is an Edit under way.
type edition struct {
	*Draft
	*Edit
	// source is nil without a Join.
	source *source
	// written is what some clause updates.
	written projection
	// deciding marks the columns that choose a row's clause, and needed also those that its file takes.
	deciding, needed request

	updated, deleted atomic.Int64
}

// Edit carries out an edit. Sources gives the rows of its Join.
func (d *Draft) Edit(ctx context.Context, edit *Edit, sources Rows) (counts Counts, err error) {
	e := &edition{Draft: d, Edit: edit}
	if err := e.findColumns(); err != nil {
		return counts, err
	}
	if edit.Join != nil {
		e.source = newSource(d, edit)
		defer e.source.release()
		if err := e.source.load(ctx, sources); err != nil {
			return counts, err
		}
	}
	groups := slices.DeleteFunc(slices.Clone(d.groups), func(g *dataevolution.Group) bool { return !e.mayTouch(g) })
	if e.source != nil {
		if err := e.source.join(ctx, groups); err != nil {
			return counts, err
		}
	}
	d.Meter.start("changing rows", dataevolution.Task(groups).Rows())
	err = d.inParallel(ctx, len(groups), len(d.idsOf(e.needed.wanted)), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return (&groupEditor{edition: e, group: groups[i], number: i}).run(ctx, bufferBytes)
	})
	counts.Updated = e.updated.Load()
	counts.Deleted = e.deleted.Load()
	if err == nil && len(edit.Inserts) > 0 {
		counts.Inserted, err = d.Insert(ctx, e.newRows)
	}
	if counts.Inserted > 0 {
		// Any row that another writer adds, or whose key it changes, could be the match of an inserted one.
		on := append(slices.Clip(edit.Join.TargetKey), edit.Join.Condition)
		d.Change.InsertsAbsent = true
		d.Change.ReadsAnywhere = slices.Concat(d.Change.ReadsAnywhere, ReadIDs(d.fields(), on...))
	}
	return counts, err
}

func (e *edition) findColumns() error {
	width := e.Width()
	clauses := slices.Concat(e.Matched, e.Unmatched)
	conditions, values := expressionsOf(clauses)
	if j := e.Join; j != nil {
		width += j.Width
		conditions = append(append(conditions, j.Condition), j.TargetKey...)
		e.Change.ReadsAnywhere = j.ReadsTarget
	}
	var sets []expr.Part
	for _, c := range clauses {
		sets = append(sets, c.Sets...)
	}
	all := append(conditions, values...)
	e.written, e.Change.Reads = e.project(sets), ReadIDs(e.fields(), all...)
	e.deciding.wanted = Wanted(width, conditions...)
	var err error
	e.needed, err = e.carrying(&e.written, Wanted(width, all...))
	return err
}

func (e *edition) mayTouch(g *dataevolution.Group) bool {
	extents := e.extents(g)
	return g.Masked < g.Len() && ((e.source != nil && e.source.mayMatch(extents)) ||
		slices.ContainsFunc(e.Unmatched, func(c Clause) bool { return c.Condition.MayHold(extents) }))
}

func (e *edition) newRows(visit func([]value.Value) error) error {
	env := expr.Env{Row: make([]value.Value, len(e.needed.wanted))}
	row := make([]value.Value, len(e.fields()))
	return e.source.eachUnmatched(func(cells []byte) error {
		value.DecodeCells(cells, env.Row[e.Width():])
		c := choose(e.Inserts, &env)
		if c == nil {
			return env.Err
		}
		for column, v := range c.Values {
			row[column] = (value.Value{})
			if v != nil {
				row[column] = v.Eval(&env)
			}
		}
		if env.Err != nil {
			return env.Err
		}
		return visit(row)
	})
}

var errUpdates = errors.New("the group needs a column file")

// groupEditor edits one group.
type groupEditor struct {
	*edition
	group  *dataevolution.Group
	number int

	env     expr.Env
	matches matcher
	// out is nil until a row has been found that is to be updated.
	out     *fileSet
	values  []value.Value
	updates int64
	deletes *roaring.Bitmap
	counted int64
}

// run first reads only what decides the rows. At the first update, it starts again with a file.
func (g *groupEditor) run(ctx context.Context, bufferBytes int64) (files []paimon.Placed, err error) {
	err = g.pass(ctx, g.deciding)
	if errors.Is(err, errUpdates) {
		g.values = make([]value.Value, len(g.written.columns))
		files, err = g.writeRange(ctx, g.group.Bucket, g.group.Range, g.written.fields, paimon.ForChanges, bufferBytes, func(out *fileSet) error {
			g.out = out
			return g.pass(ctx, g.needed)
		})
	}
	g.updated.Add(g.updates)
	if err != nil || g.deletes.IsEmpty() {
		return files, err
	}
	g.deleted.Add(int64(g.deletes.GetCardinality()))
	before, err := g.masksOf(g.group)
	if err == nil {
		g.addMask(dataevolution.Mask{Group: g.group, Rows: roaring.Or(before, g.deletes)})
	}
	return files, err
}

func (g *groupEditor) pass(ctx context.Context, r request) error {
	g.deletes = roaring.New()
	if g.source != nil {
		g.matches = g.source.newMatcher(g.number)
	}
	return g.read(ctx, g.group, g.group.Range, r, func(b *batch) error {
		if done := b.position + int64(b.rows); done > g.counted {
			g.Meter.add(done - g.counted)
			g.counted = done
		}
		if g.matches != nil {
			if err := g.matches.prepare(b); err != nil {
				return err
			}
		}
		for i := range b.rows {
			if err := g.editRow(ctx, b, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (g *groupEditor) editRow(ctx context.Context, b *batch, i int) (err error) {
	g.env.Row = b.row(i)
	var c *Clause
	switch {
	case b.masked[i]:
	case g.matches == nil:
		c = choose(g.Unmatched, &g.env)
		err = g.env.Err
	default:
		c, err = g.match(b, i)
	}
	switch {
	case err != nil:
		return err
	case c != nil && c.Deletes:
		g.deletes.Add(uint32(b.position) + uint32(i))
		c = nil
	case c != nil && g.out == nil:
		return errUpdates
	}
	if g.out == nil {
		return nil
	}
	for at, column := range g.written.columns {
		if c != nil && c.Values[column] != nil {
			g.values[at] = c.Values[column].Eval(&g.env)
		} else if g.values[at] = g.env.Row[column]; g.written.skips[at] {
			g.values[at] = value.Unchanged
		}
	}
	if c != nil {
		g.updates++
		if g.env.Err != nil {
			return g.env.Err
		} else if err := CheckNulls(g.written.fields, g.values); err != nil {
			return err
		}
	}
	// This is most of an update's work, so it goes around two calls.
	if out := g.out; out.only != nil && !g.written.narrows {
		out.rows++
		return out.only.WriteValues(g.values)
	}
	return g.out.add(ctx, g.written.narrow(g.values), hidden{})
}

// match returns the clause of the current row, or nil. It leaves the source's row, if one matches, behind the table's.
func (g *groupEditor) match(b *batch, i int) (*Clause, error) {
	candidates, err := g.matches.candidates(b, i)
	theirs := g.env.Row[g.Width():]
	found := -1
	for at, c := range candidates {
		value.DecodeCells(c.cells, theirs)
		if g.Join.Condition != nil && !g.Join.Condition.Eval(&g.env).True() {
			continue
		}
		if found >= 0 && len(g.Matched) > 0 {
			return nil, g.errAmbiguous(b.position + int64(i))
		}
		found = at
		g.source.markMatched(c.number)
	}
	if err != nil || g.env.Err != nil {
		return nil, errors.Join(err, g.env.Err)
	} else if found < 0 {
		return choose(g.Unmatched, &g.env), g.env.Err
	} else if found < len(candidates)-1 {
		value.DecodeCells(candidates[found].cells, theirs)
	}
	return choose(g.Matched, &g.env), g.env.Err
}

func (g *groupEditor) errAmbiguous(position int64) error {
	var key []byte
	for _, e := range g.Join.TargetKey {
		key = value.AppendJSON(append(key, ' '), &e.Type, e.Eval(&g.env))
	}
	if key == nil {
		key = fmt.Append(nil, " in row ", g.group.First+position)
	}
	return fmt.Errorf("more than one source row matches the target row with the key%s, so nothing was changed; leave one row for each key in the source", key)
}
