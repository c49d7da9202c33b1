package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sort"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"merger/internal/base/heartbeat"
	"merger/internal/state/manifest"
)

// cursor reads one sorted run: some sstables in key order. It has at most one of them open.
type cursor struct {
	ctx   context.Context
	store *Store
	run   manifest.Run
	// age is the run's place among the state's runs. The newest run has the age 0.
	age int

	// index is the place in run of the file that the cursor has reached. It is len(run) after the last entry.
	index int
	// table is an open file of the run, or nil.
	table *table
	// hasEntry is set if the cursor stands at an entry of table. The next three fields describe that entry.
	hasEntry   bool
	key        []byte
	value      []byte
	isDeletion bool
}

// seekForward is Pebble's flag for a seek to a key that is not below the key of the previous seek.
var seekForward = noFlags(sstable.Iterator.SeekGE).EnableTrySeekUsingNext()

// noFlags returns the zero value of a seek's flags, whose type Pebble does not export.
func noFlags[Flags, Entry any](func(sstable.Iterator, []byte, Flags) Entry) (none Flags) { return none }

// rewind prepares for a seek to a lower key than the last.
func (c *cursor) rewind() {
	c.index = 0
	c.hasEntry = false
}

// find reports whether the run has an entry for a key. If so, the cursor stands at that entry. Until the next rewind,
// keys must not descend.
func (c *cursor) find(key []byte) (found bool, err error) {
	if c.hasEntry {
		c.table.lookups++
		if order := bytes.Compare(c.key, key); order >= 0 {
			return order == 0, nil
		}
	}
	if !c.skipFilesBelow(key) || (!c.hasEntry && bytes.Compare(key, c.run[c.index].FirstKey) < 0) {
		return false, nil
	}
	if err := c.openFile(); err != nil {
		return false, err
	}
	if !c.table.mayContain(key) {
		return false, nil
	}
	blocksBefore := c.table.input.blocks
	if err := c.seekInFile(key); err != nil {
		return false, err
	}
	found = bytes.Equal(c.key, key)
	if !found && c.table.input.blocks > blocksBefore {
		err = c.table.countWastedRead(c.ctx)
	}
	return found, err
}

// seek moves to the first entry at or after a key. Until the next rewind, keys must not descend.
func (c *cursor) seek(key []byte) error {
	if (c.hasEntry && bytes.Compare(c.key, key) >= 0) || !c.skipFilesBelow(key) {
		return nil
	}
	return c.seekInFile(key)
}

// skipFilesBelow moves to the first file that has an entry at or after a key, and reports whether there is one.
func (c *cursor) skipFilesBelow(key []byte) bool {
	rest := c.run[c.index:]
	if len(rest) > 0 && bytes.Compare(rest[0].LastKey, key) < 0 {
		c.index += sort.Search(len(rest), func(i int) bool { return bytes.Compare(rest[i].LastKey, key) >= 0 })
		c.hasEntry = false
	}
	return c.index < len(c.run)
}

// seekInFile moves to the first entry at or after a key. The current file must have such an entry.
func (c *cursor) seekInFile(key []byte) error {
	if err := c.openFile(); err != nil {
		return err
	}
	flags := seekForward
	if !c.hasEntry {
		flags = flags.DisableTrySeekUsingNext()
	}
	entry := c.table.iterator.SeekGE(key, flags)
	if entry == nil {
		c.hasEntry = false
		return c.table.explain(cmp.Or(c.table.iterator.Error(), errors.New("it ends before its last key")))
	}
	c.standAt(entry.K, entry.InPlaceValue())
	return nil
}

// next moves from the current entry to the one after it.
func (c *cursor) next() error {
	if entry := c.table.iterator.Next(); entry != nil {
		c.standAt(entry.K, entry.InPlaceValue())
		return nil
	}
	c.hasEntry = false
	if err := c.table.iterator.Error(); err != nil {
		return c.table.explain(err)
	}
	c.index++
	if c.index == len(c.run) {
		return nil
	}
	return c.seekInFile(c.run[c.index].FirstKey)
}

func (c *cursor) standAt(key pebble.InternalKey, value []byte) {
	c.hasEntry = true
	c.key = key.UserKey
	c.value = value
	c.isDeletion = key.Kind() == sstable.InternalKeyKindDelete
}

// openFile opens the current file, unless it is open.
func (c *cursor) openFile() (err error) {
	file := &c.run[c.index]
	if c.table != nil && c.table.file == file {
		return nil
	}
	c.close()
	heartbeat.Beat(c.ctx)
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.table, err = c.store.openTable(c.ctx, file)
	return err
}

// close closes the open file, if there is one.
func (c *cursor) close() {
	if c.table != nil {
		c.table.close()
	}
	c.table = nil
	c.hasEntry = false
}
