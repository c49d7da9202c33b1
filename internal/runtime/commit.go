package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// An event is a row bound for a table, computed from a source's record. A stream is a Kafka partition or a file, and a
// position says how far a table has read a stream. A checkpoint is the buffered events and positions that one commit
// publishes, with the dead letters: the bad records, which are stored in a table of their own. The commit folds the
// events: it merges each key's events into the key's row.

// cutsMax bounds the search for the earliest event that cannot be folded. Each time that such an event is cut from the
// checkpoint, the rest is folded again, which may find an earlier one.
const cutsMax = 200

// checkpoint commits what the table has buffered, unless the table is idle: it has nothing buffered but positions, and
// those can wait. In either case it then creates the automatic tags (named snapshots) and expires the partitions and
// rows that are due. IsLast says that the run is about to end.
func (w *writer) checkpoint(ctx context.Context, isLast bool) (err error) {
	began := time.Now()
	w.skipDispatched()
	skipped := w.buffer.skipped()
	mustCommit := skipped == nil || w.mustStorePositions(skipped, isLast)
	if !mustCommit {
		if err := w.stayIdle(ctx, skipped); err != nil {
			return err
		}
		mustCommit, err = exec.HasReadyRows(ctx, w.sink)
	}
	if !mustCommit && err == nil {
		mustCommit, err = w.hasNewQueries(ctx)
	}
	if mustCommit && err == nil {
		err = w.commitPending(ctx)
	}
	if err != nil {
		return err
	}
	return w.sink.ApplyLifecycle(ctx, began)
}

// skipDispatched moves the table's positions over the batches that had nothing for the table.
func (w *writer) skipDispatched() {
	for _, in := range w.inputs {
		w.buffer.skipTo(in.plan.Name, in.dispatchedPoints())
	}
}

// commitPending commits the pending checkpoint. If an event cannot be folded, it commits the checkpoint without that
// event's record and the later records of its stream, and then fails, or has the table read them again.
func (w *writer) commitPending(ctx context.Context) error {
	if w.buffer.awaitsEndOfStep() {
		return nil
	}
	p, err := w.buffer.take()
	defer w.buffer.release(p)
	if err != nil {
		return err
	}
	var badEvent, putOff error
	for range cutsMax {
		err := w.commit(ctx, p)
		eventErr, isEventErr := errors.AsType[*sink.EventError](err)
		if !isEventErr {
			return cmp.Or(errors.Join(badEvent, err), putOff)
		}
		if eventErr.Origin.IsOfResult() {
			return errors.Join(badEvent, fmt.Errorf("table %s: %w", w.table.Name, eventErr))
		}
		key := w.job.streams.key(eventErr.Origin.Stream)
		place := key.Place(eventErr.Origin.Offset)
		mustWait, err := w.mustPutOff(ctx, p, eventErr)
		switch {
		case err != nil:
			return errors.Join(badEvent, err)
		case mustWait:
			w.log.Info("a record waits for a row that another partition may have", zap.String("at", place))
			putOff = errPutOff
			badEvent = nil // It is met again, unless the record that is put off has caused it.
		case putOff == nil:
			hint := deadLetterHint(w.job.input(key.sourceName).plan, eventErr)
			cause := fmt.Errorf("%s: table %s: %w%s", place, w.table.Name, eventErr, hint)
			badEvent = SourceError(key.sourceName, cause)
		}
		if err := w.cut(ctx, p, key, eventErr.Origin); err != nil {
			return errors.Join(badEvent, err)
		}
	}
	return cmp.Or(badEvent, putOff)
}

// cut removes a record from a checkpoint, with all later records of its stream. If the source is a folder, the files
// that were read later are removed too.
func (w *writer) cut(ctx context.Context, p *pendingCheckpoint, bad streamKey, origin value.Origin) (err error) {
	from := p.positions[bad]
	stored := w.sink.Progress().Sources[bad.sourceName].Positions
	if at := slices.IndexFunc(stored, from.SameStream); at >= 0 {
		from = stored[at]
	} else if bad.Path != "" {
		from = source.Position{Stream: bad.Stream, Offset: 1}
	}
	p.positions[bad], err = w.job.input(bad.sourceName).Seek(ctx, from, origin.Offset)
	origin.Offset = min(origin.Offset, p.positions[bad].Offset) // A table source goes further back.
	p.events.Cut(origin)
	// Files are read one after another, and numbered in that order.
	isLaterFile := func(s source.Stream) bool {
		return s.Path != "" && w.job.streams.number(streamKey{bad.sourceName, s}) > origin.Stream
	}
	for key := range p.positions {
		if key.sourceName == bad.sourceName && isLaterFile(key.Stream) {
			p.events.Cut(value.Origin{Stream: w.job.streams.number(key)})
			delete(p.positions, key)
		}
	}
	isCut := func(l deadletter.DeadLetter) bool {
		isLaterRecord := l.Stream == bad.Stream && l.Offset >= origin.Offset
		return l.Source == bad.sourceName && (isLaterRecord || isLaterFile(l.Stream))
	}
	p.deadLetters = slices.DeleteFunc(p.deadLetters, isCut)
	p.withdrawn = slices.DeleteFunc(p.withdrawn, isCut)
	return err
}

