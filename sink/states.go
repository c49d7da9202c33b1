package sink

import (
	"context"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/state/manifest"
)

// A durable state is a sorted map that a stage of a commit keeps in the table's folder; see package state. A state
// manifest lists the files of all of a table's states. The snapshot's checkpoint.Progress names that manifest, so a
// commit that changes no state carries the name along.

// States returns the durable states at the Sink's snapshot, for reading.
func (s *Sink) States(ctx context.Context) (*state.Draft, error) {
	current, err := s.states.manifestAt(ctx, s.Progress())
	return s.states.store.NewDraft(current), err
}

// ReadStates returns the durable states at a snapshot, for reading. The snapshot may be nil.
func ReadStates(ctx context.Context, table *paimon.Table, snapshot *paimon.Snapshot) (*state.Draft, error) {
	progress, err := checkpoint.ProgressAt(ctx, table, snapshot)
	if err != nil {
		return nil, err
	}
	store := state.NewStore(table.Store, table.Folder)
	states, err := store.ReadManifest(ctx, progress.StateManifest)
	return store.NewDraft(states), err
}

// durableStates is a Sink's access to its table's durable states.
type durableStates struct {
	store *state.Store
	// known is the manifest that was last read or published, and knownName is its name.
	known     manifest.Manifest
	knownName string
}

// manifestAt returns the manifest that some progress names.
func (s *durableStates) manifestAt(ctx context.Context, progress checkpoint.Progress) (manifest.Manifest, error) {
	if progress.StateManifest == s.knownName {
		return s.known, nil
	}
	read, err := s.store.ReadManifest(ctx, progress.StateManifest)
	if err != nil {
		return nil, err
	}
	s.known = read
	s.knownName = progress.StateManifest
	return read, nil
}

// stateCommit is the checkpoint.Participant that publishes a draft's changes. The draft must fit each attempt's base.
type stateCommit struct {
	states *durableStates
	draft  *state.Draft

	// next is the manifest that the last attempt has written, and nextName is its name.
	next     manifest.Manifest
	nextName string
}

func (c *stateCommit) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	c.deleteManifest(ctx)
	if len(c.draft.Changed()) == 0 {
		return nil
	}
	base, err := c.states.manifestAt(ctx, attempt.Progress)
	if err != nil {
		return err
	}
	c.next = c.draft.AppliedTo(base)
	c.nextName, err = c.states.store.WriteManifest(ctx, c.next)
	attempt.Progress.StateManifest = c.nextName
	attempt.Required = true
	return err
}

func (c *stateCommit) Applied(ctx context.Context, _ *paimon.Snapshot) error {
	c.draft.Discard(ctx, c.next)
	if c.next != nil {
		c.states.known = c.next
		c.states.knownName = c.nextName
	}
	return nil
}

func (c *stateCommit) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if outcome == checkpoint.Lost {
		c.deleteManifest(ctx)
		c.draft.Discard(ctx, nil)
	}
}

// deleteManifest deletes the manifest of an attempt that has lost.
func (c *stateCommit) deleteManifest(ctx context.Context) {
	if c.nextName != "" {
		c.states.store.Delete(ctx, c.nextName)
	}
	c.next = nil
	c.nextName = ""
}
