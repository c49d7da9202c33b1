//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"merger/integration/internal/peer"
)

var rows = flag.Int64("rows", 1_000_000, "the smaller size of the data-evolution table")

const rowsPerFile = 250_000

// statements are run in this order, on a table to which the empty column score has been added.
var statements = []struct{ name, sql string }{
	{"update", "UPDATE work SET c01 = c01 + 1 WHERE id % 100 = 7"},
	{"backfill", "MERGE INTO work t USING scores s ON t.id = s.id WHEN MATCHED THEN UPDATE SET score = s.score"},
}

// cost is what a statement has taken, in seconds and bytes.
type cost struct{ cpu, wall, written, peak float64 }

// contender is a system that runs the statements on a fresh copy of a table in each round.
type contender struct {
	name string
	// warmUps is the number of rounds before the measured ones.
	warmUps int
	rounds  int
	// from is the folder of the original table.
	from string
	// to is the folder of the copy that the statements change.
	to  string
	run func(statement int) (cost, error)
	// sums returns the sums of the changed columns in the copy.
	sums func() (string, error)
}

// wideTable is the benchmark's tables at one size.
type wideTable struct {
	*bench
	spark     *peer.Tool
	warehouse string
	rows      int64
}

func (b *bench) evolution() error {
	warehouse := filepath.Join(b.scratch, "evolution")
	spark, err := peer.Start(peer.Command(b.ctx, "spark"), "WAREHOUSE="+warehouse, "PEER_JVM=-Xmx4g -XX:+UseParallelGC")
	if err != nil {
		return err
	}
	defer spark.Close()
	small, err := (&wideTable{b, spark, warehouse, *rows}).compare(5)
	if err != nil {
		return err
	}
	large := &wideTable{b, spark, warehouse, 10 * *rows}
	costs, err := large.compare(0)
	if err != nil {
		return err
	}
	tight, err := large.measure(large.merger("merger in 128 MiB", "128MiB"))
	if err != nil {
		return err
	}
	for i := range statements {
		b.atMost(statements[i].name+", CPU for each row at ten times the rows", costs[i].cpu/small[i].cpu/10, 1.5)
		b.atMost(statements[i].name+", memory as a share of 1 GiB", costs[i].peak/(1<<30), 1)
		b.atMost(statements[i].name+", memory as a share of 128 MiB", tight[i].peak/(128<<20), 1)
	}
	return os.RemoveAll(warehouse)
}

func (w *wideTable) path(table string) string { return filepath.Join(w.warehouse, "default.db", table) }

func (w *wideTable) load() error {
	columns := "id BIGINT"
	values := "id"
	hash := func(k int) string { return fmt.Sprint("(id + ", 1000003*k, ") * 2654435761 % 4294967291") }
	for k := 1; k < 40; k++ {
		kind := (k - 1) / 13
		columns += fmt.Sprintf(", c%02d %s", k, []string{"BIGINT", "DOUBLE", "STRING"}[kind])
		values += ", " + fmt.Sprintf([]string{"%s", "%s / 1000D", "concat('v', %s %% 100000)"}[kind], hash(k))
	}
	const script = `DROP TABLE IF EXISTS wide; DROP TABLE IF EXISTS scores;
		CREATE TABLE wide (%s) WITH ('row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true');
		INSERT INTO wide SELECT %s FROM range(0, %d, 1, %d);
		CREATE TABLE scores (id BIGINT, score BIGINT);
		INSERT INTO scores SELECT id, %s FROM (SELECT id * 618041 %% %[3]d AS id FROM range(0, %[3]d, 1, 1));
		ALTER TABLE wide ADD score BIGINT`
	_, err := w.spark.Ask(fmt.Sprintf(script, columns, values, w.rows, max(1, w.rows/rowsPerFile), hash(40)))
	return err
}

// wantedSums returns the sums of the columns c01 and score that the statements must leave.
func (w *wideTable) wantedSums() string {
	var sums [2]uint64
	for id := range uint64(w.rows) {
		for i, k := range []uint64{1, 40} {
			high, low := bits.Mul64(id+1000003*k, 2654435761)
			sums[i] += bits.Rem64(high, low, 4294967291)
		}
	}
	return fmt.Sprintf(`{"c01":%d,"score":%d}`, sums[0]+uint64(w.rows+92)/100, sums[1])
}

