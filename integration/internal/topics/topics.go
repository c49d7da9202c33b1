// Package topics sends generated events to Kafka topics of four partitions, for benchmarks and tests.
package topics

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	partitions = 4
	// batchEvents is the number of events in each record batch that Fill sends. That gives some hundred kilobytes, as
	// from a busy producer.
	batchEvents = 1000
)

// Stream is an endless series of events, each for one of some topics.
type Stream[Event any] interface {
	// Next draws an event, and returns it with the index of its topic and its record key.
	Next() (topic, key int, e Event)
	// AppendMessage appends an event's message. It must be safe for concurrent use.
	AppendMessage(dst []byte, topic int, e Event) []byte
}

// Topics sends a stream to a cluster of one broker. It is not safe for concurrent use, except that Send may run beside
// Prepare.
//
// It encodes the record batches itself, so that they can be prepared before a measurement. An ordinary producer that
// ran beside the job would use as much CPU time as merger does.
type Topics struct {
	// Prepare draws and encodes the stream's next count events.
	Prepare func(count int) Parcel

	client     *kgo.Client
	compressor kgo.Compressor
	prefix     string
	suffixes   []string
	ids        [][16]byte
	// ends holds, for each Kafka partition, the offset after the last prepared event. Its index is the topic's index
	// times the number of partitions in a topic, plus the partition.
	ends []int64
}

// Open creates a topic PREFIX-SUFFIX for each suffix. The caller must close the result.
func Open[E any](ctx context.Context, brokers, prefix string, suffixes []string, s Stream[E]) (_ *Topics, err error) {
	t := &Topics{prefix: prefix, suffixes: suffixes, ends: make([]int64, len(suffixes)*partitions)}
	t.Prepare = func(count int) Parcel { return prepare(t, s, count) }
	t.compressor, err = kgo.DefaultCompressor(kgo.Lz4Compression())
	if err != nil {
		return nil, err
	}
	t.client, err = kgo.NewClient(kgo.SeedBrokers(brokers))
	if err != nil {
		return nil, err
	}
	for index := range suffixes {
		created, err := kadm.NewClient(t.client).CreateTopic(ctx, partitions, 1, nil, t.name(index))
		if err != nil {
			t.Close()
			return nil, fmt.Errorf("topic %s: %w", t.name(index), err)
		}
		t.ids = append(t.ids, created.ID)
	}
	return t, nil
}

// Close closes the connection to the broker.
func (t *Topics) Close() { t.client.Close() }

func (t *Topics) name(index int) string { return t.prefix + "-" + t.suffixes[index] }

// Parcel holds events that are encoded and ready to send.
type Parcel struct {
	// batches holds an encoded record batch, or nil, for each Kafka partition, in the order of Ends.
	batches [][]byte
	// Ends holds each Kafka partition's end offset after the parcel, ordered by topic and then by partition.
	Ends []int64
}

type keyed[E any] struct {
	key   int
	event E
}

func prepare[E any](t *Topics, s Stream[E], count int) Parcel {
	events := make([][]keyed[E], len(t.ends))
	for range count {
		topic, key, e := s.Next()
		// Fibonacci hashing chooses the partition.
		const golden = 0x9e3779b97f4a7c15
		index := topic*partitions + int(uint64(key)*golden>>32%partitions)
		events[index] = append(events[index], keyed[E]{key, e})
		t.ends[index]++
	}
	p := Parcel{batches: make([][]byte, len(events)), Ends: append([]int64(nil), t.ends...)}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for index := range events {
		if len(events[index]) > 0 {
			workers.Go(func() error {
				p.batches[index] = encode(t, s, index/partitions, events[index])
				return nil
			})
		}
	}
	_ = workers.Wait() // The workers return no errors.
	return p
}

