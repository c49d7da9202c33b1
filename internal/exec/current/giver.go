package current

import (
	"errors"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A feed is one SELECT from a source into a table. It turns the source's rows into events: rows on their way to the
// table. An add is an event for a new row, and a retraction takes an add back. A revocable row is a stored row of the
// source that holds the adds that it has given.

// cause is the change, or the truncate, that takes a source's key from one row to the next.
type cause struct {
	arrival value.Arrival
	// millis is the timestamp of the record.
	millis int64
	// version is that of the change in the database.
	version value.Version
	// shard is the database table of the key's rows.
	shard value.Shard
	// forgets is set if the next row is no later version of the previous one, so that their sequence fields do not
	// compare. That holds after a truncate, and for a row that has come from another key.
	forgets bool
	// change holds the cells of the change, in the given layout. Both are nil for a truncate.
	change *value.Event
	layout *layout
	// evaluator computes rows of that layout. It is set if believes is.
	evaluator *evaluator
	// believes is set if the copy has never seen the key, although the table may have. The message's own old row is
	// then retracted.
	believes bool
	// isReread is set besides if the change is a row of a snapshot, and the table has read that row before.
	isReread bool
}

func (c *cause) believesOldRow() bool { return c.believes && c.change.Kind != value.Insert }

// deletesFromMirror reports whether the change is a delete that the table takes as it would without a copy.
func (c *cause) deletesFromMirror() bool {
	return c.change != nil && c.change.Kind == value.Delete && c.layout.isMirrored() && !c.believes
}

// giver turns each step from one row of a source's key to the next into events for the table, and keeps the table's
// inputs up to date. It serves one goroutine.
type giver struct {
	table  *catalog.Table
	source *Source
	router *paimon.Router
	output *lsm.SorterWriter
	// sortsByArrival is set if output is sorted by the order of arrival, and not yet by the table's key.
	sortsByArrival bool
	inputs         *inputsWriter

	// feeds is nil until a row is met that is not revocable.
	feeds []*exec.Feed
	// isForgetting is set while the feeds compute the retractions of forget.
	isForgetting bool
	// moves holds, by layout number, what sourceRow needs.
	moves map[int][]cellMove
	// mirrorKeys holds, by layout number, the results of mirrorKey.
	mirrorKeys map[int]*decode.SourceKey

	// cause is that of the current step.
	cause cause
	// These are reused for each step.
	believed       row
	event          value.Event
	key            []byte
	newRow, oldRow []value.Value
}

// noRow is the absence of a row. It is never changed.
var noRow row

// newGiver returns a giver that adds events to one sorter, and the changes of the inputs to another.
func newGiver(table *catalog.Table, events, inputs *lsm.Sorter) *giver {
	return &giver{
		table:  table,
		router: table.NewRouter(),
		output: events.NewWriter(),
		inputs: newInputsWriter(table, inputs),
		event:  value.Event{Values: make([]value.Value, len(table.Schema.Fields))},
	}
}

// use makes the giver follow one version of the job's plan.
func (g *giver) use(source *Source) {
	g.source = source
	g.feeds = nil
	g.moves = map[int][]cellMove{}
	g.mirrorKeys = map[int]*decode.SourceKey{}
	g.newRow = make([]value.Value, len(source.Fields))
	g.oldRow = make([]value.Value, len(source.Fields))
}

// transition gives the table the events of one step. If the table refuses one, it gives none, and returns a badChange.
func (g *giver) transition(from, to *row, caused cause) error {
	g.cause = caused
	if from.awaits != "" {
		from = &noRow
	}
	if to.awaits != "" {
		to = &noRow
	}
	if err := g.propose(from, to); err != nil {
		g.output.Withdraw()
		return badChange{err}
	}
	if err := g.inputs.replace(from, to); err != nil {
		return err
	}
	return g.output.Accept()
}

// propose begins with all retractions, since one feed's retraction could otherwise undo another feed's add.
func (g *giver) propose(from, to *row) error {
	if from.isRevocable() {
		for feed := range from.layout.feeds {
			if err := g.retract(from, to, feed); err != nil {
				return err
			}
		}
	}
	needsFeeds := func(r *row) bool { return r.isLive() && !r.isRevocable() }
	var err error
	switch {
	case g.cause.believes && g.cause.layout.feeds != nil:
		err = g.believe(to)
	case g.cause.believesOldRow(), needsFeeds(from), needsFeeds(to):
		err = g.runFeeds(from, to, needsFeeds(to))
	case g.cause.deletesFromMirror() && !from.isLive() && !to.isLive():
		// The table must learn the delete's sequence, to reject the older changes that may follow.
		err = g.runFeeds(from, to, false)
	}
	if err != nil || !to.isRevocable() {
		return err
	}
	kind := value.Insert
	if from.isLive() {
		kind = value.UpdateAfter
	}
	for i := range to.layout.feeds {
		if to.layout.feeds[i].gives(to.cells) {
			g.emit(g.eventOf(to, i, kind))
		}
	}
	return nil
}

// retract proposes the retraction of the add, if any, that one feed has computed from a revocable row.
func (g *giver) retract(from, to *row, feed int) error {
	if !from.layout.feeds[feed].gives(from.cells) {
		return nil
	}
	return g.emitRetraction(g.eventOf(from, feed, value.Delete), from, to, feed)
}

func (g *giver) emitRetraction(event *value.Event, from, to *row, feed int) error {
	if to.isLive() {
		event.Kind = value.UpdateBefore
	}
	event.Paired = to.isRevocable() && haveSameKey(from, to, feed) && to.layout.feeds[feed].gives(to.cells)
	admitted, err := g.table.Rules.Admit(event)
	if admitted {
		g.emit(event)
	}
	return err
}

// haveSameKey reports whether one feed computes the same key of the table from two revocable rows.
func haveSameKey(a, b *row, feed int) bool {
	if feed >= len(b.layout.feeds) {
		return false
	}
	otherCells := b.layout.feeds[feed].keyCells
	for i, cell := range a.layout.feeds[feed].keyCells {
		if a.cells[cell] != b.cells[otherCells[i]] {
			return false
		}
	}
	return true
}

// eventOf returns the add that a feed has computed from a revocable row, or its retraction.
func (g *giver) eventOf(of *row, feed int, kind value.Kind) *value.Event {
	stored := &of.layout.feeds[feed]
	event := &g.event
	stored.all.fill(event, of.cells)
	event.Kind = kind
	event.Paired = false
	event.KeyOnly = false
	event.Sparse = stored.IsSparse
	event.Origin = g.cause.arrival.Origin
	event.Lineage.Role = stored.Role
	event.Lineage.Generation = of.arrival.Generation
	event.Lineage.AddOrigin = of.arrival.Origin
	event.Lineage.Index = of.arrival.Index
	event.Lineage.IsReread = g.cause.isReread && of == &g.believed
	if g.table.Rules.NeedsTime() {
		event.Millis = g.cause.millis
	}
	return event
}

func (g *giver) emit(event *value.Event) {
	if g.sortsByArrival {
		g.key = appendArrival(g.key[:0], g.cause.arrival)
		g.output.Propose(arrivalInput, g.key, event)
		return
	}
	g.proposeByKey(g.output, event)
}

func (g *giver) proposeByKey(to *lsm.SorterWriter, event *value.Event) {
	g.key = value.AppendKey(g.key[:0], g.table.Schema.Fields, g.table.EventKey, event.Values)
	to.Propose(g.router.Route(event.Values), g.key, event)
}

// sortByKey passes on the events that have been sorted by arrival.
func (g *giver) sortByKey(byArrival *lsm.Buffer, to *lsm.Sorter) error {
	output := to.NewWriter()
	events := byArrival.Sorted(arrivalInput, len(g.table.Schema.Fields))
	for events.NextKey() != nil {
		for event := events.Next(); event != nil; event = events.Next() {
			g.proposeByKey(output, event)
		}
		if err := output.Accept(); err != nil {
			return err
		}
	}
	return errors.Join(events.Err(), output.Flush())
}
