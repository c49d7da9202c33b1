package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaTests holds the tests that run both on a fake broker, in TestKafka, and on a real broker, in TestInteropKafka.
// Each test gets its own lake, and a topic with the test's name.
var kafkaTests = map[string]func(*kafkaLake){
	// Where a job starts and stops reading.
	"startup-modes":     testStartupModes,
	"bounded-modes":     testBoundedModes,
	"own-offsets":       testOwnOffsets,
	"unmarked-offsets":  testUnmarkedOffsets,
	"omitted-partition": testOmittedPartition,
	"busy-timestamp":    testTimestampInABusyTopic,
	"lost-offsets":      testLostOffsets,
	"offsets":           testOffsets,
	"backfill":          testBackfill,
	"adopt":             testAdopt,

	// What a job reads.
	"transactions":      testTransactions,
	"discovery":         testDiscovery,
	"bad-record":        testBadRecord,
	"dead-letters":      testKafkaDeadLetters,
	"keys-and-metadata": testKeysAndMetadata,
	"upserts":           testUpserts,
	"tombstone":         testTombstone,
	"avro":              testAvro,
	"debezium-avro":     testDebeziumAvro,
	"two-tables":        testTwoTables,

	// A job that is stopped or killed, or runs beside other writers.
	"signal":     testSignal,
	"fencing":    testFencing,
	"frozen":     testFrozenPastExpiry,
	"statements": testStatementsBesideAJob,
	"rollback":   testRollbackStopsAJob,
	"alter":      testAlterBesideAJob,
	"evolution":  testEvolutionThroughKills,
	"append":     testAppendThroughKills,
	"patches":    testPatchesThroughKills,
	"two-jobs":   testSeparateJobs,

	// Instance groups.
	"group":         testGroupGrowsAndShrinks,
	"group-deaths":  testGroupOutlivesItsInstances,
	"group-uneven":  testUnevenBuckets,
	"group-upgrade": testRollingUpgrade,
	"group-fields":  testGroupFollowsFields,
	"group-flags":   testGroupFlags,

	// The HTTP server, and other commands.
	"routes":         testRoutes,
	"token":          testToken,
	"group-routes":   testRoutesOfAGroup,
	"patched-routes": testRoutesOfAPatchedTable,
	"verify":         testKafkaVerify,
	"explain":        testExplain,
	"init":           testInit,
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
	cluster := startFakeKafka(t, kfake.NumBrokers(2), kfake.GroupMinSessionTimeout(time.Second))
	runKafkaTests(t, cluster.ListenAddrs()[0])
}

// By default, a job skips the records of aborted transactions. The transaction markers at the end of a partition leave
// no lag.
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

// A running job finds new partitions, and new topics that match its pattern.
func testDiscovery(k *kafkaLake) {
	k.send(amounts(0, 1)...)
	job := k.job("t", earliest+", 'scan.topic-partition-discovery.interval' = '100 ms'")
	r := k.start("run", k.replaceInFile(job, "'topic' = 'discovery'", "'topic-pattern' = 'discovery.*'"))
	k.awaitSum("1")
	_, err := k.admin.CreatePartitions(k.Context(), 1, k.topic)
	k.must(err)
	k.create("discovery-2")
	k.eventually("the partition", func() bool {
		return k.connect().ProduceSync(k.Context(), amounts(2, 2)...).FirstErr() == nil
	})
	k.send(&kgo.Record{Topic: "discovery-2", Value: amounts(0, 4)[0].Value})
	k.awaitSum("7")
	k.must(r.signal(syscall.SIGTERM))

	k.topic += ";discovery-2"
	k.catchUp("t", earliest, "7")
	k.catchUp("listed", earliest, "7")
}

