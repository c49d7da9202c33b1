package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// These tests read change streams whose source declares no key, so that the key comes from the messages.

// keyedRecord returns a record for one of the two partitions. A header is written as "name=value".
func keyedRecord(partition int32, key, message string, headers ...string) *kgo.Record {
	record := &kgo.Record{Partition: partition, Value: []byte(message)}
	if key != "" {
		record.Key = []byte(key)
	}
	for _, header := range headers {
		name, text, _ := strings.Cut(header, "=")
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(text)})
	}
	return record
}

// postgresChange returns a message of Debezium's PostgreSQL connector, for a change at a position of the log.
func postgresChange(lsn int, operation, before, after string) string {
	const message = `{"before":%s,"after":%s,"op":%q,"source":{%s,"table":"payments","txId":%d,"ts_ms":%[5]d000}}`
	return fmt.Sprintf(message, before, after, operation, postgresSource(lsn), lsn)
}

// totalsJob writes job.sql, with a job that sums the amount n of the topic's rows for each id into the table t.
func (k *kafkaLake) totalsJob(format, columns string) string {
	return k.write("job.sql", sumTable("t")+k.source(columns, earliest+", 'format' = '"+format+"'")+
		"INSERT INTO t SELECT id, n FROM events")
}

// catchUpAndVerify runs a job to the end of its topic, checks the table t, and has merger verify agree.
func (k *kafkaLake) catchUpAndVerify(job, want string) {
	k.Helper()
	k.merger("run", job, "--until-caught-up")
	k.expect("SELECT * FROM t ORDER BY 1", want)
	k.merger("verify", job)
}

// The database's key is sid, which the source does not declare. The old rows are those of PostgreSQL's default.
func TestDebeziumsRecordKeyIdentifiesARow(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	job := k.totalsJob("debezium-json", "id INT, n INT")
	first := keyedRecord(0, `{"sid":1}`, postgresChange(1, "c", "null", `{"sid":1,"id":7,"n":10}`))
	k.send(first,
		keyedRecord(1, `{"sid":2}`, postgresChange(2, "c", "null", `{"sid":2,"id":7,"n":5}`)),
		keyedRecord(1, `{"sid":3}`, postgresChange(3, "c", "null", `{"sid":3,"id":0,"n":1}`)))
	k.catchUpAndVerify(job, "0,1 7,15")

	k.send(keyedRecord(0, string(first.Key), string(first.Value)),
		keyedRecord(0, `{"sid":1}`, postgresChange(4, "u", "null", `{"sid":1,"id":8,"n":11}`)),
		keyedRecord(1, `{"sid":2}`, postgresChange(5, "d", `{"sid":2,"id":0,"n":0}`, "null")),
		&kgo.Record{Partition: 1, Key: []byte(`{"sid":2}`)})
	k.catchUpAndVerify(job, "0,1 7,0 8,11")

	// Declaring the key's column, and then the key, finds the same rows.
	k.send(keyedRecord(0, `{"sid":1}`, postgresChange(6, "u", "null", `{"sid":1,"id":8,"n":12}`)))
	k.catchUpAndVerify(k.totalsJob("debezium-json", "sid INT, id INT, n INT"), "0,1 7,0 8,12")
	k.send(keyedRecord(0, `{"sid":1}`, postgresChange(7, "d", "null", "null")))
	k.catchUpAndVerify(k.totalsJob("debezium-json", "sid INT PRIMARY KEY NOT ENFORCED, id INT, n INT"), "0,1 7,0 8,0")
}

