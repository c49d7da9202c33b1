package integration

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// statefulJob is a job with joins or groups over three topics:
//
//	a   a change stream with the key id
//	b   a change stream without a key
//	p   plain records
//
// Each has the INT columns id, k and v.
type statefulJob struct {
	settings, table, inserts string
}

func (j statefulJob) write(k *kafkaLake) string {
	source := func(name, key, format string) string {
		return fmt.Sprintf("CREATE TEMPORARY TABLE %[1]s (id INT %[2]s, k INT, v INT) WITH ('connector' = 'kafka', "+
			"'topic' = '%[1]s', 'properties.bootstrap.servers' = '%[3]s', 'format' = '%[4]s', %[5]s);\n",
			name, key, k.brokers, format, earliest)
	}
	return k.write("job.sql", j.settings+"\nCREATE TABLE IF NOT EXISTS t "+j.table+";\n"+
		source("a", "PRIMARY KEY NOT ENFORCED", "debezium-json")+source("b", "", "debezium-json")+
		source("p", "", "json")+j.inserts)
}

// play follows a script, whose lines are:
//
//	TOPIC + ID K V   send a row
//	TOPIC - ID K V   send the delete of a row
//	hour N           stamp the following records N hours after a fixed time
//	= ROWS           catch up with no local state, and expect the table's rows
//	letters ROWS     expect the values of the dead letters
//	! PHRASE         catch up, and expect an error
//	inserts TEXT     change the job's INSERTs
//	settings TEXT    change the job's settings
//	sql TEXT         run a statement
func (j statefulJob) play(k *kafkaLake, script string) {
	k.Helper()
	hour := 0
	for line := range strings.SplitSeq(strings.TrimSpace(script), "\n") {
		step, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		run := []string{"run", j.write(k), "--until-caught-up"}
		switch step {
		case "hour":
			_, _ = fmt.Sscan(text, &hour)
		case "=":
			k.must(os.RemoveAll(k.state))
			k.merger(run...)
			k.expect("SELECT * FROM t ORDER BY 1, 2", text)
		case "letters":
			k.expect("SELECT REPLACE(CAST(`value` AS STRING), '\"', '') FROM t_dead_letters ORDER BY 1", text)
		case "!":
			k.fails(0, run, text)
		case "inserts":
			j.inserts = text
		case "settings":
			j.settings = text
		case "sql":
			k.sql(text)
		default:
			fields := words(text)
			message := fmt.Sprintf(`{"id":%s,"k":%s,"v":%s}`, fields[1], fields[2], fields[3])
			if step != "p" && fields[0] == "+" {
				message = `{"op":"c","after":` + message + `}`
			} else if step != "p" {
				message = `{"op":"d","before":` + message + `}`
			}
			k.send(&kgo.Record{Topic: step, Value: []byte(message), Timestamp: time.Unix(1.7e9+int64(hour)*3600, 0)})
		}
	}
}

const (
	pairsTable      = "(x INT PRIMARY KEY NOT ENFORCED, y BIGINT)"
	setsRowsAside   = "SET 'merger.on-error' = 'dead-letter';"
	livesForTwoDays = "SET 'table.exec.state.ttl' = '48 h';"
	plainJoinsA     = "INSERT INTO t SELECT p.id, a.v FROM p LEFT JOIN a ON p.k = a.id"
	sumsOfA         = "INSERT INTO t SELECT k, SUM(v) FROM a GROUP BY k"
)

