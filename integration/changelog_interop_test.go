//go:build interop

package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// Flink runs the manual's streaming query on a table's changelog. Meanwhile, merger's job is killed ten times, the
// table is truncated, rolled back and edited, and every snapshot expires as soon as Flink has read it. The streaming
// result must end up equal to that of a batch query.
func TestSlowFlinkFollowsTheChangelog(t *testing.T) {
	t.Parallel()
	cluster := startFakeKafka(t)
	k := newKafkaLake(t, cluster.ListenAddrs()[0], "orders")
	random := rand.New(rand.NewPCG(7, 1))
	ts := 0
	job := k.write("job.sql", `SET 'execution.checkpointing.interval' = '40 ms';
		CREATE TABLE wide (id INT, status STRING, ts INT, paid BIGINT, pay_ts INT, op STRING,
			PRIMARY KEY (id) NOT ENFORCED)
			WITH ('bucket' = '3', 'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'status',
			'fields.pay_ts.sequence-group' = 'paid', 'fields.paid.aggregate-function' = 'sum',
			'merger.row-owner' = 'ts', 'rowkind.field' = 'op', 'changelog-producer' = 'input');`+
		k.source("id INT, status STRING, ts INT, paid BIGINT, pay_ts INT, op STRING", "'format' = 'json', "+earliest)+
		"INSERT INTO wide SELECT * FROM events")
	send := func() {
		var records []*kgo.Record
		for range 300 {
			ts++
			status := random.IntN(5)
			lateness := random.IntN(50)
			kind := words("+I +U +U -D")[random.IntN(4)]
			text := fmt.Sprintf(`"status":"s%d","ts":%d,"op":"%s"`, status, ts-lateness, kind)
			if random.IntN(2) == 0 {
				text = fmt.Sprintf(`"paid":%d,"pay_ts":%d,"op":"+I"`, random.IntN(1000), ts)
			}
			records = append(records,
				&kgo.Record{Partition: int32(ts % 2), Value: fmt.Appendf(nil, `{"id":%d,%s}`, random.IntN(400), text)})
		}
		k.send(records...)
	}
	send()
	k.merger("run", job, "--until-caught-up")
	printed := k.streamOnFlink(k.snippets("docs/how-to/follow-changes.md", "sql stream")[0])
	k.eventually("Flink's consumer", func() bool {
		return k.csv("SELECT consumer_id FROM `wide$consumers`") == "report"
	})
	k.sql("ALTER TABLE wide SET ('snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '1', " +
		"'num-sorted-run.compaction-trigger' = '2')")
	for kill := range 10 {
		r := k.start("run", job)
		// Wait for a commit. On a busy machine, every kill could otherwise come first, and Flink would have little to
		// read.
		send()
		k.awaitCommits(r, 1)
		for range 3 {
			send()
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		}
		k.kill(r)
		switch kill {
		case 1:
			k.sql("CALL sys.create_tag('default.wide', 'early')")
		case 2:
			k.sql("TRUNCATE TABLE wide")
		case 3:
			k.must(os.RemoveAll(k.state))
		case 4:
			k.sql("CALL sys.rollback_to('default.wide', 'early')")
		case 6:
			k.sql("UPDATE wide SET status = 'edited' WHERE id < 30; DELETE FROM wide WHERE id > 380")
		}
	}
	k.merger("run", job, "--until-caught-up")
	want := lines(k.flink(k.warehouse, k.write("batch.sql",
		batchSQL+"SELECT status, COUNT(*) AS orders, SUM(paid) AS paid FROM wide GROUP BY status")))
	slices.Sort(want)
	latest := k.csv("SELECT MAX(snapshot_id) + 1 FROM `wide$snapshots`")
	k.eventually("Flink to read to the end", func() bool {
		return k.csv("SELECT next_snapshot_id FROM `wide$consumers`") == latest
	})
	k.eventually(fmt.Sprint("the streaming result to be ", want), func() bool {
		return slices.Equal(applyChangelog(printed()), want)
	})
	t.Logf("%d changes of %d groups", len(printed()), len(want))
	if len(want) < 5 || len(printed()) < 1000 {
		t.Error("there were too few changes for a meaningful comparison")
	}
}

// streamOnFlink starts a script that runs until the test ends. It returns a function that gives all lines printed so
// far.
func (l *lake) streamOnFlink(script string) func() []string {
	out, err := os.Create(filepath.Join(l.dir, "stream.out"))
	l.must(err)
	defer out.Close()
	command := peer.Command(l.Context(), "flink", l.write("stream.sql", script))
	command.Stdout = out
	command.Stderr = os.Stderr
	l.must(command.Start())
	l.Cleanup(func() { _ = command.Wait() })
	return func() []string {
		text, _ := os.ReadFile(out.Name())
		return lines(string(text))
	}
}

// applyChangelog returns the sorted rows that remain after changes such as "+I row" and "-U row". If a row's net count
// is neither 0 nor 1, the row is returned with that count in front.
func applyChangelog(changes []string) (rows []string) {
	counts := map[string]int{}
	for _, change := range changes {
		kind, row, _ := strings.Cut(change, " ")
		switch kind[0] {
		case '+':
			counts[row]++
		case '-':
			counts[row]--
		}
	}
	for _, row := range slices.Sorted(maps.Keys(counts)) {
		if counts[row] == 1 {
			rows = append(rows, row)
		} else if counts[row] != 0 {
			rows = append(rows, fmt.Sprint(counts[row], "×", row))
		}
	}
	return rows
}
