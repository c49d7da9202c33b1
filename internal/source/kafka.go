package source

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"merger/internal/suggest"
)

const (
	noEpoch        = -1
	hangUpPatience = 2 * time.Second
	resetCommand   = "merger offsets JOB.sql --reset available"
)

type kafka struct {
	*KafkaConfig
	runtime Runtime
	client  *kgo.Client
	admin   *kadm.Client
	// until holds the offsets at which a source that was rewound ends.
	until map[Stream]int64
	lag   atomic.Int64
	// announceFailed keeps a group that refuses offsets from filling the log.
	announceFailed sync.Once
}

// Open implements Config. It does not connect yet.
func (c *KafkaConfig) Open(runtime Runtime) (Source, error) {
	client, err := c.NewClient()
	if err != nil {
		return nil, err
	}
	return &kafka{KafkaConfig: c, runtime: runtime, client: client, admin: kadm.NewClient(client)}, nil
}

// NewClient returns one for the source's brokers that consumes nothing.
func (c *KafkaConfig) NewClient() (*kgo.Client, error) {
	client, err := kgo.NewClient(c.clientOptions(kgo.MetadataMinAge(10 * time.Millisecond))...)
	if err != nil {
		return nil, fmt.Errorf("'properties.bootstrap.servers': %w", err)
	}
	return client, nil
}

func (c *KafkaConfig) clientOptions(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{kgo.SeedBrokers(c.brokers...), kgo.ClientID(c.clientID), kgo.DisableClientMetrics()}, c.security, more)
}

func (k *kafka) Close() { k.admin.Close() }

func (k *kafka) Lag() int64 { return k.lag.Load() }

func (*kafka) Seek(_ context.Context, from Position, offset int64) (Position, error) {
	from.Offset, from.LeaderEpoch = offset, noEpoch
	return from, nil
}

// logRange is a partition as the broker has it.
type logRange struct {
	topicID string
	// Stable is the end of what a reader can be given: open transactions begin there.
	start, stable, end int64
}

