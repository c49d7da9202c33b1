package partialupdate

import (
	"encoding/binary"
	"math"
	"strings"
	"time"

	"merger/internal/value"
)

// A tombstone is a stored row that readers do not see. It keeps the sequences of a deleted key: the values by which the
// key's events (rows on their way to the table) are ordered. So an older event that arrives after the delete cannot
// bring the key back. Under the option merger.tombstone-ttl a tombstone expires. Its age is measured by the timestamps
// of the source records that the events come from, and not by the clock, so that reading the same records again gives
// the same table.
//
// A table without sequences has tombstones only for a mirror: a stream of changes to a database table with the same
// key. They guard against an older change that is repeated or comes in another Kafka partition, and expire by default.

// noTime stands for a missing timestamp.
const noTime = math.MinInt64

// mirrorTombstoneTTL is the default time to live in a table without sequences. It is Kafka's default retention.
const mirrorTombstoneTTL = 7 * 24 * time.Hour

// tombstoneTime returns the latest timestamp of the events that have left the current row a tombstone, or noTime.
func (m *RowMerger) tombstoneTime() int64 {
	millis, length := binary.Varint(value.Bytes(m.slots[m.rules.layout.timeSlot]))
	if length <= 0 {
		return noTime
	}
	return millis
}

// updateTombstoneTime records the timestamp of an event that has just been merged into the row, if the row is now a
// tombstone.
func (m *RowMerger) updateTombstoneTime(millis int64) {
	payload := ""
	if !m.isVisible() {
		payload = string(binary.AppendVarint(nil, max(millis, m.tombstoneTime())))
	}
	m.setSlot(m.rules.layout.timeSlot, payload)
}

func (m *RowMerger) isExpiredTombstone(nowMillis int64) bool {
	return !m.isVisible() && m.ttlHasPassed(nowMillis)
}

func (m *RowMerger) ttlHasPassed(nowMillis int64) bool {
	ttl := m.rules.tombstoneTTL
	if ttl < 0 {
		ttl = mirrorTombstoneTTL
	}
	stored := m.tombstoneTime()
	return stored != noTime && nowMillis > stored+ttl.Milliseconds()
}

// IsForgettable reports whether a tombstone can be dropped, because it cannot affect any event whose timestamp is
// horizonMillis or later. A horizon of math.MinInt64 stands for all events. The call overwrites the RowMerger's slots,
// so it must not come between Begin and End.
func (m *RowMerger) IsForgettable(row *value.Row, horizonMillis int64) bool {
	r := m.rules
	switch {
	case strings.HasPrefix(row.Hidden, expiredPrefix):
		return true
	case row.Hidden == "":
		return !r.hasAnySequence()
	case r.hasAnySequence() && (!r.NeedsTime() || horizonMillis == noTime):
		return false
	}
	m.clearSlots()
	m.hasHidden = true
	if err := r.layout.decode(row.Hidden, m.slots); err != nil {
		return false // The damage is reported when the key's next event is merged.
	}
	return (!r.hasAnySequence() && !m.hasMirrorState()) || m.ttlHasPassed(horizonMillis)
}
