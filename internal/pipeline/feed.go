package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"merger/config"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/connector"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Collector gathers the events of one table, on one goroutine.
type Collector struct {
	table  *catalog.Table
	router *paimon.Router
	batch  lsm.Batch
	key    []byte
}

// NewCollector returns an empty Collector.
func NewCollector(table *catalog.Table) *Collector {
	return &Collector{table: table, router: table.NewRouter()}
}

// Add copies an event whose key columns are set.
func (c *Collector) Add(e *value.Event) {
	c.key = value.AppendKey(c.key[:0], c.table.Schema.Fields, c.table.SortKey, e.Values)
	c.batch.Add(c.router.Route(e.Values), c.key, e)
}

// Drain moves the events into a buffer.
func (c *Collector) Drain(into *lsm.Buffer) {
	into.Add(&c.batch)
	c.batch.Truncate(0)
}

// AddRow adds the row of a feed that reads nothing.
func (c *Collector) AddRow(plan *config.Feed, origin value.Origin, millis int64) error {
	f := newFeed(plan, &connector.Connector{}, &lane{Collector: c})
	if err := f.prepare(&decode.Change{}, origin, millis); err != nil || !f.hasAfter {
		return err
	}
	return f.add(&f.after)
}

// feed turns a source's changes into a table's events, on one goroutine.
type feed struct {
	*config.Feed
	lane *lane
	env  expr.Env
	// copies are the outputs that are just a column of the source, and computed the others.
	copies   []copiedColumn
	computed []config.Output
	key      []int

	// filtersByKey is set if the filter gives the same answer for every version of a source's row.
	filtersByKey bool
	// takesBack is set if a retraction changes an aggregate, and needsOld names one that needs the old value for it.
	takesBack bool
	needsOld  string

	before, after value.Event
	hasAfter      bool
}

type copiedColumn struct{ from, to int }

func newFeed(plan *config.Feed, source *connector.Connector, l *lane) *feed {
	definition := plan.Table.Schema
	f := &feed{
		Feed: plan, lane: l, key: definition.Fields.Indexes(definition.PrimaryKey),
		filtersByKey: plan.Filter == nil || plan.Filter.ReadsOnly(source.UpsertKey),
	}
	var given []int32
	for _, o := range plan.Outputs {
		if from, is := o.AsColumn(); is {
			f.copies = append(f.copies, copiedColumn{from, o.Column})
		} else {
			f.computed = append(f.computed, o)
		}
		changes, needsValue := plan.Table.Rules.TakesBack(o.Column)
		if given, f.takesBack = append(given, int32(o.Column)), f.takesBack || (changes && !source.Sparse); needsValue {
			f.needsOld = definition.Fields[o.Column].Name
		}
	}
	for _, e := range []*value.Event{&f.before, &f.after} {
		*e = value.Event{Values: make([]value.Value, len(definition.Fields)), Given: given, Sparse: source.Sparse}
	}
	return f
}

func (f *feed) takeError() (err error) {
	err, f.env.Err = f.env.Err, nil
	return err
}

// project fills an event from a row, and reports whether the filter lets it through.
func (f *feed) project(e *value.Event, row []value.Value) (bool, error) {
	if f.env.Row = row; f.Filter != nil && !f.Filter.Eval(&f.env).True() {
		return false, f.takeError()
	}
	for _, c := range f.copies {
		e.Values[c.to] = row[c.from]
	}
	for _, o := range f.computed {
		e.Values[o.Column] = o.Eval(&f.env)
	}
	return true, f.takeError()
}

// prepare leaves a change's own row in after, and adds the retraction that must come before it.
func (f *feed) prepare(c *decode.Change, origin value.Origin, millis int64) (err error) {
	if !f.Table.Rules.NeedsTime() {
		millis = 0
	}
	f.after.Kind, f.after.Origin, f.after.Millis = c.Kind, origin, millis
	if !c.KeyOnly {
		if f.hasAfter, err = f.project(&f.after, c.Row); err != nil || c.Kind != value.UpdateAfter {
			return err
		}
	}
	f.before.Kind, f.before.Origin, f.before.Millis, f.before.KeyOnly = value.UpdateBefore, origin, millis, c.Before == nil
	switch {
	case c.KeyOnly:
		f.before.Kind, f.env.Row = value.Delete, c.Row
		if f.filtersByKey && f.Filter != nil && !f.Filter.Eval(&f.env).True() {
			return f.takeError()
		}
	case c.Before != nil:
		return f.retract(c.Before)
	case f.needsOld != "":
		return fmt.Errorf("the update has no old row, and the aggregate of %s must take back its old value; have the capture "+
			"tool send before images (for PostgreSQL, REPLICA IDENTITY FULL)", f.needsOld)
	case f.hasAfter && !f.takesBack, !f.hasAfter && f.filtersByKey:
		return nil
	}
	return f.retractStored()
}

// retract adds the -U of an update, unless the table has no use for it and the +U reaches the same key.
func (f *feed) retract(old []value.Value) error {
	passes, err := f.project(&f.before, old)
	if !passes || err != nil {
		return err
	}
	f.before.Paired = f.hasAfter && !slices.ContainsFunc(f.key, func(column int) bool {
		return f.before.Values[column] != f.after.Values[column]
	})
	if f.before.Paired && !f.Table.Rules.NeedsBefore() {
		return nil
	}
	return f.add(&f.before)
}

// retractStored takes back whatever this feed has stored under the key of the current row.
func (f *feed) retractStored() error {
	for _, o := range f.Outputs {
		if f.before.Values[o.Column] = value.Cleared; slices.Contains(f.key, o.Column) {
			f.before.Values[o.Column] = o.Eval(&f.env)
		}
	}
	// A row whose key cannot be computed has never been stored.
	if f.takeError() != nil || slices.ContainsFunc(f.key, func(column int) bool { return !f.before.Values[column].Valid }) {
		return nil //nolint:nilerr // See above.
	}
	f.before.Paired = f.hasAfter
	return f.add(&f.before)
}

func (f *feed) add(e *value.Event) error {
	admitted, err := f.Table.Rules.Admit(e)
	if admitted && (f.lane.without == nil || !f.lane.without[primaryKey(f.Table, e)]) {
		f.lane.Add(e)
	}
	if err == nil || (f.DropsNulls && errors.Is(err, partialupdate.ErrNull)) {
		return nil
	}
	return fmt.Errorf("table %s: %w", f.Table.Name, err)
}
