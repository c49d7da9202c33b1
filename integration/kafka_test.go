package integration

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaLake is a lake with a topic of two partitions.
type kafkaLake struct {
	*lake
	brokers, topic string
	client         *kgo.Client
	admin          *kadm.Client
}

func newKafkaLake(t *testing.T, brokers, topic string) *kafkaLake {
	k := &kafkaLake{lake: newLake(t), brokers: brokers, topic: topic}
	k.client = k.connect()
	k.admin = kadm.NewClient(k.client)
	k.create(topic)
	return k
}

// kafkaTests run on kfake, and in the interop suite on a real broker.
var kafkaTests = map[string]func(*kafkaLake){
	"startup-modes": testStartupModes, "bounded-modes": testBoundedModes, "transactions": testTransactions,
	"discovery": testDiscovery, "signal": testSignal, "fencing": testFencing, "lost-offsets": testLostOffsets,
	"bad-record": testBadRecord, "keys-and-metadata": testKeysAndMetadata, "upserts": testUpserts, "two-tables": testTwoTables,
	"own-offsets": testOwnOffsets, "unmarked-offsets": testUnmarkedOffsets, "omitted-partition": testOmittedPartition, "busy-timestamp": testTimestampInABusyTopic,
	"offsets": testOffsets, "dead-letters": testKafkaLetters, "verify": testKafkaVerify, "backfill": testBackfill,
	"statements": testStatementsBesideAJob, "frozen": testFrozenPastExpiry, "rollback": testRollbackStopsAJob,
	"alter": testAlterBesideAJob, "evolution": testEvolutionThroughKills, "avro": testAvro, "debezium-avro": testDebeziumAvro,
	"tombstone": testTombstone, "append": testAppendThroughKills, "patches": testPatchesThroughKills, "adopt": testAdopt,
	"group": testGroupGrowsAndShrinks, "group-deaths": testGroupOutlivesItsInstances, "group-uneven": testUnevenBuckets,
	"group-upgrade": testRollingUpgrade, "group-fields": testGroupFollowsFields, "group-flags": testGroupFlags, "two-jobs": testSeparateJobs,
	"routes": testRoutes, "token": testToken, "group-routes": testRoutesOfAGroup, "patched-routes": testRoutesOfAPatchedTable, "explain": testExplain, "init": testInit,
}

func runKafkaTests(t *testing.T, brokers string) {
	for name, test := range kafkaTests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newKafkaLake(t, brokers, name))
		})
	}
}

func TestKafka(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.GroupMinSessionTimeout(time.Second), kfake.GroupMaxSessionTimeout(30*time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	runKafkaTests(t, cluster.ListenAddrs()[0])
}

func (k *kafkaLake) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.brokers), kgo.DefaultProduceTopic(k.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	k.must(err)
	k.Cleanup(client.Close)
	return client
}

func (k *kafkaLake) create(topic string) {
	var id kadm.TopicID
	k.eventually("the topic "+topic, func() bool {
		created, err := k.admin.CreateTopic(k.Context(), 2, 1, nil, topic)
		id = created.ID
		return err == nil
	})
	// The controller answers before the broker has heard of it.
	k.eventually("the broker's news of "+topic, func() bool {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		known, err := request.RequestWith(k.Context(), k.client)
		return err == nil && known.Topics[0].ErrorCode == 0 && known.Topics[0].TopicID == id
	})
}

func (k *kafkaLake) send(records ...*kgo.Record) {
	k.must(k.client.ProduceSync(k.Context(), records...).FirstErr())
}

// amounts returns records that add to the key 1. With powers of two, the sum tells which were read.
func amounts(partition int32, ns ...int) (records []*kgo.Record) {
	for _, n := range ns {
		records = append(records, &kgo.Record{Partition: partition, Value: fmt.Appendf(nil, `{"id":1,"n":%d}`, n)})
	}
	return records
}

func (k *kafkaLake) source(columns, options string) string {
	return fmt.Sprintf("CREATE TABLE events (%s) WITH ('connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', %s);\n",
		columns, k.topic, k.brokers, options)
}

func sumTable(name string) string {
	return "CREATE TABLE " + name + " (id INT, n INT, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '2', " +
		"'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');\n"
}

const earliest = "'scan.startup.mode' = 'earliest-offset'"

