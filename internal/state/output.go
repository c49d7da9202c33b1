package state

import (
	"bufio"
	"context"
	"hash/crc32"
	"io"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

const writeBufferBytes = 64 << 10

// output is an sstable that is being written to the table's folder, and to the cache if there is one. It implements
// Pebble's objstorage.Writable.
type output struct {
	// file describes the bytes so far.
	file manifest.File
	// tail holds the last of those bytes.
	tail   []byte
	buffer *bufio.Writer
	stored storage.Writer
	// cached is nil if there is no cache.
	cached *cacheWriter
	// isClosed is set by Abort, and by a Finish that succeeds.
	isClosed bool
}

// create starts a file with a new name. Store.WriteManifest later makes the name durable.
func (s *Store) create(ctx context.Context) (*output, error) {
	o := &output{file: manifest.File{Name: manifest.NewFileName()}}
	var err error
	o.stored, err = storage.CreateUnsynced(ctx, s.files, s.path(o.file.Name))
	if err != nil {
		return nil, err
	}
	var target io.Writer = o.stored
	if s.cache != nil {
		o.cached, err = s.cache.create(o.file.Name)
		if err != nil {
			o.stored.Abort()
			return nil, err
		}
		target = io.MultiWriter(o.stored, o.cached)
	}
	o.buffer = bufio.NewWriterSize(target, writeBufferBytes)
	return o, nil
}

func (o *output) Write(p []byte) error {
	if o.isClosed {
		return io.ErrClosedPipe
	}
	o.file.Size += int64(len(p))
	o.file.Checksum = crc32.Update(o.file.Checksum, manifest.Castagnoli, p)
	o.tail = append(o.tail[:copy(o.tail, tailOf(o.tail))], tailOf(p)...)
	_, err := o.buffer.Write(p)
	return err
}

func tailOf(data []byte) []byte { return data[max(0, len(data)-manifest.TailBytes):] }

func (o *output) Finish() error {
	o.file.TailChecksum = crc32.Checksum(tailOf(o.tail), manifest.Castagnoli)
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	if err := o.stored.Finish(); err != nil {
		return err
	}
	o.isClosed = true
	if o.cached != nil {
		_ = o.cached.finish().Close() // If the copy is lost, the first reader fetches the file.
	}
	return nil
}

func (o *output) Abort() {
	if o.isClosed {
		return
	}
	o.isClosed = true
	o.stored.Abort()
	if o.cached != nil {
		o.cached.abort()
	}
}
