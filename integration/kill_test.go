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

	"github.com/twmb/franz-go/pkg/kfake"

	"merger/integration/internal/wide4"
)

var eventsField = regexp.MustCompile(`"events": (\d+)`)

// committedEvents adds up the commits in a job's log. A kill can keep the last one out of the log.
func (r *running) committedEvents() (total int) {
	for _, found := range eventsField.FindAllStringSubmatch(r.log(), -1) {
		count, _ := strconv.Atoi(found[1])
		total += count
	}
	return total
}

// killWide4 runs the benchmark's job on at least so many events, through ten kills. Each comes at a random moment while
// there is still work to do. It returns the totals that the table must then have.
func killWide4(l *lake, brokers string, events int) string {
	const prefix, killsWanted = "killed", 10
	topics, err := wide4.OpenTopics(l.Context(), brokers, prefix, wide4.NewStream(wide4.Shape{}, events))
	l.must(err)
	defer topics.Close()
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, prefix)...)

	var sent, committed int
	// However far the earlier runs have got, each run finds a backlog, and some events that no other can have read.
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
		// Every other run dies inside its second commit, and the rest around their first.
		window := 2 * interval
		if kills%2 == 0 {
			started := time.Now()
			l.awaitCommits(r, 1)
			window = time.Since(started) / 2
		}
		time.Sleep(time.Duration(random.Int64N(int64(window) + 1)))
		err := r.signal(os.Kill)
		if err != nil && !strings.Contains(err.Error(), "signal: killed") {
			l.Fatalf("a run failed after %d kills: %v", kills, err)
		}
		committed += r.committedEvents()
		if err == nil || committed == sent {
			// The run has finished its work first, so this kill does not count.
			committed = sent
			interval /= 4
			continue
		}
		kills++
		if kills%3 == 2 {
			l.must(os.RemoveAll(l.state))
		}
		// The interval follows the machine's speed, so that the kills spread over the first half of the events.
		interval = interval * 3 / 2
		if committed > events*kills/(2*killsWanted) {
			interval /= 4
		}
	}

	refill(max(events-committed, events/2))
	l.Logf("after ten kills the table has about %d of %d events", committed, sent)
	l.merger("run", wide4.Job, "--memory", "64MiB") // Most of what is left then waits on disk.
	totals := topics.Totals()
	if got := strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals)); got != totals {
		l.Errorf("merger reads %s, want %s", got, totals)
	}
	return totals
}

func TestKills(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	killWide4(newLakeOnDisk(t), cluster.ListenAddrs()[0], 400_000)
}
