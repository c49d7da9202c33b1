package integration

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for range 2 {
		out, err := peer.Output(exec.CommandContext(t.Context(), binary, "demo", "--dir", l.dir))
		l.must(err)
		_, sent, _ := strings.Cut(out, "add up to ")
		l.expect("SELECT COUNT(*), SUM(paid) FROM wide", "20000,"+strings.TrimSuffix(words(sent)[0], "."))
		l.expect("SELECT status, order_ts FROM wide WHERE id = 1", "SHIPPED,400")
		l.expect("SELECT COUNT(*), MIN(id) FROM wide WHERE customer = 'Harbour Books'", "23,1")
	}
	l.write("job.sql", "-- mine")
	_, err := peer.Output(exec.CommandContext(t.Context(), binary, "demo", "--dir", l.dir))
	l.failed(err, 2, "give an empty one")
}

func TestAnInvalidJobWritesNothing(t *testing.T) {
	t.Parallel()
	const start = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT);\n"
	kafka := func(options string) string {
		return "CREATE TABLE s (id INT, n INT) " +
			"WITH ('connector' = 'kafka', 'topic' = 'x', 'properties.bootstrap.servers' = '127.0.0.1:1',\n" +
			options + ");\nINSERT INTO t SELECT * FROM s"
	}
	table := func(options string) string {
		return "CREATE TABLE u (k INT PRIMARY KEY NOT ENFORCED, s INT, v INT) WITH (\n" + options + ")"
	}
	file := "CREATE TABLE s (id INT, n BIGINT) " + fileSource("x", "json") + ";\n"
	l := newLake(t)
	// A phrase here can be several phrases, separated by "; ".
	for _, m := range []mistake{
		{file + "INSERT INTO t SELECT id, nn FROM s", "job.sql:3:26: there is no column nn; did you mean n?"},
		{file + "INSERT INTO t SELECT id, n FROM s", "job.sql:3:26; cannot take BIGINT; CAST(… AS INT)"},
		{file + "INSERT INTO t SELECT id FROM s", "1 values for the 2 columns"},
		{file + "INSERT INTO t (n) SELECT id FROM s", "leaves the column id null"},
		{file + "INSERT INTO t SELECT id, ABSS(id) FROM s", "job.sql:3:26; did you mean ABS?"},
		{file + "INSERT INTO t SELECT id, LEFT(id, 1) FROM s", "LEFT cannot take (INT, INT); (text, integer)"},
		{file + "INSERT INTO t SELECT id, id FROM s WHERE 'a' LIKE 'b' + 1", "cannot take (STRING, INT)"},
		{file + "INSERT INTO tt SELECT id, id FROM s", "job.sql:3:13; did you mean t?"},
		{file + "INSERT INTO t SELECT id, id FROM s; DROP TABLE t", "move this statement"},
		{"CREATE TEMPORARY VIEW t AS SELECT * FROM t; SELECT * FROM t", "refers to itself"},
		{kafka("'format' = 'json', 'scan.startup.mod' = 'x'"), "job.sql:3:20; did you mean 'scan.startup.mode'?"},
		{kafka("'format' = 'json'"), "needs a consumer group"},
		{
			kafka(earliest + ", 'value.format' = 'json', 'json.ignore-parse-errors' = 'true'"),
			"did you mean 'value.json.ignore-parse-errors'?",
		},
		{
			kafka(earliest + ", 'format' = 'json', 'merger.absent-feild' = 'keep'"),
			"did you mean 'merger.absent-field'?",
		},
		{
			kafka(earliest + ", 'format' = 'json', 'properties.security.protocol' = 'SASL_SSL'"),
			"'properties.sasl.mechanism'; Kerberos is not supported",
		},
		{table("'merge_engine' = 'first-row'"), "job.sql:3:1; did you mean merge-engine?"},
		{table(sequenceGroup("s", "k")), "'fields.s.sequence-group' names the key column k"},
		{
			table("'merge-engine' = 'partial-update'" + andAggregate("v", "max")),
			"'fields.v.aggregate-function'; in no sequence group",
		},
		{table("'record-level.expire-time' = '1 d'"), "'record-level.time-field' is missing"},
		{table("'bucket' = 'many'"), `'bucket' cannot be "many"`},
		{"CREATE TABLE u (k INT) WITH ('merge-engine' = 'first-row')", "without a primary key"},
		{"CREATE TABLE `../u` (k INT PRIMARY KEY NOT ENFORCED)", "cannot be a folder's"},
		{"CREATE CATALOG c WITH ('type' = 'paimon', 'warehouse' = 'hdfs://x/y')", "hdfs:// is not supported"},
		{"CREATE CATALOG c WITH ('type' = 'paimon', 'metastore' = 'hive')", "'metastore' is hive"},
		{"SET 'execution.checkpointing.intervall' = '1 s'", "did you mean 'execution.checkpointing.interval'?"},
		{"SET 'table.local-time-zone' = 'Mars/Olympus'", "no time zone"},
	} {
		l.write("job.sql", start+m.input)
		l.fails(2, words("run job.sql"), strings.Split(m.phrase, "; ")...)
	}
	l.fails(2, words("run"), "name a job file")
	l.fails(2, words("run none.sql"), "no such file")
	l.fails(2, words("run job.sql --memory 1"), "--memory")
	l.fails(2, words("rnu"), "run")
	if _, err := os.Stat(l.warehouse); err == nil {
		t.Error("the warehouse was created")
	}
}

