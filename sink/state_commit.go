package sink

import (
	"context"
	"maps"
	"slices"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/state/manifest"
)

// A durable state is a sorted map that a stage of a commit keeps in the table's folder; see package state. A state
// manifest lists the files of all of a table's states. This file holds the ways in which a commit changes the states.

// stateChange is what one commit does to a table's durable states.
type stateChange interface {
	// apply returns the manifest that follows base, and reports whether it differs. It is called for each attempt.
	apply(ctx context.Context, base manifest.Manifest) (next manifest.Manifest, differs bool, err error)
	// discard deletes the files that the change has written, except those in the manifest that has been published. That
	// manifest is nil if the commit has lost.
	discard(ctx context.Context, published manifest.Manifest)
}

// stateCommit is the checkpoint.Participant that writes the manifest after a change, and names it in the snapshot.
type stateCommit struct {
	states *durableStates
	change stateChange

	// hasNext is set if the last attempt has a new manifest. That manifest is next, and nextName is its name.
	hasNext  bool
	next     manifest.Manifest
	nextName string
}

func (c *stateCommit) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	base, err := c.states.manifestAt(ctx, attempt.Progress)
	if err != nil {
		return err
	}
	return c.prepareOn(ctx, attempt, base)
}

func (c *stateCommit) prepareOn(ctx context.Context, attempt *checkpoint.Attempt, base manifest.Manifest) error {
	c.deleteManifest(ctx)
	next, differs, err := c.change.apply(ctx, base)
	if !differs || err != nil {
		return err
	}
	c.hasNext = true
	c.next = next
	c.nextName, err = c.states.store.WriteManifest(ctx, next)
	attempt.Progress.StateManifest = c.nextName
	attempt.Required = true
	return err
}

func (c *stateCommit) Applied(ctx context.Context, _ *paimon.Snapshot) error {
	c.change.discard(ctx, c.next)
	if c.hasNext {
		c.states.moveTo(ctx, c.next, c.nextName)
	}
	return nil
}

func (c *stateCommit) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if outcome == checkpoint.Unknown {
		c.states.compactor.Abandon()
		return
	}
	c.deleteManifest(ctx)
	c.change.discard(ctx, nil)
}

// deleteManifest deletes the manifest of an attempt that has lost.
func (c *stateCommit) deleteManifest(ctx context.Context) {
	if c.nextName != "" {
		c.states.store.Delete(ctx, c.nextName)
	}
	c.hasNext = false
	c.next = nil
	c.nextName = ""
}

// draftChange publishes a draft, which the caller keeps on each attempt's base. If the draft has changes, the
// compactions that have finished are published with them.
type draftChange struct {
	states *durableStates
	draft  *state.Draft
}

func (c draftChange) apply(context.Context, manifest.Manifest) (manifest.Manifest, bool, error) {
	changed := c.draft.Changed()
	if len(changed) == 0 {
		return nil, false, nil
	}
	c.states.noteWritten(changed)
	next, _ := c.states.compactor.AppliedTo(c.draft.Manifest())
	return next, true, nil
}

func (c draftChange) discard(ctx context.Context, published manifest.Manifest) {
	c.draft.Discard(ctx, published)
}

// compactionsOnly publishes the compactions that have finished. The compactor looks after their files.
type compactionsOnly struct{ compactor *state.Compactor }

func (c compactionsOnly) apply(_ context.Context, base manifest.Manifest) (manifest.Manifest, bool, error) {
	next, differs := c.compactor.AppliedTo(base)
	return next, differs, nil
}

func (compactionsOnly) discard(context.Context, manifest.Manifest) {}

// emptying removes all entries of all states, and keeps their descriptions.
type emptying struct{}

func (emptying) apply(_ context.Context, base manifest.Manifest) (next manifest.Manifest, differs bool, err error) {
	next = manifest.Manifest{}
	for name, before := range base {
		next[name] = manifest.State{Description: before.Description, Emptied: true}
		differs = differs || !before.Emptied || len(before.Runs) > 0
	}
	return next, differs, nil
}

func (emptying) discard(context.Context, manifest.Manifest) {}

// emptyStates returns the participant that empties all states, if a commit removes all of the table's rows.
func (s *Sink) emptyStates(cp checkpoint.Checkpoint) []checkpoint.Participant {
	if !cp.Empties {
		return nil
	}
	return []checkpoint.Participant{&stateCommit{states: s.states, change: emptying{}}}
}

// restoration gives a table the states of an earlier snapshot or of another table, the target. It copies the target's
// files that the table does not have now, since snapshot expiry could delete those at any moment.
type restoration struct {
	store *state.Store
	// from holds the target's files.
	from   *state.Store
	target manifest.Manifest
	// copies holds the copies that have been made so far, by the name of the original.
	copies map[string]manifest.File
}

// restore returns the participant for a restoration.
func (s *durableStates) restore(from *state.Store, target manifest.Manifest) *stateCommit {
	change := &restoration{store: s.store, from: from, target: target, copies: map[string]manifest.File{}}
	return &stateCommit{states: s, change: change}
}

func (r *restoration) apply(ctx context.Context, base manifest.Manifest) (manifest.Manifest, bool, error) {
	current := base.Files()
	next := manifest.Manifest{}
	for _, name := range slices.Sorted(maps.Keys(r.target)) {
		restored := r.target[name]
		restored.Runs = nil
		for _, original := range r.target[name].Runs {
			run, err := r.restoreRun(ctx, original, current)
			if err != nil {
				return nil, false, err
			}
			restored.Runs = append(restored.Runs, run)
		}
		next[name] = restored
	}
	return next, true, nil
}

func (r *restoration) restoreRun(
	ctx context.Context, original manifest.Run, current map[string]manifest.File,
) (run manifest.Run, err error) {
	for _, file := range original {
		restored, exists := current[file.Name]
		if !exists {
			restored, exists = r.copies[file.Name]
		}
		if !exists {
			restored, err = r.store.Copy(ctx, r.from, file)
			if err != nil {
				return nil, err
			}
			r.copies[file.Name] = restored
		}
		run = append(run, restored)
	}
	return run, nil
}

func (r *restoration) discard(ctx context.Context, published manifest.Manifest) {
	r.store.DeleteUnnamed(ctx, published, slices.Collect(maps.Values(r.copies))...)
	clear(r.copies)
}
