//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

var tablesMemoryMiB = flag.Int64("tables-memory", 1024, "the value of --memory for the measure tables, in `MiB`")

const (
	// kinds is the number of values of the field kind, and so the number of tables among which the records are routed.
	kinds = 200
	// recordsPerKey is how many records add to one row, on average.
	recordsPerKey = 4
)

// routedTopic is a topic whose records each have one of the kinds.
type routedTopic struct {
	name   string
	client *kgo.Client
	// keys holds the distinct keys of each kind.
	keys [kinds]map[int]bool
	// sums holds the sum of the field n over the records of each kind.
	sums [kinds]int
}

// tables sends the same records to one table and, routed by their kind, to 200 tables. It then restarts the job of 200
// tables with one new record.
func (b *bench) tables() error {
	records := *events / 4
	topic, err := b.fillRoutedTopic(records)
	if err != nil {
		return err
	}
	defer topic.client.Close()

	// The median of a few pairs of runs counts, since the CPU time of one run varies by a fifth on a shared machine.
	const pairs = 5
	var one, many job
	var ratios []float64
	var peakBytes int64
	for range pairs {
		var oneCPU, manyCPU time.Duration
		var manyPeakBytes int64
		one, oneCPU, _, err = b.runRouted(topic, 1)
		if err != nil {
			return err
		}
		many, manyCPU, manyPeakBytes, err = b.runRouted(topic, kinds)
		if err != nil {
			return err
		}
		ratios = append(ratios, manyCPU.Seconds()/oneCPU.Seconds())
		peakBytes = max(peakBytes, manyPeakBytes)
	}
	if err := b.checkRouted(topic, one, 1); err != nil {
		return err
	}
	b.atMost("200 tables, times the CPU of one", quantile(ratios, 0.5), 3)
	b.atMost("200 tables, share of the memory budget", float64(peakBytes)/float64(*tablesMemoryMiB<<20), 1)

	const busyKind = 17
	before := countSnapshots(many)
	if err := topic.client.ProduceSync(b.ctx, topic.record(busyKind, 1)).FirstErr(); err != nil {
		return err
	}
	if _, _, err := b.catchUp(many, "restart with one new record"); err != nil {
		return err
	}
	added := 0
	idleTablesWritten := 0
	for kind, count := range countSnapshots(many) {
		added += count - before[kind]
		if kind != busyKind && count > before[kind] {
			idleTablesWritten++
		}
	}
	fmt.Printf("the restart has made %d snapshots\n", added)
	b.atMost("idle tables that the restart has committed to", float64(idleTablesWritten), 0)
	return b.checkRouted(topic, many, kinds)
}

func (b *bench) fillRoutedTopic(records int) (_ *routedTopic, err error) {
	const partitions = 4
	topic := &routedTopic{name: fmt.Sprint("routed-", time.Now().UnixMilli())}
	for kind := range topic.keys {
		topic.keys[kind] = map[int]bool{}
	}
	topic.client, err = kgo.NewClient(kgo.SeedBrokers(b.broker.Address), kgo.DefaultProduceTopic(topic.name),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			topic.client.Close()
		}
	}()
	if _, err := kadm.NewClient(topic.client).CreateTopic(b.ctx, partitions, 1, nil, topic.name); err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	produced := kgo.AbortingFirstErrPromise(topic.client)
	for range records {
		key := random.IntN(max(kinds, records/recordsPerKey))
		topic.client.Produce(b.ctx, topic.record(key, random.IntN(100)), produced.Promise())
	}
	return topic, produced.Err()
}

// record returns a record that adds n to the row of a key, and counts it among the expected totals.
func (t *routedTopic) record(key, n int) *kgo.Record {
	kind := key % kinds
	t.keys[kind][key] = true
	t.sums[kind] += n
	value := fmt.Appendf(nil, `{"id":%d,"kind":"k%d","n":%d,"note":"order %d of %[1]d"}`, key, kind, n, t.sums[kind])
	return &kgo.Record{Key: fmt.Append(nil, key), Value: value}
}

