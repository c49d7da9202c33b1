package faults

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"merger/internal/paimon"
)

// fault is something that the simulation does to a process, or to one of its requests to the store.
type fault uint8

const (
	none fault = iota
	// freeze stops the process for a while, as a long garbage collection or a suspended machine would.
	freeze
	// wipe deletes the local state before the process starts.
	wipe
	// crashBefore kills the process before its request has an effect.
	crashBefore
	// refusal fails the request, which has no effect.
	refusal
	// saysMissing answers fs.ErrNotExist for a file that exists.
	saysMissing
	// cutRead returns a file only up to the end of an Avro block or of a line, so that the short file still parses.
	cutRead

	// The remaining faults happen only to writes.

	// crashAfter kills the process after its request has had its effect.
	crashAfter
	// lostReply fails the request, although it has had its effect.
	lostReply
	// retry is a lost reply after which the client sends the request again.
	retry
	// lateArrival fails the request, which then has its effect at some later time.
	lateArrival
	faultKinds
)

var faultNames = [faultKinds]string{
	"", "freeze", "state wipe", "crash before", "refusal", "says missing", "cut read", "crash after", "lost reply",
	"retry", "late arrival",
}

// faultDeck is what faults are drawn from. A fault that it lists more often is drawn more often.
var faultDeck = slices.Concat(
	slices.Repeat([]fault{freeze}, 30),
	slices.Repeat([]fault{retry}, 10),
	[]fault{crashBefore, crashAfter, crashAfter, refusal, lostReply, lateArrival},
	slices.Repeat([]fault{saysMissing, cutRead}, 2),
)

// world is an object store in memory, and the simulated processes that use it. Each process is a goroutine, and only
// one runs at a time. The world switches between them only at their requests to the store, so one seed decides
// everything.
type world struct {
	random *rand.Rand
	files  map[string]*file
	now    time.Time
	// faultRate is the chance of a fault at an ordinary request.
	faultRate float64
	// faults counts the injected faults of each kind.
	faults *[faultKinds]int
	// late holds the effects of the requests that have yet to arrive.
	late []func() error

	processes []*process
	// started counts the processes that have ever been started.
	started int
	// requests counts the requests to the store. It is the clock by which freezes end.
	requests int
	// yielded receives when the running process gives up control.
	yielded chan struct{}

	*ledger
	// auditor is told of each file that is created if absent, or deleted.
	auditor interface {
		created(p *process, name string, data []byte)
		deleted(name string)
	}
	// failure is the first violation that has been found.
	failure error
	trace   []string
}

// process is one simulated merger process. It is also that process's checkpoint.Clock.
type process struct {
	*world
	name string
	// resume receives when the process may run.
	resume chan struct{}
	// thaws is the value of world.requests from which the process may run again.
	thaws int
	// crashed is set once the process has been killed. All its further requests fail, until its goroutine has ended.
	crashed bool
	ended   bool
	// misled is set once the store has falsely told the process that a file is missing or short.
	misled bool
}

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

// pick returns one of some choices at random.
func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) count(f fault) { w.faults[f]++ }

func (w *world) log(format string, args ...any) {
	if *traced && w.failure == nil {
		w.trace = append(w.trace, fmt.Sprintf(format, args...))
	}
}

// traceRequest adds a request to the trace.
func (w *world) traceRequest(p *process, f fault, writes bool, name string) {
	if !*traced {
		return
	}
	verb := "read"
	if writes {
		verb = "WRITE"
	}
	w.log("%s: %s %s %s", p.name, verb, name, faultNames[f])
}

func (w *world) spawn(role string, work func(*process)) {
	w.started++
	p := &process{world: w, name: fmt.Sprint(role, "-", w.started), resume: make(chan struct{})}
	w.processes = append(w.processes, p)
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
	if len(w.late) > 0 && w.random.IntN(40) == 0 {
		w.log("a late request arrives")
		_ = w.late[0]()
		w.late = w.late[1:]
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
	if !p.crashed {
		p.yielded <- struct{}{}
		<-p.resume
	}
}

// drawFault returns the fault of the next request. The weight multiplies the chance of a fault. If the fault is a
// freeze, drawFault waits until it is over, and returns none.
func (p *process) drawFault(weight int) fault {
	if p.crashed {
		return none
	}
	p.requests++
	p.now = p.now.Add(time.Millisecond)
	if p.random.Float64() >= p.faultRate*float64(weight) {
		if p.random.IntN(30) == 0 {
			p.yield()
		}
		return none
	}
	f := faultDeck[p.random.IntN(len(faultDeck))]
	if f != freeze {
		return f
	}
	// Most freezes last for a few requests of other processes. Some last until all snapshots have expired.
	p.count(freeze)
	p.thaws = p.requests + p.random.IntN(1<<(p.random.IntN(4)*p.random.IntN(5)))
	p.yield()
	return none
}

// mayEndWith reports whether the faults explain an error of the process. They do if the process has crashed, if the
// error contains one of the phrases, or if the error is about a file that the store has lied about.
func (p *process) mayEndWith(err error, phrases []string) bool {
	if p.misled {
		phrases = append(slices.Clone(phrases), fs.ErrNotExist.Error(), paimon.ErrDamaged.Error(),
			"says that it is missing", "does not have the definition")
	}
	isInError := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	return p.crashed || slices.ContainsFunc(phrases, isInError)
}

func (p *process) Now() time.Time { return p.now }

func (p *process) Sleep(d time.Duration) {
	p.now = p.now.Add(d)
	p.thaws = p.requests + 20
	p.yield()
}
