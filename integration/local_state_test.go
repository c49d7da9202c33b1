package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"merger/integration/internal/peer"
)

// The test damages each kind of file in the state directory, in each of three ways, and runs the job after each damage.
// The job may fail once with a clear message, but must never lose or repeat an event.
func TestDamagedState(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	rounds := 0
	addEventsAndRun := func() {
		l.addOnes(2000)
		rounds++
		_, err := peer.Output(l.command("run", job))
		if err == nil {
			return
		}
		l.failed(err, 1, "state", "start again")
		if strings.Contains(err.Error(), "detail carrier") {
			t.Errorf("the error shows Pebble's internals: %v", err)
		}
		l.merger("run", job)
	}

	random := rand.New(rand.NewPCG(1, 1))
	replace := func(path string, data []byte) {
		l.must(os.Remove(path))
		l.must(os.WriteFile(path, data, 0o600))
	}
	cutInHalf := func(path string) {
		data := []byte(l.readFile(path))
		replace(path, data[:len(data)/2])
	}
	remove := func(path string) { l.must(os.Remove(path)) }
	changeOneByte := func(path string) {
		data := []byte(l.readFile(path))
		if len(data) == 0 {
			data = []byte{0}
		}
		data[random.IntN(len(data))] ^= 0x55
		replace(path, data)
	}

	addEventsAndRun()
	for _, kind := range words(".sst MANIFEST OPTIONS marker label") {
		for _, damage := range []func(path string){cutInHalf, remove, changeOneByte} {
			damaged := 0
			for _, path := range filesIn(l.state) {
				if strings.Contains(filepath.Base(path), kind) {
					damage(path)
					damaged++
				}
			}
			if damaged == 0 {
				t.Fatalf("the state directory has no %s", kind)
			}
			addEventsAndRun()
		}
	}
	l.expect("SELECT COUNT(*), MIN(n), MAX(n) FROM t", fmt.Sprintf("2000,%d,%[1]d", rounds))
}

func TestDamagedStateIsRebuilt(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var rows strings.Builder
	for id := range 5000 {
		fmt.Fprintf(&rows, "%d,1\n", id)
	}
	l.write("in/1.csv", rows.String())
	l.merger("run", l.sumJob("in"))
	// Imitate a power cut: files that were never synced have holes, and the machine's boot id has changed.
	tables, _ := filepath.Glob(filepath.Join(l.state, "*", "rows", "*.sst"))
	if len(tables) == 0 {
		t.Fatal("the state has no sorted files")
	}
	for _, table := range tables {
		data, err := os.ReadFile(table)
		l.must(err)
		clear(data[100:200])
		l.must(os.WriteFile(table, data, 0o600))
		l.must(os.WriteFile(filepath.Join(table, "..", "..", "boot"), []byte("an earlier boot"), 0o600))
	}
	l.write("in/2.csv", rows.String())
	l.merger("run", "job.sql")
	l.expect("SELECT COUNT(*), SUM(n) FROM t", "5000,10000")
}

func TestRemovingTheStateOfARunningJobLosesNoEvent(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	job := k.write("t.sql", `SET 'execution.checkpointing.interval' = '20 ms';
		CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, text STRING)
		WITH ('merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');`+
		k.source("id INT, n INT", earliest+", 'format' = 'json'")+
		"INSERT INTO t SELECT *, REPEAT('x', 100) FROM events")
	sent := 0
	addOne := func(r *running) {
		k.send(amounts(0, 1)...)
		sent++
		k.eventually("a commit or an error", func() bool {
			return strings.Contains(r.log(), "start again") || k.csv("SELECT n FROM t") == fmt.Sprint(sent)
		})
	}
	for _, part := range []string{"", "*/rows", "*/rows/*.sst", "*/values", "*/label"} {
		r := k.start("run", job)
		addOne(r)
		paths, err := filepath.Glob(filepath.Join(k.state, part))
		k.must(err)
		for _, path := range paths {
			// The removal can fail while the job is adding a file.
			k.eventually("the removal of "+path, func() bool { return os.RemoveAll(path) == nil })
		}
		addOne(r)
		if err := r.signal(syscall.SIGTERM); err != nil {
			k.failed(err, 0, "the state directory", "start again")
		}
		if log := r.log(); len(lines(log)) > 50 || strings.Contains(log, "detail carrier") {
			k.Errorf("without %q, the log is:\n%.5000s", part, log)
		}
		if k.command("run", job, "--until-caught-up").Run() != nil {
			// The stopped job may not have noticed the damage. Then this run has noticed it, and the next run must
			// succeed.
			k.merger("run", job, "--until-caught-up")
		}
		k.expect("SELECT n FROM t", fmt.Sprint(sent))
	}
}

// A limit on the size of files stands in for a full disk. The limit doubles with each run, so that larger and larger
// kinds of file are the first to reach it. A run that fails must say why, and no event may be lost or repeated.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	stops := 0
	for blocks := 1; blocks <= 4096; blocks *= 2 {
		l.addOnes(30_000)
		command := l.command("run", job)
		command.Path = "/bin/sh"
		withLimit := fmt.Sprintf(`ulimit -f %d; exec "$@"`, blocks)
		command.Args = append([]string{"sh", "-c", withLimit, "sh"}, command.Args...)
		if _, err := peer.Output(command); err != nil {
			l.failed(err, 1, "file too large", "start again")
			stops++
		}
	}
	l.merger("run", job)
	if stops < 5 {
		t.Errorf("only %d runs met the limit", stops)
	}
	l.expect("SELECT COUNT(*), MIN(n), MAX(n) FROM t", "30000,13,13")
}

func TestJobStopsOnAMissingDataFileDespiteWarmState(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", job)
	file := l.csv("SELECT file_path FROM `t$files`")
	l.must(os.Rename(file, file+".aside"))
	l.appendLines("events.jsonl", `{"id":1,"n":2}`)
	l.fails(1, []string{"run", job}, filepath.Base(file)+" is missing")
	l.must(os.Rename(file+".aside", file))
	l.merger("run", job)
	l.expect("SELECT n FROM t", "3")
}
