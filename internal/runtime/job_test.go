package runtime_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"merger/checkpoint"
	"merger/internal/command/sqltest"
)

func TestScenariosInVirtualTime(t *testing.T) {
	scenarios := []func(*world){
		testAnIdleTableCommitsItsPositionsEveryFiveMinutes,
		testShortRunsMoveIdleTablesOnlyOverOldOrManyRecords,
		testANewRunFencesAnOlderRunLongBeforeItsFirstCheckpoint,
		testALateClaimDropsTheEventsThatAnOlderRunHasCommitted,
		testARunThatStartedEarlierCannotClaimLater,
		testANewFieldRebindsOnlyTheTablesOfItsSource,
		testAnAlteredTableReadsItsBufferedRecordsAgain,
		testOtherTablesCommitIfAnAlteredTableCannotGoOn,
	}
	sqltest.InBubble(t, func(t *testing.T) {
		for _, scenario := range scenarios {
			scenario(newWorld(t))
		}
	})
}

// routedJob sums the records of the topic events into the tables a, b and c, each by its kind.
func routedJob(interval string) string {
	return "SET 'execution.checkpointing.interval' = '" + interval + "';" +
		kafkaSource("events", "") + sumOfKind("a", "events") + sumOfKind("b", "events") + sumOfKind("c", "events")
}

func kafkaSource(name, options string) string {
	return fmt.Sprintf("CREATE TABLE %s (id INT, kind STRING, n INT) WITH ('connector' = 'kafka', 'topic' = '%[1]s', "+
		"'properties.bootstrap.servers' = '127.0.0.1:1', 'scan.startup.mode' = 'earliest-offset', "+
		"'format' = 'json'%s);", name, options)
}

func sumOfKind(table, source string) string {
	return fmt.Sprintf("CREATE TABLE %s (id INT, n INT, PRIMARY KEY (id) NOT ENFORCED) WITH ("+
		"'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');"+
		"INSERT INTO %[1]s SELECT id, n FROM %s WHERE kind = '%[1]s';", table, source)
}

func (w *world) send(kind string, n int) {
	w.topics["events"].send(fmt.Sprintf(`{"id":1,"kind":%q,"n":%d}`, kind, n))
}

// expectCommits checks how many snapshots the tables a, b and c get during an action. A positive number stands for at
// least that many, since a table that is written may also be claimed and compacted.
func (w *world) expectCommits(want [3]int, action func()) {
	w.Helper()
	before := w.snapshots()
	action()
	for i, after := range w.snapshots() {
		got := after - before[i]
		if got < want[i] || (want[i] == 0 && got > 0) {
			w.Errorf("the table %c has got %d snapshots, want %d", 'a'+i, got, want[i])
		}
	}
}

func testAnIdleTableCommitsItsPositionsEveryFiveMinutes(w *world) {
	r := w.start(routedJob("10 s"), false)
	feedA := func(minutes int) {
		for range minutes {
			w.send("a", 1)
			w.pass(time.Minute)
		}
	}
	w.expectCommits([3]int{4, 0, 0}, func() { feedA(4) })
	if announced := w.topics["events"].announced; announced != 4 {
		w.Errorf("the idle tables hold the consumer group back at the offset %d", announced)
	}
	feedA(5)
	if counts := w.snapshots(); counts[1] != 2 || counts[2] != 2 {
		w.Errorf("after nine minutes the tables have %v snapshots, want a claim and one more in b and c", counts)
	}

	// Once the positions are stored, a table without new records has nothing to commit.
	w.pass(10 * time.Minute)
	w.expectCommits([3]int{}, func() { w.pass(20 * time.Minute) })
	w.must(r.stop())
	w.finish(routedJob("10 s"))
	if readsFrom := w.topics["events"].readsFrom; !slices.Equal(readsFrom, []int64{0, 9}) {
		w.Errorf("the runs have read from the offsets %v", readsFrom)
	}
	w.expectSums(9, 0, 0)
}

func testShortRunsMoveIdleTablesOnlyOverOldOrManyRecords(w *world) {
	catchUp := func() { w.finish(routedJob("10 s")) }
	catchUp()
	w.pass(time.Hour)
	w.send("b", 1)
	w.expectCommits([3]int{0, 1, 0}, catchUp)

	w.pass(time.Hour)
	w.expectCommits([3]int{1, 0, 1}, func() {
		w.send("a", 2)
		catchUp()
	})

	for range 10_000 {
		w.send("c", 1)
	}
	w.expectCommits([3]int{1, 1, 1}, catchUp)
	w.expectSums(2, 1, 10_000)
}

