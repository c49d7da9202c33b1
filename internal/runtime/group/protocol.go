package group

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"merger/internal/source/login"
)

// This file speaks Kafka's group membership protocol with the group coordinator: JoinGroup and SyncGroup for each
// rebalance, Heartbeat in between, and LeaveGroup at the end. Where Kafka's consumers divide partitions, the instances
// of a job divide the buckets (hash partitions) of its tables.

const (
	// protocolType is sent in JoinGroup. The coordinator rejects members with a different protocol type, which keeps
	// Kafka consumers out of the instance group. The names of the protocols are the jobs' fingerprints (hashes of their
	// SQL, tables and sources), so the coordinator also rejects an instance that runs a different job.
	protocolType = "merger"
	// heartbeatInterval is short, because the answer to a heartbeat is how an instance learns that a rebalance has
	// begun.
	heartbeatInterval = 250 * time.Millisecond
)

// runMembership keeps the instance in the instance group until ctx ends or the coordinator rejects the instance for
// good. Each round takes part in one rebalance, and then sends heartbeats until the next rebalance is due.
func (m *Member) runMembership(ctx context.Context) {
	// lastContact is when the coordinator last confirmed the membership.
	lastContact := time.Now()
	warned := false
	for ctx.Err() == nil {
		if err := m.await(ctx, func() bool { return !m.cutOff }); err != nil {
			return
		}
		err := m.joinAndHeartbeat(ctx, func() {
			lastContact = time.Now()
			warned = false
		})
		switch {
		case ctx.Err() != nil, isAnyOf(err, kerr.RebalanceInProgress, kerr.MemberIDRequired):
			// These answers are the coordinator's normal way to ask for another JoinGroup request.
			lastContact = time.Now()
		case err == nil:
			// The instance itself needs a rebalance.
			if m.isCutOff() {
				m.dropAssignment()
				m.sendLeave()
			}
		case isAnyOf(err, kerr.UnknownMemberID, kerr.IllegalGeneration):
			m.Log.Warn("has been dropped from the group, and joins again")
			m.dropAssignment()
			m.id = ""
		case isAnyOf(err, rejections...):
			err = m.explainRejection(ctx, err)
			m.update(func() { m.fatal = err })
			return
		default:
			m.update(func() { m.failures++ })
			if !warned {
				m.Log.Warn("cannot reach the group's coordinator, and keeps trying", zap.Error(login.Explain(err)))
				warned = true
			}
			if time.Since(lastContact) > m.Timeout {
				m.dropAssignment()
			}
			sleep(ctx, heartbeatInterval)
		}
	}
}

// joinAndHeartbeat takes part in one rebalance, and then sends heartbeats until a request fails, ctx ends, or the
// instance needs another rebalance. It calls confirmed before each heartbeat, since the coordinator has then just
// accepted the previous request.
func (m *Member) joinAndHeartbeat(ctx context.Context, confirmed func()) error {
	sent, err := m.join(ctx)
	if err != nil {
		return err
	}
	for ctx.Err() == nil && !m.mustRejoin(sent) {
		confirmed()
		if err := m.heartbeat(ctx); err != nil {
			return err
		}
	}
	return nil
}

func isAnyOf(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (m *Member) isCutOff() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cutOff
}

// dropAssignment forgets the instance's buckets, which stops the work in Hold. It is called when the membership has
// ended, since other instances then take the buckets over.
func (m *Member) dropAssignment() {
	m.update(func() {
		m.request.Assigned = nil
		m.request.Busy = nil
		m.settled = false
		m.failures++
	})
}

// mustRejoin reports whether the request that the instance sent at the last rebalance is out of date. It is if the
// instance has since released buckets that another instance is waiting for, if its tables have changed, or if it has
// been unable to reach their storage for longer than Timeout.
func (m *Member) mustRejoin(sent request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.request
	hadToRelease := !current.Assigned.containsAll(sent.Busy)
	hasReleased := hadToRelease && current.Assigned.containsAll(current.Busy)
	return hasReleased || !maps.Equal(sent.Tables, current.Tables) || m.cutOff
}