func TestAJoinTakesItsSourcesKeyFromTheRecords(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	job := k.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT, total BIGINT);"+
		k.source("id INT, n INT", earliest+", 'format' = 'debezium-json'")+
		"INSERT INTO t SELECT e.n, id, total FROM events e "+
		"JOIN (SELECT id, SUM(n) AS total FROM events GROUP BY id) USING (id)")
	first := keyedRecord(0, `{"sid":1}`, postgresChange(1, "c", "null", `{"sid":1,"id":7,"n":10}`))
	k.send(first, keyedRecord(1, `{"sid":2}`, postgresChange(2, "c", "null", `{"sid":2,"id":7,"n":5}`)))
	k.catchUpAndVerify(job, "5,7,15 10,7,15")

	k.send(keyedRecord(0, string(first.Key), string(first.Value)),
		keyedRecord(0, `{"sid":1}`, postgresChange(3, "u", "null", `{"sid":1,"id":8,"n":11}`)))
	k.catchUpAndVerify(job, "5,7,5 11,8,11")

	k.send(keyedRecord(1, `{"sid":2}`, postgresChange(4, "d", `{"sid":2,"id":0,"n":0}`, "null")),
		&kgo.Record{Partition: 1, Key: []byte(`{"sid":2}`)})
	k.catchUpAndVerify(job, "11,8,11")

	k.send(keyedRecord(0, "", postgresChange(5, "t", "null", "null")),
		keyedRecord(1, `{"sid":3}`, postgresChange(6, "c", "null", `{"sid":3,"id":8,"n":1}`)))
	k.catchUpAndVerify(job, "1,8,1")
}

// Each stream inserts two rows, repeats the second, changes the key of the first, and deletes it under its new key.
func TestTheOtherToolsNameTheirKeys(t *testing.T) {
	t.Parallel()
	row := func(sid, n int) string { return fmt.Sprintf(`{"sid":%d,"id":7,"n":%d}`, sid, n) }
	canal := func(operation, rows string) string {
		return `{"type":"` + operation + `","pkNames":["sid"],"mysqlType":{"sid":"int","id":"int","n":"int"},` +
			rows + `}`
	}
	ogg := func(operation, rows string) string {
		return `{"op_type":"` + operation + `","primary_keys":["sid"],` + rows + `}`
	}
	for format, messages := range map[string][]string{
		"canal-json": {
			canal("INSERT", `"data":[`+row(1, 10)+","+row(2, 5)+`]`), canal("INSERT", `"data":[`+row(2, 5)+`]`),
			canal("UPDATE", `"data":[`+row(3, 10)+`],"old":[{"sid":1}]`), canal("DELETE", `"data":[{"sid":3}]`),
		},
		"maxwell-json": {
			`{"type":"insert","data":` + row(1, 10) + `}{"type":"insert","data":` + row(2, 5) + `}`,
			`{"type":"bootstrap-insert","data":` + row(2, 5) + `}`,
			`{"type":"update","data":{"sid":3},"old":{"sid":1}}`, `{"type":"delete","data":{"sid":3}}`,
		},
		"ogg-json": {
			ogg("I", `"after":`+row(1, 10)) + ogg("I", `"after":`+row(2, 5)), ogg("I", `"after":`+row(2, 5)),
			ogg("U", `"before":{"sid":1},"after":{"sid":3}`), ogg("D", `"before":{"sid":3}`),
		},
	} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			k := onOwnBroker(t)
			job := k.totalsJob(format, "id INT, n INT")
			for _, message := range messages[:3] {
				k.send(keyedRecord(0, `{"database":"d","table":"t","pk.sid":0}`, message))
			}
			k.catchUpAndVerify(job, "7,15")
			k.send(keyedRecord(0, `{"database":"d","table":"t","pk.sid":3}`, messages[3]))
			k.catchUpAndVerify(job, "7,5")
		})
	}
}

// The WHERE makes the table keep a copy of the source's rows.
func TestAKeyChangeCarriesAnUnchangedValueToAnotherPartition(t *testing.T) {
	t.Parallel()
	for _, filter := range []string{"", " WHERE body <> ''"} {
		k := onOwnBroker(t)
		job := k.write("job.sql", "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, body STRING);"+
			k.source("id INT, body STRING", earliest+", 'format' = 'debezium-json'")+
			"INSERT INTO t SELECT * FROM events"+filter)
		removal := postgresChange(2, "d", `{"id":1,"body":""}`, "null")
		arrival := postgresChange(2, "c", "null", `{"id":2,"body":`+unavailableValue+`}`)
		k.send(keyedRecord(0, `{"id":1}`, postgresChange(1, "c", "null", `{"id":1,"body":"large"}`)),
			keyedRecord(1, `{"id":2}`, arrival, `__debezium.oldkey={"id":1}`))
		k.catchUpAndVerify(job, "1,large")
		k.expectParts(k.merger("explain", job, "--key", "2"), "has what the committed events give: no row")
		k.send(keyedRecord(0, `{"id":1}`, removal, `__debezium.newkey={"id":2}`))
		k.catchUpAndVerify(job, "2,large")
		k.expectParts(k.merger("explain", job, "--key", "2"), `committed events give: {"id":2,"body":"large"}`)
	}
}

