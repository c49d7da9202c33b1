// Package sink writes and reads tables of every kind. It is the only package that asks what kind a table is. An event
// is a row on its way to a table, computed from a source's record. A dead letter is a bad record that is stored in a
// second table, so that the job can go on. Local state is a cache of a table's rows on the local disk. Durable
// state is what the stages of a commit remember in the table's folder; see package state.
//
//	sink             what all kinds share: durable state, dead letters, rollback, tags, expiry, Iceberg metadata
//	sink/kind        the interfaces that each kind implements: Writer and Reader
//	sink/primarykey  tables with a primary key
//	sink/keyless     append tables, and those whose rows are updated by the key in the option 'merger.key'
//	sink/fold        merging events into rows, for both kinds that have keys
//
// # Order of durability
//
// Package checkpoint describes the first three steps of a commit: the data files, the snapshot and the local state.
// Three more follow:
//
//  4. The snapshot's dead letters, in their own table. After a crash, the next start or the next commit with dead
//     letters delivers them.
//  5. The Iceberg metadata, which any later writer brings up to date. Expiry keeps the snapshot that the metadata
//     names.
//  6. Snapshot expiry, which removes a snapshot before the files that the snapshot needs.
//
// # Concurrency
//
// One goroutine at a time drives a Sink. An idle Sink has no goroutines and no buffers.
package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/sink/fold"
	"merger/sink/keyless"
	"merger/sink/kind"
	"merger/sink/primarykey"
)

// These are documented in the packages kind and fold, where the implementations of the kinds can import them.
type (
	// Writer is what each kind of table implements for writing.
	Writer = kind.Writer
	// Reader is what each kind of table implements for reading.
	Reader = kind.Reader
	// Resources are what all tables of a process share.
	Resources = kind.Resources
	// Comparison says how Reader.Compare pairs rows.
	Comparison = kind.Comparison
	// Key is one key of a table.
	Key = kind.Key
	// Tolerance says which records become dead letters, and do not fail the commit, if they cannot be merged.
	Tolerance = fold.Tolerance
	// Rejection is the events of one record and key that have been left out, because one could not be merged.
	Rejection = fold.Rejection
	// EventError is a failure to merge an event.
	EventError = fold.EventError
)

// ErrTooManyRejections means that a commit has more rejections than its Tolerance allows.
var ErrTooManyRejections = fold.ErrTooManyRejections

// Options say on whose behalf a table is opened. The zero Options suit a statement.
type Options struct {
	checkpoint.Run
	// Meter, if set, counts how far a statement on a table without a primary key has come.
	Meter *keyless.Meter
}

// Sink is a table that is open for writing. Its Committer gives the table's snapshot, and how far the table has read
// its sources.
type Sink struct {
	*checkpoint.Committer
	Table *catalog.Table
	// Log names the table in each entry.
	Log *zap.Logger

	resources *Resources
	clock     checkpoint.Clock
	writer    Writer
	states    *durableStates
	// drafts is the part of the writer that changes row ranges: spans of consecutive row ids, with their files. It is
	// nil in a table with a primary key.
	drafts *keyless.Writer
	// iceberg is nil unless the table has Iceberg metadata.
	iceberg *iceberg.Publisher

	// deadLetters is the table of this table's dead letters. It is nil until it is first needed.
	deadLetters *Sink
	// delivered names the last outbox file that is known to have been copied into the table of dead letters. An outbox
	// file holds the dead letters of one commit.
	delivered string

	// last holds when each periodic task was last done.
	last struct {
		snapshotExpiry, orphanRemoval, taggedPeriod, partitionExpiry, rowExpiry time.Time
	}
}