// job writes a job that sums the topic into a table.
func (k *kafkaLake) job(table, options string) string {
	return k.write(table+".sql", "SET 'execution.checkpointing.interval' = '50 ms';"+sumTable(table)+
		k.source("id INT, n INT", "'format' = 'json', "+options)+"INSERT INTO "+table+" SELECT * FROM events")
}

func (k *kafkaLake) catchUp(table, options, want string) {
	k.Helper()
	k.merger("run", k.job(table, options), "--until-caught-up")
	k.expect("SELECT n FROM "+table, want)
}

// expectNoLag checks that t.sql has read partition 0 to its end, which is at an offset.
func (k *kafkaLake) expectNoLag(end int) {
	k.Helper()
	if shown := k.merger(words("offsets t.sql --output csv")...); !strings.Contains(shown, fmt.Sprintf(",0,%d,%[1]d,0\n", end)) {
		k.Errorf("the lag is not 0: %s", shown)
	}
}

func (k *kafkaLake) awaitSum(want string) {
	k.Helper()
	k.eventually("the sum "+want, func() bool { return k.csv("SELECT n FROM t") == want })
}

// sendTimed sends 1, 2, 4 to partition 0 and 8, 16 to partition 1, and returns a time just after the first of each.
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
	k.eventually("the group", func() bool { return k.admin.CommitAllOffsets(k.Context(), k.topic, offsets) == nil })
	return strconv.FormatInt(start.UnixMilli()+500, 10)
}

func testStartupModes(k *kafkaLake) {
	millis := k.sendTimed()
	group := "'properties.group.id' = '" + k.topic + "'"
	k.catchUp("t", earliest, "31")
	k.catchUp("timed", "'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '"+millis+"'", "22")
	k.catchUp("specific", "'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:1;partition:1,offset:2'", "6")
	k.catchUp("grouped", group, "20")
	k.fails(1, []string{"run", k.job("ungrouped", "'properties.group.id' = 'new'")}, "has no offset", "auto.offset.reset")
	k.catchUp("latest", "'scan.startup.mode' = 'latest-offset'", "")

	// The start at the end was committed, so what came meanwhile is not skipped.
	k.send(amounts(1, 32)...)
	k.catchUp("latest", "'scan.startup.mode' = 'latest-offset'", "32")
	k.catchUp("grouped", group, "52")
	offsets, err := k.admin.FetchOffsets(k.Context(), k.topic)
	k.must(err)
	if offsets[k.topic][1].At != 3 {
		k.Errorf("the group shows %v", offsets)
	}
}

func testBoundedModes(k *kafkaLake) {
	millis := k.sendTimed()
	for i, c := range [][2]string{
		{"'latest-offset'", "31"}, {"'timestamp', 'scan.bounded.timestamp-millis' = '" + millis + "'", "9"},
		{"'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:2'", "3"},
		{"'group-offsets', 'properties.group.id' = '" + k.topic + "'", "11"},
	} {
		table := fmt.Sprint("t", i)
		k.merger("run", k.job(table, earliest+", 'scan.bounded.mode' = "+c[0]))
		k.expect("SELECT n FROM "+table, c[1])
	}
}

func testTransactions(k *kafkaLake) {
	producer := k.connect(kgo.TransactionalID(k.topic))
	for i, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		k.must(producer.BeginTransaction())
		k.must(producer.ProduceSync(k.Context(), amounts(0, 1<<i)...).FirstErr())
		k.must(producer.EndTransaction(k.Context(), end))
	}
	k.eventually("the markers", func() bool {
		stable, err := k.admin.ListCommittedOffsets(k.Context(), k.topic)
		return err == nil && stable[k.topic][0].Offset == 4
	})
	k.catchUp("t", earliest, "1")
	k.expectNoLag(4)
	k.catchUp("uncommitted", earliest+", 'properties.isolation.level' = 'read_uncommitted'", "3")
}

