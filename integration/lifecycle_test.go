package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// remembering is a table whose rows say less than it knows.
func remembering(columns, options string) string {
	return `CREATE TABLE t (id INT, ts BIGINT, words STRING, op STRING` + columns + ` WITH ('merge-engine' = 'partial-update', 'rowkind.field' = 'op',
		'fields.ts.sequence-group' = 'words', 'fields.words.aggregate-function' = 'listagg', 'fields.words.ignore-retract' = 'true', 'merger.row-owner' = 'ts'` + options + `);`
}

const (
	byID     = ", PRIMARY KEY (id) NOT ENFORCED)"
	byDay    = ", dt STRING, PRIMARY KEY (id, dt) NOT ENFORCED) PARTITIONED BY (dt)"
	allWords = "SELECT id, words FROM t ORDER BY id, words"
)

// csvJob writes a job that gives t the lines of the files in a folder.
func (l *lake) csvJob(ddl, columns string) string {
	l.must(os.MkdirAll(filepath.Join(l.dir, "in"), 0o777))
	return l.write("job.sql", ddl+"CREATE TABLE s (id INT, ts BIGINT, words STRING, op STRING"+columns+
		") WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'); INSERT INTO t SELECT * FROM s")
}

func (l *lake) feed(job string, events ...string) {
	l.Helper()
	l.appendLines("in/events.csv", events...)
	l.merger("run", job)
}

func TestRescaleKeepsHiddenStateAndPositions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.csvJob(remembering(byID, ", 'bucket' = '2', 'metadata.iceberg.storage' = 'table-location'"), "")
	var want []string
	for id := range 40 {
		l.appendLines("in/events.csv", fmt.Sprintf("%d,10,a,+I\n%[1]d,30,c,%s", id, []string{"+I", "-D"}[id%2]))
		want = append(want, fmt.Sprintf(`%d,"a,b,c"`, id), "")[:len(want)+1-id%2]
	}
	l.merger("run", job)
	l.sql("CALL sys.create_tag('default.t', 'two'); CALL sys.rescale('default.t', 5)")
	l.expect("SELECT COUNT(*), MAX(bucket), SUM(record_count) FROM `t$files`", "5,4,40")

	// The job's local state still has the two old buckets.
	for id := range 40 {
		l.appendLines("in/events.csv", fmt.Sprint(id, ",20,b,+I"))
	}
	l.merger("run", job)
	l.expect(allWords, strings.Join(want, " "))

	// A change that was cut short has left only its schema.
	schemas := filepath.Join(l.warehouse, "default.db/t/schema")
	stored, err := os.ReadFile(filepath.Join(schemas, "schema-1"))
	l.must(err)
	l.must(os.WriteFile(filepath.Join(schemas, "schema-2"), []byte(strings.NewReplacer(`"bucket": "5"`, `"bucket": "3"`, `"id": 1,
  "fields"`, `"id": 2, "fields"`).Replace(string(stored))), 0o600))
	l.expect(allWords, strings.Join(want, " "))
	l.feed(job, "1,40,d,+I")
	l.expect("SELECT MAX(bucket) FROM `t$files`", "2")
	l.expect("SELECT words FROM t WHERE id < 2 ORDER BY id", `"a,b,c" "a,b,d"`)

	l.expect("CALL sys.expire_snapshots('default.t', 1); CALL sys.rollback_to('default.t', 'two'); SELECT MAX(bucket) FROM `t$files`", "2")
	l.expect("SELECT words FROM t WHERE id < 2", `"a,c"`)
	l.merger("run", job)
	l.merger("verify", job)
	l.failsSQL(2, "CALL sys.rescale('default.t', 0)", "bucket_num", "whole number")
	l.failsSQL(2, "CALL sys.rescale('default.t', 2, 'dt=1')", "partition", "not supported")
}

