package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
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

// Group makes a run one of the instances that share a job.
type Group struct {
	Name string
	// Script is all of the job's text that must be the same for each.
	Script string
	// Replaces is the fingerprint of another job that it may run beside, or "".
	Replaces string
	Timeout  time.Duration
}

// Coordinator returns the source whose brokers keep a job's group, or nil if it reads no Kafka.
func Coordinator(plan *config.Job) *source.KafkaConfig {
	for _, s := range plan.Sources {
		if kafka, is := s.Source.(*source.KafkaConfig); is {
			return kafka
		}
	}
	return nil
}

func (g *Group) fingerprint(plan *config.Job) string {
	parts := strings.Fields(g.Script)
	for _, table := range plan.Tables {
		parts = append(parts, table.Location())
	}
	for _, s := range plan.Sources {
		parts = append(parts, s.String())
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(parts, " "))))
}

func slotsOf(table *catalog.Table) (name string, buckets int) {
	buckets = max(1, table.Options.Buckets)
	return fmt.Sprint(table.Name, "/", buckets), buckets
}

func slots(plan *config.Job) map[string]int {
	tables := map[string]int{}
	for _, table := range plan.Tables {
		name, buckets := slotsOf(table)
		tables[name] = buckets
	}
	return tables
}

// instance runs the part of a job that its group gives it.
type instance struct {
	*Runner
	*group.Member
	// prefix starts the tokens of the group's runs, and before holds the tokens that the tables had at this one's start.
	prefix string
	before []string
}

func (r *Runner) join(ctx context.Context, plan *config.Job) (_ *instance, leave func(), err error) {
	in := &instance{Runner: r, prefix: r.Group.Name + "/", before: []string{""}}
	for _, table := range plan.Tables {
		progress, err := latestProgress(ctx, table)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range progress.Sources {
			for _, share := range append(s.Shares, s.Of(0)) {
				in.before = append(in.before, share.Owner)
			}
		}
	}
	client, err := Coordinator(plan).NewClient()
	if err != nil {
		return nil, nil, err
	}
	c := group.Config{
		Client: client, ID: "merger-" + r.Group.Name, Timeout: r.Group.Timeout, Log: r.Log, Finite: !r.isEndless(plan),
		Jobs: slices.DeleteFunc(slices.Compact([]string{r.Group.fingerprint(plan), r.Group.Replaces}), func(job string) bool { return job == "" }),
		Spare: func() {
			r.Log.Info("has no bucket, and waits as a spare")
			r.Board.SetState(status.Spare)
		},
		Probe: func(ctx context.Context) (err error) {
			for i := 0; err == nil && i < len(plan.Tables); i++ {
				_, err = plan.Tables[i].HasNewerSchema(ctx)
			}
			return err
		},
	}
	r.Log.Info("joining", zap.String("group", r.Group.Name), zap.String("job", c.Jobs[0]))
	in.Member = group.Join(c, slots(plan))
	return in, func() {
		in.Leave()
		client.Close()
	}, nil
}

// isOutsider reports whether a token is that of a newer run outside the group, which the group then leaves the table to.
func (in *instance) isOutsider(token string) bool {
	return !strings.HasPrefix(token, in.prefix) && !slices.Contains(in.before, token)
}

// run is Runner.jobOnce for an instance. It begins again whenever its buckets change, or it may have lost them.
func (in *instance) run(ctx context.Context, plan *config.Job, options runtime.Options) error {
	host, _ := os.Hostname() // It is only for people.
	for {
		var failure error
		err := in.Hold(ctx, slots(plan), func(ctx context.Context, held group.Buckets) error {
			options.Claims = map[string]string{}
			options.Part = &runtime.Part{Buckets: map[string][]int32{}, Name: fmt.Sprint(in.prefix, host, ":", os.Getpid(), "/"), Yields: in.isOutsider}
			for _, table := range plan.Tables {
				name, _ := slotsOf(table)
				options.Part.Buckets[table.Location()] = held[name]
			}
			failure = in.jobOnce(ctx, plan, options)
			return failure
		})
		fenced, isFenced := errors.AsType[*checkpoint.FencedError](failure)
		switch {
		case isFenced && in.isOutsider(fenced.By), errors.Is(failure, checkpoint.ErrReplaced), needsRebind(failure):
			return failure
		case ctx.Err() != nil && isFenced:
			return nil
		case ctx.Err() != nil, !isFenced && !errors.Is(err, group.ErrMoved) && !errors.Is(failure, checkpoint.ErrInDoubt):
			return err
		case failure != nil:
			in.Runner.Log.Warn("begins again with the buckets that it has now", zap.Error(failure))
		}
	}
}