// replaces reports whether the partition belongs to another topic of the same name as a position's.
func (r logRange) replaces(p Position) bool {
	return r.topicID != p.TopicID && r.topicID != "" && p.TopicID != ""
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

// describe waits out leader elections, up to the source's timeout.
func (k *kafka) describe(ctx context.Context) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	for started, warned := time.Now(), false; ; {
		c, err := k.describeOnce(ctx)
		var missing missingTopic
		switch {
		case err == nil, errors.As(err, &missing):
			return c, err
		case k.runtime.Patient && errors.Is(err, syscall.ECONNREFUSED) && ctx.Err() == nil:
			if !warned {
				k.runtime.Log.Warn("waiting for the brokers", zap.Error(err))
				k.runtime.Waiting(err)
			}
			warned = true
		// A broker that is going down hangs up, but so does one that wants another protocol, and that does not pass.
		case isHangUp(err) && (warned || time.Since(started) < hangUpPatience) && ctx.Err() == nil:
		case !kerr.IsRetriable(err) || ctx.Err() != nil:
			return nil, fmt.Errorf("cannot read from Kafka at %s; check that the brokers are up, and that "+
				"'properties.bootstrap.servers', 'properties.security.protocol' and the login fit their listener: %w", strings.Join(k.brokers, ","), err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func isHangUp(err error) bool {
	return errors.As(err, new(*kgo.ErrFirstReadEOF)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

type missingTopic struct{ error }

func (k *kafka) describeOnce(ctx context.Context) (*cluster, error) {
	metadata, err := k.admin.Metadata(ctx, k.topics...)
	if err != nil {
		return nil, err
	}
	c := &cluster{brokers: len(metadata.Brokers), partitions: map[Stream]logRange{}}
	for _, topic := range metadata.Topics.Sorted() {
		switch {
		case k.pattern != nil && (topic.IsInternal || !k.pattern.MatchString(topic.Topic)):
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			return nil, k.explainMissing(ctx, topic.Topic)
		case topic.Err != nil:
			return nil, fmt.Errorf("topic %s: %w", topic.Topic, topic.Err)
		default:
			c.topics = append(c.topics, topic.Topic)
		}
	}
	if len(c.topics) == 0 {
		return c, nil
	}
	starts, startErr := listed(k.admin.ListStartOffsets(ctx, c.topics...))
	stables, stableErr := listed(k.admin.ListCommittedOffsets(ctx, c.topics...))
	ends, endErr := listed(k.admin.ListEndOffsets(ctx, c.topics...))
	if !k.readCommitted {
		stables = ends
	}
	for stream, start := range starts {
		c.partitions[stream] = logRange{topicID(metadata.Topics[stream.Topic].ID), start, stables[stream], ends[stream]}
	}
	return c, errors.Join(startErr, stableErr, endErr)
}

func (k *kafka) explainMissing(ctx context.Context, topic string) error {
	hint := "create it, or correct 'topic'"
	if all, err := k.admin.ListTopics(ctx); err == nil && suggest.Closest(topic, all.Names()) != "" {
		hint = suggest.Hint(topic, all.Names())
	}
	return missingTopic{fmt.Errorf("there is no topic %s at %s; %s", topic, strings.Join(k.brokers, ","), hint)}
}

func listed(list kadm.ListedOffsets, err error) (map[Stream]int64, error) {
	offsets := map[Stream]int64{}
	list.Each(func(o kadm.ListedOffset) { offsets[Stream{Topic: o.Topic, Partition: o.Partition}] = o.Offset })
	if err == nil {
		err = list.Error()
	}
	return offsets, err
}

// topicID spells an id as Kafka's tools do. Brokers before 2.8 have none.
func topicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// locate returns the offsets of a place. A partition for which it gives none is left out.
func (k *kafka) locate(ctx context.Context, c *cluster, p place) (map[Stream]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	offsets := map[Stream]int64{}
	switch {
	case len(c.topics) == 0:
	case p.mode == atTimestamp:
		return listed(k.admin.ListOffsetsAfterMilli(ctx, p.millis, c.topics...))
	case p.mode == groupOffsets:
		committed, err := k.admin.FetchOffsets(ctx, k.group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("read the offsets of the group %s: %w", k.group, err)
		}
		committed.Each(func(o kadm.OffsetResponse) {
			if o.At >= 0 && slices.Contains(c.topics, o.Topic) {
				offsets[Stream{Topic: o.Topic, Partition: o.Partition}] = o.At
			}
		})
		return offsets, committed.Error()
	case p.mode == specificOffsets:
		for partition, offset := range p.offsets {
			stream := Stream{Topic: c.topics[0], Partition: partition}
			if _, exists := c.partitions[stream]; !exists {
				return nil, fmt.Errorf("the specific offsets name %s, which does not exist", stream)
			}
			offsets[stream] = offset
		}
	default:
		for stream, r := range c.partitions {
			if offsets[stream] = r.stable; p.mode == earliestOffset {
				offsets[stream] = r.start
			}
		}
	}
	return offsets, nil
}

func (k *kafka) Resolve(ctx context.Context, stored []Position, fresh bool) ([]Position, error) {
	c, err := k.describe(ctx)
	if err != nil {
		return nil, err
	}
	// What appears after the first start is read from its beginning. A source that has read only files is new to Kafka.
	start := place{mode: earliestOffset}
	if fresh || (len(stored) > 0 && !slices.ContainsFunc(stored, func(p Position) bool { return k.Reads(p.Stream) })) {
		start = k.start
	}
	offsets, err := k.locate(ctx, c, start)
	if err != nil {
		return nil, err
	}
	positions := slices.Clone(stored)
	for _, stream := range slices.SortedFunc(maps.Keys(c.partitions), Stream.Compare) {
		if slices.ContainsFunc(stored, Position{Stream: stream}.SameStream) {
			continue
		}
		r := c.partitions[stream]
		offset, found := offsets[stream]
		switch {
		case found:
		case start.mode == specificOffsets, k.reset == "earliest":
			offset = r.start
		case k.reset == "latest":
			offset = r.stable
		default:
			return nil, fmt.Errorf("the group %s has no offset for %s; set 'scan.startup.mode' = 'earliest-offset', "+
				"or 'properties.auto.offset.reset'", k.group, stream)
		}
		if offset < r.start || offset > r.end {
			return nil, fmt.Errorf("%s cannot start at offset %d, since it holds %d to %d; choose another 'scan.startup.mode'",
				stream, offset, r.start, r.end)
		}
		positions = append(positions, r.first(stream, offset))
	}
	for _, p := range stored {
		if err := c.check(p); err != nil {
			return nil, err
		}
	}
	return positions, nil
}

// check refuses a position that the log no longer backs. The client would quietly move it into range.
func (c *cluster) check(p Position) error {
	r, exists := c.partitions[p.Stream]
	switch {
	case !slices.Contains(c.topics, p.Topic):
	case !exists, r.replaces(p):
		return fmt.Errorf("the topic %s was deleted and created again since the table read it, so the table's offsets "+
			"mean nothing in it; to merge the new topic from its start, run %s", p.Topic, resetCommand)
	case p.Offset < r.start:
		return fmt.Errorf("%s has lost offsets %d to %d, which the table has not read; raise the topic's retention, "+
			"and to go on without them run %s", p.Stream, p.Offset, r.start-1, resetCommand)
	case p.Offset > r.end:
		return fmt.Errorf("%s was truncated: the table has read offsets %d to %d, which the log no longer holds; "+
			"to go on from its end, run %s", p.Stream, r.end, p.Offset-1, resetCommand)
	}
	return nil
}

// Announce commits offsets to the consumer group. They are for lag dashboards: a restart never reads them.
func (k *kafka) Announce(ctx context.Context, committed []Position) {
	if k.group == "" || !k.announce || k.until != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var offsets kadm.Offsets
	for _, p := range committed {
		offsets.AddOffset(p.Topic, p.Partition, p.Offset, p.LeaderEpoch)
	}
	delete(offsets, "")
	if err := k.admin.CommitAllOffsets(ctx, k.group, offsets); err != nil {
		k.announceFailed.Do(func() {
			k.runtime.Log.Warn("cannot show offsets in the consumer group; the table is not affected",
				zap.String("group", k.group), zap.Error(err))
		})
	}
}