func testDiscovery(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	job, err := os.ReadFile(k.job("t", earliest+", 'scan.topic-partition-discovery.interval' = '100 ms'"))
	k.must(err)
	r := k.start("run", k.write("t.sql", strings.Replace(string(job), "'topic' = 'discovery'", "'topic-pattern' = 'discovery.*'", 1)))
	k.awaitSum("1")
	_, err = k.admin.CreatePartitions(k.Context(), 1, k.topic)
	k.must(err)
	k.create("discovery-2")
	k.eventually("the partition", func() bool { return k.connect().ProduceSync(k.Context(), amounts(2, 2)...).FirstErr() == nil })
	k.send(&kgo.Record{Topic: "discovery-2", Value: amounts(0, 4)[0].Value})
	k.awaitSum("7")
	k.must(r.signal(syscall.SIGTERM))

	k.topic += ";discovery-2"
	k.catchUp("t", earliest, "7")
	k.catchUp("listed", earliest, "7")
}

func testSignal(k *kafkaLake) {
	job, err := os.ReadFile(k.job("t", earliest+", 'json.ignore-parse-errors' = 'true'"))
	k.must(err)
	r := k.start("run", k.write("t.sql", strings.Replace(string(job), "50 ms", "1 h", 1)))
	// The log shows when the last record has been read.
	k.send(append(amounts(0, 1, 2), &kgo.Record{Value: []byte("{")})...)
	k.eventually("the broken record", func() bool { return strings.Contains(r.log(), "offset 2") })
	k.expect("SELECT n FROM t", "")
	k.must(r.signal(os.Interrupt))
	k.expect("SELECT n FROM t", "3")
}

func testFencing(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	old := k.start("run", k.job("t", earliest))
	k.awaitSum("1")
	k.sql("UPDATE t SET n = 64; INSERT INTO t VALUES (1, 128)")
	k.send(amounts(0, 2)...)
	k.awaitSum("194")

	k.must(old.Process.Signal(syscall.SIGSTOP))
	k.send(amounts(1, 4)...)
	k.fails(1, words("run t.sql"), "another process is using it", "--state-dir")
	k.state += "-2"
	k.catchUp("t", earliest, "198")
	k.failed(old.signal(syscall.SIGCONT), 1, "a newer run has taken over")
	k.expect("SELECT n FROM t", "198")
}

func testLostOffsets(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	k.catchUp("t", earliest, "1")
	k.send(amounts(0, 2, 4, 8)...)
	var below kadm.Offsets
	below.AddOffset(k.topic, 0, 3, -1)
	deleted, err := k.admin.DeleteRecords(k.Context(), below)
	k.must(errors.Join(err, deleted.Error()))
	k.fails(1, words("run t.sql"), "lost offsets 1 to 2")
	k.fails(1, words("check t.sql"), "lost offsets 1 to 2")
	k.merger(words("offsets t.sql --reset available")...)
	k.catchUp("t", earliest, "9")

	_, err = k.admin.DeleteTopic(k.Context(), k.topic)
	k.must(err)
	k.create(k.topic)
	k.fails(1, words("run t.sql"), "deleted and created again")
	k.must(k.connect().ProduceSync(k.Context(), amounts(0, 16, 16, 16, 16, 16)...).FirstErr())
	k.fails(1, words("run t.sql"), "deleted and created again", "--reset available")
	k.expect("SELECT n FROM t", "9")
	k.merger(words("offsets t.sql --reset available")...)
	k.catchUp("t", earliest, "89")
}

func testOffsets(k *kafkaLake) {
	offsets := func(flags, want string) {
		k.Helper()
		got := strings.Join(lines(k.merger(words("offsets t.sql --output csv " + flags)...))[1:], " ")
		got = strings.ReplaceAll(got, "default.t,events,offsets,", "")
		if !regexp.MustCompile("^" + want + "$").MatchString(got) {
			k.Errorf("offsets %s: got %s, want %s", flags, got, want)
		}
	}
	job := k.job("t", earliest)
	millis := k.sendTimed()
	k.fails(1, words("offsets t.sql --reset latest"), "has not read the source")
	r := k.start("run", job)
	k.awaitSum("31")
	offsets("--reset partition:1,offset:1", "0,3,3,0 1,1,2,1")
	k.failed(r.wait(), 1, "taken over")
	offsets("--specific", `"partition:0,offset:3;partition:1,offset:1"`)
	k.catchUp("t", earliest, "47")
	offsets("--reset timestamp:"+millis, "0,1,3,2 1,1,2,1")
	offsets("--reset latest --history", `1,2,1,\S+Z 0,3,1,\S+ 1,2,1,\S+ 0,1,3,\S+ 1,1,2,\S+`)
	k.fails(1, words("offsets t.sql --reset partition:0,offset:9"), "holds 0 to 3")
	k.fails(2, words("offsets t.sql --reset soon"), "available, earliest")
	k.fails(2, words("offsets t.sql --source other"), "merger check lists them")
}

