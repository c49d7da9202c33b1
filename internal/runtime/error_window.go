package runtime

import (
	"context"
	"fmt"

	"merger/internal/catalog/deadletter"
	"merger/internal/source"
)

// A bad record is a source's record that a table cannot take. It is stored as a dead letter, in a separate table, and
// the job goes on, unless the ratio of bad records to all recent records exceeds 'merger.max-error-ratio'. A checkpoint
// is what one commit publishes. A stream is a Kafka partition or a file, and a position is an offset in a stream.

// windowBadRecords sets the length of an errorWindow: at the limit of the error ratio, the window holds this many bad
// records. With fewer, chance alone would stop a job that stays well below its limit.
const windowBadRecords = 100

// errorWindow counts the recent records of a source, over which 'merger.max-error-ratio' is judged.
type errorWindow struct {
	records    float64
	badRecords float64
}

// add returns the window after a checkpoint. To make room for the checkpoint's records, it scales the earlier good and
// bad records down alike.
func (w errorWindow) add(records, badRecords int64, ratioMax float64) errorWindow {
	room := max(0, windowBadRecords/ratioMax-float64(records))
	if w.records > room {
		w = errorWindow{records: room, badRecords: w.badRecords * room / w.records}
	}
	return errorWindow{records: w.records + float64(records), badRecords: w.badRecords + float64(badRecords)}
}

func (w errorWindow) exceeds(ratioMax float64) bool { return w.badRecords > ratioMax*w.records }

// checkErrorRatios returns the error windows after a checkpoint, given its number of records by source name and its
// dead letters. It fails if a source has too many bad records.
func (w *writer) checkErrorRatios(
	records map[string]int64, deadLetters []deadletter.DeadLetter,
) (map[string]errorWindow, error) {
	windows := map[string]errorWindow{}
	for name, count := range records {
		var first *deadletter.DeadLetter
		bad := map[deadletter.ID]bool{}
		for i := range deadLetters {
			if deadLetters[i].Source != name {
				continue
			}
			bad[deadLetters[i].ID] = true
			if first == nil {
				first = &deadLetters[i]
			}
		}
		ratioMax := w.job.input(name).plan.ErrorRatioMax
		window := w.errorWindows[name].add(max(count, int64(len(bad))), int64(len(bad)), ratioMax)
		if first != nil && window.exceeds(ratioMax) {
			return nil, SourceError(name, fmt.Errorf("%.0f of the last %.0f records are bad, which passes "+
				"'merger.max-error-ratio' = '%v', so the checkpoint was not committed to %s; "+
				"correct the job, or raise the limit; the checkpoint's first bad record is %s: %s",
				window.badRecords, window.records, ratioMax, w.table.Name, first.Place(first.Offset), first.Reason))
		}
		windows[name] = window
	}
	return windows, nil
}

// restoreErrorWindows fills the error windows from the table's stored positions and dead letters, so that a restart
// does not change when a job stops.
func (w *writer) restoreErrorWindows(ctx context.Context) error {
	w.errorWindows = map[string]errorWindow{}
	// windowStarts holds the offset at which the window begins in each stream.
	windowStarts := map[streamKey]int64{}
	for _, in := range w.inputs {
		positions := w.sink.Progress().Sources[in.plan.Name].Positions
		var total int64
		for _, position := range positions {
			total += RecordsBefore(position)
		}
		if total == 0 || in.plan.ErrorRatioMax == 1 {
			continue
		}
		// The window takes the newest records of each stream, and the same fraction of every stream.
		fraction := min(1, windowBadRecords/in.plan.ErrorRatioMax/float64(total))
		for _, position := range positions {
			length := int64(fraction * float64(RecordsBefore(position)))
			windowStarts[streamKey{in.plan.Name, position.Stream}] = position.Offset - length
		}
		w.errorWindows[in.plan.Name] = errorWindow{records: fraction * float64(total)}
	}
	deadLetters := w.sink.DeadLetters()
	if len(windowStarts) == 0 || deadLetters == nil {
		return nil
	}
	return ScanDeadLetters(ctx, deadLetters.Table, deadLetters.State(), func(deadLetter deadletter.DeadLetter) {
		start, known := windowStarts[streamKey{deadLetter.Source, deadLetter.Stream}]
		if known && deadLetter.Offset >= start {
			window := w.errorWindows[deadLetter.Source]
			window.badRecords++
			w.errorWindows[deadLetter.Source] = window
		}
	})
}

// RecordsBefore estimates how many records of a stream a table has read, given its position.
func RecordsBefore(position source.Position) int64 {
	if position.Path != "" {
		return max(0, position.Offset-1) // Lines count from 1.
	}
	return position.Offset - position.Start
}
