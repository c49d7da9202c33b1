package faulty

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/internal/storage"
)

// This file holds the methods of storage.Store, which that interface documents.

func (s *Store) Location(name string) string { return "memory:" + path.Clean(name) }

func (s *Store) Create(_ context.Context, name string) (storage.Writer, error) {
	return &writer{store: s, name: name}, nil
}

// writer uploads a whole file when it is finished.
type writer struct {
	bytes.Buffer
	store *Store
	name  string
}

func (w *writer) Finish() error { return w.store.Replace(context.Background(), w.name, w.Bytes()) }

func (*writer) Abort() {}

func (s *Store) Publish(_ context.Context, name string, data []byte) error {
	return s.send(request{name: name, writes: true, effect: func() error {
		if s.files.byName[name] != nil {
			return fs.ErrExist
		}
		s.files.put(name, data)
		s.files.Auditor.Published(s, name, data)
		return nil
	}})
}

func (s *Store) Replace(_ context.Context, name string, data []byte) error {
	return s.send(request{name: name, writes: true, effect: func() error {
		s.files.put(name, data)
		return nil
	}})
}

type reader struct{ *bytes.Reader }

func (reader) Close() error { return nil }

func (s *Store) Open(_ context.Context, name string) (opened storage.File, err error) {
	saysMissing := false
	cutAt := -1
	mislead := func(fault Fault) bool {
		stored := s.files.byName[name]
		if stored == nil {
			return false
		}
		if fault == SaysMissing {
			saysMissing = true
			return true
		}
		ends := cutPoints(name, stored.data)
		if len(ends) == 0 {
			return false
		}
		cutAt = ends[s.files.Random.IntN(len(ends))]
		return true
	}
	effect := func() error {
		stored := s.files.byName[name]
		if stored == nil || saysMissing {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		data := stored.data
		if cutAt >= 0 {
			data = data[:cutAt]
		}
		opened = reader{bytes.NewReader(data)}
		if s.drawFault == nil {
			s.opened.Store(name, true)
		}
		return nil
	}
	err = s.send(request{name: name, effect: effect, mislead: mislead})
	return opened, err
}

// cutPoints returns the lengths, short of the whole, at which a file would still parse.
func cutPoints(name string, data []byte) (ends []int) {
	const avroMagic = "Obj\x01"
	const avroSyncBytes = 16
	var separator []byte
	switch {
	case bytes.HasPrefix(data, []byte(avroMagic)):
		separator = data[len(data)-avroSyncBytes:]
	case path.Ext(name) == ".jsonl":
		separator = []byte("\n")
	default:
		return nil
	}
	end := 0
	for _, piece := range bytes.SplitAfter(data, separator) {
		end += len(piece)
		if end < len(data) {
			ends = append(ends, end)
		}
	}
	return ends
}

func (s *Store) List(_ context.Context, folder string) (names []string, err error) {
	prefix := folder + "/"
	err = s.send(request{name: folder, effect: func() error {
		for name := range s.files.byName {
			if rest, inside := strings.CutPrefix(name, prefix); inside {
				first, _, _ := strings.Cut(rest, "/")
				names = append(names, first)
			}
		}
		return nil
	}})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s *Store) Walk(_ context.Context, folder string, visit func(storage.Entry)) error {
	return s.send(request{name: folder, effect: func() error {
		for _, name := range slices.Sorted(maps.Keys(s.files.byName)) {
			if strings.HasPrefix(name, folder+"/") {
				stored := s.files.byName[name]
				visit(storage.Entry{Name: name, Size: int64(len(stored.data)), Modified: stored.written})
			}
		}
		return nil
	}})
}

func (s *Store) Delete(_ context.Context, name string) error {
	return s.send(request{name: name, writes: true, effect: func() error {
		if s.files.byName[name] != nil {
			delete(s.files.byName, name)
			s.files.Auditor.Deleted(name)
		}
		return nil
	}})
}

// MakeFolder does nothing, since a folder exists while it holds a file.
func (*Store) MakeFolder(context.Context, string) error { return nil }

func (*Store) DeleteAll(context.Context, string) error { return errors.ErrUnsupported }
