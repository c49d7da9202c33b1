// Package group has Kafka's group coordinator divide a job's buckets among its instances.
//
// The coordinator keeps the membership and notices failures, and the member that it makes leader runs assign. No safety rests
// on any of that: an instance that wrongly believes that it has a bucket is fenced by the table.
package group

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
)

// Config says which group an instance joins.
type Config struct {
	Client *kgo.Client
	// ID is the group's in Kafka.
	ID string
	// Jobs are the fingerprints of the jobs that it may run beside, its own first.
	Jobs []string
	// Timeout is how long it may be silent, or cut off from its tables, before its buckets move.
	Timeout time.Duration
	// Probe fails while it is cut off from its tables.
	Probe func(context.Context) error
	// Finite says that the work ends by itself, and is therefore not stopped just to take more buckets.
	Finite bool
	// Spare is called when the group has no bucket for it.
	Spare func()
	Log   *zap.Logger
}

// Member is an instance's place in its group.
type Member struct {
	Config
	stop    context.CancelFunc
	running sync.WaitGroup
	// id and generation belong to the goroutine that talks to the coordinator.
	id         string
	generation int32

	mu sync.Mutex
	// changed is closed, and replaced, whenever anything below changes.
	changed chan struct{}
	request request
	settled bool
	// beats counts the heartbeats that have found all in order, and troubles the requests and probes that have failed.
	beats, troubles int
	cutOff          bool
	fatal           error
}

// Join starts to take part, for tables with so many buckets each. The Member must be left.
func Join(c Config, tables map[string]int) *Member {
	ctx, stop := context.WithCancel(context.Background())
	m := &Member{Config: c, stop: stop, changed: make(chan struct{}), request: request{Tables: tables}}
	m.running.Go(func() { m.attend(ctx) })
	m.running.Go(func() { m.watchTables(ctx) })
	return m
}

// Enter waits until the group has taken the instance, or refused it. It waits for a heartbeat too, so that instances that start
// together have met before one of them begins with all buckets.
func (m *Member) Enter(ctx context.Context) error {
	return unlessStopped(ctx, m.await(ctx, func() bool { return m.beats > 0 }))
}

// Leave gives the buckets up at once.
func (m *Member) Leave() {
	m.stop()
	m.running.Wait()
	m.leave()
}

func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await returns once a condition holds, which it tests under the lock.
func (m *Member) await(ctx context.Context, holds func() bool) error {
	for {
		m.mu.Lock()
		done := m.fatal == nil && holds()
		changed := m.changed
		fatal := m.fatal
		m.mu.Unlock()
		if done || fatal != nil {
			return fatal
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ErrMoved says that the work is to be begun again, with the buckets that the instance has then.
var ErrMoved = errors.New("the instance's buckets have changed")

// Hold waits for buckets, and calls work with them and a context that ends when they change.
//
// It returns ErrMoved unless ctx is done, the work has ended with the last buckets that it will get, or it has failed although
// Kafka and the tables were within reach all the time.
func (m *Member) Hold(ctx context.Context, tables map[string]int, work func(context.Context, Buckets) error) error {
	var held Buckets
	var troubles int
	m.update(func() {
		if !maps.Equal(tables, m.request.Tables) {
			m.request.Tables = tables
			m.request.Given = nil
		}
	})
	if err := m.await(ctx, func() bool {
		held = m.request.Given
		troubles = m.troubles
		m.request.Busy = held
		return len(held) > 0
	}); err != nil {
		return unlessStopped(ctx, err)
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_ = m.await(working, func() bool { return !m.request.Given.covers(held) || (!m.Finite && !held.covers(m.request.Given)) })
	}()
	err := work(working, held)
	moved := working.Err() != nil
	m.update(func() { m.request.Busy = nil })
	if ctx.Err() != nil {
		return err
	} else if err == nil && moved {
		return ErrMoved
	}
	return m.judge(ctx, err, held, troubles)
}

// judge looks at the group afresh, once work has failed or has ended by itself.
func (m *Member) judge(ctx context.Context, err error, held Buckets, troubles int) error {
	if err != nil {
		_ = m.probe(ctx) // It counts a failure as trouble.
	}
	beats := -1
	troubled := false
	same := false
	// The first heartbeat may have been on its way.
	if waitErr := m.await(ctx, func() bool {
		if beats < 0 {
			beats = m.beats
		}
		troubled = m.troubles != troubles
		same = reflect.DeepEqual(held, m.request.Given)
		return m.beats >= beats+2 && (m.settled || err != nil) || (err == nil && m.settled && same)
	}); waitErr != nil {
		return errors.Join(err, unlessStopped(ctx, waitErr))
	}
	if err != nil && troubled {
		return errors.Join(ErrMoved, err)
	} else if err == nil && !same {
		return ErrMoved
	}
	return err
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func (m *Member) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout/2)
	defer cancel()
	err := m.Probe(ctx)
	if err != nil {
		m.update(func() { m.troubles++ })
	}
	return err
}

// watchTables has an instance that cannot commit leave the group, whose coordinator would otherwise see nothing wrong.
func (m *Member) watchTables(ctx context.Context) {
	for reached, cutOff := time.Now(), false; sleep(ctx, m.Timeout/5); {
		err := m.probe(ctx)
		if err == nil {
			reached = time.Now()
		}
		if now := err != nil && time.Since(reached) > m.Timeout; now != cutOff && ctx.Err() == nil {
			cutOff = now
			if cutOff {
				m.Log.Warn("cannot reach the tables, and stays out of the group until it can", zap.Error(err))
			}
			m.update(func() { m.cutOff = cutOff })
		}
	}
}

// sleep reports false if ctx is done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
