package kind

import (
	"context"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/state"
)

// Resources are what all tables of a process share. A writer takes memory and goroutines only while it is working.
type Resources struct {
	Log *zap.Logger
	// Clock is the machine's clock if it is nil.
	Clock checkpoint.Clock
	// Scheduler bounds the work of all tables together.
	Scheduler Scheduler
	// OpenState returns a table's local state, its cache on the local disk. It is called only for a table that needs
	// local state.
	OpenState func(*catalog.Table) (*lsm.State, error)
	// StateCache holds local copies of the durable state of tables on object stores. It may be nil.
	StateCache *state.Cache
	// SpillFolder is an existing folder for the temporary files of external sorts.
	SpillFolder string

	// WriterBytes is the memory for the row groups of all Parquet files that are being written to tables with a primary
	// key.
	WriterBytes int64
	// SorterBytes is the memory for one external sort other than a job's own buffer, such as the sort of the rows that
	// an UPDATE changes.
	SorterBytes int64
	// DraftBytes is the memory for preparing one commit, of a statement or of a job, to a table without a primary key.
	DraftBytes int64
}

// Scheduler is the part of runtime/scheduler that writers use.
type Scheduler interface {
	// Workers returns the most goroutines that ForEach uses.
	Workers() int
	// ForEach calls work for each number from 0 to count-1, on as many goroutines as there are spare cores.
	ForEach(ctx context.Context, count int, work func(context.Context, int) error) error
	// Busy tells compactions that a commit is using a core, until done is called.
	Busy() (done func())
	// Compact queues background work. Calling hurry starts the work at once; do so before waiting for it.
	Compact(work func()) (hurry func())
	// NewPacer returns a function that background work calls often, and that pauses while commits need every core.
	NewPacer() (giveWay func())
	// Delete runs work that deletes files, when no commit is waiting.
	Delete(ctx context.Context, work func(context.Context) error) error
}
