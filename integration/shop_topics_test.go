//go:build interop

package integration

// This file reads Debezium's topics beside merger. A test can so tell how far Debezium has come, and prove that the
// topics hold the kinds of message that are hard to handle.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitionsPerTopic = 4

// The kinds of message that topicWatcher counts.
const (
	initialSnapshotRow     = "row of the initial snapshot"
	incrementalSnapshotRow = "row of an incremental snapshot"
	repeatedChange         = "repeated change"
	keyChange              = "key change"
	omittedValue           = "update that omits a large value"
	omittedValueAtNewKey   = "key change that omits a large value"
)

// topicWatcher reads topics of Debezium's JSON messages from their start.
type topicWatcher struct {
	*lake
	client *kgo.Client
	// counts holds the number of messages of each kind so far.
	counts map[string]int
	// changes holds the identity of each change so far.
	changes map[changeIdentity]bool
}

// changeIdentity is equal for a change and for Debezium's repeats of that change, and differs between changes.
type changeIdentity struct {
	topic, operation string
	id               int
	place            logPlace
}

// logPlace holds the members of a message's source that locate the change in PostgreSQL's log or in MySQL's.
type logPlace struct {
	LSN      int64
	File     string
	Pos, Row int64
}

// debeziumMessage holds the parts of a message that the tests look at.
type debeziumMessage struct {
	Op            string
	Before, After struct {
		ID      int
		OrderID int `json:"order_id"`
		Points  int
		Tier    int
	}
	Source struct {
		logPlace
		Snapshot string
	}
}

// createTopics creates topics of four partitions, and returns a watcher of them.
func createTopics(l *lake, brokers string, topics ...string) *topicWatcher {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.ConsumeTopics(topics...),
		kgo.MetadataMinAge(100*time.Millisecond))
	l.must(err)
	l.Cleanup(client.Close)
	created, err := kadm.NewClient(client).CreateTopics(l.Context(), partitionsPerTopic, 1, nil, topics...)
	l.must(err)
	l.must(created.Error())
	return &topicWatcher{lake: l, client: client, counts: map[string]int{}, changes: map[changeIdentity]bool{}}
}

// poll reads the messages that arrive within a short time, and calls visit with each. It skips tombstones.
func (w *topicWatcher) poll(visit func(*kgo.Record, *debeziumMessage)) {
	ctx, cancel := context.WithTimeout(w.Context(), 200*time.Millisecond)
	defer cancel()
	for record := range w.client.PollFetches(ctx).RecordsAll() {
		if record.Value == nil {
			continue
		}
		// The schema is most of a message, and is not worth parsing.
		_, payload, _ := bytes.Cut(record.Value, []byte(`,"payload":`))
		var message debeziumMessage
		w.must(json.Unmarshal(bytes.TrimSuffix(payload, []byte("}")), &message))
		w.count(record, &message)
		visit(record, &message)
	}
}

func (w *topicWatcher) count(record *kgo.Record, m *debeziumMessage) {
	if m.Op == "r" {
		if m.Source.Snapshot == "incremental" {
			w.counts[incrementalSnapshotRow]++
		} else {
			w.counts[initialSnapshotRow]++
		}
		return
	}
	identity := changeIdentity{record.Topic, m.Op, m.After.ID, m.Source.logPlace}
	if m.Op == "d" {
		identity.id = m.Before.ID
	}
	if w.changes[identity] {
		w.counts[repeatedChange]++
	}
	w.changes[identity] = true

	omitsValue := bytes.Contains(record.Value, []byte("__debezium_unavailable_value"))
	if m.Op == "u" && omitsValue {
		w.counts[omittedValue]++
	}
	for _, header := range record.Headers {
		if header.Key == "__debezium.oldkey" {
			w.counts[keyChange]++
			if omitsValue {
				w.counts[omittedValueAtNewKey]++
			}
		}
	}
}

// awaitPartitions reads until the given number of partitions have each had a message that isWanted accepts.
func (w *topicWatcher) awaitPartitions(what string, count int, isWanted func(*debeziumMessage) bool) {
	w.Helper()
	partitions := map[string]bool{}
	w.eventually(what, func() bool {
		w.poll(func(record *kgo.Record, m *debeziumMessage) {
			if isWanted(m) {
				partitions[fmt.Sprint(record.Topic, "/", record.Partition)] = true
			}
		})
		return len(partitions) == count
	})
}