// encode returns a compressed Kafka record batch.
func encode[E any](t *Topics, s Stream[E], topic int, events []keyed[E]) []byte {
	records := make([]byte, 0, 256*len(events))
	var record kmsg.Record
	var body []byte
	for i, e := range events {
		record.OffsetDelta = int32(i)
		record.Key = strconv.AppendInt(record.Key[:0], int64(e.key), 10)
		record.Value = s.AppendMessage(record.Value[:0], topic, e.event)
		body = record.AppendTo(body[:0])[1:] // Drop the record's length field, which is still 0.
		records = append(binary.AppendVarint(records, int64(len(body))), body...)
	}
	compressed, codec := t.compressor.Compress(new(bytes.Buffer), records)
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           int16(codec),
		LastOffsetDelta:      int32(len(events) - 1),
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		ProducerID:           -1,
		ProducerEpoch:        -1,
		FirstSequence:        -1,
		NumRecords:           int32(len(events)),
		Records:              compressed,
	}).AppendTo(nil)
	// Fill in the batch's length and checksum. Each covers all bytes that follow it.
	const lengthAt, checksumAt = 8, 17
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthAt-4))
	checksum := crc32.Checksum(batch[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli))
	binary.BigEndian.PutUint32(batch[checksumAt:], checksum)
	return batch
}

// Send sends a parcel, which cannot be sent again afterwards. It retries while the broker is still setting up the
// topics.
func (t *Topics) Send(ctx context.Context, p Parcel) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		done, err := t.trySend(ctx, p)
		if err != nil || done {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// trySend sends the parcel's remaining batches in one request, and removes the batches that the broker has stored. It
// reports whether no batch remains.
func (t *Topics) trySend(ctx context.Context, p Parcel) (done bool, err error) {
	request := kmsg.NewPtrProduceRequest()
	for index, id := range t.ids {
		topic := kmsg.ProduceRequestTopic{Topic: t.name(index), TopicID: id}
		for partition, batch := range p.batches[index*partitions:][:partitions] {
			if batch != nil {
				records := kmsg.ProduceRequestTopicPartition{Partition: int32(partition), Records: batch}
				topic.Partitions = append(topic.Partitions, records)
			}
		}
		if topic.Partitions != nil {
			request.Topics = append(request.Topics, topic)
		}
	}
	if request.Topics == nil {
		return true, nil
	}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return false, err
	}
	done = true
	for _, topic := range response.Topics {
		index := slices.Index(t.ids, topic.TopicID)
		for _, answer := range topic.Partitions {
			err := kerr.ErrorForCode(answer.ErrorCode)
			switch {
			case err == nil:
				p.batches[index*partitions+int(answer.Partition)] = nil
			case errors.Is(err, kerr.NotLeaderForPartition),
				errors.Is(err, kerr.UnknownTopicID),
				errors.Is(err, kerr.UnknownTopicOrPartition):
				done = false // The topic is still being set up.
			default:
				return false, err
			}
		}
	}
	return done, nil
}

// Fill sends the stream's next events as fast as it can.
func (t *Topics) Fill(ctx context.Context, events int) error {
	var sending errgroup.Group
	for size := batchEvents * len(t.ends); events > 0; events -= size {
		p := t.Prepare(min(size, events))
		if err := sending.Wait(); err != nil {
			return err
		}
		sending.Go(func() error { return t.Send(ctx, p) })
	}
	return sending.Wait()
}

// Committed returns the offsets that the job has committed to its consumer group, in the order of Parcel.Ends.
func (t *Topics) Committed(ctx context.Context) ([]int64, error) {
	committed, err := kadm.NewClient(t.client).FetchOffsets(ctx, t.prefix)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	offsets := make([]int64, len(t.ends))
	for index := range offsets {
		o, _ := committed.Lookup(t.name(index/partitions), int32(index%partitions))
		offsets[index] = max(0, o.At)
	}
	return offsets, err
}

// Delete removes the topics.
func (t *Topics) Delete(ctx context.Context) error {
	for index := range t.ids {
		if _, err := kadm.NewClient(t.client).DeleteTopic(ctx, t.name(index)); err != nil {
			return err
		}
	}
	return nil
}
