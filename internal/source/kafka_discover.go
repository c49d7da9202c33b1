package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
)

// This file finds partitions while a consumer runs. A Stream is one Kafka partition, and a position is the offset of
// the next record to read from it. A partition is unavailable if the brokers cannot give its offsets, as when it has no
// leader. A partition that was unavailable when reading began is called waiting: it is not fetched until its position
// has been checked against those offsets.

// availabilityInterval is how often a waiting partition is checked for having become available.
const availabilityInterval = time.Second

// discovery is one search for new partitions, new topics, and waiting partitions that have become available. It runs in
// its own goroutine, so that a slow answer from the brokers does not delay fetching.
type discovery struct {
	// finished is cancelled once cluster and err are set. It is a context so that it can interrupt a poll.
	finished context.Context
	cluster  *cluster
	err      error
}

// discovers reports whether the consumer picks up partitions and topics that appear while it runs.
func (c *consumer) discovers() bool { return !c.bounded && c.discoveryInterval > 0 }

// startDiscovery schedules the next discovery. If there is nothing to look for, it returns a discovery that never
// finishes.
func (c *consumer) startDiscovery(ctx context.Context) *discovery {
	fetched := map[Stream]bool{}
	waits := c.awaitsNewPartition
	for stream, p := range c.partitions {
		fetched[stream] = !p.waiting
		waits = waits || p.waiting
	}
	delay := c.discoveryInterval
	if waits {
		delay = availabilityInterval
	} else if !c.discovers() {
		return &discovery{finished: context.Background()}
	}
	finished, finish := context.WithCancel(context.Background())
	s := &discovery{finished: finished}
	go func() {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			s.cluster, s.err = c.describeUnfetched(ctx, fetched)
			finish()
		}
	}()
	return s
}

// describeUnfetched returns all of the source's partitions, with offsets only for those that are not being fetched.
func (k *kafkaSource) describeUnfetched(ctx context.Context, fetched map[Stream]bool) (c *cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	c, err = k.findPartitions(ctx)
	if err != nil {
		return nil, err
	}
	k.listRanges(ctx, c, slices.DeleteFunc(c.streams(), func(s Stream) bool { return fetched[s] }))
	return c, nil
}

// applyDiscovery acts on a finished discovery. It starts to read new partitions from their beginning, and starts to
// fetch waiting partitions that have become available. It returns an error if a topic was deleted or recreated.
func (c *consumer) applyDiscovery(d *discovery) error {
	if errors.As(d.err, new(missingTopicError)) {
		return d.err
	}
	if d.err != nil {
		c.brokerLog.warn("cannot look for new partitions", zap.Error(c.explainFailure(d.err)))
		return nil //nolint:nilerr // The next discovery tries again.
	}
	c.awaitsNewPartition = false
	for _, stream := range d.cluster.streams() {
		if p, known := c.partitions[stream]; known {
			if err := c.refreshPartition(p, d.cluster); err != nil {
				return err
			}
		} else if c.discovers() {
			c.addNewPartition(stream, d.cluster.partitions[stream])
		}
	}
	return nil
}

// refreshPartition checks that a known partition's position is still valid in its log, and starts to fetch the
// partition if it was waiting.
func (c *consumer) refreshPartition(p *partition, latest *cluster) error {
	if err := latest.checkPosition(p.position); err != nil {
		return err
	}
	r := latest.partitions[p.position.Stream]
	p.position = r.withTopicID(p.position)
	if p.waiting {
		c.addPartition(p.position, p.stop, r)
	} else if !errors.Is(r.err, errNotListed) {
		// The offsets of a partition that is being fetched are not requested, so its error is normally errNotListed.
		// Any other error means that the partition has no leader.
		c.warnUnavailable(p.position.Stream, r)
	}
	return nil
}

// addNewPartition starts to read a newly found partition from its beginning, unless it is unavailable.
func (c *consumer) addNewPartition(stream Stream, r logRange) {
	if r.err != nil {
		c.awaitsNewPartition = true
		c.warnUnavailable(stream, r)
		return
	}
	c.runtime.Log.Info("reading a new partition", zap.Stringer("stream", stream))
	c.addPartition(r.startAt(stream, r.start), noStop, r)
}

func (c *consumer) warnUnavailable(stream Stream, r logRange) {
	err := unavailablePartitionError{stream, r.err}
	c.brokerLog.warn("waiting for a partition, and reading the others", zap.Error(err))
}
