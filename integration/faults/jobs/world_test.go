package jobs

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"merger/integration/internal/faulty"
)

// totals counts what all seeds have done.
type totals struct {
	faults  faulty.Counts
	commits int
	// stateFiles counts the files of durable state that the audited commits have named.
	stateFiles int
	rollbacks  int
	// rows counts the rows that have been compared with a database.
	rows int
}

// world is the store, the topics and the processes of one seed.
type world struct {
	seed   uint64
	folder string
	files  *faulty.Files
	topics map[string]*topic
	totals *totals
	// memoryBytes is the --memory of each process.
	memoryBytes int64

	// Only the goroutine of the test uses the next two fields.
	processes []*process
	started   int

	mu     sync.Mutex
	random *rand.Rand
	// faultRate is the chance of a fault at a request of weight 1.
	faultRate float64
	failure   error
	lines     []string
}

func newWorld(seed uint64, folder string, totals *totals) *world {
	w := &world{seed: seed, folder: folder, totals: totals, random: rand.New(rand.NewPCG(seed, 1))}
	w.topics = map[string]*topic{}
	w.memoryBytes = 64 << 20
	w.files = &faulty.Files{Now: time.Now, Random: rand.New(rand.NewPCG(seed, 2)), Counts: &totals.faults}
	if *traced {
		w.files.Trace = func(line string) { w.trace("%s", line) }
	}
	return w
}

func (w *world) stateFolder(name string) string { return filepath.Join(w.folder, name) }

func (w *world) endOffsets(topic string) (ends offsets) {
	for partition := range ends {
		ends[partition] = w.topics[topic].ends[partition].Load()
	}
	return ends
}

func (w *world) running() []*process {
	w.processes = slices.DeleteFunc(w.processes, (*process).hasEnded)
	return slices.Clone(w.processes)
}

func (w *world) runningJobs() []*process {
	return slices.DeleteFunc(w.running(), func(p *process) bool { return !p.isJob })
}

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) setFaultRate(rate float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faultRate = rate
}

func (w *world) hasFaults() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faultRate > 0
}

// freezeMax outlasts a table's whole retained history.
const freezeMax = 16 * time.Second

// drawFault delays a request, and returns the fault that it meets. A freeze is over when drawFault returns.
func (w *world) drawFault(weight int) faulty.Fault {
	w.mu.Lock()
	fault := faulty.None
	if w.random.Float64() < w.faultRate*float64(weight) {
		fault = faulty.Deck[w.random.IntN(len(faulty.Deck))]
	}
	// Latencies differ by nanoseconds, so that they decide which of two requests comes first.
	delay := time.Duration(1 + w.random.Int64N(int64(2*time.Millisecond)))
	if fault == faulty.Freeze {
		delay += freezeMax >> (1 + w.random.IntN(12))
	}
	w.mu.Unlock()

	time.Sleep(delay)
	if fault == faulty.Freeze {
		w.files.Count(fault)
		return faulty.None
	}
	return fault
}

// fail records the first failure of the seed.
func (w *world) fail(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

func (w *world) firstFailure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

// trace keeps a line for the report of a failure.
func (w *world) trace(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *traced && w.failure == nil {
		w.lines = append(w.lines, fmt.Sprintf(format, args...))
	}
}
