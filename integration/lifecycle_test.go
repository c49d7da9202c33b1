package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// tableWithHiddenState returns the definition of a table whose rows do not show all of its state. It joins words in
// sequence order, so it must remember the sequence of each word, and of each deleted key. The parameter columns is byID
// or byDay.
func tableWithHiddenState(columns, options string) string {
	const ownOptions = `'merge-engine' = 'partial-update', 'rowkind.field' = 'op', 'merger.row-owner' = 'ts',
		'fields.ts.sequence-group' = 'words', 'fields.words.aggregate-function' = 'listagg',
		'fields.words.ignore-retract' = 'true'`
	return "CREATE TABLE t (id INT, ts BIGINT, words STRING, op STRING" + columns +
		" WITH (" + ownOptions + options + ");"
}

const (
	// byID ends the column list of tableWithHiddenState with a primary key.
	byID = ", PRIMARY KEY (id) NOT ENFORCED)"
	// byDay ends that list with a partition column dt, and a primary key.
	byDay    = ", dt STRING, PRIMARY KEY (id, dt) NOT ENFORCED) PARTITIONED BY (dt)"
	allWords = "SELECT id, words FROM t ORDER BY id, words"
)

// csvJob writes job.sql, with the given definition of t and a job that reads CSV files from the folder named "in". The
// files have the columns of tableWithHiddenState, followed by the given columns.
func (l *lake) csvJob(ddl, columns string) string {
	l.must(os.MkdirAll(filepath.Join(l.dir, "in"), 0o777))
	return l.write("job.sql", ddl+"CREATE TABLE s (id INT, ts BIGINT, words STRING, op STRING"+columns+
		") WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'); INSERT INTO t SELECT * FROM s")
}

// feed appends lines to the input of csvJob, and runs the job.
func (l *lake) feed(job string, events ...string) {
	l.Helper()
	l.appendLines("in/events.csv", events...)
	l.merger("run", job)
}

func TestRescaleKeepsHiddenStateAndPositions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.csvJob(tableWithHiddenState(byID, ", 'bucket' = '2', 'metadata.iceberg.storage' = 'table-location'"), "")
	var want []string
	for id := range 40 {
		l.appendLines("in/events.csv", fmt.Sprintf("%d,10,a,+I\n%[1]d,30,c,%s", id, []string{"+I", "-D"}[id%2]))
		// The odd keys have been deleted.
		if id%2 == 0 {
			want = append(want, fmt.Sprintf(`%d,"a,b,c"`, id))
		}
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

	// Imitate a rescale to three buckets that crashed after writing its schema. The next run must finish that rescale.
	schemas := filepath.Join(l.warehouse, "default.db/t/schema")
	toThreeBuckets := strings.NewReplacer(
		`"bucket": "5"`, `"bucket": "3"`,
		`"id": 1,`+"\n"+`  "fields"`, `"id": 2, "fields"`,
	)
	nextSchema := toThreeBuckets.Replace(l.readFile(filepath.Join(schemas, "schema-1")))
	l.must(os.WriteFile(filepath.Join(schemas, "schema-2"), []byte(nextSchema), 0o600))
	l.expect(allWords, strings.Join(want, " "))
	l.feed(job, "1,40,d,+I")
	l.expect("SELECT MAX(bucket) FROM `t$files`", "2")
	l.expect("SELECT words FROM t WHERE id < 2 ORDER BY id", `"a,b,c" "a,b,d"`)

	l.expect("CALL sys.expire_snapshots('default.t', 1); CALL sys.rollback_to('default.t', 'two'); "+
		"SELECT MAX(bucket) FROM `t$files`", "2")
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
	job := l.csvJob(tableWithHiddenState(byDay, ", 'bucket' = '1', 'partition.expiration-time' = '3 d', "+
		"'partition.timestamp-formatter' = 'yyyyMMdd'"), ", dt STRING")
	l.feed(job, "1,10,old,+I,20200101", "2,10,a,+I,"+today, "2,30,c,+I,"+today, "3,10,odd,+I,someday")
	l.expect(allWords, `2,"a,c" 3,odd`)
	l.feed(job, "2,20,b,+I,"+today)
	l.expect(allWords, `2,"a,b,c" 3,odd`)
	l.merger("verify", job)

	// Another process drops a partition and fills it again. The job must notice that its local state for that partition
	// belongs to the dropped rows.
	l.sql("ALTER TABLE t DROP PARTITION (dt = 'someday'); INSERT INTO t VALUES (4, 1, 'x', '+I', 'someday'); " +
		"INSERT INTO t VALUES (5, 1, 'y', '+I', 'someday')")
	l.feed(job, "3,5,anew,+I,someday", "4,2,z,+I,someday")
	l.expect(allWords, `2,"a,b,c" 3,anew 4,"x,z" 5,y`)
	l.expect("CALL sys.expire_partitions(`table` => 'default.t', expiration_time => '1 ms', "+
		"expire_strategy => 'update-time', max_expires => 1);"+allWords, `3,anew 4,"x,z" 5,y`)
	l.expect("TRUNCATE TABLE t;"+allWords, "")
	l.merger("run", job)
	l.expect(allWords, "")

	l.expect(`CREATE TABLE log (n INT, d DATE, h INT) PARTITIONED BY (d, h);
		INSERT INTO log VALUES (1, DATE '2020-01-01', 3), (2, DATE '2999-01-01', 4);
		CALL sys.expire_partitions('default.log', '1 d', '', '$d $h:00:00');
		SELECT n FROM log`, "2")
	l.failsSQL(2, "CALL sys.expire_partitions('default.log')", "expiration_time", "missing")
	l.failsSQL(2, "ALTER TABLE t SET ('partition.timestamp-pattern' = '$day')", "names no partition column")
}

