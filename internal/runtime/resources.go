package runtime

import (
	"os"
	"path/filepath"
	"sync"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/runtime/memory"
	"merger/internal/runtime/scheduler"
	"merger/internal/state"
	"merger/sink"
)

// stateCacheFolder is the subfolder of the state folder that holds the local copies of durable state.
const stateCacheFolder = "durable"

// resources is what all tables of one job, or of one statement, have in common. A process runs its job and its
// statements one after another, so it has one set of resources at a time.
type resources struct {
	scheduler *scheduler.Scheduler
	// pool bounds the memory of the events (rows bound for a table) that a job has buffered.
	pool   *memory.Pool
	spills *spillArea
	// sinks is the part of the resources that package sink uses.
	sinks *sink.Resources
	// localState is the one Pebble database, which caches the latest row of each key of all tables. It is nil until a
	// table needs that cache.
	localState *lsm.DB
}

// openResources returns the resources for writing some tables. They must be closed, after the tables.
func openResources(options Options, tables []*catalog.Table) (*resources, error) {
	if err := os.MkdirAll(options.StateFolder, 0o700); err != nil {
		return nil, err
	}
	budget := options.Budget()
	r := &resources{
		scheduler: scheduler.New(),
		pool:      memory.NewPool(budget.Events()),
		spills:    newSpillArea(options.StateFolder),
	}
	if options.Clock != nil {
		r.scheduler = scheduler.Inline()
	}
	var locations []string
	for _, table := range tables {
		locations = append(locations, table.Location())
	}
	openDB := sync.OnceValue(func() error { return r.openLocalState(options, locations) })

	// The memory for writing is divided among the commits that run at once, however many tables there are. One commit
	// has a Parquet file open for each of the scheduler's worker goroutines, and one for a compaction. Each further
	// commit opens one more.
	commits := int64(max(1, min(len(tables), r.scheduler.Slots())))
	filesOfOneCommit := int64(r.scheduler.Workers() + 1)
	r.sinks = &sink.Resources{
		Log:         options.Log,
		Clock:       options.Clock,
		Scheduler:   r.scheduler,
		StateCache:  state.OpenCache(filepath.Join(options.StateFolder, stateCacheFolder), locations),
		SpillFolder: options.StateFolder,
		WriterBytes: budget.Writers() / (filesOfOneCommit + commits - 1) * filesOfOneCommit,
		SorterBytes: budget.Sorter() / commits,
		DraftBytes:  options.MemoryBytes / commits,
		OpenState: func(table *catalog.Table) (*lsm.State, error) {
			if err := openDB(); err != nil {
				return nil, err
			}
			return r.localState.OpenState(table.Location())
		},
	}
	return r, nil
}

func (r *resources) openLocalState(options Options, locations []string) (err error) {
	r.localState, err = openPebble(options.StateFolder, locations, lsm.Options{
		MemoryBytes: options.Budget().State(),
		Log:         options.Log,
		NewPacer:    r.scheduler.NewPacer,
	})
	return err
}

func (r *resources) close() error {
	if r.localState == nil {
		return nil
	}
	return r.localState.Close()
}
