package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// pastEventBytes is about what an event of a history takes beside its values.
const pastEventBytes = 256

var errHistoryTooLarge = errors.New("its key has more records than fit in --memory")

// history is what the sources still hold of some keys of a table, up to the table's positions.
type history struct {
	job   *Job
	table *catalog.Table
	// bucketKeys holds the bucket keys of the watched keys, so that most records need not be decoded.
	bucketKeys map[string]bool
	omitted    omissions
	renamed    renames
	sources    map[string]*sourceHistory
	// lossy lists the streams that have lost records, and failing those that have a lastFailure.
	lossy, failing []*streamHistory

	// mu guards what the readers of a source fill in.
	mu sync.Mutex
	// events has an entry for each watched key.
	events map[string][]pastEvent
	bytes  int64
}

// record is where and when a source has a record.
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
	// letters holds the timestamps of the records that the table lacks.
	letters map[deadletter.ID]int64
	// files counts those that have been read.
	files int
}

type streamHistory struct {
	source string
	// read is the table's furthest position.
	read source.Position
	// from is the first offset that the source still holds, and next the first that has not been read again.
	from, next int64
	// firstMillis is the timestamp of the first record, or 0. Rank is a file's place in the order of reading, from 1.
	firstMillis int64
	rank        int
	// lastFailure is the last record that fails now and has no letter. It has been repaired and replayed, or given up,
	// or the job was different then.
	lastFailure *record
}

// gone is the first offset of a stream of which nothing is left.
const gone = math.MaxInt64

// hasLost reports whether the source lacks records that the table has read.
func (s *streamHistory) hasLost() bool { return s.from > s.read.Start && recordsBefore(s.read) > 0 }

func newHistory(j *Job, table *catalog.Table, watched []*value.Event) *history {
	h := &history{
		job: j, table: table, bucketKeys: map[string]bool{},
		sources: map[string]*sourceHistory{}, events: map[string][]pastEvent{},
	}
	for _, e := range watched {
		h.events[primaryKey(table, e)] = nil
		h.bucketKeys[string(h.appendBucketKey(nil, e.Values))] = true
	}
	return h
}

func (h *history) appendBucketKey(dst []byte, row []value.Value) []byte {
	fields := h.table.Schema.Fields
	return value.AppendKey(dst, fields, fields.Indexes(h.table.Options.BucketKey), row)
}

// catchUp reads what the table has read since the last call.
func (h *history) catchUp(ctx context.Context, progress checkpoint.Progress) error {
	var passes []*pass
	starts := map[string][]source.Position{}
	for _, in := range h.job.inputs {
		read, known := progress.Sources[in.plan.Name]
		if !known || !in.feeds(h.table.Location()) {
			continue
		}
		p, err := h.newPass(in)
		if err != nil {
			return blame(in.plan, err)
		}
		defer p.Close()
		if err := p.rewind(ctx, read.Furthest()); err != nil {
			return blame(in.plan, err)
		}
		passes = append(passes, p)
		starts[in.plan.Name] = p.resolved
	}
	h.renamed = newRenames(starts)
	var err error
	h.omitted, err = loadOmissions(ctx, h.table, progress.Outbox(), h.renamed)
	if err != nil {
		return err
	}
	h.lossy = nil
	h.failing = nil
	for _, p := range passes {
		if err := p.read(ctx); err != nil {
			return blame(p.input.plan, err)
		}
		for _, position := range p.resolved {
			s := p.known.streams[position.Stream]
			if s.hasLost() {
				h.lossy = append(h.lossy, s)
			}
			if s.lastFailure != nil {
				h.failing = append(h.failing, s)
			}
		}
	}
	return nil
}

// pass is one reading of a source for a history.
type pass struct {
	*history
	source.Source
	input *input
	known *sourceHistory
	// resolved are the table's positions, with the present names of files, and starts those from which to read.
	resolved, starts []source.Position
}

func (h *history) newPass(in *input) (*pass, error) {
	opened, err := in.plan.Source.Open(source.Runtime{
		MemoryBytes: h.job.options.share(fetchShare, 1),
		Log:         h.job.options.Log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel)),
	})
	if h.sources[in.plan.Name] == nil {
		h.sources[in.plan.Name] = &sourceHistory{
			streams: map[source.Stream]*streamHistory{}, letters: map[deadletter.ID]int64{},
		}
	}
	return &pass{history: h, Source: opened, input: in, known: h.sources[in.plan.Name]}, err
}

// rewind finds where to begin each stream that the table has read, and notes which are gone.
func (p *pass) rewind(ctx context.Context, read []source.Position) (err error) {
	if log, isLog := p.Source.(source.Log); isLog {
		p.resolved = read
		p.starts, err = p.rewindLog(ctx, log)
	} else {
		p.resolved, p.starts = p.rewindFiles(ctx, read)
	}
	for _, position := range p.resolved {
		if p.known.streams[position.Stream] == nil {
			p.known.streams[position.Stream] = &streamHistory{source: p.input.plan.Name, from: gone}
		}
		p.known.streams[position.Stream].read = position
	}
	for _, start := range p.starts {
		if s := p.known.streams[start.Stream]; s != nil && s.from == gone {
			s.from = start.Start
		}
	}
	return err
}

