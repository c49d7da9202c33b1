package current

import (
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/exec/flow"
	"merger/internal/paimon"
	"merger/internal/value"
)

// The result of a stateful query, such as a join, changes in each commit. This file turns those changes into events:
// rows on their way to the table.

// resultEvents puts the rows of a query's result into the columns of the table.
type resultEvents struct {
	table   *catalog.Table
	columns []int
	router  *paimon.Router
	event   value.Event
}

func newResultEvents(table *catalog.Table, query *Query) resultEvents {
	e := resultEvents{table: table, columns: query.Columns, router: table.NewRouter()}
	e.event.Values = make([]value.Value, len(table.Schema.Fields))
	for _, column := range slices.Sorted(slices.Values(query.Columns)) {
		e.event.Given = append(e.event.Given, int32(column))
	}
	return e
}

// insertOf returns the insert of a row, which is valid until the next call.
func (e *resultEvents) insertOf(resultRow []value.Value) *value.Event {
	e.event.Kind = value.Insert
	for i, column := range e.columns {
		e.event.Values[column] = resultRow[i]
	}
	return &e.event
}

// admitting leaves out the result rows that the table cannot take, and reports them as failures.
type admitting struct {
	resultEvents
	flow.Receiver
	stage    *Stage
	query    *Query
	admitted flow.Change
}

func (q *queryRun) admitting(query *Query, next flow.Receiver) flow.Receiver {
	events := newResultEvents(q.stage.Copies.table, query)
	return &admitting{resultEvents: events, Receiver: next, stage: q.stage, query: query}
}

func (a *admitting) Receive(change *flow.Change) (err error) {
	a.admitted.ID = change.ID
	a.admitted.Old, err = a.admit(change.ID, change.Old, true)
	if err != nil {
		return err
	}
	a.admitted.New, err = a.admit(change.ID, change.New, false)
	if err != nil || (a.admitted.Old == nil && a.admitted.New == nil) {
		return err
	}
	return a.Receiver.Receive(&a.admitted)
}

// admit returns a row if the table takes it, and otherwise nil.
func (a *admitting) admit(id []byte, resultRow []value.Value, isOld bool) ([]value.Value, error) {
	if resultRow == nil {
		return nil, nil
	}
	event := a.insertOf(resultRow)
	isAdmitted, err := a.table.Rules.Admit(event)
	if isAdmitted && len(a.table.Schema.PartitionKeys) > 0 {
		a.router.Route(event.Values)
		err = a.router.CheckPartition()
	}
	switch {
	case err == nil && isAdmitted:
		return resultRow, nil
	case err == nil, a.query.DropsNulls && errors.Is(err, partialupdate.ErrNull):
		return nil, nil
	}
	failure := a.query.resultFailure(a.table, id, resultRow, err)
	failure.IsWithdrawn = isOld
	return nil, a.stage.setAside(failure)
}

// plainResult gives the table an insert for each new result row, and a delete for each key that loses its row. It is
// for a query that never retracts, or whose rows are exactly the table's.
type plainResult struct {
	resultEvents
	run   *queryRun
	query *Query
	// deletes go before all inserts, since another result row may take over the key.
	inserts, deletes *lsm.SorterWriter
	encodedKey       []byte
}

func (q *queryRun) newPlainResult(query *Query, origin value.Origin) *plainResult {
	table := q.stage.Copies.table
	r := &plainResult{resultEvents: newResultEvents(table, query), run: q, query: query}
	r.event.Origin = origin
	r.inserts = q.run.Output.NewWriter()
	if query.Key != nil {
		r.deletes = q.removals.NewWriter()
	}
	return r
}

func (r *plainResult) Receive(change *flow.Change) error {
	differs := func(column int) bool { return change.Old[column] != change.New[column] }
	// Without a key there are no deletes. There is an old row then only if a rank has forgotten it, and it must stay.
	if r.deletes != nil && change.Old != nil && (change.New == nil || slices.ContainsFunc(r.query.Key, differs)) {
		event := r.insertOf(change.Old)
		event.Kind = value.Delete
		if err := r.add(r.deletes, event); err != nil {
			return err
		}
	}
	if change.New == nil {
		return nil
	}
	event := r.insertOf(change.New)
	stage := r.run.stage
	if stage.SetsRowsAside && r.query.Key == nil {
		// Several goroutines give the rows, so a count would not identify a row in the next run of the stage.
		event.Origin.Offset = int64(xxhash.Sum64(change.ID) >> 1)
		if cause := stage.refused[event.Origin]; cause != nil {
			return stage.setAside(r.query.resultFailure(r.table, change.ID, change.New, cause))
		}
	}
	if r.query.Key == nil {
		// The table's rowkind.field may give the event another kind.
		if _, err := r.table.Rules.Admit(event); err != nil {
			return err
		}
	}
	return r.add(r.inserts, event)
}

func (r *plainResult) add(to *lsm.SorterWriter, event *value.Event) error {
	if r.table.Rules.NeedsTime() {
		event.Millis = r.run.millis.Load()
	}
	r.encodedKey = value.AppendKey(r.encodedKey[:0], r.table.Schema.Fields, r.table.EventKey, event.Values)
	return to.Add(r.router.Route(event.Values), r.encodedKey, event)
}

func (r *plainResult) Flush() error {
	if r.deletes != nil {
		if err := r.deletes.Flush(); err != nil {
			return err
		}
	}
	return r.inserts.Flush()
}
