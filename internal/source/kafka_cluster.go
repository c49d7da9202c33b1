package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"merger/internal/base/suggest"
)

var errNotListed = errors.New("its offsets have not been listed")

// logRange is a partition as the broker has it.
type logRange struct {
	topicID string
	// Stable is the end of what a reader can be given: open transactions begin there.
	start, stable, end int64
	// err says why the offsets are unknown.
	err error
}

// replaces reports whether the partition belongs to another topic of the same name as a position's.
func (r logRange) replaces(p Position) bool {
	known := cmp.Or(p.TopicID, p.LearnedTopicID)
	return r.topicID != known && r.topicID != "" && known != ""
}

// identify gives the topic's id to a position from a time when the brokers had none.
func (r logRange) identify(p Position) Position {
	if p.TopicID == "" && p.LearnedTopicID == "" {
		p.LearnedTopicID = r.topicID
	}
	return p
}

// first returns the position of a table that begins to read the partition.
func (r logRange) first(stream Stream, offset int64) Position {
	return Position{Stream: stream, Offset: offset, Start: offset, TopicID: r.topicID, LeaderEpoch: noEpoch}
}

// cluster is what the brokers say about the source's topics.
type cluster struct {
	brokers    int
	topics     []string
	partitions map[Stream]logRange
}

// streams returns the partitions in order.
func (c *cluster) streams() []Stream {
	return slices.SortedFunc(maps.Keys(c.partitions), Stream.Compare)
}

// describe returns the cluster with the offsets of every partition.
func (k *kafka) describe(ctx context.Context) (*cluster, error) {
	return k.describeWithout(ctx, nil)
}

// describeWithout is describe that does not wait for the partitions of some positions, as long as any
// partition is available.
func (k *kafka) describeWithout(ctx context.Context, dispensable []Position) (c *cluster, err error) {
	spared := streamsOf(dispensable)
	err = k.retry(ctx, func(ctx context.Context) (err error) {
		c, err = k.findPartitions(ctx)
		if err != nil {
			return err
		}
		streams := c.streams()
		k.listRanges(ctx, c, streams)
		if slices.ContainsFunc(streams, func(s Stream) bool { return c.partitions[s].err == nil }) {
			streams = slices.DeleteFunc(streams, func(s Stream) bool { return spared[s] })
		}
		return c.checkAvailable(streams)
	})
	if err != nil {
		return nil, k.explainFailure(err)
	}
	return c, nil
}

func streamsOf(positions []Position) map[Stream]bool {
	streams := make(map[Stream]bool, len(positions))
	for _, p := range positions {
		streams[p.Stream] = true
	}
	return streams
}

func (c *cluster) checkAvailable(streams []Stream) error {
	for _, stream := range streams {
		if err := c.partitions[stream].err; err != nil {
			return unavailablePartition{stream, err}
		}
	}
	return nil
}

// findPartitions returns the cluster without any offsets.
func (k *kafka) findPartitions(ctx context.Context) (*cluster, error) {
	metadata, err := k.admin.Metadata(ctx, k.topics...)
	if err != nil {
		return nil, err
	}
	c := &cluster{brokers: len(metadata.Brokers), partitions: map[Stream]logRange{}}
	for _, topic := range metadata.Topics.Sorted() {
		switch {
		case k.pattern != nil && (topic.IsInternal || !k.pattern.MatchString(topic.Topic)):
			continue
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			return nil, k.explainMissing(ctx, topic.Topic)
		case topic.Err != nil:
			return nil, fmt.Errorf("topic %s: %w", topic.Topic, topic.Err)
		}
		c.topics = append(c.topics, topic.Topic)
		for number, partition := range topic.Partitions {
			r := logRange{topicID: topicID(topic.ID), err: errNotListed}
			if partition.Leader < 0 {
				r.err = kerr.LeaderNotAvailable
			}
			c.partitions[Stream{Topic: topic.Topic, Partition: number}] = r
		}
	}
	return c, nil
}

type missingTopic struct{ error }

func (k *kafka) explainMissing(ctx context.Context, topic string) error {
	hint := "create it, or correct 'topic'"
	if all, err := k.admin.ListTopics(ctx); err == nil && suggest.Closest(topic, all.Names()) != "" {
		hint = suggest.Hint(topic, all.Names())
	}
	return missingTopic{fmt.Errorf("there is no topic %s at %s; %s", topic, strings.Join(k.brokers, ","), hint)}
}

// topicID spells an id as Kafka's tools do. Brokers before 2.8 have none.
func topicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// check refuses a position that the log no longer backs. The client would quietly move it into range. A partition that
// is unavailable must be checked again before it is read.
func (c *cluster) check(p Position) error {
	r, exists := c.partitions[p.Stream]
	switch {
	case !slices.Contains(c.topics, p.Topic):
	case !exists, r.replaces(p):
		return fmt.Errorf("the topic %s was deleted and created again since the table read it, so the table's offsets "+
			"mean nothing in it; to merge the new topic from its start, run %s", p.Topic, resetCommand)
	case r.err != nil:
	case p.Offset < r.start:
		return fmt.Errorf("%s has lost offsets %d to %d, which the table has not read; raise the topic's retention, "+
			"and to go on without them run %s", p.Stream, p.Offset, r.start-1, resetCommand)
	case p.Offset > r.end:
		return fmt.Errorf("%s was truncated: the table has read offsets %d to %d, which the log no longer holds; "+
			"to go on from its end, run %s", p.Stream, r.end, p.Offset-1, resetCommand)
	}
	return nil //nolint:nilerr // An unavailable partition is checked when it returns.
}
