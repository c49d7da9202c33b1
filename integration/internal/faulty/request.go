package faulty

import (
	"strings"
	"sync"
	"sync/atomic"
)

// Store is the Files as one process reaches them.
type Store struct {
	files *Files
	// Process names the process in traces and failures.
	Process string
	// drawFault is nil in an inspector.
	drawFault func(weight int) Fault

	crashed atomic.Bool
	misled  atomic.Bool
	// opened holds the names of the files that an inspector has opened.
	opened sync.Map
}

// NewStore returns the store of a process. Before each request it calls drawFault, which may block to freeze the
// process. The weight says how much more likely than usual a fault should be.
func (f *Files) NewStore(process string, drawFault func(weight int) Fault) *Store {
	return &Store{files: f, Process: process, drawFault: drawFault}
}

// Inspector returns a store that has no faults and takes no lock. Use it in an Auditor, or while no process runs.
func (f *Files) Inspector() *Store { return &Store{files: f} }

// HasOpened reports whether an inspector has opened a file.
func (s *Store) HasOpened(name string) bool {
	_, opened := s.opened.Load(name)
	return opened
}

// Crash makes all later requests fail without effect.
func (s *Store) Crash() { s.crashed.Store(true) }

// Crashed reports whether the process has crashed.
func (s *Store) Crashed() bool { return s.crashed.Load() }

// Misled reports whether the process has been told that a whole file is missing or short.
func (s *Store) Misled() bool { return s.misled.Load() }

// request is one call of the store.
type request struct {
	name   string
	writes bool
	// effect carries the request out.
	effect func() error
	// mislead, if set, prepares a false answer for effect to give. It reports whether the file allows one.
	mislead func(Fault) bool
}

// weight favours the snapshots, since the commit protocol depends on them.
func (r *request) weight() int {
	switch {
	case !strings.Contains(r.name, "snapshot"):
		return 1
	case r.writes:
		return 6
	default:
		return 2
	}
}

// allows reports whether a fault can happen to the request.
func (r *request) allows(fault Fault) bool {
	if fault == SaysMissing || fault == CutRead {
		return r.mislead != nil && r.mislead(fault)
	}
	return r.writes || fault < CrashAfter
}

// send carries out a request, or fails it, as the simulation decides.
func (s *Store) send(r request) error {
	if s.drawFault == nil {
		return r.effect()
	}
	for !s.Crashed() {
		retries, err := s.sendOnce(r, s.drawFault(r.weight()))
		if !retries {
			return err
		}
	}
	return ErrCrashed
}

func (s *Store) sendOnce(r request, fault Fault) (retries bool, err error) {
	files := s.files
	files.mu.Lock()
	defer files.mu.Unlock()
	// The process may have crashed while this request was frozen.
	if s.Crashed() {
		return false, ErrCrashed
	}
	if !r.allows(fault) {
		fault = None
	}
	files.Counts[fault]++
	if r.writes {
		files.trace("%s: WRITE %s %s", s.Process, r.name, fault)
	} else {
		files.trace("%s: read %s %s", s.Process, r.name, fault)
	}

	switch fault {
	case CrashBefore:
		s.Crash()
		return false, ErrCrashed
	case Refusal:
		return false, ErrFailed
	case LateArrival:
		files.late = append(files.late, r.effect)
		return false, ErrFailed
	case SaysMissing, CutRead:
		s.misled.Store(true)
	}
	err = r.effect()
	switch fault {
	case CrashAfter:
		s.Crash()
		return false, ErrCrashed
	case LostReply:
		return false, ErrFailed
	}
	return fault == Retry, err
}
