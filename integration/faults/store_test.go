package faults

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"merger/internal/storage"
)

var (
	errCrashed = errors.New("the process has crashed")
	errFault   = errors.New("the store has failed")
)

type file struct {
	data    []byte
	written time.Time
}

// store is the storage.Store through which one process reaches the world's files.
type store struct {
	*world
	// process is nil for the auditor's own reads, which get no faults.
	process *process
	// opened, if set, collects the names of the files that are opened.
	opened map[string]bool
}

// request carries out the effect of a request on a file, unless a fault prevents that.
func (s *store) request(name string, writes bool, effect func() error) error {
	return s.requestOrMislead(name, writes, effect, func(fault) bool { return false })
}

// requestOrMislead is like request, for a read that can be given a false answer. For such a fault it calls mislead,
// which reports whether it has prepared a false answer.
func (s *store) requestOrMislead(name string, writes bool, effect func() error, mislead func(fault) bool) error {
	p := s.process
	if p == nil {
		return effect()
	}
	// The commit protocol turns on the snapshot files, so requests for those get more faults.
	weight := 1
	if strings.Contains(name, "snapshot") {
		weight = 2
		if writes {
			weight = 6
		}
	}
	fault := p.drawFault(weight)
	if p.crashed {
		return errCrashed
	}
	if !writes && fault >= crashAfter {
		fault = none
	}
	if (fault == saysMissing || fault == cutRead) && !mislead(fault) {
		fault = none
	}
	s.count(fault)
	s.traceRequest(p, fault, writes, name)
	switch fault {
	case crashBefore:
		p.crashed = true
		return errCrashed
	case saysMissing, cutRead:
		p.misled = true
	case refusal:
		return errFault
	case lateArrival:
		s.late = append(s.late, effect)
		return errFault
	}
	err := effect()
	switch fault {
	case crashAfter:
		p.crashed = true
		return errCrashed
	case lostReply:
		return errFault
	case retry:
		return s.request(name, writes, effect)
	}
	return err
}

func (s *store) Location(name string) string { return "memory:" + path.Clean(name) }

type writer struct {
	bytes.Buffer
	store *store
	name  string
}

func (s *store) Create(_ context.Context, name string) (storage.Writer, error) {
	return &writer{store: s, name: name}, nil
}

func (w *writer) Finish() error { return w.store.Replace(context.Background(), w.name, w.Bytes()) }

func (*writer) Abort() {}

func (s *store) Publish(_ context.Context, name string, data []byte) error {
	return s.request(name, true, func() error {
		if s.files[name] != nil {
			return fs.ErrExist
		}
		s.files[name] = &file{data, s.now}
		s.auditor.created(s.process, name, data)
		return nil
	})
}

func (s *store) Replace(_ context.Context, name string, data []byte) error {
	return s.request(name, true, func() error {
		s.files[name] = &file{data, s.now}
		return nil
	})
}

type reader struct{ *bytes.Reader }

func (reader) Close() error { return nil }

func (s *store) Open(_ context.Context, name string) (opened storage.File, err error) {
	// falseAnswer is nil for a file that is said to be missing.
	var falseAnswer *file
	misled := false
	mislead := func(f fault) bool {
		stored := s.files[name]
		if stored == nil {
			return false
		}
		if f == cutRead {
			ends := cutPoints(name, stored.data)
			if len(ends) == 0 {
				return false
			}
			falseAnswer = &file{data: stored.data[:ends[s.random.IntN(len(ends))]]}
		}
		misled = true
		return true
	}
	err = s.requestOrMislead(name, false, func() error {
		answer := s.files[name]
		if misled {
			answer = falseAnswer
		}
		if answer == nil {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		opened = reader{bytes.NewReader(answer.data)}
		if s.opened != nil {
			s.opened[name] = true
		}
		return nil
	}, mislead)
	return opened, err
}

// cutPoints returns the lengths to which a file can be cut so that it still parses.
func cutPoints(name string, data []byte) (ends []int) {
	var separator []byte
	switch {
	case bytes.HasPrefix(data, []byte("Obj\x01")):
		separator = data[len(data)-16:] // Each block of an Avro file ends with the file's sync marker.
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

func (s *store) List(_ context.Context, folder string) (names []string, err error) {
	err = s.request(folder, false, func() error {
		prefix := folder + "/"
		for name := range s.files {
			if rest, inside := strings.CutPrefix(name, prefix); inside {
				first, _, _ := strings.Cut(rest, "/")
				names = append(names, first)
			}
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s *store) Walk(_ context.Context, folder string, visit func(storage.Entry)) error {
	return s.request(folder, false, func() error {
		for _, name := range slices.Sorted(maps.Keys(s.files)) {
			if strings.HasPrefix(name, folder+"/") {
				visit(storage.Entry{Name: name, Size: int64(len(s.files[name].data)), Modified: s.files[name].written})
			}
		}
		return nil
	})
}

func (s *store) Delete(_ context.Context, name string) error {
	return s.request(name, true, func() error {
		if s.files[name] != nil {
			delete(s.files, name)
			s.auditor.deleted(name)
		}
		return nil
	})
}

func (*store) MakeFolder(context.Context, string) error { return errors.ErrUnsupported }

func (*store) DeleteAll(context.Context, string) error { return errors.ErrUnsupported }