func TestCheckWritesNothing(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in.csv", "1,2\n")
	out := strings.Join(words(l.merger("check", l.sumJob("in.csv"))), " ")
	for _, phrase := range []string{
		"will create the table default.t",
		"n INT sum s",
		"reads 1 stream from its start setting",
	} {
		if !strings.Contains(out, phrase) {
			t.Errorf("the report lacks %q: %s", phrase, out)
		}
	}
	if _, err := os.Stat(l.warehouse); err == nil {
		t.Error("the warehouse was created")
	}
	l.fails(1, []string{"check", l.sumJob("gone.csv")}, "there is no file or folder")
}

func TestFilesAreReadOnce(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.sumJob("in")
	for _, step := range []struct{ text, sum string }{
		{"\ufeffid,N\r\n1,1\r\n\r\n1,2", "3"},
		{"\ufeffid,N\r\n1,1\r\n\r\n1,2\r\n1,4\r\n", "7"},
	} {
		l.write("in/a.csv", step.text)
		l.merger("run", job)
		l.expect("SELECT n FROM t", step.sum)
	}
	l.write("in/b.csv", "1,8\n1,2147483647\n1,16\n")
	l.write("in/c.csv", "1,32\n")
	l.fails(1, words("run job.sql"), "b.csv, line 2", "overflow")
	l.expect("SELECT n FROM t", "15")
	l.write("in/b.csv", "1,8\n1,0\n1,16\n")
	l.merger("run", job)
	l.expect("SELECT n FROM t", "63")

	l.write("in/c.csv", "1,33\n")
	l.fails(1, words("run job.sql"), "c.csv has changed")
	l.write("in/c.csv", "1,32\n")
	l.replaceInFile(job, "TABLE s ", "TABLE renamed ")
	l.replaceInFile(job, "FROM s", "FROM renamed")
	l.fails(1, words("run job.sql"), "under the source name s")
}

func TestScriptsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in.jsonl", `{"id":1,"v":"a"}`+"\n\n"+`{"v":"no key"}`+"\n")
	l.write("other.jsonl", `{"id":2,"v":"b"}`)
	l.env = append(l.env, "SECRET=hunter2")
	job := l.write("job.sql", "\ufeff"+strings.ReplaceAll(`
		add jar '/opt/flink/lib/paimon.jar';
		set parallelism.default=4;
		set 'table.exec.sink.not-null-enforcer' = 'drop';
		use catalog from_an_init_file;
		create database if not exists shop; use shop;
		create table src (id int, v string, f string metadata from 'file.name', pt as proctime(),
		watermark for pt as pt) `+fileSource("in.jsonl", "json")+`;
		create table t (primary key (id) not enforced) with ('changelog-producer' = 'input', 'sink.parallelism' = '2',
		's3.secret-key' = '${SECRET}')
			like src (excluding all);
		create table p (id int primary key not enforced, f string) with ('connector' = 'paimon',
		'path' = 'warehouse/shop.db/by_path', 'auto-create' = 'true');
		insert into t values (3, 'once');
		begin statement set;
		insert into t select id, v from src;
		insert into p select id, f from src /*+ OPTIONS('path' = 'other.jsonl') */;
		end`, "\n", "\r\n"))
	r := l.start("run", job)
	l.must(r.wait())
	log := r.log()
	const ignoredOnce = "ADD JAR, 'parallelism.default', 'sink.parallelism'"
	if strings.Count(log, ignoredOnce) != 1 || strings.Contains(log, "hunter2") {
		t.Errorf("the log is %s", log)
	}
	l.sql("DELETE FROM shop.t WHERE id = 3")
	l.merger("run", job)
	l.expect("SELECT * FROM shop.t UNION ALL SELECT * FROM shop.by_path", "1,a 2,other.jsonl")
	l.expect("SELECT * FROM shop.`t$options` WHERE key IN ('bucket', 'changelog-producer', 's3.secret-key')",
		"bucket,8 changelog-producer,lookup")
}

func TestStatements(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (dt STRING, id INT COMMENT 'it''s the key', v STRING, PRIMARY KEY (dt, id) NOT ENFORCED)
			PARTITIONED BY (dt) WITH ('bucket' = '1');
		INSERT INTO t PARTITION (dt = 'a') VALUES (1, '青'), (2, NULL);
		INSERT INTO t VALUES ('b', 3, ''), ('a', 1, 'x,y');
		INSERT INTO t VALUES ('b', 3, '')`)
	l.expect("SELECT id, v FROM t ORDER BY v DESC, 1", `1,"x,y" 3,"" 2,`)
	l.expect("SELECT id FROM t ORDER BY -id LIMIT 1 OFFSET 1", "2")
	l.expect("SELECT COUNT(v), SUM(id) + 1, MIN(dt), MAX(v) FROM t WHERE id > 1", `1,6,a,""`)
	l.expect("SELECT v FROM t VERSION AS OF 1 WHERE id = 1", "青")
	l.expect("SELECT COUNT(*) FROM t /*+ OPTIONS('scan.snapshot-id' = '1') */", "2")
	l.expect("SHOW TABLES", "t")
	l.expect("CALL sys.compact(`table` => 'default.t', partitions => 'dt=b'); SELECT COUNT(*) FROM `t$files`", "3")
	l.expect("CALL sys.compact('default.t'); SELECT COUNT(*) FROM `t$files`", "2")
	l.expect("SELECT commit_kind FROM `t$snapshots`", "APPEND APPEND APPEND COMPACT")
	l.failsSQL(1, "CALL sys.expire_snapshots('default.t', 2); SELECT * FROM t VERSION AS OF 2", "no snapshot 2")

	create := parse(l.sql("SHOW CREATE TABLE t")[0]).(map[string]any)["result"].(string)
	l.sql(create)
	l.fails(2, []string{"sql", strings.Replace(create, "`v` STRING", "`v` INT", 1)}, "its column v is STRING",
		"MODIFY `v` INT")
	got := l.merger("sql", "SELECT '青' AS a, 1 AS number, CHR(27) AS c")
	const want = "" +
		"+----+--------+------+\n" +
		"| a  | number | c    |\n" +
		"+----+--------+------+\n" +
		"| 青 |      1 | \\x1b |\n" +
		"+----+--------+------+\n" +
		"1 row\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	l.expect("CREATE DATABASE d; CREATE TABLE d.u LIKE t; DROP DATABASE d CASCADE; DROP TABLE t; SHOW DATABASES",
		"default")
	l.expect("SHOW TABLES", "")
}
