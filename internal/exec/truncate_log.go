package exec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/engine/sourcerow"
	"merger/internal/source"
	"merger/internal/value"
)

// A truncate of a database table comes in one stream (a Kafka partition or a file). Older changes to that table may
// still arrive in other streams, also in later commits. So the position of each stream remembers the stream's last
// truncate of each database table, and events (rows on their way to a table) that precede a truncate are dropped.

// truncateLine is the format of a line of source.Position.Truncates: the id of the database table, and the position,
// step, time and offset of the truncate. The id is value.Mirror.Table, with the value.Shard in the 32 bits above it.
const truncateLine = "%x %d %d %d %d\n"

// TruncateLog holds the last truncates that a table has read. The zero TruncateLog is empty. Once it is filled,
// goroutines may share it.
type TruncateLog struct {
	// byTable is keyed by the id of the database table. A truncate without a shard concerns all shards.
	byTable map[uint64][]loggedTruncate
}

func loggedTableID(lineage *value.Lineage) uint64 {
	return uint64(lineage.Shard)<<32 | uint64(lineage.Mirror.Table)
}

type loggedTruncate struct {
	sourceName string
	stream     source.Stream
	place      sourcerow.Place
	offset     int64
	// origin is set for a truncate of the current commit. Any other truncate has arrived before the commit's events.
	origin *value.Origin
}

// AddStored adds the truncates that a stored position of a source remembers.
func (l *TruncateLog) AddStored(sourceName string, position *source.Position) error {
	for line := range strings.Lines(position.Truncates) {
		var table uint64
		var v value.Version
		var offset int64
		if _, err := fmt.Sscanf(line, truncateLine, &table, &v.Position, &v.Step, &v.Millis, &offset); err != nil {
			return fmt.Errorf("the truncates that the table has stored for %s are damaged; restore the snapshot's "+
				"file from a backup", position.Stream)
		}
		place := sourcerow.Place{Version: v, Stream: StreamID(position.Stream)}
		l.add(table, loggedTruncate{sourceName, position.Stream, place, offset, nil})
	}
	return nil
}

// Add adds a truncate of the current commit. Add the stored truncates first.
func (l *TruncateLog) Add(sourceName string, stream source.Stream, t *Truncate) {
	origin := &t.event.Origin
	l.add(loggedTableID(&t.event.Lineage), loggedTruncate{sourceName, stream, t.place(), origin.Offset, origin})
}

func (l *TruncateLog) add(table uint64, t loggedTruncate) {
	if l.byTable == nil {
		l.byTable = map[uint64][]loggedTruncate{}
	}
	logged := l.byTable[table]
	at := slices.IndexFunc(logged, func(other loggedTruncate) bool { return other.stream == t.stream })
	switch {
	case at < 0:
		l.byTable[table] = append(logged, t)
	case logged[at].place.Precedes(t.place, t.origin != nil || logged[at].place.IsOlder(t.place)):
		logged[at] = t
	}
}

// IsEmpty reports whether the log has no truncate.
func (l *TruncateLog) IsEmpty() bool { return len(l.byTable) == 0 }

// Encode returns source.Position.Truncates for a stream of a source.
func (l *TruncateLog) Encode(sourceName string, stream source.Stream) string {
	var text []byte
	for _, table := range slices.Sorted(maps.Keys(l.byTable)) {
		for _, t := range l.byTable[table] {
			if t.sourceName == sourceName && t.stream == stream {
				v := t.place.Version
				text = fmt.Appendf(text, truncateLine, table, v.Position, v.Step, v.Millis, t.offset)
			}
		}
	}
	return string(text)
}

// Removes reports whether an event precedes a truncate of its database table.
func (l *TruncateLog) Removes(event *value.Event) bool {
	return l.removes(event, func(t *loggedTruncate) bool {
		return t.origin != nil && isEarlier(event.Origin, *t.origin)
	})
}

// RemovesLate is Removes for an event that does not come in its turn, as from a dead letter. Stream is the event's.
func (l *TruncateLog) RemovesLate(event *value.Event, stream source.Stream) bool {
	return l.removes(event, func(t *loggedTruncate) bool {
		return cmp.Or(stream.Compare(t.stream), cmp.Compare(event.Origin.Offset, t.offset)) < 0
	})
}

func (l *TruncateLog) removes(event *value.Event, arrivedEarlier func(*loggedTruncate) bool) bool {
	lineage := &event.Lineage
	if lineage.Role != value.Mirrored || lineage.Mirror.Truncates {
		return false
	}
	place := sourcerow.Place{Version: lineage.Version, Stream: lineage.Mirror.Stream}
	for _, table := range [...]uint64{loggedTableID(lineage), uint64(lineage.Mirror.Table)} {
		logged := l.byTable[table]
		for i := range logged {
			if t := &logged[i]; place.Precedes(t.place, arrivedEarlier(t)) {
				return true
			}
		}
	}
	return false
}

// isEarlier compares two records of one Kafka partition, or of one source's files, which are numbered as they are read.
func isEarlier(a, b value.Origin) bool {
	return a.Stream < b.Stream || (a.Stream == b.Stream && a.Offset < b.Offset)
}
