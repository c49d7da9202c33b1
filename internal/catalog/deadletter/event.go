package deadletter

import (
	"errors"

	"merger/internal/value"
	"merger/schema"
)

var errEvent = errors.New("the letter's detail is damaged; DELETE the letter, and INSERT what it holds")

// Event is an event that could not be merged, exactly as it was.
type Event struct {
	Kind      value.Kind `json:"kind"`
	Sparse    bool       `json:"sparse,omitempty"`
	Paired    bool       `json:"paired,omitempty"`
	KeyOnly   bool       `json:"keyOnly,omitempty"`
	Unchanged bool       `json:"unchanged,omitempty"`
	Millis    int64      `json:"millis,omitempty"`
	Cells     []byte     `json:"cells"`
}

// Keep copies an event.
func Keep(e *value.Event) Event {
	return Event{e.Kind, e.Sparse, e.Paired, e.KeyOnly, e.Unchanged, e.Millis, e.AppendCells(nil)}
}

// Restore returns the event in today's columns. Those that it was written with are matched by id.
func (e *Event) Restore(written, columns schema.Fields) (*value.Event, error) {
	values := make([]value.Value, len(written))
	upgrade, widens := value.NewColumnMap(written, columns)
	if e.Kind > value.Delete || !widens || !value.DecodeCells(e.Cells, values) {
		return nil, errEvent
	}
	restored := &value.Event{
		Values: upgrade.Apply(make([]value.Value, len(columns)), values),
		Kind:   e.Kind, Sparse: e.Sparse, Paired: e.Paired, KeyOnly: e.KeyOnly, Unchanged: e.Unchanged, Millis: e.Millis,
	}
	for i, v := range restored.Values {
		if v.Given() {
			restored.Given = append(restored.Given, int32(i))
		}
	}
	return restored, nil
}

// OfEvents returns the letter of a record whose events could not be merged into a table.
func OfEvents(id ID, table *schema.Table, events []Event, cause error) Letter {
	var shown []byte
	for i := range events {
		e, _ := events[i].Restore(table.Fields, table.Fields) // They have just been kept.
		var fields schema.Fields
		var values []value.Value
		for _, column := range e.Given {
			fields = append(fields, table.Fields[column])
			values = append(values, e.Values[column])
		}
		shown = value.AppendQuoted(append(shown, `,{"kind":`...), e.Kind.String())
		shown = append(value.AppendObject(append(shown, `,"row":`...), fields, values), '}')
	}
	shown[0] = '['
	return Letter{ID: id, Stage: Merge, Reason: reason(cause), Value: append(shown, ']'), Detail: Detail{Events: events, SchemaID: table.ID}}
}
