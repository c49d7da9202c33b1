package faults

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"merger/integration/internal/faulty"
	"merger/internal/paimon"
)

// world is an object store in memory, and the simulated processes that use it. Each process is a goroutine, and only
// one runs at a time. The world switches between them only at their requests to the store, so one seed decides
// everything.
type world struct {
	random *rand.Rand
	files  *faulty.Files
	now    time.Time
	// faultRate is the chance of a fault at an ordinary request.
	faultRate float64

	// processes holds the running processes.
	processes []*process
	// processOf finds any process by its store, also after it has ended.
	processOf map[*faulty.Store]*process
	// started counts the processes that have ever been started.
	started int
	// requests counts the requests to the store. It is the clock by which freezes end.
	requests int
	// yielded receives when the running process gives up control.
	yielded chan struct{}

	*ledger
	// failure is the first violation that has been found.
	failure error
	trace   []string
}

// process is one simulated merger process. It is also that process's checkpoint.Clock.
type process struct {
	*world
	name  string
	store *faulty.Store
	// resume receives when the process may run.
	resume chan struct{}
	// thaws is the value of world.requests from which the process may run again.
	thaws int
	ended bool
}

// emptyWorld returns a world without files. The caller must give its files an auditor.
func emptyWorld(random *rand.Rand, faults *faulty.Counts) *world {
	w := &world{random: random, now: time.Now(), yielded: make(chan struct{})}
	w.processOf = map[*faulty.Store]*process{}
	w.files = &faulty.Files{Now: func() time.Time { return w.now }, Random: random, Counts: faults}
	if *traced {
		w.files.Trace = func(line string) { w.log("%s", line) }
	}
	return w
}

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

// pick returns one of some choices at random.
func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) log(format string, args ...any) {
	if *traced && w.failure == nil {
		w.trace = append(w.trace, fmt.Sprintf(format, args...))
	}
}

func (w *world) spawn(role string, work func(*process)) {
	w.started++
	p := &process{world: w, name: fmt.Sprint(role, "-", w.started), resume: make(chan struct{})}
	p.store = w.files.NewStore(p.name, p.drawFault)
	w.processes = append(w.processes, p)
	w.processOf[p.store] = p
	go func() {
		defer func() {
			// A panic becomes a failure, so that it is reported with its seed.
			if caught := recover(); caught != nil {
				w.fail("%s panics: %v\n%s", p.name, caught, debug.Stack())
			}
			p.ended = true
			w.yielded <- struct{}{}
		}()
		<-p.resume
		work(p)
	}()
}

// step lets one random process run until it yields. Now and then, a late request arrives first.
func (w *world) step() {
	if w.random.IntN(40) == 0 {
		w.files.DeliverLateRequest()
	}
	awake := slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.thaws > w.requests })
	if len(awake) == 0 {
		w.requests += 50
		return
	}
	awake[w.random.IntN(len(awake))].resume <- struct{}{}
	<-w.yielded
	w.processes = slices.DeleteFunc(w.processes, func(p *process) bool { return p.ended })
}

func (p *process) yield() {
	if !p.store.Crashed() {
		p.yielded <- struct{}{}
		<-p.resume
	}
}

// drawFault returns the fault of the next request. The weight multiplies the chance of a fault. If the fault is a
// freeze, drawFault waits until it is over, and returns None.
func (p *process) drawFault(weight int) faulty.Fault {
	p.requests++
	p.now = p.now.Add(time.Millisecond)
	if p.random.Float64() >= p.faultRate*float64(weight) {
		if p.random.IntN(30) == 0 {
			p.yield()
		}
		return faulty.None
	}
	f := faulty.Deck[p.random.IntN(len(faulty.Deck))]
	if f != faulty.Freeze {
		return f
	}
	// Most freezes last for a few requests of other processes. Some last until all snapshots have expired.
	p.files.Count(faulty.Freeze)
	p.thaws = p.requests + p.random.IntN(1<<(p.random.IntN(4)*p.random.IntN(5)))
	p.yield()
	return faulty.None
}

// mayEndWith reports whether the faults explain an error of the process. They do if the process has crashed, if the
// error contains one of the phrases, or if the error is about a file that the store has lied about.
func (p *process) mayEndWith(err error, phrases []string) bool {
	if p.store.Misled() {
		phrases = append(slices.Clone(phrases), fs.ErrNotExist.Error(), paimon.ErrDamaged.Error(),
			"says that it is missing", "does not have the definition")
	}
	isInError := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	return p.store.Crashed() || slices.ContainsFunc(phrases, isInError)
}

func (p *process) Now() time.Time { return p.now }

func (p *process) Sleep(d time.Duration) {
	p.now = p.now.Add(d)
	p.thaws = p.requests + 20
	p.yield()
}
