package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// routedTables are the tables of routedJob. Each takes the records whose kind is its name.
var routedTables = []string{"a", "b", "c"}

// routedFiles is the source of a routedJob that reads the folder input.
const routedFiles = "CREATE TABLE events (id INT, kind STRING, n INT) " +
	"WITH ('connector' = 'filesystem', 'path' = 'input', 'format' = 'json');\n"

func routedJob(source, interval string) string {
	job := "SET 'execution.checkpointing.interval' = '" + interval + "';\n" + source
	for _, table := range routedTables {
		job += sumTable(table) + fmt.Sprintf("INSERT INTO %s SELECT id, n FROM events WHERE kind = '%[1]s';\n", table)
	}
	return job
}

func routedLine(kind string, n int) string { return fmt.Sprintf(`{"id":1,"kind":%q,"n":%d}`, kind, n) }

func newRoutedLake(t *testing.T) *kafkaLake {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return newKafkaLake(t, cluster.ListenAddrs()[0], "routed")
}

func (k *kafkaLake) writeRoutedJob(name, interval, options string) string {
	return k.write(name, routedJob(k.source("id INT, kind STRING, n INT", "'format' = 'json', "+options), interval))
}

func (k *kafkaLake) sendRouted(kind string, n int) {
	k.send(&kgo.Record{Value: []byte(routedLine(kind, n))})
}

// routedSums returns the sum in each of the routedTables.
func (l *lake) routedSums() string {
	var sums []string
	for _, table := range routedTables {
		sums = append(sums, l.csv("SELECT COALESCE(SUM(n), 0) FROM "+table))
	}
	return strings.Join(sums, " ")
}

func (l *lake) expectRoutedSums(want string) {
	l.Helper()
	if got := l.routedSums(); got != want {
		l.Errorf("the tables have the sums %s, want %s", got, want)
	}
}

// routedTablesWrittenBy returns the tables whose files an action changes.
func (l *lake) routedTablesWrittenBy(action func()) (written []string) {
	before := map[string][]string{}
	for _, table := range routedTables {
		before[table] = filesIn(tableFolder(l.warehouse, table))
	}
	action()
	for _, table := range routedTables {
		if !slices.Equal(before[table], filesIn(tableFolder(l.warehouse, table))) {
			written = append(written, table)
		}
	}
	return written
}

func (l *lake) expectRunWritesOnly(table, job string) {
	l.Helper()
	written := l.routedTablesWrittenBy(func() { l.merger("run", job, "--until-caught-up") })
	if !slices.Equal(written, []string{table}) {
		l.Errorf("the run has written the tables %v, want only %s", written, table)
	}
}

func TestARestartLeavesIdleTablesAlone(t *testing.T) {
	t.Parallel()
	k := newRoutedLake(t)
	job := k.writeRoutedJob("job.sql", "1 h", earliest+", 'properties.group.id' = 'dashboard'")
	k.sendRouted("a", 1)
	k.sendRouted("b", 2)
	k.merger("run", job, "--until-caught-up")

	k.sendRouted("b", 4)
	k.expectRunWritesOnly("b", job)
	k.expectRoutedSums("1 6 0")
	k.expectGroupOffsets("dashboard", "3 0")
	k.merger("verify", job)

	// The table c has stored no progress yet, and so reads all records again. The others must not take them twice.
	k.sendRouted("c", 8)
	k.expectRunWritesOnly("c", job)
	k.expectRoutedSums("1 6 8")
	k.merger("verify", job)
}

func TestANewFileLeavesIdleTablesAlone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", routedJob(routedFiles, "1 h"))
	l.write("input/1.jsonl", routedLine("a", 1)+"\n"+routedLine("b", 2)+"\n")
	l.merger("run", job)

	l.write("input/2.jsonl", routedLine("b", 4)+"\n")
	l.expectRunWritesOnly("b", job)
	l.write("input/2.jsonl", routedLine("b", 4)+"\n"+routedLine("a", 8)+"\n")
	l.expectRunWritesOnly("a", job)
	l.expectRoutedSums("9 6 0")
	l.merger("verify", job)
}

