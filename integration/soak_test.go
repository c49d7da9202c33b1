//go:build interop

package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/catalog/deadletter"
)

var soakKills = flag.Int("kills", 20, "how many kills with events in flight each warehouse of the soak must survive")

const (
	soakKeys = 3000
	soakJob  = `SET 'execution.checkpointing.interval' = '100 ms';
SET 'merger.on-error' = 'dead-letter';
CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a BIGINT, a_count INT, a_seq BIGINT, b BIGINT, b_count INT, b_seq BIGINT) WITH (
  'merge-engine' = 'partial-update', 'fields.a_seq.sequence-group' = 'a,a_count', 'fields.b_seq.sequence-group' = 'b,b_count',
  'fields.a.aggregate-function' = 'sum', 'fields.a_count.aggregate-function' = 'sum',
  'fields.b.aggregate-function' = 'sum', 'fields.b_count.aggregate-function' = 'sum', 'bucket' = '3', 'num-sorted-run.compaction-trigger' = '3',
  'snapshot.num-retained.min' = '3', 'snapshot.num-retained.max' = '3', 'merger.orphan-age' = '20 s');
CREATE TABLE a (id INT, n STRING, seq BIGINT) WITH ('connector' = 'kafka', 'topic' = 'a', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'properties.default.api.timeout.ms' = '110000', 'format' = 'json');
CREATE TABLE b WITH ('topic' = 'b') LIKE a;
INSERT INTO t (id, a, a_count, a_seq) SELECT id, CAST(n AS BIGINT), 1, seq FROM a;
INSERT INTO t (id, b, b_count, b_seq) SELECT id, CAST(n AS BIGINT), 1, seq FROM b`
)

// soakFeed produces records without a pause, and keeps what a table must make of them.
type soakFeed struct {
	*kafkaLake
	mu sync.Mutex
	// totals holds each key's sum, count and sequence, for each topic.
	totals  map[int]map[string]*[3]int64
	letters []string
	records int
}

func (f *soakFeed) produce(topic string, id int, n any, seq int64, fails deadletter.Stage) {
	record := &kgo.Record{Topic: topic, Partition: int32(id % 2), Value: fmt.Appendf(nil, `{"id":%d,"n":"%v","seq":%d}`, id, n, seq)}
	if fails == deadletter.Decode {
		record.Value = record.Value[:10]
	}
	f.client.Produce(f.Context(), record, func(r *kgo.Record, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.records++
		if err != nil {
			f.Error(err)
		} else if fails != "" {
			f.letters = append(f.letters, fmt.Sprint(topic, " ", r.Partition, " ", r.Offset, " ", fails))
		} else {
			if f.totals[id] == nil {
				f.totals[id] = map[string]*[3]int64{}
			}
			before := cmp.Or(f.totals[id][topic], &[3]int64{})
			f.totals[id][topic] = &[3]int64{before[0] + n.(int64), before[1] + 1, max(before[2], seq)}
		}
	})
}

func (f *soakFeed) run(ctx context.Context) {
	random := rand.New(rand.NewPCG(7, 8))
	// One key's sum is full from the start, so that whatever is added to it fails in the merge.
	f.produce("a", soakKeys, int64(math.MaxInt64), 0, "")
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		for range 20 {
			topic := []string{"a", "b"}[random.IntN(2)]
			id := random.IntN(soakKeys)
			seq := random.Int64N(1 << 40)
			switch random.IntN(600) {
			case 0:
				f.produce(topic, id, 1, seq, deadletter.Decode)
			case 1:
				f.produce(topic, id, "soon", seq, deadletter.Query)
			case 2:
				f.produce("a", soakKeys, 1, seq, deadletter.Merge)
			default:
				f.produce(topic, id, random.Int64N(1<<40), seq, "")
			}
		}
	}
}

func (f *soakFeed) rows() (rows []string) {
	for id, topics := range f.totals {
		row := map[string]any{"id": id}
		for _, topic := range words("a b") {
			for i, column := range []string{topic, topic + "_count", topic + "_seq"} {
				row[column] = nil
				if topics[topic] != nil {
					row[column] = topics[topic][i]
				}
			}
		}
		data, err := json.Marshal(row)
		f.must(err)
		rows = append(rows, string(data))
	}
	return rows
}

// soaker kills the job of one warehouse again and again.
type soaker struct {
	*lake
	random               *rand.Rand
	kills                atomic.Int64
	idle, freezes, wipes int
}

// inFlight reports whether the log shows events that were read and not reported as committed.
func inFlight(log string) bool {
	return strings.Count(log, " buffering ") > strings.Count(log, " committed ")
}

