package runtime

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"merger/internal/source"
)

// A job commits offsets to Kafka's consumer group, for lag dashboards. No table ever starts from those offsets.
// Committing them is called announcing here. For each partition the job announces the position (offset) before which
// every record is in all the tables that want it.
//
// A table's position is settled if no earlier record has events (rows bound for that table) that wait for a commit. A
// table that gets no events stores its position only every few minutes, but its settled position moves on. So such a
// table does not hold the announced position back.
//
// To a table source, a job announces the stored position, whose snapshot must then not expire.

// announcePause is the least time between two announcements. It lets one announcement cover the commits of many tables.
const announcePause = 100 * time.Millisecond

// noteStoredPositions counts the table's committed positions as settled.
func (w *writer) noteStoredPositions() {
	stored := map[streamKey]source.Position{}
	for _, in := range w.inputs {
		for _, position := range w.sink.Progress().Sources[in.plan.Name].Positions {
			stored[streamKey{in.plan.Name, position.Stream}] = position
		}
	}
	w.noteSettled(stored)
}

// noteSettled says that no record before some positions has events that wait for a commit of this table.
func (w *writer) noteSettled(positions map[streamKey]source.Position) {
	settled := map[streamKey]source.Position{}
	if before := w.settled.Load(); before != nil {
		maps.Copy(settled, *before)
	}
	for key, position := range positions {
		if (key.Topic != "" || key.IsTable()) && position.Offset >= settled[key].Offset {
			settled[key] = position
		}
	}
	w.settled.Store(&settled)
	for _, in := range w.inputs {
		notify(in.settled)
	}
}

// settledPositions returns the lowest settled position of each partition, among all the tables that the input feeds.
func (in *input) settledPositions() map[streamKey]source.Position {
	lowest := maps.Clone(*in.writers[0].settled.Load())
	maps.DeleteFunc(lowest, func(key streamKey, _ source.Position) bool { return key.sourceName != in.plan.Name })
	for _, w := range in.writers[1:] {
		settled := *w.settled.Load()
		for key, known := range lowest {
			position, isSettled := settled[key]
			if !isSettled {
				delete(lowest, key)
			} else if position.Offset < known.Offset {
				lowest[key] = position
			}
		}
	}
	return lowest
}

// startAnnouncing announces the settled positions of each source whenever they move, and a last time when the returned
// function is called.
func (j *Job) startAnnouncing(ctx context.Context) (stop func()) {
	ctx = context.WithoutCancel(ctx)
	stopped := make(chan struct{})
	var announcing sync.WaitGroup
	for _, in := range j.inputs {
		if len(in.writers) == 0 || j.options.IsUnannounced {
			continue
		}
		announced := in.settledPositions()
		if in.isTable() {
			in.Announce(ctx, slices.Collect(maps.Values(announced)))
		}
		announcing.Go(func() { in.announceChanges(ctx, announced, stopped) })
	}
	return func() {
		close(stopped)
		announcing.Wait()
	}
}

func (in *input) announceChanges(
	ctx context.Context, announced map[streamKey]source.Position, stopped <-chan struct{},
) {
	for isLast := false; !isLast; {
		select {
		case <-in.settled:
		case <-stopped:
			isLast = true
		}
		if settled := in.settledPositions(); !maps.Equal(settled, announced) {
			in.Announce(ctx, slices.Collect(maps.Values(settled)))
			announced = settled
		}
		select {
		case <-time.After(announcePause):
		case <-stopped:
		}
	}
}
