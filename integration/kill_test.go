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

var committedEvents = regexp.MustCompile(`"events": (\d+)`)

// killWide4 runs the benchmark's job through ten kills, each at a random moment while there is still work to do. It
// returns the totals that the table must then have.
func killWide4(l *lake, brokers string, events int) string {
	topics := fmt.Sprint("killed", events)
	totals, err := wide4.Produce(l.Context(), brokers, topics, wide4.Shape{}, events)
	l.must(err)
	l.env = append(l.env, wide4.Env(l.warehouse, brokers, topics)...)
	random, interval, done := rand.New(rand.NewPCG(3, 4)), time.Duration(events)*50*time.Nanosecond, 0
	for kill := range 10 {
		r := l.start("run", wide4.Job, "-D", fmt.Sprint("execution.checkpointing.interval=", max(1, interval.Milliseconds())))
		// Every other run dies inside its second commit, and the rest around their first.
		window := 2 * interval
		if started := time.Now(); kill%2 == 0 {
			l.eventually("a commit", func() bool { return strings.Contains(r.log(), "committed") || strings.Contains(r.log(), "merger:") })
			window = time.Since(started) / 2
		}
		time.Sleep(time.Duration(random.Int64N(int64(window) + 1)))
		if err := r.signal(os.Kill); err != nil && !strings.Contains(err.Error(), "signal: killed") {
			l.Fatalf("run %d failed: %v", kill, err)
		}
		if kill%3 == 1 {
			l.must(os.RemoveAll(l.state))
		}
		// The interval follows the machine's speed, so that the kills spread over the first half of the job.
		for _, found := range committedEvents.FindAllStringSubmatch(r.log(), -1) {
			count, _ := strconv.Atoi(found[1])
			done += count
		}
		if interval = interval * 3 / 2; done > events*(kill+1)/20 {
			interval /= 4
		}
	}
	partial := strings.TrimSpace(l.merger("sql", "--output", "jsonl", "-f", wide4.Totals))
	if l.Logf("after ten kills the table has %s of %s", partial, totals); partial == totals {
		// The machine is too fast for the last kills to have been in mid-run.
		l.must(os.RemoveAll(l.warehouse))
		return killWide4(l, brokers, 2*events)
	} else if strings.Contains(partial, `"n":0`) {
		l.Error("no run has committed")
	}
	l.merger("run", wide4.Job, "--memory", "64MiB") // Most of what is left then waits on disk.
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
	killWide4(newLake(t), cluster.ListenAddrs()[0], 400_000)
}