func TestPartitionsExpire(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	today := time.Now().UTC().Format("20060102")
	job := l.csvJob(remembering(byDay, ", 'bucket' = '1', 'partition.expiration-time' = '3 d', 'partition.timestamp-formatter' = 'yyyyMMdd'"), ", dt STRING")
	l.feed(job, "1,10,old,+I,20200101", "2,10,a,+I,"+today, "2,30,c,+I,"+today, "3,10,odd,+I,someday")
	l.expect(allWords, `2,"a,c" 3,odd`)
	l.feed(job, "2,20,b,+I,"+today)
	l.expect(allWords, `2,"a,b,c" 3,odd`)
	l.merger("verify", job)

	// Another process drops a partition and fills it again, beyond what the job's local state has of it.
	l.sql("ALTER TABLE t DROP PARTITION (dt = 'someday'); INSERT INTO t VALUES (4, 1, 'x', '+I', 'someday'); INSERT INTO t VALUES (5, 1, 'y', '+I', 'someday')")
	l.feed(job, "3,5,anew,+I,someday", "4,2,z,+I,someday")
	l.expect(allWords, `2,"a,b,c" 3,anew 4,"x,z" 5,y`)
	l.expect("CALL sys.expire_partitions(`table` => 'default.t', expiration_time => '1 ms', expire_strategy => 'update-time', max_expires => 1);"+allWords, `3,anew 4,"x,z" 5,y`)
	l.expect("TRUNCATE TABLE t;"+allWords, "")
	l.merger("run", job)
	l.expect(allWords, "")

	l.expect(`CREATE TABLE log (n INT, d DATE, h INT) PARTITIONED BY (d, h); INSERT INTO log VALUES (1, DATE '2020-01-01', 3), (2, DATE '2999-01-01', 4);
		CALL sys.expire_partitions('default.log', '1 d', '', '$d $h:00:00'); SELECT n FROM log`, "2")
	l.failsSQL(2, "CALL sys.expire_partitions('default.log')", "expiration_time", "missing")
	l.failsSQL(2, "ALTER TABLE t SET ('partition.timestamp-pattern' = '$day')", "names no partition column")
}

func TestRowsExpire(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	now := time.Now().Unix()
	job := l.csvJob(remembering(byID, ", 'bucket' = '1', 'changelog-producer' = 'lookup', 'record-level.expire-time' = '1 d', 'record-level.time-field' = 'ts'"), "")
	l.feed(job, "1,100,seconds,+I", "2,1000000000000,millis,+I", fmt.Sprint("3,", now, ",a,+I"), fmt.Sprint("3,", now+2, ",c,+I"), fmt.Sprint("4,", now*1000, ",fresh,+I"))
	l.expect(allWords, `3,"a,c" 4,fresh`)
	if got := l.merger("sql", "--follow", "--output", "raw-csv", "SELECT words FROM t /*+ OPTIONS('scan.snapshot-id' = '3') */ LIMIT 2"); got != "rowkind,words\n-D,seconds\n-D,millis\n" {
		t.Errorf("the changelog has %s", got)
	}
	l.merger("verify", job)
	l.expect("INSERT INTO t VALUES (5, 5, 'old', '+I'), (6, 6, 'old', '+I'); CALL sys.compact('default.t'); SELECT SUM(record_count) FROM `t$files`", "3")
	l.feed(job, fmt.Sprint("1,", now, ",anew,+I"), fmt.Sprint("3,", now+1, ",b,+I"), fmt.Sprint("6,", now, ",anew,+I"))
	l.expect(allWords, `1,anew 3,"a,b,c" 4,fresh 6,anew`)
	l.expect("ALTER TABLE t RENAME ts TO seen; SELECT `value` FROM `t$options` WHERE key = 'record-level.time-field'", "seen")
	l.failsSQL(2, "ALTER TABLE t SET ('record-level.time-field' = 'words')", "name an INT")
}

func TestTags(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	hour := time.Now().UTC().Truncate(time.Hour)
	if time.Until(hour.Add(time.Hour)) < time.Minute {
		time.Sleep(time.Until(hour.Add(time.Hour)))
		hour = hour.Add(time.Hour)
	}
	name := func(ago time.Duration) string { return hour.Add(-ago * time.Hour).Format("2006010215") }
	job := l.csvJob("SET 'merger.on-error' = 'dead-letter';"+remembering(byID, `, 'tag.automatic-creation' = 'process-time', 'tag.creation-period' = 'hourly',
		'tag.period-formatter' = 'without_dashes_and_spaces', 'tag.num-retained-max' = '3', 'tag.automatic-completion' = 'true'`), "")
	const tags = "SELECT tag_name FROM `t$tags`"
	l.feed(job, "1,10,a,+I", "1,30,c,+I", "first bad line")
	l.expect(tags, name(1))
	l.sql("CALL sys.rename_tag('default.t', '" + name(1) + "', '" + name(6) + "'); CALL sys.create_tag('default.t', 'kept')")
	l.feed(job, "2,1,later,+I", "second bad line")
	l.expect(tags, strings.Join([]string{name(3), name(2), name(1), "kept"}, " "))
	l.expect("SELECT MAX(snapshot_id) - MIN(snapshot_id) FROM `t$tags` WHERE tag_name <> 'kept'", "2")

	l.expect("CALL sys.create_tag(`table` => 'default.t', tag => 'brief', time_retained => '1 ms'); CALL sys.create_tag(`table` => 'default.t', tag => 'day', time_retained => '1 d');"+
		"SELECT time_retained FROM `t$tags` WHERE tag_name = 'day'", "PT24H")
	l.expect("CALL sys.expire_tags('default.t');"+tags+" WHERE tag_name > 'a'", "day kept")

	// The tag outlives its snapshot, and brings back hidden state, positions and dead letters.
	l.sql("CALL sys.compact('default.t'); CALL sys.expire_snapshots('default.t', 1); CALL sys.rollback_to('default.t', 'kept')")
	l.expect(allWords, `1,"a,c"`)
	l.expect("SELECT `offset` FROM t_dead_letters", "3")
	l.feed(job, "1,20,b,+I")
	l.expect(allWords, `1,"a,b,c" 2,later`)
	l.expect("SELECT `offset` FROM t_dead_letters ORDER BY 1", "3 5")
	l.expect("CALL sys.expire_tags('default.t', '2999-01-01 00:00:00');"+tags, "")
	l.expect("CALL sys.trigger_tag_automatic_creation('default.t');"+tags, name(1))
	l.failsSQL(2, "ALTER TABLE t SET ('tag.automatic-creation' = 'watermark')", "use process-time")
}

