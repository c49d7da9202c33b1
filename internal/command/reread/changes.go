package reread

import (
	"slices"
	"strings"

	"merger/internal/decode"
	"merger/internal/value"
)

// A change is an insert, an update or a delete of a source's row, and an event is a row on its way to a table. A reader
// reuses the memory of both, so this file makes what can outlive them.

// RowName returns a text that identifies a row among those of a change's source. KeyValues is the change's own key, or
// the other key of a change of the key.
func RowName(change *decode.Change, keyValues []value.Value) string {
	name := append([]byte(change.Table), 0)
	for i := range keyValues {
		name = value.AppendKey(name, change.Key.Fields, []int{i}, keyValues)
	}
	return string(name)
}

// CloneEvent returns a copy of an event that shares no memory with it.
func CloneEvent(event *value.Event) *value.Event {
	clone := *event
	clone.Values = value.CloneAll(event.Values)
	clone.Given = slices.Clone(event.Given)
	clone.Lineage = CloneLineage(event.Lineage)
	return &clone
}

// CloneLineage returns a copy of a lineage that shares no memory with it.
func CloneLineage(lineage value.Lineage) value.Lineage {
	lineage.OtherKey = strings.Clone(lineage.OtherKey)
	lineage.Mirror.Sequences = strings.Clone(lineage.Mirror.Sequences)
	return lineage
}
