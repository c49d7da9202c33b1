package runtime

import (
	"errors"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/exec/current"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// A record is a Kafka record or a line of a file. The source's format decodes it into changes (inserts, updates and
// deletes), and the job's SELECTs turn those into events: rows bound for a table. A record that fails on the way is
// bad.

// Rereader turns single records of a source into the events of one table, exactly as a running job does. It serves
// the commands that read records again. One goroutine may use it at a time.
type Rereader struct {
	converter *converter
	route     *route
	// encoder is nil unless the table may keep a copy of the source's current rows.
	encoder *current.Encoder
	// changes counts the decoded changes of the current record.
	changes int
}

// RereadHooks receive what a Rereader finds. Their arguments are valid only during the call.
type RereadHooks struct {
	// Event receives each event. If the record then turns out to be bad, the caller must drop the record's events.
	Event func(*value.Event)
	// Change may be nil. Otherwise it receives each decoded change, and calls apply to turn the change into events.
	// An error from apply makes the record a bad one, whether or not Change returns the error.
	Change func(change *decode.Change, apply func(*decode.Change) error) error
	// IgnoresNewFields turns schema evolution off.
	IgnoresNewFields bool

	// Copies may be nil. Otherwise a change for one of the table's copies of its sources' current rows gives no events.
	// It goes to Copied instead, as an input for a current.Stage, and must also be dropped if its record is bad.
	Copies *current.Copies
	Copied func(input value.BucketID, key []byte, change *value.Event)
}

// BadRecord says why a record gave no events. At the stage deadletter.Ignored it did give events, but the format
// skipped a part of it that could not be parsed.
type BadRecord struct {
	Stage deadletter.Stage
	Err   error
}

// NewRereader returns a reader for the SELECTs from one source into one table. All readers of the source must share one
// history, from its RereadHistory.
func NewRereader(from *config.Source, history *connector.History, into *catalog.Table, hooks RereadHooks) *Rereader {
	r := &Rereader{}
	emit := func(event *value.Event) error {
		if _, err := r.route.bucketOf(event); err != nil {
			return err
		}
		hooks.Event(event)
		return nil
	}
	r.converter = newConverter(from, []*catalog.Table{into}, func(*feed) func(*value.Event) error { return emit })
	r.converter.history = history
	r.converter.setsAside = true
	r.converter.starts = []streamStart{{}}
	r.route = r.converter.routes[0]
	if hooks.Copies != nil {
		r.encoder = hooks.Copies.NewEncoder(from.Name, hooks.Copied)
		r.route.encoder = r.encoder
	}

	onChange := r.converter.apply
	if hooks.Change != nil {
		apply := r.apply
		onChange = func(change *decode.Change) error {
			r.converter.changes = r.changes // The hook may have passed over earlier changes.
			err := hooks.Change(change, apply)
			r.changes++
			if errors.Is(err, r.route.err) && canSetAside(err) {
				return nil // r.route.err keeps the error. If returned, it would count as an error of decoding.
			}
			return err
		}
	}
	r.converter.decodeWith(onChange, decode.Hooks{Evolves: from.Evolves && !hooks.IgnoresNewFields})
	return r
}

func (r *Rereader) apply(change *decode.Change) error {
	if err := r.converter.apply(change); err != nil {
		return err
	}
	return r.route.err
}

// ChangeIndex returns the number of the change that RereadHooks.Change has been given, within its record.
func (r *Rereader) ChangeIndex() int { return r.changes }

// BypassCopy says whether the following changes give their events directly, as if the table kept no copy. Their
// messages' old rows are then believed.
func (r *Rereader) BypassCopy(bypasses bool) {
	r.route.encoder = r.encoder
	if bypasses {
		r.route.encoder = nil
	}
}

// TakeTruncates returns the truncates for which no copy is responsible, of the records that have been read since the
// last call.
func (r *Rereader) TakeTruncates() []Truncate {
	taken := r.route.truncates
	r.route.truncates = nil
	return taken
}

// Read passes a record's events to the hooks, with streamNumber in their Origin. A non-nil error would stop even a job
// that is set to go on after bad records: it is a decode.Fatal or a decode.Outgrown. The record is then reported as bad
// too.
func (r *Rereader) Read(stream source.Stream, record *source.Record, streamNumber int) (*BadRecord, error) {
	r.changes = 0
	r.converter.stream = stream
	r.converter.origin.Stream = streamNumber
	isBad, err := r.converter.convert(record)
	if !isBad {
		return nil, err
	}
	return &BadRecord{r.route.stage, r.route.err}, err
}

// Peek looks for a record's bucket key (the columns whose hash picks a row's bucket) without decoding the record. For
// each SELECT whose bucket key it finds, it calls matches with a row of the table in which only the bucket key is set,
// and with the indexes of those columns. Possible is false if the record is sure to have no matching key, and likely is
// true if matches has accepted a key.
func (r *Rereader) Peek(
	record *source.Record, matches func(row []value.Value, columns []int) bool,
) (possible, likely bool) {
	for _, f := range r.converter.feeds {
		f.peeker.look(record)
		matched := f.peeker.isKnown && matches(f.peeker.row, f.peeker.columns)
		possible = possible || matched || !f.peeker.isKnown
		likely = likely || matched
	}
	return possible, likely
}