// A truncate has no record key, and comes in one partition. An older insert follows it in the other partition.
func TestATruncateRemovesTheOlderRowsOfEveryPartition(t *testing.T) {
	t.Parallel()
	for table, want := range map[string]string{
		sumTable("t"): "1,0 2,0 3,4",
		"CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT);": "3,4",
	} {
		k := onOwnBroker(t)
		job := k.write("job.sql", table+k.source("id INT, n INT", earliest+", 'format' = 'debezium-json'")+
			"INSERT INTO t SELECT * FROM events")
		k.send(keyedRecord(0, `{"id":1}`, postgresChange(1, "c", "null", `{"id":1,"n":1}`)))
		k.catchUpAndVerify(job, "1,1")
		k.send(keyedRecord(0, "", postgresChange(3, "t", "null", "null")))
		k.merger("run", job, "--until-caught-up")
		k.send(keyedRecord(1, `{"id":2}`, postgresChange(2, "c", "null", `{"id":2,"n":2}`)),
			keyedRecord(1, `{"id":3}`, postgresChange(4, "c", "null", `{"id":3,"n":4}`)))
		k.catchUpAndVerify(job, want)
		for id := range 3 {
			k.expectParts(k.merger("explain", job, "--key", strconv.Itoa(id+1)), "has what the committed events give")
		}
	}
}

func TestMongoDBsDocumentsAreMirrored(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	send := func(id, operation, members string) {
		const message = `{"op":%q,%s"source":{"connector":"mongodb","db":"shop","collection":"items"}}`
		key := fmt.Sprintf(`{"id":%q}`, `{"$oid": "`+id+`"}`)
		k.send(keyedRecord(0, key, fmt.Sprintf(message, operation, members)))
	}
	document := func(id, fields string) string {
		return fmt.Sprintf(`"after":%q,`, `{"_id": {"$oid": "`+id+`"},`+fields+`}`)
	}
	job := k.write("job.sql", "CREATE TABLE t (_id STRING PRIMARY KEY NOT ENFORCED, name STRING);"+
		k.source("_id STRING, name STRING",
			earliest+", 'format' = 'debezium-json', 'merger.schema-evolution' = 'true'")+
		"INSERT INTO t SELECT * FROM events")
	send("a", "r", document("a", `"name": "bolt"`))
	send("b", "c", document("b", `"name": "nut","qty": {"$numberLong": "3"},"added": {"$date": 1000}`))
	send("c", "c", document("c", `"name": "washer"`))
	send("a", "u", document("a", `"qty": 1`))
	send("b", "u", `"updateDescription":{"updatedFields":"{\"qty\": 4}","removedFields":["name"]},`)
	send("c", "d", "")
	k.catchUpAndVerify(job, "a,,1, b,,4,1970-01-01T00:00:01.000Z")
}

func TestUpsertKafkaFeedsASumUnderAnotherKey(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	source := strings.Replace(k.source("sid INT PRIMARY KEY NOT ENFORCED, id INT, n INT",
		"'key.format' = 'json', 'value.format' = 'json'"), "'kafka'", "'upsert-kafka'", 1)
	job := k.write("job.sql", sumTable("t")+source+"INSERT INTO t SELECT id, n FROM events")
	k.send(keyedRecord(0, `{"sid":1}`, `{"id":7,"n":10}`), keyedRecord(1, `{"sid":2}`, `{"id":7,"n":5}`))
	k.catchUpAndVerify(job, "7,15")
	k.send(keyedRecord(0, `{"sid":1}`, `{"id":8,"n":11}`), &kgo.Record{Partition: 1, Key: []byte(`{"sid":2}`)})
	k.catchUpAndVerify(job, "7,0 8,11")
}
