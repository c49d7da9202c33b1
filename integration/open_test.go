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

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
	"merger/integration/internal/scenario"
	"merger/integration/internal/wide4"
)

func TestInteropTheManualsReaders(t *testing.T) {
	t.Parallel()
	const page = "docs/reading.md"
	l := newLake(t)
	commands := l.snippets(page, "sh")
	l.shell("..", commands[0])
	var scripts []string
	for i, text := range l.snippets(page, "python") {
		scripts = append(scripts, "run\t"+l.write(fmt.Sprint(i, ".py"), text))
	}
	for i, answer := range append(l.ask(scripts, "python", peer.Path("peer/read.py")),
		l.ask([]string{strings.TrimSpace(l.snippets(page, "sql spark")[0])}, "spark")[0],
		lines(l.flink(l.warehouse, l.write("flink.sql", l.snippets(page, "sql flink")[0]))), lines(l.shell(l.dir, commands[1]))) {
		if text := strings.Join(answer, "\n"); !strings.Contains(text, "Harbour Books") || !strings.Contains(text, "1270.50") {
			t.Errorf("snippet %d prints %s", i, text)
		}
	}
}

// The manual's streaming query runs on Flink while merger is killed, truncates the table, rolls it back, and expires
// all that the consumer does not hold.
func TestInteropFlinkFollowsTheChangelog(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	k := newKafkaLake(t, cluster.ListenAddrs()[0], "orders")
	random := rand.New(rand.NewPCG(7, 1))
	ts := 0
	job := k.write("job.sql", `SET 'execution.checkpointing.interval' = '40 ms';
		CREATE TABLE wide (id INT, status STRING, ts INT, paid BIGINT, pay_ts INT, op STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
			'bucket' = '3', 'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'status', 'fields.pay_ts.sequence-group' = 'paid',
			'fields.paid.aggregate-function' = 'sum', 'merger.row-owner' = 'ts', 'rowkind.field' = 'op', 'changelog-producer' = 'input');`+
		k.source("id INT, status STRING, ts INT, paid BIGINT, pay_ts INT, op STRING", "'format' = 'json', "+earliest)+"INSERT INTO wide SELECT * FROM events")
	send := func() {
		var records []*kgo.Record
		for range 300 {
			ts++
			text := fmt.Sprintf(`"status":"s%d","ts":%d,"op":"%s"`, random.IntN(5), ts-random.IntN(50), []string{"+I", "+U", "+U", "-D"}[random.IntN(4)])
			if random.IntN(2) == 0 {
				text = fmt.Sprintf(`"paid":%d,"pay_ts":%d,"op":"+I"`, random.IntN(1000), ts)
			}
			records = append(records, &kgo.Record{Partition: int32(ts % 2), Value: fmt.Appendf(nil, `{"id":%d,%s}`, random.IntN(400), text)})
		}
		k.send(records...)
	}
	send()
	k.merger("run", job, "--until-caught-up")
	printed := k.streamOnFlink(k.snippets("docs/reading.md", "sql stream")[0])
	k.eventually("Flink's consumer", func() bool { return k.csv("SELECT consumer_id FROM `wide$consumers`") == "report" })
	k.sql("ALTER TABLE wide SET ('snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '1', 'num-sorted-run.compaction-trigger' = '2')")
	for kill := range 10 {
		r := k.start("run", job)
		// On a busy machine every kill could come before a commit, and leave Flink little to follow.
		send()
		k.awaitCommits(r, 1)
		for range 3 {
			send()
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		}
		k.failed(r.signal(os.Kill), 0, "killed")
		switch kill {
		case 3:
			k.must(os.RemoveAll(k.state))
		case 1:
			k.sql("CALL sys.create_tag('default.wide', 'early')")
		case 2:
			k.sql("TRUNCATE TABLE wide")
		case 4:
			k.sql("CALL sys.rollback_to('default.wide', 'early')")
		case 6:
			k.sql("UPDATE wide SET status = 'edited' WHERE id < 30; DELETE FROM wide WHERE id > 380")
		}
	}
	k.merger("run", job, "--until-caught-up")
	want := lines(k.flink(k.warehouse, k.write("batch.sql", batchSQL+"SELECT status, COUNT(*) AS orders, SUM(paid) AS paid FROM wide GROUP BY status")))
	slices.Sort(want)
	latest := k.csv("SELECT MAX(snapshot_id) + 1 FROM `wide$snapshots`")
	k.eventually("Flink to read to the end", func() bool { return k.csv("SELECT next_snapshot_id FROM `wide$consumers`") == latest })
	k.eventually(fmt.Sprint("the streaming result to be ", want), func() bool { return slices.Equal(materialised(printed()), want) })
	t.Logf("%d changes of %d groups", len(printed()), len(want))
	if len(want) < 5 || len(printed()) < 1000 {
		t.Error("too little has changed to mean much")
	}
}

