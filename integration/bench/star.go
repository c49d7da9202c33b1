//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"merger/integration/internal/star"
)

// These measures run the job of package star, which joins four change streams.

var (
	starChanges = flag.Int("star-changes", 4_000_000, "the size of star")
	fanOutRows  = flag.Int("fan-out", 1_000_000, "how many rows join the one changed row in star-fan-out")
)

// starInterval is the checkpoint interval while a backlog is read.
const starInterval = 10 * time.Second

// flinkForJoins returns Flink with some more settings, for a query whose state is too large for a checkpoint in memory.
func flinkForJoins(name string, settings ...string) setup {
	// Paimon refuses Flink's materializer.
	s := flinkWith(name, nil, append(settings, "table.exec.sink.upsert-materialize=NONE")...)
	s.keepsCheckpoints = true
	return s
}

// At a parallelism above 1, Flink loses some of star's rows.
var (
	flinkOnHeap    = flinkForJoins("Flink on the heap", "parallelism.default=1")
	flinkOnRocksDB = flinkForJoins("Flink on RocksDB", "parallelism.default=1", "state.backend.type=rocksdb",
		"execution.checkpointing.incremental=true", "taskmanager.memory.managed.size=2g")
	mergerIn256MiB = setup{name: "merger in 256 MiB", args: []string{"--memory", "256MiB"}, capBytes: 256 << 20}
)

// workStar runs star on a backlog, or returns the result of an earlier run with the same name.
func (b *bench) workStar(s setup, changes int) (*result, error) {
	prefix := fmt.Sprint("star_", changes)
	if r := b.results[s.name+prefix]; r != nil {
		return r, nil
	}
	totals, err := b.fillWith(prefix, func() (string, error) {
		t, err := star.OpenTopics(b.ctx, b.broker.Address, prefix, star.NewStream(changes))
		if err != nil {
			return "", err
		}
		defer t.Close()
		err = t.Fill(b.ctx, changes)
		return t.Totals(), err
	})
	if err != nil {
		return nil, err
	}
	r, err := b.runToEnd(job{setup: s, script: star.Job{}.Script(), prefix: prefix, interval: starInterval}, changes)
	if err != nil {
		return nil, err
	}
	b.results[s.name+prefix] = r
	if changes > startUpEvents {
		err = b.completeStar(r, totals)
	}
	return r, errors.Join(err, os.RemoveAll(r.folder))
}

// completeStar checks the table of a run, adds Flink's start-up to the result, and prints the result.
func (b *bench) completeStar(r *result, totals string) (err error) {
	if r.flink {
		tiny, err := b.workStar(r.setup, startUpEvents)
		if err != nil {
			return err
		}
		r.startUp += tiny.wall
	}
	r.print()
	r.hash, err = b.checkStar(r.job, totals)
	return err
}

// sums has Paimon read a job's table. It returns the number of rows and the sums of some columns as a JSON line, and a
// hash of all cells.
func (b *bench) sums(j job, columns ...string) (sums, hash string, err error) {
	answers, err := b.askPaimon(strings.Join(append([]string{"sums", j.table()}, columns...), "\t"))
	if err != nil {
		return "", "", err
	}
	return answers[0][0], answers[0][1], nil
}

func (b *bench) checkStar(j job, want string) (hash string, err error) {
	got, hash, err := b.sums(j, star.SummedColumns...)
	if err == nil && got != want {
		err = fmt.Errorf("the table of %s has %s, and should have %s", j.name, got, want)
	}
	return hash, err
}

func compareCells(ours, theirs *result) error {
	if ours.hash != theirs.hash {
		return fmt.Errorf("the tables differ: their cells hash to %s and %s", ours.hash, theirs.hash)
	}
	return nil
}

// ourStar returns merger's run of star.
func (b *bench) ourStar() (*result, error) {
	// A first run lets the broker's JVM compile its code, so that both systems meet the same broker.
	if !*alone {
		if _, err := b.workStar(setup{name: "merger, to warm the broker"}, *starChanges); err != nil {
			return nil, err
		}
	}
	return b.workStar(merger, *starChanges)
}

func (b *bench) star() error {
	ours, err := b.ourStar()
	if err != nil {
		return err
	}
	b.atMost("star, GiB at the peak", float64(ours.peakBytes)/(1<<30), 1)
	if *alone {
		return nil
	}
	theirs, err := b.loadedFlink()
	if err != nil {
		return err
	}
	b.atLeast("star, times the throughput of Flink on RocksDB", ours.rate()/theirs.load.rate(), 10)
	return compareCells(ours, theirs.load)
}