func TestFollow(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ('bucket' = '1', 'changelog-producer' = 'input');
		INSERT INTO t VALUES (1, 1), (9, 9); INSERT INTO t VALUES (1, 2)`)
	const query = "SELECT id, 10 * n AS n FROM t /*+ OPTIONS('consumer-id' = 'tail') */ WHERE id < 9"
	out, err := os.Create(filepath.Join(l.dir, "out"))
	l.must(err)
	defer out.Close()
	tail := l.command("sql", "--follow", "--output", "raw-csv", query)
	tail.Stdout = out
	l.must(tail.Start())
	reached := func(next string) {
		l.eventually("the consumer", func() bool { return l.csv("SELECT * FROM `t$consumers`") == "tail,"+next })
	}
	reached("3")
	l.sql("INSERT INTO t VALUES (1, 3), (2, 1), (9, 0); CALL sys.compact('default.t'); DELETE FROM t WHERE id = 1")
	reached("6")
	l.must(tail.Process.Signal(syscall.SIGTERM))
	l.must(tail.Wait())
	if got, _ := os.ReadFile(out.Name()); strings.Join(lines(string(got)), " ") != "rowkind,id,n +I,1,20 -U,1,20 +U,1,30 +I,2,10 -D,1,30" {
		t.Errorf("--follow has printed %s", got)
	}

	const oldest = "CALL sys.expire_snapshots('default.t', 1); SELECT MIN(snapshot_id) FROM `t$snapshots`"
	l.expect("INSERT INTO t VALUES (3, 1); INSERT INTO t VALUES (4, 1); INSERT INTO t VALUES (5, 1);"+oldest, "6")
	if got := l.merger("sql", "--follow", "--output", "raw-csv", query+" LIMIT 2"); got != "rowkind,id,n\n+I,3,10\n+I,4,10\n" {
		t.Errorf("the next start has printed %s", got)
	}
	l.expect("CALL sys.reset_consumer('default.t', 'tail', 7); CALL sys.reset_consumer('default.t', 'other', 6); CALL sys.clear_consumers('default.t', '', 't.*');"+oldest, "7")
	l.expect("ALTER TABLE t SET ('consumer.expiration-time' = '1 ms');"+oldest, "8")
	l.sql("INSERT INTO t VALUES (6, 1); CALL sys.rollback_to('default.t', 8); CREATE TABLE log (n INT)")
	for query, want := range map[string]string{"t VERSION AS OF 2": "1 has expired", "t VERSION AS OF 9": "1 has rolled", "log": "2 primary key", "t ORDER BY id": "2 sort"} {
		l.fails(int(want[0]-'0'), []string{"sql", "--follow", "SELECT * FROM " + query}, want[2:])
	}
}

// shown returns the ids of the snapshots that an Iceberg reader finds in a folder.
func (l *lake) shown(folder string) string {
	l.Helper()
	hint, err := os.ReadFile(filepath.Join(l.warehouse, folder, "metadata/version-hint.text"))
	l.must(err)
	data, err := os.ReadFile(filepath.Join(l.warehouse, folder, "metadata", "v"+string(hint)+".metadata.json"))
	l.must(err)
	var version struct {
		Snapshots []struct {
			ID int `json:"snapshot-id"`
		}
	}
	l.must(json.Unmarshal(data, &version))
	return strings.NewReplacer("{", "", "}", "").Replace(fmt.Sprint(version.Snapshots))
}

func TestIcebergMetadataFollowsTheTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	expect := func(statements, folder, want string) {
		t.Helper()
		l.sql(statements)
		if l.shown(folder) != want {
			t.Errorf("after %s, Iceberg has the snapshots %s, want %s", statements, l.shown(folder), want)
		}
	}
	const own, catalog, files = "default.db/t", "iceberg/default/t", "SELECT file_path FROM `t$files`"
	job := l.csvJob(remembering(byID, ", 'bucket' = '1'"), "")
	l.feed(job, "1,1,a,+I", "2,1,a,+I")
	before := l.csv(files)
	expect("ALTER TABLE t SET ('metadata.iceberg.storage' = 'table-location')", own, "[3]")
	if l.csv(files) != before {
		t.Error("files were rewritten although their types do not need it")
	}
	expect("DELETE FROM t WHERE id = 1", own, "[3 4]")

	// A crash has come before the newest version, or before its hint.
	metadata := filepath.Join(l.warehouse, own, "metadata")
	l.must(os.Remove(filepath.Join(metadata, "v2.metadata.json")))
	l.write("warehouse/"+own+"/metadata/version-hint.text", "1")
	expect("CALL sys.expire_snapshots('default.t', 3)", own, "[3 4]")
	l.write("warehouse/"+own+"/metadata/version-hint.text", "1")
	l.merger("run", job)
	expect("ALTER TABLE t MODIFY ts DECIMAL(20, 0)", own, "[3 4 5 6]")
	if l.csv(files) == before {
		t.Error("no file was rewritten for a type that Iceberg cannot reach")
	}
	expect("CALL sys.expire_snapshots('default.t', 1)", own, "[6]")
	if left := l.filesOf("metadata/files/*"); len(left) != 4 {
		t.Errorf("want a list, two manifests and a Puffin file, got %v", left)
	}

	expect("ALTER TABLE t SET ('metadata.iceberg.storage' = 'hadoop-catalog')", catalog, "[7]")
	l.failsSQL(2, "ALTER TABLE t ADD seen TIMESTAMP(9)", "seen", "precision of 6")
	l.failsSQL(2, "ALTER TABLE t SET ('metadata.iceberg.storage' = 'hive-catalog')", "'metadata.iceberg.storage' cannot be")
	l.failsSQL(2, "ALTER TABLE t SET ('metadata.iceberg.format-version' = '2')", "must be 3")
	l.failsSQL(2, "CREATE TABLE log (n INT) WITH ('metadata.iceberg.storage' = 'table-location')", "without a primary key")
	for _, statements := range []string{"ALTER TABLE t RESET ('metadata.iceberg.storage')", "ALTER TABLE t SET ('metadata.iceberg.storage' = 'hadoop-catalog'); DROP TABLE t"} {
		l.sql(statements)
		for _, folder := range []string{metadata, filepath.Join(l.warehouse, catalog)} {
			if _, err := os.Stat(folder); err == nil {
				t.Errorf("%s has left %s", statements, folder)
			}
		}
	}
}

// The original is merger's own here. The interop suite has Flink's.
func testAdopt(k *kafkaLake) {
	k.sendTimed()
	old := *k.lake
	old.warehouse = filepath.Join(k.dir, "old")
	old.sql(sumTable("t") + "INSERT INTO t VALUES (1, 100)")
	from := tableFolder(old.warehouse, "t")
	before := k.contentsOf(old.warehouse)
	group := earliest + ", 'properties.group.id' = '" + k.topic + "'"
	adopt := func(table, options string, more ...string) []string {
		return append([]string{"adopt", k.job(table, options), "--from", from}, more...)
	}
	k.fails(1, adopt("t", group), "partition:0,offset:2;partition:1,offset:1", "not confirmed")
	k.fails(1, adopt("t", earliest), "properties.group.id", "--offsets")
	k.fails(1, adopt("t", earliest+", 'properties.group.id' = 'unused'", "--yes"), "has no offset")
	k.fails(1, adopt("t", group, "--offsets", "events=partition:0,offset:1"), "leave out", "partition 1")
	k.fails(2, adopt("t", group, "--offsets", "other=latest"), "no source")
	k.fails(2, []string{"adopt", "t.sql", "--from", old.warehouse}, "no Paimon table")
	old.fails(2, adopt("t", group), "the original itself")
	k.expect("SHOW TABLES", "")

	k.merger(adopt("t", group, "--yes")...)
	k.catchUp("t", group, "120")
	k.fails(1, adopt("t", group, "--yes"), "written already")
	k.fails(1, words("verify t.sql"), "cannot be verified", "snapshot 1 of "+from)
	k.merger(adopt("given", earliest, "--offsets", "events=partition:0,offset:1;partition:1,offset:2")...)
	k.catchUp("given", earliest, "106")
	narrow := k.write("narrow.sql", "CREATE TABLE narrow (id INT PRIMARY KEY NOT ENFORCED, n TINYINT);"+
		k.source("id INT, n TINYINT", "'format' = 'json', "+earliest)+"INSERT INTO narrow SELECT * FROM events")
	k.fails(2, []string{"adopt", narrow, "--from", from}, "its column n is TINYINT, and the original's INT")
	if !maps.Equal(k.contentsOf(old.warehouse), before) {
		k.Error("the original has changed")
	}
}