func TestARotatedFileIsReadFirstAlthoughAnIdleTableHasStoredNothingOfIt(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", strings.ReplaceAll(routedJob(routedFiles, "1 h"), "'sum'", "'last_value'"))
	firstLines := routedLine("a", 1) + "\n" + routedLine("a", 2) + "\n"
	l.write("input/app.jsonl", firstLines)
	l.merger("run", job)

	l.write("input/app.jsonl.1", firstLines+routedLine("a", 3)+"\n"+routedLine("b", 3)+"\n")
	l.write("input/app.jsonl", routedLine("a", 4)+"\n"+routedLine("b", 4)+"\n")
	l.merger("run", job)
	l.expectRoutedSums("4 4 0")
}

func TestAnIdleTableRecordsAStartAtTheLatestOffset(t *testing.T) {
	t.Parallel()
	k := newRoutedLake(t)
	job := k.writeRoutedJob("job.sql", "1 h", "'scan.startup.mode' = 'latest-offset'")
	k.sendRouted("c", 1)
	k.merger("run", job, "--until-caught-up")
	k.sendRouted("c", 2)
	k.merger("run", job, "--until-caught-up")
	k.expectRoutedSums("0 0 2")
}

func TestAnIdleRunFencesAnOlderRunWithOneClaim(t *testing.T) {
	t.Parallel()
	k := newRoutedLake(t)
	job := k.writeRoutedJob("job.sql", "50 ms", earliest)
	k.sendRouted("a", 1)
	older := k.start("run", job)
	k.eventually("the first sum", func() bool { return k.routedSums() == "1 0 0" })

	k.state += "-2"
	written := k.routedTablesWrittenBy(func() {
		newer := k.start("run", job)
		k.failed(older.wait(), 1, "a newer run has taken over")
		k.must(newer.signal(syscall.SIGTERM))
	})
	if len(written) != 1 {
		t.Errorf("the newer run has claimed the tables %v, want one", written)
	}
}

// The newer run reads a record, and the older run commits that record before the newer run has claimed the table.
func TestALateClaimGoesOnFromWhatAnOlderRunHasCommitted(t *testing.T) {
	t.Parallel()
	k := newRoutedLake(t)
	k.sendRouted("a", 1)
	older := k.start("run", k.writeRoutedJob("older.sql", "50 ms", earliest))
	k.eventually("the first sum", func() bool { return k.routedSums() == "1 0 0" })
	k.must(older.Process.Signal(syscall.SIGSTOP))

	k.state += "-2"
	newer := k.start("run", k.writeRoutedJob("newer.sql", "1 h", earliest))
	k.eventually("all tables to start", func() bool { return newer.starts() == len(routedTables) })
	k.must(newer.Process.Signal(syscall.SIGSTOP))
	k.sendRouted("b", 2)
	k.must(older.Process.Signal(syscall.SIGCONT))
	k.eventually("the older run to commit or to be fenced", func() bool {
		return k.routedSums() == "1 2 0" || strings.Contains(older.log(), "a newer run has taken over")
	})

	k.must(newer.Process.Signal(syscall.SIGCONT))
	k.failed(older.wait(), 1, "a newer run has taken over")
	k.must(newer.signal(syscall.SIGTERM))
	k.sendRouted("b", 4)
	k.merger("run", "newer.sql", "--until-caught-up")
	k.expectRoutedSums("1 6 0")
}

func TestAnAlterAttachesOnlyItsTableAgain(t *testing.T) {
	t.Parallel()
	k := newRoutedLake(t)
	r := k.start("run", k.writeRoutedJob("job.sql", "50 ms", earliest))
	for round := range 3 {
		for _, table := range routedTables {
			k.sendRouted(table, 1<<round)
		}
		k.sql(fmt.Sprintf("ALTER TABLE b ADD note%d STRING FIRST", round))
		k.eventually("b to start again", func() bool { return r.starts() >= len(routedTables)+round+1 })
	}
	k.eventually("the sums", func() bool { return k.routedSums() == "7 7 7" })
	k.must(r.signal(syscall.SIGTERM))
	if got, want := r.starts(), len(routedTables)+3; got != want {
		t.Errorf("tables have started %d times, want %d", got, want)
	}
}