// Open opens a table for writing. The Sink must be closed.
func Open(ctx context.Context, table *catalog.Table, resources *Resources, options Options) (*Sink, error) {
	s, err := open(ctx, table, resources, options, false)
	if err != nil {
		return nil, err
	}
	if err := s.writer.Start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// open loads a table, and commits nothing.
func open(
	ctx context.Context, table *catalog.Table, resources *Resources, options Options, skipsForeignSnapshots bool,
) (*Sink, error) {
	if err := table.CheckStored(ctx); err != nil {
		return nil, err
	}
	s := &Sink{
		Table:     table,
		Log:       resources.Log.With(zap.String("table", table.Name)),
		resources: resources,
		clock:     resources.Clock,
		states:    newDurableStates(table.Table, resources),
		iceberg:   iceberg.NewPublisher(table.Table),
	}
	if s.clock == nil {
		s.clock = checkpoint.WallClock{}
	}
	var err error
	s.Committer, err = checkpoint.Open(ctx, table.Table, checkpoint.Options{
		Run:                   options.Run,
		Log:                   s.Log,
		Clock:                 s.clock,
		Observer:              observer{s},
		SkipsForeignSnapshots: skipsForeignSnapshots,
	})
	if err != nil {
		return nil, err
	}
	if err := s.pickWriter(ctx, options.Meter); err != nil {
		return nil, err
	}
	return s, nil
}

// pickWriter opens the writer for the table's kind.
func (s *Sink) pickWriter(ctx context.Context, meter *keyless.Meter) (err error) {
	switch s.Table.Kind {
	case paimon.PrimaryKeyTable:
		s.writer, err = primarykey.Open(ctx, s.Table, s.Committer, s.resources, s.Log)
	case paimon.AppendTable:
		s.drafts = keyless.NewWriter(s.Table, s.Committer, s.resources, meter, s.Log)
		s.writer = s.drafts
	case paimon.PatchedTable:
		s.drafts = keyless.NewWriter(s.Table, s.Committer, s.resources, meter, s.Log)
		s.writer = keyless.NewPatchWriter(s.drafts)
	}
	return err
}

// Close stops the table's compactions, and releases its local state. It also closes the table of dead letters.
func (s *Sink) Close() error {
	s.states.compactor.Stop(context.Background())
	err := s.writer.Close()
	if s.deadLetters == nil {
		return err
	}
	return errors.Join(err, s.deadLetters.Close())
}

// Claim makes this writer the only one that may read some sources into the table, and then delivers the dead letters
// that a crash of an earlier run has left in the outbox.
func (s *Sink) Claim(ctx context.Context, claim checkpoint.Claim) error {
	if err := s.Committer.Claim(ctx, claim); err != nil {
		return err
	}
	return s.DeliverPending(ctx)
}

// RowRanges returns the writer that changes rows by their position. It fails for a table with a primary key, which has
// no row ranges.
func (s *Sink) RowRanges() (*keyless.Writer, error) {
	if s.drafts == nil {
		return nil, fmt.Errorf("%s has a primary key, so its rows change only by key", s.Table.Name)
	}
	return s.drafts, nil
}

// Draft has fill write a change of row ranges into a draft, which holds uncommitted files, and commits the change. If
// another writer's commit conflicts with the change, fill is called again, with a new draft.
func (s *Sink) Draft(ctx context.Context, cp checkpoint.Checkpoint, fill func(*keyless.Draft) error) error {
	rowRanges, err := s.RowRanges()
	if err != nil {
		return err
	}
	return rowRanges.Run(ctx, cp, fill, s.emptyStates(cp)...)
}

// observer keeps a Sink's local state and Iceberg metadata in step with the table.
type observer struct{ sink *Sink }

func (o observer) Loaded(ctx context.Context, state *paimon.State) error {
	return o.sink.writer.Loaded(ctx, state)
}

func (o observer) Committed(ctx context.Context, state *paimon.State) error {
	err := o.sink.writer.Committed(ctx, state)
	o.sink.tryUpdateIceberg(ctx)
	return err
}

func (o observer) OrphansRemoved() {
	o.sink.states.compactor.Stop(context.Background())
	o.sink.writer.OrphansRemoved()
}
