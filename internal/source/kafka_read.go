package source

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

// fetchGrowth is how much larger a fetch gets in memory: it is decompressed, each record has a header, and the next
// fetch arrives while one is handled.
const fetchGrowth = 12

// consumer is one pass over a Kafka source.
type consumer struct {
	*kafka
	fetcher    *kgo.Client
	partitions map[Stream]*partition
	bounded    bool
	handle     func(*Batch) error
}

type partition struct {
	position Position
	// stop is the offset at which a bounded read ends, and available the one up to which the broker has records.
	stop, available int64
	records         []Record
}

func (p *partition) done() bool { return p.position.Offset >= p.stop }

func (p *partition) lag() int64 { return max(0, min(p.stop, p.available)-p.position.Offset) }

func (k *kafka) Read(ctx context.Context, from []Position, handle func(*Batch) error) error {
	cluster, err := k.describe(ctx)
	if err != nil {
		return err
	}
	end := k.end
	if k.until != nil || (end.mode == unbounded && k.runtime.UntilCaughtUp) {
		end.mode = latestOffset
	}
	c := &consumer{kafka: k, partitions: map[Stream]*partition{}, bounded: end.mode != unbounded, handle: handle}
	stops, err := k.locate(ctx, cluster, end)
	if err != nil {
		return err
	}
	if c.fetcher, err = kgo.NewClient(k.consumerOptions(cluster.brokers)...); err != nil {
		return err
	}
	defer c.fetcher.Close()
	for _, position := range from {
		r, exists := cluster.partitions[position.Stream]
		if err := cluster.check(position); err != nil {
			return err
		}
		switch {
		case !exists:
		case k.until != nil:
			c.add(position, k.until[position.Stream], r)
		case !c.bounded:
			c.add(position, math.MaxInt64, r)
		case k.runtime.UntilCaughtUp:
			c.add(position, min(stops[position.Stream], r.stable), r)
		default:
			c.add(position, stops[position.Stream], r)
		}
	}
	return c.run(ctx)
}

func (k *kafka) consumerOptions(brokers int) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if k.readCommitted {
		isolation = kgo.ReadCommitted()
	}
	// Each broker has one fetch in flight or waiting.
	fetchBytes := int32(min(max(k.runtime.MemoryBytes/fetchGrowth/int64(max(brokers, 1)), 64<<10), 16<<20))
	return k.clientOptions(
		kgo.FetchIsolationLevel(isolation),
		// An offset that is out of range must be an error, not a jump.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// Transaction markers take offsets. Without them a position would never reach the end.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(min(fetchBytes, 1<<20)),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.WithPools(fetchPool{}),
		kgo.WithLogger(&clientLogger{log: k.runtime.Log}),
	)
}

func (c *consumer) add(position Position, stop int64, r logRange) {
	p := &partition{position: position, stop: stop, available: r.stable}
	if c.partitions[position.Stream] = p; p.done() {
		return
	}
	c.fetcher.AddConsumePartitions(map[string]map[int32]kgo.Offset{
		position.Topic: {position.Partition: kgo.NoResetOffset().At(position.Offset).WithEpoch(position.LeaderEpoch)},
	})
}

func (c *consumer) run(ctx context.Context) error {
	discovered := time.Now()
	for c.measure() {
		discovers, wait := !c.bounded && c.discoverEvery > 0, time.Duration(math.MaxInt64)
		if discovers {
			wait = c.discoverEvery - time.Since(discovered)
		}
		if c.Lag() > 0 {
			wait = min(wait, holePatience)
		}
		pollCtx, cancel := context.WithTimeout(ctx, wait)
		fetches := c.fetcher.PollFetches(pollCtx)
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
		empty := fetches.NumRecords() == 0
		err := c.handleFetches(ctx, fetches)
		if err == nil && empty {
			err = c.passHoles(ctx)
		}
		if err != nil {
			return err
		}
		if discovers && time.Since(discovered) >= c.discoverEvery {
			if err := c.discover(ctx); err != nil {
				return err
			}
			discovered = time.Now()
		}
	}
	return nil
}

// measure updates the lag, and reports whether there is more to read.
func (c *consumer) measure() bool {
	lag, more := int64(0), !c.bounded
	for _, p := range c.partitions {
		lag += p.lag()
		more = more || !p.done()
	}
	c.lag.Store(lag)
	return more
}

