package keyless

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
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
	// RowIDs is where a table with a 'merger.key' finds its keys.
	RowIDs *lsm.Store
	// Meter may be nil.
	Meter *Meter
	// Serial does one thing at a time, so that a simulation can be repeated.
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
	plan    *catalog.Table
	options *dataevolution.Options

	mu     sync.Mutex
	Change dataevolution.Change
}

// inParallel does some jobs that each read so many columns, on as many cores as the memory allows. Each is told how much its
// file may buffer, and returns the files that it has finished, even with an error. They are added in the jobs' order.
func (d *Draft) inParallel(ctx context.Context, jobs, columns int, work func(ctx context.Context, job int, bufferBytes int64) ([]paimon.Placed, error)) error {
	// One more than the cores, since each waits for the disk at times.
	workers := max(1, min(int64(runtime.GOMAXPROCS(0)+1), d.MemoryBytes/readerShare*2/columnBytes/int64(max(1, columns))))
	if d.Serial {
		workers = 1
	}
	files := make([][]paimon.Placed, jobs)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(int(workers))
	for job := range jobs {
		group.Go(func() (err error) {
			err = ctx.Err()
			if err == nil {
				files[job], err = work(ctx, job, min(max(d.MemoryBytes/writerShare/workers, 1<<20), 64<<20))
			}
			return err
		})
	}
	err := group.Wait()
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
