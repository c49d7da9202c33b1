package keyless

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"merger/engine/dataevolution"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// The shares of the memory budget, as divisors.
const (
	joinShare   = 2
	sorterShare = 10
	// writerShare is for the files that are being written, and readerShare for those that are being read.
	writerShare = 8
	readerShare = 8
	// columnBytes is about what a column takes while it is read: a page and a dictionary of Paimon's, and their values.
	columnBytes = 3 << 20
)

// Resources are what a writer may use.
type Resources struct {
	MemoryBytes int64
	// Folder takes the files, which have no names, of what does not fit in memory.
	Folder string
	// Meter may be nil.
	Meter *Meter
	// Serial does one thing at a time, for a caller whose callbacks must not run in parallel.
	Serial bool
}

// Meter tells how far a statement is. It may be read at any time.
type Meter struct {
	phase       atomic.Pointer[string]
	done, total atomic.Int64
}

// Read returns what is being done, to how many rows so far, and to how many in all, or 0 if that is not known.
func (m *Meter) Read() (phase string, done, total int64) {
	if text := m.phase.Load(); text != nil {
		phase = *text
	}
	return phase, m.done.Load(), m.total.Load()
}

func (m *Meter) start(phase string, total int64) {
	if m != nil {
		m.phase.Store(&phase)
		m.done.Store(0)
		m.total.Store(total)
	}
}

func (m *Meter) add(rows int64) {
	if m != nil {
		m.done.Add(rows)
	}
}

// Draft is a change of a view, in the making.
type Draft struct {
	*View
	Resources
	plan      *catalog.Table
	options   *dataevolution.Options
	scheduler kind.Scheduler
	// hasMergeState is set if each row has hidden merge state.
	hasMergeState bool

	mu     sync.Mutex
	Change dataevolution.Change
}

// inParallel runs jobs that each read some number of columns, on as many cores as are spare and as the memory allows.
// Each job is told how much its files may buffer. It returns the files that it has finished, even if it fails. The files
// are added to the draft in the order of the jobs.
func (d *Draft) inParallel(
	ctx context.Context, jobs, columns int,
	work func(ctx context.Context, job int, bufferBytes int64) ([]paimon.Placed, error),
) error {
	fitInMemory := d.MemoryBytes / readerShare * 2 / columnBytes / int64(max(1, columns))
	workers := max(1, min(int64(d.scheduler.Workers()), fitInMemory))
	if d.Serial {
		workers = 1
	}
	bufferBytes := min(max(d.MemoryBytes/writerShare/workers, 1<<20), 64<<20)
	files := make([][]paimon.Placed, jobs)
	var started atomic.Int64
	err := d.scheduler.ForEach(ctx, min(int(workers), jobs), func(ctx context.Context, _ int) error {
		for {
			job := int(started.Add(1)) - 1
			if job >= jobs {
				return nil
			}
			err := ctx.Err()
			if err != nil {
				return err
			}
			files[job], err = work(ctx, job, bufferBytes)
			if err != nil {
				return err
			}
		}
	})
	d.Change.Added = append(d.Change.Added, slices.Concat(files...)...)
	return err
}

// Discard deletes the files of a draft that nobody has tried to commit.
func (d *Draft) Discard(ctx context.Context) {
	d.discard(ctx, d.Change.Added)
}

func (d *Draft) discard(ctx context.Context, files []paimon.Placed) {
	for _, f := range files {
		_ = d.table.DeletePlaced(context.WithoutCancel(ctx), f) // An orphan does no harm.
	}
}

func (d *Draft) remove(id paimon.BucketID, files []*paimon.DataFile) {
	d.Change.Removed = append(d.Change.Removed, placed(id, files)...)
}

func (d *Draft) addMask(m dataevolution.Mask) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Change.Masks = append(d.Change.Masks, m)
}

// idsOf returns the ids of the table's columns that are marked.
func (v *View) idsOf(wanted []bool) (ids []int) {
	for column, f := range v.fields() {
		if wanted[column] {
			ids = append(ids, dataevolution.IDs(f)...)
		}
	}
	return ids
}
