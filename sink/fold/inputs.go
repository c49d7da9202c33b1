package fold

import "merger/internal/value"

// Inputs finds the events that the current rows of keyed sources give to one key of a table. A keyed source is a stream
// of changes to a database table. When one of its rows goes, a column such as a maximum cannot simply take that row's
// value back, and is computed again from the rows that remain. One goroutine uses an Inputs.
type Inputs interface {
	// Each calls visit with each add of the role value.Revocable that counts for a row's key once all events of the
	// commit are applied, in the order of value.Arrival. It may leave out the adds that have no wanted column. An add
	// counts as having the key's columns. It lacks the values of sums, and is valid only during the call. If visit
	// fails, Each stops and returns that error, and can be called again.
	Each(row []value.Value, isWanted func(column int) bool, visit func(*value.Event) error) error
	// Close releases what Each has opened.
	Close() error
}
