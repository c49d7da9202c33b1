package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
)

// This file matches a table's stored positions with the files that exist now. A position records how far the table has
// read one file. Its Stream names that file, by a path and a number called Partition.
//
// A position identifies its file by the hash of the text that has been read, and not by the file's name. So it follows
// the file through a rename, log rotation, compression, or a move to another machine. Each position matches at most one
// file, so a copy beside the original counts as a new file.
//
// Log rotation gives the same path to several files in turn. Their streams are told apart by Partition, which counts
// from 0, so that their positions and their dead letters (stored bad records) stay separate. If a file has disappeared
// and another file has taken its path, the first file's stream is called displaced, and its Partition is made negative.

func (s Stream) isDisplaced() bool { return s.Partition < 0 }

// formerName returns the name under which Position.Formerly, the list of a file's earlier names, lists a stream: the
// path, followed by a zero byte and the Partition unless that is 0.
func (s Stream) formerName() string {
	if s.Partition == 0 {
		return s.Path
	}
	return s.Path + "\x00" + strconv.Itoa(int(s.Partition))
}

func (p Position) formerNames() []string {
	return strings.FieldsFunc(p.Formerly, func(c rune) bool { return c == '\n' })
}

func (p Position) formerPaths() []string {
	paths := p.formerNames()
	for i, name := range paths {
		paths[i], _, _ = strings.Cut(name, "\x00")
	}
	return paths
}

// rename moves the position to another stream, and adds the old stream to Formerly.
func (p *Position) rename(to Stream) {
	p.Formerly += p.formerName() + "\n"
	p.Stream = to
}

// fileMatcher pairs the positions of one table with the listed files, which are those that the source's 'path' covers
// now.
type fileMatcher struct {
	*fileSource
	positions []Position
	// unchanged holds the positions whose path still starts with the text that they have read.
	unchanged map[*Position]bool
	// positionOf holds the position that each path has been paired with.
	positionOf map[string]*Position
	// paired holds the positions that have been paired with a path.
	paired map[*Position]bool
	// usedNames holds the formerName of every stream that any position has or has had.
	usedNames map[string]bool
}

// matchFiles moves the stored positions to the paths that their files have now, and adds a position for each new file.
func (f *fileSource) matchFiles(stored []Position) ([]Position, error) {
	m := &fileMatcher{
		fileSource: f,
		positions:  slices.Clone(stored),
		unchanged:  map[*Position]bool{},
		positionOf: map[string]*Position{},
		paired:     map[*Position]bool{},
		usedNames:  map[string]bool{},
	}
	if err := m.pairUnmoved(); err != nil {
		return nil, err
	}
	m.pairMoved()
	if err := m.settleUnpaired(); err != nil {
		return nil, err
	}
	for _, path := range f.listing.paths {
		if m.positionOf[path] == nil {
			m.positions = append(m.positions, Position{Stream: m.newStream(path), Offset: 1})
		}
	}
	return m.positions, nil
}

// pairUnmoved pairs each position with its own path, if the file there still starts with the text that was read.
func (m *fileMatcher) pairUnmoved() (err error) {
	for i := range m.positions {
		p := &m.positions[i]
		for _, name := range append(p.formerNames(), p.formerName()) {
			m.usedNames[name] = true
		}
		if !m.isPresent(p.Stream) {
			continue
		}
		m.unchanged[p], err = m.isUnchanged(*p)
		if err != nil {
			return err
		}
		// A match of a single line is weak evidence, because the line may be a header that all files share.
		if linesRead := p.Offset - 1; m.unchanged[p] && linesRead > 1 {
			m.pair(p, p.Path)
		}
	}
	return nil
}

// pairMoved looks for the files of the unpaired positions among the unpaired files, by hash. If several positions match
// one file, the position that has read the most gets it.
func (m *fileMatcher) pairMoved() {
	var sought []*Position
	for i := range m.positions {
		if p := &m.positions[i]; p.Bytes > 0 && !m.paired[p] {
			sought = append(sought, p)
		}
	}
	if !slices.ContainsFunc(sought, func(p *Position) bool { return !m.unchanged[p] }) {
		return // No file has moved: each of these positions still matches its own path.
	}
	// Of two positions that have read equally much, the position that still matches its own path chooses first.
	rank := func(p *Position) int {
		if m.unchanged[p] {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(sought, func(a, b *Position) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(rank(a), rank(b)))
	})
	pathsByHash := m.hashFreeFiles(sought)
	for _, p := range sought {
		if path := m.choose(p, pathsByHash); path != "" {
			m.pair(p, path)
		}
	}
}

