package current

import (
	"merger/internal/exec/flow"
	"merger/internal/value"
)

// A copy holds the current rows of one source. A stateful query, such as a join, reads the source through scans.

// The first byte of a source row's id says what the other bytes are.
const (
	// idOfKey is followed by the source's key.
	idOfKey = iota
	// idOfArrival is followed by the row's arrival.
	idOfArrival
	// idOfValues is followed by the row's values, and a number that tells equal rows apart.
	idOfValues
)

// scanner gives the scans of one source the net change of each key that a pass over the copy visits. It serves one
// goroutine. A nil scanner does nothing.
type scanner struct {
	source *Source
	scans  flow.Receiver
	// times covers the timestamps of the changes.
	times timeSpan

	// movesLayout is the layout that moves is for.
	movesLayout *layout
	moves       []cellMove
	// These are reused for each key.
	oldRow, newRow []value.Value
	change         flow.Change
}

// timeSpan is the earliest and the latest of some timestamps, in milliseconds since 1970. Both are 0 if there are none.
type timeSpan struct{ earliest, latest int64 }

// include adds a timestamp, unless it is missing.
func (t *timeSpan) include(millis int64) {
	if millis <= 0 {
		return
	}
	t.latest = max(t.latest, millis)
	if t.earliest == 0 || millis < t.earliest {
		t.earliest = millis
	}
}

func newScanner(source *Source, scans flow.Receiver) *scanner {
	if scans == nil {
		return nil
	}
	width := len(source.Fields)
	return &scanner{
		source: source,
		scans:  scans,
		oldRow: make([]value.Value, width),
		newRow: make([]value.Value, width),
	}
}

// begin notes the row that a key has before its changes.
func (s *scanner) begin(stored *row) {
	if s != nil {
		s.change.Old = s.sourceRow(s.oldRow, stored)
	}
}

// end gives the scans the step from the row of begin to the row that the key has now.
func (s *scanner) end(key []byte, current *row, millis int64) error {
	if s == nil {
		return nil
	}
	s.times.include(millis)
	s.change.New = s.sourceRow(s.newRow, current)
	s.change.ID = append(append(s.change.ID[:0], idOfKey), key...)
	if s.source.ReadsSeveralTables && s.source.DeclaredKey == nil {
		// The keys of different database tables have different columns, so one could be a prefix of another.
		s.change.ID = value.AppendSortable(s.change.ID[:1], &value.BytesType, value.Text(value.View(key)))
	}
	return s.scans.Receive(&s.change)
}

// sourceRow fills and returns a row of the source. It returns nil if the stored row is absent, or waits for values.
func (s *scanner) sourceRow(sourceRow []value.Value, stored *row) []value.Value {
	if !stored.isLive() || stored.awaits != "" {
		return nil
	}
	if stored.layout != s.movesLayout {
		s.movesLayout = stored.layout
		s.moves = stored.layout.movesInto(s.source)
	}
	clear(sourceRow)
	for _, move := range s.moves {
		sourceRow[move.column] = move.conversion.Apply(stored.cells[move.cell]).Stored()
	}
	return sourceRow
}
