package source

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/internal/source/login"
)

// This file handles the result of one poll of the Kafka client: it delivers the fetched records to the handler of
// Source.Read, advances each partition's position (the offset of the next record to read), and interprets fetch errors.

// handleFetches delivers the records of one poll, handling the partitions in parallel. It then deals with any fetch
// error.
func (c *consumer) handleFetches(ctx context.Context, fetches kgo.Fetches) error {
	var failed []kgo.FetchError
	// After a change of leader, one poll can hold two fetches of the same partition. They are grouped by partition so
	// that one goroutine handles them in order.
	byPartition := map[*partition][]kgo.FetchPartition{}
	fetches.EachPartition(func(fp kgo.FetchTopicPartition) {
		if p := c.partitions[Stream{Topic: fp.Topic, Partition: fp.Partition}]; p != nil && !p.done() {
			byPartition[p] = append(byPartition[p], fp.FetchPartition)
			if fp.Err != nil {
				failed = append(failed, kgo.FetchError{Topic: fp.Topic, Partition: fp.Partition, Err: fp.Err})
			}
		}
	})
	for _, f := range failed {
		// The log was truncated below what has been read, and the client has already moved back to the point of
		// truncation. The records of this poll may come from there, so they must not be used.
		if errors.As(f.Err, new(*kgo.ErrDataLoss)) {
			return c.explainFetchError(ctx, f)
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for p, fetched := range byPartition {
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
	return c.explainFetchError(ctx, failed[0])
}

// handlePartition delivers one partition's fetched records as a batch, without transaction markers and without the
// records from p.stop on, the offset at which reading ends. It then returns the records' memory to the client's pool.
func (c *consumer) handlePartition(p *partition, fp kgo.FetchPartition) error {
	if len(fp.Records) == 0 || p.done() {
		return nil
	}
	p.readableEnd = fp.HighWatermark
	if c.readCommitted {
		p.readableEnd = fp.LastStableOffset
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
			record := Record{Value: r.Value, Offset: r.Offset, Millis: r.Timestamp.UnixMilli(), Kafka: r}
			p.records = append(p.records, record)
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

// explainFetchError returns an error that tells the user what has happened to the partition's log. If the fetch error
// is transient, it logs a warning and returns nil, and the client fetches again.
func (c *consumer) explainFetchError(ctx context.Context, f kgo.FetchError) error {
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

// recheck asks the brokers for a partition's current offsets, and returns an error if the position p is no longer
// valid: the topic is gone or was recreated, or the log no longer holds the offset. It does not retry, because the
// reading of all partitions pauses while it runs.
func (k *kafkaSource) recheck(ctx context.Context, p Position) error {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	c, err := k.findPartitions(ctx)
	if errors.As(err, new(missingTopicError)) {
		return err
	}
	if err != nil {
		return nil // Nothing more is known, so the caller judges by the fetch error alone.
	}
	if _, exists := c.partitions[p.Stream]; exists {
		k.listRanges(ctx, c, []Stream{p.Stream})
	}
	return c.checkPosition(p)
}
