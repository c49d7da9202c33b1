package runtime

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/runtime/memory"
	"merger/internal/source"
)

// Workers turn a source's records into events: rows bound for a table. A record that fails may become a dead letter
// instead, which is stored in a table of such records. A stream is a Kafka partition or a file, and a position says how
// far a table has read a stream. A checkpoint is the events, dead letters and positions that one commit publishes. A
// pass is one stretch of reading, which ends when the job stops or must open a table again.

// buffer gathers the next checkpoint of one table. Workers add to it, and the table's writer takes from it. It is safe
// for concurrent use.
//
// Its invariant: for each position in the field reached, the events of all records before the position have been added,
// and no event of a later record. So whenever the writer takes a checkpoint, the events and the positions agree.
type buffer struct {
	account *memory.Account
	spills  *spillArea
	log     *zap.Logger
	// full receives when the pending checkpoint can take no more, and must be committed.
	full chan struct{}

	mu      sync.Mutex
	pending *pendingCheckpoint
	// taken is the checkpoint that is being committed, or nil.
	taken *pendingCheckpoint
	// reached says how far the table has read each stream, counting what is committed and what is buffered.
	reached map[streamKey]readPoint
}

// pendingCheckpoint is events that are not committed yet, and the positions just after them.
type pendingCheckpoint struct {
	events *lsm.Buffer
	// truncates are those of the sources whose key is the table's key, in the order of their arrival.
	truncates []Truncate
	// positions holds only the positions that have moved.
	positions map[streamKey]source.Position
	// records counts the records that the positions have moved over, by source name.
	records map[string]int64
	// movedSince is when the positions first moved, or the timestamp of the first record in the batch that moved them,
	// if that is earlier.
	movedSince time.Time
	// oldestMillis holds, by source name, the lowest timestamp among the first records of the batches that have given
	// events.
	oldestMillis map[string]int64
	// deadLetters are the records that have failed in decoding or in a SELECT. Events that cannot be merged into their
	// rows are found only during the commit.
	deadLetters     []deadletter.DeadLetter
	deadLetterBytes int64
	// withdrawn holds the stored dead letters to remove: those of lines that were read half written, and are now
	// complete.
	withdrawn []deadletter.DeadLetter

	spillState
	// drainingBytes is the memory that must go back to the memory pool, through buffer.account, when the checkpoint is
	// released.
	drainingBytes int64
	// isFull is set once the checkpoint must give up its memory and cannot spill its events to a temporary file.
	isFull bool
	// isDue is set if the writer would have taken the checkpoint, but waits for the rest of a table source's snapshot.
	isDue bool
	// wasTaken is closed when the writer takes the checkpoint.
	wasTaken chan struct{}
}

func newPendingCheckpoint() *pendingCheckpoint {
	return &pendingCheckpoint{
		events:       &lsm.Buffer{},
		positions:    map[streamKey]source.Position{},
		records:      map[string]int64{},
		oldestMillis: map[string]int64{},
		wasTaken:     make(chan struct{}),
	}
}

// isEmpty reports whether the checkpoint would change nothing but positions.
func (p *pendingCheckpoint) isEmpty() bool {
	return p.events.Len() == 0 && len(p.truncates) == 0 && len(p.deadLetters) == 0 && len(p.withdrawn) == 0
}

func (p *pendingCheckpoint) bytes() int64 { return p.events.Bytes() + p.deadLetterBytes }

func newBuffer(pool *memory.Pool, spills *spillArea, log *zap.Logger) *buffer {
	b := &buffer{
		spills:  spills,
		log:     log,
		full:    make(chan struct{}, 1),
		pending: newPendingCheckpoint(),
		reached: map[streamKey]readPoint{},
	}
	b.account = pool.Open(b.spill)
	return b
}

// startAt begins a pass over one source. A stream that the buffer already knows keeps the position that it has reached.
func (b *buffer) startAt(sourceName string, positions []source.Position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, position := range positions {
		key := streamKey{sourceName, position.Stream}
		if known, isKnown := b.reached[key]; isKnown {
			position = known.position
		}
		b.reached[key] = readPoint{position: position}
	}
}

// reachedIn returns the positions that the table has reached in the streams of one source, in a fixed order.
func (b *buffer) reachedIn(sourceName string) (positions []source.Position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, point := range b.reached {
		if key.sourceName == sourceName {
			positions = append(positions, point.position)
		}
	}
	slices.SortFunc(positions, func(a, b source.Position) int { return a.Compare(b.Stream) })
	return positions
}

func (b *buffer) reachedAt(key streamKey) (position source.Position, isKnown bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	point, isKnown := b.reached[key]
	return point.position, isKnown
}

func (b *buffer) streamCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.reached)
}

