package faulty

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Auditor is told of changes to the files at the moment at which they happen. No other request runs meanwhile, so the
// auditor must read the files through an Inspector.
type Auditor interface {
	// Published is told of a file that a process has created by create-if-absent.
	Published(by *Store, name string, data []byte)
	Deleted(name string)
}

// Files is the content of the simulated store. Set its exported fields before the first request.
type Files struct {
	Auditor Auditor
	Now     func() time.Time
	// Random chooses where a read is cut short.
	Random *rand.Rand
	Counts *Counts
	// Trace, if set, is told of each request.
	Trace func(line string)

	mu     sync.Mutex
	byName map[string]*file
	// late holds the effects of the requests that have failed and will still arrive, oldest first.
	late []func() error
}

type file struct {
	data    []byte
	written time.Time
}

func (f *Files) put(name string, data []byte) {
	if f.byName == nil {
		f.byName = map[string]*file{}
	}
	f.byName[name] = &file{data, f.Now()}
}

func (f *Files) trace(format string, args ...any) {
	if f.Trace != nil {
		f.Trace(fmt.Sprintf(format, args...))
	}
}

// Count records a fault that the simulation has carried out itself.
func (f *Files) Count(fault Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Counts[fault]++
}

// DeliverLateRequest lets the oldest delayed request take effect. It reports whether there was one.
func (f *Files) DeliverLateRequest() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.late) == 0 {
		return false
	}
	effect := f.late[0]
	f.late = f.late[1:]
	f.trace("a late request arrives")
	_ = effect() // Nobody waits for the reply.
	return true
}

// DeliverLateRequests lets all delayed requests take effect.
func (f *Files) DeliverLateRequests() {
	for f.DeliverLateRequest() {
	}
}