// hashFreeFiles hashes each unpaired file up to each length that a sought position has read. It returns the files'
// paths by hash, for the hashes that the sought positions have.
func (m *fileMatcher) hashFreeFiles(sought []*Position) map[string][]string {
	var lengths []int64
	isSought := map[string]bool{}
	for _, p := range sought {
		lengths = append(lengths, p.Bytes)
		isSought[p.Hash] = true
	}
	slices.Sort(lengths)
	lengths = slices.Compact(lengths)
	pathsByHash := map[string][]string{}
	for _, path := range m.listing.paths {
		if m.positionOf[path] != nil {
			continue
		}
		hashes, _ := m.prefixHashes(path, lengths) // Source.Read reports an unreadable file later.
		for _, hash := range hashes {
			if isSought[hash] {
				pathsByHash[hash] = append(pathsByHash[hash], path)
			}
		}
	}
	return pathsByHash
}

// choose returns an unpaired file that starts with the text that p has read, or "". It prefers p's own path, and then a
// file with the same base name.
func (m *fileMatcher) choose(p *Position, pathsByHash map[string][]string) (chosen string) {
	for _, path := range pathsByHash[p.Hash] {
		switch {
		case m.positionOf[path] != nil:
			// Another position has taken this file.
		case path == p.Path:
			return path
		case chosen == "", filepath.Base(path) == filepath.Base(p.Path):
			chosen = path
		}
	}
	return chosen
}

// settleUnpaired decides what becomes of the positions that are still unpaired.
func (m *fileMatcher) settleUnpaired() error {
	for i := range m.positions {
		switch p := &m.positions[i]; {
		case m.paired[p], !m.isPresent(p.Stream):
			// A position whose file is gone is kept as it is, in case the file comes back.
		case m.positionOf[p.Path] != nil:
			// Another position's file has moved to this path, so this stream is displaced.
			p.rename(Stream{Path: p.Path, Partition: -1 - p.Partition})
		case m.unchanged[p]:
			m.pair(p, p.Path)
		default:
			return m.changedError(*p)
		}
	}
	return nil
}

// pair pairs a position with a file, and renames the position's stream if the file has moved.
func (m *fileMatcher) pair(p *Position, path string) {
	m.positionOf[path] = p
	m.paired[p] = true
	if path != p.Path || p.isDisplaced() {
		m.log.Info("a file has moved, and is read on from where it was",
			zap.String("from", p.Path), zap.String("to", path))
		p.rename(m.newStream(path))
	}
}

// newStream returns a stream for a path, with the lowest Partition that no position has used with that path.
func (m *fileMatcher) newStream(path string) Stream {
	s := Stream{Path: path}
	for m.usedNames[s.formerName()] {
		s.Partition++
	}
	return s
}

// changedError reports that a file no longer starts with what the table has read from it.
func (f *fileSource) changedError(p Position) error {
	if f.format.Unpack != nil {
		return fmt.Errorf("%s has changed since the table read %d of its rows; "+
			"restore it, put new data in a new file, or write to a new table", p.Stream, p.Offset-1)
	}
	return linesChangedError(p)
}

func linesChangedError(p Position) error {
	return fmt.Errorf("%s has changed within the %d lines that the table has read, and no other file of the source "+
		"has them; only appending is allowed: restore those lines, put new data in a new file, or write to a new table",
		p.Stream, p.Offset-1)
}

// isUnchanged reports whether the file at a position's path still starts with the text that the position has read.
func (f *fileSource) isUnchanged(p Position) (bool, error) {
	if p.Bytes == 0 {
		return true, nil
	}
	hashes, err := f.prefixHashes(p.Path, []int64{p.Bytes})
	return slices.Contains(hashes, p.Hash), err
}

// prefixHashes returns the hashes of a file's text up to each of the given lengths, which must be ascending. It leaves
// out the lengths that exceed the text. For a binary file of rows, such as Parquet, it ignores the lengths, and returns
// the hashes of the whole file and of its footer.
//
// If the text ends exactly at the last length, it also records that in f.finished, so that Source.Read can skip the
// file.
func (f *fileSource) prefixHashes(path string, lengths []int64) (hashes []string, err error) {
	if f.format.Unpack != nil {
		return rowFileHashes(path)
	}
	text, err := openText(path)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	hash := xxhash.New()
	buffer := make([]byte, min(lengths[len(lengths)-1], 32<<10))
	var hashed int64
	for _, length := range lengths {
		copied, err := io.CopyBuffer(hash, io.LimitReader(text, length-hashed), buffer)
		hashed += copied
		if hashed < length {
			return hashes, err
		}
		hashes = append(hashes, formatHash(hash))
	}
	if _, err := io.ReadFull(text, buffer[:1]); errors.Is(err, io.EOF) {
		f.finished[fileOffset{path, hashed}] = true
	}
	return hashes, nil
}

func formatHash(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }
