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

// store is the world's files as one process reaches them. Without a process it has no faults, and notes what is opened.
type store struct {
	*world
	process *process
	opened  map[string]bool
}

// request carries out an effect, or not, as a fault decides. Snapshots are where the protocol is, so they get more.
func (s *store) request(name string, writes bool, effect func() error) error {
	return s.requestOrMislead(name, writes, effect, func(fault) bool { return false })
}

// requestOrMislead is request for a read that can be given a false answer. Mislead reports whether it has given one.
func (s *store) requestOrMislead(name string, writes bool, effect func() error, mislead func(fault) bool) error {
	p := s.process
	if p == nil {
		return effect()
	}
	weight := 1
	if strings.Contains(name, "snapshot") {
		weight = 2
		if writes {
			weight = 6
		}
	}
	fault := p.meet(weight)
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
	s.note(p, fault, writes, name)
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
		if stored := s.files[name]; stored != nil && f == saysMissing {
			misled = true
		} else if stored != nil {
			if ends := cutPoints(name, stored.data); len(ends) > 0 {
				misled = true
				falseAnswer = &file{data: stored.data[:ends[s.random.IntN(len(ends))]]}
			}
		}
		return misled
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

// cutPoints returns the lengths, short of the whole, at which a file would still parse.
func cutPoints(name string, data []byte) (ends []int) {
	var separator []byte
	switch {
	case bytes.HasPrefix(data, []byte("Obj\x01")):
		separator = data[len(data)-16:]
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