// commit publishes the events, the positions and the dead letters of a checkpoint in one snapshot.
func (w *writer) commit(ctx context.Context, p *pendingCheckpoint) error {
	started := time.Now()
	release, err := w.applyTruncates(ctx, p)
	defer release()
	if err != nil {
		return err
	}
	moved := map[string][]source.Position{}
	for key, position := range p.positions {
		moved[key.sourceName] = append(moved[key.sourceName], position)
	}
	identify := func(origin value.Origin) deadletter.ID {
		key := w.job.streams.key(origin.Stream)
		topicID := p.positions[key].TopicID
		return deadletter.ID{Source: key.sourceName, Stream: key.Stream, TopicID: topicID, Offset: origin.Offset}
	}
	setsAside := func(origin value.Origin) bool {
		return w.job.input(w.job.streams.key(origin.Stream).sourceName).plan.DeadLetters
	}
	tolerance := w.job.options.Tolerance(setsAside)
	commit := TableCommit{
		Rows: &current.Stage{
			Copies:    w.copies,
			Stream:    func(number int) source.Stream { return w.job.streams.key(number).Stream },
			Tolerance: tolerance,
			Log:       w.log,

			SetsRowsAside: SetsRowsAside(w.job.plan, w.table),
			Lookups:       &w.lookedUp,
		},
		SourceOf: func(origin value.Origin) string { return w.job.streams.key(origin.Stream).sourceName },
	}
	// The commit may take several attempts. These variables hold the results of the last attempt.
	var foldFailures, leftOut []deadletter.DeadLetter
	var errorWindows map[string]errorWindow
	deadLetterChanges := func(rejected []sink.Rejection) (_ []deadletter.OutboxEntry, err error) {
		if err := w.sink.Progress().CheckKeys(w.bucketKeys, w.table.Location()); err != nil {
			return nil, err
		}
		if err := w.checkNonePutOff(ctx, p, rejected, commit.LeftOut); err != nil {
			return nil, err
		}
		if len(leftOut) < len(commit.LeftOut) {
			leftOut, err = w.refetch(ctx, p, commit.LeftOut)
			if err != nil {
				return nil, err
			}
		}
		foldFailures = append(DeadLettersOf(w.table, rejected, identify), leftOut...)
		added := slices.Concat(p.deadLetters, foldFailures)
		errorWindows, err = w.checkErrorRatios(p.records, added)
		if err != nil {
			return nil, err
		}
		changes, err := w.joinStoredDeadLetters(ctx, w.deadLetterChanges(p.withdrawn, added))
		return append(changes, FailedRowChanges(commit.Rows)...), err
	}
	err = commit.Run(ctx, w.sink, sink.Batch{
		Checkpoint:  checkpoint.Checkpoint{Positions: moved},
		Events:      p.events,
		Tolerance:   tolerance,
		DeadLetters: deadLetterChanges,
		IgnoresRows: true,
	})
	if err != nil {
		return explainRejections(err)
	}

	w.positionsStoredAt = time.Now()
	if w.claimWasPutOff {
		w.job.fencesOlderRun.Store(true)
	}
	maps.Copy(w.errorWindows, errorWindows)
	w.noteStoredPositions()
	w.reportCommit(p.events.Len(), started)
	w.reportTally()
	for i := range foldFailures {
		w.job.logBadRecord(foldFailures[i].ID, errors.New(foldFailures[i].Reason))
	}
	w.logFailedRows(commit.Rows)
	w.log.Info("committed", zap.Int64("snapshot", w.sink.State().Snapshot.ID), zap.Int64("events", p.events.Len()),
		zap.Duration("took", time.Since(started)))
	return nil
}
