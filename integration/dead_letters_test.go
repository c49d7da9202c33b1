package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A record can fail when it is decoded, in the query, or when it is merged. Each kind becomes a dead letter, and can be
// replayed once its cause is gone.
func TestDeadLettersOfEachStage(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl",
		`{"id":1,"n":1}`,
		`{"id":1,"n":"2 kg"}`, // Line 2 cannot be decoded.
		`{"id":1,"n":-4}`,     // Line 3 makes the query divide by zero.
		`{"id":2,"n":2147483647}`,
		`{"id":2,"n":8}`, // Line 5 overflows the sum.
		`{"n":16}`,       // Line 6 has no key.
		`{"id":2,"n":-1}`,
		"\xff{", // Line 8 is not JSON.
	)
	l.fails(1, []string{"run", l.fileJob("", "", "n")}, "line 2", "'merger.on-error' = 'dead-letter'")
	job := l.fileJob("", deadLetter, "n + 0 / IF(n = -4, 0, 1)")
	for range 2 {
		l.merger("run", job)
		l.expect("SELECT n FROM t ORDER BY id", "1 2147483646")
		l.expect(deadLettersQuery, "2,decode 3,query 5,merge 6,query 8,decode")
	}
	l.expect("SELECT source, CAST(`value` AS STRING) FROM t_dead_letters "+
		"WHERE reason LIKE '%overflow%' OR `offset` = 2 ORDER BY `offset`",
		`events,"{""id"":1,""n"":""2 kg""}" events,"[{""kind"":""+I"",""row"":{""id"":2,""n"":8}}]"`)
	l.expect("SELECT `value` FROM t_dead_letters WHERE `offset` = 8", "/3s=")
	l.merger("verify", job)
	// The first replay updates the reason of one dead letter. The second replay has nothing to commit.
	l.replays(job, "default.t,0,5,0")
	before := l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`")
	l.replays(job, "default.t,0,5,0")
	l.expect("SELECT MAX(snapshot_id) FROM `t$snapshots`", before)

	// Two replays that run at the same time apply each dead letter only once.
	job = l.fileJob("STRING", deadLetter, "CAST(REPLACE(n, ' kg', '') AS INT)")
	l.merger("verify", job)
	var replays sync.WaitGroup
	for range 2 {
		replays.Go(func() {
			if err := l.command("replay", job).Run(); err != nil {
				t.Error(err)
			}
		})
	}
	replays.Wait()
	l.expect("SELECT n FROM t ORDER BY id", "-1 2147483646")
	l.expect(deadLettersQuery, "5,merge 6,query 8,decode")
	l.merger("verify", job)

	l.sql("UPDATE t SET n = 0 WHERE id = 2; " +
		"UPDATE t_dead_letters SET `value` = CAST('{\"id\":3,\"n\":16}' AS BYTES) WHERE `offset` = 6")
	l.replays(job, "default.t,2,1,0")
	l.expect("SELECT n FROM t ORDER BY id", "-1 8 16")

	l.sql("CALL sys.rollback_to(`table` => 'default.t', snapshot_id => " + before + ")")
	l.expect("SELECT n FROM t ORDER BY id", "1 2147483646")
	l.expect(deadLettersQuery, "2,decode 3,query 5,merge 6,query 8,decode")
	l.sql("DROP TABLE t")
	l.expect("SHOW TABLES", "")
}

func TestBothHalvesOfAnUpdateBecomeOneDeadLetter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"op":"c","after":{"id":1,"n":2000000000}}`, `{"op":"c","after":{"id":1,"n":5}}`,
		`{"op":"u","before":{"id":1,"n":5},"after":{"id":1,"n":2000000000}}`, `{"op":"c","after":{"id":1,"n":1}}`)
	job := l.write("job.sql", "SET 'merger.on-error' = 'dead-letter';"+sumTable("t")+sumTable("u")+
		sourceInFormat("debezium-json", "events", "id INT, n INT", "")+
		"INSERT INTO t SELECT * FROM events; INSERT INTO u SELECT id, 10 / (n - 1) FROM events")
	l.merger("run", job)
	l.expect("SELECT n FROM t UNION ALL SELECT n FROM u", "2000000006 0")
	l.expect(deadLettersQuery, "3,merge")
	l.expect(strings.Replace(deadLettersQuery, "t_dead", "u_dead", 1), "4,query")
	l.sql("UPDATE t SET n = 5")
	l.replays(job, "default.t,1,0,0 default.u,0,1,0")
	l.expect("SELECT n FROM t", "2000000000")
}

