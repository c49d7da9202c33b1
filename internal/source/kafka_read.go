package source

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file holds the loop that reads Kafka. A Stream is one partition, and a position is the offset of the next record
// to read from it. A partition is unavailable if the brokers cannot give its offsets, as when it has no leader. A
// discovery is a background search for new partitions, and for partitions that have become available.

// fetchMemoryFactor estimates the memory that fetching takes for each byte that is fetched. The data is decompressed,
// each record gets a struct, and the next fetch arrives while the previous fetch is being handled.
const fetchMemoryFactor = 12

const (
	// fetchWait is how long a broker may delay its answer to a fetch while it has no new records.
	fetchWait = 500 * time.Millisecond
	// noStop is the stop offset of a partition in an unbounded read.
	noStop = math.MaxInt64
)

// consumer holds the state of one call of Read. One goroutine polls for fetches. It hands each partition's records to a
// goroutine of their own, and waits for all of those before it polls again.
type consumer struct {
	*kafkaSource
	fetcher    *kgo.Client
	brokerLog  *brokerLog
	partitions map[Stream]*partition
	// bounded is set if the read ends once every partition has reached its stop offset.
	bounded bool
	handle  func(*Batch) error
	// awaitsNewPartition is set if the latest discovery found a new partition that is unavailable.
	awaitsNewPartition bool
}

// partition is a consumer's progress in one Kafka partition.
type partition struct {
	position Position
	// stop is the offset at which reading ends, or noStop.
	stop int64
	// readableEnd is the end of the records that the broker last said it could deliver.
	readableEnd int64
	// records is the buffer for Batch.Records, which each batch reuses.
	records []Record
	// waiting is set if the partition was unavailable at the start. It is not fetched until its position has been
	// checked against the offsets that its log holds.
	waiting bool
}

func (p *partition) done() bool { return p.position.Offset >= p.stop }

func (p *partition) lag() int64 { return max(0, min(p.stop, p.readableEnd)-p.position.Offset) }

// Read implements Source.
func (k *kafkaSource) Read(ctx context.Context, from []Position, handle func(*Batch) error) error {
	end := k.end
	if k.rewindEnds != nil || (end.mode == unbounded && k.runtime.UntilCaughtUp) {
		end.mode = latestOffset
	}
	c := &consumer{
		kafkaSource: k,
		brokerLog:   newBrokerLog(k.runtime.Log),
		partitions:  map[Stream]*partition{},
		bounded:     end.mode != unbounded,
		handle:      handle,
	}
	// An unbounded read can start while some partitions are unavailable. A bounded read needs the end of every
	// partition.
	optional := from
	if c.bounded {
		optional = nil
	}
	cluster, err := k.describeWithout(ctx, optional)
	if err != nil {
		return err
	}
	stops, err := k.stopOffsets(ctx, cluster, end)
	if err != nil {
		return err
	}
	c.fetcher, err = kgo.NewClient(c.fetcherOptions(cluster.brokerCount)...)
	if err != nil {
		return err
	}
	defer c.fetcher.Close()
	for _, position := range from {
		if err := cluster.checkPosition(position); err != nil {
			return err
		}
		if r, exists := cluster.partitions[position.Stream]; exists {
			c.addPartition(position, stops[position.Stream], r)
		}
	}
	return c.run(ctx)
}

func (c *consumer) fetcherOptions(brokers int) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if c.readCommitted {
		isolation = kgo.ReadCommitted()
	}
	// The client has at most one fetch for each broker, either in flight or buffered, so the memory budget is divided
	// by the number of brokers.
	const fetchBytesMin, fetchBytesMax = 64 << 10, 16 << 20
	bytesPerBroker := c.runtime.MemoryBytes / fetchMemoryFactor / int64(max(brokers, 1))
	fetchBytes := int32(min(max(bytesPerBroker, fetchBytesMin), fetchBytesMax))
	memory := newFetchPool()
	return c.clientOptions(
		kgo.FetchIsolationLevel(isolation),
		// An offset that is out of range must be an error. By default the client would jump to a valid offset.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// Transaction markers occupy offsets. If they were hidden, a position could never reach the end of the log.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(min(fetchBytes, 1<<20)),
		kgo.FetchMaxWait(fetchWait),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.WithPools(memory),
		kgo.WithDecompressor(memory),
		kgo.WithLogger(c.brokerLog),
		kgo.WithHooks(c.brokerLog),
	)
}

// addPartition starts to fetch a partition from a position that checkPosition has accepted. If the partition is
// unavailable, it is only marked as waiting, and a later discovery adds it again.
func (c *consumer) addPartition(position Position, stop int64, r logRange) {
	p := &partition{position: position, stop: stop, readableEnd: r.stable, waiting: r.err != nil}
	c.partitions[position.Stream] = p
	if p.waiting {
		c.warnUnavailable(position.Stream, r)
		return
	}
	if !p.done() {
		offset := kgo.NoResetOffset().At(position.Offset).WithEpoch(position.LeaderEpoch)
		c.fetcher.AddConsumePartitions(map[string]map[int32]kgo.Offset{position.Topic: {position.Partition: offset}})
	}
}

// run is the fetch loop.
func (c *consumer) run(ctx context.Context) error {
	ctx, stopDiscovery := context.WithCancel(ctx)
	defer stopDiscovery()
	pending := c.startDiscovery(ctx)
	for {
		c.updateLag()
		if c.isDone() {
			return nil
		}
		fetches := c.poll(ctx, pending)
		if err := ctx.Err(); err != nil {
			return err
		}
		isEmpty := fetches.NumRecords() == 0
		if err := c.handleFetches(ctx, fetches); err != nil {
			return err
		}
		if isEmpty {
			if err := c.skipGaps(ctx); err != nil {
				return err
			}
		}
		if pending.finished.Err() != nil {
			if err := c.applyDiscovery(pending); err != nil {
				return err
			}
			pending = c.startDiscovery(ctx)
		}
	}
}

// poll waits for records. It returns without any when the pending discovery finishes, or when some partition is behind
// the end of its log and nothing has arrived for gapCheckDelay. Log compaction may have removed the remaining records,
// which skipGaps then checks.
func (c *consumer) poll(ctx context.Context, pending *discovery) kgo.Fetches {
	wait := time.Duration(math.MaxInt64)
	if c.Lag() > 0 {
		wait = gapCheckDelay
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	detach := context.AfterFunc(pending.finished, cancel)
	defer detach()
	return c.fetcher.PollFetches(ctx)
}

// updateLag stores the value that Lag returns.
func (c *consumer) updateLag() {
	lag := int64(0)
	for _, p := range c.partitions {
		lag += p.lag()
	}
	c.lag.Store(lag)
}

// isDone reports whether the read is bounded, and every partition has reached its stop offset.
func (c *consumer) isDone() bool {
	if !c.bounded {
		return false
	}
	for _, p := range c.partitions {
		if !p.done() {
			return false
		}
	}
	return true
}