func testANewRunFencesAnOlderRunLongBeforeItsFirstCheckpoint(w *world) {
	older := w.start(routedJob("1 s"), false)
	w.pass(time.Second)
	newer := w.start(routedJob("1 h"), false)
	w.pass(10 * time.Second)
	select {
	case <-older.ended:
	default:
		w.Fatal("the older run is still running")
	}
	if !errors.Is(older.err, checkpoint.ErrFenced) {
		w.Errorf("the older run has ended with %v", older.err)
	}
	if counts := w.snapshots(); counts[0]+counts[1]+counts[2] != 4 {
		w.Errorf("the tables have %v snapshots, want three first claims and one more", counts)
	}
	w.must(newer.stop())
}

func testALateClaimDropsTheEventsThatAnOlderRunHasCommitted(w *world) {
	older := w.start(routedJob("1 s"), false)
	w.pass(time.Second)
	newer := w.start(routedJob("1 h"), false)
	// Both runs read these records. The older run commits them before the newer run claims any table.
	w.send("a", 1)
	w.send("b", 2)
	w.pass(2 * time.Second)
	w.expectSums(1, 2, 0)

	w.pass(10 * time.Second)
	w.send("b", 4)
	w.send("c", 8)
	w.pass(time.Second)
	w.must(newer.stop())
	if err := older.stop(); !errors.Is(err, checkpoint.ErrFenced) {
		w.Errorf("the older run has ended with %v", err)
	}
	w.expectSums(1, 6, 8)
}

func testARunThatStartedEarlierCannotClaimLater(w *world) {
	w.finish(routedJob("1 s"))
	w.pass(time.Second)
	older := w.start(routedJob("1 h"), false)
	w.pass(time.Second)
	newer := w.start(routedJob("1 s"), false)
	w.send("b", 1)
	w.pass(time.Minute)
	if err := older.stop(); !errors.Is(err, checkpoint.ErrFenced) {
		w.Errorf("the older run has ended with %v", err)
	}
	w.send("b", 2)
	w.pass(time.Minute)
	w.must(newer.stop())
	w.expectSums(0, 3, 0)
}

func testANewFieldRebindsOnlyTheTablesOfItsSource(w *world) {
	job := "SET 'execution.checkpointing.interval' = '1 h';" +
		kafkaSource("events", "") + kafkaSource("others", ", 'merger.schema-evolution' = 'true'") +
		sumOfKind("a", "events") + sumOfKind("b", "events") + sumOfKind("c", "others")
	r := w.start(job, false)
	w.send("a", 1)
	w.send("b", 2)
	w.topics["others"].send(`{"id":1,"kind":"c","n":4}`)
	w.pass(time.Second)

	w.expectCommits([3]int{0, 0, 1}, func() {
		w.topics["others"].send(`{"id":1,"kind":"c","n":8,"color":"red"}`)
		w.pass(time.Second)
	})
	// The tables a and b have kept their events, so their topic is not read again.
	if readsFrom := w.topics["events"].readsFrom; !slices.Equal(readsFrom, []int64{0, 2}) {
		w.Errorf("the topic has been read from the offsets %v", readsFrom)
	}
	w.send("a", 16)
	w.pass(time.Second)
	w.must(r.stop())
	w.expectSums(17, 2, 12)
	if color := w.finish("SELECT color FROM c"); color != "red" {
		w.Errorf("the new column holds %q", color)
	}
}

func testAnAlteredTableReadsItsBufferedRecordsAgain(w *world) {
	r := w.start(routedJob("1 min"), false)
	w.send("a", 1)
	w.send("b", 2)
	w.pass(time.Second)
	w.finish("ALTER TABLE b ADD note STRING FIRST")
	w.pass(time.Minute)
	w.send("a", 4)
	w.send("b", 8)
	w.pass(time.Second)
	w.must(r.stop())
	w.expectSums(5, 10, 0)
	if readsFrom := w.topics["events"].readsFrom; !slices.Equal(readsFrom, []int64{0, 0}) {
		w.Errorf("the topic has been read from the offsets %v", readsFrom)
	}
}

func testOtherTablesCommitIfAnAlteredTableCannotGoOn(w *world) {
	r := w.start(routedJob("1 min"), false)
	w.send("a", 1)
	w.pass(time.Second)
	w.finish("ALTER TABLE b ADD other INT; ALTER TABLE b DROP n")
	w.pass(time.Minute)
	if err := r.stop(); err == nil {
		w.Error("the job has gone on without the column that it fills")
	}
	if sum := w.finish("SELECT n FROM a"); sum != "1" {
		w.Errorf("the table a has %s", sum)
	}
}