// begin starts a run, and waits until it has events and has made some commits.
func (s *soaker) begin(commits int) *running {
	r := s.start("run", "job.sql", "--log-level=debug", "--memory=256MiB")
	s.eventually("events", func() bool {
		log := r.log()
		return (strings.Count(log, " buffering ") > 0 && strings.Count(log, " committed ") >= commits) || strings.Contains(log, "merger:")
	})
	return r
}

func (s *soaker) round(longest time.Duration) {
	r := s.begin(s.random.IntN(3))
	time.Sleep(time.Duration(s.random.Int64N(int64(longest))))
	if s.random.IntN(20) == 0 {
		// The successor commits until the frozen run's snapshot has expired.
		zombie := r
		s.must(zombie.Process.Signal(syscall.SIGSTOP))
		s.state = strings.TrimSuffix(s.state+"'", "''")
		r = s.begin(4)
		s.freezes++
		s.failed(zombie.signal(syscall.SIGCONT), 1, "a newer run has taken over")
	}
	if err := r.signal(os.Kill); err == nil || !strings.Contains(err.Error(), "signal: killed") {
		s.Fatalf("a run ended before it was killed: %v", err)
	}
	if inFlight(r.log()) {
		s.kills.Add(1)
	} else {
		s.idle++
	}
	s.must(os.Remove(r.logFile))
	if s.random.IntN(8) == 0 {
		s.must(os.RemoveAll(s.state))
		s.wipes++
	}
}

// audit has Paimon read a warehouse, and returns the numbers of its rows and its dead letters.
func (f *soakFeed) audit(l *lake, warehouse string) (rows, letterCount int) {
	answers := l.ask([]string{"scan\t" + tableFolder(warehouse, "t"), "scan\t" + tableFolder(warehouse, "t_dead_letters")}, "paimon")
	sameRows(l.T, "Paimon's rows", answers[0], f.rows())
	var letters []string
	for _, line := range answers[1] {
		letter, _ := parse(line).(map[string]any)
		letters = append(letters, fmt.Sprint(letter["stream"], " ", letter["partition"], " ", letter["offset"], " ", letter["stage"]))
	}
	sameRows(l.T, "Paimon's dead letters", letters, f.letters)
	return len(answers[0]), len(letters)
}

func (s *soaker) audit(f *soakFeed, download func() string) {
	s.merger("run", "job.sql", "--until-caught-up")
	s.merger("verify", "job.sql")
	rows, letters := f.audit(s.lake, download())
	s.Logf("%s: %d kills with events in flight, %d without, %d freezes, %d state wipes; Paimon reads %d rows and %d dead letters from %d records",
		s.warehouse, s.kills.Load(), s.idle, s.freezes, s.wipes, rows, letters, f.records)
}

func TestSlowSoak(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	server := sharedS3.use(t)
	f := &soakFeed{kafkaLake: newKafkaLake(t, broker.Address, "a"), totals: map[int]map[string]*[3]int64{}}
	f.create("b")
	feeding, stopFeeding := context.WithCancel(t.Context())
	var background, soaking sync.WaitGroup
	defer background.Wait()
	defer stopFeeding()
	background.Go(func() { f.run(feeding) })

	var soakers []*soaker
	for i := range 2 {
		s := &soaker{lake: newLakeOnDisk(t), random: rand.New(rand.NewPCG(uint64(i), 9))}
		s.env, soakers = append(s.env, "BROKERS="+broker.Address), append(soakers, s)
		s.write("job.sql", soakJob)
	}
	bucket := onS3(soakers[1].lake, server, "soak")
	bucket.trouble(0.01)
	for i, s := range soakers {
		soaking.Go(func() {
			for s.kills.Load() < int64(*soakKills) && !t.Failed() {
				s.round([]time.Duration{150 * time.Millisecond, 300 * time.Millisecond}[i])
			}
		})
	}
	restarts := 1 + *soakKills/200
	for restart := 1; restart <= restarts; restart++ {
		for soakers[0].kills.Load()+soakers[1].kills.Load() < int64(2**soakKills*restart/(restarts+1)) && !t.Failed() {
			time.Sleep(100 * time.Millisecond)
		}
		broker.Kill()
		if broker.Start(t.Context()) != nil {
			t.Error("the broker did not come back")
		}
	}
	soaking.Wait()
	stopFeeding()
	background.Wait()
	f.must(f.client.Flush(t.Context()))
	if t.Failed() {
		return
	}
	t.Logf("%d broker restarts; requests to S3 by fault: %v", restarts, bucket.faults())
	soakers[0].audit(f, func() string { return soakers[0].warehouse })
	soakers[1].audit(f, bucket.download)
}
