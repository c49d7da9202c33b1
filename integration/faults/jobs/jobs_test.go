// Package jobs runs the real job loop, from the SQL text to the snapshots, on a store that fails it.
//
// A job with three tables and two shared sources is started, interrupted, killed and started beside itself, while
// other processes compact and alter its tables. Every snapshot must equal the batch query at its own positions.
//
// Time is virtual (testing/synctest). A seed decides the records and the sequence of faults, but the Go scheduler
// decides which goroutine meets a fault, so a failing seed may need several runs to fail again.
package jobs

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"merger/checkpoint"
	"merger/integration/internal/faulty"
	"merger/integration/internal/scratch"
	"merger/internal/command/sqltest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	faultsMin = flag.Int("faults", 600, "run seeds until this many faults have been met")
	traced    = flag.Bool("trace", false, "print every request of a seed that fails")
)

const (
	stepsPerSeed = 100
	stepTime     = 250 * time.Millisecond
	// settleTime is enough for any process to thaw, to outwait a lease and to catch up.
	settleTime = 2 * time.Minute
)

func TestJobLoop(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	folder := filepath.Join(scratch.Folder(t), "seed")
	sqltest.InBubble(t, func(t *testing.T) {
		var all totals
		seed := *firstSeed
		for ; all.faults.Total() < *faultsMin; seed++ {
			if err := os.RemoveAll(folder); err != nil {
				t.Fatal(err)
			}
			w := newWorld(seed, folder, &all)
			newScenario(w).play()
			if err := w.firstFailure(); err != nil {
				t.Fatalf("%s\nseed %d (repeat it with: %s -seed %[2]d -faults 1 -args -trace): %[4]v",
					strings.Join(w.lines, "\n"), seed, "go test ./integration/faults/jobs -count 20", err)
			}
		}
		t.Logf("%d seeds, %d audited commits, %s", seed-*firstSeed, all.commits, &all.faults)
	})
}

// scenario is what the operator and the producers do in one seed.
type scenario struct {
	*audit
	jobText      string
	addedColumns int
}

func newScenario(w *world) *scenario {
	s := &scenario{audit: &audit{world: w, histories: map[string][]*snapshot{}}}
	w.files.Auditor = s.audit
	options := fmt.Sprintf("'file.compression' = 'none', 'merger.orphan-age' = '%d s', "+
		"'snapshot.num-retained.min' = '%d', 'snapshot.num-retained.max' = '%[2]d'",
		[]int{1, 3600}[w.intN(2)], []int{1, 2, 8}[w.intN(3)])
	s.jobText = fmt.Sprintf(jobSQL, options, 1+w.intN(3))
	return s
}

func (s *scenario) play() {
	defer s.killAll()
	s.catchUpAlone()
	s.setFaultRate([]float64{0.005, 0.02, 0.06}[s.intN(3)])
	for range stepsPerSeed {
		if s.firstFailure() != nil {
			return
		}
		s.step()
		time.Sleep(stepTime)
	}
	s.setFaultRate(0)
	s.files.DeliverLateRequests()
	time.Sleep(settleTime)
	s.checkNewestStartWins()
	s.produce()
	s.catchUpAlone()
}

func (s *scenario) startJob() *process { return s.start("job", s.jobText, launch{isJob: true}) }

// step produces records, and now and then disturbs the job.
func (s *scenario) step() {
	s.produce()
	if s.intN(10) == 0 {
		s.files.DeliverLateRequest()
	}
	jobs := s.runningJobs()
	if len(jobs) == 0 {
		s.startJob()
		return
	}
	table := tables[s.intN(len(tables))].name
	switch s.intN(40) {
	case 0, 1, 2:
		// The older run is now a zombie.
		s.startJob()
	case 3:
		s.start("batch", s.jobText, launch{isJob: true, untilCaughtUp: true})
	case 4:
		s.files.Count(faulty.CrashBefore)
		jobs[s.intN(len(jobs))].kill()
	case 5:
		jobs[s.intN(len(jobs))].interrupt()
	case 6:
		s.start("compact", fmt.Sprintf("CALL sys.compact('default.%s')", table), launch{})
	case 7:
		s.addedColumns++
		s.start("alter", fmt.Sprintf("ALTER TABLE %s ADD added_%d INT", table, s.addedColumns), launch{})
	}
}

// checkNewestStartWins starts the job beside the runs that are left. Those must end, and the new run must keep up.
func (s *scenario) checkNewestStartWins() {
	older := s.runningJobs()
	newest := s.startJob()
	for range 20 {
		s.produce()
		time.Sleep(stepTime)
	}
	time.Sleep(settleTime)
	for _, p := range older {
		if !p.hasEnded() {
			s.fail("%s still runs beside the newer %s", p.store.Process, newest.store.Process)
		} else if !errors.Is(p.err, checkpoint.ErrFenced) {
			s.fail("%s should be fenced, but ends with: %v", p.store.Process, p.err)
		}
	}
	if newest.hasEnded() {
		s.fail("the newest run, %s, ends with: %v", newest.store.Process, newest.err)
	}
	// A kill commits nothing, so the tables must have caught up while the job ran.
	s.killAll()
	s.checkCaughtUp()
}

// catchUpAlone runs the job to the end of its topics, with no other process and no faults.
func (s *scenario) catchUpAlone() {
	p := s.start("alone", s.jobText, launch{isJob: true, untilCaughtUp: true})
	<-p.ended
	if p.err != nil {
		s.fail("without faults, the job ends with: %w", p.err)
	}
	s.checkCaughtUp()
}

func (s *scenario) killAll() {
	for _, p := range s.running() {
		p.kill()
		<-p.ended
	}
}