// streamOnFlink starts a script that does not end, and returns what gives the lines that it has printed.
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

// materialised applies a changelog. A row that is there other than once shows with its count.
func materialised(changes []string) (rows []string) {
	counts := map[string]int{}
	for _, change := range changes {
		kind, row, _ := strings.Cut(change, " ")
		counts[row] += map[byte]int{'+': 1, '-': -1}[kind[0]]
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

// testMigration follows the guide: a third of wide4 on Flink, a third on merger, and the rest on Flink again.
func testMigration(l *lake, brokers string) {
	const page, third = "docs/migration.md", 20_000
	topics, err := wide4.OpenTopics(l.Context(), brokers, "migration", wide4.NewStream(wide4.Shape{}, 3*third))
	l.must(err)
	defer topics.Close()
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, "migration")...)
	script := wide4.Shape{}.Script()
	old := filepath.Join(l.dir, "old")
	expect := func(what, got string) {
		if got != topics.Totals() {
			l.Fatalf("%s, the table has %s, want %s", what, got, topics.Totals())
		}
	}
	l.must(topics.Fill(l.Context(), third))
	flink, err := peer.Start(peer.Command(l.Context(), "flink", l.write("flink.sql", wide4.Shape{Endless: true}.Script()), "-D", "execution.checkpointing.interval=2s"),
		append(l.env, "WAREHOUSE="+old, "PEER_SAVEPOINTS=file://"+l.dir)...)
	l.must(err)
	l.eventually("Flink to read its third", func() bool {
		offsets, err := topics.Committed(l.Context())
		read := int64(0)
		for _, offset := range offsets {
			read += offset
		}
		return err == nil && read == third
	})
	flink.Close()
	if !flink.ProcessState.Success() {
		l.Fatal("Flink has not stopped with a savepoint")
	}
	before := digest(l, old)

	l.must(topics.Fill(l.Context(), third))
	l.write("job.sql", script)
	commands := l.snippets(page, "sh")
	if report := l.shell(l.dir, commands[0]); !strings.Contains(report, "cannot know") || !maps.Equal(digest(l, old), before) {
		l.Errorf("the original has changed, or the report is silent: %s", report)
	}
	expect("after merger's third", strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals)))

	options, _, _ := strings.Cut(l.snippets(page, "sql options")[0], "partition:0")
	for _, line := range lines(l.shell(l.dir, commands[1])) {
		script = strings.Replace(script, earliest, options+parse(line).(map[string]any)["specific_offsets"].(string)+"'", 1)
	}
	l.must(topics.Fill(l.Context(), third))
	l.flink(l.warehouse, l.write("flink.sql", script), "-D", "execution.checkpointing.interval=2s")
	expect("after Flink's last third", l.ask([]string{"totals\t" + tableFolder(l.warehouse, "wide")}, "paimon")[0][0])
	totals, err := os.ReadFile(wide4.Totals)
	l.must(err)
	query := string(totals[strings.Index(string(totals), "SELECT"):])
	expect("after Flink's compaction", strings.TrimSpace(l.flink(l.warehouse, l.write("flink.sql", batchSQL+
		"SET 'table.dml-sync' = 'true'; CALL sys.compact('default.wide'); CALL sys.expire_snapshots('default.wide', 1, 1);"+query))))
	if levels := l.csv("SELECT MIN(level), COUNT(*) FROM `wide$files`"); levels != "63,2" {
		l.Errorf("Flink's compaction has left the lowest level and the count of files at %s", levels)
	}
}

