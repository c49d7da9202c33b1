package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/runtime"
	"merger/internal/runtime/group"
	"merger/internal/runtime/status"
	"merger/internal/source"
)

// An instance group is several processes, called instances, that run one job together. Each table's keys are hashed
// into buckets, and Kafka's group coordinator gives each instance an assignment: the buckets that it writes.
//
// A run (one start of a job) claims what it writes by committing its unique id, the owner token, to the table. A run
// that finds another token in place of its own has been fenced, and must stop writing.

// errRescaled ends an instance's job when a table's number of buckets has changed, so that the instance asks its group
// for a new assignment.
var errRescaled = errors.New("a table has another number of buckets")

// Group describes the instance group that this process joins.
type Group struct {
	Name string
	// Script is the text of the job, which must be the same in all instances.
	Script string
	// Replaces is "", or the fingerprint of an older version of the job. For a rolling upgrade, this instance may then
	// join a group whose instances still run that version.
	Replaces string
	// Timeout is how long an instance may be silent before its buckets move to the others.
	Timeout time.Duration
}

// Coordinator returns the source whose brokers coordinate a job's instance group, or nil if the job reads no Kafka.
func Coordinator(plan *config.Job) *source.KafkaConfig {
	for _, s := range plan.Sources {
		if kafka, isKafka := s.Source.(*source.KafkaConfig); isKafka {
			return kafka
		}
	}
	return nil
}

// fingerprint is a hash of the job's tables, its sources and its text. Differences in white space do not count.
func (g *Group) fingerprint(plan *config.Job) string {
	words := strings.Fields(g.Script)
	for _, table := range plan.Tables {
		words = append(words, table.Location())
	}
	for _, s := range plan.Sources {
		words = append(words, s.String())
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(words, " "))))
}

// nameInGroup returns the name under which the instance group assigns a table's buckets. It includes the number of
// buckets, so that an assignment no longer applies once that number has changed.
//
// A table that may keep durable state is assigned as a whole, since a source row can move from one bucket to another,
// or be joined in several. The group then sees it as a table of one bucket.
func nameInGroup(plan *config.Job, table *catalog.Table) string {
	name := fmt.Sprint(table.Name, "/", bucketCount(table))
	if hasOneOwner(plan, table) {
		name += "/whole"
	}
	return name
}

// hasOneOwner reports whether all buckets of a table go to one instance. Those of a table that reads a stored table
// must, since instances that began at different snapshots would number that table's changes differently.
func hasOneOwner(plan *config.Job, table *catalog.Table) bool {
	return plan.KeepsState(table) || plan.ReadsStoredTables(table)
}

func bucketCount(table *catalog.Table) int { return max(1, table.Options.Buckets) }

// bucketCounts returns the number of buckets that the group assigns for each table, by nameInGroup.
func bucketCounts(plan *config.Job) map[string]int {
	counts := map[string]int{}
	for _, table := range plan.Tables {
		count := bucketCount(table)
		if hasOneOwner(plan, table) {
			count = 1
		}
		counts[nameInGroup(plan, table)] = count
	}
	return counts
}

// instance runs a job for the buckets that its instance group assigns to it.
type instance struct {
	runner *Runner
	member *group.Member
	// plan is replaced when the job is planned again, after a table has been altered.
	plan *config.Job
	// tokenPrefix is the prefix of the owner tokens of all instances of the group.
	tokenPrefix string
	// earlierTokens holds the owner tokens that the tables had when this instance started.
	earlierTokens []string
}

// join makes the process a member of its instance group, until leave is called.
func (r *Runner) join(ctx context.Context, plan *config.Job) (in *instance, leave func(), err error) {
	if !r.isEndless(plan) && len(plan.Phases(false)) > 1 {
		return nil, nil, errors.New("the job reads tables that it fills, and one instance cannot tell when another " +
			"has caught up; run it either without --group or without an end")
	}
	in = &instance{runner: r, plan: plan, tokenPrefix: r.Group.Name + "/"}
	in.earlierTokens, err = ownerTokens(ctx, plan.Tables)
	if err != nil {
		return nil, nil, err
	}
	client, err := Coordinator(plan).NewClient()
	if err != nil {
		return nil, nil, err
	}
	fingerprint := r.Group.fingerprint(plan)
	fingerprints := []string{fingerprint}
	if r.Group.Replaces != "" && r.Group.Replaces != fingerprint {
		fingerprints = append(fingerprints, r.Group.Replaces)
	}
	r.Log.Info("joining", zap.String("group", r.Group.Name), zap.String("job", fingerprint))
	in.member = group.Join(group.Config{
		Client:  client,
		ID:      "merger-" + r.Group.Name,
		Timeout: r.Group.Timeout,
		Log:     r.Log,
		Finite:  !r.isEndless(plan),
		Jobs:    fingerprints,
		OnSpare: func() {
			r.Log.Info("has no bucket, and waits as a spare")
			r.Board.SetState(status.Spare)
		},
		Probe: func(ctx context.Context) error { return probeTables(ctx, plan.Tables) },
	}, bucketCounts(plan))
	return in, func() {
		in.member.Leave()
		client.Close()
	}, nil
}

