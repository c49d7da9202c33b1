package wide4

import (
	"context"

	"merger/integration/internal/topics"
)

// Topics sends a stream to a cluster of one broker, with one topic for each sequence group.
type Topics struct {
	*topics.Topics
	*Stream
}

// OpenTopics creates the topics PREFIX-a, PREFIX-b and so on. The caller must close the result.
func OpenTopics(ctx context.Context, brokers, prefix string, stream *Stream) (*Topics, error) {
	var suffixes []string
	for group := range stream.shape.groups() {
		suffixes = append(suffixes, groupName(group))
	}
	opened, err := topics.Open(ctx, brokers, prefix, suffixes, messages{stream})
	return &Topics{opened, stream}, err
}

// messages is a Stream as a topics.Stream.
type messages struct{ *Stream }

func (m messages) Next() (topic, key int, e event) {
	topic, e = m.next()
	return topic, e.key, e
}

func (m messages) AppendMessage(dst []byte, topic int, e event) []byte {
	return m.shape.appendMessage(dst, topic, e)
}

// Produce creates topics and fills them with events. It returns the line that totals.sql must print for the resulting
// table.
func Produce(ctx context.Context, brokers, prefix string, shape Shape, events int) (totals string, err error) {
	t, err := OpenTopics(ctx, brokers, prefix, NewStream(shape, events))
	if err != nil {
		return "", err
	}
	defer t.Close()
	err = t.Fill(ctx, events)
	return t.Totals(), err
}
