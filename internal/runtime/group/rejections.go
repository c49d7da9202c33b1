package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rejections lists the errors with which Kafka's group coordinator refuses an instance (one of the processes that share
// a job) for good, so that joining again would not help.
var rejections = []error{
	kerr.InconsistentGroupProtocol,
	kerr.InvalidSessionTimeout,
	kerr.GroupAuthorizationFailed,
	kerr.InvalidGroupID,
	kerr.GroupMaxSizeReached,
	kerr.SaslAuthenticationFailed,
}

// explainRejection turns one of the rejections into an error that tells the user what to change.
func (m *Member) explainRejection(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the brokers refuse a --group-timeout of %s; "+
			"keep it between their group.min.session.timeout.ms and group.max.session.timeout.ms", m.Timeout)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return m.explainDifferentJob(ctx)
	}
	return fmt.Errorf("cannot join the Kafka group %s; the login needs the right to read it: %w", m.ID, err)
}

// explainDifferentJob asks the coordinator which job the existing members run, and returns an error that says so.
func (m *Member) explainDifferentJob(ctx context.Context) error {
	describe := kmsg.NewPtrDescribeGroupsRequest()
	describe.Groups = []string{m.ID}
	runningJob := "ITS_JOB" // This placeholder stays if the coordinator does not say.
	if reply, err := describe.RequestWith(ctx, m.Client); err == nil && len(reply.Groups) == 1 {
		described := reply.Groups[0]
		if described.ProtocolType != protocolType {
			return fmt.Errorf("the Kafka group %s is in use by consumers other than merger; give --group another name",
				m.ID)
		}
		runningJob = cmp.Or(described.Protocol, runningJob)
	}
	return fmt.Errorf("the group runs the job %s, and this is %s: the job file, its tables, its topics or a -D "+
		"differs; start the same job, or to replace the instances one by one, add --replaces %[1]s",
		runningJob, m.Jobs[0])
}
