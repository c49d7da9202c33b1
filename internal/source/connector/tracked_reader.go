package connector

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/source/dblog"
	"merger/internal/value"
)

// positionKey is the key of the metadata that gives a change's position in the database's log.
const positionKey = formatPrefix + "source.position"

var errTooManyFailovers = decode.Fatal{Err: fmt.Errorf("the database's log position has gone back for a newer change "+
	"more than %d times, so the topic seems to mix the logs of several servers; give each server a topic of its own, "+
	"or order the changes by a column in place of '%s'", dblog.EpochMax, positionKey)}

// TrackedReader is a Reader that takes the earlier records of each stream (a Kafka partition or a file) into account.
// It gives each change its Version, its Transaction and its corrected log position, and it fails with a decode.Fatal if
// a column has vanished from the messages. It serves one goroutine.
type TrackedReader struct {
	*Reader
	// history is nil if the source's format needs none.
	history *History
	emit    func(*decode.Change) error
	// lister is the Reader's decoder of values, or nil if that lists no columns.
	lister decode.Lister
	// positionColumns holds the indexes of the columns that read the metadata positionKey.
	positionColumns []int

	stream source.Stream
	// current is the history of that stream. It is nil between batches.
	current *streamHistory
	record  *source.Record
	// hasIgnored is set if the format has tolerated an error in the current record.
	hasIgnored bool
}

// NewReader returns a reader that calls emit with each change. A change is valid only until emit returns.
func (h *History) NewReader(emit func(*decode.Change) error, hooks decode.Hooks) *TrackedReader {
	c := h.connector
	if !c.needsHistory() {
		return &TrackedReader{Reader: c.NewReader(emit, hooks)}
	}
	r := &TrackedReader{history: h, emit: emit}
	ignored := hooks.Ignored
	hooks.Ignored = func(err error) {
		r.hasIgnored = true
		ignored(err)
	}
	r.Reader = c.NewReader(r.track, hooks)
	r.lister, _ = r.valueDecoder.(decode.Lister)
	for i, key := range c.metadataKeys {
		if key == positionKey {
			r.positionColumns = append(r.positionColumns, c.Width+i)
		}
	}
	return r
}

// Read is Reader.Read. A stream's records must be given in their order.
func (r *TrackedReader) Read(stream *source.Stream, record *source.Record) error {
	if r.history == nil {
		return r.Reader.Read(stream, record)
	}
	if r.history.damage != nil {
		return decode.Fatal{Err: r.history.damage}
	}
	if r.current == nil || r.stream != *stream {
		r.beginBatch(*stream)
	}
	r.record = record
	if r.lister == nil {
		return r.Reader.Read(stream, record)
	}
	r.hasIgnored = false
	r.lister.TakeListing() // A record that fails early must not be judged by the previous record's listing.
	err := r.Reader.Read(stream, record)
	if (err == nil && !r.hasIgnored) || errors.As(err, new(decode.Fatal)) {
		return err
	}
	return cmp.Or(r.checkFailedRecord(), err)
}

func (r *TrackedReader) beginBatch(stream source.Stream) {
	r.stream = stream
	r.current = r.history.stream(stream)
	r.current.log.BeginBatch()
}

// EndBatch adds to the position after a batch of records what the table must remember of them.
func (r *TrackedReader) EndBatch(end *source.Position) {
	if r.history == nil {
		return
	}
	if r.current == nil || r.stream != end.Stream {
		r.beginBatch(end.Stream)
	}
	end.Log = r.current.log.EndBatch()
	end.FurthestLog = dblog.Point{}
	end.Columns = r.current.columns.stored()
	r.current = nil
}

// track completes a change, and emits it.
func (r *TrackedReader) track(c *decode.Change) error {
	c.Version = value.Version{Millis: r.record.Millis}
	var exact value.Version
	if c.Log != nil {
		var err error
		exact, err = r.place(c)
		if err != nil {
			return err
		}
	}
	if c.Listing != nil && !c.Truncates && !r.history.isRereading {
		if err := r.current.columns.check(c.Table, c.Listing, exact); err != nil {
			return err
		}
	}
	return r.emit(c)
}

// place gives a change its log position. It returns the change's version by its own message alone: neither raised to a
// snapshot's position, nor with the record's timestamp.
func (r *TrackedReader) place(c *decode.Change) (value.Version, error) {
	c.SnapshotMillis = r.snapshotMillis(c.Log)
	position, exact, ok := r.current.log.Position(c.Log, r.record.Offset)
	if !ok && r.positionColumns != nil {
		return value.Version{}, errTooManyFailovers
	}
	c.Transaction = c.Log.Transaction
	c.Version.Millis = cmp.Or(c.Log.Millis, r.record.Millis)
	// A row without a position of its own has borrowed its stream's, which does not compare with other streams'.
	if exact != 0 {
		c.Version.Position = position
		c.Version.Step = c.Log.Step
	}
	for _, column := range r.positionColumns {
		if c.Row != nil {
			c.Row[column] = value.Int(position)
		}
		if c.Before != nil {
			c.Before[column] = value.Int(position)
		}
	}
	return value.Version{Position: exact, Step: c.Version.Step, Millis: c.Log.Millis}, nil
}

// snapshotMillis returns decode.Change.SnapshotMillis for the stream's next change.
func (r *TrackedReader) snapshotMillis(entry *dblog.Entry) int64 {
	switch {
	case !entry.IsSnapshot:
		return 0
	case entry.IsIncremental, r.current.log.Memory().Furthest.Position != 0:
		return math.MaxInt64
	}
	return entry.Millis
}

// checkFailedRecord returns an error if a column has vanished from a record that gave no change. That may be why it has
// failed, as when the column is the key's. And under schema evolution, its new name must not become another column.
func (r *TrackedReader) checkFailedRecord() error {
	listing, entry := r.lister.TakeListing()
	if listing == nil || r.history.isRereading {
		return nil
	}
	c := decode.Change{Log: entry}
	if r.ReadsSeveralTables {
		c.Table = r.tableName()
	}
	var version value.Version
	if entry != nil {
		var err error
		version, err = r.place(&c)
		if err != nil {
			return err
		}
	}
	return r.current.columns.check(c.Table, listing, version)
}
