package lsm

import (
	"encoding/binary"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// State is one table's part of a DB: a cache of its rows, of where they lie in data files (position indexes) and of
// their row ids, and a label that says which version of the table these come from. A state owns no memory, goroutine or
// open file, so an idle state costs next to nothing.
//
// A State is safe for concurrent use, as long as each bucket is used by one goroutine at a time. Reset and Close must
// not run at the same time as any other call on the state.
type State struct {
	db *DB
	id string
	// prefix starts all of the state's keys. It has no spare capacity, so appending to it makes a copy.
	prefix []byte
	// inUse is set between OpenState and Close. The DB's statesMu guards it.
	inUse bool

	labelMu sync.Mutex
	label   string
	// labelInMemtable is set if the Pebble entry that holds the label may not have been flushed yet.
	labelInMemtable bool
}

// The byte after a state's prefix says what a key holds. The package comment draws each kind of key.
const (
	bucketsSpace   = 'r'
	positionsSpace = 'p'
	rowIDsSpace    = 'k'
	rowIDMarkSpace = 'm'
)

// spaceKey returns the prefix of all keys in one of the spaces above.
func (s *State) spaceKey(space byte) []byte { return append(s.prefix, space) }

func (s *State) spaceKeys(space byte) pebble.KeyRange {
	return pebble.KeyRange{Start: s.spaceKey(space), End: s.spaceKey(space + 1)}
}

func (s *State) allKeys() pebble.KeyRange {
	return pebble.KeyRange{Start: s.spaceKey(0), End: s.spaceKey(0xff)}
}

// The keys of a bucket fall into sections, in this order: its rows, and then its ledger, which is one entry that
// describes the bucket.
const (
	rowSection = iota
	ledgerSection
	// endSection holds no key, and serves as an upper bound.
	endSection
)

func (s *State) bucketKey(bucket value.BucketID, section byte) []byte {
	return appendBucket(s.spaceKey(bucketsSpace), bucket, section)
}

func (s *State) bucketKeys(bucket value.BucketID) pebble.KeyRange {
	return pebble.KeyRange{Start: s.bucketKey(bucket, rowSection), End: s.bucketKey(bucket, endSection)}
}

// appendBucket appends the partition's length and bytes, the bucket's number, and the section.
func appendBucket(dst []byte, bucket value.BucketID, section byte) []byte {
	// An encoded partition starts with zero bytes, which would lengthen every key.
	partition := strings.TrimLeft(bucket.Partition, "\x00")
	dst = binary.AppendUvarint(dst, uint64(len(partition)))
	dst = append(dst, partition...)
	dst = binary.AppendUvarint(dst, uint64(bucket.Bucket))
	return append(dst, section)
}

// Folder returns the folder of the state's DB. A Buffer may write its temporary files there.
func (s *State) Folder() string { return s.db.folder }

// Label returns the text that SetLabel last stored, or "" for a new state.
func (s *State) Label() string {
	s.labelMu.Lock()
	defer s.labelMu.Unlock()
	return s.label
}

// SetLabel records which version of the table the state's contents come from. Call it before applying the changes of
// that version. A crash may bring back an earlier label, but then also undoes all changes that followed SetLabel.
func (s *State) SetLabel(label string) error {
	if label == s.Label() {
		return nil
	}
	batch := s.db.pebble.NewBatch()
	defer batch.Close()
	return s.db.wrap(s.commitWithLabel(batch, label))
}

// commitWithLabel commits a batch and a new label atomically.
func (s *State) commitWithLabel(batch *pebble.Batch, label string) error {
	if err := s.db.checkLock(); err != nil {
		return err
	}
	s.labelMu.Lock()
	defer s.labelMu.Unlock()
	if err := batch.Set(catalogKey(s.id), append(s.prefix, label...), nil); err != nil {
		return err
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	s.label = label
	s.labelInMemtable = true
	return nil
}

// flushLabel makes the label survive a kill.
func (s *State) flushLabel() error {
	s.labelMu.Lock()
	defer s.labelMu.Unlock()
	if !s.labelInMemtable {
		return nil
	}
	if err := s.db.flush(); err != nil {
		return err
	}
	s.labelInMemtable = false
	return nil
}

// Invalidate removes the label durably, so that the state is empty when it is next opened. It is for a state whose
// contents have turned out to be wrong.
func (s *State) Invalidate() error {
	if err := s.SetLabel(""); err != nil {
		return err
	}
	return s.db.wrap(s.flushLabel())
}

// Reset empties the state and removes its label, atomically. A crash may undo the reset, along with all later changes.
func (s *State) Reset() error { return s.db.wrap(s.reset()) }

func (s *State) reset() error {
	files, err := s.rowFiles()
	if err != nil {
		return err
	}
	batch := s.db.pebble.NewBatch()
	defer batch.Close()
	if err := s.db.deleteKeys(batch, s.allKeys()); err != nil {
		return err
	}
	if err := s.commitWithLabel(batch, ""); err != nil {
		return err
	}
	return s.db.removeAfterFlush(files)
}

func (s *State) isTemporary() bool { return strings.HasPrefix(s.id, temporaryIDPrefix) }

// Close lets the state be opened again. Its contents stay in the DB.
func (s *State) Close() error {
	if s.isTemporary() {
		return s.db.deleteState(s)
	}
	s.db.releaseState(s)
	return nil
}