func TestAMergeErrorIsReplayedIntoAWiderColumn(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":2147483647}`, `{"id":1,"n":3}`)
	job := l.fileJob("", deadLetter, "n")
	l.fails(1, []string{"replay", job}, "run the job first")
	l.merger("run", job)
	l.replaceInFile(job, "\n", "\nALTER TABLE t MODIFY n DECIMAL(20, 2);")
	l.replays(job, "default.t,1,0,0")
	l.merger("run", job)
	l.expect("SELECT n FROM t", "2147483650.00")
}

func TestIgnoredParseErrorsAreRecorded(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":"soon"}`, `{"id":`, `{"id":2,"n":2}`)
	job := l.fileJob("", "'json.ignore-parse-errors' = 'true'", "COALESCE(n, 1)")
	l.merger("run", job)
	l.expect(deadLettersQuery, "1,ignored 2,decode")
	l.replays(job, "default.t,0,1,1")
	l.expect("SELECT n FROM t ORDER BY id", "1 2")
	l.merger("verify", job)
}

func TestErrorRatio(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":2147483647}`, `{"id":1,"n":1}`, `{`, `{"id":2,"n":1}`)
	limited := func(ratio string) []string {
		return []string{"run", l.fileJob("", deadLetter+", 'merger.max-error-ratio' = '"+ratio+"'", "n")}
	}
	l.fails(1, limited("0.49"), "2 of the last 4 records", "merger.max-error-ratio", "line 3")
	l.expect("SELECT id FROM t UNION ALL SELECT `partition` FROM t_dead_letters", "")
	for _, wrong := range words("5 -1 NaN 1%") {
		l.fails(2, limited(wrong), "from 0 to 1")
	}
	l.merger(limited("0.5")...)
	l.expect(deadLettersQuery, "2,merge 3,decode")
}

func TestManyDeadLettersAreReplayedInOrder(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var records []string
	for i := range 20_000 {
		records = append(records, fmt.Sprintf(`{"id":%d,"n":"#%d"}`, i%2, i))
	}
	l.appendLines("events.jsonl", records...)
	job := func(expression string) string {
		return l.write("job.sql",
			"CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, last INT) WITH ('merge-engine' = 'aggregation', "+
				"'fields.n.aggregate-function' = 'sum');"+jsonSource("events", "id INT, n STRING", deadLetter)+
				"INSERT INTO t SELECT id, 1, CAST("+expression+" AS INT) FROM events")
	}
	l.merger("run", job("n"), "--memory=64MiB")
	l.merger("replay", job("SUBSTRING(n, 2)"), "--memory=64MiB")
	l.expect("SELECT * FROM t ORDER BY id", "0,10000,19998 1,10000,19999")
	l.expect(deadLettersQuery, "")
}

func TestErrorsThatAreNotTurnedIntoDeadLetters(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", "n,key", "1,2")
	csv := l.write("csv.sql", sumTable("c")+sourceInFormat("csv", "events", "id INT, n INT", deadLetter)+
		"INSERT INTO c SELECT * FROM events")
	l.fails(1, []string{"run", csv}, "line 1")

	job := l.fileJob("", deadLetter, "n")
	l.sql(sumTable("t_dead_letters"))
	l.fails(2, []string{"run", job}, "t_dead_letters is where the dead letters of default.t go")
	l.sql("DROP TABLE t_dead_letters")
	l.merger("run", job)
	l.must(os.RemoveAll(filepath.Join(l.warehouse, "default.db", "t")))
	l.fails(1, []string{"run", job}, "another history", "DROP it")
	l.sql("DROP TABLE t_dead_letters")
	l.merger("run", job)
	l.expect(deadLettersQuery, "1,decode 2,decode")
}

