package sink

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/state/manifest"
)

// A durable state is a sorted map that a stage of a commit keeps in the table's folder; see package state. A state
// manifest lists the files of all of a table's states. The snapshot's checkpoint.Progress names that manifest, so a
// commit that changes no state carries the name along.

// States returns the durable states at the Sink's snapshot, for reading. If that snapshot has expired, States first
// moves the Sink to the latest snapshot.
func (s *Sink) States(ctx context.Context) (*state.Draft, error) {
	current, err := s.currentStates(ctx)
	return s.states.store.NewDraft(current), err
}

func (s *Sink) currentStates(ctx context.Context) (manifest.Manifest, error) {
	for {
		before := s.State()
		current, err := s.states.manifestAt(ctx, s.Progress())
		if !errors.Is(err, fs.ErrNotExist) {
			return current, err
		}
		if err := s.Follow(ctx); err != nil {
			return nil, err
		}
		if s.State() == before {
			return nil, err
		}
	}
}

// ReadStates returns the durable states at a snapshot, for reading. The snapshot may be nil.
func ReadStates(ctx context.Context, table *paimon.Table, snapshot *paimon.Snapshot) (*state.Draft, error) {
	progress, err := checkpoint.ProgressAt(ctx, table, snapshot)
	if err != nil {
		return nil, err
	}
	store := state.NewStore(table.Store, table.Folder, nil)
	states, err := store.ReadManifest(ctx, progress.StateManifest)
	return store.NewDraft(states), err
}

// ReadLatest returns a table's newest snapshot, which may be nil, with its progress and its durable states.
func ReadLatest(ctx context.Context, table *paimon.Table) (*paimon.Snapshot, checkpoint.Progress, *state.Draft, error) {
	var failed *paimon.Snapshot
	for {
		snapshot, err := table.LatestSnapshot(ctx)
		if err != nil {
			return nil, checkpoint.Progress{}, nil, err
		}
		progress, err := checkpoint.ProgressAt(ctx, table, snapshot)
		if err != nil {
			return nil, progress, nil, err
		}
		states, err := ReadStates(ctx, table, snapshot)
		// The state manifest goes missing if the snapshot expires meanwhile. There is then a newer snapshot.
		if !errors.Is(err, fs.ErrNotExist) || snapshot == nil || (failed != nil && failed.ID == snapshot.ID) {
			return snapshot, progress, states, err
		}
		failed = snapshot
	}
}

// durableStates is a Sink's access to its table's durable states.
type durableStates struct {
	store     *state.Store
	compactor *state.Compactor
	// written names the states that this Sink has changed. It leaves the compaction of the others to their writers.
	written []string

	// known is the manifest that was last read or published, and knownName is its name. Neither is valid until isKnown
	// is set.
	known     manifest.Manifest
	knownName string
	isKnown   bool
}

func newDurableStates(table *paimon.Table, resources *Resources) *durableStates {
	store := state.NewStore(table.Store, table.Folder, resources.StateCache)
	return &durableStates{store: store, compactor: store.NewCompactor(resources.Scheduler)}
}

// manifestAt returns the manifest that the progress of the Sink's snapshot names.
func (s *durableStates) manifestAt(ctx context.Context, progress checkpoint.Progress) (manifest.Manifest, error) {
	if s.isKnown && progress.StateManifest == s.knownName {
		return s.known, nil
	}
	read, err := s.store.ReadManifest(ctx, progress.StateManifest)
	if err != nil {
		return nil, err
	}
	s.moveTo(ctx, read, progress.StateManifest)
	return read, nil
}

// moveTo notes that the table has a new manifest.
func (s *durableStates) moveTo(ctx context.Context, current manifest.Manifest, name string) {
	s.known = current
	s.knownName = name
	s.isKnown = true
	s.compactor.Settle(ctx, current)
	s.store.TrimCache(current)
}

// startStateCompactions starts the compactions that are due in the states that this Sink writes.
func (s *Sink) startStateCompactions(ctx context.Context) error {
	if len(s.states.written) == 0 {
		return nil
	}
	current, err := s.currentStates(ctx)
	if err != nil {
		return err
	}
	return s.unlessExpired(s.states.compactor.Start(ctx, current, s.states.written))
}

// unlessExpired returns the error of a state's compaction, unless it is about a missing file. Another writer may have
// replaced that file, and expired it. If the file is lost instead, the next commit that needs it fails.
func (s *Sink) unlessExpired(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.Log.Warn("gave up a compaction of durable state", zap.Error(err))
	return nil
}

// finishStateCompactions compacts the states that this Sink writes until nothing is due, and commits the results.
func (s *Sink) finishStateCompactions(ctx context.Context) error {
	for {
		if err := s.startStateCompactions(ctx); err != nil {
			return err
		}
		hasCommitted, err := s.commitStateCompactions(ctx)
		if !hasCommitted || err != nil {
			return s.unlessExpired(err)
		}
	}
}

// compactStatesFully merges each of the table's states into one sorted run, which has no replaced or deleted entries.
func (s *Sink) compactStatesFully(ctx context.Context) error {
	current, err := s.currentStates(ctx)
	if err != nil {
		return err
	}
	s.states.compactor.StartFull(ctx, current)
	_, err = s.commitStateCompactions(ctx)
	return s.unlessExpired(err)
}

// commitStateCompactions waits for the compactions of states, and commits their results, if there are any.
func (s *Sink) commitStateCompactions(ctx context.Context) (hasResults bool, err error) {
	hasResults, err = s.states.compactor.Wait(ctx)
	if !hasResults || err != nil {
		return false, err
	}
	publish := &stateCommit{states: s.states, change: compactionsOnly{s.states.compactor}}
	return true, s.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, publish)
}

// noteWritten adds some states to those that this Sink compacts.
func (s *durableStates) noteWritten(names []string) {
	for _, name := range names {
		if !slices.Contains(s.written, name) {
			s.written = append(s.written, name)
		}
	}
}
