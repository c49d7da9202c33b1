package primarykey

import (
	"cmp"
	"context"

	"merger/engine/lsm"
	"merger/internal/base/heartbeat"
	"merger/internal/value"
)

// A sorter is an external sort by bucket and key. It takes only value.Events, so a stored row is wrapped in one. That
// event has one more value than the table has columns, which holds the row's hidden merge state: what the merge rules
// store beside the columns.

// keysPerCancelCheck is how many keys are visited between two looks at the context.
const keysPerCancelCheck = 4096

// newSorter returns a sorter with its share of the memory, if a number of sorters are in use at once.
func (w *Writer) newSorter(sorters int) *lsm.Sorter {
	return &lsm.Sorter{BytesMax: w.resources.SorterBytes / int64(sorters), Folder: w.resources.SpillFolder}
}

// wrappedWidth returns the number of values in the event that wraps a row.
func (w *Writer) wrappedWidth() int { return len(w.table.Schema.Fields) + 1 }

// wrapRow fills an event from value.FullEvent(wrappedWidth) with a row. The row's sequence number is not kept.
func wrapRow(event *value.Event, row *value.Row) *value.Event {
	event.Kind = row.Kind
	copy(event.Values, row.Values)
	event.Values[len(row.Values)] = value.Value{S: row.Hidden, Valid: row.Hidden != ""}
	return event
}

// unwrapRow returns the row that an event wraps. The row shares the event's memory.
func unwrapRow(event *value.Event) value.Row {
	width := len(event.Values) - 1
	return value.Row{Values: event.Values[:width], Hidden: event.Values[width].S, Kind: event.Kind}
}

// eachKey calls visit with each key of some sorted events. Visit must read all events of its key.
func eachKey(ctx context.Context, events *lsm.Events, visit func(key []byte) error) error {
	for keys := 0; ; keys++ {
		key := events.NextKey()
		if key == nil {
			return events.Err()
		}
		if keys%keysPerCancelCheck == 0 {
			heartbeat.Beat(ctx)
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if err := visit(key); err != nil {
			// A failure to read the events comes first, since a key that lacks some events may well fail to merge.
			return cmp.Or(events.Err(), err)
		}
	}
}
