package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"merger/internal/base/heartbeat"
)

// stallLimit is how long a table's writer may work without a sign of life before the job counts as unable to commit.
const stallLimit = 30 * time.Second

// How much a Board remembers.
const (
	SamplesMax     = 300
	checkpointsMax = 20
	LettersMax     = 10
)

// The errors of a Finder that are not the job's fault.
var (
	ErrNoTable = errors.New("there is no such table")
	ErrBadKey  = errors.New("that is no key of the table")
	ErrNotNow  = errors.New("the job is not running at the moment; try again")
)

// Finder returns the committed row of a key as JSON, or nil.
type Finder func(ctx context.Context, table string, key []string) ([]byte, error)

// Board is where a job and those who watch it meet. Goroutines may share it, and a nil Board takes no notice of a job.
type Board struct {
	mu      sync.Mutex
	status  Status
	finder  Finder
	commits *prometheus.HistogramVec
	// writers holds the monitor of each table's writer, by the table's name.
	writers map[string]*heartbeat.Monitor
}

// NewBoard returns that of a process that is starting. The group may be "".
func NewBoard(version, group string, budgetBytes int64) *Board {
	return &Board{commits: newCommitTimes(), writers: map[string]*heartbeat.Monitor{}, status: Status{
		Version: version, State: Starting, Group: group, Started: time.Now(), BudgetBytes: budgetBytes,
		Sources: []*Source{}, Tables: []*Table{}, History: []Sample{},
	}}
}

// Watch makes the job's health depend on a table's writer, in place of any earlier writer of that table.
func (b *Board) Watch(table string, writer *heartbeat.Monitor) {
	b.Update(func(*Status) { b.writers[table] = writer })
}

// Stall says why the job cannot commit, or returns "". Neither an idle job nor a long commit that advances is stalled.
func (b *Board) Stall() (stall string) {
	b.Update(func(*Status) { stall = b.stall() })
	return stall
}

func (b *Board) stall() string {
	for table, writer := range b.writers {
		if silence := writer.Silence(); silence > stallLimit {
			return fmt.Sprintf("the writer of %s has made no progress for %s; check its warehouse and the state directory",
				table, silence.Round(time.Second))
		}
	}
	return ""
}

// Update calls change under the lock.
func (b *Board) Update(change func(*Status)) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		change(&b.status)
	}
}

// SetState is for a process whose job is not running.
func (b *Board) SetState(state State) {
	b.Update(func(s *Status) {
		s.State = state
		b.finder = nil
		if state == Spare {
			s.Tables = []*Table{}
		}
	})
}

// Attach says that the job is running.
func (b *Board) Attach(finder Finder) {
	b.Update(func(s *Status) {
		s.State = Running
		b.finder = finder
	})
}

// State returns what the process is doing.
func (b *Board) State() (state State) {
	b.Update(func(s *Status) { state = s.State })
	return state
}

// Committed records a checkpoint.
func (b *Board) Committed(table string, c Checkpoint) {
	b.Update(func(s *Status) {
		t := s.Table(table)
		t.Events += c.Events
		t.Checkpoints = append([]Checkpoint{c}, t.Checkpoints[:min(len(t.Checkpoints), checkpointsMax-1)]...)
		b.commits.WithLabelValues(table).Observe(c.Seconds)
	})
}

// Find asks the running job.
func (b *Board) Find(ctx context.Context, table string, key []string) ([]byte, error) {
	var finder Finder
	b.Update(func(*Status) { finder = b.finder })
	if finder == nil {
		return nil, ErrNotNow
	}
	return finder(ctx, table, key)
}

// MarshalJSON returns the Status.
func (b *Board) MarshalJSON() (data []byte, err error) {
	b.Update(func(s *Status) {
		s.Now = time.Now()
		s.MemoryBytes = memoryBytes()
		s.Stall = b.stall()
		data, err = json.Marshal(s)
	})
	return data, err
}

// memoryBytes is what the runtime holds against its limit. Without cgo, that includes Pebble's cache.
func memoryBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
