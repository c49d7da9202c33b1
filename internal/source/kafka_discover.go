package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
)

// availabilityInterval is how often an unavailable partition is tried, until it can be read for the first time.
const availabilityInterval = time.Second

// survey is one look at the cluster, taken beside the fetches so that a slow answer holds no partition up.
type survey struct {
	// finished is done once the other fields are set. It is a context so that it can end a poll.
	finished context.Context
	cluster  *cluster
	err      error
}

func (c *consumer) discovers() bool { return !c.bounded && c.discoverEvery > 0 }

// startSurvey starts the next survey after its delay. If there is nothing to look for, that survey never finishes.
func (c *consumer) startSurvey(ctx context.Context) *survey {
	fetched := map[Stream]bool{}
	waits := c.awaitsNewPartition
	for stream, p := range c.partitions {
		fetched[stream] = !p.waiting
		waits = waits || p.waiting
	}
	delay := c.discoverEvery
	if waits {
		delay = availabilityInterval
	} else if !c.discovers() {
		return &survey{finished: context.Background()}
	}
	finished, finish := context.WithCancel(context.Background())
	s := &survey{finished: finished}
	go func() {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			s.cluster, s.err = c.lookBeyond(ctx, fetched)
			finish()
		}
	}()
	return s
}

// lookBeyond returns the cluster with the offsets of the partitions that are not being fetched.
func (k *kafka) lookBeyond(ctx context.Context, fetched map[Stream]bool) (c *cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	c, err = k.findPartitions(ctx)
	if err != nil {
		return nil, err
	}
	k.listRanges(ctx, c, slices.DeleteFunc(c.streams(), func(s Stream) bool { return fetched[s] }))
	return c, nil
}

// applySurvey adds new partitions and topics from their start, begins to fetch the partitions that have become
// available, and notices a topic that was replaced.
func (c *consumer) applySurvey(s *survey) error {
	if errors.As(s.err, new(missingTopic)) {
		return s.err
	}
	if s.err != nil {
		c.brokerLog.warn("cannot look for new partitions", zap.Error(c.explainFailure(s.err)))
		return nil //nolint:nilerr // The next round looks again.
	}
	c.awaitsNewPartition = false
	for _, stream := range s.cluster.streams() {
		r := s.cluster.partitions[stream]
		p, known := c.partitions[stream]
		switch {
		case known:
			if err := s.cluster.check(p.position); err != nil {
				return err
			}
			p.position = r.identify(p.position)
			if p.waiting {
				c.add(p.position, p.stop, r)
			} else if !errors.Is(r.err, errNotListed) {
				c.warnUnavailable(stream, r)
			}
		case !c.discovers():
		case r.err != nil:
			c.awaitsNewPartition = true
			c.warnUnavailable(stream, r)
		default:
			c.runtime.Log.Info("reading a new partition", zap.Stringer("stream", stream))
			c.add(r.first(stream, r.start), noStop, r)
		}
	}
	return nil
}

func (c *consumer) warnUnavailable(stream Stream, r logRange) {
	c.brokerLog.warn("waiting for a partition, and reading the others", zap.Error(unavailablePartition{stream, r.err}))
}