func TestRowsExpire(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	now := time.Now().Unix()
	job := l.csvJob(tableWithHiddenState(byID, ", 'bucket' = '1', 'changelog-producer' = 'lookup', "+
		"'record-level.expire-time' = '1 d', 'record-level.time-field' = 'ts'"), "")
	l.feed(job, "1,100,seconds,+I", "2,1000000000000,millis,+I", fmt.Sprint("3,", now, ",a,+I"),
		fmt.Sprint("3,", now+2, ",c,+I"), fmt.Sprint("4,", now*1000, ",fresh,+I"))
	l.expect(allWords, `3,"a,c" 4,fresh`)
	const firstTwoChanges = "SELECT words FROM t /*+ OPTIONS('scan.snapshot-id' = '3') */ LIMIT 2"
	got := l.merger("sql", "--follow", "--output", "raw-csv", firstTwoChanges)
	if got != "rowkind,words\n-D,seconds\n-D,millis\n" {
		t.Errorf("the changelog has %s", got)
	}
	l.merger("verify", job)
	l.expect("INSERT INTO t VALUES (5, 5, 'old', '+I'), (6, 6, 'old', '+I'); CALL sys.compact('default.t'); "+
		"SELECT SUM(record_count) FROM `t$files`", "3")
	l.feed(job, fmt.Sprint("1,", now, ",anew,+I"), fmt.Sprint("3,", now+1, ",b,+I"), fmt.Sprint("6,", now, ",anew,+I"))
	l.expect(allWords, `1,anew 3,"a,b,c" 4,fresh 6,anew`)
	l.expect("ALTER TABLE t RENAME ts TO seen; SELECT `value` FROM `t$options` WHERE key = 'record-level.time-field'",
		"seen")
	l.failsSQL(2, "ALTER TABLE t SET ('record-level.time-field' = 'words')", "name an INT")
}

func TestTags(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	hour := time.Now().UTC().Truncate(time.Hour)
	// The names of the tags depend on the hour, so the hour must not change during the test.
	if time.Until(hour.Add(time.Hour)) < time.Minute {
		time.Sleep(time.Until(hour.Add(time.Hour)))
		hour = hour.Add(time.Hour)
	}
	// name returns the name of the automatic tag for an earlier hour.
	name := func(hoursAgo time.Duration) string { return hour.Add(-hoursAgo * time.Hour).Format("2006010215") }
	const hourlyTags = `, 'tag.automatic-creation' = 'process-time', 'tag.creation-period' = 'hourly',
		'tag.period-formatter' = 'without_dashes_and_spaces', 'tag.num-retained-max' = '3',
		'tag.automatic-completion' = 'true'`
	job := l.csvJob("SET 'merger.on-error' = 'dead-letter';"+tableWithHiddenState(byID, hourlyTags), "")
	const tags = "SELECT tag_name FROM `t$tags`"
	l.feed(job, "1,10,a,+I", "1,30,c,+I", "first bad line")
	l.expect(tags, name(1))
	l.sql("CALL sys.rename_tag('default.t', '" + name(1) + "', '" + name(6) + "')")
	l.sql("CALL sys.create_tag('default.t', 'kept')")
	l.feed(job, "2,1,later,+I", "second bad line")
	l.expect(tags, strings.Join([]string{name(3), name(2), name(1), "kept"}, " "))
	l.expect("SELECT MAX(snapshot_id) - MIN(snapshot_id) FROM `t$tags` WHERE tag_name <> 'kept'", "2")

	l.expect("CALL sys.create_tag(`table` => 'default.t', tag => 'brief', time_retained => '1 ms'); "+
		"CALL sys.create_tag(`table` => 'default.t', tag => 'day', time_retained => '1 d');"+
		"SELECT time_retained FROM `t$tags` WHERE tag_name = 'day'", "PT24H")
	l.expect("CALL sys.expire_tags('default.t');"+tags+" WHERE tag_name > 'a'", "day kept")

	// A tag still works after its snapshot has expired. A rollback to the tag restores hidden state, positions and dead
	// letters.
	l.sql("CALL sys.compact('default.t'); CALL sys.expire_snapshots('default.t', 1); " +
		"CALL sys.rollback_to('default.t', 'kept')")
	l.expect(allWords, `1,"a,c"`)
	l.expect("SELECT `offset` FROM t_dead_letters", "3")
	l.feed(job, "1,20,b,+I")
	l.expect(allWords, `1,"a,b,c" 2,later`)
	l.expect("SELECT `offset` FROM t_dead_letters ORDER BY 1", "3 5")
	l.expect("CALL sys.expire_tags('default.t', '2999-01-01 00:00:00');"+tags, "")
	l.expect("CALL sys.trigger_tag_automatic_creation('default.t');"+tags, name(1))
	l.failsSQL(2, "ALTER TABLE t SET ('tag.automatic-creation' = 'watermark')", "use process-time")
}
