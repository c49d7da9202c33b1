package keyless

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
	"merger/sink/kind"
)

// Writer is the kind.Writer of an append table. It also commits drafts, both for append tables and for tables with a
// 'merger.key'. A Draft writes the files of a change against one snapshot, and the commit then checks the change for
// conflicts with what other writers have committed since.
type Writer struct {
	table     *catalog.Table
	committer *checkpoint.Committer
	resources *kind.Resources
	meter     *Meter
	log       *zap.Logger
	// hasMergeState is set in a PatchWriter. Each row then stores state for the merge rules beside its columns, which
	// every rewrite must carry along. A change then conflicts with every edit of rows that is committed after its draft
	// began.
	hasMergeState bool

	// compaction is the unpublished background compaction, or nil.
	compaction *compaction
	// compactionDone gets a value when that compaction has finished.
	compactionDone chan struct{}
}

// NewWriter returns the writer of an append table. The meter may be nil.
func NewWriter(
	table *catalog.Table, committer *checkpoint.Committer, resources *kind.Resources, meter *Meter, log *zap.Logger,
) *Writer {
	return &Writer{
		table:          table,
		committer:      committer,
		resources:      resources,
		meter:          meter,
		log:            log,
		compactionDone: make(chan struct{}, 1),
	}
}

// Start does nothing, since the rows of a table without a primary key never have to move to other buckets.
func (*Writer) Start(context.Context) error { return nil }

// Close implements kind.Writer.
func (w *Writer) Close() error {
	w.stopCompaction()
	return nil
}

// BeginWrite fails for a job's commit (one with source positions) if the table has a newer definition, so that the job
// can be planned again for the new columns. An SQL statement goes on, since each file records the schema under which it
// was written.
func (w *Writer) BeginWrite(ctx context.Context, cp *checkpoint.Checkpoint) error {
	if len(cp.Positions) > 0 {
		return w.committer.Refresh(ctx)
	}
	return w.committer.Follow(ctx)
}

// Write appends each event, which is an incoming row, to the table.
func (w *Writer) Write(events *lsm.Buffer, _ fold.Tolerance, _ func() fold.Inputs) kind.Rows {
	return appendRows{w.drafting(func(ctx context.Context, d *Draft) error { return d.appendEvents(ctx, events) })}
}

// appendRows is the checkpoint.Participant that appends events. It merges nothing, and so rejects nothing.
type appendRows struct{ *drafting }

func (appendRows) Rejections() []fold.Rejection { return nil }

// Drop implements kind.Writer.
func (w *Writer) Drop(choose kind.Chooser) checkpoint.Participant {
	return w.drafting(func(_ context.Context, d *Draft) error {
		include, err := choose(d.State())
		if err != nil {
			return err
		}
		d.Overwrite(include, false)
		return nil
	})
}

// TakeTally returns nothing, since a tally counts merged events, and an append table merges none.
func (*Writer) TakeTally() partialupdate.Tally { return nil }

// FindLocal never answers, since the rows of a table without a primary key are not cached on the local disk.
func (*Writer) FindLocal(context.Context, kind.Key) (row []value.Value, answered bool, err error) {
	return nil, false, nil
}

// FindStored finds nothing, since the rows of an append table have no keys.
func (*Writer) FindStored(_ context.Context, keys []kind.Key) ([]*value.Row, error) {
	return make([]*value.Row, len(keys)), nil
}

// Loaded does nothing. Each draft loads the state that it needs.
func (*Writer) Loaded(context.Context, *paimon.State) error { return nil }

// Committed does nothing.
func (*Writer) Committed(context.Context, *paimon.State) error { return nil }

// OrphansRemoved does nothing. A change that began before the removal of unreferenced files fails with a conflict when
// it is committed.
func (*Writer) OrphansRemoved() {}

