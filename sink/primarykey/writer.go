// Package primarykey writes and reads tables that have a primary key.
//
// Each bucket is a list of sorted runs. A checkpoint, which is a job's periodic commit, folds (merges) its events, the
// buffered inserts, updates and deletes, into the rows of their keys, and writes the changed rows as one new run.
// Deletion vectors mark the rows that these replace, so a reader never has to merge. Compactions merge runs in the
// background.
//
// Local state, in Pebble, caches each key's row, so that the fold need not read the table's files. Local state changes
// only after a commit has been published, and is therefore never ahead of the table.
//
// If the primary key omits a partition column, a key's row moves to the partition that its values name. Local state
// then also maps each key to its partition; see move.go.
//
// One goroutine drives a Writer. The Writer folds buckets in parallel.
package primarykey

import (
	"context"
	"errors"
	"math"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// The bounds on the size of a Parquet row group.
const (
	rowGroupBytesMin = 1 << 20
	rowGroupBytesMax = 64 << 20
)

// Writer is the kind.Writer of a table with a primary key.
type Writer struct {
	table     *catalog.Table
	committer *checkpoint.Committer
	resources *kind.Resources
	log       *zap.Logger
	// rowGroupBytes is how much each open Parquet file may buffer.
	rowGroupBytes int64
	// started is set once Start has moved all rows into the definition's number of buckets.
	started bool
	// tally counts the events that commits have merged since the last TakeTally.
	tally partialupdate.Tally

	local *lsm.State
	// labelled is the snapshot that local state last recorded as the one it caches.
	labelled *paimon.Snapshot
	// loaded is the state that Loaded was last given: the state at Open, or a later one that another writer has
	// committed.
	loaded *paimon.State
	// resets counts how often the local state has been emptied. Uncommitted changes that were prepared before such a
	// reset are invalid.
	resets int

	// compactions holds the unpublished compactions, oldest first. No two of them have a sorted run in common.
	compactions []*compaction
	// compactionDone gets a value when one of the compactions has finished.
	compactionDone chan struct{}
	// horizonMillis is the oldest record timestamp among the events of the last commit that wrote rows. A compaction
	// takes it as the present time when it decides whether a tombstone has expired.
	horizonMillis int64
	// icebergMisreads is set for each schema id whose files must be rewritten before Iceberg's readers can read them.
	icebergMisreads map[int64]bool
}

// Open opens the table's local state, and brings it in line with the committer's state.
func Open(
	ctx context.Context, table *catalog.Table, committer *checkpoint.Committer, resources *kind.Resources,
	log *zap.Logger,
) (*Writer, error) {
	local, err := resources.OpenState(table)
	if err != nil {
		return nil, err
	}
	// Each worker of a fold has one file open, and so has a background compaction.
	openFiles := int64(resources.Scheduler.Workers() + 1)
	w := &Writer{
		table:           table,
		committer:       committer,
		resources:       resources,
		log:             log,
		rowGroupBytes:   min(max(resources.WriterBytes/openFiles, rowGroupBytesMin), rowGroupBytesMax),
		local:           local,
		compactionDone:  make(chan struct{}, 1),
		horizonMillis:   math.MinInt64,
		icebergMisreads: map[int64]bool{},
	}
	if err := w.Loaded(ctx, committer.State()); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return w, nil
}

// Start moves the rows into the number of buckets that the table's definition has, if they are not there yet.
func (w *Writer) Start(ctx context.Context) error {
	if w.needsRescale(w.committer.State()) {
		if err := w.committer.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, &rescale{w.newStaged()}); err != nil {
			return err
		}
	}
	w.started = true
	return nil
}

func (w *Writer) needsRescale(state *paimon.State) bool {
	return slices.ContainsFunc(state.Buckets(), w.table.NeedsRescale)
}

// Close implements kind.Writer.
func (w *Writer) Close() error {
	w.stopCompactions()
	return w.local.Close()
}

// BeginWrite fails if the table has a newer definition, whose merge rules the fold would not follow.
func (w *Writer) BeginWrite(ctx context.Context, cp *checkpoint.Checkpoint) error {
	// If another writer of the same buckets commits first, the whole fold must be repeated.
	cp.CostlyToRepeat = true
	return w.committer.Refresh(ctx)
}

// TakeTally implements kind.Writer.
func (w *Writer) TakeTally() partialupdate.Tally {
	tally := w.tally
	w.tally = nil
	return tally
}

// newRun returns a writer of one sorted run.
func (w *Writer) newRun(id paimon.BucketID, purpose paimon.Purpose, level int32) *paimon.RunWriter {
	return w.table.NewRunWriter(id, purpose, level, w.rowGroupBytes)
}
