// Package group divides the buckets of a job's tables among the job's instances (processes). The instances of one job
// form an instance group.
//
// It borrows the group membership protocol that Kafka has for consumers. Kafka's group coordinator tracks the members
// and detects failures. Whenever the members change, it starts a rebalance and elects a leader, and the leader computes
// each member's assignment of buckets.
//
// Correctness does not depend on any of this. An instance that wrongly believes that it owns a bucket fails when it
// commits, because the table stores a token that identifies each bucket's current owner.
//
// A Member runs two goroutines: one talks to the coordinator, and one checks that the tables are reachable. Call Enter,
// Hold and Leave from one goroutine at a time.
package group

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
)

// Config describes the instance group to join, and the instance that joins it.
type Config struct {
	// Client is connected to the Kafka cluster whose coordinator manages the instance group.
	Client *kgo.Client
	// ID is the group id in Kafka.
	ID string
	// Jobs holds the fingerprint of this instance's job (a hash of its SQL, tables and sources), followed by the
	// fingerprints of the other jobs that it may run beside during a rolling upgrade.
	Jobs []string
	// Timeout is how long the instance may be silent, or unable to reach its tables, before its buckets are reassigned.
	Timeout time.Duration
	// Probe checks that the instance can reach the storage of its tables.
	Probe func(context.Context) error
	// Finite is set if the job ends by itself. Such a job is not interrupted merely to take on more buckets.
	Finite bool
	// OnSpare is called when a rebalance leaves the instance with no buckets. It must not call the Member's methods.
	OnSpare func()
	Log     *zap.Logger
}

// Member is one instance's membership of an instance group.
type Member struct {
	Config
	// stop ends the Member's goroutines, and running waits for them.
	stop    context.CancelFunc
	running sync.WaitGroup

	// Only the goroutine that talks to the coordinator uses the member id and the generation, which the coordinator
	// gives.
	id         string
	generation int32

	// mu guards the fields below. Change them through update, so that await notices.
	mu sync.Mutex
	// changed is closed and replaced by each call of update.
	changed chan struct{}
	// request is what the instance will send at the next rebalance. It includes the current assignment.
	request request
	// settled is set if the latest rebalance is complete and has given every bucket an owner.
	settled bool
	// heartbeats counts the heartbeats that the coordinator has accepted.
	heartbeats int
	// failures counts the failed requests and probes, and the times that the assignment was lost.
	failures int
	// cutOff is set while the tables have been unreachable for longer than Timeout.
	cutOff bool
	// fatal is the error with which the coordinator has rejected the instance for good.
	fatal error
}

// Join starts to join an instance group in the background. tables holds the number of buckets of each table that the
// instance can write. The caller must call Leave.
func Join(c Config, tables map[string]int) *Member {
	ctx, stop := context.WithCancel(context.Background())
	m := &Member{Config: c, stop: stop, changed: make(chan struct{}), request: request{Tables: tables}}
	m.running.Go(func() { m.runMembership(ctx) })
	m.running.Go(func() { m.watchTables(ctx) })
	return m
}

// Enter waits until the coordinator has accepted the instance, and returns an error if it has rejected it. If ctx ends
// first, Enter returns nil.
//
// It also waits for the first successful heartbeat. That gives instances that start together the time to find each
// other, so that the first of them does not begin to write all buckets.
func (m *Member) Enter(ctx context.Context) error {
	return unlessCancelled(ctx, m.await(ctx, func() bool { return m.heartbeats > 0 }))
}

// Leave leaves the instance group, so that the buckets are reassigned without waiting for the timeout.
func (m *Member) Leave() {
	m.stop()
	m.running.Wait()
	m.sendLeave()
}

// update calls change with the lock held, and wakes all calls of await.
func (m *Member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await blocks until a condition is true, and then returns nil. It calls the condition with the lock held. It returns
// an error if ctx ends or if the coordinator rejects the instance.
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

// unlessCancelled returns err, or nil if ctx has ended. A requested stop is not an error.
func unlessCancelled(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// probe runs Config.Probe with a time limit, and counts a failure in m.failures.
func (m *Member) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout/2)
	defer cancel()
	err := m.Probe(ctx)
	if err != nil {
		m.update(func() { m.failures++ })
	}
	return err
}

// watchTables probes the tables regularly, and keeps m.cutOff up to date. An instance that reaches Kafka but not its
// tables cannot commit, yet looks healthy to the coordinator. So it must leave the instance group by itself.
func (m *Member) watchTables(ctx context.Context) {
	lastReached := time.Now()
	wasCutOff := false
	for sleep(ctx, m.Timeout/5) {
		err := m.probe(ctx)
		if err == nil {
			lastReached = time.Now()
		}
		isCutOff := err != nil && time.Since(lastReached) > m.Timeout
		if isCutOff == wasCutOff || ctx.Err() != nil {
			continue
		}
		wasCutOff = isCutOff
		if isCutOff {
			m.Log.Warn("cannot reach the tables, and stays out of the group until it can", zap.Error(err))
		}
		m.update(func() { m.cutOff = isCutOff })
	}
}

// sleep waits for the duration d. It reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
