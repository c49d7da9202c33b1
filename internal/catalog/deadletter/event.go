package deadletter

import (
	"errors"

	"merger/internal/value"
	"merger/schema"
)

var errDamagedDetail = errors.New(
	"the dead letter's detail is damaged; DELETE the dead letter, and INSERT what it holds")

// Event is a stored copy of an event that could not be merged into the row of its key. An event is a row on its way to
// a table, computed from a source's record. The copy is kept in a dead letter, which holds a failed record for a later
// replay.
//
// Its fields are those of value.Event, with the values encoded in Cells.
type Event struct {
	Kind      value.Kind `json:"kind"`
	Sparse    bool       `json:"sparse,omitempty"`
	Paired    bool       `json:"paired,omitempty"`
	KeyOnly   bool       `json:"keyOnly,omitempty"`
	Unchanged bool       `json:"unchanged,omitempty"`
	Millis    int64      `json:"millis,omitempty"`
	Cells     []byte     `json:"cells"`
}

// CopyEvent returns a copy of an event that can be stored in a dead letter.
func CopyEvent(e *value.Event) Event {
	return Event{e.Kind, e.Sparse, e.Paired, e.KeyOnly, e.Unchanged, e.Millis, e.AppendCells(nil)}
}

// Restore is the inverse of CopyEvent. The caller passes the table's columns from when the event was copied, and its
// current columns. The two are matched by field id, and the result has the current columns.
func (e *Event) Restore(written, current schema.Fields) (*value.Event, error) {
	upgrade, widens := value.NewColumnMap(written, current)
	if e.Kind > value.Delete || !widens {
		return nil, errDamagedDetail
	}
	values := make([]value.Value, len(written))
	if ok := value.DecodeCells(e.Cells, values); !ok {
		return nil, errDamagedDetail
	}
	restored := &value.Event{
		Values: upgrade.Apply(make([]value.Value, len(current)), values),
		Kind:   e.Kind, Sparse: e.Sparse, Paired: e.Paired, KeyOnly: e.KeyOnly, Unchanged: e.Unchanged,
		Millis: e.Millis,
	}
	for i, v := range restored.Values {
		if v.Given() {
			restored.Given = append(restored.Given, int32(i))
		}
	}
	return restored, nil
}

// OfEvents returns the dead letter of a record whose events could not be merged into a table.
func OfEvents(id ID, table *schema.Table, events []Event, cause error) DeadLetter {
	return DeadLetter{
		ID: id, Stage: Merge, Reason: reason(cause),
		Value:  formatEvents(events, table.Fields),
		Detail: Detail{Events: events, SchemaID: table.ID},
	}
}

// formatEvents formats events as JSON for users to read, as in [{"kind":"+I","row":{"id":7}}].
func formatEvents(events []Event, columns schema.Fields) []byte {
	text := []byte{'['}
	for i := range events {
		e := &events[i]
		row := make([]value.Value, len(columns))
		// The caller has just copied the event, so it cannot be damaged.
		given, _ := value.ReadCells(e.Cells, row, []int32{})
		var fields schema.Fields
		var values []value.Value
		for _, column := range given {
			fields = append(fields, columns[column])
			values = append(values, row[column])
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, `{"kind":`...)
		text = value.AppendQuoted(text, e.Kind.String())
		text = append(text, `,"row":`...)
		text = value.AppendObject(text, fields, values)
		text = append(text, '}')
	}
	return append(text, ']')
}
