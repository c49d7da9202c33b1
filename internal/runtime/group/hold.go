package group

import (
	"context"
	"errors"
	"maps"
	"reflect"
)

// This file runs the job's work on the buckets that the instance has been assigned. An instance is one of the processes
// that share a job, which together are an instance group. A bucket is a hash partition of a table. The Member's other
// goroutines keep the assignment, m.request.Assigned, up to date. m.await blocks until a condition on such fields is
// true.

// ErrAssignmentChanged tells the caller of Hold to call it again, to restart the work with the instance's new buckets.
var ErrAssignmentChanged = errors.New("the instance's buckets have changed")

// Hold waits until the instance has been assigned buckets, and then calls work with them. It cancels work's context
// when the assignment changes. tables holds the number of buckets of each table, which may have changed since Join.
//
// Hold returns work's own result in three cases:
//   - ctx has ended.
//   - work has succeeded, and the instance will get no other buckets.
//   - work has failed, although Kafka and the tables were reachable the whole time.
//
// Otherwise its error wraps ErrAssignmentChanged, unless the coordinator has rejected the instance for good.
func (m *Member) Hold(ctx context.Context, tables map[string]int, work func(context.Context, Buckets) error) error {
	m.update(func() {
		if !maps.Equal(tables, m.request.Tables) {
			m.request.Tables = tables
			m.request.Assigned = nil
		}
	})
	held, failuresBefore, err := m.awaitAssignment(ctx)
	if err != nil {
		return unlessCancelled(ctx, err)
	}
	working, stopWork := context.WithCancel(ctx)
	defer stopWork()
	go func() {
		defer stopWork()
		_ = m.await(working, func() bool { return m.mustRestartWork(held) }) // An error also stops the work.
	}()
	err = work(working, held)
	wasInterrupted := working.Err() != nil
	m.update(func() { m.request.Busy = nil })
	switch {
	case ctx.Err() != nil:
		return err
	case err != nil:
		return m.afterFailure(ctx, err, failuresBefore)
	case wasInterrupted:
		return ErrAssignmentChanged
	}
	return m.afterSuccess(ctx, held)
}

// awaitAssignment waits until the instance has buckets, and marks them as busy, so that no other instance is given
// them, in the same critical section. It also returns the value of m.failures at that moment.
func (m *Member) awaitAssignment(ctx context.Context) (held Buckets, failures int, err error) {
	err = m.await(ctx, func() bool {
		held = m.request.Assigned
		failures = m.failures
		m.request.Busy = held
		return len(held) > 0
	})
	return held, failures, err
}

// mustRestartWork reports whether the assignment has changed so that the work on the held buckets must stop. The caller
// must hold the lock.
func (m *Member) mustRestartWork(held Buckets) bool {
	hasLost := !m.request.Assigned.containsAll(held)
	hasGained := !held.containsAll(m.request.Assigned)
	return hasLost || (hasGained && !m.Finite)
}

// freshHeartbeatCount returns the value of m.heartbeats at which the coordinator will have answered a heartbeat that
// was sent after this call. That takes two more heartbeats, because the first may be in flight already.
func (m *Member) freshHeartbeatCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heartbeats + 2
}

// afterFailure returns Hold's result when work has failed with workErr. If Kafka or the tables were unreachable at any
// time during the work, that may be the cause, so the work is restarted.
func (m *Member) afterFailure(ctx context.Context, workErr error, failuresBefore int) error {
	_ = m.probe(ctx) // A failed probe counts in m.failures.
	fresh := m.freshHeartbeatCount()
	wasUnreachable := false
	err := m.await(ctx, func() bool {
		wasUnreachable = m.failures != failuresBefore
		return m.heartbeats >= fresh
	})
	if err != nil {
		return errors.Join(workErr, unlessCancelled(ctx, err))
	}
	if wasUnreachable {
		return errors.Join(ErrAssignmentChanged, workErr)
	}
	return workErr
}

// afterSuccess returns Hold's result when work has ended by itself. It waits until a rebalance has given every bucket
// an owner, because the instance may have been assigned more buckets, which still need to be written.
func (m *Member) afterSuccess(ctx context.Context, held Buckets) error {
	fresh := m.freshHeartbeatCount()
	isUnchanged := false
	err := m.await(ctx, func() bool {
		isUnchanged = reflect.DeepEqual(held, m.request.Assigned)
		return m.settled && (isUnchanged || m.heartbeats >= fresh)
	})
	if err != nil {
		return unlessCancelled(ctx, err)
	}
	if !isUnchanged {
		return ErrAssignmentChanged
	}
	return nil
}
