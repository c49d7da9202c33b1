package lsm

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// The catalog lists the states of a DB. A state is one table's part of the DB, a cache of the table's rows. The catalog
// has one entry for each state. It holds the state's number, which is the prefix of the state's keys, and its label,
// which names the version of the table that the contents come from.

// catalogPrefix starts the keys of the catalog. State numbers begin at 1, so no state's prefix starts with this byte.
const catalogPrefix = 0

// temporaryIDPrefix starts the ids of temporary states, which never outlive their process.
const temporaryIDPrefix = "\x00temporary-"

func catalogKey(id string) []byte { return append([]byte{catalogPrefix}, id...) }

// loadStates reads the catalog into memory.
func (db *DB) loadStates() error {
	db.states = map[string]*State{}
	entries, err := db.newIterator(pebble.KeyRange{Start: []byte{catalogPrefix}, End: []byte{catalogPrefix + 1}})
	if err != nil {
		return err
	}
	for entries.First(); entries.Valid(); entries.Next() {
		number, prefixBytes := binary.Uvarint(entries.Value())
		state := db.addState(string(entries.Key()[1:]), number)
		state.label = string(entries.Value()[prefixBytes:])
	}
	return entries.Close()
}

func (db *DB) addState(id string, number uint64) *State {
	state := &State{db: db, id: id, prefix: slices.Clip(binary.AppendUvarint(nil, number))}
	db.states[id] = state
	db.lastStateNumber = max(db.lastStateNumber, number)
	return state
}

// OpenState returns the state that has an id, and creates the state if need be. A state without a label is emptied,
// since the origin of its contents is unknown. The caller must close the state after use.
//
// A state has one user at a time. If the state is open already, the caller gets an empty temporary state instead.
func (db *DB) OpenState(id string) (*State, error) {
	state := db.claimState(id)
	if state.Label() != "" {
		return state, nil
	}
	// This also writes the catalog entry of a new state.
	if err := state.Reset(); err != nil {
		db.releaseState(state)
		return nil, err
	}
	return state, nil
}

func (db *DB) claimState(id string) *State {
	db.statesMu.Lock()
	defer db.statesMu.Unlock()
	nextNumber := db.lastStateNumber + 1
	state := db.states[id]
	switch {
	case state == nil:
		state = db.addState(id, nextNumber)
	case state.inUse:
		state = db.addState(fmt.Sprint(temporaryIDPrefix, nextNumber), nextNumber)
	}
	state.inUse = true
	return state
}

func (db *DB) releaseState(state *State) {
	db.statesMu.Lock()
	defer db.statesMu.Unlock()
	state.inUse = false
}

// StateIDs lists the states in the database, open or not, in sorted order.
func (db *DB) StateIDs() []string {
	db.statesMu.Lock()
	defer db.statesMu.Unlock()
	return slices.Sorted(maps.Keys(db.states))
}

// DropState deletes a state for good, and frees its disk space at once. It does nothing to a state that is open.
func (db *DB) DropState(id string) error {
	state := db.claimState(id)
	if err := db.deleteState(state); err != nil {
		return err
	}
	if err := db.flush(); err != nil {
		return db.wrap(err)
	}
	// Excise cuts the range out of Pebble's files, where a deletion would have to wait for a compaction.
	return db.wrap(db.pebble.Excise(context.Background(), state.allKeys()))
}

// deleteState deletes a state's contents and its catalog entry.
func (db *DB) deleteState(state *State) error {
	if err := state.Reset(); err != nil {
		return err
	}
	db.statesMu.Lock()
	defer db.statesMu.Unlock()
	delete(db.states, state.id)
	return db.wrap(db.pebble.Delete(catalogKey(state.id), pebble.NoSync))
}