// discover adds new partitions and topics from their start, and notices a topic that was replaced.
func (c *consumer) discover(ctx context.Context) error {
	cluster, err := c.describe(ctx)
	if errors.As(err, new(missingTopic)) {
		return err
	} else if err != nil {
		c.runtime.Log.Warn("cannot look for new partitions", zap.Error(err))
		return nil
	}
	for stream, r := range cluster.partitions {
		known := c.partitions[stream]
		if known == nil {
			c.runtime.Log.Info("reading a new partition", zap.Stringer("stream", stream))
			c.add(r.first(stream, r.start), math.MaxInt64, r)
		} else if known.position.TopicID != r.topicID {
			return cluster.check(known.position)
		}
	}
	return nil
}

func (c *consumer) handleFetches(ctx context.Context, fetches kgo.Fetches) error {
	var failed []kgo.FetchError
	// After a change of leader one partition can be in two fetches, and its records must stay in order.
	parts := map[*partition][]kgo.FetchPartition{}
	fetches.EachPartition(func(fp kgo.FetchTopicPartition) {
		if p := c.partitions[Stream{Topic: fp.Topic, Partition: fp.Partition}]; p != nil && !p.done() {
			parts[p] = append(parts[p], fp.FetchPartition)
			if fp.Err != nil {
				failed = append(failed, kgo.FetchError{Topic: fp.Topic, Partition: fp.Partition, Err: fp.Err})
			}
		}
	})
	for _, f := range failed {
		// The client has already jumped over the loss, so not even the records of this fetch can be trusted.
		if errors.As(f.Err, new(*kgo.ErrDataLoss)) {
			return c.explain(ctx, f)
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for p, fetched := range parts {
		group.Go(func() error {
			for _, fp := range fetched {
				if err := c.handlePartition(p, fp); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || len(failed) == 0 {
		return err
	}
	return c.explain(ctx, failed[0])
}

func (c *consumer) handlePartition(p *partition, fp kgo.FetchPartition) error {
	if len(fp.Records) == 0 || p.done() {
		return nil
	}
	if p.available = fp.HighWatermark; c.readCommitted {
		p.available = fp.LastStableOffset
	}
	start, end := p.position, p.position
	p.records = p.records[:0]
	for _, r := range fp.Records {
		if r.Offset >= p.stop {
			end.Offset = p.stop
			break
		}
		end.Offset, end.LeaderEpoch = r.Offset+1, r.LeaderEpoch
		if !r.Attrs.IsControl() {
			p.records = append(p.records, Record{Value: r.Value, Offset: r.Offset, Millis: r.Timestamp.UnixMilli(), Kafka: r})
		}
	}
	err := c.handle(&Batch{Records: p.records, End: end, Before: func(i int) Position {
		before := start
		if i > 0 {
			before.Offset, before.LeaderEpoch = p.records[i-1].Offset+1, p.records[i-1].Kafka.LeaderEpoch
		}
		return before
	}})
	clear(p.records)
	for _, r := range fp.Records {
		r.Recycle()
	}
	if p.position = end; p.done() {
		c.fetcher.PauseFetchPartitions(map[string][]int32{end.Topic: {end.Partition}})
	}
	return err
}

// explain turns a fetch error into what happened to the log.
func (c *consumer) explain(ctx context.Context, f kgo.FetchError) error {
	position := c.partitions[Stream{Topic: f.Topic, Partition: f.Partition}].position
	if loss, lost := errors.AsType[*kgo.ErrDataLoss](f.Err); lost {
		return fmt.Errorf("%s was truncated: offsets %d to %d were read, but the log no longer holds them; "+
			"to read what has replaced them, run merger offsets JOB.sql --reset 'partition:%d,offset:%[2]d'",
			position.Stream, loss.ResetTo, loss.ConsumedTo-1, position.Partition)
	}
	cluster, err := c.describe(ctx)
	if err == nil {
		err = cluster.check(position)
	}
	switch {
	case err != nil && (cluster != nil || errors.As(err, new(missingTopic))):
		return err
	case kerr.IsRetriable(f.Err), isHangUp(f.Err), errors.Is(f.Err, syscall.ECONNREFUSED):
		c.runtime.Log.Warn("a fetch failed and will be tried again", zap.Stringer("stream", position.Stream), zap.Error(f.Err))
		return nil
	}
	return fmt.Errorf("%s: %w", position.Place(position.Offset), f.Err)
}

// clientLogger passes on the client's warnings, at most one in ten seconds, so that a broker that is down shows.
type clientLogger struct {
	log  *zap.Logger
	mu   sync.Mutex
	last time.Time
}

func (*clientLogger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (l *clientLogger) Log(_ kgo.LogLevel, message string, pairs ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cancelled := slices.ContainsFunc(pairs, func(v any) bool {
		err, _ := v.(error)
		return errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)
	})
	if !cancelled && time.Since(l.last) > 10*time.Second {
		l.last = time.Now()
		l.log.Sugar().Warnw("Kafka client: "+message, pairs...)
	}
}
