package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// Each batch takes a page of memory, and so fills a part.
func TestIntakeEndsACheckpointAtItsBounds(t *testing.T) {
	const partBytes = 1 << 20
	l := &lane{Collector: &Collector{}}
	l.batch.Add(paimon.BucketID{}, []byte("key"), &value.Event{})
	for name, c := range map[string]struct {
		freeBytes, batches int64
		missing            string
	}{
		"the most spills": {freeBytes: 1 << 40, batches: spillsMax + 1},
		"a small disk":    {freeBytes: 3 * diskShare * partBytes, batches: 4},
		"a full disk":     {batches: 1},
		"a failed spill":  {freeBytes: 1 << 40, batches: 1, missing: "/missing"},
	} {
		in := newIntake(parts*partBytes, t.TempDir()+c.missing, zap.NewNop())
		in.freeBytes = func() int64 { return c.freeBytes }
		for i := range c.batches {
			if len(in.full) > 0 {
				t.Fatalf("%s: it is full after %d batches", name, i)
			} else if err := in.add(l, streamKey{}, source.Position{Offset: i + 1}, 1, 0); err != nil {
				t.Fatal(err)
			}
		}
		<-in.full
		waiting := make(chan error)
		go func() { waiting <- in.add(l, streamKey{}, source.Position{}, 1, 0) }()
		in.refuse()
		if !errors.Is(<-waiting, context.Canceled) {
			t.Errorf("%s: a full checkpoint has taken another batch", name)
		}
		p, err := in.take()
		if p.events.Len() != c.batches || p.positions[streamKey{}].Offset != c.batches || strings.Contains(fmt.Sprint(err), "/missing") != (c.missing != "") {
			t.Errorf("%s: got %d events, %v and %v", name, p.events.Len(), p.positions, err)
		}
		in.release(p)
		if in.leavingBytes != 0 {
			t.Errorf("%s: %d bytes are still counted", name, in.leavingBytes)
		}
	}
}
