package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"merger/internal/base/option"
	"merger/internal/storage"
)

// This file implements Source for local files. Each file is one Stream, and its records are its lines or rows. A
// Position says how far a target table has read a file. Each table stores its own positions, and one job may fill
// several tables from the same files.

// FileFormat says how to split the files of a format into records. Exactly one of its fields is set.
type FileFormat struct {
	// Layout is set for text files.
	Layout LayoutFinder
	// Unpack is set for binary files of rows, such as Parquet.
	Unpack Unpacker
}

// fileConfig holds the options of the filesystem connector. It implements Config.
type fileConfig struct {
	// root is the absolute path of a file or a folder, or a glob pattern.
	root   string
	format FileFormat
}

// NewFileConfig reads a file source's options. An invalid option is recorded in r.
func NewFileConfig(r *option.Reader, format FileFormat) Config {
	root, err := absolutePath(r.Required("path", "events.jsonl"))
	if err != nil {
		r.Fail("path", "name a local file or folder", "cannot be read: %v", err)
	}
	if r.Has("source.monitor-interval") {
		r.Fail("source.monitor-interval", "remove it, and run the job again to read what is new",
			"is not supported, since a filesystem source ends")
	}
	return &fileConfig{root, format}
}

// absolutePath makes a path absolute. Like a shell, it expands a leading ~ to the home folder.
func absolutePath(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return storage.LocalPath(path)
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, path[1:]), err
}

// Bounded implements Config.
func (*fileConfig) Bounded() bool { return true }

// Reads implements Config.
func (*fileConfig) Reads(s Stream) bool { return s.Path != "" }

func (c *fileConfig) String() string { return c.root }

// Open implements Config.
func (c *fileConfig) Open(runtime Runtime) (Source, error) {
	return &fileSource{
		fileConfig: c,
		log:        runtime.Log,
		finished:   map[fileOffset]bool{},
		resumed:    map[Stream][]Position{},
	}, nil
}

// fileSource is the Source for local files. It lists the files once, and reads them one after another.
type fileSource struct {
	*fileConfig
	log *zap.Logger
	// listing is made by the first call of Resolve, so that all tables of a job see the same files.
	listing *listing
	// finished holds the positions that Resolve has found to be at the end of their files. Read skips those files.
	finished map[fileOffset]bool
	// resumed holds the distinct positions that the job's tables have in each file. Read checks whether any of them
	// lies inside a line, which happens if the line has grown since it was read.
	resumed map[Stream][]Position
	// rewindEnds holds the position at which Read must stop in each file. It is nil unless Rewind has been called,
	// which prepares to read again only what a table has already read.
	rewindEnds map[Stream]*Position

	// These counters let Lag estimate the number of unread records from the average size of a record.
	unreadBytes, readBytes, readRecords atomic.Int64
}

// fileOffset is an offset in the text of a file.
type fileOffset struct {
	path  string
	bytes int64
}

func (*fileSource) Close() {}

func (*fileSource) Announce(context.Context, []Position) {}

func (f *fileSource) Lag() int64 {
	return int64(float64(f.unreadBytes.Load()) * float64(f.readRecords.Load()) / float64(max(1, f.readBytes.Load())))
}

// Resolve implements Source. A new file is always read from its start.
func (f *fileSource) Resolve(_ context.Context, stored []Position, _ bool) ([]Position, error) {
	if f.listing == nil {
		listing, err := listFiles(f.root, f.log)
		if err != nil {
			return nil, err
		}
		if err := f.checkColumns(listing.paths); err != nil {
			return nil, err
		}
		f.listing = listing
	}
	if len(stored) == 0 && !slices.ContainsFunc(f.listing.paths, f.listing.hasBytes) {
		f.log.Warn("the source is empty", zap.String("path", f.root))
	}
	positions, err := f.matchFiles(stored)
	for _, p := range positions {
		isKnown := func(other Position) bool { return other.Bytes == p.Bytes }
		if p.Bytes > 0 && !slices.ContainsFunc(f.resumed[p.Stream], isKnown) {
			f.resumed[p.Stream] = append(f.resumed[p.Stream], p)
		}
	}
	return positions, err
}

