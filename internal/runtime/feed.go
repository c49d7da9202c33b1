package runtime

import (
	"errors"
	"fmt"
	"slices"

	"merger/config"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/source/connector"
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
func (c *Collector) Add(e *value.Event) { c.addTo(c.router.Route(e.Values), e) }

func (c *Collector) addTo(bucket paimon.BucketID, e *value.Event) {
	c.key = value.AppendKey(c.key[:0], c.table.Schema.Fields, c.table.EventKey, e.Values)
	c.batch.Add(bucket, c.key, e)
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
	// peeker is nil in a feed that reads nothing.
	peeker *peeker
	// copies are the outputs that are just a column of the source, and computed the others.
	copies   []copiedColumn
	computed []config.Output
	key      []int

	// payload lists the source's physical columns outside its key, and stamps the outputs that are sequence fields and
	// read only metadata. KeyedBySource is set unless the table's key needs more than the source's.
	payload, stamps []int
	keyedBySource   bool
	width           int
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
	f := &feed{Feed: plan, lane: l, key: definition.Fields.Indexes(plan.Table.Key), keyedBySource: true, width: source.Width}
	f.findKeys(source)
	var given []int32
	for _, o := range plan.Outputs {
		if from, is := o.AsColumn(); is {
			f.copies = append(f.copies, copiedColumn{from, o.Column})
		} else {
			f.computed = append(f.computed, o)
		}
		changes, needsValue := plan.Table.Rules.TakesBack(o.Column)
		given = append(given, int32(o.Column))
		f.takesBack = f.takesBack || (changes && !source.Sparse)
		if needsValue {
			f.needsOld = definition.Fields[o.Column].Name
		}
	}
	for _, e := range []*value.Event{&f.before, &f.after} {
		*e = value.Event{Values: make([]value.Value, len(definition.Fields)), Given: given, Sparse: source.Sparse}
	}
	return f
}

func (f *feed) takeError() (err error) {
	err = f.env.Err
	f.env.Err = nil
	return err
}

// findKeys works out what a row that has only its key still tells. A source that declares none has the table's.
func (f *feed) findKeys(source *connector.Connector) {
	physical := func(e *expr.Expr) []int {
		return slices.DeleteFunc(slices.Clone(e.Reads), func(column int) bool { return column >= source.Width })
	}
	sourceKey := slices.Clone(source.Key)
	outsideKey := func(column int) bool { return !slices.Contains(sourceKey, column) }
	for _, o := range f.Outputs {
		switch isKey := slices.Contains(f.key, o.Column); {
		case isKey && len(source.Key) == 0:
			sourceKey = append(sourceKey, physical(o.Expr)...)
		case isKey:
			f.keyedBySource = f.keyedBySource && !slices.ContainsFunc(physical(o.Expr), outsideKey)
		case source.UpsertKey == nil && len(o.Reads) > 0 && len(physical(o.Expr)) == 0 && f.Table.Rules.IsSequence(o.Column):
			f.stamps = append(f.stamps, o.Column)
		}
	}
	for column := range source.Width {
		if outsideKey(column) {
			f.payload = append(f.payload, column)
		}
	}
	f.filtersByKey = f.Filter == nil || f.Filter.ReadsOnly(sourceKey)
}

// project fills an event from a row, and reports whether the filter lets it through.
func (f *feed) project(e *value.Event, row []value.Value, unchanged bool) (bool, error) {
	f.env.Row = row
	e.Unchanged = false
	isUnchanged := func(column int) bool { return row[column] == value.Unchanged }
	if unchanged && f.Filter != nil && slices.ContainsFunc(f.Filter.Reads, isUnchanged) {
		return false, fmt.Errorf("%s: WHERE needs a large value that the update has left out; %s", f.Pos, beforeImageHint)
	}
	if f.Filter != nil && !f.Filter.Eval(&f.env).True() {
		return false, f.takeError()
	}
	if unchanged {
		return true, f.projectUnchanged(e, isUnchanged)
	}
	for _, c := range f.copies {
		e.Values[c.to] = row[c.from]
	}
	for _, o := range f.computed {
		e.Values[o.Column] = o.Eval(&f.env)
	}
	return true, f.takeError()
}

// projectUnchanged leaves an output unchanged if all that it reads outside the key is.
func (f *feed) projectUnchanged(e *value.Event, isUnchanged func(column int) bool) error {
	mayDiffer := func(column int) bool {
		return !isUnchanged(column) && (column >= f.width || slices.Contains(f.payload, column))
	}
	for _, o := range f.Outputs {
		switch {
		case !slices.ContainsFunc(o.Reads, isUnchanged):
			e.Values[o.Column] = o.Eval(&f.env)
		case slices.ContainsFunc(o.Reads, mayDiffer), slices.Contains(f.key, o.Column), f.Table.Rules.IsSequence(o.Column):
			_ = f.takeError()
			return fmt.Errorf("%s: the column %s needs a large value that the update has left out; %s", f.Pos, f.Table.Schema.Fields[o.Column].Name, beforeImageHint)
		default:
			e.Values[o.Column] = value.Unchanged
			e.Unchanged = true
		}
	}
	return f.takeError()
}

// prepare leaves a change's own row in after, and adds the retraction that must come before it.
func (f *feed) prepare(c *decode.Change, origin value.Origin, millis int64) (err error) {
	if !f.Table.Rules.NeedsTime() {
		millis = 0
	}
	f.after.Kind = c.Kind
	f.after.Origin = origin
	f.after.Millis = millis
	if c.Kind == value.Delete {
		if keyOnly := f.isKeyOnly(c, c.Row); keyOnly || c.Unchanged {
			return f.retractOld(c, c.Row, keyOnly)
		}
	}
	f.hasAfter, err = f.project(&f.after, c.Row, c.Unchanged)
	if err != nil || c.Kind != value.UpdateAfter {
		return err
	}
	return f.retractOld(c, c.Before, f.isKeyOnly(c, c.Before))
}

func (f *feed) add(e *value.Event) error {
	admitted, err := f.Table.Rules.Admit(e)
	if admitted {
		err = f.route(e)
	}
	if err == nil || (f.DropsNulls && errors.Is(err, partialupdate.ErrNull)) {
		return nil
	}
	return fmt.Errorf("table %s: %w", f.Table.Name, err)
}

// route adds an admitted event to the lane, if the lane takes it.
func (f *feed) route(e *value.Event) error {
	l := f.lane
	bucket := l.router.Route(e.Values)
	if err := l.router.CheckPartition(); err != nil {
		return err
	}
	if l.windows != nil && f.peeker.known && f.peeker.bucket != bucket.Bucket {
		return decode.Fatal{Err: errKeyMisjudged}
	}
	if l.windows.takes(bucket.Bucket, e.Origin.Offset) && (l.intercept == nil || !l.intercept(e)) {
		l.addTo(bucket, e)
	}
	return nil
}

var errKeyMisjudged = errors.New("bug: the record's key is not what it seemed without decoding; run the job without --group")
