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

// stallLimit is how long a table's writer may be busy without a heartbeat (a sign of progress, such as an answered
// storage request) before the job counts as stalled.
const stallLimit = 30 * time.Second

// These limit the lengths of Status.History, and of each table's lists of checkpoints (commits) and dead letters (bad
// records that have been stored).
const (
	SamplesMax     = 300
	checkpointsMax = 20
	DeadLettersMax = 10
)

// These are errors of Board.Find.
var (
	// ErrNoTable means that the job does not write a table with the given name.
	ErrNoTable = errors.New("there is no such table")
	// ErrBadKey means that the given values do not fit the table's key columns.
	ErrBadKey = errors.New("that is not a key of the table")
	// ErrNotRunning means that the job is starting, or that the process is a spare: other processes that share the job
	// write all its buckets.
	ErrNotRunning = errors.New("the job is not running at the moment; try again")
)

// Finder looks up the committed row with a key, given as the text of each key column. It returns the row as JSON, or
// nil if there is no such row.
type Finder func(ctx context.Context, table string, key []string) ([]byte, error)

// Board holds a job's Status behind a lock. It implements json.Marshaler and prometheus.Collector.
//
// A job that nobody watches may use a nil *Board, which ignores all updates.
type Board struct {
	mu     sync.Mutex
	status Status
	// finder is nil unless the job is running.
	finder        Finder
	commitSeconds *prometheus.HistogramVec
	// writers holds the heartbeat monitor of each table's writer, by the table's name.
	writers map[string]*heartbeat.Monitor
}

// NewBoard returns a Board in the state Starting. group is the name of the instance group (the processes that share the
// job), or "". budgetBytes is the process's memory budget.
func NewBoard(version, group string, budgetBytes int64) *Board {
	return &Board{
		commitSeconds: newCommitHistogram(),
		writers:       map[string]*heartbeat.Monitor{},
		status: Status{
			Version:     version,
			State:       Starting,
			Group:       group,
			Started:     time.Now(),
			BudgetBytes: budgetBytes,
			Sources:     []*Source{},
			Tables:      []*TableStatus{},
			History:     []Sample{},
		},
	}
}

// Watch makes the job's health depend on the heartbeats of a table's writer. It replaces any earlier writer of that
// table.
func (b *Board) Watch(table string, writer *heartbeat.Monitor) {
	b.Update(func(*Status) { b.writers[table] = writer })
}

// Stall says why the job cannot commit, or returns "" if the job is healthy. An idle job is healthy, and so is a job
// whose long commit is making progress.
func (b *Board) Stall() (stall string) {
	b.Update(func(*Status) { stall = b.stall() })
	return stall
}

// stall is Stall for a caller that holds the lock.
func (b *Board) stall() string {
	for table, writer := range b.writers {
		if silence := writer.Silence(); silence > stallLimit {
			return fmt.Sprintf("the writer of %s has made no progress for %s; "+
				"check its warehouse and the state directory", table, silence.Round(time.Second))
		}
	}
	return ""
}

// Update calls change with the lock held. On a nil Board it does nothing.
func (b *Board) Update(change func(*Status)) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		change(&b.status)
	}
}

// SetState records that the job is not running, so the state is Starting or Spare. A spare reports no tables.
func (b *Board) SetState(state State) {
	b.Update(func(s *Status) {
		s.State = state
		b.finder = nil
		if state == Spare {
			s.Tables = []*TableStatus{}
		}
	})
}

// Attach records that the job is running, and that finder serves its lookups of rows.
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

// Committed records a table's checkpoint in the list of checkpoints, in the count of committed events (rows written),
// and in the histogram of commit durations.
func (b *Board) Committed(table string, c Checkpoint) {
	b.Update(func(s *Status) {
		t := s.Table(table)
		t.Events += c.Events
		t.Checkpoints = append([]Checkpoint{c}, t.Checkpoints[:min(len(t.Checkpoints), checkpointsMax-1)]...)
		b.commitSeconds.WithLabelValues(table).Observe(c.Seconds)
	})
}

// Find looks up a row through the running job's Finder.
func (b *Board) Find(ctx context.Context, table string, key []string) ([]byte, error) {
	var finder Finder
	b.Update(func(*Status) { finder = b.finder })
	if finder == nil {
		return nil, ErrNotRunning
	}
	return finder(ctx, table, key)
}

// MarshalJSON returns the current Status as JSON.
func (b *Board) MarshalJSON() (data []byte, err error) {
	b.Update(func(s *Status) {
		s.Now = time.Now()
		s.MemoryBytes = memoryBytes()
		s.Stall = b.stall()
		data, err = json.Marshal(s)
	})
	return data, err
}

// memoryBytes returns the memory that Go's runtime counts against its memory limit. In a build without cgo, that
// includes Pebble's cache.
func memoryBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