// join takes part in one rebalance and stores the new assignment. It returns the request that it sent.
func (m *Member) join(ctx context.Context) (sent request, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*m.Timeout)
	defer cancel()
	m.update(func() {
		sent = m.request
		m.settled = false
	})
	joined, err := m.sendJoin(ctx, sent)
	if err != nil {
		return sent, err
	}
	received, err := m.sendSync(ctx, joined)
	if err != nil {
		return sent, err
	}
	m.update(func() {
		if !maps.Equal(sent.Tables, m.request.Tables) {
			return // The tables changed during the rebalance, so the assignment is already out of date.
		}
		if len(received.Buckets) == 0 && received.Settled {
			m.OnSpare()
		}
		m.request.Assigned = received.Buckets
		m.request.Generation = m.generation
		m.settled = received.Settled
	})
	return sent, nil
}

// sendJoin sends a JoinGroup request, and stores the member id and the generation from the answer.
func (m *Member) sendJoin(ctx context.Context, r request) (*kmsg.JoinGroupResponse, error) {
	metadata, _ := json.Marshal(r) // Encoding maps and numbers cannot fail.
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group = m.ID
	join.MemberID = m.id
	join.ProtocolType = protocolType
	join.SessionTimeoutMillis = int32(m.Timeout.Milliseconds())
	join.RebalanceTimeoutMillis = int32(m.Timeout.Milliseconds())
	for _, job := range m.Jobs {
		join.Protocols = append(join.Protocols, kmsg.JoinGroupRequestProtocol{Name: job, Metadata: metadata})
	}
	joined, err := join.RequestWith(ctx, m.Client)
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(joined.ErrorCode)
	// A new member's first request fails with MemberIDRequired, and that answer carries the id to use.
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.id = joined.MemberID
		m.generation = joined.Generation
	}
	return joined, err
}

// sendSync sends a SyncGroup request, which includes everyone's assignments if this instance is the leader. It returns
// this instance's assignment.
func (m *Member) sendSync(ctx context.Context, joined *kmsg.JoinGroupResponse) (assignment, error) {
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group = m.ID
	sync.MemberID = m.id
	sync.Generation = m.generation
	sync.ProtocolType = new(protocolType)
	sync.Protocol = joined.Protocol
	sync.GroupAssignment = assignAsLeader(joined.Members)
	synced, err := sync.RequestWith(ctx, m.Client)
	if err != nil {
		return assignment{}, err
	}
	if err := kerr.ErrorForCode(synced.ErrorCode); err != nil {
		return assignment{}, err
	}
	var received assignment
	_ = json.Unmarshal(synced.MemberAssignment, &received) // An empty or unreadable assignment means no buckets.
	return received, nil
}

// assignAsLeader computes the assignments of all members. The coordinator sends the list of members only to the leader,
// so on any other instance the result is empty.
func assignAsLeader(members []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	requests := map[string]request{}
	for _, member := range members {
		var r request
		_ = json.Unmarshal(member.ProtocolMetadata, &r) // A member whose request is unreadable gets no buckets.
		requests[member.MemberID] = r
	}
	for member, assigned := range assign(requests) {
		data, _ := json.Marshal(assigned) // Encoding maps and numbers cannot fail.
		assignments = append(assignments,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: data})
	}
	return assignments
}

// heartbeat waits for heartbeatInterval and sends a heartbeat. It retries transient errors for up to Timeout, by which
// time the coordinator has dropped the instance.
func (m *Member) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	for sleep(ctx, heartbeatInterval) {
		beat := kmsg.NewPtrHeartbeatRequest()
		beat.Group = m.ID
		beat.MemberID = m.id
		beat.Generation = m.generation
		reply, err := beat.RequestWith(ctx, m.Client)
		if err == nil {
			err = kerr.ErrorForCode(reply.ErrorCode)
			if err == nil {
				m.update(func() { m.heartbeats++ })
			}
			if !kerr.IsRetriable(err) {
				return err
			}
		}
		m.update(func() { m.failures++ })
	}
	return ctx.Err()
}

// sendLeave sends a LeaveGroup request, if the instance is a member.
func (m *Member) sendLeave() {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = m.ID
	leave.MemberID = m.id
	leave.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	_, _ = leave.RequestWith(ctx, m.Client) // If this fails, the coordinator drops the instance after the timeout.
	m.id = ""
}
