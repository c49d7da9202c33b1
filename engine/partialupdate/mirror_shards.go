package partialupdate

import (
	"cmp"
	"slices"

	"merger/internal/value"
)

// A mirror is a stream of changes to database tables whose key is this table's key, and a feed is one SELECT from it. A
// shard is one of those database tables. Several shards may each have a row with one key, as while a row moves from one
// shard to another. The table then shows the row with the highest sequence, or of several such rows the one that has
// changed last. The rows of the other shards are called rivals. A change concerns only the row of its own shard.

// shardRow is what is known of one shard's row. Its state has no rivals.
type shardRow struct {
	mirrorState
	// cells holds the values that the row gives the table, or is "" if it gives none.
	cells string
}

func (r shardRow) isShown() bool { return r.flags.has(isShown) }

// compareAge is positive if the row has changed later than another. Times come first, since each shard may have a log
// of its own.
func (r shardRow) compareAge(other shardRow) int {
	own, others := r.place.Version, other.place.Version
	return cmp.Or(cmp.Compare(own.Millis, others.Millis), own.Compare(others))
}

// encodeRivals returns mirrorState.rivals: for each row its state and its cells, both after their lengths.
func encodeRivals(rows []shardRow) string {
	var encoded []byte
	for _, row := range rows {
		encoded = appendSized(appendSized(encoded, value.View(row.appendTo(nil))), row.cells)
	}
	return value.View(encoded)
}

func decodeRivals(encoded string) (rows []shardRow, err error) {
	for rest := value.Bytes(encoded); len(rest) > 0; {
		var row shardRow
		var state string
		state, rest, err = cutSized(rest)
		if err == nil {
			row.cells, rest, err = cutSized(rest)
		}
		if err == nil {
			err = row.decode(state)
		}
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// hasRivalsOf reports whether another shard than an event's may have a row with the key.
func (s *mirrorState) hasRivalsOf(event *value.Event) bool {
	shard := event.Lineage.Shard
	return shard.HasOwnRows() && (s.rivals != "" || shard.Differs(s.shards.Last))
}

// splitShards returns the row of an event's shard, and the other rows in the order in which they have changed. The
// index is that of the first row among the others.
func (m *RowMerger) splitShards(
	s *mirrorState, event *value.Event,
) (own shardRow, others []shardRow, at int, err error) {
	others, err = decodeRivals(s.rivals)
	shown := shardRow{*s, m.currentCells(s)}
	shown.rivals = ""
	others = append(others, shown)
	at = slices.IndexFunc(others, func(row shardRow) bool { return !row.shards.Last.Differs(event.Lineage.Shard) })
	if at < 0 {
		own.table = event.Lineage.Mirror.Table
		own.shards.Last = event.Lineage.Shard
		return own, others, len(others), err
	}
	own = others[at]
	return own, slices.Delete(others, at, at+1), at, err
}

// foldAmongRivals folds an event into the row of its shard, and gives the table the row that it must then show.
func (m *RowMerger) foldAmongRivals(s *mirrorState, event *value.Event) error {
	own, others, at, err := m.splitShards(s, event)
	if err != nil {
		return err
	}
	anchor := event.Lineage.Mirror.Anchor
	isRival := event.Lineage.Shard.Differs(s.shards.Last)
	if !slices.ContainsFunc(others, shardRow.isShown) {
		if isRival && !event.Kind.Retracts() {
			m.forgetSequences(event) // They are those of another shard's deleted row.
		}
		own.rivals = encodeRivals(others)
		m.storeMirrorState(&own.mirrorState, anchor)
		return m.foldForSourceRow(&own.mirrorState, event)
	}
	if event.Paired {
		return nil
	}
	if err := m.foldAside(&own, event); err != nil {
		return err
	}
	if !event.Kind.Retracts() {
		at = len(others)
	}
	rows := slices.Insert(others, at, own)
	best, err := m.bestShardRow(rows, m.rules.groupOfAnchor(anchor))
	if err != nil {
		return err
	}
	shown := rows[best]
	shown.rivals = encodeRivals(slices.Delete(rows, best, best+1))
	err = m.replaceCurrent(&shown.mirrorState, shown.cells, event)
	m.storeMirrorState(&shown.mirrorState, anchor)
	return err
}

// foldAside folds an event into a shard's row as if the table showed that row, and leaves the table's row as it is.
func (m *RowMerger) foldAside(row *shardRow, event *value.Event) error {
	var saved SavedRow
	m.Save(&saved)
	defer m.Restore(&saved)
	if err := m.replaceCurrent(new(mirrorState), row.cells, event); err != nil {
		return err
	}
	err := m.foldForSourceRow(&row.mirrorState, event)
	row.cells = m.currentCells(&row.mirrorState)
	return err
}

// bestShardRow returns the index of the row that the table shows. Some row must have values.
func (m *RowMerger) bestShardRow(rows []shardRow, group *sequenceGroup) (best int, err error) {
	var bestValues []value.Value
	for at, row := range rows {
		if !row.isShown() {
			continue
		}
		values, err := m.decodeCells(row.cells)
		if err != nil {
			return 0, err
		}
		if bestValues == nil || cmp.Or(group.order.Compare(values, bestValues), row.compareAge(rows[best])) >= 0 {
			best = at
			bestValues = slices.Clone(values)
		}
	}
	return best, nil
}
