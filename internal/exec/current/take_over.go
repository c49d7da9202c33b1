package current

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// A copy holds the current rows of one source, and is stored with a table. When a table is computed anew for a changed
// job, the new table can take over the former table's copy, and so need not read the source's records again. A feed is
// a SELECT that only filters and projects, and a stateful query is any other.

// Fit says how well a former table's copy can stand in for the records of its source.
type Fit uint8

const (
	// Unfit means that the copy lacks rows or columns, or that the job needs more than current rows.
	Unfit Fit = iota
	// Close means that the copy gives the right result for the source's current rows. The records would give more: the
	// traces that a feed leaves of deleted rows, such as a sum of 0; the digits that a narrower type has dropped; or
	// the timestamps by which a row's time to live ends.
	Close
	// Exact means that the records would give the same table.
	Exact
)

// FitOf returns the Fit of a former table's copy of a source. Former holds that table's states.
func (c *Copies) FitOf(sourceName string, former *state.Draft) (Fit, error) {
	stored, err := Describe(former, sourceName)
	if stored == nil || err != nil {
		return Unfit, err
	}
	wanted := c.shapeLike(sourceName, stored)
	hasKeylessRows := former.Description(countsPrefix+sourceName) != nil
	if wanted == nil || stored.IsPartial || wanted.keeping.KeepsHistory || hasKeylessRows {
		return Unfit, nil
	}
	source := wanted.source
	if source.KeysEachVersion || (stored.Scope != wholeScope && stored.Scope != wanted.scope()) {
		return Unfit, nil
	}
	fit := Exact
	expires := func(query Query) bool { return plan.Expires(query.Root) }
	if len(source.Feeds) > 0 || slices.ContainsFunc(c.boundQueries(), expires) {
		fit = Close
	}
	for _, l := range stored.bindLayouts(c.table) {
		moves := l.movesInto(source)
		for _, column := range wanted.keeping.Columns {
			at := slices.IndexFunc(moves, func(move cellMove) bool { return move.column == column })
			if at < 0 {
				return Unfit, nil
			}
			had := withIDsFromNames(l.Columns[moves[at].cell].Type.Nullable())
			has := withIDsFromNames(source.Fields[column].Type.Nullable())
			if !value.Wider(had, has).Equal(has) {
				return Unfit, nil
			}
			if !had.Equal(has) && (!had.Kind.IsInteger() || !has.Kind.IsInteger()) {
				fit = Close
			}
		}
	}
	return fit, nil
}

// shapeLike returns the shape of a source's changes if they have the key of a stored copy. It returns nil if the source
// has another key, or needs no copy.
func (c *Copies) shapeLike(sourceName string, stored *Description) *shape {
	copied := c.find(sourceName)
	if copied == nil || !copied.source.MayKeepCopy || len(stored.KeyFields) == 0 {
		return nil
	}
	source := copied.source
	key := source.DeclaredKey
	if key == nil && source.ReadsSeveralTables {
		return nil // Some of the database tables may have gone past the copy.
	}
	if key == nil {
		key = &decode.SourceKey{Fields: schema.Fields(stored.KeyFields), Origin: stored.KeyOrigin}
		for _, field := range key.Fields {
			key.Columns = append(key.Columns, source.columnOnceNamed(field.Name))
		}
	}
	if describeKey(key, source) != stored.Key {
		return nil
	}
	made, _ := c.shapeOf(copied, source, key) // It fails only for another key.
	return made
}

// wholeScope is the Description.Scope of a copy that has all of its source's rows.
const wholeScope = "all"

// scope returns the Description.Scope of a copy that has had only changes of this shape.
func (s *shape) scope() string {
	takesAll := func(feed plan.FeedKeeping) bool { return feed.Scope == nil }
	if s.source.IsScanned || slices.ContainsFunc(s.keeping.Feeds, takesAll) {
		return wholeScope
	}
	text := ""
	for _, feed := range s.keeping.Feeds {
		text += feed.Scope.Hash().String()
		for _, column := range feed.Scope.Reads {
			text += fmt.Sprintf("%q", s.source.Fields[column].Name)
		}
	}
	return fmt.Sprintf("%08x", hashName(text))
}

// noteShape records in the description that the copy gets changes of a shape. It must precede the setting of Key.
func (d *Description) noteShape(s *shape) {
	d.KeyFields = paimon.FieldsJSON(s.key.Fields)
	switch scope := s.scope(); {
	case d.Key == "", d.Scope == wholeScope:
		d.Scope = scope
	case scope != wholeScope && scope != d.Scope:
		d.Scope = ""
	}
}

