package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// addOnes appends a 1 for each of some keys.
func (l *lake) addOnes(keys int) {
	records := make([]string, keys)
	for i := range records {
		records[i] = fmt.Sprintf(`{"id":%d,"n":1}`, i)
	}
	l.appendLines("events.jsonl", records...)
}

// TestDamagedState harms each file of the state directory in turn, in each way.
func TestDamagedState(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	random := rand.New(rand.NewPCG(1, 1))
	job := l.fileJob("", "", "n")
	rounds := 0
	round := func() {
		l.addOnes(2000)
		if _, err := peer.Output(l.command("run", job)); err != nil {
			l.failed(err, 1, "state", "start again")
			if strings.Contains(err.Error(), "detail carrier") {
				t.Errorf("the error shows Pebble's internals: %v", err)
			}
			l.merger("run", job)
		}
		rounds++
	}
	round()
	for _, kind := range words(".sst MANIFEST OPTIONS marker label") {
		for _, harm := range []func([]byte) []byte{
			func(data []byte) []byte { return data[:len(data)/2] },
			func(data []byte) []byte { return nil },
			func(data []byte) []byte {
				data = append(data, 0)
				data[random.IntN(len(data))] ^= 0x55
				return data[:max(1, len(data)-1)]
			},
		} {
			harmed := 0
			for _, file := range filesIn(l.state) {
				if data, err := os.ReadFile(file); strings.Contains(filepath.Base(file), kind) {
					l.must(errors.Join(err, os.Remove(file)))
					if harm(slices.Clone(data)) != nil {
						l.must(os.WriteFile(file, harm(data), 0o600))
					}
					harmed++
				}
			}
			if harmed == 0 {
				t.Fatalf("the state directory has no %s", kind)
			}
			round()
		}
	}
	l.expect("SELECT COUNT(*), MIN(n), MAX(n) FROM t", fmt.Sprintf("2000,%d,%[1]d", rounds))
}