// add buffers what a batch of a source has given the table. It waits while the pending checkpoint is full.
func (b *buffer) add(ctx context.Context, sourceName string, d *delivery, end readPoint) error {
	b.mu.Lock()
	for b.pending.isFull || b.pending.holdsBack(streamKey{sourceName, end.position.Stream}) {
		wasTaken := b.pending.wasTaken
		b.mu.Unlock()
		select {
		case <-wasTaken:
		case <-ctx.Done():
			return ctx.Err()
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()

	p := b.pending
	wasEmpty := p.isEmpty()
	bytesBefore := p.bytes()
	p.events.Add(d.events)
	if d.truncates != nil {
		p.truncates = append(p.truncates, *d.truncates...)
	}
	for _, withdrawn := range d.withdrawn {
		// If an earlier pass has read the half-written line, its dead letter may still be in this checkpoint.
		isWithdrawn := func(l deadletter.DeadLetter) bool { return l.ID == withdrawn.ID }
		p.deadLetters = slices.DeleteFunc(p.deadLetters, isWithdrawn)
		p.withdrawn = append(p.withdrawn, withdrawn)
	}
	for i := range d.deadLetters {
		p.deadLetters = append(p.deadLetters, d.deadLetters[i])
		p.deadLetterBytes += d.deadLetters[i].Bytes()
	}
	b.account.Grow(p.bytes() - bytesBefore)
	b.advance(sourceName, end)
	if p.isDue && !p.isWithinStep() {
		b.markFull(p)
	}
	if p.isEmpty() {
		return nil
	}
	if wasEmpty {
		b.log.Debug("buffering")
	}
	if oldest := p.oldestMillis[sourceName]; oldest == 0 || end.firstMillis < oldest {
		p.oldestMillis[sourceName] = end.firstMillis
	}
	return nil
}

// skipTo moves the table's positions over records that had nothing for the table. The events of all records before the
// points must have been added.
func (b *buffer) skipTo(sourceName string, points []readPoint) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, point := range points {
		b.advance(sourceName, point)
	}
}

// advance moves the position in one stream, unless the table is already further.
func (b *buffer) advance(sourceName string, to readPoint) {
	key := streamKey{sourceName, to.position.Stream}
	from, isKnown := b.reached[key]
	isOtherTablesFile := !isKnown && key.Path != ""
	if isOtherTablesFile || to.position.Order(from.position) <= 0 {
		return
	}
	p := b.pending
	if len(p.positions) == 0 {
		p.movedSince = time.Now()
		isNewToTable := to.firstOffset >= from.position.Offset
		if isNewToTable && to.firstMillis > 0 && to.firstMillis < p.movedSince.UnixMilli() {
			p.movedSince = time.UnixMilli(to.firstMillis)
		}
	}
	// The pass may have begun before this table's position, for the sake of a table that was further behind.
	offsets := max(1, to.position.Offset-from.position.Offset)
	p.records[sourceName] += max(0, min(to.records-from.records, offsets))
	p.positions[key] = to.position
	b.reached[key] = to
}

// skippedRecords is a pending checkpoint that has only positions.
type skippedRecords struct {
	positions map[streamKey]source.Position
	count     int64
	// since is pendingCheckpoint.movedSince.
	since time.Time
}

// skipped describes the pending checkpoint if it is empty, and otherwise returns nil.
func (b *buffer) skipped() *skippedRecords {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pending
	if !p.isEmpty() || p.isFull {
		return nil
	}
	skipped := &skippedRecords{positions: maps.Clone(p.positions), since: p.movedSince}
	for _, records := range p.records {
		skipped.count += records
	}
	return skipped
}

func (b *buffer) isEmpty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pending.isEmpty()
}

// recordCount returns the number of records that the pending checkpoint covers.
func (b *buffer) recordCount() (count int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, records := range b.pending.records {
		count += records
	}
	return count
}

// take returns the pending checkpoint and starts the next. The caller must release the checkpoint, even after an error.
func (b *buffer) take() (*pendingCheckpoint, error) {
	b.mu.Lock()
	p := b.pending
	b.pending = newPendingCheckpoint()
	b.taken = p
	p.drainingBytes += b.account.Drain()
	close(p.wasTaken)
	select {
	case <-b.full:
	default:
	}
	b.mu.Unlock()

	p.spilling.Wait()
	return p, p.spillErr
}

func (b *buffer) release(p *pendingCheckpoint) {
	b.mu.Lock()
	b.taken = nil
	b.mu.Unlock()
	p.events.Release()
	b.spills.files.Add(-p.spillCount)
	b.account.Free(p.drainingBytes)
}

// staleness returns the age of the oldest record of a source whose events are buffered and not committed, or 0.
func (b *buffer) staleness(sourceName string, now time.Time) (age time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range []*pendingCheckpoint{b.pending, b.taken} {
		if p != nil && p.oldestMillis[sourceName] > 0 {
			age = max(age, now.Sub(time.UnixMilli(p.oldestMillis[sourceName])))
		}
	}
	return age
}

// close drops what is not committed.
func (b *buffer) close() {
	p, _ := b.take() // A failed spill no longer matters.
	b.release(p)
	b.account.Close()
}
