package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A mirror is a source whose key is the table's key. These tests send it Debezium's messages from PostgreSQL.

const (
	mirrorTable  = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v STRING) WITH (%s);\n"
	mirrorSource = "id INT PRIMARY KEY NOT ENFORCED, v STRING"
	mirrorFormat = "'format' = 'debezium-json', " + earliest
)

// loggedChange returns a message for a change at a log position. Its hundreds are the change's transaction. The row is
// the old row of a delete, and otherwise the new row.
func loggedChange(table, operation string, lsn int, row string) string {
	before, after := "null", row
	if operation == "d" {
		before, after = row, "null"
	}
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"connector":"postgresql","db":"shop",`+
		`"schema":"public","table":%q,"lsn":%d,"txId":%d,"ts_ms":%d}}`,
		operation, before, after, table, lsn, 1+lsn/100, 1767225600000+lsn/100)
}

func mirrorRow(id int, v string) string { return fmt.Sprintf(`{"id":%d,"v":%q}`, id, v) }

func (k *kafkaLake) sendChange(partition int32, operation string, lsn int, row string, headers ...kgo.RecordHeader) {
	message := loggedChange("items", operation, lsn, row)
	k.send(&kgo.Record{Partition: partition, Value: []byte(message), Headers: headers})
}

// sendOldKey sends the first half of a change of the key.
func (k *kafkaLake) sendOldKey(partition int32, lsn, from, to int) {
	header := kgo.RecordHeader{Key: "__debezium.newkey", Value: fmt.Appendf(nil, `{"id":%d}`, to)}
	k.sendChange(partition, "d", lsn, mirrorRow(from, ""), header)
}

// sendNewKey sends the second half, which leaves v unchanged.
func (k *kafkaLake) sendNewKey(partition int32, lsn, from, to int) {
	header := kgo.RecordHeader{Key: "__debezium.oldkey", Value: fmt.Appendf(nil, `{"id":%d}`, from)}
	k.sendChange(partition, "c", lsn, fmt.Sprintf(`{"id":%d,"v":%s}`, to, unavailableValue), header)
}

func (k *kafkaLake) mirrorJob(tableOptions string) {
	k.write("t.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+fmt.Sprintf(mirrorTable, tableOptions)+
		k.source(mirrorSource, mirrorFormat)+"INSERT INTO t (id, v) SELECT * FROM events")
}

// expectMirror runs the job in t.sql without local state, and checks the table.
func (k *kafkaLake) expectMirror(want string) {
	k.Helper()
	k.must(os.RemoveAll(k.state))
	k.merger(words("run t.sql --until-caught-up")...)
	k.expect(allRows, want)
}

func TestATruncateRemovesTheOlderRowsOfAllPartitions(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.mirrorJob("'bucket' = '2'")
	k.sendChange(1, "c", 100, mirrorRow(1, "old"))
	k.sendChange(1, "c", 600, mirrorRow(2, "new"))
	k.expectMirror("1,old 2,new")
	k.sql("INSERT INTO t VALUES (9, 'unmarked')")
	k.sendChange(0, "t", 500, "null")
	k.expectMirror("2,new")
	// The capture tool repeats an old change, and has not yet repeated the truncate.
	k.sendChange(1, "c", 100, mirrorRow(1, "old"))
	k.sendChange(1, "c", 700, mirrorRow(3, "new"))
	k.expectMirror("2,new 3,new")
	k.merger(words("offsets t.sql --source events --reset earliest")...)
	k.expectMirror("2,new 3,new")
}

func TestATruncateLeavesOtherTablesAndSources(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("shards.jsonl",
		loggedChange("items_1", "c", 100, mirrorRow(1, "a")),
		loggedChange("items_2", "c", 200, mirrorRow(2, "b")),
		loggedChange("items_1", "c", 300, mirrorRow(3, "c")))
	l.appendLines("others.jsonl", `{"id":1,"other":"kept"}`)
	job := l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v STRING, lsn BIGINT, "+
		"other STRING) WITH ("+sequenceGroup("lsn", "v")+");"+
		sourceInFormat("debezium-json", "shards", mirrorSource+", lsn BIGINT METADATA FROM 'value.source.position'",
			"'debezium-json.table.include' = 'items_.*'")+
		jsonSource("others", "id INT, other STRING", "")+
		"INSERT INTO t (id, v, lsn) SELECT * FROM shards; INSERT INTO t (id, other) SELECT * FROM others")
	l.merger("run", job)
	l.sql("INSERT INTO t VALUES (4, 'of either table', 50, NULL)")
	l.appendLines("shards.jsonl", loggedChange("items_1", "t", 400, "null"))
	run := l.launch("run", job)
	l.must(run.wait())
	l.expect("SELECT * FROM t ORDER BY id", "1,,,kept 2,b,200, 4,of either table,50,")
	l.expectParts(run.log(), "a truncate has left rows", `"rows": 1`)
}

func TestASecondSnapshotOfAMirrorLogsNothing(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.mirrorJob("'bucket' = '1', 'changelog-producer' = 'lookup'")
	k.sendChange(0, "r", 100, mirrorRow(1, "a"))
	k.expectMirror("1,a")
	k.sendChange(0, "r", 900, mirrorRow(1, "a"))
	k.expectMirror("1,a")
	k.expect("SELECT SUM(changelog_record_count) FROM `t$snapshots`", "1")

	states, err := filepath.Glob(filepath.Join(k.warehouse, "default.db", "t", "state", "*"))
	k.must(err)
	if len(states) > 0 {
		t.Errorf("a mirror has stored %v", states)
	}
}

func TestADisplacedRowOutlastsAChangeOfTheSchema(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.mirrorJob("'bucket' = '1'")
	k.sendChange(0, "c", 100, mirrorRow(1, "host"))
	k.sendChange(0, "c", 200, mirrorRow(1, "visitor"))
	k.expectMirror("1,visitor")
	k.sql("ALTER TABLE t ADD extra INT FIRST")
	k.sendChange(0, "d", 201, mirrorRow(1, "visitor"))
	k.expectMirror("1,host")
}

func TestAMirrorHandsALargeValueToTheNewKey(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.mirrorJob("'bucket' = '2'")
	k.sendChange(0, "c", 100, mirrorRow(1, "large"))
	// The key changes from 1 to 2, and then to 3. The partition of the key 1 lags behind.
	k.sendNewKey(1, 200, 1, 2)
	k.sendOldKey(1, 300, 2, 3)
	k.sendNewKey(1, 300, 2, 3)
	k.expectMirror("1,large")
	k.sql("ALTER TABLE t ADD extra INT FIRST")
	k.sendOldKey(0, 200, 1, 2)
	k.expectMirror("3,large")
	k.expectParts(k.merger(words("explain t.sql --key 3")...), `events give: {"extra":null,"id":3,"v":"large"}`)

	// The capture tool repeats all but the first insert, after the key 1 has been used again.
	k.sendChange(0, "c", 400, mirrorRow(1, "other"))
	k.sendOldKey(0, 200, 1, 2)
	k.sendChange(0, "c", 400, mirrorRow(1, "other"))
	k.sendNewKey(1, 200, 1, 2)
	k.sendOldKey(1, 300, 2, 3)
	k.sendNewKey(1, 300, 2, 3)
	k.expectMirror("1,other 3,large")

	k.sendOldKey(0, 500, 7, 8)
	k.sendNewKey(0, 500, 7, 8)
	k.fails(1, words("run t.sql --until-caught-up"), "partition 0, offset 6", "the table has none")
}

func TestAKeyChangeWithoutAPositionMayBeRepeated(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const keyChange = `{"op_type":"U","before":{"id":1},"after":{"id":2}}`
	l.appendLines("s.jsonl", `{"op_type":"I","after":{"id":1,"v":"a"}}`, keyChange, keyChange)
	job := l.write("job.sql", fmt.Sprintf(mirrorTable, "'bucket' = '1'")+
		sourceInFormat("ogg-json", "s", mirrorSource, "'merger.absent-field' = 'keep'")+copyAll)
	l.merger("run", job)
	l.expect(allRows, "2,a")
	l.appendLines("s.jsonl", keyChange, `{"op_type":"U","before":{"id":2},"after":{"id":2}}`)
	l.merger("run", job)
	l.expect(allRows, "2,a")
}

func TestAGroupSharesAMirror(t *testing.T) {
	t.Parallel()
	g := &instanceGroup{kafkaLake: onOwnBroker(t)}
	g.mirrorJob("'bucket' = '2'")
	const keys = 6
	var want []string
	for id := range keys {
		g.sendChange(0, "c", 100+id, mirrorRow(id, fmt.Sprint("v", id)))
		want = append(want, fmt.Sprintf("%d,v%d", id+10, id))
	}
	g.catchUpAlone()
	instances := []*running{g.join(longTimeout), g.join(longTimeout)}
	g.awaitAssignments("1 1", instances...)
	awaitRows := func(want string) {
		g.eventually("the rows "+want, func() bool { return g.csv(allRows) == want })
	}

	// The new keys wait, and their instances have no further events when the old keys arrive.
	for id := range keys {
		g.sendNewKey(1, 200+id, id, id+10)
	}
	g.eventually("the new keys to be read", func() bool { return strings.Contains(g.offsetsCSV(), ",1,6,6,0") })
	for id := range keys {
		g.sendOldKey(0, 200+id, id, id+10)
		awaitRows(strings.Join(append(oldRows(id+1, keys), want[:id+1]...), " "))
	}

	g.sendChange(1, "c", 400, mirrorRow(1, "new"))
	g.sendChange(0, "t", 300, "null")
	awaitRows("1,new")
	g.stop(instances...)
}

func oldRows(from, to int) (rows []string) {
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf("%d,v%[1]d", id))
	}
	return rows
}
