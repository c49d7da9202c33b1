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

type fault uint8

const (
	none fault = iota
	freeze
	wipe
	crashBefore
	refusal
	// saysMissing answers the opening of a file that is there with fs.ErrNotExist.
	saysMissing
	// cutRead gives a file only up to the end of an Avro block or of a line, so that it still parses.
	cutRead
	// The rest happen only to writes.
	crashAfter
	lostReply
	// retry is a lost reply after which the client sends the request again.
	retry
	// lateArrival is a request that the client gives up on, and that takes effect later.
	lateArrival
	faultKinds
)

var faultNames = [faultKinds]string{
	"", "freeze", "state wipe", "crash before", "refusal", "says missing", "cut read", "crash after", "lost reply", "retry", "late arrival",
}

// faultDeck has each fault as often as it is drawn.
var faultDeck = slices.Concat(slices.Repeat([]fault{freeze}, 30), slices.Repeat([]fault{retry}, 10),
	[]fault{crashBefore, crashAfter, crashAfter, refusal, lostReply, lateArrival},
	slices.Repeat([]fault{saysMissing, cutRead}, 2))

// world is a store, and processes of which one runs at a time. They change places only at requests to the store, so a
// seed decides everything.
type world struct {
	random *rand.Rand
	files  map[string]*file
	now    time.Time
	// faultRate is the chance of a fault at a request of weight 1.
	faultRate float64
	faults    *[faultKinds]int
	late      []func() error

	processes []*process
	started   int
	requests  int
	yielded   chan struct{}

	*ledger
	// auditor is told of each file that is published or deleted.
	auditor interface {
		created(p *process, name string, data []byte)
		deleted(name string)
	}
	failure error
	trace   []string
}

type process struct {
	*world
	name   string
	resume chan struct{}
	// thaws is the number of requests at which the process may go on.
	thaws          int
	crashed, ended bool
	// misled is set once the store has told the process of a missing or short file that is whole.
	misled bool
}

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

func (w *world) count(f fault) { w.faults[f]++ }

func (w *world) log(format string, args ...any) {
	if *traced && w.failure == nil {
		w.trace = append(w.trace, fmt.Sprintf(format, args...))
	}
}

func (w *world) note(p *process, f fault, writes bool, name string) {
	if *traced {
		w.log("%s: %s %s %s", p.name, map[bool]string{false: "read", true: "WRITE"}[writes], name, faultNames[f])
	}
}

func (w *world) spawn(role string, work func(*process)) {
	w.started++
	p := &process{world: w, name: fmt.Sprint(role, "-", w.started), resume: make(chan struct{})}
	w.processes = append(w.processes, p)
	go func() {
		defer func() {
			// As a failure, a panic is reported with its seed.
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

// step lets one process run until it yields.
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

// meet returns the fault of the next request. A freeze is over when it returns.
func (p *process) meet(weight int) fault {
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
	// Most freezes let a few requests of others through, and some outlast the table's whole history.
	p.count(freeze)
	p.thaws = p.requests + p.random.IntN(1<<(p.random.IntN(4)*p.random.IntN(5)))
	p.yield()
	return none
}

// mayEndWith reports whether a fault explains an error, which has one of some parts or comes from a false answer.
func (p *process) mayEndWith(err error, parts []string) bool {
	if p.misled {
		parts = append(slices.Clone(parts), fs.ErrNotExist.Error(), paimon.ErrDamaged.Error(), "says that it is missing",
			"does not have the definition")
	}
	return p.crashed || slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
}

func (p *process) Now() time.Time { return p.now }

func (p *process) Sleep(d time.Duration) {
	p.now = p.now.Add(d)
	p.thaws = p.requests + 20
	p.yield()
}
