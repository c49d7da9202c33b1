package wide4

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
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
	// batchEvents is the size of a backlog's record batches: some hundred kilobytes, as from a busy producer.
	batchEvents = 1000
)

// Topics sends a stream to a cluster of one broker.
//
// It makes the record batches itself, so that they can be ready before a measurement. A producer beside the job would
// take as much of the machine as merger does.
type Topics struct {
	*Stream
	client     *kgo.Client
	compressor kgo.Compressor
	prefix     string
	ids        [][16]byte
	// ends holds the offset after the last event that was prepared, by group and partition.
	ends []int64
}

// OpenTopics creates the topics PREFIX-a and so on. They must be closed.
func OpenTopics(ctx context.Context, brokers, prefix string, stream *Stream) (_ *Topics, err error) {
	t := &Topics{Stream: stream, prefix: prefix, ends: make([]int64, stream.shape.groups()*partitions)}
	t.compressor, err = kgo.DefaultCompressor(kgo.Lz4Compression())
	if err != nil {
		return nil, err
	}
	t.client, err = kgo.NewClient(kgo.SeedBrokers(brokers))
	if err != nil {
		return nil, err
	}
	for group := range stream.shape.groups() {
		created, err := kadm.NewClient(t.client).CreateTopic(ctx, partitions, 1, nil, t.name(group))
		if err != nil {
			t.Close()
			return nil, fmt.Errorf("topic %s: %w", t.name(group), err)
		}
		t.ids = append(t.ids, created.ID)
	}
	return t, nil
}

// Close disconnects.
func (t *Topics) Close() { t.client.Close() }

func (t *Topics) name(group int) string { return t.prefix + "-" + groupName(group) }

// Parcel is events that are ready to be sent.
type Parcel struct {
	// batches is by group and partition.
	batches [][]byte
	// Ends holds each partition's offset after the parcel.
	Ends []int64
}

// Prepare takes the stream's next events.
func (t *Topics) Prepare(count int) Parcel {
	events := make([][]event, len(t.ends))
	for range count {
		group, e := t.next()
		const golden = 0x9e3779b97f4a7c15
		at := group*partitions + int(uint64(e.key)*golden>>32%partitions)
		events[at] = append(events[at], e)
		t.ends[at]++
	}
	p := Parcel{batches: make([][]byte, len(events)), Ends: append([]int64(nil), t.ends...)}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for at := range events {
		if len(events[at]) > 0 {
			workers.Go(func() error {
				p.batches[at] = t.encode(at/partitions, events[at])
				return nil
			})
		}
	}
	_ = workers.Wait() // None fails.
	return p
}

func (t *Topics) encode(group int, events []event) []byte {
	records := make([]byte, 0, 256*len(events))
	var record kmsg.Record
	var body []byte
	for i, e := range events {
		record.OffsetDelta = int32(i)
		record.Key = strconv.AppendInt(record.Key[:0], int64(e.key), 10)
		record.Value = t.shape.appendMessage(record.Value[:0], group, e)
		body = record.AppendTo(body[:0])[1:] // Without its length, which is 0 so far.
		records = append(binary.AppendVarint(records, int64(len(body))), body...)
	}
	compressed, codec := t.compressor.Compress(new(bytes.Buffer), records)
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec), LastOffsetDelta: int32(len(events) - 1), FirstTimestamp: now,
		MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(events)), Records: compressed,
	}).AppendTo(nil)
	// The length and the checksum each cover what follows them.
	const lengthAt, checksumAt = 8, 17
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthAt-4))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

// Send sends a parcel, once.
func (t *Topics) Send(ctx context.Context, p Parcel) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		request := kmsg.NewPtrProduceRequest()
		places := map[[16]byte]int{}
		for group, id := range t.ids {
			topic := kmsg.ProduceRequestTopic{Topic: t.name(group), TopicID: id}
			for partition, batch := range p.batches[group*partitions:][:partitions] {
				if batch != nil {
					topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(partition), Records: batch})
				}
			}
			places[id] = group * partitions
			if topic.Partitions != nil {
				request.Topics = append(request.Topics, topic)
			}
		}
		if request.Topics == nil {
			return nil
		}
		response, err := request.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		done := true
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				switch err := kerr.ErrorForCode(answer.ErrorCode); {
				case err == nil:
					p.batches[places[topic.TopicID]+int(answer.Partition)] = nil
				case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.UnknownTopicOrPartition):
					done = false // The topic is still being set up.
				default:
					return err
				}
			}
		}
		if done {
			return nil
		}
	}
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

// Committed returns the offsets that the job has shown in its consumer group, in the order of Parcel.Ends.
func (t *Topics) Committed(ctx context.Context) ([]int64, error) {
	shown, err := kadm.NewClient(t.client).FetchOffsets(ctx, t.prefix)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	offsets := make([]int64, len(t.ends))
	for at := range offsets {
		o, _ := shown.Lookup(t.name(at/partitions), int32(at%partitions))
		offsets[at] = max(0, o.At)
	}
	return offsets, err
}

// Delete removes the topics.
func (t *Topics) Delete(ctx context.Context) error {
	for group := range t.ids {
		if _, err := kadm.NewClient(t.client).DeleteTopic(ctx, t.name(group)); err != nil {
			return err
		}
	}
	return nil
}

// Produce fills topics with events of a shape, and returns the totals that the right table has.
func Produce(ctx context.Context, brokers, prefix string, shape Shape, events int) (totals string, err error) {
	t, err := OpenTopics(ctx, brokers, prefix, NewStream(shape, events))
	if err != nil {
		return "", err
	}
	defer t.Close()
	err = t.Fill(ctx, events)
	return t.Totals(), err
}
