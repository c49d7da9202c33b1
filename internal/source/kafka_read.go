package source

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/internal/source/login"
)

// fetchGrowth is how much larger a fetch gets in memory: it is decompressed, each record has a header, and the next
// fetch arrives while one is handled.
const fetchGrowth = 12

const (
	// fetchWait is how long a broker holds a fetch for which it has no record.
	fetchWait = 500 * time.Millisecond
	// noStop is the offset at which an endless read ends.
	noStop = math.MaxInt64
)

// consumer is one pass over a Kafka source.
type consumer struct {
	*kafka
	fetcher    *kgo.Client
	brokerLog  *brokerLog
	partitions map[Stream]*partition
	bounded    bool
	handle     func(*Batch) error
	// awaitsNewPartition is set if the last survey has found a new partition that is unavailable.
	awaitsNewPartition bool
}

type partition struct {
	position Position
	// stop is the offset at which a bounded read ends, and available the one up to which the broker has records.
	stop, available int64
	records         []Record
	// waiting is set until the position has been checked against the partition's offsets.
	waiting bool
}

func (p *partition) done() bool { return p.position.Offset >= p.stop }

func (p *partition) lag() int64 { return max(0, min(p.stop, p.available)-p.position.Offset) }

func (k *kafka) Read(ctx context.Context, from []Position, handle func(*Batch) error) error {
	end := k.end
	if k.until != nil || (end.mode == unbounded && k.runtime.UntilCaughtUp) {
		end.mode = latestOffset
	}
	c := &consumer{
		kafka:      k,
		brokerLog:  newBrokerLog(k.runtime.Log),
		partitions: map[Stream]*partition{},
		bounded:    end.mode != unbounded,
		handle:     handle,
	}
	// An endless read can begin without some partitions. A bounded one needs the end of each.
	dispensable := from
	if c.bounded {
		dispensable = nil
	}
	cluster, err := k.describeWithout(ctx, dispensable)
	if err != nil {
		return err
	}
	stops, err := k.stops(ctx, cluster, end)
	if err != nil {
		return err
	}
	c.fetcher, err = kgo.NewClient(c.fetcherOptions(cluster.brokers)...)
	if err != nil {
		return err
	}
	defer c.fetcher.Close()
	for _, position := range from {
		if err := cluster.check(position); err != nil {
			return err
		}
		if r, exists := cluster.partitions[position.Stream]; exists {
			c.add(position, stops[position.Stream], r)
		}
	}
	return c.run(ctx)
}

func (c *consumer) fetcherOptions(brokers int) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if c.readCommitted {
		isolation = kgo.ReadCommitted()
	}
	// Each broker has one fetch in flight or waiting.
	fetchBytes := int32(min(max(c.runtime.MemoryBytes/fetchGrowth/int64(max(brokers, 1)), 64<<10), 16<<20))
	return c.clientOptions(
		kgo.FetchIsolationLevel(isolation),
		// An offset that is out of range must be an error, not a jump.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// Transaction markers take offsets. Without them a position would never reach the end.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(min(fetchBytes, 1<<20)),
		kgo.FetchMaxWait(fetchWait),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.WithPools(fetchPool{}),
		kgo.WithLogger(c.brokerLog),
		kgo.WithHooks(c.brokerLog),
	)
}

// add begins to fetch a partition at a position that has been checked, or if it is unavailable, to wait for it.
func (c *consumer) add(position Position, stop int64, r logRange) {
	p := &partition{position: position, stop: stop, available: r.stable, waiting: r.err != nil}
	c.partitions[position.Stream] = p
	if p.waiting {
		c.warnUnavailable(position.Stream, r)
	} else if !p.done() {
		offset := kgo.NoResetOffset().At(position.Offset).WithEpoch(position.LeaderEpoch)
		c.fetcher.AddConsumePartitions(map[string]map[int32]kgo.Offset{position.Topic: {position.Partition: offset}})
	}
}

func (c *consumer) run(ctx context.Context) error {
	ctx, stopSurvey := context.WithCancel(ctx)
	defer stopSurvey()
	survey := c.startSurvey(ctx)
	for c.measure() {
		fetches := c.poll(ctx, survey)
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
		if survey.finished.Err() != nil {
			if err := c.applySurvey(survey); err != nil {
				return err
			}
			survey = c.startSurvey(ctx)
		}
	}
	return nil
}

// poll waits for records, for the end of a survey, or until it is time to look for holes.
func (c *consumer) poll(ctx context.Context, s *survey) kgo.Fetches {
	wait := time.Duration(math.MaxInt64)
	if c.Lag() > 0 {
		wait = holePatience
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	detach := context.AfterFunc(s.finished, cancel)
	defer detach()
	return c.fetcher.PollFetches(ctx)
}

// measure updates the lag, and reports whether there is more to read.
func (c *consumer) measure() bool {
	lag := int64(0)
	more := !c.bounded
	for _, p := range c.partitions {
		lag += p.lag()
		more = more || !p.done()
	}
	c.lag.Store(lag)
	return more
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
	p.available = fp.HighWatermark
	if c.readCommitted {
		p.available = fp.LastStableOffset
	}
	start := p.position
	end := p.position
	p.records = p.records[:0]
	for _, r := range fp.Records {
		if r.Offset >= p.stop {
			end.Offset = p.stop
			break
		}
		end.Offset = r.Offset + 1
		end.LeaderEpoch = r.LeaderEpoch
		if !r.Attrs.IsControl() {
			p.records = append(p.records, Record{Value: r.Value, Offset: r.Offset, Millis: r.Timestamp.UnixMilli(), Kafka: r})
		}
	}
	err := c.handle(&Batch{Records: p.records, End: end, Before: func(i int) Position {
		before := start
		if i > 0 {
			before.Offset = p.records[i-1].Offset + 1
			before.LeaderEpoch = p.records[i-1].Kafka.LeaderEpoch
		}
		return before
	}})
	clear(p.records)
	for _, r := range fp.Records {
		r.Recycle()
	}
	p.position = end
	if p.done() {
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
	if err := c.recheck(ctx, position); err != nil {
		return err
	}
	if kerr.IsRetriable(f.Err) || isHangUp(f.Err) || errors.Is(f.Err, syscall.ECONNREFUSED) {
		c.runtime.Log.Warn("a fetch failed and will be tried again",
			zap.Stringer("stream", position.Stream), zap.Error(login.Explain(f.Err)))
		return nil
	}
	return fmt.Errorf("%s: %w", position.Place(position.Offset), login.Explain(f.Err))
}

// recheck fails if the brokers say that the log no longer backs a position. It asks once, since all partitions wait.
func (k *kafka) recheck(ctx context.Context, p Position) error {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	c, err := k.findPartitions(ctx)
	if errors.As(err, new(missingTopic)) {
		return err
	}
	if err != nil {
		return nil // The fetch's own error is then all that is known.
	}
	if _, exists := c.partitions[p.Stream]; exists {
		k.listRanges(ctx, c, []Stream{p.Stream})
	}
	return c.check(p)
}