// TestFullDisk stands a limit on the size of files in for it, so that each kind of file meets the limit in turn.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	stops := 0
	for blocks := 1; blocks <= 4096; blocks *= 2 {
		l.addOnes(30_000)
		command := l.command("run", job)
		command.Path = "/bin/sh"
		command.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -f %d; exec "$@"`, blocks), "sh"}, command.Args...)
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

func TestOrphansGoByAge(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", deadLetter, "n")
	for range 3 {
		l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{`)
		l.merger("run", job)
	}
	l.sql("CALL sys.compact('default.t')")
	const table = "warehouse/default.db/t/"
	kept := append(filesIn(l.warehouse), l.write(table+"README", "mine"))
	old := []string{l.write(table+"bucket-0/data-1.parquet", ""), l.write(table+"manifest/manifest-list-1", ""), l.write(table+"snapshot/.snapshot-9.x.tmp", "")}
	for _, file := range slices.Concat(kept, old) {
		l.must(os.Chtimes(file, time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	young := l.write(table+"index/index-1", "")
	l.expect("CALL sys.remove_orphan_files(`table` => 'default.t', dry_run => true)", strings.Join(old, " "))
	check := func(kept, gone []string) {
		t.Helper()
		left := filesIn(l.warehouse)
		for _, file := range slices.Concat(kept, gone) {
			if slices.Contains(left, file) == slices.Contains(gone, file) {
				t.Errorf("%s should be gone: %v", file, slices.Contains(gone, file))
			}
		}
	}
	l.merger("run", job)
	check(append(kept, young), old)
	l.sql("CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')")
	check(kept, []string{young})
	l.expect("SELECT n FROM t VERSION AS OF 2 UNION ALL SELECT n FROM t", "1 3")
}

func TestRollback(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", deadLetter, "n")
	for range 2 {
		l.addOnes(3)
		l.merger("run", job)
	}
	l.appendLines("events.jsonl", `{"id":7,"n":7}`, `{"id":0,"n":-5}`, `{`)
	l.merger("run", job)
	l.sql("DELETE FROM t WHERE id = 1; CALL sys.compact('default.t')")
	const rows = "SELECT * FROM t ORDER BY id"
	l.expect(rows, "0,-3 2,2 7,7")

	l.sql("CALL sys.rollback_to('default.t', 4)")
	l.expect(rows, "0,2 1,2 2,2")
	l.expect(lettersSQL, "")
	// A rollback can itself be taken back.
	l.sql("CALL sys.rollback_to('default.t', 8)")
	l.expect(rows, "0,-3 2,2 7,7")
	l.expect(lettersSQL, "9,decode")

	l.sql("CALL sys.rollback_to('default.t', 4); CALL sys.expire_snapshots('default.t', 1)")
	l.merger("run", l.fileJob("", deadLetter, "ABS(n)"))
	l.expect(rows, "0,7 1,2 2,2 7,7")
	l.expect(lettersSQL, "9,decode")
	l.fails(1, []string{"sql", "CALL sys.rollback_to('default.t', 4)"}, "has no snapshot 4")
	l.fails(1, []string{"sql", "CALL sys.rollback_to('default.t', 'yesterday')"}, "has no tag yesterday")
}

// TestRollbackByDeletion does what Paimon's does. The state directory then has a snapshot's id from another history.
func TestRollbackByDeletion(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	for range 2 {
		l.addOnes(1)
		l.merger("run", job)
	}
	l.write("warehouse/default.db/t/snapshot/LATEST", "2")
	for _, id := range words("3 4") {
		l.must(os.Remove(filepath.Join(l.warehouse, "default.db/t/snapshot/snapshot-"+id)))
	}
	l.sql("INSERT INTO t VALUES (0, 10); INSERT INTO t VALUES (5, 0)")
	l.merger("run", job)
	l.expect("SELECT n FROM t WHERE id = 0", "12")
}

func testRollbackStopsAJob(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	r := k.start("run", k.job("t", earliest))
	k.awaitSum("1")
	k.send(amounts(1, 2)...)
	k.awaitSum("3")
	k.sql("CALL sys.rollback_to('default.t', 2)")
	k.failed(r.wait(), 1, "rolled back")
	k.expect("SELECT n FROM t", "1")
	k.catchUp("t", earliest, "3")
}

// testStatementsBesideAJob has statements that take far longer than the job's checkpoints, in the buckets that it writes.
func testStatementsBesideAJob(k *kafkaLake) {
	const rows = 100_000
	k.addOnes(rows)
	k.merger("run", k.fileJob("", "", "0"))
	text, err := os.ReadFile(k.job("t", earliest))
	k.must(err)
	r := k.start("run", k.write("t.sql", strings.Replace(string(text), "50 ms", "5 ms", 1)))
	var sent atomic.Int64
	ctx, stop := context.WithCancel(k.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			k.client.Produce(k.Context(), amounts(0, 1)[0], func(_ *kgo.Record, err error) {
				if err == nil {
					sent.Add(1)
				}
			})
		}
	})
	defer sending.Wait()
	defer stop()
	k.awaitCommits(r, 4)
	k.sql("UPDATE t SET n = n + 1; DELETE FROM t WHERE id >= 90000; INSERT INTO t VALUES (1, 1000); CALL sys.compact('default.t')")
	stop()
	sending.Wait()
	k.must(k.client.Flush(k.Context()))
	want := fmt.Sprint(90_000, ",", 90_000+1000+sent.Load())
	k.eventually(want, func() bool { return k.csv("SELECT COUNT(*), SUM(n) FROM t") == want })
	k.must(r.signal(syscall.SIGTERM))
}

// testFrozenPastExpiry freezes a job with events in hand, until the name of its next snapshot is free again.
func testFrozenPastExpiry(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	text, err := os.ReadFile(k.job("t", earliest))
	k.must(err)
	zombie := k.start("run", k.write("slow.sql", strings.Replace(string(text), "50 ms", "1 h", 1)), "--log-level=debug")
	k.eventually("events", func() bool { return strings.Contains(zombie.log(), "buffering") })
	k.must(zombie.Process.Signal(syscall.SIGSTOP))
	k.state += "-2"
	k.catchUp("t", earliest, "1")
	k.sql("INSERT INTO t VALUES (1, 2); CALL sys.expire_snapshots('default.t', 1)")
	before := filesIn(k.warehouse)
	k.must(zombie.Process.Signal(syscall.SIGTERM))
	k.failed(zombie.signal(syscall.SIGCONT), 1, "a newer run has taken over")
	if after := filesIn(k.warehouse); !slices.Equal(before, after) {
		k.Errorf("the zombie has changed the files from\n%v to\n%v", before, after)
	}
	k.expect("SELECT n FROM t", "3")
}