// A bad record from Kafka becomes a dead letter that keeps its key, headers and offset. It can be replayed while the
// job runs.
func testKafkaDeadLetters(k *kafkaLake) {
	for _, day := range words(`-1 "soon" 1`) {
		k.send(&kgo.Record{
			Partition: 1,
			Key:       []byte("k"),
			Value:     []byte(`{"day":` + day + `}`),
			Headers:   []kgo.RecordHeader{{Key: "from", Value: []byte("web")}},
		})
	}
	job := func(day string) string {
		return k.write("t.sql", "SET 'execution.checkpointing.interval' = '50 ms'; "+
			"CREATE TABLE t (o INT PRIMARY KEY NOT ENFORCED, d DATE, h STRING);"+
			k.source("`day` STRING, o INT METADATA FROM 'offset', headers MAP<STRING, BYTES> METADATA",
				earliest+", 'format' = 'json', "+deadLetter)+
			"INSERT INTO t SELECT o, TIMESTAMPADD(DAY, "+day+
			", DATE '1970-01-01'), CAST(headers['from'] AS STRING) FROM events")
	}
	r := k.start("run", job("CAST(`day` AS INT)"))
	k.eventually("the dead letter", func() bool { return k.csv(deadLettersQuery) != "" })
	k.expect("SELECT stream, `partition`, `offset`, CAST(`key` AS STRING) FROM t_dead_letters", "dead-letters,1,1,k")
	k.replays(job("TRY_CAST(`day` AS INT)"), "default.t,1,0,0")
	k.must(r.signal(syscall.SIGTERM))
	k.expect("SELECT * FROM t ORDER BY o", "0,1969-12-31,web 1,,web 2,1970-01-02,web")
}

func TestAnOverlongPartitionValueIsOneBadRecord(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"p":"a"}`, `{"id":2,"p":"`+strings.Repeat("漢", 90)+`"}`, `{"id":3,"p":"b"}`)
	for table, key := range map[string]string{"t": ", PRIMARY KEY (id, p) NOT ENFORCED", "log": ""} {
		job := func(options string) string {
			return l.write("job.sql", "CREATE TABLE "+table+" (id INT, p STRING"+key+") PARTITIONED BY (p);"+
				jsonSource("events", "id INT, p STRING", options)+"INSERT INTO "+table+" SELECT * FROM events")
		}
		l.fails(1, []string{"run", job("")}, "line 2", "漢", "dead-letter")
		l.expect("SELECT id FROM "+table, "1")
		l.merger("run", job(deadLetter))
		l.expect("SELECT id FROM "+table+" ORDER BY id", "1 3")
		l.expect("SELECT `offset` FROM "+table+"_dead_letters", "2")
	}
}

func TestErrorRatioCountsTheLatestRecords(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", deadLetter+", 'merger.max-error-ratio' = '0.01'", "n")
	add := func(count int, record string) {
		l.appendLines("events.jsonl", slices.Repeat([]string{record}, count)...)
	}
	add(1000, `{"id":1,"n":1}`)
	l.merger("run", job)
	for _, bad := range []int{1, 9} {
		add(bad, "{")
		l.merger("run", job)
	}
	add(1, "{")
	l.fails(1, []string{"run", job}, "11 of the last 1011 records", "line 1011")

	// Many good records in the past must not hide a burst of bad records.
	add(30_000, `{"id":1,"n":1}`)
	l.merger("run", job)
	add(101, "{")
	l.fails(1, []string{"run", job}, "101 of the last 10000 records")
}