func testBadRecord(k *kafkaLake) {
	k.send(append(amounts(1, 1, 2), &kgo.Record{Partition: 1, Value: []byte(`{"id":1,"n":"soon"}`)}, amounts(1, 4)[0])...)
	for range 2 {
		k.fails(1, []string{"run", k.job("t", earliest)}, `source events: topic bad-record, partition 1, offset 2: field n: cannot read "soon"`)
		k.expect("SELECT n FROM t", "3")
	}
	lenient := earliest + ", 'json.ignore-parse-errors' = 'true'"
	k.catchUp("t", lenient, "7")

	k.send(amounts(0, 8, 1<<31-1, 16)...)
	k.fails(1, words("run t.sql"), "partition 0, offset 1", `key {"id":1}`, "column n", "overflow")
	k.expect("SELECT n FROM t", "15")
}

func testKeysAndMetadata(k *kafkaLake) {
	k.send(&kgo.Record{
		Partition: 1, Key: []byte(`{"id":7}`), Value: []byte("seven"), Timestamp: time.Now().Truncate(time.Hour),
		Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("web")}},
	}, &kgo.Record{Partition: 1}, &kgo.Record{Partition: 1, Key: []byte(`{"id":8}`)})
	k.merger("run", "--until-caught-up", k.write("job.sql", `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v STRING, place STRING);`+
		k.source("k_id INT, `topic` STRING METADATA VIRTUAL, v STRING, p INT METADATA FROM 'partition', o INT METADATA FROM 'offset', "+
			"ts TIMESTAMP(3) METADATA FROM 'timestamp', kind STRING METADATA FROM 'timestamp-type', headers MAP<STRING, BYTES> METADATA",
			earliest+`, 'key.format' = 'json', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', 'value.format' = 'raw',
			'value.fields-include' = 'EXCEPT_KEY'`)+
		`INSERT INTO t SELECT k_id, v, CONCAT_WS('/', topic, CAST(p AS STRING), CAST(o AS STRING), kind,
			CAST(headers['from'] AS STRING), IF(v IS NULL, '', DATE_FORMAT(ts, 'mm:ss'))) FROM events`))
	k.expect("SELECT * FROM t ORDER BY id", "7,seven,keys-and-metadata/1/0/CreateTime/web/00:00 8,,keys-and-metadata/1/2/CreateTime/")
}

func testUpserts(k *kafkaLake) {
	for _, pair := range words(`1:a,1 2:b,1 3:c,1 1:aa,2 2: 3:hide,2 4: 5:hide,1`) {
		key, message, _ := strings.Cut(pair, ":")
		record := &kgo.Record{Key: []byte(key)}
		if message != "" {
			record.Value = []byte(message)
		}
		k.send(record)
	}
	source := strings.Replace(k.source("id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT",
		"'key.format' = 'csv', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY'"), "'kafka'", "'upsert-kafka'", 1)
	k.merger("run", "--until-caught-up", k.write("job.sql", source+`
		CREATE TABLE plain (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT) WITH ('sequence.field' = 'ts');
		CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT, other STRING)
			WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'v');
		INSERT INTO wide (id, other) VALUES (2, 'kept');
		INSERT INTO plain SELECT * FROM events WHERE v <> 'hide';
		INSERT INTO wide (id, v, ts) SELECT * FROM events`))
	k.expect("SELECT * FROM plain", "1,aa,2")
	k.expect("SELECT * FROM wide ORDER BY id", "1,aa,2, 2,,1,kept 3,hide,2, 5,hide,1,")
	k.fails(2, []string{"run", k.write("sum.sql", source+sumTable("sums")+"INSERT INTO sums SELECT id, ts FROM events")}, "old value", "ignore-retract")
}

func testTwoTables(k *kafkaLake) {
	k.send(amounts(0, 1, 2)...)
	k.catchUp("t", earliest, "3")
	k.send(amounts(0, 4)...)
	k.merger("run", "--until-caught-up", "t.sql", k.write("more.sql", sumTable("u")+"INSERT INTO u SELECT id, -n FROM events"))
	k.expect("SELECT n FROM t UNION ALL SELECT n FROM u", "7 -7")
}
