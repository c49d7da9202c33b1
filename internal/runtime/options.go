package runtime

import (
	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/runtime/memory"
	"merger/internal/runtime/scheduler"
	"merger/internal/runtime/status"
	"merger/internal/source"
	"merger/sink/keyless"
)

// Options are the resources of a process.
type Options struct {
	// StateFolder holds a folder of local state for each table.
	StateFolder string
	MemoryBytes int64
	// UntilCaughtUp ends unbounded sources at what they hold when the job starts.
	UntilCaughtUp bool
	// Patient waits for brokers that are restarting.
	Patient bool
	Log     *zap.Logger
	// Claims, if not nil, keeps the run's token for each table, so that it can go on after a change of schema.
	Claims map[string]string
	// Part is set in an instance of a group.
	Part *Part
	// Board, if set, is told how the job is doing.
	Board *status.Board
	// Meter, if set, follows a statement on a table without a key.
	Meter *keyless.Meter
	// Scheduler is the process's.
	Scheduler *scheduler.Scheduler
	// OpenSource, if set, is called in place of the connector's Open. Simulations set it.
	OpenSource func(name string, r source.Runtime) (source.Source, error)
	// Clock is set by a simulation. Tables then also do one thing at a time, so that it can be repeated.
	Clock checkpoint.Clock
}

// Budget returns MemoryBytes, ready to be divided.
func (o Options) Budget() memory.Budget { return memory.Budget(o.MemoryBytes) }

// Open opens one of a job's sources. It does not connect yet.
func (o Options) Open(plan *config.Source, r source.Runtime) (source.Source, error) {
	if o.OpenSource != nil {
		return o.OpenSource(plan.Name, r)
	}
	return plan.Source.Open(r)
}

// The shares of the memory budget, in percent. The rest is the garbage collector's room.
const (
	eventShare  = 48
	fetchShare  = 8
	stateShare  = 8
	writerShare = 8
	// sorterShare is for a moment's work beside a checkpoint.
	sorterShare = 12
)

func (o Options) share(percent int64, among int) int64 {
	return o.MemoryBytes / 100 * percent / int64(among)
}
