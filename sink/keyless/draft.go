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

// A View is a table at one snapshot. It consists of row ranges: spans of consecutive row ids, each with the files that
// hold its columns, and with a deletion vector that marks its deleted rows.

// A draft's memory is divided by these numbers to get the memory for each purpose.
const (
	// sorterDivisor is for one external sort.
	sorterDivisor = 10
	// writerDivisor is for the row groups of all files that are being written.
	writerDivisor = 8
	// readerDivisor is for all files that are being read.
	readerDivisor = 4
)

const (
	// columnReadBytes is about what one column takes while it is read: a Parquet page, a dictionary, and their values.
	columnReadBytes = 3 << 20
	// rowGroupBytesMin and rowGroupBytesMax bound the size of a Parquet row group.
	rowGroupBytesMin = 1 << 20
	rowGroupBytesMax = 64 << 20
)

// Resources are what a draft may use.
type Resources struct {
	MemoryBytes int64
	// Folder takes the temporary files of whatever does not fit in memory.
	Folder string
	// Meter may be nil.
	Meter *Meter
	// Serial is set to work on one row range at a time, for a caller whose callbacks must not run in parallel.
	Serial bool
}

// Draft is a change of a View that has not been committed. Its methods write files, and record them in Change.
type Draft struct {
	*View
	Resources
	Change dataevolution.TableChange

	definition *catalog.Table
	options    *dataevolution.Options
	scheduler  kind.Scheduler
	// hasMergeState is set if each row stores data for the merge rules beside its columns, as in a table with a
	// 'merger.key'.
	hasMergeState bool
	// mu guards what the jobs of inParallel add to the draft.
	mu sync.Mutex
}

// parallelJob is one of the jobs of inParallel. The files that it writes may buffer up to bufferBytes in memory. It
// returns the files that it has finished, even if it fails.
type parallelJob = func(ctx context.Context, job int, bufferBytes int64) ([]paimon.BucketFile, error)

// inParallel runs jobs that each read some number of columns, on as many cores as are spare and as the memory allows.
// It adds their files to the draft in the order of the jobs.
func (d *Draft) inParallel(ctx context.Context, jobs, columns int, work parallelJob) error {
	fitInMemory := d.MemoryBytes / readerDivisor / columnReadBytes / int64(max(1, columns))
	workers := max(1, min(int64(d.scheduler.Workers()), fitInMemory))
	if d.Serial {
		workers = 1
	}
	bufferBytes := min(max(d.MemoryBytes/writerDivisor/workers, rowGroupBytesMin), rowGroupBytesMax)
	files := make([][]paimon.BucketFile, jobs)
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

// Discard deletes the draft's data files. Call it only if nobody has tried to commit the draft.
func (d *Draft) Discard(ctx context.Context) { d.deleteFiles(ctx, d.Change.Added) }

func (d *Draft) deleteFiles(ctx context.Context, files []paimon.BucketFile) {
	for _, file := range files {
		// If this fails, a later cleanup of the files that no snapshot names deletes the file.
		_ = d.table.DeleteBucketFile(context.WithoutCancel(ctx), file)
	}
}

// removeFiles records that the change removes some stored files from the table.
func (d *Draft) removeFiles(id paimon.BucketID, files []*paimon.DataFile) {
	d.Change.Removed = append(d.Change.Removed, inBucket(id, files)...)
}

// setDeletionVector records a row range's new deletion vector. The jobs of inParallel may call it.
func (d *Draft) setDeletionVector(vector dataevolution.DeletionVector) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Change.DeletionVectors = append(d.Change.DeletionVectors, vector)
}

func inBucket(id paimon.BucketID, files []*paimon.DataFile) []paimon.BucketFile {
	var placed []paimon.BucketFile
	for _, file := range files {
		placed = append(placed, paimon.BucketFile{Bucket: id, DataFile: file})
	}
	return placed
}
