package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const deadLetter = "'merger.on-error' = 'dead-letter'"

func jsonSource(name, columns, options string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'path' = '%[1]s.jsonl', 'format' = 'json'%[3]s);\n",
		name, columns, strings.TrimSuffix(", "+options, ", "))
}

// fileJob writes a job that sums an expression over events.jsonl into t. The column n is an INT unless a type is given.
func (l *lake) fileJob(typ, options, expression string) string {
	return l.write("job.sql", sumTable("t")+jsonSource("events", "id INT, n "+cmp.Or(typ, "INT"), options)+"INSERT INTO t SELECT id, "+expression+" FROM events")
}

func (l *lake) replays(job, want string) {
	l.Helper()
	if got := strings.Join(lines(l.merger("replay", job, "--output", "csv"))[1:], " "); got != want {
		l.Errorf("the replay reports %s, want %s", got, want)
	}
}

const lettersSQL = "SELECT `offset`, stage FROM t_dead_letters ORDER BY 1"

func TestDeadLettersOfEachStage(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":1,"n":"2 kg"}`, `{"id":1,"n":-4}`, `{"id":2,"n":2147483647}`, `{"id":2,"n":8}`,
		`{"n":16}`, `{"id":2,"n":-1}`, "\xff{")
	l.fails(1, []string{"run", l.fileJob("", "", "n")}, "line 2", "'merger.on-error' = 'dead-letter'")
	job := l.fileJob("", deadLetter, "n + 0 / IF(n = -4, 0, 1)")
	for range 2 {
		l.merger("run", job)
		l.expect("SELECT n FROM t ORDER BY id", "1 2147483646")
		l.expect(lettersSQL, "2,decode 3,query 5,merge 6,query 8,decode")
	}
	l.expect("SELECT source, CAST(`value` AS STRING) FROM t_dead_letters WHERE reason LIKE '%overflow%' OR `offset` = 2 ORDER BY `offset`",
		`events,"{""id"":1,""n"":""2 kg""}" events,"[{""kind"":""+I"",""row"":{""id"":2,""n"":8}}]"`)
	l.expect("SELECT `value` FROM t_dead_letters WHERE `offset` = 8", "/3s=")
	l.merger("verify", job)
	// The first replay brings a reason up to date, and the second has nothing to commit.
	l.replays(job, "default.t,0,5,0")
	before := l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`")
	l.replays(job, "default.t,0,5,0")
	l.expect("SELECT MAX(snapshot_id) FROM `t$snapshots`", before)

	// Two replays at once apply each letter once.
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
	l.expect(lettersSQL, "5,merge 6,query 8,decode")
	l.merger("verify", job)

	l.sql("UPDATE t SET n = 0 WHERE id = 2; UPDATE t_dead_letters SET `value` = CAST('{\"id\":3,\"n\":16}' AS BYTES) WHERE `offset` = 6")
	l.replays(job, "default.t,2,1,0")
	l.expect("SELECT n FROM t ORDER BY id", "-1 8 16")

	l.sql("CALL sys.rollback_to(`table` => 'default.t', snapshot_id => " + before + ")")
	l.expect("SELECT n FROM t ORDER BY id", "1 2147483646")
	l.expect(lettersSQL, "2,decode 3,query 5,merge 6,query 8,decode")
	l.sql("DROP TABLE t")
	l.expect("SHOW TABLES", "")
}

func TestAnUpdateIsSetAsideWhole(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"op":"c","after":{"id":1,"n":2000000000}}`, `{"op":"c","after":{"id":1,"n":5}}`,
		`{"op":"u","before":{"id":1,"n":5},"after":{"id":1,"n":2000000000}}`, `{"op":"c","after":{"id":1,"n":1}}`)
	job := l.write("job.sql", "SET 'merger.on-error' = 'dead-letter';"+sumTable("t")+sumTable("u")+
		strings.Replace(jsonSource("events", "id INT, n INT", ""), "'json'", "'debezium-json'", 1)+
		"INSERT INTO t SELECT * FROM events; INSERT INTO u SELECT id, 10 / (n - 1) FROM events")
	l.merger("run", job)
	l.expect("SELECT n FROM t UNION ALL SELECT n FROM u", "2000000006 0")
	l.expect(lettersSQL, "3,merge")
	l.expect(strings.Replace(lettersSQL, "t_dead", "u_dead", 1), "4,query")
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
	text, err := os.ReadFile(job)
	l.must(err)
	l.write("job.sql", strings.Replace(string(text), "\n", "\nALTER TABLE t MODIFY n DECIMAL(20, 2);", 1))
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
	l.expect(lettersSQL, "1,ignored 2,decode")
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
	l.expect(lettersSQL, "2,merge 3,decode")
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
		return l.write("job.sql", "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, last INT) WITH ('merge-engine' = 'aggregation', "+
			"'fields.n.aggregate-function' = 'sum');"+jsonSource("events", "id INT, n STRING", deadLetter)+"INSERT INTO t SELECT id, 1, CAST("+expression+" AS INT) FROM events")
	}
	l.merger("run", job("n"), "--memory=64MiB")
	l.merger("replay", job("SUBSTRING(n, 2)"), "--memory=64MiB")
	l.expect("SELECT * FROM t ORDER BY id", "0,10000,19998 1,10000,19999")
	l.expect(lettersSQL, "")
}

func TestWhatDeadLettersRefuse(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", "n,key", "1,2")
	csv := l.write("csv.sql", sumTable("c")+strings.Replace(jsonSource("events", "id INT, n INT", deadLetter), "'json'", "'csv'", 1)+"INSERT INTO c SELECT * FROM events")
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
	l.expect(lettersSQL, "1,decode 2,decode")
}

// testKafkaLetters is also the poison record: a day before 1970 is a date, and "soon" is not.
func testKafkaLetters(k *kafkaLake) {
	for _, day := range words(`-1 "soon" 1`) {
		k.send(&kgo.Record{Partition: 1, Key: []byte("k"), Value: []byte(`{"day":` + day + `}`), Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("web")}}})
	}
	job := func(day string) string {
		return k.write("t.sql", "SET 'execution.checkpointing.interval' = '50 ms'; CREATE TABLE t (o INT PRIMARY KEY NOT ENFORCED, d DATE, h STRING);"+
			k.source("`day` STRING, o INT METADATA FROM 'offset', headers MAP<STRING, BYTES> METADATA", earliest+", 'format' = 'json', "+deadLetter)+
			"INSERT INTO t SELECT o, TIMESTAMPADD(DAY, "+day+", DATE '1970-01-01'), CAST(headers['from'] AS STRING) FROM events")
	}
	r := k.start("run", job("CAST(`day` AS INT)"))
	k.eventually("the letter", func() bool { return k.csv(lettersSQL) != "" })
	k.expect("SELECT stream, `partition`, `offset`, CAST(`key` AS STRING) FROM t_dead_letters", "dead-letters,1,1,k")
	k.replays(job("TRY_CAST(`day` AS INT)"), "default.t,1,0,0")
	k.must(r.signal(syscall.SIGTERM))
	k.expect("SELECT * FROM t ORDER BY o", "0,1969-12-31,web 1,,web 2,1970-01-02,web")
}
