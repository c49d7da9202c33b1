package runtime

import (
	"testing"
	"time"

	"go.uber.org/zap"

	"merger/internal/runtime/memory"
	"merger/internal/source"
)

// laggingSource has only a lag.
type laggingSource struct {
	source.Source
	lag int64
}

func (s laggingSource) Lag() int64 { return s.lag }

func TestACheckpointIsPutOffOnlyWhileTheJobIsFarBehind(t *testing.T) {
	cases := []struct {
		name     string
		lag      int64
		timeLeft time.Duration
		want     bool
	}{
		{"far behind after a slow commit", 5000, time.Hour, true},
		{"far behind, but the time is over", 5000, -time.Hour, false},
		{"nearly caught up", 10, time.Hour, false},
		{"caught up", 0, time.Hour, false},
	}
	for _, c := range cases {
		w := &writer{
			inputs:       []*input{{Source: laggingSource{lag: c.lag}}},
			buffer:       newBuffer(memory.NewPool(1<<20), nil, zap.NewNop()),
			readsOnUntil: time.Now().Add(c.timeLeft),
		}
		w.buffer.skipTo("events", []readPoint{pointAt(1000)})
		if got := w.shouldReadOn(); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
