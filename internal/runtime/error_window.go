package runtime

import (
	"context"
	"slices"

	"merger/internal/catalog/deadletter"
	"merger/internal/source"
)

// windowBadRecords sets the length of an errorWindow: at the limit, it holds so many bad records. With fewer, chance
// alone would stop a job that stays well below its limit.
const windowBadRecords = 100

// errorWindow counts the recent records of a source, over which 'merger.max-error-ratio' is judged.
type errorWindow struct{ records, bad float64 }

// add returns the window after a checkpoint. The earlier records make room for its own, good and bad ones alike.
func (w errorWindow) add(records, bad int64, limit float64) errorWindow {
	room := max(0, windowBadRecords/limit-float64(records))
	if w.records > room {
		w = errorWindow{records: room, bad: w.bad * room / w.records}
	}
	return errorWindow{records: w.records + float64(records), bad: w.bad + float64(bad)}
}

func (w errorWindow) exceeds(limit float64) bool { return w.bad > limit*w.records }

// restoreErrorWindows fills the windows with what earlier runs have read.
func (w *writer) restoreErrorWindows(ctx context.Context) error {
	// recent holds the offset at which the window begins in each stream.
	recent := map[streamKey]int64{}
	inputs := map[string]*input{}
	for _, in := range w.job.inputs {
		if in.plan.ErrorRatioMax == 1 || !slices.Contains(in.writers, w) {
			continue
		}
		positions := w.Progress().Sources[in.plan.Name].Positions
		var total int64
		for _, p := range positions {
			total += RecordsBefore(p)
		}
		if total == 0 {
			continue
		}
		// Each stream gives the same part of its records.
		part := min(1, windowBadRecords/in.plan.ErrorRatioMax/float64(total))
		for _, p := range positions {
			recent[streamKey{in, p.Stream}] = p.Offset - int64(part*float64(RecordsBefore(p)))
		}
		inputs[in.plan.Name] = in
		w.errorWindows[in] = errorWindow{records: part * float64(total)}
	}
	if len(inputs) == 0 || w.letters == nil {
		return nil
	}
	return ScanDeadLetters(ctx, w.letters.plan, w.letters.State(), func(l deadletter.Letter) {
		in := inputs[l.Source]
		if from, known := recent[streamKey{in, l.Stream}]; known && l.Offset >= from {
			window := w.errorWindows[in]
			window.bad++
			w.errorWindows[in] = window
		}
	})
}

// RecordsBefore estimates how many records of a stream a table has read.
func RecordsBefore(p source.Position) int64 {
	if p.Path != "" {
		return max(0, p.Offset-1) // Lines count from 1.
	}
	return p.Offset - p.Start
}
