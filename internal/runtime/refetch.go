package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"merger/internal/catalog/deadletter"
	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record that is stored in a table of its own. Some records turn out to be bad only during a
// commit, when the job no longer has their bytes. Keeping every record until its commit would slow all jobs down, so
// the few bad ones are fetched again. A stream is a Kafka partition or a file.

// refetchBytes is the memory for the records that are fetched again.
const refetchBytes = 4 << 20

var errAllFetched = errors.New("all records have been fetched")

// refetch returns a dead letter for each of some records of a checkpoint, in the order of their streams and offsets.
func (w *writer) refetch(
	ctx context.Context, p *pendingCheckpoint, bad map[value.Origin]BadRecord,
) (deadLetters []deadletter.DeadLetter, err error) {
	byStream := map[int][]int64{}
	for origin := range bad {
		byStream[origin.Stream] = append(byStream[origin.Stream], origin.Offset)
	}
	for _, number := range slices.Sorted(maps.Keys(byStream)) {
		key := w.job.streams.key(number)
		offsets := slices.Sorted(slices.Values(byStream[number]))
		err := w.readAgain(ctx, key, p.positions[key], offsets[0], func(record *source.Record) error {
			if record.Offset != offsets[0] {
				return nil
			}
			id := deadletter.ID{
				Source: key.sourceName, Stream: key.Stream, TopicID: p.positions[key].TopicID, Offset: record.Offset,
			}
			cause := bad[value.Origin{Stream: number, Offset: record.Offset}]
			deadLetters = append(deadLetters, deadletter.OfRecord(id, record, cause.Stage, cause.Err))
			offsets = offsets[1:]
			if len(offsets) == 0 {
				return errAllFetched
			}
			return nil
		})
		if len(offsets) > 0 {
			cause := bad[value.Origin{Stream: number, Offset: offsets[0]}]
			lost := fmt.Errorf("%s: table %s: %w; the record cannot be set aside, since it could not be read again; "+
				"start the job again", key.Place(offsets[0]), w.table.Name, cause.Err)
			return nil, SourceError(key.sourceName, errors.Join(lost, err))
		}
	}
	return deadLetters, nil
}

// readAgain calls visit with the records of a stream up to a position. It starts at or before an offset.
func (w *writer) readAgain(
	ctx context.Context, key streamKey, end source.Position, offset int64, visit func(*source.Record) error,
) error {
	settings := source.Runtime{MemoryBytes: refetchBytes, UntilCaughtUp: true, WaitForBrokers: true, Log: zap.NewNop()}
	opened, err := w.job.options.Open(w.input(key.sourceName).plan, settings)
	if err != nil {
		return err
	}
	defer opened.Close()
	stored := w.sink.Progress().Sources[key.sourceName].Positions
	if end.Topic != "" {
		end.Start = offset
	}
	starts := stored
	if !end.IsTable() {
		starts, err = opened.Rewind(ctx, []source.Position{end})
	}
	if err != nil || len(starts) == 0 {
		return err
	}
	start := starts[0]
	// A file cannot be entered at a line's number, but it can be at the position that the table has stored.
	for _, position := range stored {
		if position.Path != "" && position.Stream == start.Stream && position.Offset <= offset {
			start = position
		}
	}
	return opened.Read(ctx, []source.Position{start}, func(batch *source.Batch) error {
		if batch.End.Stream != start.Stream {
			return nil
		}
		for i := range batch.Records {
			if err := visit(&batch.Records[i]); err != nil {
				return err
			}
		}
		return nil
	})
}
