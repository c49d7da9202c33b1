package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"merger/internal/base/option"
)

const testTopic = "events"

// fakeKafka is an in-process broker with one topic of two partitions, together with the test that uses it.
type fakeKafka struct {
	*testing.T
	*kfake.Cluster
	client *kgo.Client
	logs   *observer.ObservedLogs
}

func newFakeKafka(t *testing.T) *fakeKafka {
	t.Parallel()
	f := &fakeKafka{T: t}
	var err error
	f.Cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, testTopic))
	f.must(err)
	t.Cleanup(f.Close)
	f.client, err = kgo.NewClient(kgo.SeedBrokers(f.ListenAddrs()...), kgo.DefaultProduceTopic(testTopic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	f.must(err)
	t.Cleanup(f.client.Close)
	return f
}

func (f *fakeKafka) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fakeKafka) expectError(err error, want string) {
	f.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		f.Errorf("got %v, want %q", err, want)
	}
}

func (f *fakeKafka) send(partition int32, text string) {
	f.must(f.client.ProduceSync(f.Context(), &kgo.Record{Partition: partition, Value: []byte(text)}).FirstErr())
}

// open opens a source on the topic, with more options added to the defaults. Its log goes to f.logs.
func (f *fakeKafka) open(more map[string]string) Source {
	options := map[string]string{
		"properties.bootstrap.servers": f.ListenAddrs()[0], "topic": testTopic, "scan.startup.mode": earliestOffset,
		"scan.topic-partition-discovery.interval": "20 ms",
	}
	maps.Copy(options, more)
	r := option.NewReader(options)
	config := NewKafkaConfig(r, false)
	f.must(r.Err())
	core, logs := observer.New(zap.InfoLevel)
	f.logs = logs
	s, err := config.Open(Runtime{Log: zap.New(core)})
	f.must(err)
	f.Cleanup(s.Close)
	return s
}

func (f *fakeKafka) resolve(s Source, stored []Position) []Position {
	f.Helper()
	positions, err := s.Resolve(f.Context(), stored, stored == nil)
	f.must(err)
	return positions
}

// reading is a call of Read that runs in the background. It sends each record's value to values, and its result to
// ended.
type reading struct {
	*fakeKafka
	values chan string
	ended  chan error
}

func (f *fakeKafka) read(s Source, from []Position) *reading {
	r := &reading{f, make(chan string, 100), make(chan error, 1)}
	go func() {
		r.ended <- s.Read(f.Context(), from, func(b *Batch) error {
			for _, record := range b.Records {
				r.values <- string(record.Value)
			}
			return nil
		})
	}()
	return r
}

func (r *reading) expectValue(want string) {
	r.Helper()
	select {
	case got := <-r.values:
		if got != want {
			r.Fatalf("read %q, want %q", got, want)
		}
	case err := <-r.ended:
		r.Fatalf("the read has ended before %q: %v", want, err)
	}
}

func (r *reading) awaitLog(message string, count int) {
	r.Helper()
	for r.logs.FilterMessageSnippet(message).Len() < count {
		select {
		case err := <-r.ended:
			r.Fatalf("the read has ended before it logged %q: %v", message, err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// loseLeader makes all fetch and offset requests for a partition fail, until the returned fault is removed.
func (f *fakeKafka) loseLeader(partition int32) *kfake.FaultHandle {
	return f.Fault(kfake.Fault{
		Keys:  []kmsg.Key{kmsg.ListOffsets, kmsg.Fetch},
		Topic: testTopic, Partitions: []int32{partition}, Err: kerr.LeaderNotAvailable, Count: -1,
	})
}

func TestAPartitionWithoutALeaderStopsNoOther(t *testing.T) {
	f := newFakeKafka(t)
	// With this timeout, a source that waited for the partition would hang the test.
	s := f.open(map[string]string{"properties.default.api.timeout.ms": "3600000"})
	stored := f.resolve(s, nil)
	f.send(1, "delayed")
	fault := f.loseLeader(1)

	r := f.read(s, f.resolve(s, stored))
	r.awaitLog("waiting for a partition", 1)
	f.send(0, "during the outage")
	r.expectValue("during the outage")
	fault.Remove()
	r.expectValue("delayed")

	f.loseLeader(1)
	discoveries := f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Observe: true, Count: -1})
	f.must(discoveries.Wait(t.Context(), 5))
	f.send(0, "during the next")
	r.expectValue("during the next")
}

func TestAPositionIsCheckedWhenItsPartitionReturns(t *testing.T) {
	f := newFakeKafka(t)
	s := f.open(nil)
	stored := f.resolve(s, nil)
	f.send(1, "lost")
	f.send(1, "kept")
	f.must(f.DeleteRecords(testTopic, 1, 1))
	fault := f.loseLeader(1)
	r := f.read(s, stored)
	r.awaitLog("waiting for a partition", 1)
	fault.Remove()
	f.expectError(<-r.ended, "partition 1 has lost offsets 0 to 0")
}

func TestAFirstStartNamesThePartitionThatItLacks(t *testing.T) {
	f := newFakeKafka(t)
	fault := f.loseLeader(1)
	s := f.open(map[string]string{"properties.default.api.timeout.ms": "3600000"})
	// The deadline passes once the broker has returned its error twice, so the test does not depend on timing.
	ctx := newExpiringContext(t.Context())
	go func() {
		_ = fault.Wait(t.Context(), 2)
		ctx.expire()
	}()
	_, err := s.Resolve(ctx, nil, true)
	f.expectError(err, "topic events, partition 1 is unavailable")
	if !errors.Is(err, kerr.LeaderNotAvailable) {
		t.Errorf("the cause is lost: %v", err)
	}
}

// expiringContext is a context whose deadline passes when expire is called.
type expiringContext struct {
	context.Context
	expire context.CancelFunc
}

func newExpiringContext(parent context.Context) expiringContext {
	ctx, cancel := context.WithCancel(parent)
	return expiringContext{ctx, cancel}
}

func (c expiringContext) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// Value hides the inner context. Derived contexts would otherwise find it, and report context.Canceled.
func (expiringContext) Value(any) any { return nil }

func TestPositionsLearnTheirTopicsID(t *testing.T) {
	f := newFakeKafka(t)
	s := f.open(nil)
	stored := f.resolve(s, nil)
	for i := range stored {
		stored[i].TopicID = ""
	}
	r := f.read(s, stored)
	f.send(0, "first")
	r.expectValue("first")
	_, err := kadm.NewClient(f.client).CreatePartitions(t.Context(), 8, testTopic)
	f.must(err)
	r.awaitLog("reading a new partition", 8)

	learned := f.resolve(s, stored)
	f.must(f.DeleteTopic(testTopic))
	f.must(f.CreateTopic(testTopic, 10, nil))
	_, err = f.open(nil).Resolve(t.Context(), learned[:2], false)
	f.expectError(err, "deleted and created again")
}

func TestAStartWaitsForTheGroupsCoordinator(t *testing.T) {
	f := newFakeKafka(t)
	f.send(0, "consumed")
	var offsets kadm.Offsets
	offsets.AddOffset(testTopic, 0, 1, noEpoch)
	offsets.AddOffset(testTopic, 1, 0, noEpoch)
	f.must(kadm.NewClient(f.client).CommitAllOffsets(t.Context(), "g", offsets))
	f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: 2})
	s := f.open(map[string]string{"scan.startup.mode": groupOffsets, "properties.group.id": "g"})
	if got := f.resolve(s, nil)[0].Offset; got != 1 {
		t.Errorf("it starts at %d", got)
	}
}