func (b *bench) starOnHeap() error {
	ours, err := b.ourStar()
	if err != nil || *alone {
		return err
	}
	theirs, err := b.workStar(flinkOnHeap, *starChanges)
	if err != nil {
		return err
	}
	b.atLeast("star, times the throughput of Flink on the heap", ours.rate()/theirs.rate(), 4)
	return compareCells(ours, theirs)
}

func (b *bench) starInSmallMemory() error {
	_, err := b.workStar(mergerIn256MiB, *starChanges)
	return err
}

func (b *bench) starScale() error {
	const factor = 10
	base, err := b.workStar(merger, *starChanges)
	if err != nil {
		return err
	}
	large, err := b.workStar(merger, factor**starChanges)
	if err != nil {
		return err
	}
	b.atMost("star at ten times the size, times the CPU per change", large.cpuPerEvent()/base.cpuPerEvent(), 1.5)
	b.atMost("star at ten times the size, GiB at the peak", float64(large.peakBytes)/(1<<30), 1)
	return nil
}

// secondRun has merger load some changes of a stream, and then run again on some changes of one kind. It returns the
// result of that second run, and the number of rows that it has written.
func (b *bench) secondRun(j job, s *star.Stream, loaded int, action star.Action, count int) (*result, int, error) {
	j.prefix = fmt.Sprint("twice", time.Now().UnixMilli())
	j.interval = starInterval
	t, err := star.OpenTopics(b.ctx, b.broker.Address, j.prefix, s)
	if err != nil {
		return nil, 0, err
	}
	defer t.Close()
	var r *result
	var written [2]int
	for run, changes := range []int{loaded, count} {
		if err := t.Fill(b.ctx, changes); err != nil {
			return nil, 0, err
		}
		r, err = b.runToEnd(j, changes)
		if err != nil {
			return nil, 0, err
		}
		j = r.job
		written[run], err = appendedRows(j)
		if err != nil {
			return nil, 0, err
		}
		s.Only(action)
	}
	_, err = b.checkStar(j, s.Totals())
	return r, written[1] - written[0], errors.Join(err, t.Delete(b.ctx), os.RemoveAll(j.folder))
}

// appendedRows counts the rows that all commits of a job have written, apart from compactions.
func appendedRows(j job) (rows int, err error) {
	files, _ := filepath.Glob(j.table() + "/snapshot/snapshot-*")
	for _, file := range files {
		var snapshot struct {
			CommitKind       string
			DeltaRecordCount int
		}
		text, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr, json.Unmarshal(text, &snapshot))
		if snapshot.CommitKind == "APPEND" {
			rows += snapshot.DeltaRecordCount
		}
	}
	return rows, err
}

// starFanOut changes the one customer of many orders, and of four times as many.
func (b *bench) starFanOut() error {
	var cpuPerRow []float64
	for _, orders := range []int{*fanOutRows / 4, *fanOutRows} {
		// A stream of size 0 starts with one customer and one product.
		const initialRows = 2
		stream := star.NewStream(0)
		stream.Only(star.AddOrder)
		j := job{setup: mergerIn256MiB, script: star.Job{}.Script()}
		r, written, err := b.secondRun(j, stream, initialRows+orders, star.ReplaceCustomer, 1)
		if err != nil {
			return err
		}
		fmt.Printf("one change that %d rows join: %.1f s, %.1f s of CPU, %d MiB at the peak, %d rows written\n",
			orders, r.wall.Seconds(), r.cpu.Seconds(), r.peakBytes>>20, written)
		cpuPerRow = append(cpuPerRow, r.cpu.Seconds()/float64(orders))
	}
	b.atMost("one change that four times as many rows join, times the CPU per row", cpuPerRow[1]/cpuPerRow[0], 1.5)
	return nil
}

func (b *bench) starUnusedColumn() error {
	size := *starChanges / 10
	j := job{setup: merger, script: star.Job{NoEmail: true}.Script()}
	_, written, err := b.secondRun(j, star.NewStream(size), size, star.ChangeEmail, size/10)
	if err == nil {
		b.atMost("changes to a column that the query does not use, rows written", float64(written), 0)
	}
	return err
}