// Begin starts a draft on a state of the table.
func (w *Writer) Begin(ctx context.Context, state *paimon.State) (*Draft, error) {
	view, err := Load(ctx, w.table.Table, state)
	if err != nil {
		return nil, err
	}
	// A file that has been written under a newer definition would lose its new columns if this writer rewrote it.
	for schemaID := range view.schemas {
		if schemaID > w.table.Schema.ID {
			return nil, checkpoint.Altered(w.table.Table)
		}
	}
	d := &Draft{
		View:          view,
		Resources:     Resources{MemoryBytes: w.resources.DraftBytes, Folder: w.resources.SpillFolder, Meter: w.meter},
		definition:    w.table,
		options:       w.table.Keyless,
		scheduler:     w.resources.Scheduler,
		hasMergeState: w.hasMergeState,
	}
	d.Change.Exclusive = w.hasMergeState
	d.Change.Base.Snapshot, d.Change.Base.RowID = state.Snapshot.Next()
	d.Change.Base.OrphanRemovals = w.committer.Progress().OrphanRemovals
	return d, nil
}

// Run commits the change that fill drafts on the latest state. If another writer's commit conflicts with the change,
// fill is called again, with a new draft. Further participants take part in the same commit.
func (w *Writer) Run(
	ctx context.Context, cp checkpoint.Checkpoint, fill func(*Draft) error, more ...checkpoint.Participant,
) error {
	if err := w.committer.Follow(ctx); err != nil {
		return err
	}
	rows := w.drafting(func(_ context.Context, d *Draft) error { return fill(d) })
	return w.committer.Commit(ctx, cp, append([]checkpoint.Participant{rows}, more...)...)
}

// Commit commits a change that has been drafted before. If another writer's commit conflicts with the change, Commit
// fails with a *dataevolution.Conflict. It never deletes the change's own files.
func (w *Writer) Commit(ctx context.Context, change *dataevolution.TableChange, cp checkpoint.Checkpoint) error {
	if err := w.committer.Follow(ctx); err != nil {
		return err
	}
	return w.committer.Commit(ctx, cp, w.newPublication(change))
}

// CommitAll is like Commit, for any number of updates that were drafted on one snapshot.
func (w *Writer) CommitAll(ctx context.Context, changes []*dataevolution.TableChange, cp checkpoint.Checkpoint) error {
	schemas := dataevolution.Schemas{}
	for _, change := range changes {
		if err := loadSchemas(ctx, w.table.Table, schemas, change.Added); err != nil {
			return err
		}
	}
	joined, err := dataevolution.CombineChanges(changes, schemas)
	if err != nil {
		return err
	}
	return w.Commit(ctx, joined, cp)
}

// Renumber gives consecutive row ids to each partition that include accepts and whose row ids have gaps. It reports
// whether there was such a partition.
func (w *Writer) Renumber(ctx context.Context, include func(paimon.BucketID) bool) (renumbered bool, err error) {
	if err := w.committer.Follow(ctx); err != nil {
		return false, err
	}
	prepare := func(ctx context.Context, attempt *checkpoint.Attempt) (err error) {
		buckets := slices.DeleteFunc(attempt.Base.Buckets(), func(b *paimon.Bucket) bool { return !include(b.ID) })
		slices.SortStableFunc(buckets, w.comparePartitions)
		_, nextRowID := attempt.Base.Snapshot.Next()
		commit, plan, err := w.table.Keyless.Renumber(buckets, nextRowID)
		renumbered = commit != nil
		if err != nil || commit == nil {
			return err
		}
		attempt.ChangesTable = true
		attempt.Commit.Kind = commit.Kind
		attempt.Commit.Changes = commit.Changes
		attempt.Commit.NextRowID = commit.NextRowID
		attempt.Commit.Properties, err = w.table.WriteRenumbering(ctx, attempt.Base.Snapshot, commit.NextRowID, plan)
		return err
	}
	err = w.committer.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, checkpoint.PrepareFunc(prepare))
	return renumbered, err
}

// comparePartitions orders buckets by the values of their partition columns.
func (w *Writer) comparePartitions(a, b *paimon.Bucket) int {
	fields := w.table.Schema.Fields
	// A partition that cannot be decoded has no values, and may then go anywhere in the order.
	left, _ := w.table.PartitionValues(a.ID)
	right, _ := w.table.PartitionValues(b.ID)
	for i := range min(len(left), len(right)) {
		column := fields.Index(w.table.Schema.PartitionKeys[i])
		if order := value.Compare(&fields[column].Type, left[i], right[i]); order != 0 {
			return order
		}
	}
	return 0
}
