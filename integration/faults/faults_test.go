// Package faults is a deterministic simulation. Several simulated processes run the real commit protocol and sink on
// one table, in an object store in memory. The store injects faults, and an auditor checks each snapshot as it appears.
//
// TestFaults does so for a table with a primary key, and TestDataEvolutionModel for tables without one.
package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"merger/config"
	"merger/integration/internal/faulty"
	"merger/integration/internal/scratch"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/sql"
	"merger/internal/value"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first seed")
	faultsMin   = flag.Int("faults", 5000, "run seeds until this many faults have been met")
	failuresMax = flag.Int("failures", 1, "stop after this many seeds have failed")
	traced      = flag.Bool("trace", false, "print every request of a seed that fails")
)

// requestsPerSeed makes a history of some dozens of commits.
const requestsPerSeed = 5000

func TestFaults(t *testing.T) { simulateFaults(t, *faultsMin, false) }

// The table is partitioned by each key's count of records, so a row moves to another partition whenever it changes.
func TestFaultsWithMovingRows(t *testing.T) { simulateFaults(t, (*faultsMin+2)/3, true) }

func simulateFaults(t *testing.T, faultsWanted int, movesRows bool) {
	defer uuid.SetRand(nil)
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var faults faulty.Counts
	commits := 0
	seed := *firstSeed
	folder := filepath.Join(scratch.Folder(t), "run")
	for failures := 0; faults.Total() < faultsWanted && failures < *failuresMax; seed++ {
		w := newWorld(seed, &faults, &commits)
		uuid.SetRand(rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%032d", seed))))
		(&run{world: w, folder: folder, busy: map[int]bool{}, movesRows: movesRows}).simulate()
		if w.failure != nil {
			failures++
			t.Errorf("%s\nseed %d (repeat it with: go test ./integration/faults -seed %[2]d -faults 1 "+
				"-args -trace): %v", strings.Join(w.trace, "\n"), seed, w.failure)
		}
	}
	t.Logf("%d seeds, %d audited commits, %s", seed-*firstSeed, commits, &faults)
}

func newWorld(seed uint64, faults *faulty.Counts, commits *int) *world {
	w := emptyWorld(rand.New(rand.NewPCG(seed, 5)), faults)
	w.ledger = &ledger{
		histories: map[string][]*commit{},
		real:      map[string]bool{},
		byID:      map[string]*commit{},
		commits:   commits,
	}
	w.files.Auditor = w
	return w
}

// run is the simulation of one seed.
type run struct {
	world  *world
	folder string
	job    *config.Job
	// busy marks the state directories that are in use.
	busy map[int]bool
	// quiet is set once faults have ended and one process runs at a time.
	quiet bool
	// movesRows partitions the table by a column that is not in its key.
	movesRows bool
}

func (r *run) simulate() {
	w := r.world
	if !w.check(os.RemoveAll(r.folder)) || !w.check(r.create()) {
		return
	}
	w.faultRate = []float64{0.02, 0.06, 0.15}[w.random.IntN(3)]
	concurrency := 2 + w.random.IntN(3)
	rollsBack := w.random.IntN(4) == 0
	hasInstances := w.bucketCount > 1 && w.random.IntN(3) > 0
	if hasInstances {
		concurrency += 2
	}
	for w.requests < requestsPerSeed && w.failure == nil {
		// Frozen processes do not count, so that the table moves on without them.
		awake := slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.thaws > w.requests+100 })
		if len(awake) < concurrency && len(w.processes) < 2*concurrency {
			r.startOne(rollsBack, hasInstances)
		}
		w.step()
	}
	w.faultRate = 0
	r.drain()
	w.files.DeliverLateRequests()
	r.quiet = true
	r.recover()
}

func (r *run) create() error {
	w := r.world
	buckets := pick(w, 1, 2, 3, 4)
	compactionTrigger := pick(w, 2, 4)
	snapshotsKept := pick(w, 1, 2, 3, 8)
	orphanAgeSeconds := pick(w, 0, 1, 3600)
	text := fmt.Sprintf(jobSQL, buckets, compactionTrigger, snapshotsKept, orphanAgeSeconds)
	if r.movesRows {
		text = strings.Replace(text, ") WITH (", ") PARTITIONED BY (records) WITH (", 1)
	}
	statements, err := sql.Parse("job.sql", text, nil)
	if err != nil {
		return err
	}
	session, err := config.NewSession(filepath.Join(r.folder, "unwritten"), nil)
	if err != nil {
		return err
	}
	plan, err := session.Plan(context.Background(), statements)
	if err != nil {
		return err
	}
	r.job = plan.Job
	w.bucketCount = plan.Job.Tables[0].Options.Buckets
	for key := range w.bucketOf {
		w.bucketOf[key] = r.job.Tables[0].NewRouter().Number([]value.Value{value.Int(int64(key))})
	}
	return paimon.WriteSchema(context.Background(), w.files.Inspector(), tableFolder, r.job.Tables[0].Schema)
}

// startOne starts a random process. It prefers a job for a source that has none. A second job for a source makes a
// zombie of the first. Instances get random buckets, which may overlap, so that safety cannot rest on Kafka's
// coordinator.
func (r *run) startOne(rollsBack, hasInstances bool) {
	w := r.world
	name := sources[w.random.IntN(len(sources))]
	running := func(role string) bool {
		return slices.ContainsFunc(w.processes, func(p *process) bool { return strings.HasPrefix(p.name, role+"-") })
	}
	switch draw := w.random.IntN(20); {
	case rollsBack && draw < 2:
		r.act("rollback", rollBack)
	case hasInstances && draw >= 3 && draw < 17 && w.random.IntN(4) > 0:
		var buckets []int32
		for _, bucket := range w.random.Perm(w.bucketCount)[:1+w.random.IntN(2)] {
			buckets = append(buckets, int32(bucket))
		}
		r.act(name, follow(name, 3+w.random.IntN(20), buckets))
	case !running(name), draw < 6:
		r.act(name, follow(name, 3+w.random.IntN(20), nil))
	case draw < 10:
		r.act("insert", insert)
	case draw < 15:
		r.act("replay", replay)
	default:
		r.act("maintain", maintain)
	}
}

// drain runs the processes until all have ended.
func (r *run) drain() {
	limit := r.world.requests + 100*requestsPerSeed
	for len(r.world.processes) > 0 {
		if r.world.requests > limit {
			r.world.fail("processes keep each other from ending")
			return
		}
		r.world.step()
	}
}

// recover checks that each kind of process succeeds on whatever the faults have left, and that each bad record has
// exactly one dead letter.
func (r *run) recover() {
	w := r.world
	alone := func(work func(*actor) error) {
		if w.failure == nil {
			r.act("last", work)
			r.drain()
		}
	}
	for _, name := range sources {
		alone(follow(name, 1, nil))
	}
	r.auditDeadLetters(false)
	alone(replay)
	alone(maintain)
	r.auditDeadLetters(true)
}

func (r *run) auditDeadLetters(allReplayed bool) {
	w := r.world
	var got, want []string
	head := w.head(tableFolder)
	for _, record := range w.recordsOf(head) {
		if record.fails == deadletter.Merge || (record.fails != "" && !head.replayed[record.ID] && !allReplayed) {
			want = append(want, fmt.Sprint(record.Source, record.Offset, " ", record.fails))
		}
	}
	const folder = tableFolder + deadletter.Suffix
	if len(w.histories[folder]) > 0 {
		deadLetters, err := paimon.Open(context.Background(), w.files.Inspector(), folder)
		if !w.check(err) {
			return
		}
		for _, row := range w.read(deadLetters, w.head(folder)) {
			deadLetter, err := deadletter.FromRow(row)
			w.check(err)
			got = append(got, fmt.Sprint(deadLetter.Source, deadLetter.Offset, " ", deadLetter.Stage))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.fail("the dead letters are\n%v, and the bad records\n%v", got, want)
	}
}
