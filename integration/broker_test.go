//go:build interop

package integration

import (
	"flag"
	"strings"
	"testing"

	"merger/integration/internal/peer"
	"merger/integration/internal/wide4"
)

var killEvents = flag.Int("events", 1_000_000, "the size of the job that is killed on a real broker")

func TestInteropBroker(t *testing.T) {
	t.Parallel()
	brokers, stop, err := peer.Kafka(t.Context(), t.TempDir())
	if stop != nil {
		t.Cleanup(stop)
	}
	if err != nil {
		t.Fatal(err)
	}
	runKafkaTests(t, brokers)
	t.Run("kills", func(t *testing.T) {
		t.Parallel()
		l := newLake(t)
		want := killWide4(l, brokers, *killEvents)
		if got := strings.TrimSpace(l.flink(l.warehouse, wide4.Totals)); got != want {
			t.Errorf("Paimon reads %s, want %s", got, want)
		}
	})
}
