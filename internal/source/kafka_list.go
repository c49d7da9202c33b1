package source

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsetQuery holds the parameters of a ListOffsets request.
type offsetQuery struct {
	// timestamp is a time in milliseconds, or the protocol's code for the start (-2) or the end (-1) of a log.
	timestamp int64
	// isolationLevel is 0 for read_uncommitted and 1 for read_committed.
	isolationLevel int8
}

var (
	startQuery  = offsetQuery{timestamp: -2}
	stableQuery = offsetQuery{timestamp: -1, isolationLevel: 1}
	endQuery    = offsetQuery{timestamp: -1}
)

// listRanges fills in c.partitions for the given partitions (streams). Each gets either an error or three offsets: the
// start of its log, the end of what this consumer may read (stable), and the high watermark (end).
func (k *kafkaSource) listRanges(ctx context.Context, c *cluster, streams []Stream) {
	streams = slices.Clone(streams)
	list := func(q offsetQuery) map[Stream]int64 {
		offsets, failures := k.listOffsets(ctx, q, streams)
		for stream, err := range failures {
			c.partitions[stream] = logRange{topicID: c.partitions[stream].topicID, err: err}
		}
		streams = slices.DeleteFunc(streams, func(s Stream) bool { return failures[s] != nil })
		return offsets
	}
	// Asking in this order keeps start <= stable <= end, even if the log grows between the requests.
	starts := list(startQuery)
	stables := list(stableQuery)
	ends := list(endQuery)
	if !k.readCommitted {
		stables = ends
	}
	for _, s := range streams {
		c.partitions[s] = logRange{topicID: c.partitions[s].topicID, start: starts[s], stable: stables[s], end: ends[s]}
	}
}

// listOffsets returns either an offset or an error for each partition. It waits for only a quarter of k.timeout, which
// limits the caller's whole operation. So if one leader does not answer, there is still time to use the other leaders'
// answers.
func (k *kafkaSource) listOffsets(
	ctx context.Context, q offsetQuery, streams []Stream,
) (map[Stream]int64, map[Stream]error) {
	if len(streams) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, k.timeout/4)
	defer cancel()
	offsets := map[Stream]int64{}
	failures := map[Stream]error{}
	for _, stream := range streams {
		failures[stream] = errNotListed
	}
	for _, shard := range k.client.RequestSharded(ctx, q.request(streams)) {
		if shard.Err != nil {
			for _, topic := range shard.Req.(*kmsg.ListOffsetsRequest).Topics {
				for _, p := range topic.Partitions {
					failures[Stream{Topic: topic.Topic, Partition: p.Partition}] = shard.Err
				}
			}
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range topic.Partitions {
				stream := Stream{Topic: topic.Topic, Partition: p.Partition}
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failures[stream] = err
					continue
				}
				offsets[stream] = p.Offset
				delete(failures, stream)
			}
		}
	}
	return offsets, failures
}

func (q offsetQuery) request(streams []Stream) *kmsg.ListOffsetsRequest {
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, stream := range streams {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition = stream.Partition
		p.Timestamp = q.timestamp
		byTopic[stream.Topic] = append(byTopic[stream.Topic], p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = q.isolationLevel
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	return request
}
