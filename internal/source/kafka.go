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
	// resetCommand is what error messages tell the user to run when a stored position is no longer valid.
	resetCommand = "merger offsets JOB.sql --reset available"
)

// kafkaSource is the Source for Kafka topics. It assigns partitions to itself and never joins a consumer group, because
// positions come from the tables.
type kafkaSource struct {
	*KafkaConfig
	runtime Runtime
	// client serves metadata and offset requests. Each Read makes another client for fetching.
	client *kgo.Client
	admin  *kadm.Client
	// rewindEnds holds the offsets at which Read must stop. It is nil unless Rewind has been called.
	rewindEnds map[Stream]int64
	lag        atomic.Int64
	// storedPositions is the set of all stored positions that were passed to Resolve. Its keys are groupEntry values.
	storedPositions sync.Map
	// announceFailed limits the warning about a failed Announce to once, since it would recur at every checkpoint.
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

// Seek implements Source. It needs no request, because an offset is all that a Kafka position needs.
func (*kafkaSource) Seek(_ context.Context, from Position, offset int64) (Position, error) {
	from.Offset = offset
	from.LeaderEpoch = noEpoch
	return from, nil
}
