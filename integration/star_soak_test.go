//go:build interop

package integration

import (
	"flag"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/star"
)

var starKills = flag.Int("star-kills", 5, "how many kills with uncommitted events the job of joins must survive")

// The benchmark's job of joins reads live topics, writes to S3, and is killed again and again. Its checkpoints follow
// one another without a pause, so the kills fall at all moments of a commit. In the end, Paimon must read the totals
// that the generator has counted.
func TestSlowStarSoak(t *testing.T) {
	t.Parallel()
	const (
		prefix = "star"
		// size sets the numbers of customers and products.
		size           = 400_000
		initialChanges = 100_000
		changesPerTick = 100
		tick           = 25 * time.Millisecond
		longestLife    = 1500 * time.Millisecond
	)
	brokers := sharedBroker.use(t).plain
	s := newSoaker(t, brokers, 2, longestLife)
	s.env = append(s.env, "PREFIX="+prefix)
	s.write("job.sql", "SET 'execution.checkpointing.interval' = '20 ms';\n"+star.Job{Endless: true}.Script())
	bucket := onS3(s.lake, sharedS3.use(t), prefix)
	topics, err := star.OpenTopics(t.Context(), brokers, prefix, star.NewStream(size))
	s.must(err)
	defer topics.Close()
	s.must(topics.Fill(t.Context(), initialChanges))

	hasEnoughKills := func() bool { return s.kills.Load() >= int64(*starKills) || t.Failed() }
	feeding := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !hasEnoughKills() {
			time.Sleep(tick)
			err = topics.Fill(t.Context(), changesPerTick)
		}
		feeding <- err
	}()
	for !hasEnoughKills() {
		s.runAndKill()
	}
	s.must(<-feeding)

	s.finish()
	question := append([]string{"sums", tableFolder(bucket.download(), "wide")}, star.SummedColumns...)
	// The answer's first line has the totals.
	got := s.ask([]string{strings.Join(question, "\t")}, "paimon")[0][0]
	if want := topics.Totals(); got != want {
		t.Errorf("Paimon reads %s, want %s", got, want)
	}
	t.Log("Paimon reads", got)
}
