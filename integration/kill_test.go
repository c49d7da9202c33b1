package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/wide4"
)

var eventsField = regexp.MustCompile(`"events": (\d+)`)

// committedEvents adds up the events of all commits in a job's log. After a kill, the last commit may be missing from
// the log.
func (r *running) committedEvents() (total int) {
	for _, found := range eventsField.FindAllStringSubmatch(r.log(), -1) {
		count, _ := strconv.Atoi(found[1])
		total += count
	}
	return total
}

// killWide4 runs the benchmark job wide4 on at least the given number of events, and kills the job ten times. Each kill
// comes at a random moment while the job still has work. It checks the table's totals with merger, and returns the
// right totals.
func killWide4(l *lake, brokers string, events int) string {
	const prefix, killsWanted = "killed", 10
	topics, err := wide4.OpenTopics(l.Context(), brokers, prefix, wide4.NewStream(wide4.Shape{}, events))
	l.must(err)
	defer topics.Close()
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, prefix)...)

	var sent, committed int
	// refill sends events until at least backlog of them are uncommitted. It always sends some, which no earlier run
	// can have read.
	refill := func(backlog int) {
		more := max(backlog-(sent-committed), events/100)
		l.must(topics.Fill(l.Context(), more))
		sent += more
	}
	random := rand.New(rand.NewPCG(3, 4))
	interval := time.Duration(events) * 50 * time.Nanosecond
	for kills := 0; kills < killsWanted; {
		refill(events / 2)
		setting := fmt.Sprint("execution.checkpointing.interval=", max(1, interval.Milliseconds()))
		r := l.start("run", wide4.Job, "-D", setting)
		// Every second run is killed during its second checkpoint. The other runs are killed around their first commit.
		killWithin := 2 * interval
		if kills%2 == 0 {
			started := time.Now()
			l.awaitCommits(r, 1)
			killWithin = time.Since(started) / 2
		}
		time.Sleep(time.Duration(random.Int64N(int64(killWithin) + 1)))
		err := r.signal(os.Kill)
		if err != nil && !strings.Contains(err.Error(), "signal: killed") {
			l.Fatalf("a run failed after %d kills: %v", kills, err)
		}
		committed += r.committedEvents()
		if err == nil || committed == sent {
			// The run has finished its work before the kill, so this kill does not count.
			committed = sent
			interval /= 4
			continue
		}
		kills++
		if kills%3 == 2 {
			l.must(os.RemoveAll(l.state))
		}
		// Adapt the interval to the machine's speed, so that the kills are spread over the first half of the events.
		interval = interval * 3 / 2
		if committed > events*kills/(2*killsWanted) {
			interval /= 4
		}
	}

	refill(max(events-committed, events/2))
	l.Logf("after ten kills the table has about %d of %d events", committed, sent)
	l.merger("run", wide4.Job, "--memory", "64MiB") // With so little memory, most of the backlog spills to disk.
	totals := topics.Totals()
	if got := strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals)); got != totals {
		l.Errorf("merger reads %s, want %s", got, totals)
	}
	return totals
}

func TestKills(t *testing.T) {
	t.Parallel()
	cluster := startFakeKafka(t)
	killWide4(newLakeOnDisk(t), cluster.ListenAddrs()[0], 400_000)
}
