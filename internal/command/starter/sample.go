// Package starter implements merger init. It samples the latest records of some Kafka topics, and writes a first job
// file for them. It works in five steps:
//  1. Read a sample of each topic (sample.go).
//  2. Detect the topic's format, and infer its fields and their types (detect.go, topic.go, infer.go, schemaless.go).
//  3. Find each topic's key, and the field that orders a key's records (guess.go).
//  4. Decide which topics share a table (relate.go).
//  5. Name the tables, the sources and the columns, and write the SQL (job.go, sql.go).
//
// Whatever the sample cannot prove is marked in the job file with a comment that starts with GUESS. The package keeps
// no state between calls.
package starter

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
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
	// Topics holds the names of topics, or regular expressions that match whole names.
	Topics []string
	// Records is roughly how many records to sample from each topic.
	Records int64
	// Key names the field on which all topics are merged into one table. It is one name for all topics, or one name for
	// each of Topics with commas between them. If it is empty, the samples decide which topics are merged.
	Key string
	// Warehouse is the warehouse for the job's CREATE CATALOG statement. If it is empty, that statement is left out.
	Warehouse string
	// Properties holds further options for each source. Their keys start with "properties.".
	Properties map[string]string
	// Registry holds the options of the avro-confluent format, without that prefix, such as "url".
	Registry map[string]string
	Log      *zap.Logger
}

// sample holds the latest records of one topic.
type sample struct {
	topic string
	// records are in the order of their timestamps, and include no tombstone.
	records []source.Record
	// isPartial is set if the topic also has older records, or once had them.
	isPartial bool
}

// topicName matches what Kafka allows as the name of a topic.
var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// openKafka connects to the topics that one entry of r.Topics names, and returns the start of each partition.
func (r *Request) openKafka(ctx context.Context, topics string) (source.Source, []source.Position, error) {
	options := map[string]string{"properties.bootstrap.servers": r.Brokers, "scan.startup.mode": "earliest-offset"}
	if topicName.MatchString(topics) {
		options["topic"] = topics
	} else {
		options["topic-pattern"] = topics
	}
	maps.Copy(options, r.Properties)
	reader := option.NewReader(options)
	config := source.NewKafkaConfig(reader, false)
	if reader.Err() != nil {
		return nil, nil, reader.Err()
	}
	kafka, err := config.Open(source.Runtime{MemoryBytes: fetchBytes, UntilCaughtUp: true, Log: r.Log})
	if err != nil {
		return nil, nil, err
	}
	starts, err := kafka.Resolve(ctx, nil, true)
	if err != nil {
		kafka.Close()
		return nil, nil, err
	}
	return kafka, starts, nil
}

// readSamples returns a sample of each topic that one entry of r.Topics names, in the order of the topics' names.
func (r *Request) readSamples(ctx context.Context, topics string) (samples []*sample, err error) {
	kafka, starts, err := r.openKafka(ctx, topics)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	if len(starts) == 0 {
		return nil, nil
	}
	ends, err := kafka.(source.OffsetLog).Ends(ctx)
	if err != nil {
		return nil, err
	}
	byTopic := map[string]*sample{}
	partitions := map[string]int64{}
	for _, p := range starts {
		byTopic[p.Topic] = &sample{topic: p.Topic}
		partitions[p.Topic]++
	}
	for i, p := range starts {
		// Go back at least 10 offsets, because the last few may hold only transaction markers.
		perPartition := max(r.Records/partitions[p.Topic], 10)
		starts[i].Offset = max(p.Offset, ends[p.Stream]-perPartition)
		if starts[i].Offset > 0 {
			byTopic[p.Topic].isPartial = true
		}
	}
	var mu sync.Mutex
	err = kafka.Read(ctx, starts, func(batch *source.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		s := byTopic[batch.End.Topic]
		for _, record := range batch.Records {
			if s != nil && len(record.Value) > 0 { // s is nil for a topic that has only just been created.
				s.records = append(s.records, cloneRecord(record))
			}
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		slices.SortFunc(byTopic[name].records, compareRecords)
		samples = append(samples, byTopic[name])
	}
	return samples, err
}

func compareRecords(a, b source.Record) int {
	return cmp.Or(
		cmp.Compare(a.Millis, b.Millis),
		cmp.Compare(a.Kafka.Partition, b.Kafka.Partition),
		cmp.Compare(a.Offset, b.Offset),
	)
}

// cloneRecord copies a record out of the buffers that the source reuses.
func cloneRecord(record source.Record) source.Record {
	fetched := record.Kafka
	record.Value = bytes.Clone(record.Value)
	record.Kafka = &kgo.Record{Partition: fetched.Partition, Key: bytes.Clone(fetched.Key), Value: record.Value}
	for _, h := range fetched.Headers {
		header := kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
		record.Kafka.Headers = append(record.Kafka.Headers, header)
	}
	return record
}
