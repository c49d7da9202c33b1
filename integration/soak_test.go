//go:build interop

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var soakKills = flag.Int("kills", 20, "how many kills with uncommitted events each job of the soak must survive")

// soaker starts soakJob on one warehouse and kills it, again and again.
type soaker struct {
	*lake
	random *rand.Rand
	// longestLife is the longest time for which a run goes on after it has warmed up.
	longestLife time.Duration
	// kills counts the kills of a run that had uncommitted events. The test's main goroutine watches this count.
	kills atomic.Int64
	// idleKills counts the kills of a run that had no uncommitted events.
	idleKills int
	// freezes counts the runs that were frozen while a newer run took over.
	freezes int
	// wipes counts how often the state directory was removed.
	wipes int
}

func newSoaker(t *testing.T, brokers string, seed uint64, longestLife time.Duration) *soaker {
	s := &soaker{lake: newLakeOnDisk(t), random: rand.New(rand.NewPCG(seed, 9)), longestLife: longestLife}
	s.env = append(s.env, "BROKERS="+brokers)
	s.write("job.sql", soakJob)
	return s
}

// hasUncommittedEvents reports whether a job's debug log shows that it has buffered events since its last commit.
func hasUncommittedEvents(log string) bool {
	return strings.Count(log, " buffering ") > strings.Count(log, " committed ")
}

// startRun starts the job, and waits until the job has read events and has made at least the given number of commits.
func (s *soaker) startRun(commits int) *running {
	r := s.start("run", "job.sql", "--log-level=debug", "--memory=256MiB")
	s.eventually("the job to read and commit events", func() bool {
		log := r.log()
		warmedUp := strings.Contains(log, " buffering ") && strings.Count(log, " committed ") >= commits
		return warmedUp || strings.Contains(log, "merger:")
	})
	return r
}

// runAndKill starts the job, and kills it at a random moment. Sometimes it first replaces the run with a newer run, and
// sometimes it removes the state directory afterwards.
func (s *soaker) runAndKill() {
	r := s.startRun(s.random.IntN(3))
	time.Sleep(time.Duration(s.random.Int64N(int64(s.longestLife))))
	if s.random.IntN(20) == 0 {
		r = s.replaceWhileFrozen(r)
	}
	s.kill(r)
	if hasUncommittedEvents(r.log()) {
		s.kills.Add(1)
	} else {
		s.idleKills++
	}
	s.must(os.Remove(r.logFile))
	if s.random.IntN(8) == 0 {
		s.must(os.RemoveAll(s.state))
		s.wipes++
	}
}

// replaceWhileFrozen freezes a run, and starts a newer run, which it returns. The newer run commits until the frozen
// run's last snapshot has expired. When the frozen run wakes up, it must notice that it has been fenced.
func (s *soaker) replaceWhileFrozen(frozen *running) *running {
	s.must(frozen.Process.Signal(syscall.SIGSTOP))
	s.freezes++
	// The frozen run still locks its state directory, so successive runs alternate between two directories.
	s.state = filepath.Join(s.dir, fmt.Sprint("state-", s.freezes%2))
	newer := s.startRun(4)
	s.failed(frozen.signal(syscall.SIGCONT), 1, "a newer run has taken over")
	return newer
}

// finish runs the job to the end of its topics, and verifies the table against them.
func (s *soaker) finish() {
	s.merger("run", "job.sql", "--until-caught-up")
	s.merger("verify", "job.sql")
	s.Logf("%s: %d kills with uncommitted events, %d without, %d freezes, %d state wipes",
		s.warehouse, s.kills.Load(), s.idleKills, s.freezes, s.wipes)
}

// Two jobs read the same live topics and are killed again and again, while the broker is restarted now and then. One
// job writes to a local disk. The other job writes to S3, where one request in a hundred meets a fault. In the end,
// both tables must count every record exactly once.
func TestSlowSoak(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	local := newSoaker(t, broker.Address, 0, 150*time.Millisecond)
	remote := newSoaker(t, broker.Address, 1, 300*time.Millisecond)
	bucket := onS3(remote.lake, sharedS3.use(t), "soak")
	bucket.injectRandomFaults(0.01)
	feed := startSoakFeed(t, broker.Address)

	var soaking sync.WaitGroup
	for _, s := range []*soaker{local, remote} {
		soaking.Go(func() {
			for s.kills.Load() < int64(*soakKills) && !t.Failed() {
				s.runAndKill()
			}
		})
	}
	// The broker's restarts are spread evenly over the kills of both jobs.
	restarts := 1 + *soakKills/200
	allKills := 2 * *soakKills
	for restart := 1; restart <= restarts; restart++ {
		due := int64(allKills * restart / (restarts + 1))
		for local.kills.Load()+remote.kills.Load() < due && !t.Failed() {
			time.Sleep(100 * time.Millisecond)
		}
		broker.Kill()
		if err := broker.Start(t.Context()); err != nil {
			t.Error("the broker did not come back: ", err)
		}
	}
	soaking.Wait()
	feed.stop()
	if t.Failed() {
		return
	}

	t.Logf("%d broker restarts; requests to S3 by fault: %v", restarts, bucket.faults())
	local.finish()
	t.Log(feed.check(local.warehouse))
	remote.finish()
	t.Log(feed.check(bucket.download()))
}
