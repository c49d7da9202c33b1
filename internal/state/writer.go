package state

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"merger/internal/base/heartbeat"
	"merger/internal/state/manifest"
	"merger/internal/storage"
)

// A sorted run is one or more sstables in key order. A state is a list of runs, and the newest run that has a key
// decides that key's value. A deletion marker is an entry that says that a key has no value.

// Writer adds one sorted run to a state of a Draft. Keys must be given in strictly ascending order. One goroutine uses
// a Writer, and must call Finish or Abort.
type Writer struct {
	draft *Draft
	name  string
	run   runWriter
}

// NewWriter returns a writer of changes to a state. Finish creates the state if it does not exist.
func (d *Draft) NewWriter(ctx context.Context, name string) *Writer {
	state, _ := d.lookUp(name, usesEntries)
	return &Writer{draft: d, name: name, run: runWriter{ctx: ctx, store: d.store, isOldest: len(state.Runs) == 0}}
}

// Put sets a key's value. It copies both.
func (w *Writer) Put(key, value []byte) error { return w.run.add(key, value, false) }

// Delete removes a key.
func (w *Writer) Delete(key []byte) error { return w.run.add(key, nil, true) }

// Finish makes the changes visible to the Readers that are opened afterwards. It also returns the first error of Put
// and Delete, and then discards the changes.
func (w *Writer) Finish() error {
	run, err := w.run.finish()
	if len(run) == 0 {
		return err
	}
	w.draft.change(w.name, func(state *manifest.State) {
		state.Runs = slices.Concat([]manifest.Run{run}, state.Runs)
		w.draft.written = append(w.draft.written, run)
	})
	return nil
}

// Abort discards the changes. After Finish it does nothing.
func (w *Writer) Abort() { w.run.abort() }

const (
	// tableFormat is part of merger's stored format, and must not follow Pebble's default.
	tableFormat = sstable.TableFormatPebblev4
	// blockBytes is the least that a lookup reads.
	blockBytes       = 4 << 10
	filterPolicy     = bloom.FilterPolicy(10) // The bits for each key.
	writeBufferBytes = 64 << 10
	// entriesPerBeat is how many entries are written between two looks at the context.
	entriesPerBeat = 4096
)

// runWriter writes one sorted run.
type runWriter struct {
	ctx   context.Context
	store *Store
	// isOldest is set if the state has no older run. Deletion markers would hide nothing, and are left out.
	isOldest bool

	// finished holds the files that are complete.
	finished manifest.Run
	// table writes the current file to output. Both are nil between two files.
	table  *sstable.Writer
	output *output

	lastKey []byte
	keys    int64
	err     error
}

func (w *runWriter) add(key, value []byte, isDeletion bool) error {
	if w.err == nil {
		w.err = w.write(key, value, isDeletion)
	}
	return w.err
}

func (w *runWriter) write(key, value []byte, isDeletion bool) (err error) {
	if w.keys > 0 && bytes.Compare(key, w.lastKey) <= 0 {
		return fmt.Errorf("a state's key %q is written after the key %q; this is a bug in merger", key, w.lastKey)
	}
	w.lastKey = append(w.lastKey[:0], key...)
	w.keys++
	if w.keys%entriesPerBeat == 0 {
		heartbeat.Beat(w.ctx)
		if err := w.ctx.Err(); err != nil {
			return err
		}
	}
	if isDeletion && w.isOldest {
		return nil
	}
	if w.table == nil {
		if err := w.startFile(key); err != nil {
			return err
		}
	}
	file := &w.output.file
	file.LastKey = append(file.LastKey[:0], key...)
	file.Entries++
	if isDeletion {
		file.Deletions++
		err = w.table.Delete(key)
	} else {
		err = w.table.Set(key, value)
	}
	if err != nil || file.Size < int64(w.store.fileBytes) {
		return err
	}
	return w.finishFile()
}

func (w *runWriter) startFile(firstKey []byte) (err error) {
	w.output, err = w.store.create(w.ctx)
	if err != nil {
		return err
	}
	w.output.file.FirstKey = slices.Clone(firstKey)
	w.table = sstable.NewWriter(w.output, sstable.WriterOptions{
		TableFormat:        tableFormat,
		BlockSize:          blockBytes,
		Compression:        sstable.NoCompression,
		FilterPolicy:       filterPolicy,
		DisableValueBlocks: true,
	})
	return nil
}

func (w *runWriter) finishFile() error {
	err := w.table.Close()
	if err == nil {
		w.finished = append(w.finished, w.output.file)
	} else {
		w.output.Abort()
	}
	w.table = nil
	w.output = nil
	return err
}

// finish returns the run, which has no files if there was nothing to write. After an error, no file is left.
func (w *runWriter) finish() (manifest.Run, error) {
	if w.err == nil && w.table != nil {
		w.err = w.finishFile()
	}
	if w.err != nil {
		w.abort()
	}
	run := w.finished
	w.finished = nil
	return run, w.err
}

func (w *runWriter) abort() {
	if w.table != nil {
		w.output.Abort()
		_ = w.finishFile() // This fails, and frees what the sstable's writer holds.
	}
	w.store.deleteRuns(w.ctx, w.finished)
	w.finished = nil
}

// output is a file that is being written. It implements Pebble's objstorage.Writable.
type output struct {
	// file has the size and the checksum of the bytes so far.
	file   manifest.File
	target storage.Writer
	buffer *bufio.Writer
	// isAborted makes all further calls fail.
	isAborted bool
}

func (s *Store) create(ctx context.Context) (*output, error) {
	name := manifest.NewFileName()
	target, err := storage.CreateUnsynced(ctx, s.files, s.path(name))
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriterSize(target, writeBufferBytes)
	return &output{file: manifest.File{Name: name}, target: target, buffer: buffer}, nil
}

func (o *output) Write(p []byte) error {
	if o.isAborted {
		return context.Canceled
	}
	o.file.Size += int64(len(p))
	o.file.Checksum = crc32.Update(o.file.Checksum, manifest.Castagnoli, p)
	_, err := o.buffer.Write(p)
	return err
}

func (o *output) Finish() error {
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	return o.target.Finish()
}

func (o *output) Abort() {
	if !o.isAborted {
		o.isAborted = true
		o.target.Abort()
	}
}