// isPresent reports whether a stream that Resolve has returned is one of the listed files. A displaced stream is not:
// its file is gone, and another file has taken its path.
func (f *fileSource) isPresent(s Stream) bool { return !s.isDisplaced() && f.listing.has(s.Path) }

// Rewind implements Source.
func (f *fileSource) Rewind(ctx context.Context, read []Position) (starts []Position, err error) {
	resolved, err := f.Resolve(ctx, read, false)
	if err != nil {
		return nil, err
	}
	clear(f.resumed)
	f.rewindEnds = map[Stream]*Position{}
	for _, p := range resolved {
		if p.Path == "" {
			f.log.Warn(noLongerRead, zap.Stringer("stream", p.Stream))
			continue
		}
		if p.Bytes == 0 {
			continue
		}
		// A file that the option 'path' no longer covers can still be read, if it exists and has not changed.
		if !f.isPresent(p.Stream) {
			if unchanged, _ := f.isUnchanged(p); !unchanged {
				return nil, fmt.Errorf("%w: %s is gone", ErrHistory, p.Stream)
			}
		}
		f.rewindEnds[p.Stream] = &p
		starts = append(starts, Position{Stream: p.Stream, Offset: 1, Formerly: p.Formerly})
	}
	return starts, nil
}

// Read implements Source.
func (f *fileSource) Read(ctx context.Context, from []Position, handle func(*Batch) error) error {
	from = slices.DeleteFunc(slices.Clone(from), func(p Position) bool {
		return f.finished[fileOffset{p.Path, p.Bytes}] || (!f.isPresent(p.Stream) && f.rewindEnds[p.Stream] == nil)
	})
	slices.SortFunc(from, f.readingOrder)
	for _, p := range from {
		f.unreadBytes.Add(f.bytesAfter(p))
	}
	defer f.unreadBytes.Store(0)
	for _, p := range from {
		reached := p
		err := f.readFile(ctx, p, f.resumed[p.Stream], func(batch *Batch) error {
			f.unreadBytes.Add(f.bytesAfter(batch.End) - f.bytesAfter(reached))
			f.readBytes.Add(batch.End.Bytes - reached.Bytes)
			f.readRecords.Add(int64(len(batch.Records)))
			reached = batch.End
			return handle(batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// bytesAfter estimates the unread bytes of a file. The estimate is too low for a compressed file, because the file's
// size counts compressed bytes and the position counts decompressed bytes.
func (f *fileSource) bytesAfter(p Position) int64 { return max(0, f.listing.sizes[p.Path]-p.Bytes) }

// readingOrder orders files by name, except that rotated files come first. A rotated file has been renamed, and a new
// file has taken its old name, so the rotated file's unread records are older than the new file's.
func (f *fileSource) readingOrder(a, b Position) int {
	rank := func(p Position) int {
		if slices.ContainsFunc(p.formerPaths(), f.listing.has) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b.Stream))
}

// readFile reads one file from a position to its end. For each of the resumed positions that lies inside a record, it
// also delivers a batch with an Amendment, which holds the complete form of a line that a table read when it was only
// partly written.
func (f *fileSource) readFile(ctx context.Context, from Position, resumed []Position, handle func(*Batch) error) error {
	if f.format.Unpack != nil {
		return f.readRows(ctx, from, handle)
	}
	r := &lineReader{
		findLayout: f.format.Layout, log: f.log, handle: handle,
		from: from, until: f.rewindEnds[from.Stream], resumed: resumed,
	}
	return r.read(ctx)
}

// Seek implements Source. It has to read the file, because a position holds the hash of the text before it.
func (f *fileSource) Seek(ctx context.Context, from Position, offset int64) (Position, error) {
	if offset < from.Offset {
		return from, nil // The record is a line that was read half written, and from lies inside it.
	}
	err := f.readFile(ctx, from, nil, func(batch *Batch) error {
		if at := slices.IndexFunc(batch.Records, func(r Record) bool { return r.Offset == offset }); at >= 0 {
			from = batch.Before(at)
			return io.EOF // This only stops the reading.
		}
		return nil
	})
	if errors.Is(err, io.EOF) {
		return from, nil
	}
	return from, errors.Join(fmt.Errorf("%s is gone", from.Place(offset)), err)
}