// ownerTokens returns the owner tokens in the newest snapshots of some tables, and "", which is the owner of a source
// that no run has claimed.
func ownerTokens(ctx context.Context, tables []*catalog.Table) ([]string, error) {
	tokens := []string{""}
	for _, table := range tables {
		progress, err := latestProgress(ctx, table)
		if err != nil {
			return nil, err
		}
		for _, stored := range progress.Sources {
			tokens = append(tokens, stored.Owner)
			for _, buckets := range stored.ByBucket {
				tokens = append(tokens, buckets.Owner)
			}
		}
	}
	return tokens, nil
}

// probeTables fails if the storage of any table does not answer.
func probeTables(ctx context.Context, tables []*catalog.Table) error {
	for _, table := range tables {
		if _, err := table.HasNewerSchema(ctx); err != nil {
			return err
		}
	}
	return nil
}

// isOutsider reports whether an owner token belongs to a run that is newer than this instance and is no member of its
// group. The instance stops when such a run fences it, and does not claim its buckets back.
func (in *instance) isOutsider(token string) bool {
	return !strings.HasPrefix(token, in.tokenPrefix) && !slices.Contains(in.earlierTokens, token)
}

// run runs the job, and starts it again whenever the instance's assignment changes or may have been lost.
func (in *instance) run(ctx context.Context) error {
	for {
		var jobErr error
		err := in.member.Hold(ctx, bucketCounts(in.plan), func(ctx context.Context, assigned group.Buckets) error {
			jobErr = in.runAssignment(ctx, assigned)
			return jobErr
		})
		fenced, isFenced := errors.AsType[*checkpoint.FencedError](jobErr)
		isRescaled := errors.Is(jobErr, errRescaled)
		mayStartAgain := isFenced || isRescaled ||
			errors.Is(err, group.ErrAssignmentChanged) || errors.Is(jobErr, checkpoint.ErrInDoubt)
		switch {
		case isFenced && in.isOutsider(fenced.By), errors.Is(jobErr, checkpoint.ErrReplaced):
			return jobErr
		case ctx.Err() != nil && (isFenced || isRescaled):
			return nil
		case ctx.Err() != nil, !mayStartAgain:
			return err
		case jobErr != nil && !isRescaled:
			in.runner.Log.Warn("this instance restarts the job with the buckets that it has now", zap.Error(jobErr))
		}
	}
}

func (in *instance) runAssignment(ctx context.Context, assigned group.Buckets) error {
	host, _ := os.Hostname() // The name only helps people to tell the instances apart.
	options := in.runner.Options
	options.Assignment = &runtime.Assignment{
		Buckets: map[string][]int32{},
		Name:    fmt.Sprint(in.tokenPrefix, host, ":", os.Getpid(), "/"),
		Yields:  in.isOutsider,
	}
	for _, table := range in.plan.Tables {
		buckets := assigned[nameInGroup(in.plan, table)]
		if len(buckets) > 0 && hasOneOwner(in.plan, table) {
			buckets = nil
			for bucket := range int32(bucketCount(table)) {
				buckets = append(buckets, bucket)
			}
		}
		options.Assignment.Buckets[table.Location()] = buckets
	}
	return in.runner.runJob(ctx, in.plan, options, in.rebind)
}

// rebind plans the job again after a change of schema, and keeps the new plan for later assignments. It returns
// errRescaled if a table's number of buckets has changed.
func (in *instance) rebind(ctx context.Context, old *config.Job, cause error) (*config.Job, error) {
	next, err := in.runner.rebind(ctx, old, cause)
	if err != nil {
		return nil, err
	}
	in.plan = next
	if !maps.Equal(bucketCounts(old), bucketCounts(next)) {
		return nil, errRescaled
	}
	return next, nil
}
