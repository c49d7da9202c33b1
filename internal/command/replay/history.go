package replay

import (
	"context"
	"errors"
	"math"
	"sync"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record (a Kafka record, or a line of a file) that a job has stored aside instead of applying
// it. To apply it late without overwriting newer data, a replay may need the other events (inserts, updates and
// deletes) of the same key. Such a key is called watched. A stream is one Kafka partition or one file, and the table's
// position in a stream is the offset up to which the table has read it.

// pastEventBytes estimates the memory of a pastEvent without its values.
const pastEventBytes = 256

var errHistoryTooLarge = errors.New("its key has more records than fit in --memory")

// history holds the events of the watched keys, read again from the sources up to the table's positions.
type history struct {
	options runtime.Options
	table   *catalog.Table
	// plans lists the job's sources that feed the table.
	plans []*config.Source
	// bucketKeyColumns lists the columns of the key that are hashed to choose a row's bucket. Their values can often be
	// found without decoding a record. So bucketKeys holds their values for the watched keys, and a record with other
	// values is skipped.
	bucketKeyColumns []int
	bucketKeys       map[string]bool

	// bequests is set if the history watches rows of the sources instead of the table's keys.
	bequests map[sourceRow][]*bequest

	// truncation has the truncates that the table has applied for the sources of which it keeps no copy.
	truncation *runtime.Truncation
	omitted    reread.Omissions
	moved      reread.MovedFiles
	// sources holds, by name, the sources that the table has read.
	sources map[string]*sourceHistory
	// truncated lists the streams that no longer hold all that the table has read.
	truncated []*streamHistory
	// failing lists the streams that have a lastFailure.
	failing []*streamHistory

	// mu guards the next two fields, each omittedMillis and each bequest, since partitions are read in parallel.
	mu sync.Mutex
	// events has an entry for each watched key.
	events map[string][]pastEvent
	bytes  int64
}

// record identifies a record of a source, and holds its timestamp.
type record struct {
	deadletter.ID
	millis int64
}

type pastEvent struct {
	record
	event deadletter.Event
}

// sourceHistory is what has been read again of one source.
type sourceHistory struct {
	streams map[source.Stream]*streamHistory
	// omittedMillis holds the timestamps of the records that are dead letters, as far as the source still has them.
	omittedMillis map[deadletter.ID]int64
	filesRead     int
}

// nothingRetained is the firstRetained of a stream of which nothing is left.
const nothingRetained = math.MaxInt64

// streamHistory is what has been read again of one stream.
type streamHistory struct {
	source string
	// read is the table's position in the stream. If the table's buckets have read to different offsets, it is the
	// highest of those.
	read source.Position
	// firstRetained is the first offset that the source still holds.
	firstRetained int64
	// next is the first offset that has not been read again.
	next int64
	// firstMillis is the timestamp of the first retained record, or 0.
	firstMillis int64
	// fileRank is a file's place in the order of reading, counted from 1. It is 0 for a partition and for a lost file.
	fileRank int
	// lastFailure is the last record that the current job cannot process, although the record has no dead letter. It
	// may be nil. Either the user has corrected the record's dead letter and replayed it, or has deleted the dead
	// letter, or an earlier version of the job has processed the record.
	lastFailure *record
}

func (s *streamHistory) isTruncated() bool {
	return s.firstRetained > s.read.Start && runtime.RecordsBefore(s.read) > 0
}

func (r *round) newHistory(watched []*replayedKey) *history {
	h := &history{
		options:          r.options,
		table:            r.table,
		plans:            reread.SourcesOf(r.job, r.table),
		bucketKeyColumns: r.table.Schema.Fields.Indexes(r.table.Options.BucketKey),
		bucketKeys:       map[string]bool{},
		sources:          map[string]*sourceHistory{},
		events:           map[string][]pastEvent{},
	}
	// If lost records keep a dead letter from being replayed, its stored reason says so. So the sources need not log
	// warnings about lost records.
	h.options.Log = h.options.Log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))
	for _, key := range watched {
		h.events[key.name] = nil
		h.bucketKeys[string(h.appendBucketKey(nil, key.events[0].Values))] = true
	}
	return h
}

func (h *history) appendBucketKey(dst []byte, row []value.Value) []byte {
	return value.AppendKey(dst, h.table.Schema.Fields, h.bucketKeyColumns, row)
}

func (h *history) watches(key string) bool {
	_, watched := h.events[key]
	return watched
}

// stream returns what is known of a record's stream, or nil.
func (h *history) stream(r record) *streamHistory {
	known := h.sources[r.Source]
	if known == nil {
		return nil
	}
	stream := known.streams[r.Stream]
	if stream == nil || stream.read.TopicID != r.TopicID {
		return nil
	}
	return stream
}

func (h *history) fileRank(r record) int {
	if stream := h.stream(r); stream != nil {
		return stream.fileRank
	}
	return 0
}

// catchUp extends the history to the positions in progress. It reads only the records that earlier calls have not read.
func (h *history) catchUp(ctx context.Context, progress checkpoint.Progress) (err error) {
	h.truncation, err = runtime.LoadTruncation(h.table, h.plans, progress, h.options.Log)
	if err != nil {
		return err
	}
	var passes []*pass
	resolved := map[string][]source.Position{}
	for _, plan := range h.plans {
		read, known := progress.Sources[plan.Name]
		if !known {
			continue
		}
		p, err := h.newPass(plan)
		if err != nil {
			return runtime.SourceError(plan.Name, err)
		}
		defer p.opened.Close()
		if err := p.rewind(ctx, read.Furthest()); err != nil {
			return runtime.SourceError(plan.Name, err)
		}
		passes = append(passes, p)
		resolved[plan.Name] = p.resolved
	}
	h.moved = reread.FindMovedFiles(resolved)
	h.omitted, err = reread.LoadOmissions(ctx, h.table, progress, h.moved)
	if err != nil {
		return err
	}
	h.truncated = nil
	h.failing = nil
	for _, p := range passes {
		if err := p.read(ctx); err != nil {
			return runtime.SourceError(p.plan.Name, err)
		}
		for _, position := range p.resolved {
			stream := p.known.streams[position.Stream]
			if stream.isTruncated() {
				h.truncated = append(h.truncated, stream)
			}
			if stream.lastFailure != nil {
				h.failing = append(h.failing, stream)
			}
		}
	}
	return nil
}

// keep adds those events of a record that belong to watched keys.
func (h *history) keep(from record, eventsByKey map[string][]deadletter.Event) error {
	if len(eventsByKey) == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, events := range eventsByKey {
		if !h.watches(key) {
			continue
		}
		for _, event := range events {
			h.events[key] = append(h.events[key], pastEvent{from, event})
			h.bytes += pastEventBytes + int64(len(event.Cells))
		}
	}
	if h.bytes > h.options.MemoryBytes/4 {
		return errHistoryTooLarge
	}
	return nil
}