func (p *pass) rewindLog(ctx context.Context, log source.Log) ([]source.Position, error) {
	read := map[source.Stream]source.Position{}
	unread := []source.Position{}
	for _, position := range p.resolved {
		if !p.input.plan.Source.Reads(position.Stream) {
			continue
		}
		read[position.Stream] = position
		start := position.AtStart()
		if s := p.known.streams[position.Stream]; s != nil {
			start.Offset = max(start.Offset, s.next)
		}
		unread = append(unread, start)
	}
	available, _ := source.ParseTarget("available")
	left, err := log.Move(ctx, unread, available)
	if err != nil {
		return nil, err
	}
	var ranges []source.Position
	for _, start := range left {
		position, known := read[start.Stream]
		replaced := position.TopicID != "" && position.TopicID != start.TopicID
		if known && !replaced && start.Offset < position.Offset {
			position.Start = start.Offset
			ranges = append(ranges, position)
		}
	}
	starts, err := p.Rewind(ctx, ranges)
	if errors.Is(err, source.ErrHistory) {
		return nil, nil
	}
	return starts, err
}

// rewindFiles takes files that cannot be read again, for whatever reason, as gone.
func (p *pass) rewindFiles(ctx context.Context, read []source.Position) (resolved, starts []source.Position) {
	resolved, err := p.Resolve(ctx, read, false)
	if err != nil {
		return read, nil
	}
	starts, err = p.Rewind(ctx, resolved)
	if err != nil {
		starts, _ = p.Rewind(ctx, slices.DeleteFunc(slices.Clone(resolved), func(position source.Position) bool {
			_, err := os.Stat(position.Path)
			return err != nil || position.Partition < 0
		}))
	}
	return resolved, starts
}

func (p *pass) read(ctx context.Context) error {
	if len(p.starts) == 0 {
		return nil
	}
	sifters := sync.Pool{New: func() any { return p.newSifter() }}
	return p.Read(ctx, p.starts, func(batch *source.Batch) error {
		s := sifters.Get().(*sifter)
		defer sifters.Put(s)
		return s.sift(batch)
	})
}

// sifter finds the events of the watched keys in records. It serves one goroutine at a time.
type sifter struct {
	*pass
	worker *worker
	// found holds those of the current record.
	found map[string][]deadletter.Event
	key   []byte
}

func (p *pass) newSifter() *sifter {
	s := &sifter{pass: p, found: map[string][]deadletter.Event{}}
	s.worker = p.job.newWorker(p.input, []*catalog.Table{p.table})
	s.worker.setsAside = true
	s.worker.lanes[0].intercept = func(e *value.Event) bool {
		s.key = p.appendBucketKey(s.key[:0], e.Values)
		if p.bucketKeys[string(s.key)] {
			key := primaryKey(p.table, e)
			s.found[key] = append(s.found[key], deadletter.Keep(e))
		}
		return true
	}
	return s
}

func (s *sifter) sift(batch *source.Batch) error {
	stream := s.known.streams[batch.End.Stream]
	if stream == nil {
		return nil
	}
	if batch.End.Path != "" && stream.rank == 0 {
		s.known.files++
		stream.rank = s.known.files
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.Offset < stream.next {
			continue
		}
		stream.firstMillis = cmp.Or(stream.firstMillis, r.Millis)
		if err := s.siftRecord(stream, r); err != nil {
			return fmt.Errorf("%s: %w", batch.End.Place(r.Offset), err)
		}
		stream.next = r.Offset + 1
	}
	return nil
}

func (s *sifter) siftRecord(stream *streamHistory, r *source.Record) error {
	at := record{recordID(s.input, stream.read, r.Offset), r.Millis}
	omitted := s.omitted[at.ID]
	if omitted != nil {
		s.mu.Lock()
		s.known.letters[at.ID] = r.Millis
		s.mu.Unlock()
	}
	if (omitted != nil && omitted.isWhole()) || !s.mayBeWatched(r) {
		return nil
	}
	clear(s.found)
	s.worker.stream = at.Stream
	s.worker.log = source.LogPoint{}
	troubled, err := s.worker.read(r)
	if errors.As(err, new(decode.Fatal)) {
		return err
	}
	if troubled && s.worker.lanes[0].stage != deadletter.Ignored {
		if omitted == nil {
			stream.lastFailure = &at
		}
		return nil
	}
	return s.keep(at, s.found)
}

// mayBeWatched reports false if a record is sure to have no watched key.
func (s *sifter) mayBeWatched(r *source.Record) bool {
	return slices.ContainsFunc(s.worker.feeds, func(f *feed) bool {
		f.peeker.look(r)
		if !f.peeker.known {
			return true
		}
		s.key = s.appendBucketKey(s.key[:0], f.peeker.row)
		return s.bucketKeys[string(s.key)]
	})
}

// keep adds a record's events, which are by key.
func (h *history) keep(at record, found map[string][]deadletter.Event) error {
	if len(found) == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for key := range found {
		if _, watched := h.events[key]; !watched {
			continue
		}
		for _, e := range found[key] {
			h.events[key] = append(h.events[key], pastEvent{at, e})
			h.bytes += pastEventBytes + int64(len(e.Cells))
		}
	}
	if h.bytes > h.job.options.MemoryBytes/4 {
		return errHistoryTooLarge
	}
	return nil
}
