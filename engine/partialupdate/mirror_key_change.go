package partialupdate

import "merger/internal/value"

// A mirror is a stream of changes to a database table whose key is this table's key. When the key of such a row
// changes, the new key may need values that only the old key's row has. Package exec hands them over, and asks these
// questions.

// ValuesBefore returns the current row if it has the values of the source row that a mirrored delete removes, and
// otherwise nil. IsRepeat is set if the row has had that delete already, or a newer change.
func (m *RowMerger) ValuesBefore(removal *value.Event) (row []value.Value, isRepeat bool, err error) {
	var s mirrorState
	if err := m.loadMirrorState(&s, removal); err != nil {
		return nil, false, err
	}
	if s.flags.has(isShown) {
		return m.row.Values, PlaceOf(removal).IsOvertaken(s.place), nil
	}
	return nil, s.isStored && !s.place.IsOlder(PlaceOf(removal)), nil
}

// HasLowerSequence reports whether a mirrored insert or update is stale beside another of the same feed: whether its
// sequence fields, which order a key's events, are lower.
func (r *Rules) HasLowerSequence(event, other *value.Event) bool {
	return !event.KeyOnly && r.groupOfAnchor(event.Lineage.Mirror.Anchor).order.Compare(event.Values, other.Values) < 0
}
