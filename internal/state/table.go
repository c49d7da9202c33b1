package state

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/block/blockkind"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

// A lookup wastes a read if it reads a block and does not find its key. A file's bloom filter prevents such reads, but
// must itself be read, and then slows down every lookup. So it is read only once that has been seen to pay.
const (
	// keysPerWastedRead is for how many of a file's keys reading the filter costs as much as one wasted read.
	keysPerWastedRead = 8192
	// lookupsPerWastedRead is for how many lookups asking the filter costs as much as one wasted read.
	lookupsPerWastedRead = 32
)

// table is an open sstable, with an iterator.
type table struct {
	store    *Store
	file     *manifest.File
	input    *input
	reader   *sstable.Reader
	iterator sstable.Iterator
	// buffers holds the blocks at which the iterator stands, and reuses their memory for the next blocks.
	buffers block.BufferPool

	// filter is the bloom filter. It is not valid until it has been read.
	filter      block.BufferHandle
	lookups     int64
	wastedReads int64
}

func (s *Store) openTable(ctx context.Context, file *manifest.File) (*table, error) {
	opened, err := s.open(ctx, file)
	if err != nil {
		return nil, err
	}
	t := &table{store: s, file: file, input: &input{File: opened}}
	if err := t.start(ctx); err != nil {
		_ = opened.Close()
		return nil, t.explain(err)
	}
	return t, nil
}

func (t *table) start(ctx context.Context) (err error) {
	tail := make([]byte, manifest.TailBytes)
	if err := t.input.ReadAt(ctx, tail, t.file.Size-manifest.TailBytes); err != nil {
		return err
	}
	if crc32.Checksum(tail, manifest.Castagnoli) != t.file.TailChecksum {
		return errChecksum
	}
	t.reader, err = sstable.NewReader(ctx, t.input, sstable.ReaderOptions{})
	if err != nil {
		return err
	}
	t.buffers.Init(4)
	t.iterator, err = t.reader.NewPointIter(ctx, sstable.IterOptions{
		Env:            sstable.ReadEnv{Block: block.ReadEnv{BufferPool: &t.buffers}},
		ReaderProvider: sstable.MakeTrivialReaderProvider(t.reader),
	})
	return err
}

// mayContain returns false only if the file has no entry for a key.
func (t *table) mayContain(key []byte) bool {
	return !t.filter.Valid() || filterPolicy.MayContain(sstable.TableFilter, t.filter.BlockData(), key)
}

// countWastedRead notes that a lookup has wasted a read, and reads the bloom filter if that now pays.
func (t *table) countWastedRead(ctx context.Context) error {
	t.wastedReads++
	pays := t.wastedReads > t.file.Entries/keysPerWastedRead+1 && t.wastedReads*lookupsPerWastedRead > t.lookups
	if t.filter.Valid() || !pays {
		return nil
	}
	properties, err := t.reader.ReadPropertiesBlock(ctx, &t.buffers)
	if err != nil {
		return t.explain(err)
	}
	// In this table format, the filter directly follows the data blocks.
	place := block.Handle{Offset: properties.DataSize, Length: properties.FilterSize}
	noMetadata := func(*block.Metadata, []byte) error { return nil }
	env := block.ReadEnv{BufferPool: &t.buffers}
	t.filter, err = t.reader.BlockReader().Read(ctx, env, nil, place, blockkind.Filter, noMetadata)
	if err != nil {
		return t.explain(err)
	}
	return nil
}

// explain returns the error for a failure to read the file. Unless its bytes could not be fetched, it is damaged.
func (t *table) explain(err error) error {
	if t.input.err != nil {
		return t.input.err
	}
	if t.store.cache != nil {
		return t.store.cache.discardDamaged(t.file.Name, err)
	}
	return manifest.Damaged(t.store.location(t.file.Name), err)
}

// close ignores errors, since the file has only been read.
func (t *table) close() {
	_ = t.iterator.Close()
	t.filter.Release()
	t.buffers.Release()
	_ = t.reader.Close()
}

// input is a file that is being read. It implements Pebble's objstorage.Readable.
type input struct {
	storage.File
	// blocks counts the blocks that the iterator has read.
	blocks int64
	// err is set once bytes that the file has could not be fetched.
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
	return &readAhead{input: in}
}

const (
	// readAheadAfter is how many blocks in a row must be close to the one before, for the next read to be a large one.
	readAheadAfter = 4
	// closeBytes is the largest gap between two blocks that are close.
	closeBytes     = blockBytes + blockBytes/2
	readAheadBytes = 64 << 10
)

// readAhead reads many blocks with one system call while its caller asks for nearly every block. It implements Pebble's
// objstorage.ReadHandle.
type readAhead struct {
	input *input
	// buffer holds the file's bytes from the offset start on.
	buffer []byte
	start  int64
	// lastEnd is where the last block ends, and closeBlocks counts the blocks in a row that were close.
	lastEnd     int64
	closeBlocks int
}

func (r *readAhead) ReadAt(ctx context.Context, p []byte, at int64) error {
	r.input.blocks++
	end := at + int64(len(p))
	r.closeBlocks++
	if at < r.lastEnd || at > r.lastEnd+closeBytes {
		r.closeBlocks = 0
	}
	r.lastEnd = end
	if isBuffered := at >= r.start && end <= r.start+int64(len(r.buffer)); !isBuffered {
		size := min(readAheadBytes, r.input.Size()-at)
		if r.closeBlocks < readAheadAfter || int64(len(p)) >= size {
			return r.input.ReadAt(ctx, p, at)
		}
		if r.buffer == nil {
			r.buffer = make([]byte, readAheadBytes)
		}
		r.buffer = r.buffer[:size]
		r.start = at
		if err := r.input.ReadAt(ctx, r.buffer, at); err != nil {
			r.buffer = nil
			return err
		}
	}
	copy(p, r.buffer[at-r.start:])
	return nil
}

func (*readAhead) Close() error                                 { return nil }
func (*readAhead) SetupForCompaction()                          {}
func (*readAhead) RecordCacheHit(context.Context, int64, int64) {}
