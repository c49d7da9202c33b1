package source

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// holePatience is how long a partition may lag and deliver nothing before it is checked for a hole.
const holePatience = time.Second

// passHoles moves positions over batches that compaction has emptied. The client passes them without a word, so at the
// end of a log the lag would never reach 0. A partition that cannot be asked now is asked again later.
func (c *consumer) passHoles(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*holePatience)
	defer cancel()
	for _, p := range c.partitions {
		if p.lag() == 0 {
			continue
		}
		if next := c.holeEnd(ctx, p.position); next > p.position.Offset {
			p.position.Offset = min(next, p.stop)
			p.position.LeaderEpoch = noEpoch
			if err := c.handle(&Batch{End: p.position}); err != nil {
				return err
			}
		}
	}
	return nil
}

// holeEnd returns the offset after the batches at a position, if they hold no record, and otherwise 0.
func (k *kafka) holeEnd(ctx context.Context, p Position) int64 {
	metadata, err := k.admin.Metadata(ctx, p.Topic)
	topic := metadata.Topics[p.Topic]
	leader, known := topic.Partitions[p.Partition]
	if err != nil || !known || leader.Leader < 0 || (logRange{topicID: topicID(topic.ID)}).replaces(p) {
		return 0
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.Partition
	wanted.FetchOffset = p.Offset
	wanted.PartitionMaxBytes = 64 << 10
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if k.readCommitted {
		request.IsolationLevel = 1
	}
	reply, err := request.RequestWith(ctx, k.client.Broker(int(leader.Leader)))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: p.Offset, Topic: p.Topic, Partition: p.Partition},
		&reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return 0
	}
	return next
}
