package source

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// gapCheckDelay is how long a consumer that is behind the end of a log waits for records before it checks its
// partitions for gaps.
const gapCheckDelay = time.Second

// skipGaps moves each partition's position, which is the offset of the next record to read, over a gap. A gap is a run
// of record batches from which log compaction has removed every record. The Kafka client skips gaps silently, and
// positions advance only with the records that it returns. So if a log ends in a gap, the position would never reach
// the end. If a partition cannot be checked now, a later call checks it.
func (c *consumer) skipGaps(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*gapCheckDelay)
	defer cancel()
	for _, p := range c.partitions {
		if p.lag() == 0 {
			continue
		}
		if next := c.gapEnd(ctx, p.position); next > p.position.Offset {
			p.position.Offset = min(next, p.stop)
			p.position.LeaderEpoch = noEpoch
			if err := c.handle(&Batch{End: p.position}); err != nil {
				return err
			}
		}
	}
	return nil
}

// gapEnd sends one fetch request for a position. If the batches that come back hold no records, it returns the offset
// after them. If they hold records, or if the request fails, it returns 0.
func (k *kafkaSource) gapEnd(ctx context.Context, p Position) int64 {
	metadata, err := k.admin.Metadata(ctx, p.Topic)
	if err != nil {
		return 0
	}
	topic := metadata.Topics[p.Topic]
	partition, known := topic.Partitions[p.Partition]
	isRecreated := logRange{topicID: formatTopicID(topic.ID)}.isRecreated(p)
	if !known || partition.Leader < 0 || isRecreated {
		return 0
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.Partition
	wanted.FetchOffset = p.Offset
	wanted.PartitionMaxBytes = 64 << 10
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	if k.readCommitted {
		request.IsolationLevel = 1
	}
	reply, err := request.RequestWith(ctx, k.client.Broker(int(partition.Leader)))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0
	}
	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: p.Offset, Topic: p.Topic, Partition: p.Partition,
	}
	fetched, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return 0
	}
	return next
}
