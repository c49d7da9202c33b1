package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"merger/internal/source/login"
)

const (
	// protocolType keeps consumers out. The protocols are the jobs' fingerprints, so the coordinator refuses another job.
	protocolType = "merger"
	// beatInterval is short, since a heartbeat is also how an instance learns that another has come or gone.
	beatInterval = 250 * time.Millisecond
)

// attend joins, and stays as long as it can, again and again.
func (m *Member) attend(ctx context.Context) {
	for heard, warned := time.Now(), false; ctx.Err() == nil; {
		if m.await(ctx, func() bool { return !m.cutOff }) != nil {
			return
		}
		sent, err := m.join(ctx)
		for err == nil && ctx.Err() == nil && !m.hasNews(sent) {
			heard = time.Now()
			warned = false
			err = m.beat(ctx, heard)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, kerr.RebalanceInProgress), errors.Is(err, kerr.MemberIDRequired):
			heard = time.Now()
		case err == nil:
			if m.isCutOff() {
				m.lose()
				m.leave()
			}
		case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration):
			m.Log.Warn("has been dropped from the group, and joins again")
			m.lose()
			m.id = ""
		case errors.Is(err, kerr.InconsistentGroupProtocol), errors.Is(err, kerr.InvalidSessionTimeout), errors.Is(err, kerr.GroupAuthorizationFailed),
			errors.Is(err, kerr.InvalidGroupID), errors.Is(err, kerr.GroupMaxSizeReached), errors.Is(err, kerr.SaslAuthenticationFailed):
			err = m.explain(ctx, err)
			m.update(func() { m.fatal = err })
			return
		default:
			m.update(func() { m.troubles++ })
			if !warned {
				m.Log.Warn("cannot reach the group's coordinator, and keeps trying", zap.Error(login.Explain(err)))
				warned = true
			}
			if time.Since(heard) > m.Timeout {
				m.lose()
			}
			sleep(ctx, beatInterval)
		}
	}
}

func (m *Member) isCutOff() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cutOff
}

// lose gives up the buckets, which the others have by now.
func (m *Member) lose() {
	m.update(func() {
		m.request.Given = nil
		m.request.Busy = nil
		m.settled = false
		m.troubles++
	})
}

// hasNews reports whether the instance must join again: it has let go of what others wait for, or has other tables.
func (m *Member) hasNews(sent request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.request
	return m.cutOff || !maps.Equal(sent.Tables, now.Tables) || (!now.Given.covers(sent.Busy) && now.Given.covers(now.Busy))
}

// join takes part in one rebalance, and returns what it has asked for.
func (m *Member) join(ctx context.Context) (sent request, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*m.Timeout)
	defer cancel()
	m.update(func() {
		sent = m.request
		m.settled = false
	})
	metadata, _ := json.Marshal(sent) // It is plain data.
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
		return sent, err
	}
	err = kerr.ErrorForCode(joined.ErrorCode)
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.id = joined.MemberID
		m.generation = joined.Generation
	}
	if err != nil {
		return sent, err
	}
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group = m.ID
	sync.MemberID = m.id
	sync.Generation = m.generation
	sync.ProtocolType = new(protocolType)
	sync.Protocol = joined.Protocol
	sync.GroupAssignment = lead(joined.Members)
	synced, err := sync.RequestWith(ctx, m.Client)
	if err != nil {
		return sent, err
	} else if err := kerr.ErrorForCode(synced.ErrorCode); err != nil {
		return sent, err
	}
	var given assignment
	_ = json.Unmarshal(synced.MemberAssignment, &given) // Without one it is a spare.
	m.update(func() {
		if !maps.Equal(sent.Tables, m.request.Tables) {
			return
		} else if len(given.Buckets) == 0 && given.Settled {
			m.Spare()
		}
		m.request.Given = given.Buckets
		m.request.Generation = m.generation
		m.settled = given.Settled
	})
	return sent, nil
}

// lead returns the assignments. Only the leader is told of any members.
func lead(members []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	requests := map[string]request{}
	for _, member := range members {
		var r request
		_ = json.Unmarshal(member.ProtocolMetadata, &r) // One that cannot be understood gets nothing.
		requests[member.MemberID] = r
	}
	for member, given := range assign(requests) {
		data, _ := json.Marshal(given)
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: data})
	}
	return assignments
}

// beat waits, and sends a heartbeat. It tries again until the session that was last confirmed at a time must be over.
func (m *Member) beat(ctx context.Context, heard time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, heard.Add(m.Timeout))
	defer cancel()
	for sleep(ctx, beatInterval) {
		beat := kmsg.NewPtrHeartbeatRequest()
		beat.Group = m.ID
		beat.MemberID = m.id
		beat.Generation = m.generation
		reply, err := beat.RequestWith(ctx, m.Client)
		if err == nil {
			err = kerr.ErrorForCode(reply.ErrorCode)
			if err == nil {
				m.update(func() { m.beats++ })
			}
			if !kerr.IsRetriable(err) {
				return err
			}
		}
		m.update(func() { m.troubles++ })
	}
	return ctx.Err()
}

func (m *Member) leave() {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = m.ID
	leave.MemberID = m.id
	leave.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	_, _ = leave.RequestWith(ctx, m.Client) // Failing that, the session runs out.
	m.id = ""
}

func (m *Member) explain(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the brokers refuse a --group-timeout of %s; keep it between their group.min.session.timeout.ms and group.max.session.timeout.ms", m.Timeout)
	case !errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("cannot join the Kafka group %s; the login needs the right to read it: %w", m.ID, err)
	}
	describe := kmsg.NewPtrDescribeGroupsRequest()
	describe.Groups = []string{m.ID}
	theirs := "ITS_JOB"
	if reply, err := describe.RequestWith(ctx, m.Client); err == nil && len(reply.Groups) == 1 {
		if g := reply.Groups[0]; g.ProtocolType != protocolType {
			return fmt.Errorf("the Kafka group %s is in use by others than merger; give --group another name", m.ID)
		} else if g.Protocol != "" {
			theirs = g.Protocol
		}
	}
	return fmt.Errorf("the group runs the job %s, and this is %s: the job file, its tables, its topics or a -D differs; start the same job, "+
		"or to replace the instances one by one, add --replaces %[1]s", theirs, m.Jobs[0])
}
