// Package jobs runs the real job loop, from the SQL text to the snapshots, on a store that fails it.
//
// A job with several tables and two shared sources is started, interrupted, killed and started beside itself, while
// other processes compact and alter its tables. Every snapshot must equal the batch query at its own positions. The
// sources hold either plain events, or the changes of a simulated database. In the second case, other processes also
// remove orphan files and roll tables back.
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
	seedsMin  = flag.Int("seeds", 12, "the number of seeds without faults")
	traced    = flag.Bool("trace", false, "print every request of a seed that fails")
)

const (
	stepsPerSeed = 100
	stepTime     = 250 * time.Millisecond
	// settleTime is enough for any process to thaw, to outwait a lease and to catch up.
	settleTime = 2 * time.Minute
)

func TestJobLoop(t *testing.T) {
	runSeeds(t, hasMetEnoughFaults, func(w *world) { newScenario(w, newEvents).play() })
}

func TestJobLoopWithChanges(t *testing.T) {
	runSeeds(t, hasMetEnoughFaults, func(w *world) {
		s := newScenario(w, newChanges)
		s.maintains = true
		s.play()
	})
}

func hasMetEnoughFaults(_ int, all *totals) bool { return all.faults.Total() >= *faultsMin }

// runSeeds plays one seed after another, each in a new world, until one fails or isEnough holds.
func runSeeds(t *testing.T, isEnough func(seeds int, all *totals) bool, play func(*world)) {
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	folder := filepath.Join(scratch.Folder(t), "seed")
	sqltest.InBubble(t, func(t *testing.T) {
		var all totals
		seeds := 0
		for ; !isEnough(seeds, &all); seeds++ {
			if err := os.RemoveAll(folder); err != nil {
				t.Fatal(err)
			}
			w := newWorld(*firstSeed+uint64(seeds), folder, &all)
			play(w)
			if err := w.firstFailure(); err != nil {
				command := "go test ./integration/faults/jobs -count 20 -run '" + t.Name() + "$'"
				t.Fatalf("%s\nseed %d (repeat it with: %s -seed %[2]d -faults 1 -seeds 1 -args -trace): %[4]v",
					strings.Join(w.lines, "\n"), w.seed, command, err)
			}
		}
		t.Logf("%d seeds, %d audited commits with %d files of state, %d rollbacks, %d rows of a database, %s",
			seeds, all.commits, all.stateFiles, all.rollbacks, all.rows, &all.faults)
	})
}

// workload is the records that a job reads, and what its tables must hold.
type workload interface {
	tables() []table
	// produce makes more records, of which it may hold some back.
	produce()
	// flush lets the job see all records.
	flush()
}

// newWorkload adds a workload's topics to a world. It also returns the job, whose tables all have the given options.
type newWorkload func(w *world, options string) (_ workload, jobText string)

// table is one of a job's tables.
type table struct {
	name   string
	topics []string
	// query selects what checkRows compares.
	query     string
	checkRows check
	// checkDeadLetters is nil if the job has no dead letters.
	checkDeadLetters check
}

// check fails unless some sorted rows, as CSV, are right for a table that has read its topics up to some offsets.
type check func(read func(topic string) offsets, got []string) error

// scenario is what the operator and the producers do in one seed.
type scenario struct {
	*audit
	workload     workload
	jobText      string
	addedColumns int
	// maintains is set if the operator also removes orphan files, expires snapshots and rolls tables back.
	maintains bool
}

func newScenario(w *world, newWorkload newWorkload) *scenario {
	s := &scenario{audit: &audit{world: w, histories: map[string][]*snapshot{}}}
	w.files.Auditor = s.audit
	options := fmt.Sprintf("'file.compression' = 'none', 'merger.orphan-age' = '%d s', "+
		"'snapshot.num-retained.min' = '%d', 'snapshot.num-retained.max' = '%[2]d'",
		[]int{1, 3600}[w.intN(2)], []int{1, 2, 8}[w.intN(3)])
	s.workload, s.jobText = newWorkload(w, options)
	s.tables = s.workload.tables()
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
	s.workload.produce()
	s.workload.flush()
	s.catchUpAlone()
}

func (s *scenario) startJob() *process { return s.start("job", s.jobText, launch{isJob: true}) }

// step produces records, and now and then disturbs the job.
func (s *scenario) step() {
	s.workload.produce()
	if s.intN(10) == 0 {
		s.files.DeliverLateRequest()
	}
	jobs := s.runningJobs()
	if len(jobs) == 0 {
		s.startJob()
		return
	}
	table := s.tables[s.intN(len(s.tables))].name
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
	case 8, 9, 10:
		if s.maintains {
			s.maintain(table)
		}
	}
}

// maintain starts a statement that deletes a table's files, or rolls the table back.
func (s *scenario) maintain(table string) {
	statement := "CALL sys.remove_orphan_files('default.%s', '2999-01-01 00:00:00')"
	switch s.intN(4) {
	case 0:
		statement = "CALL sys.expire_snapshots(`table` => 'default.%s', retain_max => 1, retain_min => 1)"
	case 1, 2:
		target := s.retainedSnapshot(table, s.intN(8))
		statement = fmt.Sprintf("CALL sys.rollback_to(`table` => 'default.%%s', snapshot_id => %d)", target)
	}
	s.start("maintain", fmt.Sprintf(statement, table), launch{})
}

// checkNewestStartWins starts the job beside the runs that are left. Those must end, and the new run must keep up.
func (s *scenario) checkNewestStartWins() {
	older := s.runningJobs()
	newest := s.startJob()
	for range 20 {
		s.workload.produce()
		time.Sleep(stepTime)
	}
	s.workload.flush()
	time.Sleep(settleTime)
	for _, p := range older {
		if !p.hasEnded() {
			s.fail("%s still runs beside the newer %s", p.store.Process, newest.store.Process)
		} else if !errors.Is(p.err, checkpoint.ErrFenced) && !strings.Contains(fmt.Sprint(p.err), rolledBack) {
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
