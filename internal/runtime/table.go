package runtime

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/sink"
	"merger/sink/keyless"
)

// lettersShare divides a table's memory for that of its dead letters.
const lettersShare = 8

// rowIDsShare is the percentage of a table's memory that caches the row ids of its keys.
const rowIDsShare = 10

// Table is a table that is open for writing.
type Table struct {
	*checkpoint.Committer
	plan *catalog.Table
	// A table has a sink if it has a key, and Keyless if not.
	sink    *sink.Sink
	Keyless *keyless.Writer
	// rowIDs is set under 'merger.key'.
	rowIDs *lsm.Store
	log    *zap.Logger
	// stateFolder is the table's own, which is locked.
	stateFolder string
	// letters is the table of the dead letters, which is opened when it is first needed, with these options.
	letters *Table
	options Options
	tables  int
	aged    ageing
}

// OpenTable opens one of a number of tables that share the options' memory.
func OpenTable(ctx context.Context, plan *catalog.Table, o Options, tables int) (*Table, error) {
	t, err := newTable(ctx, plan, o, tables)
	if err != nil {
		return nil, err
	}
	t.Committer, err = checkpoint.Open(ctx, plan.Table, t.sink, t.checkpointOptions())
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	if !plan.HasKey() {
		resources := keyless.Resources{MemoryBytes: o.share(100, tables), Folder: t.stateFolder, Meter: o.Meter, RowIDs: t.rowIDs, Serial: o.Clock != nil}
		if o.Claims != nil {
			resources.MemoryBytes /= 2 // A job's events take the rest.
		}
		t.Keyless = keyless.NewWriter(plan, t.Committer, resources, t.log)
	}
	return t, nil
}

func newTable(ctx context.Context, plan *catalog.Table, o Options, tables int) (t *Table, err error) {
	if err := plan.CheckStored(ctx); err != nil {
		return nil, err
	}
	t = &Table{plan: plan, options: o, tables: tables, log: o.Log.With(zap.String("table", plan.Name))}
	if plan.IsShared() {
		t.stateFolder = o.StateFolder
		return t, os.MkdirAll(t.stateFolder, 0o700)
	}
	t.stateFolder, err = openState(plan, o.StateFolder, func(folder string) (err error) {
		if plan.IsPatched() {
			t.rowIDs, err = lsm.Open(folder, o.share(rowIDsShare, tables), t.log)
			return err
		}
		t.sink, err = sink.Open(plan.Table, plan.Rules, sink.Options{
			StateFolder: folder, StateBytes: o.share(stateShare, tables), WriterBytes: o.share(writerShare, tables), Log: t.log, Serial: o.Clock != nil,
			Buckets: t.checkpointOptions().Buckets,
		})
		return err
	})
	return t, err
}

// Close releases the local state.
func (t *Table) Close() (err error) {
	if t.sink != nil {
		err = t.sink.Close()
	} else if t.Keyless != nil {
		t.Keyless.Close()
	}
	if t.rowIDs != nil {
		err = t.rowIDs.Close()
	}
	if t.letters == nil {
		return err
	}
	return errors.Join(err, t.letters.Close())
}

// Commit publishes a checkpoint.
func (t *Table) Commit(ctx context.Context, cp checkpoint.Checkpoint) error {
	if t.Keyless == nil {
		return t.Committer.Commit(ctx, cp)
	} else if t.plan.IsPatched() {
		return t.Keyless.Patch(ctx, cp)
	}
	return t.Keyless.Run(ctx, cp, func(d *keyless.Draft) error { return d.Append(ctx, cp.Events) })
}

// Maintain compacts and expires, and does not wait for compactions. Call it after each commit, and when finished receives.
func (t *Table) Maintain(ctx context.Context) error {
	if t.Keyless == nil {
		return t.Committer.Maintain(ctx)
	}
	return t.Keyless.Maintain(ctx)
}

// Finish is Maintain that waits.
func (t *Table) Finish(ctx context.Context) error {
	if t.Keyless == nil {
		return t.Committer.Finish(ctx)
	}
	return t.Keyless.Finish(ctx)
}

func (t *Table) finished() <-chan struct{} {
	if t.Keyless == nil {
		return t.sink.Finished()
	}
	return t.Keyless.Finished()
}

// Rollback gives a table the rows and the positions that it had at a snapshot.
func Rollback(ctx context.Context, plan *catalog.Table, to paimon.Version, o Options) error {
	t, err := newTable(ctx, plan, o, 1)
	if err != nil {
		return err
	}
	return errors.Join(checkpoint.RollbackTo(ctx, plan.Table, t.sink, to, t.checkpointOptions()), t.Close())
}

func (t *Table) checkpointOptions() checkpoint.Options {
	o := checkpoint.Options{
		Log: t.log, Clock: t.options.Clock, OpenLetters: t.openLetters, Resumes: t.options.Claims[t.plan.Location()],
		Restore: func(ctx context.Context, state, target *paimon.State) (*paimon.Commit, error) {
			return keyless.Restore(ctx, t.plan, state, target)
		},
	}
	// The dead letters are no one's part.
	if part := t.options.Part; part != nil && part.Buckets[t.plan.Location()] != nil {
		o.Buckets = part.Buckets[t.plan.Location()]
		o.Name = part.Name
		o.Yields = part.Yields
	}
	return o
}

func (t *Table) openLetters(ctx context.Context) (*checkpoint.Committer, error) {
	if t.letters != nil {
		return t.letters.Committer, nil
	}
	plan, stored, err := findLetters(ctx, t.plan)
	if err == nil && !stored {
		err = paimon.WriteSchema(ctx, plan.Store, plan.Folder, plan.Schema)
		if errors.Is(err, fs.ErrExist) {
			plan, _, err = findLetters(ctx, t.plan)
		}
	}
	if err == nil {
		t.letters, err = OpenTable(ctx, plan, t.options, t.tables*lettersShare)
	}
	if err != nil {
		return nil, err
	}
	return t.letters.Committer, nil
}

func findLetters(ctx context.Context, of *catalog.Table) (letters *catalog.Table, stored bool, err error) {
	place := catalog.DeadLettersAt(of.Place())
	schemas, err := paimon.ReadSchemas(ctx, place.Store, place.Folder)
	if err != nil {
		return nil, false, err
	}
	letters, err = of.DeadLetters(schemas)
	return letters, len(schemas) > 0, err
}

func (t *Table) takeTally() partialupdate.Tally {
	if t.Keyless == nil {
		return t.sink.TakeTally()
	}
	return t.Keyless.TakeTally()
}
