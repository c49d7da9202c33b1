// Package starter implements merger init. It samples the latest records of some Kafka topics, and writes a first job
// file that merges the topics into one table named "wide". It works in four steps:
//  1. Read a sample of each topic (sample.go).
//  2. Detect the topic's format, and infer its fields and their types (topic.go, infer.go).
//  3. Guess which field is the key, and which field orders a key's records (guess.go).
//  4. Name the sources and the table's columns, and write the SQL (job.go, sql.go).
//
// Whatever the sample cannot prove is marked in the job file with a comment that starts with GUESS. The package keeps
// no state between calls.
package starter

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/internal/base/option"
	"merger/internal/source"
)

// fetchBytes is the memory budget for fetching a sample.
const fetchBytes = 64 << 20

// Request holds the arguments of merger init.
type Request struct {
	// Brokers is the value for 'properties.bootstrap.servers'.
	Brokers string
	Topics  []string
	// Records is roughly how many records to sample from each topic.
	Records int64
	// Key names the key field. It is one name for all topics, or one name for each topic with commas between them. If
	// it is empty, the key is guessed.
	Key string
	// Warehouse is the warehouse for the job's CREATE CATALOG statement. If it is empty, that statement is left out.
	Warehouse string
	// Properties holds further options for each source. Their keys start with "properties.".
	Properties map[string]string
	// Registry holds the options of the avro-confluent format, without that prefix, such as "url".
	Registry map[string]string
	Log      *zap.Logger
}

// message is the key and the value of one sampled record.
type message struct{ key, value []byte }

// sample returns the latest records of each partition of a topic, without tombstones.
func (r *Request) sample(ctx context.Context, topic string) (messages []message, err error) {
	options := map[string]string{
		"properties.bootstrap.servers": r.Brokers,
		"topic":                        topic,
		"scan.startup.mode":            "earliest-offset",
	}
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
	ends, err := kafka.(source.OffsetLog).Ends(ctx)
	if err != nil {
		return nil, err
	}
	for i, p := range starts {
		// Go back at least 10 offsets, because the last few may hold only transaction markers.
		perPartition := max(r.Records/int64(len(starts)), 10)
		starts[i].Offset = max(p.Offset, ends[p.Stream]-perPartition)
	}
	var mu sync.Mutex
	byStream := map[source.Stream][]message{}
	err = kafka.Read(ctx, starts, func(batch *source.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		for _, record := range batch.Records {
			if len(record.Value) > 0 {
				m := message{bytes.Clone(record.Kafka.Key), bytes.Clone(record.Value)}
				byStream[batch.End.Stream] = append(byStream[batch.End.Stream], m)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, stream := range slices.SortedFunc(maps.Keys(byStream), source.Stream.Compare) {
		messages = append(messages, byStream[stream]...)
	}
	if len(messages) == 0 {
		return nil, errors.New("it has no record to learn from; produce one, or leave it out of --topics")
	}
	return messages, nil
}
