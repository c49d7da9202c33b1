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

// A table knows a file by what it has read of it, and not by its name. So a position follows its file through a rename,
// a rotation, compression, or a move to another machine. A file holds one position at most, so a copy beside the
// original is a new file.
//
// A rotation gives one path to several files in turn. Their streams differ in Partition, which counts from 0, so that
// their positions and dead letters stay apart. A file that is gone, and whose path another has taken, is displaced: its
// Partition is negative.

func (s Stream) isDisplaced() bool { return s.Partition < 0 }

// formerName spells a file's stream as a line of Position.Formerly.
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

func (p *Position) rename(to Stream) {
	p.Formerly += p.formerName() + "\n"
	p.Stream = to
}

// matcher pairs the positions of one table with the listed files.
type matcher struct {
	*files
	positions []Position
	// unchanged holds the positions whose path still has what they have read.
	unchanged map[*Position]bool
	// holder and placed are the pairs that have been made.
	holder map[string]*Position
	placed map[*Position]bool
	// usedNames holds every stream that a position has or has had.
	usedNames map[string]bool
}

// matchFiles moves stored positions to where their files are now, and adds positions for the files that are new.
func (f *files) matchFiles(stored []Position) ([]Position, error) {
	m := &matcher{
		files: f, positions: slices.Clone(stored), unchanged: map[*Position]bool{},
		holder: map[string]*Position{}, placed: map[*Position]bool{}, usedNames: map[string]bool{},
	}
	if err := m.checkPaths(); err != nil {
		return nil, err
	}
	m.findMoved()
	if err := m.placeTheRest(); err != nil {
		return nil, err
	}
	for _, path := range f.listing.paths {
		if m.holder[path] == nil {
			m.positions = append(m.positions, Position{Stream: m.newStream(path), Offset: 1})
		}
	}
	return m.positions, nil
}

// checkPaths looks for each position's file under its last path.
func (m *matcher) checkPaths() (err error) {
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
		// One line proves little: it may be the header that all the files have.
		if linesRead := p.Offset - 1; m.unchanged[p] && linesRead > 1 {
			m.place(p, p.Path)
		}
	}
	return nil
}

// findMoved looks for the missing files among those that have no position yet. The longest match wins a file.
func (m *matcher) findMoved() {
	var sought []*Position
	for i := range m.positions {
		if p := &m.positions[i]; p.Bytes > 0 && !m.placed[p] {
			sought = append(sought, p)
		}
	}
	if !slices.ContainsFunc(sought, func(p *Position) bool { return !m.unchanged[p] }) {
		return
	}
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
			m.place(p, path)
		}
	}
}

// hashFreeFiles returns the files without a position, by the hashes that the sought positions would have in them.
func (m *matcher) hashFreeFiles(sought []*Position) map[string][]string {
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
		if m.holder[path] != nil {
			continue
		}
		hashes, _ := m.hashes(path, lengths) // A file that cannot be read is reported in its turn.
		for _, hash := range hashes {
			if isSought[hash] {
				pathsByHash[hash] = append(pathsByHash[hash], path)
			}
		}
	}
	return pathsByHash
}

// choose returns the free file that has what a position has read, or "". It prefers one of the same name.
func (m *matcher) choose(p *Position, pathsByHash map[string][]string) (chosen string) {
	for _, path := range pathsByHash[p.Hash] {
		switch {
		case m.holder[path] != nil:
		case path == p.Path:
			return path
		case chosen == "", filepath.Base(path) == filepath.Base(p.Path):
			chosen = path
		}
	}
	return chosen
}

// placeTheRest settles the positions that have not been found elsewhere.
func (m *matcher) placeTheRest() error {
	for i := range m.positions {
		switch p := &m.positions[i]; {
		case m.placed[p], !m.isPresent(p.Stream):
		case m.holder[p.Path] != nil:
			p.rename(Stream{Path: p.Path, Partition: -1 - p.Partition})
		case m.unchanged[p]:
			m.place(p, p.Path)
		default:
			return m.errChanged(*p)
		}
	}
	return nil
}

func (m *matcher) place(p *Position, path string) {
	m.holder[path] = p
	m.placed[p] = true
	if path != p.Path || p.isDisplaced() {
		m.log.Info("a file has moved, and is read on from where it was",
			zap.String("from", p.Path), zap.String("to", path))
		p.rename(m.newStream(path))
	}
}

// newStream returns a stream at a path that no position has had.
func (m *matcher) newStream(path string) Stream {
	s := Stream{Path: path}
	for m.usedNames[s.formerName()] {
		s.Partition++
	}
	return s
}

func (f *files) errChanged(p Position) error {
	if f.format.Unpack != nil {
		return fmt.Errorf("%s has changed since the table read %d of its rows; "+
			"restore it, put new data in a new file, or write to a new table", p.Stream, p.Offset-1)
	}
	return errLinesChanged(p)
}

func errLinesChanged(p Position) error {
	return fmt.Errorf("%s has changed within the %d lines that the table has read, and no other file of the source "+
		"has them; only appending is allowed: restore those lines, put new data in a new file, or write to a new table",
		p.Stream, p.Offset-1)
}

// isUnchanged reports whether a position's path still has what was read.
func (f *files) isUnchanged(p Position) (bool, error) {
	if p.Bytes == 0 {
		return true, nil
	}
	hashes, err := f.hashes(p.Path, []int64{p.Bytes})
	return slices.Contains(hashes, p.Hash), err
}

// hashes returns the hashes that positions would have in a file after each of some lengths, which ascend.
func (f *files) hashes(path string, lengths []int64) (hashes []string, err error) {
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
		f.finished[fileMark{path, hashed}] = true
	}
	return hashes, nil
}

func formatHash(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }
