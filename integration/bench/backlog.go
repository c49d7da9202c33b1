//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

// startUpEvents is a job so small that it measures only start-up.
const startUpEvents = 4000

// backlog is events that wait in their topics when a job starts.
type backlog struct {
	name   string
	shape  wide4.Shape
	events int
}

func headlineBacklog() backlog { return backlog{name: "wide4", events: *events} }

// result is the figures of a job that has read a whole backlog.
type result struct {
	job
	events             int
	wall, cpu, startUp time.Duration
	// peakBytes is the peak of the resident set.
	peakBytes int64
	// writtenBytes counts all writes to files, including local state.
	writtenBytes int64
	// tableBytes counts the writes to the table.
	tableBytes int64
	// hash is a hash of all cells of the table.
	hash string
}

func (r *result) rate() float64 { return float64(r.events) / (r.wall - r.startUp).Seconds() }

func (r *result) cpuPerEvent() float64 { return r.cpu.Seconds() / float64(r.events) }

// work runs a job on a backlog, or returns the result of an earlier run with the same name.
func (b *bench) work(s setup, l backlog) (r *result, err error) {
	prefix := fmt.Sprint(l.name, "_", l.events)
	r = b.results[s.name+prefix]
	if r == nil {
		r, err = b.workAfresh(job{setup: s, shape: l.shape, prefix: prefix, interval: 10 * time.Second}, l)
		if err != nil {
			return nil, err
		}
		b.results[s.name+prefix] = r
	}
	if l.events > startUpEvents {
		r.print()
	}
	return r, nil
}

func (r *result) print() {
	fmt.Printf("%s: %.1f s (less %.1f s of start-up), %.0f events/s, %.2f µs of CPU each, "+
		"%d MiB at the peak, %d MB to the table, %d MB in all\n",
		r.name, r.wall.Seconds(), r.startUp.Seconds(), r.rate(), r.cpuPerEvent()*1e6,
		r.peakBytes>>20, r.tableBytes/1e6, r.writtenBytes/1e6)
}

// fill produces a backlog's topics, or reads them into the page cache if they exist. It returns the expected totals.
func (b *bench) fill(prefix string, l backlog) (string, error) {
	return b.fillWith(prefix, func() (string, error) {
		return wide4.Produce(b.ctx, b.broker.Address, prefix, l.shape, l.events)
	})
}

// fillWith is fill for any function that produces the topics and returns the expected totals.
func (b *bench) fillWith(prefix string, produce func() (string, error)) (string, error) {
	totalsFile := filepath.Join(b.broker.Folder, prefix+".totals")
	totals, err := os.ReadFile(totalsFile)
	if err != nil {
		log.Printf("filling %s-*", prefix)
		totals, err := produce()
		if err != nil {
			return "", err
		}
		return totals, os.WriteFile(totalsFile, []byte(totals), 0o600)
	}
	segments, _ := filepath.Glob(filepath.Join(b.broker.Folder, "log", prefix+"-*", "*.log"))
	return string(totals), exec.CommandContext(b.ctx, "cat", segments...).Run()
}

func (b *bench) workAfresh(j job, l backlog) (r *result, err error) {
	var startUp time.Duration
	if j.flink && l.events > startUpEvents {
		tiny, err := b.work(j.setup, backlog{l.name, l.shape, startUpEvents})
		if err != nil {
			return nil, err
		}
		startUp = tiny.wall
	}
	totals, err := b.fill(j.prefix, l)
	if err != nil {
		return nil, err
	}
	r, err = b.runToEnd(j, l.events)
	if err != nil {
		return nil, err
	}
	r.startUp = startUp
	if l.events > startUpEvents {
		r.hash, err = b.check(r.job, totals)
	}
	for _, s := range j.all() {
		err = errors.Join(err, os.RemoveAll(r.path("state"+s.suffix)))
	}
	return r, err
}

// runToEnd runs a job that ends by itself. If the job has no folder, it gets a new one.
func (b *bench) runToEnd(j job, events int) (r *result, err error) {
	if j.folder == "" {
		j.folder, err = os.MkdirTemp(b.scratch, "job-")
		if err != nil {
			return nil, err
		}
	}
	log.Printf("running %s on %s-*", j.name, j.prefix)
	syscall.Sync() // No run pays for what was written before it.
	p, err := b.start(j)
	if err != nil {
		return nil, err
	}
	if _, _, err := p.wait(); err != nil {
		return nil, err
	}
	return resultOf(j, p, events), nil
}

// resultOf returns the figures of a job whose process has ended.
func resultOf(j job, p *process, events int) *result {
	r := &result{job: j, events: events, peakBytes: p.peakBytes.Load()}
	r.wall, r.cpu, _ = p.wait()
	// No snapshot is old enough to expire, so the folder holds all that was ever written to the table.
	r.writtenBytes = p.ProcessState.SysUsage().(*syscall.Rusage).Oublock * 512
	r.tableBytes = folderBytes(j.table())
	return r
}

// race has merger and Flink read a backlog, and judges the ratio of their speeds. Under -alone, theirs is nil.
func (b *bench) race(what string, we, they setup, l backlog, target float64) (ours, theirs *result, err error) {
	ours, err = b.work(we, l)
	if err != nil || *alone {
		return ours, nil, err
	}
	theirs, err = b.work(they, l)
	if err != nil {
		return nil, nil, err
	}
	if ours.hash != theirs.hash && (!l.shape.Debezium || l.shape.NoSums) {
		return nil, nil, fmt.Errorf("the tables differ: their cells hash to %s and %s", ours.hash, theirs.hash)
	}
	b.atLeast(what+", times Flink's throughput", ours.rate()/theirs.rate(), target)
	return ours, theirs, nil
}

// variant returns the measure of another shape, with a fraction of wide4's number of events.
func variant(name string, shape wide4.Shape, fraction, target float64) func(*bench) error {
	return func(b *bench) error {
		_, _, err := b.race(name, merger, flink, backlog{name, shape, int(fraction * float64(*events))}, target)
		return err
	}
}

func (b *bench) headline() error {
	ours, theirs, err := b.race("wide4", merger, flink, headlineBacklog(), 10)
	if theirs == nil {
		return err
	}
	b.atMost("wide4, share of Flink's memory", float64(ours.peakBytes)/float64(theirs.peakBytes), 0.5)
	bytesRatio := float64(ours.tableBytes) / float64(theirs.tableBytes)
	b.atMost("wide4, share of Flink's bytes written to the table", bytesRatio, 1)
	// The scans take turns in one JVM. The best time counts, since the first scans warm the JVM up.
	const rounds = 3
	scans := []string{"time\t" + ours.table(), "time\t" + theirs.table()}
	answers, err := b.askPaimon(slices.Repeat(scans, rounds)...)
	var millis [2][]float64
	for i, answer := range answers {
		took, parseErr := strconv.ParseFloat(answer[0], 64)
		millis[i%2] = append(millis[i%2], took)
		err = errors.Join(err, parseErr)
	}
	if err != nil {
		return err
	}
	ourMillis := slices.Min(millis[0])
	theirMillis := slices.Min(millis[1])
	fmt.Printf("Paimon's best scan takes %.0f ms on merger's table, and %.0f ms on Flink's\n", ourMillis, theirMillis)
	b.atMost("wide4, share of the time to scan Flink's table", ourMillis/theirMillis, 1)
	return nil
}

func (b *bench) fastest() error {
	_, _, err := b.race("wide4 against readers that merge", merger, flinkFastest, headlineBacklog(), 5)
	return err
}

func (b *bench) smallMemory() error {
	_, _, err := b.race("wide4 in 256 MiB", mergerIn256MiB, flink, headlineBacklog(), 3)
	return err
}

// withOptions returns wide4 for a table with more options.
func withOptions(options string) backlog {
	return backlog{"wide4", wide4.Shape{Options: options + ","}, *events}
}

func (b *bench) changelog() error {
	we := merger
	they := flink
	we.name = "merger with a changelog"
	they.name = "Flink with a changelog"
	_, _, err := b.race("wide4 with a changelog", we, they, withOptions("'changelog-producer' = 'lookup'"), 8)
	return err
}

// iceberg takes the median of a few pairs of runs, since a shared machine drifts by more than the limit.
func (b *bench) iceberg() error {
	const pairs = 5
	withIceberg := withOptions("'metadata.iceberg.storage' = 'table-location'")
	var ratios []float64
	for pair := range pairs {
		without, err := b.work(setup{name: fmt.Sprint("merger, run ", pair+1)}, headlineBacklog())
		if err != nil {
			return err
		}
		with, err := b.work(setup{name: fmt.Sprint("merger with Iceberg, run ", pair+1)}, withIceberg)
		if err != nil {
			return err
		}
		ratios = append(ratios, with.wall.Seconds()/without.wall.Seconds())
	}
	b.atMost("wide4 with Iceberg, times the time without", quantile(ratios, 0.5), 1.1)
	return nil
}

func (b *bench) scale() error {
	const factor, budgetBytes = 10, 1 << 30
	base, err := b.work(merger, headlineBacklog())
	if err != nil {
		return err
	}
	large, err := b.work(merger, backlog{name: "wide4", events: factor * *events})
	if err != nil {
		return err
	}
	b.atMost("ten times the size, times wide4's CPU per event", large.cpuPerEvent()/base.cpuPerEvent(), 1.5)
	b.atMost("ten times the size, share of the memory budget", float64(large.peakBytes)/budgetBytes, 1.15)
	return nil
}

func (b *bench) cores() error {
	ratio, err := b.onOneCoreAndTwo(headlineBacklog(), func(run int) (setups [2]setup) {
		for i, cores := range []string{"0", "0,1"} {
			// At 10 s, one core would also write one more checkpoint.
			setups[i] = setup{
				name:    fmt.Sprintf("merger on cores %s, run %d", cores, run),
				wrapper: pinned(cores),
				args:    []string{"-D", "execution.checkpointing.interval=60s"},
			}
		}
		return setups
	})
	if err == nil {
		b.atLeast("two cores, times one core's throughput", ratio, 1.8)
	}
	return err
}

// onOneCoreAndTwo returns how much faster the second of two setups is, with the broker confined to the cores in use.
// It takes the median of a few pairs of runs, since the ratios are near their limits and a shared machine drifts.
func (b *bench) onOneCoreAndTwo(l backlog, setups func(run int) [2]setup) (ratio float64, err error) {
	const pairs = 5
	pinBroker := func(cores string) error {
		pid := strconv.Itoa(b.broker.PID)
		_, err := peer.Output(exec.CommandContext(b.ctx, "taskset", "-a", "-p", "-c", cores, pid))
		return err
	}
	defer func() { err = errors.Join(err, pinBroker(fmt.Sprint("0-", runtime.NumCPU()-1))) }()
	// A first run lets the broker's JVM compile its code before anything is timed.
	if _, err := b.work(merger, headlineBacklog()); err != nil {
		return 0, err
	}
	var ratios []float64
	for pair := range pairs {
		var rates []float64
		for i, s := range setups(pair + 1) {
			if err := pinBroker([]string{"0", "0,1"}[i]); err != nil {
				return 0, err
			}
			r, err := b.work(s, l)
			if err != nil {
				return 0, err
			}
			rates = append(rates, r.rate())
		}
		ratios = append(ratios, rates[1]/rates[0])
	}
	return quantile(ratios, 0.5), nil
}

// quantile returns the lowest of some figures that a given fraction of them do not exceed.
func quantile(figures []float64, fraction float64) float64 {
	return slices.Sorted(slices.Values(figures))[max(0, int(math.Ceil(fraction*float64(len(figures))))-1)]
}
