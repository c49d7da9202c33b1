package integration

import (
	"context"
	"fmt"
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
)

func TestOnlyOldOrphanFilesAreRemoved(t *testing.T) {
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
	old := []string{
		l.write(table+"bucket-0/data-1.parquet", ""),
		l.write(table+"manifest/manifest-list-1", ""),
		l.write(table+"snapshot/.snapshot-9.x.tmp", ""),
	}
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
	l.expect(deadLettersQuery, "")
	// A rollback can be undone by another rollback.
	l.sql("CALL sys.rollback_to('default.t', 8)")
	l.expect(rows, "0,-3 2,2 7,7")
	l.expect(deadLettersQuery, "9,decode")

	l.sql("CALL sys.rollback_to('default.t', 4); CALL sys.expire_snapshots('default.t', 1)")
	l.merger("run", l.fileJob("", deadLetter, "ABS(n)"))
	l.expect(rows, "0,7 1,2 2,2 7,7")
	l.expect(deadLettersQuery, "9,decode")
	l.failsSQL(1, "CALL sys.rollback_to('default.t', 4)", "has no snapshot 4")
	l.failsSQL(1, "CALL sys.rollback_to('default.t', 'yesterday')", "has no tag yesterday")
}

// Paimon rolls a table back by deleting its newer snapshots, and later commits then use those ids again. The job must
// notice that its local state belongs to a deleted snapshot, although a snapshot with the same id exists.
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

// Statements that take far longer than a job's checkpoints must still commit, although the job keeps writing the same
// buckets.
func testStatementsBesideAJob(k *kafkaLake) {
	const rows = 100_000
	k.addOnes(rows)
	k.merger("run", k.fileJob("", "", "0"))
	r := k.start("run", k.replaceInFile(k.job("t", earliest), "50 ms", "5 ms"))
	var sent atomic.Int64
	ctx, stop := context.WithCancel(k.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ctx.Err() == nil {
			k.client.Produce(k.Context(), amounts(0, 1)[0], func(_ *kgo.Record, err error) {
				if err == nil {
					sent.Add(1)
				}
			})
			time.Sleep(time.Millisecond)
		}
	})
	defer sending.Wait()
	defer stop()
	k.awaitCommits(r, 4)
	k.sql("UPDATE t SET n = n + 1; DELETE FROM t WHERE id >= 90000; INSERT INTO t VALUES (1, 1000); " +
		"CALL sys.compact('default.t')")
	stop()
	sending.Wait()
	k.must(k.client.Flush(k.Context()))
	want := fmt.Sprint(90_000, ",", 90_000+1000+sent.Load())
	k.eventually(want, func() bool { return k.csv("SELECT COUNT(*), SUM(n) FROM t") == want })
	k.must(r.signal(syscall.SIGTERM))
}

// A job is frozen while it has uncommitted events. Meanwhile, a newer run commits and the old snapshots expire, so the
// file name of the frozen job's next snapshot is free again. When the frozen job wakes up, it must not commit.
func testFrozenPastExpiry(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	zombie := k.start("run", k.replaceInFile(k.job("t", earliest), "50 ms", "1 h"), "--log-level=debug")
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