var statefulScripts = []struct {
	name string
	job  statefulJob
	text string
}{
	{"a count of nothing", statefulJob{"", pairsTable, "INSERT INTO t SELECT 1, COUNT(*) FROM a"}, `
		= 1,0
		a + 1 1 1
		= 1,1
		sql TRUNCATE TABLE t
		= 1,0`},
	{"rows without a key", statefulJob{"", pairsTable, "INSERT INTO t SELECT k, SUM(v) FROM b GROUP BY k"}, `
		b - 1 7 5
		b + 1 7 5
		b + 2 7 5
		= 7,10
		b - 1 7 5
		b - 3 7 5
		= 7,5
		b - 2 7 5
		b - 2 7 5
		=`},
	{"a key passes from one result row to another", statefulJob{"", "(x BIGINT PRIMARY KEY NOT ENFORCED, y INT)",
		"INSERT INTO t SELECT n, id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY v) AS n FROM a) WHERE n <= 2"}, `
		a + 1 0 10
		a + 2 0 20
		= 1,1 2,2
		a + 1 0 30
		= 1,2 2,1
		a - 2 0 20
		= 1,1`},
	{"a retraction leaves the other row of a key", statefulJob{"", pairsTable,
		"INSERT INTO t SELECT x.k, x.v FROM a x JOIN a y ON x.k = y.id"}, `
		a + 7 0 0
		a + 1 7 10
		= 7,10
		a + 2 7 20
		= 7,20
		a - 2 7 20
		= 7,10
		a - 7 0 0
		=`},
	{"a change of the other side brings back no older record", statefulJob{"", pairsTable, plainJoinsA}, `
		a + 7 0 70
		a + 8 0 80
		p + 1 8 0
		p + 1 7 0
		= 1,70
		a + 8 0 81
		= 1,70
		a + 7 0 71
		= 1,71`},
	{"the parts of a union show again", statefulJob{"", pairsTable,
		"INSERT INTO t SELECT DISTINCT k, v FROM p WHERE id = 1 UNION ALL SELECT k, v FROM p WHERE id = 2 " +
			"UNION ALL SELECT id, v FROM a"}, `
		p + 1 7 10
		p + 2 8 20
		= 7,10 8,20
		a + 7 0 70
		a + 8 0 80
		= 7,70 8,80
		a - 7 0 70
		a - 8 0 80
		= 7,10 8,20`},
	{"a sequence group beside a plain stream", statefulJob{"",
		"(x INT PRIMARY KEY NOT ENFORCED, total BIGINT, last INT, v INT, seen INT) WITH (" +
			sequenceGroup("last", "total") + ", 'fields.seen.sequence-group' = 'v')",
		"INSERT INTO t (x, total, last) SELECT k, SUM(v), MAX(id) FROM a GROUP BY k;\n" +
			"INSERT INTO t (x, v, seen) SELECT k, v, id FROM p"}, `
		a + 1 7 10
		a + 2 7 5
		p + 1 7 3
		= 7,15,2,3,1
		a - 2 7 5
		= 7,10,1,3,1
		a - 1 7 10
		= 7,,,3,1`},
	{"the last record of a key wins, whatever it joins", statefulJob{"", pairsTable,
		"INSERT INTO t SELECT x.v, y.v FROM p x JOIN p y ON x.k = y.id"}, `
		p + 8 0 80
		p + 9 0 90
		p + 1 9 7
		p + 2 8 7
		= 7,80`},
	{"a padded row leaves a partial-update table", statefulJob{"",
		"(x INT PRIMARY KEY NOT ENFORCED, y INT, z INT) WITH ('merge-engine' = 'partial-update')",
		"INSERT INTO t (x, y) SELECT p.id, COALESCE(b.v, -1) FROM p LEFT JOIN b ON p.k = b.k;\n" +
			"INSERT INTO t (x, z) SELECT id, v FROM p"}, `
		p + 1 7 5
		= 1,-1,5
		b + 1 7 70
		= 1,70,5
		b + 2 7 71
		= 1,71,5
		b - 2 7 71
		= 1,70,5
		b - 1 7 70
		= 1,-1,5`},
	{"a retraction empties its columns of a partial-update table", statefulJob{"",
		"(x INT PRIMARY KEY NOT ENFORCED, y BIGINT, z INT) WITH ('merge-engine' = 'partial-update')",
		"INSERT INTO t (x, y) SELECT k, SUM(v) FROM a GROUP BY k;\nINSERT INTO t (x, z) SELECT k, v FROM p"}, `
		a + 1 7 10
		p + 1 7 5
		= 7,10,5
		a - 1 7 10
		= 7,,5`},
	{"the first record of each key is appended", statefulJob{livesForTwoDays, "(x INT, y INT)",
		"INSERT INTO t SELECT k, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME()) AS n " +
			"FROM p) WHERE n = 1"}, `
		p + 9 7 20
		p + 1 7 10
		= 7,20
		p + 2 7 5
		p + 3 8 30
		= 7,20 8,30
		hour 100
		p + 4 7 40
		= 7,20 7,40 8,30`},
	{"a changed query is refused", statefulJob{"", pairsTable, sumsOfA}, `
		a + 1 7 10
		= 7,10
		inserts INSERT INTO t SELECT k, MAX(v) FROM a GROUP BY k
		! --rebuild
		inserts INSERT INTO t SELECT k, v FROM a
		! --rebuild
		inserts INSERT INTO t SELECT other.k, SUM(other.v) AS s FROM a AS other GROUP BY other.k
		a + 2 7 5
		= 7,15`},
	{"a failing row stops the job or is set aside", statefulJob{"", pairsTable,
		"INSERT INTO t SELECT k, 100 / SUM(v) FROM a GROUP BY k"}, `
		a + 1 7 10
		= 7,10
		a + 2 7 -10
		a + 3 8 50
		! the row {"k":7,
		settings ` + setsRowsAside + `
		= 8,2
		letters "{k:7,SUM(v):0}"
		a + 4 null 1
		a + 2 7 15
		= 7,4 8,2
		letters "{x:null,y:100}"
		a - 4 null 1
		= 7,4 8,2
		letters`},
	{"a result row that cannot be merged", statefulJob{"", "(x INT PRIMARY KEY NOT ENFORCED, y INT) WITH (" +
		"'merge-engine' = 'aggregation', 'fields.y.aggregate-function' = 'sum')",
		"INSERT INTO t SELECT x.k, x.v FROM a x JOIN a y ON x.k = y.id"}, `
		a + 7 0 0
		a + 1 7 2000000000
		= 7,2000000000
		a + 2 7 2000000001
		! key {"x":7}
		settings ` + setsRowsAside + `
		= 7,2000000000
		letters "{x:7,y:2000000001}"
		a + 2 7 5
		= 7,2000000005
		letters`},
	{"an appended row that cannot be merged", statefulJob{setsRowsAside, "(x INT PRIMARY KEY NOT ENFORCED, y INT) " +
		"WITH ('merge-engine' = 'aggregation', 'fields.y.aggregate-function' = 'sum')",
		"INSERT INTO t SELECT DISTINCT k, v FROM p"}, `
		p + 1 7 2000000000
		= 7,2000000000
		p + 2 7 2000000001
		p + 3 7 5
		= 7,2000000005
		letters "{x:7,y:2000000001}"`},
	{"a join forgets single rows", statefulJob{livesForTwoDays, pairsTable, plainJoinsA}, `
		a + 7 0 70
		p + 1 7 0
		p + 2 9 0
		= 1,70 2,
		hour 40
		a + 8 0 80
		p + 3 7 0
		= 1,70 2, 3,70
		hour 60
		p + 4 7 0
		p + 5 8 0
		a + 9 0 90
		= 1,70 2, 3,70 4, 5,80
		a + 7 0 71
		= 1,70 2, 3,71 4,71 5,80`},
	{"a long checkpoint forgets nothing early", statefulJob{livesForTwoDays, pairsTable, plainJoinsA}, `
		a + 7 0 70
		=
		hour 1
		p + 1 7 0
		hour 500
		p + 2 8 0
		= 1,70 2,`},
	{"a hint outranks the setting", statefulJob{livesForTwoDays, pairsTable,
		strings.Replace(plainJoinsA, "SELECT", "SELECT /*+ STATE_TTL('a' = '0') */", 1)}, `
		a + 7 0 70
		p + 1 8 0
		= 1,
		hour 100
		p + 2 7 0
		a + 8 0 80
		= 1, 2,70`},
	{"a group forgets idle keys", statefulJob{"", pairsTable,
		strings.Replace(sumsOfA, "SELECT", "SELECT /*+ STATE_TTL('a' = '2d') */", 1)}, `
		a + 1 7 10
		a + 2 8 10
		= 7,10 8,10
		hour 40
		a + 3 8 5
		= 7,10 8,15
		hour 60
		a + 4 7 1
		a - 1 7 10
		a - 2 8 10
		= 7,1 8,5`},
}

