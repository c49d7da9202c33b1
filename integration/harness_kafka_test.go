package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaLake is a lake with a connection to a Kafka broker, and a topic of two partitions there.
type kafkaLake struct {
	*lake
	// brokers is the broker's address.
	brokers string
	// topic is the topic that jobs read, and that records go to unless they name another.
	topic  string
	client *kgo.Client
	admin  *kadm.Client
}

// newKafkaLake returns an empty lake, and creates its topic.
func newKafkaLake(t *testing.T, brokers, topic string) *kafkaLake {
	k := &kafkaLake{lake: newLake(t), brokers: brokers, topic: topic}
	k.client = k.connect()
	k.admin = kadm.NewClient(k.client)
	k.create(topic)
	return k
}

// startFakeKafka starts an in-process Kafka cluster that lasts as long as the test. By default it has one broker.
func startFakeKafka(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMaxSessionTimeout(30 * time.Minute)}
	cluster, err := kfake.NewCluster(append(defaults, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

// onOwnBroker returns a lake with the topic "events", on a fake broker that no other test uses.
func onOwnBroker(t *testing.T) *kafkaLake {
	return newKafkaLake(t, startFakeKafka(t).ListenAddrs()[0], "events")
}

// connect returns a new client, which produces each record to the partition that the record names.
func (k *kafkaLake) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(k.brokers),
		kgo.DefaultProduceTopic(k.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.UnknownTopicRetries(-1),
	)...)
	k.must(err)
	k.Cleanup(client.Close)
	return client
}

// create creates a topic of two partitions, and waits until the broker serves it.
func (k *kafkaLake) create(topic string) {
	var id kadm.TopicID
	k.eventually("the creation of the topic "+topic, func() bool {
		created, err := k.admin.CreateTopic(k.Context(), 2, 1, nil, topic)
		id = created.ID
		return err == nil
	})
	// Kafka's controller confirms a new topic before the broker has learned of it.
	k.eventually("the broker to know the topic "+topic, func() bool {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		known, err := request.RequestWith(k.Context(), k.client)
		return err == nil && known.Topics[0].ErrorCode == 0 && known.Topics[0].TopicID == id
	})
}

// send produces records, and waits until the broker has stored them.
func (k *kafkaLake) send(records ...*kgo.Record) {
	k.must(k.client.ProduceSync(k.Context(), records...).FirstErr())
}

// produce sends one record for each value to partition 0, all with the given timestamp.
func (k *kafkaLake) produce(timestamp time.Time, values ...string) {
	for _, text := range values {
		k.send(&kgo.Record{Value: []byte(text), Timestamp: timestamp})
	}
}

// deleteRecordsBelow removes the records of partition 0 below an offset, as the topic's retention would.
func (k *kafkaLake) deleteRecordsBelow(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(k.topic, 0, offset, -1)
	deleted, err := k.admin.DeleteRecords(k.Context(), offsets)
	k.must(err)
	k.must(deleted.Error())
}

// amounts returns records that each add one number to the sum of the key 1. Tests send powers of two, so that the sum
// shows exactly which records were read.
func amounts(partition int32, numbers ...int) (records []*kgo.Record) {
	for _, n := range numbers {
		records = append(records, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"id":1,"n":%d}`, n)})
	}
	return records
}

// sendTimed sends the amounts 1, 2 and 4 to partition 0, and 8 and 16 to partition 1, with timestamps one second apart.
// It also commits the offsets 2 and 1 for a consumer group with the topic's name. It returns a time, in epoch
// milliseconds, that lies between the first and second record of each partition.
func (k *kafkaLake) sendTimed() string {
	records := append(amounts(0, 1, 2, 4), amounts(1, 8, 16)...)
	start := time.Now().Add(-time.Minute)
	for i, r := range records {
		r.Timestamp = start.Add(time.Duration(i%3) * time.Second)
	}
	k.send(records...)
	var offsets kadm.Offsets
	offsets.AddOffset(k.topic, 0, 2, -1)
	offsets.AddOffset(k.topic, 1, 1, -1)
	k.eventually("the consumer group to take offsets", func() bool {
		return k.admin.CommitAllOffsets(k.Context(), k.topic, offsets) == nil
	})
	return strconv.FormatInt(start.UnixMilli()+500, 10)
}

// earliest is the source option to start at the beginning of each partition.
const earliest = "'scan.startup.mode' = 'earliest-offset'"

// source returns the statement that defines a source named events, which reads the lake's topic.
func (k *kafkaLake) source(columns, options string) string {
	return fmt.Sprintf("CREATE TABLE events (%s) WITH ('connector' = 'kafka', 'topic' = '%s', "+
		"'properties.bootstrap.servers' = '%s', %s);\n", columns, k.topic, k.brokers, options)
}

// job writes the file TABLE.sql, with a job that sums the topic's amounts into a table and commits every 50 ms. It
// returns the file's path.
func (k *kafkaLake) job(table, sourceOptions string) string {
	return k.write(table+".sql", "SET 'execution.checkpointing.interval' = '50 ms';"+
		sumTable(table)+
		k.source("id INT, n INT", "'format' = 'json', "+sourceOptions)+
		"INSERT INTO "+table+" SELECT * FROM events")
}

// catchUp writes a job as the method job does, runs the job to the end of the topic, and checks the table's sum.
func (k *kafkaLake) catchUp(table, sourceOptions, wantSum string) {
	k.Helper()
	k.merger("run", k.job(table, sourceOptions), "--until-caught-up")
	k.expect("SELECT n FROM "+table, wantSum)
}

// awaitSum waits until a running job has committed the wanted sum to the table t.
func (k *kafkaLake) awaitSum(want string) {
	k.Helper()
	k.eventually("the sum "+want, func() bool { return k.csv("SELECT n FROM t") == want })
}

// expectNoLag checks that partition 0 ends at the given offset, and that the job in t.sql has read that far.
func (k *kafkaLake) expectNoLag(end int) {
	k.Helper()
	offsets := k.merger(words("offsets t.sql --output csv")...)
	if !strings.Contains(offsets, fmt.Sprintf(",0,%d,%[1]d,0\n", end)) {
		k.Errorf("the lag is not 0: %s", offsets)
	}
}
