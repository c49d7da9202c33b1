package runtime

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/source"
)

const (
	// parts divides the memory for events: one part fills, one goes to disk, and one is being committed.
	parts = 3
	// spillsMax bounds a checkpoint, and so the disk that it takes. A larger one meets each row more often, and still
	// writes it only once.
	spillsMax = 40
	// diskShare leaves most of the free disk to the rows that the events will make.
	diskShare = 8
)

// intake gathers the next checkpoint of a table. It is where reading waits for writing.
type intake struct {
	partBytes int64
	folder    string
	freeBytes func() int64
	log       *zap.Logger
	// full receives when the checkpoint can take no more.
	full chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// taken is the checkpoint that is being committed, or nil.
	pending, taken *pending
	// leavingBytes is the memory of the events that are being spilled or committed.
	leavingBytes int64
	refused      bool
}

// pending is events and the positions just after them.
type pending struct {
	events    *lsm.Buffer
	positions map[streamKey]source.Position
	records   map[*input]int64
	// oldestMillis holds the lowest timestamp of the records.
	oldestMillis map[*input]int64
	// letters are the records that have failed before the merge.
	letters      []deadletter.Letter
	lettersBytes int64
	// withdrawn are the letters of half-written lines that have been finished.
	withdrawn []deadletter.Letter
	// errorWindows are those of the sources once the checkpoint has been committed.
	errorWindows map[*input]errorWindow

	// spills counts those that have begun, and spilling those that have not ended.
	spills, spilling int
	spillErr         error
	// outgrown is set once the events have filled their memory, and may not go to disk.
	outgrown bool
}

func newPending() *pending {
	return &pending{events: &lsm.Buffer{}, positions: map[streamKey]source.Position{}, records: map[*input]int64{}, oldestMillis: map[*input]int64{}}
}

func (p *pending) bytes() int64 { return p.events.Bytes() + p.lettersBytes }

func newIntake(memoryBytes int64, folder string, log *zap.Logger) *intake {
	in := &intake{partBytes: memoryBytes / parts, folder: folder, log: log, full: make(chan struct{}, 1), pending: newPending()}
	in.changed.L = &in.mu
	in.freeBytes = func() int64 { return freeBytes(folder) }
	return in
}

func freeBytes(folder string) int64 {
	usage, _ := vfs.Default.GetDiskUsage(folder) // If it is unknown, nothing is spilled.
	return int64(min(usage.AvailBytes, math.MaxInt64))
}

func (in *intake) isFull() bool {
	p := in.pending
	return p.spillErr != nil || p.lettersBytes >= in.partBytes || p.outgrown
}

// add buffers a lane's batch, which ends at a position. It waits while there is no room, which is what pauses fetching.
func (in *intake) add(l *lane, key streamKey, end source.Position, records int, oldestMillis int64) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for !in.refused && (in.isFull() || (in.leavingBytes > 0 && in.leavingBytes+in.pending.bytes() >= parts*in.partBytes)) {
		in.changed.Wait()
	}
	if in.refused {
		return context.Canceled
	}
	p := in.pending
	if len(p.positions) == 0 {
		in.log.Debug("buffering")
	}
	p.events.Add(&l.batch)
	p.records[key.input] += int64(records)
	if records > 0 {
		p.oldestMillis[key.input] = min(oldestMillis, cmp.Or(p.oldestMillis[key.input], oldestMillis))
	}
	p.withdrawn = append(p.withdrawn, l.withdrawn...)
	for i := range l.letters {
		p.letters = append(p.letters, l.letters[i])
		p.lettersBytes += l.letters[i].Bytes()
	}
	p.positions[key] = end
	if p.events.Bytes() >= in.partBytes {
		p.outgrown = p.spills == spillsMax || int64(p.spills+1)*in.partBytes > in.freeBytes()/diskShare
		if !p.outgrown {
			in.spill(p)
		}
	}
	in.announce()
	return nil
}

func (in *intake) announce() {
	if in.isFull() {
		select {
		case in.full <- struct{}{}:
		default:
		}
	}
}

// spill starts to move the events in memory to disk.
func (in *intake) spill(p *pending) {
	bytes := p.events.Bytes()
	write := p.events.Detach()
	p.spills++
	p.spilling++
	in.leavingBytes += bytes
	in.log.Debug("spilling", zap.Int64("bytes", bytes))
	go func() {
		err := write(in.folder)
		in.mu.Lock()
		defer in.mu.Unlock()
		p.spillErr = cmp.Or(p.spillErr, err)
		p.spilling--
		in.leavingBytes -= bytes
		in.announce()
		in.changed.Broadcast()
	}()
}

// refuse turns away all later batches.
func (in *intake) refuse() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refused = true
	in.changed.Broadcast()
}

// take returns the checkpoint, which must be released even with an error, and starts the next.
func (in *intake) take() (*pending, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.full:
	default:
	}
	taken := in.pending
	in.pending = newPending()
	in.taken = taken
	in.leavingBytes += taken.bytes()
	in.changed.Broadcast()
	for taken.spilling > 0 {
		in.changed.Wait()
	}
	return taken, taken.spillErr
}

func (in *intake) release(p *pending) {
	bytes := p.bytes()
	p.events.Release()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken = nil
	in.leavingBytes -= bytes
	in.changed.Broadcast()
}

// staleness returns the age of a source's oldest record that has been read and not committed, or 0.
func (in *intake) staleness(of *input, now time.Time) (age time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range []*pending{in.pending, in.taken} {
		if p != nil && p.oldestMillis[of] > 0 {
			age = max(age, now.Sub(time.UnixMilli(p.oldestMillis[of])))
		}
	}
	return age
}

// discard drops what was not committed.
func (in *intake) discard() {
	p, _ := in.take()
	in.release(p)
}
