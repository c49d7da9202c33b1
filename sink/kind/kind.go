// Package kind defines what each kind of table implements, and the resources that it is given. The implementations are
// in the packages primarykey and keyless. Package sink picks among them, and is what other packages use.
//
// An event is a row on its way to a table: an insert, an update or a delete. Local state is a writer's cache of the
// table on the local disk. One goroutine drives a Writer. Goroutines may share a Reader.
package kind

import (
	"context"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// Writer writes the data files of one table. It changes rows only through participants (see checkpoint.Participant),
// which write files, and which the caller commits.
type Writer interface {
	// Start moves the rows into the number of buckets that the table's definition has, if they are not there yet. Call
	// it before writing.
	Start(ctx context.Context) error
	// Close stops compactions, and releases the local state.
	Close() error

	// BeginWrite brings the writer up to date for a commit of Write or Drop, and may set flags in the commit's
	// Checkpoint.
	BeginWrite(ctx context.Context, cp *checkpoint.Checkpoint) error
	// Write returns the participant that merges events into the table's rows. NewInputs is for the field of that name
	// in each fold.Folder, and may be nil.
	Write(events *lsm.Buffer, tolerance fold.Tolerance, newInputs func() fold.Inputs) Rows
	// Drop returns the participant that removes whole buckets, including their tombstones and the state that the merge
	// rules keep with each row.
	Drop(choose Chooser) checkpoint.Participant
	// Restore returns the participant that gives the table the rows of an earlier state.
	Restore(target *paimon.State) checkpoint.Participant
	// Replace returns the participant that gives the table the rows of another table, with the state that the merge
	// rules keep with each row. That table must have the same columns, key, buckets and merge rules.
	Replace(from *paimon.Table, state *paimon.State) checkpoint.Participant
	// TakeTally returns counts of the events that commits have merged since the last call, such as how many were late.
	TakeTally() partialupdate.Tally

	// FindLocal returns a key's row from local state, or nil if the key is unknown or deleted. It reports false if
	// local state cannot answer.
	FindLocal(ctx context.Context, key Key) (row []value.Value, answered bool, err error)
	// FindStored returns the stored row of each key, with the state of the merge rules. A deleted key may have a
	// tombstone. It returns nil for an unknown key.
	FindStored(ctx context.Context, keys []Key) ([]*value.Row, error)
	// ScanStored calls visit with the stored row of each key in the writer's buckets, and with the bucket's number.
	// That includes tombstones, the rows of deleted keys. A row has the state that the merge rules keep beside its
	// columns, possibly as an earlier schema has written it. It is valid only during the call, and must not be changed.
	ScanStored(ctx context.Context, visit func(bucket int32, row *value.Row) error) error

	Compactor
	// The Observer keeps the writer's local state in step with the table.
	checkpoint.Observer
}

// Rows is the participant for the events of one commit.
type Rows interface {
	checkpoint.Participant
	// Rejections returns the events that the last Prepare could not merge and has left out, in the order of the source
	// records that they came from.
	Rejections() []fold.Rejection
}

// Chooser returns, for a state of the table, a test of which buckets are meant.
type Chooser = func(*paimon.State) (func(paimon.BucketID) bool, error)

// Compactor rewrites a table's files into fewer files, with less dead data, and commits them.
type Compactor interface {
	// Compact compacts the buckets for which include is true, and returns once the result is committed.
	Compact(ctx context.Context, scope Scope, include func(paimon.BucketID) bool) error
	// StartCompactions starts the compactions that are due, in the background.
	StartCompactions(ctx context.Context) error
	// CompactionDone returns a channel on which a value arrives when a background compaction is ready for
	// CommitCompactions.
	CompactionDone() <-chan struct{}
	// CommitCompactions commits the background compactions that have finished. It does not wait for the others.
	CommitCompactions(ctx context.Context) error
	// FinishCompactions starts the compactions that are due, waits for them, and commits them.
	FinishCompactions(ctx context.Context) error
	// DebtBytes returns the size of the sorted runs that are due for compaction.
	DebtBytes() int64
}

// Scope says how much a compaction rewrites.
type Scope uint8

const (
	// Minor rewrites what is due by the table's options.
	Minor Scope = iota
	// Full rewrites all that is not yet in its most compact form.
	Full
	// ForIceberg rewrites only the buckets with a file of an older schema that Iceberg's readers would misread.
	ForIceberg
)