func TestStatefulJobs(t *testing.T) {
	t.Parallel()
	for _, script := range statefulScripts {
		t.Run(script.name, func(t *testing.T) {
			t.Parallel()
			k := onOwnBroker(t)
			for _, topic := range words("a b p") {
				k.create(topic)
			}
			script.job.play(k, script.text)
		})
	}
}

func TestATableMustNotRememberIntermediateResults(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	const aggregates = "'merge-engine' = 'aggregation', 'fields.y.aggregate-function' = 'sum'"
	for table, phrase := range map[string]string{
		"(x INT, y BIGINT)": "has no key",
		pairsTable + " WITH ('merge-engine' = 'first-row')":                           "keeps the first row",
		pairsTable + " WITH ('ignore-delete' = 'true')":                               "ignore-delete",
		pairsTable + " WITH (" + aggregates + ", 'fields.y.ignore-retract' = 'true')": "ignore-retract",
	} {
		k.fails(2, []string{"check", statefulJob{"", table, sumsOfA}.write(k)}, "job.sql:6:15", phrase)
	}
}

func TestMetricsGiveTheStateOfEachStage(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.create("a")
	k.send(&kgo.Record{Topic: "a", Value: []byte(`{"op":"c","after":{"id":1,"k":7,"v":5}}`)})
	s := k.serve(statefulJob{"SET 'execution.checkpointing.interval' = '50 ms';", pairsTable, sumsOfA}.write(k))
	sized := regexp.MustCompile(
		`merger_state_bytes\{stage="(source a|aggregate [0-9a-f]{6})",table="default.t"\} [1-9]`)
	k.eventually("the sizes of two stages", func() bool {
		_, metrics := s.get("/metrics")
		return len(sized.FindAllString(metrics, -1)) == 2
	})
}

func TestBothZerosCanBeKeysOfAJoinedSource(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.create("a")
	for _, row := range []string{`{"id":0.0,"k":1,"v":1}`, `{"id":-0.0,"k":2,"v":2}`} {
		k.send(&kgo.Record{Topic: "a", Value: []byte(`{"op":"c","after":` + row + `}`)})
	}
	job := statefulJob{"", "(x DOUBLE PRIMARY KEY NOT ENFORCED, y INT) WITH ('merge-engine' = 'partial-update')",
		"INSERT INTO t SELECT id, v FROM a WHERE k IN (SELECT v FROM a)"}.write(k)
	text, err := os.ReadFile(job)
	k.must(err)
	job = k.write("job.sql", strings.Replace(string(text), "a (id INT", "a (id DOUBLE", 1))
	k.merger("run", job, "--until-caught-up")
	k.expect("SELECT y FROM t ORDER BY y", "1 2")
}
