package runtime_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"merger/config"
	"merger/internal/command"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/sql"
)

// world is a warehouse and some topics. Its tests run in a synctest bubble, where minutes pass at once.
type world struct {
	*testing.T
	warehouse string
	topics    map[string]*topic
}

func newWorld(t *testing.T) *world {
	topics := map[string]*topic{"events": {name: "events"}, "others": {name: "others"}}
	return &world{T: t, warehouse: t.TempDir(), topics: topics}
}

// run is a script that runs in the background.
type run struct {
	interrupt context.CancelFunc
	ended     chan struct{}
	out       strings.Builder
	err       error
}

// start runs a script, and returns when that script has ended or waits for time to pass.
func (w *world) start(script string, untilCaughtUp bool) *run {
	statements, err := sql.Parse("job.sql", script, nil)
	w.must(err)
	session, err := config.NewSession(w.warehouse, nil)
	w.must(err)
	plan, err := session.Plan(w.Context(), statements)
	w.must(err)

	ctx, interrupt := context.WithCancel(w.Context())
	r := &run{interrupt: interrupt, ended: make(chan struct{})}
	runner := &command.Runner{Out: &r.out, Format: output.RawCSV, Options: runtime.Options{
		StateFolder:   w.TempDir(),
		MemoryBytes:   64 << 20,
		UntilCaughtUp: untilCaughtUp,
		Log:           zap.NewNop(),
		OpenSource: func(name string, _ source.Runtime) (source.Source, error) {
			return &consumer{topic: w.topics[name], untilCaughtUp: untilCaughtUp}, nil
		},
	}}
	go func() {
		defer close(r.ended)
		r.err = runner.Run(ctx, plan)
	}()
	w.Cleanup(func() { _ = r.stop() })
	synctest.Wait()
	return r
}

func (r *run) stop() error {
	r.interrupt()
	<-r.ended
	return r.err
}

// finish runs a script to its end, and returns the last line that it has printed.
func (w *world) finish(script string) string {
	w.Helper()
	r := w.start(script, true)
	<-r.ended
	w.must(r.err)
	lines := strings.Split(strings.TrimSpace(r.out.String()), "\n")
	return lines[len(lines)-1]
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// pass lets time pass, and the runs do all that is due.
func (*world) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// expectSums checks the sums of the column n in the tables a, b and c.
func (w *world) expectSums(a, b, c int) {
	w.Helper()
	for table, want := range map[string]int{"a": a, "b": b, "c": c} {
		if got := w.finish("SELECT COALESCE(SUM(n), 0) FROM " + table); got != fmt.Sprint(want) {
			w.Errorf("the table %s has the sum %s, want %d", table, got, want)
		}
	}
}

// snapshots returns the numbers of snapshots of the tables a, b and c.
func (w *world) snapshots() (counts [3]int) {
	for i, table := range []string{"a", "b", "c"} {
		files, err := filepath.Glob(filepath.Join(w.warehouse, "default.db", table, "snapshot", "snapshot-*"))
		w.must(err)
		counts[i] = len(files)
	}
	return counts
}

// topic stands in for a Kafka topic with one partition.
type topic struct {
	name string

	mu      sync.Mutex
	records []source.Record
	// readsFrom lists the offsets at which reads have begun.
	readsFrom []int64
	// announced is the offset of the consumer group.
	announced int64
}

func (t *topic) send(message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.records = append(t.records, source.Record{
		Value:  []byte(message),
		Offset: int64(len(t.records)),
		Millis: time.Now().UnixMilli(),
		Kafka:  &kgo.Record{Value: []byte(message)},
	})
}

func (t *topic) from(offset int64) []source.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records[offset:]
}

// consumer reads a topic. It leaves out the methods of source.Source that a job without errors does not call.
type consumer struct {
	source.Source
	*topic
	untilCaughtUp bool
}

func (c *consumer) Resolve(_ context.Context, stored []source.Position, fresh bool) ([]source.Position, error) {
	if fresh {
		return []source.Position{{Stream: source.Stream{Topic: c.name}}}, nil
	}
	return stored, nil
}

func (c *consumer) Read(ctx context.Context, from []source.Position, handle func(*source.Batch) error) error {
	position := from[0]
	c.mu.Lock()
	c.readsFrom = append(c.readsFrom, position.Offset)
	c.mu.Unlock()
	for ctx.Err() == nil {
		records := c.from(position.Offset)
		start := position
		before := func(i int) source.Position {
			return source.Position{Stream: start.Stream, Offset: start.Offset + int64(i)}
		}
		position = before(len(records))
		if len(records) > 0 {
			if err := handle(&source.Batch{Records: records, End: position, Before: before}); err != nil {
				return err
			}
		}
		if c.untilCaughtUp {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(300 * time.Millisecond):
		}
	}
	return ctx.Err()
}

// Lag is never 0, so that a job commits only at its checkpoint interval.
func (*consumer) Lag() int64 { return 1 }

func (c *consumer) Announce(_ context.Context, positions []source.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.announced = positions[0].Offset
}

func (*consumer) Close() {}
