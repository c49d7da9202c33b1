package lsm

import (
	"bufio"
	"errors"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"merger/internal/base/courtesy"
)

// Sorted files are never synced: most are replaced before the kernel would write them out, and Open looks for what a power
// cut has damaged.

const writeBytes = 256 << 10

// tableFile is one that is to be ingested.
type tableFile struct {
	buffer *bufio.Writer
	file   *os.File
}

func (f tableFile) Write(p []byte) error {
	_, err := f.buffer.Write(p)
	return err
}

func (f tableFile) Finish() error { return errors.Join(f.buffer.Flush(), f.file.Close()) }

func (f tableFile) Abort() { _ = f.file.Close() }

// unsyncedTables is the file system for those that Pebble makes.
type unsyncedTables struct{ vfs.FS }

func (fs unsyncedTables) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	f := unsyncedFile{File: file, buffer: bufio.NewWriterSize(file, writeBytes)}
	if category == "pebble-compaction" {
		f.pacer = courtesy.NewPacer()
	}
	return f, nil
}

// unsyncedFile also gathers Pebble's writes, which are a block each.
type unsyncedFile struct {
	vfs.File
	buffer *bufio.Writer
	// pacer is nil in a flush, which a checkpoint may be waiting for.
	pacer *courtesy.Pacer
}

func (f unsyncedFile) Write(p []byte) (int, error) {
	if f.pacer != nil {
		f.pacer.GiveWay()
	}
	return f.buffer.Write(p)
}

func (f unsyncedFile) Sync() error { return f.buffer.Flush() }

func (f unsyncedFile) SyncData() error { return f.buffer.Flush() }

func (f unsyncedFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }

func (f unsyncedFile) Close() error { return errors.Join(f.buffer.Flush(), f.File.Close()) }