// If a consumer group has had members, an unmarked commit with a leader epoch is taken to be a member's. The exception
// is a commit that equals a table's stored position, which is taken to be merger's.
func TestAnUnmarkedCommitInAGroupWithMembers(t *testing.T) {
	f := newFakeKafka(t)
	f.send(0, "consumed")
	withoutMetadata := kgo.PreCommitFnContext(t.Context(), func(request *kmsg.OffsetCommitRequest) error {
		request.Topics[0].Partitions[0].Metadata = nil
		return nil
	})
	member, err := kgo.NewClient(kgo.SeedBrokers(f.ListenAddrs()...), kgo.ConsumerGroup("g"),
		kgo.ConsumeTopics(testTopic), kgo.DisableAutoCommit())
	f.must(err)
	f.must(member.CommitRecords(withoutMetadata, member.PollFetches(t.Context()).Records()...))
	member.Close()
	s := f.open(map[string]string{
		"scan.startup.mode": groupOffsets, "properties.group.id": "g", "properties.auto.offset.reset": "earliest",
	})
	if got := f.resolve(s, nil)[0].Offset; got != 1 {
		t.Errorf("it starts at %d", got)
	}

	stored := []Position{{Stream: Stream{Topic: testTopic}, Offset: 1, LeaderEpoch: 0}}
	f.resolve(s, stored)
	if got := f.resolve(s, nil)[0].Offset; got != 0 {
		t.Errorf("beside a table that has read up to the group's offset, another starts at %d", got)
	}
}

func TestAStartAtATimeFindsARecordThatArrivesMeanwhile(t *testing.T) {
	f := newFakeKafka(t)
	start := time.Now().Add(time.Hour)
	f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp >= 0 {
			f.DropControl()
			f.SleepControl(func() {
				f.client.ProduceSync(t.Context(), &kgo.Record{}, &kgo.Record{Timestamp: start})
			})
		}
		return nil, nil, false
	})
	s := f.open(map[string]string{
		"scan.startup.mode": atTimestamp, "scan.startup.timestamp-millis": fmt.Sprint(start.UnixMilli()),
	})
	if got := f.resolve(s, nil)[0].Offset; got != 1 {
		t.Errorf("it starts at %d", got)
	}
}

func TestASilentBrokerIsLogged(t *testing.T) {
	f := newFakeKafka(t)
	s := f.open(nil)
	f.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		return nil, nil, true
	})
	f.read(s, f.resolve(s, nil)).awaitLog("a broker does not answer", 1)
}

func TestABrokerThatHangsUpIsNotJustBlamedOnTLS(t *testing.T) {
	f := newFakeKafka(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer listener.Close()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = connection.Read(make([]byte, 4096))
			_ = connection.Close()
		}
	}()
	s := f.open(map[string]string{"properties.bootstrap.servers": listener.Addr().String()})
	_, err = s.Resolve(t.Context(), nil, true)
	f.expectError(err, "it may be starting, stopping")
}
