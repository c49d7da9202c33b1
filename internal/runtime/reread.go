package runtime

import (
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// Rereader turns single records of a source into the events of one table, exactly as a running job does. It serves
// the commands that read records again. One goroutine may use it at a time.
type Rereader struct {
	worker *worker
}

// RereadHooks receive what a Rereader finds. Their arguments are valid only during the call.
type RereadHooks struct {
	// Event receives each event. If the record then turns out to be bad, the caller must drop the record's events.
	Event func(*value.Event)
	// Change may be nil. Otherwise it receives each decoded change, and calls apply to turn the change into events.
	// An error from apply makes the record a bad one, whether or not Change returns the error.
	Change func(change *decode.Change, apply func(*decode.Change) error) error
}

// BadRecord says why a record gave no events. At the stage deadletter.Ignored it did give events, but the format
// passed over a part of it.
type BadRecord struct {
	Stage deadletter.Stage
	Err   error
}

// NewRereader returns a reader for the SELECTs from one source into one table.
func NewRereader(from *config.Source, into *catalog.Table, hooks RereadHooks) *Rereader {
	w := (&Job{}).newWorker(&input{plan: from}, []*catalog.Table{into})
	w.setsAside = true
	w.lanes[0].intercept = func(e *value.Event) bool {
		hooks.Event(e)
		return true
	}
	if hooks.Change != nil {
		apply := func(c *decode.Change) error {
			if err := w.emit(c); err != nil {
				return err
			}
			return w.lanes[0].fault
		}
		emit := func(c *decode.Change) error {
			if err := hooks.Change(c, apply); err != w.lanes[0].fault { //nolint:errorlint // It is the same value.
				return err
			}
			return nil
		}
		w.reader = from.NewReader(emit, decode.Hooks{Ignored: func(error) {}, Control: func() {}})
	}
	return &Rereader{w}
}

// Read passes a record's events to the hooks, with streamNumber in their Origin. A non-nil error is one that would stop a job even
// under dead letters: a decode.Fatal, or a decode.Outgrown. The record is then reported as bad too.
func (r *Rereader) Read(stream source.Stream, record *source.Record, streamNumber int) (*BadRecord, error) {
	w := r.worker
	w.stream = stream
	w.log = source.LogPoint{}
	w.origin.Stream = streamNumber
	isBad, err := w.read(record)
	if !isBad {
		return nil, err
	}
	return &BadRecord{w.lanes[0].stage, w.lanes[0].fault}, err
}

// Peek looks for a record's bucket key without decoding the record. For each SELECT it calls matches with a row of the
// table in which only the given columns are set. Possible is false if the record is sure to have no matching key, and
// likely is true if matches has accepted a key.
func (r *Rereader) Peek(record *source.Record, matches func(row []value.Value, columns []int) bool) (possible, likely bool) {
	for _, f := range r.worker.feeds {
		f.peeker.look(record)
		matched := f.peeker.known && matches(f.peeker.row, f.peeker.columns)
		possible = possible || matched || !f.peeker.known
		likely = likely || matched
	}
	return possible, likely
}

// Source returns the open connector of one of the job's sources.
func (j *Job) Source(plan *config.Source) source.Source { return j.input(plan).Source }
