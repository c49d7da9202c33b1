//go:build interop

package integration

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/catalog/deadletter"
)

// soakKeys is the number of ordinary keys in a soak. One more key, with this number as its id, overflows.
const soakKeys = 3000

// soakJob keeps a sum, a count and the highest sequence for each key and each of the topics a and b. It compacts,
// expires snapshots and removes orphan files far more often than a real job would.
const soakJob = `SET 'execution.checkpointing.interval' = '100 ms';
SET 'merger.on-error' = 'dead-letter';
CREATE TABLE t (
  id INT PRIMARY KEY NOT ENFORCED,
  a BIGINT, a_count INT, a_seq BIGINT,
  b BIGINT, b_count INT, b_seq BIGINT
) WITH (
  'merge-engine' = 'partial-update',
  'fields.a_seq.sequence-group' = 'a,a_count', 'fields.b_seq.sequence-group' = 'b,b_count',
  'fields.a.aggregate-function' = 'sum', 'fields.a_count.aggregate-function' = 'sum',
  'fields.b.aggregate-function' = 'sum', 'fields.b_count.aggregate-function' = 'sum',
  'bucket' = '3', 'num-sorted-run.compaction-trigger' = '3',
  'snapshot.num-retained.min' = '3', 'snapshot.num-retained.max' = '3', 'merger.orphan-age' = '20 s');
CREATE TABLE a (id INT, n STRING, seq BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'a', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'properties.default.api.timeout.ms' = '110000', 'format' = 'json');
CREATE TABLE b WITH ('topic' = 'b') LIKE a;
INSERT INTO t (id, a, a_count, a_seq) SELECT id, CAST(n AS BIGINT), 1, seq FROM a;
INSERT INTO t (id, b, b_count, b_seq) SELECT id, CAST(n AS BIGINT), 1, seq FROM b`

// soakTotals is what soakJob must compute for one key from one topic.
type soakTotals struct {
	sum             int64
	count           int64
	highestSequence int64
}

// soakFeed sends a steady stream of records for soakJob, and works out what the job must make of them.
type soakFeed struct {
	*kafkaLake
	// stop ends the stream, and waits until the broker has stored every record. The fields below may then be read.
	stop func()

	mu sync.Mutex
	// totals holds the right result by key, and then by topic.
	totals map[int]map[string]soakTotals
	// deadLetters describes each record that must become a dead letter, as "topic partition offset stage".
	deadLetters []string
	// records counts all records sent.
	records int
}

// startSoakFeed creates the topics a and b, and starts sending in the background.
func startSoakFeed(t *testing.T, brokers string) *soakFeed {
	f := &soakFeed{kafkaLake: newKafkaLake(t, brokers, "a"), totals: map[int]map[string]soakTotals{}}
	f.create("b")
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() { f.run(ctx) })
	t.Cleanup(sending.Wait)
	f.stop = func() {
		cancel()
		sending.Wait()
		f.must(f.client.Flush(t.Context()))
	}
	return f
}

// run sends about 2,000 records a second until ctx is cancelled. One record in 200 is bad.
func (f *soakFeed) run(ctx context.Context) {
	const overflowingKey = soakKeys
	// With this sum, adding anything more to the key fails in the merge.
	f.sendRecord("a", overflowingKey, int64(math.MaxInt64), 0, "")
	random := rand.New(rand.NewPCG(7, 8))
	for ctx.Err() == nil {
		for range 20 {
			topic := []string{"a", "b"}[random.IntN(2)]
			id := random.IntN(soakKeys)
			sequence := random.Int64N(1 << 40)
			switch random.IntN(600) {
			case 0:
				f.sendRecord(topic, id, 1, sequence, deadletter.Decode)
			case 1:
				f.sendRecord(topic, id, "soon", sequence, deadletter.Query)
			case 2:
				f.sendRecord("a", overflowingKey, 1, sequence, deadletter.Merge)
			default:
				f.sendRecord(topic, id, random.Int64N(1<<40), sequence, "")
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// sendRecord sends one record without waiting, and counts the record once the broker has stored it. For a bad record,
// failsAt is the stage at which the job must fail on it. For a good record, failsAt is empty and n is an int64.
func (f *soakFeed) sendRecord(topic string, id int, n any, sequence int64, failsAt deadletter.Stage) {
	value := fmt.Appendf(nil, `{"id":%d,"n":"%v","seq":%d}`, id, n, sequence)
	if failsAt == deadletter.Decode {
		value = value[:10]
	}
	record := &kgo.Record{Topic: topic, Partition: int32(id % 2), Value: value}
	f.client.Produce(f.Context(), record, func(stored *kgo.Record, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.records++
		switch {
		case err != nil:
			f.Error(err)
		case failsAt != "":
			description := fmt.Sprint(topic, " ", stored.Partition, " ", stored.Offset, " ", failsAt)
			f.deadLetters = append(f.deadLetters, description)
		default:
			if f.totals[id] == nil {
				f.totals[id] = map[string]soakTotals{}
			}
			totals := f.totals[id][topic]
			totals.sum += n.(int64)
			totals.count++
			totals.highestSequence = max(totals.highestSequence, sequence)
			f.totals[id][topic] = totals
		}
	})
}

// wantedRows returns the rows that the table must have, as JSON lines.
func (f *soakFeed) wantedRows() (rows []string) {
	for id, byTopic := range f.totals {
		row := fmt.Sprintf(`{"id":%d`, id)
		for _, topic := range words("a b") {
			const columns = `,"%[1]s":%[2]v,"%[1]s_count":%[3]v,"%[1]s_seq":%[4]v`
			if totals, found := byTopic[topic]; found {
				row += fmt.Sprintf(columns, topic, totals.sum, totals.count, totals.highestSequence)
			} else {
				row += fmt.Sprintf(columns, topic, "null", "null", "null")
			}
		}
		rows = append(rows, row+"}")
	}
	return rows
}

// check reads a warehouse with Paimon's library, and compares its rows and dead letters with what has been sent. It
// returns a summary for the test's log.
func (f *soakFeed) check(warehouse string) string {
	rows := f.readWithPaimon(warehouse, "t")
	sameRows(f.T, "Paimon's rows", rows, f.wantedRows())
	var deadLetters []string
	for _, line := range f.readWithPaimon(warehouse, "t_dead_letters") {
		row, _ := parse(line).(map[string]any)
		description := fmt.Sprint(row["stream"], " ", row["partition"], " ", row["offset"], " ", row["stage"])
		deadLetters = append(deadLetters, description)
	}
	sameRows(f.T, "Paimon's dead letters", deadLetters, f.deadLetters)
	return fmt.Sprintf("Paimon reads %d rows and %d dead letters from %d records", len(rows), len(deadLetters),
		f.records)
}
