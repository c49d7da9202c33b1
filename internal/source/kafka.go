package source

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// noEpoch is Kafka's value for an unknown leader epoch.
	noEpoch = -1
	// resetCommand is what error messages tell the user to run when a position (the offset that a table has stored for
	// a partition) is no longer valid.
	resetCommand = "merger offsets JOB.sql --reset available"
)

// kafkaSource is the Source for Kafka topics. It assigns partitions to itself and never joins a consumer group, because
// each target table stores its own offsets, in the same commit as its rows.
type kafkaSource struct {
	*KafkaConfig
	runtime Runtime
	// client serves metadata and offset requests. Each Read makes another client for fetching.
	client *kgo.Client
	admin  *kadm.Client
	// rewindEnds holds the offsets at which Read must stop. It is nil unless Rewind has been called, which prepares to
	// read again only what a table has already read.
	rewindEnds map[Stream]int64
	lag        atomic.Int64
	// storedPositions is the set of all stored positions that were passed to Resolve. Its keys are groupEntry values.
	// An offset in the consumer group that equals one of them was committed by merger.
	storedPositions sync.Map
	// announceFailed ensures that only the first failure of Announce, which commits offsets to the consumer group for
	// lag dashboards, is logged. The failure would recur after every commit to a table.
	announceFailed sync.Once
}

// Open implements Config. It does not connect yet.
func (c *KafkaConfig) Open(runtime Runtime) (Source, error) {
	client, err := c.NewClient(kgo.WithHooks(newBrokerLog(runtime.Log)))
	if err != nil {
		return nil, err
	}
	return &kafkaSource{KafkaConfig: c, runtime: runtime, client: client, admin: kadm.NewClient(client)}, nil
}

// NewClient returns a client with the source's brokers and login. The client consumes no topics.
func (c *KafkaConfig) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(c.clientOptions(kgo.MetadataMinAge(10*time.Millisecond)), more...)...)
	if err != nil {
		return nil, fmt.Errorf("'properties.bootstrap.servers': %w", err)
	}
	return client, nil
}

func (c *KafkaConfig) clientOptions(more ...kgo.Opt) []kgo.Opt {
	common := []kgo.Opt{kgo.SeedBrokers(c.brokers...), kgo.ClientID(c.clientID), kgo.DisableClientMetrics()}
	return slices.Concat(common, c.security, more)
}

func (k *kafkaSource) Close() { k.admin.Close() }

func (k *kafkaSource) Lag() int64 { return k.lag.Load() }

// Seek implements Source. It needs no request, because a Kafka position can be made from the offset alone.
func (*kafkaSource) Seek(_ context.Context, from Position, offset int64) (Position, error) {
	from.Offset = offset
	from.LeaderEpoch = noEpoch
	return from, nil
}
