package exec

import (
	"errors"
	"fmt"
	"slices"

	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/sql"
	"merger/internal/value"
)

// A record of a source (a Kafka record, or a line of a file) is decoded into changes: inserts, updates and deletes of
// the source's rows. The SELECT of an INSERT turns a change into events, which are rows on their way to a table. A
// retraction is an event that takes back what the old row of an update or a delete gave the table.

// FeedOptions describe one SELECT of an INSERT that reads a source.
type FeedOptions struct {
	// Pos is the place of the SELECT in the script.
	Pos   sql.Pos
	Table *catalog.Table
	// Filter is the WHERE condition over the source's row, or nil.
	Filter *expr.Expr
	// Outputs fill the table's columns from the source's row. Columns without an output are null.
	Outputs []plan.Output
	// DropsNulls discards a row that has a null in a NOT NULL column, instead of failing.
	DropsNulls bool
	Source     *connector.Connector
	// SourceName is the name under which the table stores the source's positions.
	SourceName string
	// Stream points at the Kafka partition or file of the current record. It is nil if there are no records.
	Stream *source.Stream
	// Emit receives each event that the table's merge rules do not discard or refuse. The event is valid only during
	// the call.
	Emit func(*value.Event) error
}

// Feed turns the changes of a source into the events of a table. It serves one goroutine. The file mirror.go is for a
// change that has a key, and retract.go for one that has none.
//
// A change takes two calls, Retract and then Add. One source may have several feeds into one table, and the caller
// calls Retract on all of them first. Otherwise one feed's retraction could undo the row that another has just added.
type Feed struct {
	options FeedOptions
	rules   *partialupdate.Rules
	// query evaluates the filter and all outputs.
	query *Selector
	// tableKey lists the table's key columns.
	tableKey []int
	// keyQuery evaluates only the outputs that fill the table's key.
	keyQuery calc
	// oldRows is for the changes that have no key.
	oldRows oldRowRules
	mirror  mirror

	// retraction is the event that takes back the old row of the current change.
	retraction value.Event
	// addition is the event for the row of the current change. It is valid if hasAddition is set.
	addition    value.Event
	hasAddition bool
}

// NewFeed prepares a feed for one goroutine.
func NewFeed(options FeedOptions) *Feed {
	fields := options.Table.Schema.Fields
	f := &Feed{
		options:  options,
		rules:    options.Table.Rules,
		query:    NewSelector(options.Filter, options.Outputs),
		tableKey: fields.Indexes(options.Table.Key),
	}
	f.keyQuery = newCalc(nil, f.outputsWhere(f.fillsKey))
	f.oldRows = f.findOldRowRules(options.Source.Key)

	var given []int32
	for _, output := range options.Outputs {
		given = append(given, int32(output.Column))
	}
	for _, event := range []*value.Event{&f.retraction, &f.addition} {
		*event = value.Event{Values: make([]value.Value, len(fields)), Given: given, Sparse: options.Source.Sparse}
	}
	return f
}

func (f *Feed) fillsKey(output plan.Output) bool { return slices.Contains(f.tableKey, output.Column) }

func (f *Feed) outputsWhere(matches func(plan.Output) bool) (outputs []plan.Output) {
	for _, output := range f.options.Outputs {
		if matches(output) {
			outputs = append(outputs, output)
		}
	}
	return outputs
}

func (f *Feed) columnName(column int) string { return f.options.Table.Schema.Fields[column].Name }

// Retract is the first call for a change. It evaluates the change's row for Add, and emits the retraction of the old
// row if the table needs one. Millis is the record's timestamp.
func (f *Feed) Retract(change *decode.Change, origin value.Origin, millis int64) (err error) {
	f.hasAddition = false
	f.addition.Kind = change.Kind
	f.addition.Origin = origin
	f.addition.Millis = millis
	if change.Key != nil && f.mirrors(change.Key) {
		return f.retractMirrored(change)
	}
	f.addition.Lineage.Role = value.Plain
	f.retraction.Lineage.Role = value.Plain
	if !f.rules.NeedsTime() {
		f.addition.Millis = 0
	}
	if change.Kind == value.Delete {
		keyOnly := f.oldRows.isKeyOnly(change, change.Row)
		if keyOnly || change.Unchanged {
			return f.retractOldRow(change, change.Row, keyOnly)
		}
	}
	f.hasAddition, err = f.fill(&f.addition, change.Row, change.Unchanged, f.oldRows.payload)
	if err != nil || change.Kind != value.UpdateAfter {
		return err
	}
	return f.retractOldRow(change, change.Before, f.oldRows.isKeyOnly(change, change.Before))
}

