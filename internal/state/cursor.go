package state

import (
	"bytes"
	"context"
	"errors"
	"sort"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"

	"merger/internal/base/heartbeat"
	"merger/internal/state/manifest"
	"merger/internal/storage"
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
	table *openTable
	// hasEntry is set if the cursor stands at an entry of table. The next three fields describe that entry.
	hasEntry   bool
	key        []byte
	value      []byte
	isDeletion bool
}

// openTable is an sstable with an iterator.
type openTable struct {
	// index is the file's place in its run.
	index    int
	input    *input
	reader   *sstable.Reader
	iterator sstable.Iterator
	// buffers holds the blocks at which the iterator stands, and reuses their memory for the next blocks.
	buffers block.BufferPool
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
		if order := bytes.Compare(c.key, key); order >= 0 {
			return order == 0, nil
		}
	}
	if !c.skipFilesBelow(key) || (!c.hasEntry && bytes.Compare(key, c.run[c.index].FirstKey) < 0) {
		return false, nil
	}
	if err := c.seekInFile(key); err != nil {
		return false, err
	}
	return bytes.Equal(c.key, key), nil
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
		return c.explain(c.table.input, errors.Join(errors.New("an entry cannot be read"), c.table.iterator.Error()))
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
		return c.explain(c.table.input, err)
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
func (c *cursor) openFile() error {
	if c.table != nil && c.table.index == c.index {
		return nil
	}
	c.close()
	heartbeat.Beat(c.ctx)
	if err := c.ctx.Err(); err != nil {
		return err
	}
	file, err := c.store.open(c.ctx, c.run[c.index])
	if err != nil {
		return err
	}
	t := &openTable{index: c.index, input: &input{File: file}}
	t.reader, err = sstable.NewReader(c.ctx, t.input, sstable.ReaderOptions{})
	if err != nil {
		_ = file.Close()
		return c.explain(t.input, err)
	}
	t.buffers.Init(4)
	t.iterator, err = t.reader.NewPointIter(c.ctx, sstable.IterOptions{
		Env:            sstable.ReadEnv{Block: block.ReadEnv{BufferPool: &t.buffers}},
		ReaderProvider: sstable.MakeTrivialReaderProvider(t.reader),
	})
	if err != nil {
		_ = t.reader.Close()
		return c.explain(t.input, err)
	}
	c.table = t
	return nil
}

// explain returns the error for a failure of Pebble's to read the current file. Unless the store has failed to deliver
// the bytes, the file is damaged.
func (c *cursor) explain(from *input, err error) error {
	if from.err != nil {
		return from.err
	}
	return manifest.Damaged(c.store.location(c.run[c.index].Name), err)
}

// close closes the open file, if there is one. Closing a file that has only been read loses nothing, so it cannot fail.
func (c *cursor) close() {
	if c.table == nil {
		return
	}
	_ = c.table.iterator.Close()
	c.table.buffers.Release()
	_ = c.table.reader.Close()
	c.table = nil
	c.hasEntry = false
}

// input is a file that is being read. It implements Pebble's objstorage.Readable.
type input struct {
	storage.File
	// err is the first failure to read bytes that the file has.
	err error
}

func (in *input) ReadAt(_ context.Context, p []byte, at int64) error {
	if at < 0 || at+int64(len(p)) > in.Size() {
		return errors.New("a block lies beyond the end of the file")
	}
	n, err := in.File.ReadAt(p, at)
	if n == len(p) {
		return nil
	}
	in.err = err
	return err
}

func (in *input) NewReadHandle(objstorage.ReadBeforeSize) objstorage.ReadHandle {
	return new(objstorage.MakeNoopReadHandle(in))
}
