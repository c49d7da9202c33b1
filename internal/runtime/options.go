package runtime

import (
	"os"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/runtime/memory"
	"merger/internal/runtime/status"
	"merger/internal/runtime/tablesource"
	"merger/internal/source"
	"merger/sink"
	"merger/sink/keyless"
)

// Options are the settings of a process. They hold nothing that must be closed.
type Options struct {
	// StateFolder holds the local state of all tables (a cache of their rows), and the temporary files for buffered
	// rows that do not fit in memory.
	StateFolder string
	// MemoryBytes is the memory budget, for all tables together.
	MemoryBytes int64
	// UntilCaughtUp ends each unbounded source after the records that it holds when reading starts.
	UntilCaughtUp bool
	// Patient makes sources wait for brokers that are restarting, instead of failing.
	Patient bool
	// IsUnannounced keeps the job from telling others how far it has read, as suits a job that fills temporary tables.
	IsUnannounced bool
	Log           *zap.Logger
	// Assignment lists the buckets (hash partitions of tables) that the process writes. It is nil unless the process is
	// an instance of a group: one of several processes that share a job.
	Assignment *Assignment
	// Board, if set, is told how the job is doing.
	Board *status.Board
	// Meter, if set, follows the progress of a statement on a table without a primary key.
	Meter *keyless.Meter

	// OpenSource, if set, is called in place of the connector's Open. Simulations set it.
	OpenSource func(name string, r source.Runtime) (source.Source, error)
	// Clock, if set, replaces the machine's clock in commits. Each table then also does one thing at a time, so that a
	// simulation can be repeated from its seed.
	Clock checkpoint.Clock
}

// Budget returns MemoryBytes, as a type whose methods divide the memory among its purposes.
func (o Options) Budget() memory.Budget { return memory.Budget(o.MemoryBytes) }

// Open opens one of a job's sources. It does not connect yet.
func (o Options) Open(plan *config.Source, r source.Runtime) (source.Source, error) {
	if o.OpenSource != nil {
		return o.OpenSource(plan.Name, r)
	}
	if plan.Table() != nil {
		return tablesource.Open(plan.NarrowedTable(), r, o.StateFolder), nil
	}
	return plan.Source.Open(r)
}

// NewSorter returns a sorter for a statement that writes no table.
func (o Options) NewSorter() *lsm.Sorter {
	_ = os.MkdirAll(o.StateFolder, 0o700) // If this fails, so may the first spill.
	return &lsm.Sorter{BytesMax: o.Budget().Sorter(), Folder: o.StateFolder}
}

// isAssigned reports false for a table of which this instance of a group has no bucket.
func (o Options) isAssigned(table *catalog.Table) bool {
	return o.Assignment == nil || o.Assignment.Buckets[table.Location()] != nil
}

func (o Options) sinkOptions(table *catalog.Table) sink.Options {
	options := sink.Options{Meter: o.Meter}
	if o.Assignment != nil && o.isAssigned(table) {
		options.Buckets = o.Assignment.Buckets[table.Location()]
		options.Name = o.Assignment.Name
		options.Yields = o.Assignment.Yields
	}
	return options
}