// Add is the second call for a change. It emits the event for the change's row, unless the filter has dropped that row.
func (f *Feed) Add() error {
	if !f.hasAddition {
		return nil
	}
	return f.emit(&f.addition)
}

// Reset forgets the current change. Call it in place of Retract for a change that this feed skips.
func (f *Feed) Reset() { f.hasAddition = false }

// NewRow returns the event that Add emits for the current change, or nil if there is none.
func (f *Feed) NewRow() *value.Event {
	if !f.hasAddition {
		return nil
	}
	return &f.addition
}

// KeyOf returns a row of the table in which the key columns are computed from a row of the source. It ignores the
// filter, and reports false if there is no source row or the key cannot be computed. The result is valid until the
// feed's next call.
func (f *Feed) KeyOf(sourceRow []value.Value) ([]value.Value, bool) {
	if sourceRow == nil {
		return nil, false
	}
	err := f.keyQuery.project(sourceRow, f.retraction.Values)
	return f.retraction.Values, err == nil
}

// fill computes an event's values from a source row, and reports whether the row passes the filter. HasUnchanged says
// that the row has the placeholder value.Unchanged instead of some large values, such as PostgreSQL's TOAST columns
// that an update has not touched. Changing lists the source's physical columns that the change may have changed.
func (f *Feed) fill(event *value.Event, row []value.Value, hasUnchanged bool, changing []int) (bool, error) {
	event.Unchanged = false
	if hasUnchanged {
		return f.fillAroundUnchanged(event, row, changing)
	}
	return f.query.Apply(row, event.Values)
}

// fillAroundUnchanged is fill for a row that holds value.Unchanged. An output that reads only such placeholders, apart
// from columns that cannot have changed, becomes value.Unchanged too, so that its column keeps the stored value. An
// output that mixes placeholders and new values cannot be computed, and is an error.
func (f *Feed) fillAroundUnchanged(event *value.Event, row []value.Value, changing []int) (passes bool, err error) {
	const leftOut = "needs a large value that the update has left out"
	mayHaveChanged := func(column int) bool {
		isMetadata := column >= f.options.Source.Width && !f.options.Source.NamesTable(column)
		return row[column] != value.Unchanged && (isMetadata || slices.Contains(changing, column))
	}
	if ReadsUnchanged(f.options.Filter, row) {
		return false, fmt.Errorf("%s: WHERE %s; %s", f.options.Pos, leftOut, f.incompleteRowHint())
	}
	passes, err = f.query.Passes(row)
	if !passes {
		return false, err
	}
	for _, output := range f.options.Outputs {
		if !ReadsUnchanged(output.Expr, row) {
			continue
		}
		mustBeKnown := f.fillsKey(output) || f.rules.IsSequence(output.Column)
		if mustBeKnown || slices.ContainsFunc(output.Reads, mayHaveChanged) {
			return true, fmt.Errorf("%s: the column %s %s; %s",
				f.options.Pos, f.columnName(output.Column), leftOut, f.incompleteRowHint())
		}
	}
	event.Unchanged, err = f.query.ProjectAroundUnchanged(row, event.Values)
	return true, err
}

// emit passes an event on, unless the table's merge rules discard events of its kind.
func (f *Feed) emit(event *value.Event) error {
	admitted, err := f.rules.Admit(event)
	if admitted {
		err = f.options.Emit(event)
	}
	if err == nil || (f.options.DropsNulls && errors.Is(err, partialupdate.ErrNull)) {
		return nil
	}
	return &RefusalError{Table: f.options.Table.Name, Err: err}
}

// RefusalError says why a table cannot take an event.
type RefusalError struct {
	Table string
	Err   error
}

func (e *RefusalError) Error() string { return "table " + e.Table + ": " + e.Err.Error() }

func (e *RefusalError) Unwrap() error { return e.Err }