// compare runs the statements in all systems, judges the ratios, and returns merger's costs.
func (w *wideTable) compare(sparkWarmUps int) ([]cost, error) {
	if err := w.load(); err != nil {
		return nil, err
	}
	fmt.Printf("%d rows, %d MB\n", w.rows, folderBytes(w.path("wide"))/1e6)
	ours, err := w.measure(w.merger("merger", "1GiB"))
	if err != nil || *alone {
		return ours, err
	}
	dataset := w.path("wide.lance")
	defer os.RemoveAll(dataset)
	if _, err := w.python("lance", "lance-load", w.path("wide"), dataset); err != nil {
		return nil, err
	}
	lance := w.inPython("Lance", "lance", "lance", w.path("work"))
	lance.from = dataset
	lance.sums = func() (string, error) { return w.python("lance", "lance-sums", w.path("work")) }
	pypaimon := w.inPython("pypaimon", "python", "pypaimon", w.warehouse, "work")
	for _, r := range []contender{w.inSpark(sparkWarmUps), pypaimon, lance} {
		theirs, err := w.measure(r)
		if err != nil {
			return nil, err
		}
		for i, s := range statements {
			what := fmt.Sprintf("%s of %d rows, %s's ", s.name, w.rows, r.name)
			if r.name == "Spark" {
				w.atLeast(what+"CPU over merger's", theirs[i].cpu/ours[i].cpu, 5)
				w.atLeast(what+"bytes over merger's", theirs[i].written/ours[i].written, 1)
			} else {
				w.atLeast(what+"CPU over merger's", theirs[i].cpu/ours[i].cpu, 1)
				w.atLeast(what+"time over merger's", theirs[i].wall/ours[i].wall, 1)
			}
		}
	}
	return ours, nil
}

// newContender returns a contender on the Paimon table, whose result Spark checks.
func (w *wideTable) newContender(name string, run func(int) (cost, error)) contender {
	sums := func() (string, error) {
		lines, err := w.spark.Ask("SELECT SUM(c01) AS c01, SUM(score) AS score FROM work")
		return strings.Join(lines, ""), err
	}
	return contender{name: name, rounds: 3, from: w.path("wide"), to: w.path("work"), run: run, sums: sums}
}

func (w *wideTable) merger(name, memory string) contender {
	r := w.newContender(name, func(i int) (cost, error) {
		command := exec.CommandContext(w.ctx, w.binary, "sql", "--warehouse", w.warehouse,
			"--memory", memory, "--cpu-profile", *profile, statements[i].sql)
		command.Stderr = os.Stderr
		p, err := launch(command, job{setup: merger})
		if err != nil {
			return cost{}, err
		}
		wall, cpu, err := p.wait()
		return cost{cpu: cpu.Seconds(), wall: wall.Seconds(), peak: float64(p.peakBytes.Load())}, err
	})
	r.rounds = 5
	return r
}

func (w *wideTable) inSpark(warmUps int) contender {
	r := w.newContender("Spark", func(i int) (cost, error) {
		p := &process{Cmd: w.spark.Cmd, started: time.Now()}
		before, beforeErr := p.cpu()
		_, err := w.spark.Ask(statements[i].sql)
		after, afterErr := p.cpu()
		taken := cost{cpu: (after - before).Seconds(), wall: time.Since(p.started).Seconds()}
		return taken, errors.Join(beforeErr, err, afterErr)
	})
	r.warmUps = warmUps
	r.rounds = max(r.rounds, warmUps)
	return r
}

func (w *wideTable) python(which string, args ...string) (string, error) {
	args = append([]string{which, peer.Path("peer/backfill.py")}, args...)
	out, err := peer.Output(peer.Command(w.ctx, args...))
	return strings.TrimSpace(out), err
}

func (w *wideTable) inPython(name, which, system string, place ...string) contender {
	return w.newContender(name, func(i int) (c cost, err error) {
		args := slices.Concat([]string{system, statements[i].name}, place, []string{w.path("scores")})
		out, err := w.python(which, args...)
		if err == nil {
			_, err = fmt.Sscan(out, &c.cpu, &c.wall)
		}
		return c, err
	})
}

// measure returns, for each statement, the round with the median CPU.
func (w *wideTable) measure(r contender) (medians []cost, err error) {
	costs := make([][]cost, len(statements))
	for round := range r.warmUps + r.rounds {
		if err := os.RemoveAll(r.to); err != nil {
			return nil, err
		}
		if err := linkTable(r.from, r.to); err != nil {
			return nil, err
		}
		for i := range statements {
			before := folderBytes(r.to)
			c, err := r.run(i)
			c.written = float64(folderBytes(r.to) - before)
			if err != nil {
				return nil, err
			}
			if round >= r.warmUps {
				costs[i] = append(costs[i], c)
			}
		}
	}
	got, err := r.sums()
	if err != nil {
		return nil, err
	}
	if want := w.wantedSums(); got != want {
		return nil, fmt.Errorf("the table of %s has %s, and should have %s", r.name, got, want)
	}
	for i, s := range statements {
		slices.SortFunc(costs[i], func(a, b cost) int { return int(1e6 * (a.cpu - b.cpu)) })
		c := costs[i][len(costs[i])/2]
		medians = append(medians, c)
		if c.peak > 0 {
			s.name += fmt.Sprintf(", with a peak of %.0f MiB", c.peak/(1<<20))
		}
		fmt.Printf("%s, %s: %.2f s of CPU, %.2f s on the clock, %.2f MB written\n",
			r.name, s.name, c.cpu, c.wall, c.written/1e6)
	}
	return medians, nil
}

// linkTable copies a table. Its large files never change, so they are hard-linked.
func linkTable(from, to string) error {
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		copied := to + strings.TrimPrefix(path, from)
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return os.MkdirAll(copied, 0o700)
		case info.Size() > 1<<20:
			return os.Link(path, copied)
		}
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(copied, data, 0o600))
	})
}
