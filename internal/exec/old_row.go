package exec

import (
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/decode"
	"merger/internal/value"
)

// While several rows of a database table have one key, the old row of an update or a delete tells which of them the
// change is for. This file describes a change's rows for package sourcerow, which decides that. Width is the number of
// the source's physical columns.

// Digests returns the hashes of a change's new and old row, for a sourcerow.Change.
func Digests(change *decode.Change, width int) (newRow, oldRow uint32) {
	switch {
	case change.Kind == value.Insert:
		return sourcerow.Digest(change.Row[:width], nil), 0
	case change.Kind == value.Delete && !change.KeyOnly && !isBareKey(change, width):
		return 0, sourcerow.Digest(change.Row[:width], nil)
	case change.Before != nil:
		return sourcerow.Digest(change.Row[:width], change.Before), sourcerow.Digest(change.Before[:width], nil)
	}
	return 0, 0
}

// isBareKey reports whether a delete without a log position has nulls in all columns outside the key. With a position
// such an old row may be real, and a mistake is corrected by the repeats or by the truncate that have caused it.
func isBareKey(change *decode.Change, width int) bool {
	return change.Version.Position == 0 && hasOnly(change, width, func(v value.Value) bool { return !v.Valid })
}

// HasBlankOldRow returns sourcerow.Change.IsOldRowBlank. The delete of a change of the key does not count, since it is
// rare without a deferrable key.
func HasBlankOldRow(change *decode.Change, width int) bool {
	isBlank := func(v value.Value) bool { return !v.Valid || v == value.Value{Valid: true} }
	return change.Kind == value.Delete && change.NewKeyValues == nil && hasOnly(change, width, isBlank)
}

// hasOnly reports whether a change's row has columns outside the key, and all of them pass a test.
func hasOnly(change *decode.Change, width int, passes func(value.Value) bool) bool {
	for column, v := range change.Row[:width] {
		if !passes(v) && !slices.Contains(change.Key.Columns, column) {
			return false
		}
	}
	return len(change.Key.Columns) < width
}
