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

// FileFormat says how the files of a format are cut into records. Exactly one of its fields is set.
type FileFormat struct {
	Layout LayoutFinder
	Unpack Unpacker
}

// FileConfig is the options of the filesystem connector.
type FileConfig struct {
	// root is a file, a folder or a pattern.
	root   string
	format FileFormat
}

// NewFileConfig reads a file source's options.
func NewFileConfig(r *option.Reader, format FileFormat) *FileConfig {
	root, err := absolutePath(r.Required("path", "events.jsonl"))
	if err != nil {
		r.Fail("path", "name a local file or folder", "cannot be read: %v", err)
	}
	if r.Has("source.monitor-interval") {
		r.Fail("source.monitor-interval", "remove it, and run the job again to read what is new",
			"is not supported, since a filesystem source ends")
	}
	return &FileConfig{root, format}
}

// absolutePath takes a leading ~ for the home folder, as a shell does.
func absolutePath(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return storage.LocalPath(path)
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, path[1:]), err
}

// Bounded implements Config.
func (*FileConfig) Bounded() bool { return true }

// Reads implements Config.
func (*FileConfig) Reads(s Stream) bool { return s.Path != "" }

func (c *FileConfig) String() string { return c.root }

// Open implements Config.
func (c *FileConfig) Open(runtime Runtime) (Source, error) {
	return &files{FileConfig: c, log: runtime.Log, finished: map[fileMark]bool{}, resumed: map[Stream][]Position{}}, nil
}

type files struct {
	*FileConfig
	log *zap.Logger
	// listing is made by the first Resolve, so that all tables of a job see the same files.
	listing *listing
	// finished holds the positions that Resolve has found at the end of their file. Read need not open those again.
	finished map[fileMark]bool
	// resumed holds the positions of all tables in each file. One may lie inside a record that has since grown.
	resumed map[Stream][]Position
	// until holds where the files of a source that was rewound end.
	until map[Stream]*Position

	unreadBytes, readBytes, readRecords atomic.Int64
}

// fileMark is a place in a file.
type fileMark struct {
	path  string
	bytes int64
}

func (*files) Close() {}

func (*files) Announce(context.Context, []Position) {}

func (f *files) Lag() int64 {
	return int64(float64(f.unreadBytes.Load()) * float64(f.readRecords.Load()) / float64(max(1, f.readBytes.Load())))
}

func (f *files) Resolve(_ context.Context, stored []Position, _ bool) ([]Position, error) {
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

// isPresent reports whether a resolved stream is one of the source's files.
func (f *files) isPresent(s Stream) bool { return !s.isDisplaced() && f.listing.has(s.Path) }

func (f *files) Rewind(ctx context.Context, read []Position) (starts []Position, err error) {
	resolved, err := f.Resolve(ctx, read, false)
	if err != nil {
		return nil, err
	}
	clear(f.resumed)
	f.until = map[Stream]*Position{}
	for _, p := range resolved {
		if p.Path == "" {
			f.log.Warn(noLongerRead, zap.Stringer("stream", p.Stream))
			continue
		}
		if p.Bytes == 0 {
			continue
		}
		// A file that is no longer listed will do if it is still there.
		if !f.isPresent(p.Stream) {
			if unchanged, _ := f.isUnchanged(p); !unchanged {
				return nil, fmt.Errorf("%w: %s is gone", ErrHistory, p.Stream)
			}
		}
		f.until[p.Stream] = &p
		starts = append(starts, Position{Stream: p.Stream, Offset: 1, Formerly: p.Formerly})
	}
	return starts, nil
}

func (f *files) Read(ctx context.Context, from []Position, handle func(*Batch) error) error {
	from = slices.DeleteFunc(slices.Clone(from), func(p Position) bool {
		return f.finished[fileMark{p.Path, p.Bytes}] || (!f.isPresent(p.Stream) && f.until[p.Stream] == nil)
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

// bytesAfter estimates what is left of a file. It is too low for a compressed one, whose positions count text.
func (f *files) bytesAfter(p Position) int64 { return max(0, f.listing.sizes[p.Path]-p.Bytes) }

// readingOrder is that of the names, except that rotated files come first: their last records are older than those of
// the file that has taken their name.
func (f *files) readingOrder(a, b Position) int {
	rank := func(p Position) int {
		if slices.ContainsFunc(p.formerPaths(), f.listing.has) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b.Stream))
}

// readFile reads one file from a position on. It amends the records that any of the resumed positions lie inside.
func (f *files) readFile(ctx context.Context, from Position, resumed []Position, handle func(*Batch) error) error {
	if f.format.Unpack != nil {
		return f.readRows(ctx, from, handle)
	}
	r := &lineReader{
		findLayout: f.format.Layout, log: f.log, handle: handle,
		from: from, until: f.until[from.Stream], resumed: resumed,
	}
	return r.read(ctx)
}

func (f *files) Seek(ctx context.Context, from Position, offset int64) (Position, error) {
	if offset < from.Offset {
		return from, nil // The record was amended, so its start had been read before.
	}
	err := f.readFile(ctx, from, nil, func(batch *Batch) error {
		if at := slices.IndexFunc(batch.Records, func(r Record) bool { return r.Offset == offset }); at >= 0 {
			from = batch.Before(at)
			return io.EOF
		}
		return nil
	})
	if errors.Is(err, io.EOF) {
		return from, nil
	}
	return from, errors.Join(fmt.Errorf("%s is gone", from.Place(offset)), err)
}