func (t *routedTopic) script(brokers string, tables int) string {
	var script strings.Builder
	fmt.Fprintf(&script, "CREATE TABLE events (id BIGINT, kind STRING, n BIGINT, note STRING) WITH ("+
		"'connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'format' = 'json', "+
		"'scan.startup.mode' = 'earliest-offset');\n", t.name, brokers)
	for kind := range tables {
		fmt.Fprintf(&script, "CREATE TABLE t%d (id BIGINT, kind STRING, n BIGINT, note STRING, "+
			"PRIMARY KEY (id) NOT ENFORCED) WITH ('merge-engine' = 'aggregation', "+
			"'fields.n.aggregate-function' = 'sum');\n", kind)
	}
	if tables == 1 {
		return script.String() + "INSERT INTO t0 SELECT * FROM events;\n"
	}
	for kind := range tables {
		fmt.Fprintf(&script, "INSERT INTO t%d SELECT * FROM events WHERE kind = 'k%[1]d';\n", kind)
	}
	return script.String()
}

// runRouted creates some tables in a new warehouse, and fills them from the topic.
func (b *bench) runRouted(topic *routedTopic, tables int) (j job, cpu time.Duration, peakBytes int64, err error) {
	j.name = fmt.Sprint("merger with ", tables, " tables")
	j.folder, err = os.MkdirTemp(b.scratch, "job-")
	if err != nil {
		return j, 0, 0, err
	}
	if err := os.WriteFile(j.path("job.sql"), []byte(topic.script(b.broker.Address, tables)), 0o600); err != nil {
		return j, 0, 0, err
	}
	cpu, peakBytes, err = b.catchUp(j, "first run", "--cpu-profile", *profile)
	return j, cpu, peakBytes, err
}

// catchUp runs the script in a job's folder until it has read all records.
func (b *bench) catchUp(j job, what string, flags ...string) (cpu time.Duration, peakBytes int64, err error) {
	output, err := os.Create(j.path("log"))
	if err != nil {
		return 0, 0, err
	}
	defer output.Close()
	command := exec.CommandContext(b.ctx, b.binary, "run", j.path("job.sql"), "--until-caught-up",
		"--warehouse", j.path("warehouse"), "--state-dir", j.path("state"),
		"--memory", fmt.Sprint(*tablesMemoryMiB, "MiB"))
	command.Args = append(command.Args, flags...)
	command.Stderr = output
	p, err := launch(command, j)
	if err != nil {
		return 0, 0, err
	}
	wall, cpu, err := p.wait()
	peakBytes = p.peakBytes.Load()
	fmt.Printf("%s, %s: %.1f s, %.2f s of CPU (%.2f s in the kernel), %d MiB at the peak\n",
		j.name, what, wall.Seconds(), cpu.Seconds(), p.ProcessState.SystemTime().Seconds(), peakBytes>>20)
	return cpu, peakBytes, err
}

func routedTable(j job, kind int) string { return j.path(fmt.Sprint("warehouse/default.db/t", kind)) }

// countSnapshots returns the number of snapshots in the table of each kind.
func countSnapshots(j job) (counts [kinds]int) {
	for kind := range counts {
		files, _ := filepath.Glob(routedTable(j, kind) + "/snapshot/snapshot-*") // The pattern is well formed.
		counts[kind] = len(files)
	}
	return counts
}

// checkRouted has Paimon count the rows of each table, and merger add up their values.
func (b *bench) checkRouted(topic *routedTopic, j job, tables int) error {
	rows := make([]int, tables)
	sums := make([]int, tables)
	for kind := range kinds {
		rows[kind%tables] += len(topic.keys[kind])
		sums[kind%tables] += topic.sums[kind]
	}
	var questions []string
	var queries, wantSums strings.Builder
	for table := range tables {
		questions = append(questions, "count\t"+routedTable(j, table)+"\tn\t>=\t0")
		fmt.Fprintf(&queries, "SELECT COALESCE(SUM(n), 0) AS n FROM t%d;", table)
		fmt.Fprintf(&wantSums, "{\"n\":%d}\n", sums[table])
	}
	answers, err := b.askPaimon(questions...)
	if err != nil {
		return err
	}
	for table, count := range rows {
		if got := answers[table][0]; got != fmt.Sprintf(`{"n":%d}`, count) {
			return fmt.Errorf("%s: Paimon counts %s in t%d, which should have %d rows", j.name, got, table, count)
		}
	}
	gotSums, err := peer.Output(exec.CommandContext(b.ctx, b.binary,
		"sql", "--warehouse", j.path("warehouse"), "--output", "jsonl", queries.String()))
	if err == nil && gotSums != wantSums.String() {
		err = errors.New(j.name + ": the sums in the tables are wrong")
	}
	return err
}