// layouts are ways in which Paimon can have left a table.
var layouts = []string{
	"'write-only' = 'true'", "'write-only' = 'true', 'bucket' = '-1', 'dynamic-bucket.target-row-num' = '2'", "'num-sorted-run.compaction-trigger' = '2'",
	"'deletion-vectors.enabled' = 'true'", "'deletion-vectors.enabled' = 'true', 'deletion-vectors.bitmap64' = 'true', 'bucket' = '-1'", "'changelog-producer' = 'lookup'",
}

// Flink writes random tables in several commits, out of order. Each must be adopted with the rows that Paimon reads.
func TestInteropAdoptedTablesHavePaimonsRows(t *testing.T) {
	t.Parallel()
	const commits = 3
	l := newLake(t)
	theirs := filepath.Join(l.dir, "flink")
	script := batchSQL
	var scenarios []*scenario.Scenario
	var inserts [commits][]string
	var queries, scans []string
	for seed := *firstJob; seed < *firstJob+*adoptions; seed++ {
		s := scenario.New(uint64(seed), scenario.Sound)
		name := fmt.Sprint("t", seed)
		layout := layouts[seed%len(layouts)]
		if s.Engine == scenario.FirstRow {
			layout = layouts[2]
		}
		create := strings.TrimSuffix(s.Create(name), ");\n")
		if strings.Contains(layout, "'bucket'") {
			create = strings.NewReplacer("'bucket' = '1',", "", "'bucket' = '2',", "").Replace(create)
		}
		if !s.IgnoreDelete && s.Groups != nil && seed%2 == 0 {
			layout += ", 'partial-update.remove-record-on-sequence-group' = '" + s.Groups[0].Sequence[0] + "'"
		}
		script += create + ", " + layout + ");\n"
		var events [commits][]byte
		random := rand.New(rand.NewPCG(uint64(seed), 9))
		for _, e := range s.Events {
			at := random.IntN(commits)
			// Paimon's lookups fail on a partition with a slash.
			events[at] = fmt.Appendln(events[at], strings.ReplaceAll(string(e.JSON()), `"p/`, `"p`))
		}
		for i := range commits {
			script += fmt.Sprintf("CREATE TEMPORARY TABLE %s_%d (%s) WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = 'json');\n",
				name, i, s.ColumnList(), l.write(fmt.Sprint(name, "_", i), string(events[i])))
			inserts[i] = append(inserts[i], fmt.Sprintf("INSERT INTO %s /*+ OPTIONS('write-buffer-size' = '4 mb') */ SELECT * FROM %[1]s_%d;\n", name, i))
		}
		scenarios = append(scenarios, s)
		queries = append(queries, "SELECT * FROM "+name)
		scans = append(scans, "scan\t"+tableFolder(theirs, name))
	}
	for set := range slices.Chunk(slices.Concat(inserts[:]...), min(*adoptions, 12)) {
		script += "EXECUTE STATEMENT SET BEGIN\n" + strings.Join(set, "") + "END;\n"
	}
	l.flink(theirs, l.write("flink.sql", script), "-D", "taskmanager.memory.network.min=256m", "-D", "taskmanager.memory.network.max=256m")
	for i, s := range scenarios {
		name := fmt.Sprint("t", *firstJob+i)
		job := l.write("job.sql", fmt.Sprintf("CREATE TABLE s (%s) WITH ('connector' = 'filesystem', 'path' = '%s_0', 'format' = 'json');"+
			"INSERT INTO %[2]s SELECT * FROM s", s.ColumnList(), name))
		l.merger("adopt", job, "--from", tableFolder(theirs, name), "--offsets", "s=latest")
		l.merger("run", job) // It has nothing left to read.
	}
	ours := l.queries(queries)
	rows := 0
	for i, want := range l.ask(scans, "paimon") {
		rows += len(want)
		if !sameRows(t, queries[i], withSetsSorted(scenarios[i], ours[i]), withSetsSorted(scenarios[i], want)) {
			t.Log(layouts[(*firstJob+i)%len(layouts)], scenarios[i].Create("t"))
		}
	}
	t.Logf("compared %d rows of %d tables", rows, len(scans))
	if rows < len(scans) {
		t.Error("the tables hold too little to mean much")
	}
}
