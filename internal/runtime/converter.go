package runtime

import (
	"errors"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// A record is a Kafka record or a line of a file, and a stream is a Kafka partition or a file. The source's format
// decodes a record into changes (inserts, updates and deletes). The job's SELECTs turn changes into events: rows bound
// for a table. A record is bad for a table if decoding fails, or if a SELECT into that table fails.

// converter turns single records of one source into the events of some tables, and finds out for which of those tables
// a record is bad. It serves one goroutine at a time.
type converter struct {
	plan *config.Source
	// history must be set before decodeWith is called.
	history *connector.History
	reader  *connector.TrackedReader
	// routes has one route for each table.
	routes []*route
	// feeds has one feed for each SELECT from the source into one of the tables, in the order of the script.
	feeds      []*feed
	dispatcher *dispatcher
	// scanning lists the routes whose tables have a stateful query, such as a join, that reads the source.
	scanning []*route
	// setsAside is set if the job goes on after a bad record. Only the tables for which the record is bad then skip it.
	// If setsAside is not set, a bad record stops the job.
	setsAside bool
	// onTruncate, if set, is called after a truncate has been added to a route.
	onTruncate func(*route)

	// stream is the stream of the current record.
	stream source.Stream
	// starts says where the table of each route began to read that stream.
	starts []streamStart
	record *source.Record
	origin value.Origin
	// entered lists the routes that the current record has reached.
	entered []*route
	// ignored is the first error in the current record that the format has tolerated, as under 'ignore-parse-errors',
	// by skipping what it could not parse.
	ignored error
	// decoded is set once the current record has given a change.
	decoded bool
	// changes counts the changes of the current record that have been applied.
	changes int
	// keyless is the current change without its key.
	keyless decode.Change
}

// route gathers what a converter has for one table.
type route struct {
	*Collector
	// index is the route's place in converter.routes.
	index int
	// ignoresKey is set if the table has a row for each version of a source row.
	ignoresKey bool
	// encoder is nil unless the table may keep a copy of the source, or has a stateful query that reads it.
	encoder *current.Encoder
	// isOffered is set once the current change has been offered to the encoder.
	isOffered bool
	// isTaken is set if the encoder has taken that change, which the feeds must then skip.
	isTaken bool
	// truncates holds the truncates of a mirror, which is a source whose key is the table's key.
	truncates []Truncate
	// isEntered is set while the route is listed in converter.entered.
	isEntered bool
	// eventsBefore is the number of events that the route had before the current record.
	eventsBefore int
	// err says why the current record is bad for the table, or is nil.
	err error
	// stage says where err arose.
	stage deadletter.Stage
}

// bucketOf returns the bucket of an event. It fails if the store cannot hold the folder of the event's table partition,
// as when the name is too long.
func (r *route) bucketOf(event *value.Event) (value.BucketID, error) {
	bucket := r.router.Route(event.Values)
	return bucket, r.router.CheckPartition()
}

// feed is one SELECT from the source into a table.
type feed struct {
	*exec.Feed
	plan *config.Feed
	// index is the feed's place in converter.feeds.
	index  int
	route  *route
	peeker *peeker
}

// newConverter returns a converter without a reader. For each feed, emitter returns the function that takes its events.
func newConverter(
	plan *config.Source, tables []*catalog.Table, emitter func(*feed) func(*value.Event) error,
) *converter {
	c := &converter{plan: plan, setsAside: plan.DeadLetters}
	routes := map[string]*route{}
	for i, table := range tables {
		r := &route{Collector: NewCollector(table), index: i, ignoresKey: plan.KeysEachVersion(table)}
		routes[table.Location()] = r
		c.routes = append(c.routes, r)
		if plan.IsScannedFor(table) {
			c.scanning = append(c.scanning, r)
		}
	}
	for _, planned := range plan.Feeds {
		r := routes[planned.Table.Location()]
		if r == nil {
			continue
		}
		f := &feed{plan: planned, index: len(c.feeds), route: r, peeker: newPeeker(planned, plan.Connector, r.router)}
		options := feedOptions(plan, planned)
		options.SourceName = plan.Name
		options.Stream = &c.stream
		options.Emit = emitter(f)
		f.Feed = exec.NewFeed(options)
		c.feeds = append(c.feeds, f)
	}
	c.dispatcher = newDispatcher(plan, c.feeds)
	return c
}

// decodeWith gives the converter a reader that passes each change to onChange, which should call apply.
func (c *converter) decodeWith(onChange func(*decode.Change) error, hooks decode.Hooks) {
	hooks.Ignored = func(err error) {
		if c.ignored == nil {
			c.ignored = err
		}
	}
	if hooks.Control == nil {
		hooks.Control = func() {}
	}
	c.reader = c.history.NewReader(onChange, hooks)
}

// convert adds the events of a record to the routes. IsBad reports whether any of the entered routes has an error. Such
// a route has no event of the record, unless the format has only skipped a part of the record. If convert itself
// returns an error, the job must stop, and no route has an event of the record.
func (c *converter) convert(record *source.Record) (isBad bool, err error) {
	for _, r := range c.entered {
		r.isEntered = false
		r.err = nil
	}
	c.entered = c.entered[:0]
	c.record = record
	c.origin.Offset = record.Offset
	c.ignored = nil
	c.decoded = false
	c.changes = 0

	err = c.reader.Read(&c.stream, record)
	if err != nil || c.ignored != nil {
		// What cannot be decoded might have been meant for any table.
		for _, r := range c.routes {
			c.enter(r)
		}
	}
	for _, r := range c.entered {
		if err != nil || r.err != nil || c.ignored != nil {
			c.reject(r, err)
			isBad = true
		}
	}
	if !c.mustStop(err) {
		return isBad, nil
	}
	return isBad, err
}

func (c *converter) enter(r *route) {
	if !r.isEntered {
		r.isEntered = true
		r.eventsBefore = r.batch.Len()
		c.entered = append(c.entered, r)
	}
}

// reject notes why the current record is bad for a route. ReadErr is the reader's error, which may be nil.
func (c *converter) reject(r *route, readErr error) {
	switch {
	case readErr != nil:
		r.err = readErr
		r.stage = deadletter.Decode
	case r.err != nil:
		r.stage = deadletter.Query
	case c.decoded:
		r.err = c.ignored
		r.stage = deadletter.Ignored
	default:
		r.err = c.ignored
		r.stage = deadletter.Decode
	}
	if r.stage != deadletter.Ignored {
		r.batch.Truncate(r.eventsBefore)
		r.withdrawTruncates(c.stream, c.origin.Offset)
	}
}

// apply sends a change through the feeds that may want it. It returns only an error that stops the job.
func (c *converter) apply(change *decode.Change) error {
	c.decoded = true
	c.changes++
	feeds := c.dispatcher.feedsFor(change)
	for _, f := range feeds {
		f.route.isOffered = false
	}
	for _, r := range c.scanning {
		if r.err != nil || r.encoder == nil || c.origin.Offset < c.starts[r.index].offset {
			continue
		}
		c.enter(r)
		r.err = c.offer(r, change)
		if c.mustStop(r.err) {
			return r.err
		}
	}
	// All retractions (the events that take an old row back) go first, so that one feed's retraction cannot undo the
	// row that another feed has added.
	for _, f := range feeds {
		r := f.route
		if r.err != nil || c.origin.Offset < c.starts[r.index].offset {
			f.Reset()
			continue
		}
		c.enter(r)
		r.err = c.retract(f, change)
		if c.mustStop(r.err) {
			return r.err
		}
	}
	for _, f := range feeds {
		r := f.route
		if r.err != nil {
			continue
		}
		r.err = f.Add()
		if c.mustStop(r.err) {
			return r.err
		}
	}
	return nil
}

// retract is a feed's first step for a change. If the table keeps a copy of the source, the change goes there instead.
func (c *converter) retract(f *feed, change *decode.Change) (err error) {
	r := f.route
	// A copy belongs to the whole table, so it cannot take a record that some buckets have read and others have not.
	bypassesCopy := r.encoder != nil && !c.starts[r.index].ranges.allTake(c.origin.Offset)
	switch {
	case change.Key != nil && (r.ignoresKey || bypassesCopy):
		c.keyless = *change
		c.keyless.Key = nil
		change = &c.keyless
	case r.encoder != nil && !bypassesCopy:
		if !r.isOffered {
			err = c.offer(r, change)
		}
		if r.isTaken {
			f.Reset()
			return err
		}
	}
	if change.Truncates {
		return c.truncate(f, change)
	}
	return f.Retract(change, c.origin, c.record.Millis)
}

// offer gives a change to the route's encoder.
func (c *converter) offer(r *route, change *decode.Change) (err error) {
	r.isOffered = true
	r.isTaken, err = r.encoder.Add(change, c.record, c.origin, c.changes-1)
	return err
}

func (c *converter) mustStop(err error) bool {
	return err != nil && (!c.setsAside || !canSetAside(err))
}

// canSetAside reports whether an error concerns only its own record, so that skipping the record would help.
func canSetAside(err error) bool {
	return !errors.As(err, new(decode.Fatal)) && !errors.As(err, new(*decode.Outgrown))
}
