package state

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"merger/internal/base/heartbeat"
	"merger/internal/state/manifest"
)

// A sorted run is one or more sstables in key order. A state is a list of runs, and the newest run that has a key
// decides that key's value. A deletion marker is an entry that says that a key has no value.

const (
	// tableFormat is part of merger's stored format, and must not follow Pebble's default.
	tableFormat = sstable.TableFormatPebblev4
	// blockBytes is the least that a lookup reads.
	blockBytes = 4 << 10
	// filterPolicy gives a file's bloom filter 10 bits for each key.
	filterPolicy = bloom.FilterPolicy(10)
	// fileEntriesMax bounds a file's bloom filter, which its writer and its readers hold in memory.
	fileEntriesMax = 400_000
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
	if err != nil || (file.Size < w.store.fileBytes && file.Entries < fileEntriesMax) {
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

// finishFile completes the current file, if there is one.
func (w *runWriter) finishFile() error {
	if w.table == nil {
		return nil
	}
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
	if w.err == nil {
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
	w.store.DeleteUnnamed(w.ctx, nil, w.finished...)
	w.finished = nil
}