// On SIGINT, a job commits the records that it has read, long before its next checkpoint is due.
func testSignal(k *kafkaLake) {
	job := k.job("t", earliest+", 'json.ignore-parse-errors' = 'true'")
	r := k.start("run", k.replaceInFile(job, "50 ms", "1 h"))
	// The last record is broken. Its warning in the log shows that the job has read all three records.
	k.send(append(amounts(0, 1, 2), &kgo.Record{Value: []byte("{")})...)
	k.eventually("the broken record", func() bool { return strings.Contains(r.log(), "offset 2") })
	k.expect("SELECT n FROM t", "")
	k.must(r.signal(os.Interrupt))
	k.expect("SELECT n FROM t", "3")
}

// Statements may change a table beside its job. But when a second run of the job starts, the first run is fenced and
// must exit.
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

// A job stops at a bad record, and commits exactly the records before it.
func testBadRecord(k *kafkaLake) {
	bad := &kgo.Record{Partition: 1, Value: []byte(`{"id":1,"n":"soon"}`)}
	k.send(append(amounts(1, 1, 2), bad, amounts(1, 4)[0])...)
	for range 2 {
		k.fails(1, []string{"run", k.job("t", earliest)},
			`source events: topic bad-record, partition 1, offset 2: field n: cannot read "soon"`)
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
	const table = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v STRING, place STRING);"
	const columns = "k_id INT, `topic` STRING METADATA VIRTUAL, v STRING, " +
		"p INT METADATA FROM 'partition', o INT METADATA FROM 'offset', ts TIMESTAMP(3) METADATA FROM 'timestamp', " +
		"kind STRING METADATA FROM 'timestamp-type', headers MAP<STRING, BYTES> METADATA"
	const options = "'key.format' = 'json', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', " +
		"'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY'"
	const insert = `INSERT INTO t SELECT k_id, v, CONCAT_WS('/', topic, CAST(p AS STRING), CAST(o AS STRING), kind,
			CAST(headers['from'] AS STRING), IF(v IS NULL, '', DATE_FORMAT(ts, 'mm:ss'))) FROM events`
	k.merger("run", "--until-caught-up",
		k.write("job.sql", table+k.source(columns, earliest+", "+options)+insert))
	k.expect("SELECT * FROM t ORDER BY id",
		"7,seven,keys-and-metadata/1/0/CreateTime/web/00:00 8,,keys-and-metadata/1/2/CreateTime/")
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
	const options = "'key.format' = 'csv', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY'"
	source := k.source("id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT", options)
	source = strings.Replace(source, "'kafka'", "'upsert-kafka'", 1)
	k.merger("run", "--until-caught-up", k.write("job.sql", source+`
		CREATE TABLE plain (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT) WITH ('sequence.field' = 'ts');
		CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT, other STRING)
			WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'v');
		INSERT INTO wide (id, other) VALUES (2, 'kept');
		INSERT INTO plain SELECT * FROM events WHERE v <> 'hide';
		INSERT INTO wide (id, v, ts) SELECT * FROM events`))
	k.expect("SELECT * FROM plain", "1,aa,2")
	k.expect("SELECT * FROM wide ORDER BY id", "1,aa,2, 2,,1,kept 3,hide,2, 5,hide,1,")
	summing := k.write("sum.sql", source+sumTable("sums")+"INSERT INTO sums SELECT id, ts FROM events")
	k.merger("run", "--until-caught-up", summing)
	k.expect("SELECT * FROM sums ORDER BY id", "1,2 2,0 3,2 5,1")
}

// A table that is added to a job reads the topic from its start, while the other table goes on from its position.
func testTwoTables(k *kafkaLake) {
	k.send(amounts(0, 1, 2)...)
	k.catchUp("t", earliest, "3")
	k.send(amounts(0, 4)...)
	k.merger("run", "--until-caught-up", "t.sql",
		k.write("more.sql", sumTable("u")+"INSERT INTO u SELECT id, -n FROM events"))
	k.expect("SELECT n FROM t UNION ALL SELECT n FROM u", "7 -7")
}
