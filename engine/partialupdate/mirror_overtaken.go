package partialupdate

import (
	"encoding/binary"

	"merger/internal/value"
)

// A mirror is a stream of changes to a database table whose key is this table's key. When partitions are added to its
// Kafka topic, a key's changes move to another partition, and can overtake the last changes in the former one. An
// overtaken change is ignored, except for the values that the newer changes have left out.

// noteInherited updates the inherited columns for an event that is about to become the source row's last change.
func (m *RowMerger) noteInherited(s *mirrorState, event *value.Event) {
	changesStream := s.isStored && s.place.Stream != event.Lineage.Mirror.Stream
	if !changesStream && s.inherited == "" {
		return
	}
	var inherited []byte
	for _, column := range event.Given {
		id := m.rules.fields[column].ID
		if event.Values[column] == value.Unchanged && (changesStream || s.inherits(id)) {
			inherited = binary.AppendUvarint(inherited, uint64(id))
		}
	}
	s.inherited = value.View(inherited)
}

func (s *mirrorState) inherits(fieldID int) bool {
	for rest := value.Bytes(s.inherited); len(rest) > 0; {
		id, length := binary.Uvarint(rest)
		if length <= 0 {
			break
		}
		if id == uint64(fieldID) {
			return true
		}
		rest = rest[length:]
	}
	return false
}

// fillFromOvertaken gives the row an overtaken event's values for the inherited columns. If the source leaves out the
// fields that have not changed, the event also fills the columns that are null.
func (m *RowMerger) fillFromOvertaken(s *mirrorState, event *value.Event) {
	if event.Kind.Retracts() || !s.flags.has(isShown) {
		return
	}
	for column, v := range event.Values {
		isLeftOut := v == value.Unchanged || (event.Sparse && !v.Given())
		isMissing := event.Sparse && !m.row.Values[column].Valid
		if !isLeftOut && (isMissing || s.inherits(m.rules.fields[column].ID)) {
			m.row.Values[column] = v.Stored()
		}
	}
}
