// Package starter writes a first job from the latest records of some topics. Whatever it cannot know, it marks as a guess.
package starter

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/internal/base/option"
	"merger/internal/source"
)

const fetchBytes = 64 << 20

// Request says what to sample.
type Request struct {
	Brokers string
	Topics  []string
	// Records is how many to read of each topic.
	Records int64
	// Key and Warehouse may be "".
	Key, Warehouse string
	// Properties are the sources' options that start with properties. Registry has those of avro-confluent, without that prefix.
	Properties, Registry map[string]string
	Log                  *zap.Logger
}

type message struct{ key, value []byte }

// sample returns the latest messages of each of a topic's partitions, tombstones left out.
func (r *Request) sample(ctx context.Context, topic string) (messages []message, err error) {
	options := map[string]string{"properties.bootstrap.servers": r.Brokers, "topic": topic, "scan.startup.mode": "earliest-offset"}
	maps.Copy(options, r.Properties)
	reader := option.NewReader(options)
	config := source.NewKafkaConfig(reader, false)
	if reader.Err() != nil {
		return nil, reader.Err()
	}
	kafka, err := config.Open(source.Runtime{MemoryBytes: fetchBytes, UntilCaughtUp: true, Log: r.Log})
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	starts, err := kafka.Resolve(ctx, nil, true)
	if err != nil {
		return nil, err
	}
	ends, err := kafka.(source.Log).Ends(ctx)
	if err != nil {
		return nil, err
	}
	for i, p := range starts {
		// The last offsets may be those of transaction markers.
		starts[i].Offset = max(p.Offset, ends[p.Stream]-max(r.Records/int64(len(starts)), 10))
	}
	var mu sync.Mutex
	byStream := map[source.Stream][]message{}
	err = kafka.Read(ctx, starts, func(batch *source.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for _, record := range batch.Records {
			if len(record.Value) > 0 {
				byStream[batch.End.Stream] = append(byStream[batch.End.Stream], message{bytes.Clone(record.Kafka.Key), bytes.Clone(record.Value)})
			}
		}
		return nil
	})
	for _, stream := range slices.SortedFunc(maps.Keys(byStream), source.Stream.Compare) {
		messages = append(messages, byStream[stream]...)
	}
	if len(messages) == 0 {
		err = cmp.Or(err, fmt.Errorf("it has no record to learn from; produce one, or leave it out of --topics"))
	}
	return messages, err
}
