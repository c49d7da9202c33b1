package state

import (
	"context"
	"maps"
	"slices"
	"sync"

	"merger/internal/state/manifest"
)

// noDescription is the description of a state that has been written and never described.
const noDescription = "{}"

// Draft is the states of one snapshot, together with changes that are not committed yet. It is safe for concurrent use,
// but a state may have only one Writer at a time.
type Draft struct {
	store *Store

	mu sync.Mutex
	// base is the states of the snapshot.
	base manifest.Manifest
	// states is base with the changes.
	states manifest.Manifest
	// uses says how the draft depends on each state that it has been asked about, even on one that does not exist.
	uses map[string]use
	// usesNames is set if the draft depends on which states exist.
	usesNames bool
	// written holds the files that the draft's Writers have finished.
	written []manifest.File
}

// use says how much of a state a Draft depends on. Each value includes the lower ones.
type use uint8

const (
	usesDescription use = iota + 1
	usesEntries
)

// NewDraft returns a draft of the states in a manifest, which may be nil.
func (s *Store) NewDraft(base manifest.Manifest) *Draft {
	d := &Draft{store: s, base: base, states: manifest.Manifest{}, uses: map[string]use{}}
	maps.Copy(d.states, base)
	return d
}

// Names returns the names of the states, sorted.
func (d *Draft) Names() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.usesNames = true
	return slices.Sorted(maps.Keys(d.states))
}

// lookUp returns a state, and notes that the draft depends on it.
func (d *Draft) lookUp(name string, how use) (state manifest.State, exists bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uses[name] = max(d.uses[name], how)
	state, exists = d.states[name]
	return state, exists
}

// countOwnRuns returns how many of a state's newest runs are not those of the snapshot.
func (d *Draft) countOwnRuns(name string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	runs := d.states[name].Runs
	if committed := d.base[name].Runs; len(committed) > 0 {
		if at := slices.IndexFunc(runs, committed[0].Same); at >= 0 {
			return at
		}
	}
	return len(runs)
}

// change calls edit with a state, which is created if need be.
func (d *Draft) change(name string, edit func(*manifest.State)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uses[name] = usesEntries
	state, exists := d.states[name]
	if !exists {
		state.Description = noDescription
	}
	edit(&state)
	d.states[name] = state
}

// Description returns a state's description, or nil if there is no such state.
func (d *Draft) Description(name string) []byte {
	state, exists := d.lookUp(name, usesDescription)
	if !exists {
		return nil
	}
	return []byte(state.Description)
}

// Describe creates a state, or replaces its description, which is a JSON text. It also resets WasEmptied.
func (d *Draft) Describe(name string, json []byte) {
	d.change(name, func(state *manifest.State) {
		state.Description = string(json)
		state.Emptied = false
	})
}

// WasEmptied reports whether a statement such as TRUNCATE TABLE has removed all of the table's rows, and all of a
// state's entries, since the state was last described.
func (d *Draft) WasEmptied(name string) bool {
	state, _ := d.lookUp(name, usesDescription)
	return state.Emptied
}

// Size returns the bytes of a state's files.
func (d *Draft) Size(name string) (size int64) {
	state, _ := d.lookUp(name, usesEntries)
	for _, run := range state.Runs {
		size += run.Size()
	}
	return size
}

// Drop removes a state, if it exists.
func (d *Draft) Drop(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uses[name] = usesEntries
	delete(d.states, name)
}

// Changed returns the names of the states that differ from those of the snapshot, sorted.
func (d *Draft) Changed() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name := range d.uses {
		if differs(d.base, d.states, name, usesEntries) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// differs reports whether two manifests differ in the part of a state that is used.
func differs(a, b manifest.Manifest, name string, how use) bool {
	x, isInA := a[name]
	y, isInB := b[name]
	if isInA != isInB || x.Description != y.Description || x.Emptied != y.Emptied {
		return true
	}
	return how == usesEntries && !slices.EqualFunc(x.Runs, y.Runs, manifest.Run.Same)
}

// Rebase moves the draft onto the manifest of a later snapshot, so that the states that it has not used yet are those
// of that snapshot. If anything that the draft has read or written differs there, Rebase reports false, and the draft
// must be discarded.
func (d *Draft) Rebase(later manifest.Manifest) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.usesNames && !maps.EqualFunc(d.base, later, func(_, _ manifest.State) bool { return true }) {
		return false
	}
	states := manifest.Manifest{}
	maps.Copy(states, later)
	for name, how := range d.uses {
		if differs(d.base, later, name, how) {
			return false
		}
		if state, exists := d.states[name]; !exists {
			delete(states, name)
		} else if how == usesEntries {
			states[name] = state
		}
	}
	d.base = later
	d.states = states
	return true
}

// Manifest returns the states with the draft's changes.
func (d *Draft) Manifest() manifest.Manifest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.states)
}

// Discard deletes the files that the draft has written, except those that a manifest names. That manifest is the one
// that has been published, or nil if the draft will certainly never be. The draft must not be used afterwards.
func (d *Draft) Discard(ctx context.Context, published manifest.Manifest) {
	d.store.DeleteUnnamed(ctx, published, d.written...)
	d.written = nil
}
