package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"merger/config"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// Before a replay applies dead letters (bad records that a job has stored aside), it may need the other events
// (inserts, updates and deletes) of their keys. Those keys are called watched, and a history collects their events by
// reading the sources again. A stream is one Kafka partition or one file, and a position is an offset in a stream. A
// bucket key is the part of a key that is hashed to choose the row's bucket.

// pass is one reading of one source, which adds to a history.
type pass struct {
	*history
	plan   *config.Source
	opened source.Source
	known  *sourceHistory
	// resolved holds the table's positions, with each renamed file under its present name.
	resolved []source.Position
	// starts holds the positions from which the pass reads. It omits the streams that have nothing left to read.
	starts []source.Position
}

func (h *history) newPass(plan *config.Source) (*pass, error) {
	if h.sources[plan.Name] == nil {
		h.sources[plan.Name] = &sourceHistory{
			streams:       map[source.Stream]*streamHistory{},
			omittedMillis: map[deadletter.ID]int64{},
		}
	}
	opened, err := reread.Open(h.options, plan, 1)
	return &pass{history: h, plan: plan, opened: opened, known: h.sources[plan.Name]}, err
}

// rewind finds where this pass begins in each stream that the table has read, and notes the first offset that each
// stream still holds.
func (p *pass) rewind(ctx context.Context, read []source.Position) (err error) {
	if log, isLog := p.opened.(source.OffsetLog); isLog {
		p.resolved = read
		p.starts, err = p.rewindLog(ctx, log)
	} else {
		p.resolved, p.starts = p.rewindFiles(ctx, read)
	}
	streams := p.known.streams
	for _, position := range p.resolved {
		if streams[position.Stream] == nil {
			streams[position.Stream] = &streamHistory{source: p.plan.Name, firstRetained: nothingRetained}
		}
		streams[position.Stream].read = position
	}
	for _, start := range p.starts {
		if stream := streams[start.Stream]; stream != nil && stream.firstRetained == nothingRetained {
			stream.firstRetained = start.Start
		}
	}
	return err
}

// rewindLog returns the starts in Kafka's partitions: after what an earlier pass has read, and after what retention
// has removed.
func (p *pass) rewindLog(ctx context.Context, log source.OffsetLog) ([]source.Position, error) {
	ends := map[source.Stream]source.Position{}
	wanted := []source.Position{}
	for _, end := range p.resolved {
		if !p.plan.Source.Reads(end.Stream) {
			continue
		}
		ends[end.Stream] = end
		start := end.AtStart()
		if stream := p.known.streams[end.Stream]; stream != nil {
			start.Offset = max(start.Offset, stream.next)
		}
		wanted = append(wanted, start)
	}
	available, err := reread.Available(ctx, log, wanted)
	if err != nil {
		return nil, err
	}
	// Rewind reads each partition from a position's Start up to the position's Offset.
	var ranges []source.Position
	for _, start := range available {
		end, wasRead := ends[start.Stream]
		topicWasReplaced := end.TopicID != "" && end.TopicID != start.TopicID
		if wasRead && !topicWasReplaced && start.Offset < end.Offset {
			end.Start = start.Offset
			ranges = append(ranges, end)
		}
	}
	starts, err := p.opened.Rewind(ctx, ranges)
	if errors.Is(err, source.ErrHistory) {
		return nil, nil
	}
	return starts, err
}

// rewindFiles returns the starts in files. A file that cannot be read again, for whatever reason, counts as lost.
func (p *pass) rewindFiles(ctx context.Context, read []source.Position) (resolved, starts []source.Position) {
	resolved, err := p.opened.Resolve(ctx, read, false)
	if err != nil {
		return read, nil
	}
	starts, err = p.opened.Rewind(ctx, resolved)
	if err == nil {
		return resolved, starts
	}
	// For a file, a negative Partition means that another file has taken its path, as after log rotation.
	isLost := func(position source.Position) bool {
		_, err := os.Stat(position.Path)
		return err != nil || position.Partition < 0
	}
	starts, _ = p.opened.Rewind(ctx, slices.DeleteFunc(slices.Clone(resolved), isLost))
	return resolved, starts
}

func (p *pass) read(ctx context.Context) error {
	if len(p.starts) == 0 {
		return nil
	}
	earlier := p.plan.RereadHistory(p.resolved)
	finders := sync.Pool{New: func() any { return p.newFinder(earlier) }}
	return p.opened.Read(ctx, p.starts, func(batch *source.Batch) error {
		f := finders.Get().(*finder)
		defer finders.Put(f)
		return f.searchBatch(batch)
	})
}

// finder finds the events of the watched keys in records. It serves one goroutine at a time.
type finder struct {
	*pass
	rereader *runtime.Rereader
	// found holds, by key, the current record's events that have a watched bucket key.
	found     map[string][]deadletter.Event
	bucketKey []byte
	// at and record are the current record.
	at     record
	record *source.Record
}

func (p *pass) newFinder(earlier *connector.History) *finder {
	f := &finder{pass: p, found: map[string][]deadletter.Event{}}
	hooks := runtime.RereadHooks{Event: func(event *value.Event) {
		if f.hasWatchedBucketKey(event.Values, nil) && !f.truncation.Log.RemovesLate(event, f.at.Stream) {
			key := runtime.RowKey(p.table, event.Values)
			f.found[key] = append(f.found[key], deadletter.CopyEvent(event))
		}
	}}
	if p.bequests != nil {
		hooks.Change = f.findHeirs
	}
	f.rereader = runtime.NewRereader(p.plan, earlier, p.table, hooks)
	return f
}

func (f *finder) hasWatchedBucketKey(row []value.Value, _ []int) bool {
	f.bucketKey = f.appendBucketKey(f.bucketKey[:0], row)
	return f.bucketKeys[string(f.bucketKey)]
}

func (f *finder) searchBatch(batch *source.Batch) error {
	stream := f.known.streams[batch.End.Stream]
	if stream == nil {
		return nil
	}
	if batch.End.Path != "" && stream.fileRank == 0 {
		f.known.filesRead++
		stream.fileRank = f.known.filesRead
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.Offset < stream.next {
			continue
		}
		stream.firstMillis = cmp.Or(stream.firstMillis, r.Millis)
		if err := f.searchRecord(stream, r); err != nil {
			return fmt.Errorf("%s: %w", batch.End.Place(r.Offset), err)
		}
		stream.next = r.Offset + 1
	}
	return nil
}

func (f *finder) searchRecord(stream *streamHistory, r *source.Record) error {
	at := record{reread.RecordID(f.plan, stream.read, r.Offset), r.Millis}
	omission := f.omitted[at.ID]
	if omission != nil {
		f.mu.Lock()
		f.known.omittedMillis[at.ID] = r.Millis
		f.mu.Unlock()
	}
	if omission.IsWhole() {
		return nil
	}
	if mayBeWatched, _ := f.rereader.Peek(r, f.hasWatchedBucketKey); !mayBeWatched && f.bequests == nil {
		return nil
	}
	clear(f.found)
	f.at = at
	f.record = r
	bad, err := f.rereader.Read(at.Stream, r, 0)
	f.rereader.TakeTruncates() // The table's stored truncates are used instead.
	if errors.As(err, new(decode.Fatal)) {
		return err
	}
	if bad == nil || bad.Stage == deadletter.Ignored {
		return f.keep(at, f.found)
	}
	if omission == nil {
		stream.lastFailure = &at
	}
	return nil
}
