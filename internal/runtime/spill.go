package runtime

import (
	"math"
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// A table's buffer gathers events (rows bound for the table) for its next commit. Those events are the pending
// checkpoint. When the memory pool runs short, a buffer spills: it sorts its events into a temporary file, a spill.

const (
	// A checkpoint may spill spillsMin times, or more often until it has spilled checkpointBytes. That bounds its disk
	// space, and the time that its commit takes. The bound is high because large checkpoints are cheap: a row is
	// written once, however many events it has had. It is no lower for a job with little memory, whose tables are just
	// as large.
	spillsMin       = 40
	checkpointBytes = 4 << 30
	// spillsMax bounds the memory of a commit, which holds a block of each spill.
	spillsMax = 256
	// spillFilesMax bounds the spills of all tables together, since each spill is an open file.
	spillFilesMax = 2000
	// diskDivisor limits the spills of a checkpoint to a fraction of the free disk space. The rest is for the rows that
	// the commit will merge from the events and store.
	diskDivisor = 8
)

// spillArea is where the buffers of all tables put the events that do not fit in memory.
type spillArea struct {
	folder    string
	freeBytes func() int64
	// files counts the spills that exist.
	files atomic.Int64
	// writing holds an element for each spill that is being sorted and written.
	writing chan struct{}
}

func newSpillArea(folder string) *spillArea {
	freeBytes := func() int64 {
		usage, _ := vfs.Default.GetDiskUsage(folder) // If the free space is unknown, nothing is spilled.
		return int64(min(usage.AvailBytes, math.MaxInt64))
	}
	return &spillArea{folder: folder, freeBytes: freeBytes, writing: make(chan struct{}, goruntime.GOMAXPROCS(0)+1)}
}

// spillState is what a pending checkpoint has moved to disk.
type spillState struct {
	spillCount   int64
	spilledBytes int64
	// spilling counts the spills that are still being written.
	spilling sync.WaitGroup
	spillErr error
}

// isLargeEnough reports whether a checkpoint should be committed before it spills some more bytes.
func (s *spillState) isLargeEnough(bytes int64) bool {
	return s.spillCount >= spillsMin && s.spilledBytes+bytes > checkpointBytes
}

func (a *spillArea) hasRoom(p *pendingCheckpoint, bytes int64) bool {
	return p.spillCount < spillsMax &&
		(!p.isLargeEnough(bytes) || p.isWithinStep()) &&
		a.files.Load() < spillFilesMax &&
		p.spilledBytes+bytes <= a.freeBytes()/diskDivisor
}

// spill gives the buffer's memory back, as the pool asks. It starts to write the events to a sorted file. If that is
// not possible, it asks the writer for an early checkpoint.
func (b *buffer) spill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pending
	bytes := b.account.Drain()
	if bytes == 0 {
		return
	}
	// The buffer also holds dead letters (bad records that the commit will store), which cannot be spilled.
	eventBytes := bytes - p.deadLetterBytes
	if eventBytes <= p.deadLetterBytes || !b.spills.hasRoom(p, eventBytes) {
		p.drainingBytes += bytes
		b.markFull(p)
		return
	}
	b.account.Free(p.deadLetterBytes)
	b.account.Grow(p.deadLetterBytes)

	b.log.Debug("spilling", zap.Int64("bytes", eventBytes))
	write := p.events.Detach()
	// A checkpoint that has only some changes of a table source's snapshot must keep room for the others.
	p.isDue = p.isDue || (p.isWithinStep() && (p.isLargeEnough(eventBytes) || p.spillCount > spillsMax/2))
	p.spillCount++
	p.spilledBytes += eventBytes
	b.spills.files.Add(1)
	p.spilling.Go(func() {
		b.spills.writing <- struct{}{}
		err := write(b.spills.folder)
		<-b.spills.writing
		if err != nil {
			b.failSpill(p, err)
		}
		b.account.Free(eventBytes)
	})
}

// failSpill has the writer take a checkpoint at once, so that it meets the error.
func (b *buffer) failSpill(p *pendingCheckpoint, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.spillErr == nil {
		p.spillErr = err
	}
	if p == b.pending {
		b.markFull(p)
	}
}

func (b *buffer) markFull(p *pendingCheckpoint) {
	p.isFull = true
	notify(b.full)
}

// notify sends on a channel with room for one element, unless an element is already waiting there.
func notify(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