// TakeOver fills an empty table from a former table's copies. It is an exec.Stage that runs just before the Stage, in
// the table's first commit.
type TakeOver struct {
	Stage *Stage
	// Snapshot and States are those of the former table.
	Snapshot *paimon.Snapshot
	States   *state.Draft
	// Sources names the copies to take over. None may be Unfit.
	Sources []string
}

// Run implements exec.Stage.
func (t *TakeOver) Run(ctx context.Context, run *exec.StageRun) error {
	sink.RaiseGeneration(run.Base.Snapshot, run.States, sink.Generation(t.Snapshot, t.States))
	for _, name := range t.Sources {
		stored, err := Describe(t.States, name)
		if err != nil {
			return err
		}
		t.Stage.Copies.shapeLike(name, stored)
		// The former layouts keep their numbers, since the rows that are handed over name them.
		run.States.Describe(rowsPrefix+name, t.States.Description(rowsPrefix+name))
		for _, prefix := range []string{handoversPrefix, waitingPrefix} {
			if err := copyState(ctx, t.States, run.States, prefix+name); err != nil {
				return err
			}
		}
	}
	t.Stage.takeOver = t
	return nil
}

func copyState(ctx context.Context, from, to *state.Draft, name string) error {
	if from.Size(name) == 0 {
		return nil
	}
	writer := to.NewWriter(ctx, name)
	return finish(writer, eachEntry(ctx, from, name, writer.Put))
}

func eachEntry(ctx context.Context, states *state.Draft, name string, visit func(key, stored []byte) error) error {
	reader, err := states.NewReader(ctx, name)
	if err != nil {
		return err
	}
	for isValid := reader.Seek(nil); isValid && err == nil; isValid = reader.Next() {
		err = visit(reader.Key(), reader.Value())
	}
	return errors.Join(err, reader.Close())
}

// takeOver gives the table the rows of the former copy as if they had just been inserted, and stores them in the layout
// of an evaluator. It does nothing outside a TakeOver.
func (r *sourceRun) takeOver(ctx context.Context, e *evaluator) error {
	t := r.stage.takeOver
	if t == nil || !slices.Contains(t.Sources, r.source.Name) {
		return nil
	}
	return r.inPass(ctx, e, func(p *pass) error {
		var former entry
		var formerRow row
		return eachEntry(ctx, t.States, rowsPrefix+r.source.Name, func(key, stored []byte) error {
			former.row = &formerRow
			if !former.decode(stored, r.layouts) {
				return damaged(r.source.Name)
			}
			if err := errors.Join(p.keepAlive(ctx), p.begin(key, nil)); err != nil {
				return err
			}
			err := p.takeEntry(&former, cmp.Or(former.last.Version.Millis, t.Snapshot.TimeMillis))
			if bad, isBad := errors.AsType[badChange](err); isBad {
				return &sink.EventError{Err: fmt.Errorf("a stored row of %s: %w", r.source.Name, bad.error)}
			}
			if err != nil {
				return err
			}
			return p.end()
		})
	})
}

// takeEntry gives the current key, which has no entry yet, the rows and the stamps of a former entry.
func (p *pass) takeEntry(former *entry, millis int64) error {
	e := &p.entry
	e.isKnown = true
	e.last = former.last
	e.shift = former.shift
	e.shards = former.shards
	p.isChanged = true
	p.waited = former.row.awaits != ""
	if err := p.convertSpares(); err != nil {
		return err
	}
	if !former.row.isLive() {
		return nil
	}
	next, err := p.convert(former.row)
	if err != nil {
		return err
	}
	return p.become(next, cause{arrival: next.arrival, millis: millis, version: e.last.Version, layout: next.layout})
}

// convertSpares puts the current key's spare rows, which package sourcerow holds, into the layout of the pass.
func (p *pass) convertSpares() (failure error) {
	p.entry.shift.EditSpares(func(spare string) string {
		var former row
		if !p.decodeSpare(spare, &former) {
			failure = damaged(p.source.Name)
			return spare
		}
		converted, err := p.convert(&former)
		if err != nil {
			failure = err
			return spare
		}
		return value.View(converted.appendTo(nil))
	})
	return failure
}

// convert returns a live row in the layout of the pass.
func (p *pass) convert(former *row) (*row, error) {
	next := p.newRow(p.evaluator.layout)
	next.arrival = former.arrival
	next.awaits = former.awaits
	sourceRow := p.giver.sourceRow(former)
	for cell, column := range p.evaluator.shape.keeping.Columns {
		next.cells[cell] = sourceRow[column]
	}
	if next.awaits != "" {
		return next, nil
	}
	if err := p.evaluator.evaluate(sourceRow, next.cells); err != nil {
		return nil, badChange{err}
	}
	return next, nil
}
