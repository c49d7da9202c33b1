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
	noEpoch      = -1
	resetCommand = "merger offsets JOB.sql --reset available"
)

type kafka struct {
	*KafkaConfig
	runtime Runtime
	client  *kgo.Client
	admin   *kadm.Client
	// until holds the offsets at which a source that was rewound ends.
	until map[Stream]int64
	lag   atomic.Int64
	// resumed is the set of the stored positions that Resolve has been given, each as a groupEntry.
	resumed sync.Map
	// announceFailed keeps a group that refuses offsets from filling the log.
	announceFailed sync.Once
}

// Open implements Config. It does not connect yet.
func (c *KafkaConfig) Open(runtime Runtime) (Source, error) {
	client, err := c.NewClient(kgo.WithHooks(newBrokerLog(runtime.Log)))
	if err != nil {
		return nil, err
	}
	return &kafka{KafkaConfig: c, runtime: runtime, client: client, admin: kadm.NewClient(client)}, nil
}

// NewClient returns one for the source's brokers that consumes nothing.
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

func (k *kafka) Close() { k.admin.Close() }

func (k *kafka) Lag() int64 { return k.lag.Load() }

func (*kafka) Seek(_ context.Context, from Position, offset int64) (Position, error) {
	from.Offset = offset
	from.LeaderEpoch = noEpoch
	return from, nil
}
