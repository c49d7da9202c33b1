package lsm

import (
	"bufio"
	"errors"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble's sorted files (sstables) are never synced, since most are replaced before the kernel would write them to the
// disk. After a reboot, OpenDB looks for the damage that a power cut may have done.

// writeBufferBytes is the size of each write to a sorted file, or to a row file, which holds the rows that are too long
// to keep in Pebble.
const writeBufferBytes = 256 << 10

// stagedFile is a sorted file that merger writes itself, for Pebble to ingest. It implements objstorage.Writable.
type stagedFile struct {
	file   *os.File
	buffer *bufio.Writer
}

func createStagedFile(path string) (stagedFile, error) {
	file, err := os.Create(path)
	if err != nil {
		return stagedFile{}, err
	}
	return stagedFile{file: file, buffer: bufio.NewWriterSize(file, writeBufferBytes)}, nil
}

func (f stagedFile) Write(data []byte) error {
	_, err := f.buffer.Write(data)
	return err
}

func (f stagedFile) Finish() error {
	flushErr := f.buffer.Flush()
	return errors.Join(flushErr, f.file.Close())
}

func (f stagedFile) Abort() { _ = f.file.Close() }

// unsyncedFS is Pebble's file system. It skips the syncs of sorted files, and lets a compaction pause before each write
// while more urgent work needs the cores.
type unsyncedFS struct {
	vfs.FS
	// newPacer may be nil.
	newPacer func() (giveWay func())
}

func (fs *unsyncedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	unsynced := unsyncedFile{File: file, buffer: bufio.NewWriterSize(file, writeBufferBytes)}
	// A flush is never made to pause, since a table's commit may be waiting for the flush.
	if category == "pebble-compaction" && fs.newPacer != nil {
		unsynced.giveWay = fs.newPacer()
	}
	return unsynced, nil
}

// unsyncedFile is a sorted file that Pebble writes. It has a buffer because Pebble writes one block at a time.
type unsyncedFile struct {
	vfs.File
	buffer *bufio.Writer
	// giveWay may be nil.
	giveWay func()
}

func (f unsyncedFile) Write(data []byte) (int, error) {
	if f.giveWay != nil {
		f.giveWay()
	}
	return f.buffer.Write(data)
}

func (f unsyncedFile) Sync() error { return f.buffer.Flush() }

func (f unsyncedFile) SyncData() error { return f.buffer.Flush() }

func (f unsyncedFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }

func (f unsyncedFile) Close() error {
	flushErr := f.buffer.Flush()
	return errors.Join(flushErr, f.File.Close())
}
