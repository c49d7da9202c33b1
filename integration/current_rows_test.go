package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// paymentRecord returns the record that Debezium sends for PostgreSQL's default replica identity. A change is written
// as its partition, its operation, its log position, and the row's id, order, amount and note. The note ~ is an
// unchanged large value. A last word such as old=1 or new=2 makes the record one half of a change of the key.
//
// The operation D is a delete with its whole old row. An operation may be followed by its schema, as in c@east. Changes
// whose positions differ only in the last digit are one transaction.
func paymentRecord(change string) *kgo.Record {
	var partition int32
	var position int
	var operation, id, order, amount, note, otherKey string
	_, _ = fmt.Sscan(change, &partition, &operation, &position, &id, &order, &amount, &note, &otherKey)
	operation, schema, _ := strings.Cut(operation, "@")
	note = strings.Replace(note, "~", "__debezium_unavailable_value", 1)
	row := fmt.Sprintf(`{"id":%s,"order_id":%s,"amount":%s,"note":%q}`, id, order, amount, note)
	rows := `"before":null,"after":` + row
	record := &kgo.Record{Partition: partition, Key: fmt.Appendf(nil, `{"id":%s}`, id)}
	switch operation {
	case "d":
		rows = fmt.Sprintf(`"before":{"id":%s,"order_id":0,"amount":0,"note":""},"after":null`, id)
		otherKey = order
	case "D":
		rows = `"before":` + row + `,"after":null`
		operation = "d"
	case "t":
		rows = `"before":null,"after":null`
		record.Key = nil
	}
	if half, otherID, isKeyChange := strings.Cut(otherKey, "="); isKeyChange {
		header := kgo.RecordHeader{Key: "__debezium." + half + "key", Value: []byte(`{"id":` + otherID + `}`)}
		record.Headers = append(record.Headers, header)
	}
	record.Value = fmt.Appendf(nil, `{%s,"op":%q,"source":{"connector":"postgresql","schema":%q,"table":"payments",`+
		`"lsn":%d,"txId":%d,"ts_ms":1767225600000}}`, rows, operation, schema, position, position/10)
	return record
}

const (
	paymentColumns = "id INT PRIMARY KEY NOT ENFORCED, order_id INT, amount INT, note STRING, " +
		"lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL"
	totalsTable = "(id INT PRIMARY KEY NOT ENFORCED, paid INT, largest INT, note STRING, lsn BIGINT) WITH (" +
		"'merge-engine' = 'partial-update', 'fields.lsn.sequence-group' = 'paid,largest,note', " +
		"'fields.paid.aggregate-function' = 'sum', 'fields.largest.aggregate-function' = 'max')"
	totalsQuery = "SELECT order_id, amount, amount, note, lsn FROM events"
	totalsRows  = "SELECT id, paid, largest, note FROM t ORDER BY id"
	notesTable  = "(id INT PRIMARY KEY NOT ENFORCED, amount INT, note STRING)"
)

// paymentsJob is a job that reads changes to payments into the table t. Empty fields stand for the totals by order.
type paymentsJob struct {
	table, columns, options, query, rows string
	recordAge                            time.Duration
}

func (j paymentsJob) write(k *kafkaLake) string {
	return k.write("job.sql", "SET 'execution.checkpointing.interval' = '50 ms';\n"+
		"CREATE TABLE IF NOT EXISTS t "+cmp.Or(j.table, totalsTable)+";\n"+
		k.source(cmp.Or(j.columns, paymentColumns), "'format' = 'debezium-json', "+earliest+j.options)+
		"INSERT INTO t "+cmp.Or(j.query, totalsQuery))
}

// play follows a script. A line is a change for paymentRecord, or one of these steps:
//
//	= ROWS       catch up with no local state, and expect the rows
//	log PHRASE   catch up, and expect a phrase in the log
//	! PHRASE     catch up, and expect an error
//	query TEXT   change the job's query
//	source TEXT  change the source's columns
//	options TEXT change the source's further options
//	sql TEXT     run a statement
//	reread       move the table to the start of the topic
func (j paymentsJob) play(k *kafkaLake, script string) {
	k.Helper()
	for line := range strings.SplitSeq(strings.TrimSpace(script), "\n") {
		step, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		run := []string{"run", j.write(k), "--until-caught-up"}
		switch step {
		case "=":
			k.must(os.RemoveAll(k.state))
			k.merger(run...)
			k.expect(cmp.Or(j.rows, totalsRows), text)
		case "!":
			k.fails(0, run, text)
		case "log":
			job := k.launch(run...)
			k.must(job.wait())
			k.expectParts(job.log(), text)
		case "query":
			j.query = text
		case "source":
			j.columns = text
		case "options":
			j.options = text
		case "sql":
			k.sql(text)
		case "reread":
			k.merger(words("offsets job.sql --source events --reset earliest")...)
		default:
			record := paymentRecord(line)
			record.Timestamp = time.Now().Add(-j.recordAge)
			k.send(record)
		}
	}
}

var currentRowsScripts = []struct {
	name string
	job  paymentsJob
	text string
}{
	{"a repeat after a delete", paymentsJob{}, `
		0 c 10 1 7 10 a
		0 c 20 2 7 5 b
		0 u 30 1 7 12 ~
		0 d 40 1
		= 7,5,5,b
		0 u 30 1 7 12 ~
		0 d 40 1
		0 d 50 9
		= 7,5,5,b`},
	{"a second snapshot keeps the latest child", paymentsJob{}, `
		0 c 10 2 7 5 b
		1 c 20 1 7 10 a
		= 7,15,10,a
		1 r 30 1 7 10 a
		0 r 40 2 7 5 b
		= 7,15,10,a
		query SELECT order_id, amount * 2, amount, note, lsn FROM events
		1 r 50 1 7 10 a
		0 r 60 2 7 5 b
		= 7,30,10,a`},
	{"a key that only the record has", paymentsJob{columns: strings.Replace(paymentColumns,
		"id INT PRIMARY KEY NOT ENFORCED, ", "", 1)}, `
		0 c 10 1 7 10 a
		1 c 20 2 7 5 b
		0 u 30 1 8 10 ~
		= 7,5,5,b 8,10,10,a
		source ` + paymentColumns + `
		1 d 40 2
		= 7,0,, 8,10,10,a`},
	{"the log position decides across partitions", paymentsJob{}, `
		1 u 30 1 7 12 new
		1 d 40 2
		= 7,12,12,new
		0 c 10 1 7 10 old
		0 c 20 2 7 5 old
		= 7,12,12,new`},
	{"a changed query takes back what the old one gave", paymentsJob{}, `
		0 c 10 1 7 10 a
		0 c 20 2 7 1 b
		query SELECT order_id, amount, amount, note, lsn FROM events WHERE amount > 5
		= 7,10,10,a
		query SELECT order_id + 1, amount * 2, amount, note, lsn FROM events
		0 u 30 1 7 11 ~
		0 d 40 2
		= 7,0,, 8,22,11,a`},
	{"reading the topic again counts nothing twice", paymentsJob{}, `
		0 c 10 1 7 10 a
		0 u 20 1 7 12 ~
		1 c 30 2 7 5 b
		= 7,17,12,b
		reread
		= 7,17,12,b`},
	{"TRUNCATE TABLE empties the copy", paymentsJob{}, `
		0 c 10 1 7 10 a
		0 c 20 2 7 5 b
		= 7,15,10,b
		sql TRUNCATE TABLE t
		0 r 30 1 7 10 a
		0 d 40 2
		= 7,10,10,a`},
	{"a deleted row starts anew", paymentsJob{}, `
		0 c 10 1 7 10 a
		= 7,10,10,a
		sql DELETE FROM t WHERE id = 7
		0 c 20 2 7 5 b
		0 d 30 1
		= 7,5,5,b`},
	{"a rollback restores the copy", paymentsJob{}, `
		0 c 10 1 7 10 a
		= 7,10,10,a
		sql CALL sys.create_tag('default.t', 'first')
		0 u 20 1 8 12 b
		= 7,0,, 8,12,12,b
		sql CALL sys.rollback_to(` + "`table` => 'default.t', tag => 'first')" + `
		sql ALTER TABLE t SET ('bucket' = '3')
		= 7,0,, 8,12,12,b`},
	{"a truncate in one partition", paymentsJob{}, `
		0 c 10 1 7 10 a
		1 c 50 3 7 1 c
		= 7,11,10,c
		0 t 30
		0 c 40 1 7 2 again
		= 7,3,2,c
		1 c 20 2 7 100 late
		1 u 25 2 7 101 ~
		= 7,3,2,c`},
	{"the delete of a key change comes first", paymentsJob{}, `
		0 c 10 1 7 10 long
		0 d 20 1 new=2
		0 c 30 1 8 1 other
		= 7,0,, 8,1,1,other
		1 c 20 2 7 10 ~ old=1
		= 7,10,10,long 8,1,1,other
		0 d 20 1 new=2
		0 c 30 1 8 1 other
		1 c 20 2 7 10 ~ old=1
		= 7,10,10,long 8,1,1,other`},
	{"the inserts of two key changes come first", paymentsJob{}, `
		1 c 20 2 7 10 ~ old=1
		1 d 30 2 new=3
		1 c 30 3 7 10 ~ old=2
		1 u 40 3 7 11 ~
		=
		0 c 10 1 7 10 long
		= 7,10,10,long
		0 d 20 1 new=2
		= 7,11,11,long`},
	{"a snapshot meets a row that waits for its value", paymentsJob{}, `
		0 c 10 1 7 10 long
		0 c 30 3 7 1 latest
		= 7,11,10,latest
		0 d 20 1 new=2
		1 c 20 2 7 10 ~ old=1
		1 r 40 2 7 10 long
		= 7,11,10,latest`},
	{"an unchanged value that was never sent", paymentsJob{}, `
		0 u 10 1 7 10 ~
		! offset 0: table default.t: the change leaves the value of note unchanged`},
	{"such a change as a dead letter", paymentsJob{
		options: ", " + deadLetter,
		rows:    "SELECT `offset`, stage, CAST(`key` AS STRING) = '{\"id\":1}' FROM t_dead_letters",
	}, `
		0 c 10 2 7 10 a
		0 u 20 1 7 10 ~
		= 1,query,true`},
	{"another key is refused", paymentsJob{}, `
		0 c 10 1 7 10 a
		= 7,10,10,a
		source id INT, order_id INT, amount INT, note STRING, lsn BIGINT, PRIMARY KEY (id, amount) NOT ENFORCED
		! has the key (id BIGINT), and the source now has the key (amount BIGINT, id BIGINT)`},
	{"a filter reads an unchanged value", paymentsJob{
		table: "(id INT PRIMARY KEY NOT ENFORCED, text STRING)",
		query: "SELECT id, note || CAST(amount AS STRING) FROM events WHERE note <> 'hidden'",
		rows:  "SELECT * FROM t ORDER BY id",
	}, `
		0 c 10 1 7 10 a
		0 c 20 2 7 10 hidden
		0 c 30 3 7 10 c
		= 1,a10 3,c10
		0 u 40 1 7 11 ~
		0 u 50 2 7 11 ~
		0 u 60 3 7 11 hidden
		= 1,a11
		0 d 70 1 new=4
		1 c 70 4 7 12 ~ old=1
		= 4,a12`},
	{"a row enters the filter with an unchanged value", paymentsJob{
		table: "(id INT PRIMARY KEY NOT ENFORCED, note STRING)",
		query: "SELECT id, note FROM events WHERE amount > 0",
		rows:  "SELECT * FROM t",
	}, `
		0 c 10 1 7 0 long
		=
		0 u 20 1 7 5 ~
		= 1,long`},
	{"a repeated key change, and then a delete", paymentsJob{
		table: "(id INT PRIMARY KEY NOT ENFORCED, note STRING, lsn BIGINT) WITH ('sequence.field' = 'lsn')",
		query: "SELECT id, note, lsn FROM events WHERE note <> ''",
		rows:  "SELECT id, note FROM t",
	}, `
		0 c 10 1 7 0 long
		0 d 20 1 new=2
		1 c 20 2 7 0 ~ old=1
		1 u 30 2 7 5 ~
		= 2,long
		1 c 20 2 7 0 ~ old=1
		1 u 30 2 7 5 ~
		1 d 40 2
		=`},
	{"a mirror gets a sum", paymentsJob{
		query: "SELECT id, CAST(NULL AS INT), CAST(NULL AS INT), note, lsn FROM events",
	}, `
		0 c 10 1 7 10 a
		0 c 20 2 7 5 b
		0 c 30 3 7 1 c
		= 1,,,a 2,,,b 3,,,c
		query SELECT id, amount, amount, note, lsn FROM events
		0 u 40 1 7 11 d
		0 d 50 2
		0 r 60 3 7 1 c
		0 r 70 3 7 1 c
		0 u 80 3 7 2 ~
		= 1,11,11,d 2,,, 3,2,2,c`},
	{"a mirror gets a filter", paymentsJob{
		table: notesTable,
		query: "SELECT id, amount, note FROM events",
		rows:  "SELECT * FROM t ORDER BY id",
	}, `
		0 c 10 1 7 10 a
		1 c 20 2 7 5 b
		= 1,10,a 2,5,b
		query SELECT id, amount, note FROM events WHERE note <> ''
		0 u 30 1 7 11 c
		1 d 40 2
		= 1,11,c`},
	{"a snapshot applies a changed query to a filtered mirror", paymentsJob{
		table: notesTable,
		query: "SELECT id, amount, note FROM events WHERE note <> ''",
		rows:  "SELECT * FROM t",
	}, `
		0 c 10 1 7 10 a
		= 1,10,a
		query SELECT id, amount * 2, note FROM events WHERE note <> ''
		0 r 20 1 7 10 a
		= 1,20,a`},
	{"a renamed column keeps its unchanged value", paymentsJob{
		table: notesTable,
		query: "SELECT id, amount, note FROM events WHERE note <> ''",
		rows:  "SELECT * FROM t",
	}, `
		0 c 10 1 7 10 long
		= 1,10,long
		source id INT PRIMARY KEY NOT ENFORCED, amount INT, NOTE STRING
		query SELECT id, amount, NOTE FROM events WHERE NOTE <> ''
		0 u 20 1 7 11 ~
		= 1,11,long`},
	{"a column that is declared under a new name needs its former name", paymentsJob{
		table:   notesTable,
		columns: "id INT PRIMARY KEY NOT ENFORCED, amount INT, remark STRING",
		query:   "SELECT id, amount, remark FROM events WHERE remark IS NULL OR remark <> ''",
		rows:    "SELECT * FROM t",
	}, `
		0 c 10 1 7 10 a
		= 1,10,
		source id INT PRIMARY KEY NOT ENFORCED, amount INT, note STRING
		query SELECT id, amount, note FROM events WHERE note IS NULL OR note <> ''
		0 u 20 1 7 11 ~
		! set 'merger.field.note.also-named' = 'remark'
		options , 'merger.field.note.also-named' = 'remark'
		= 1,11,`},
	{"a log of versions takes no repeat", paymentsJob{
		table: "(id INT, amount INT, note STRING) WITH ('ignore-delete' = 'true')",
		query: "SELECT id, amount, note FROM events",
		rows:  "SELECT * FROM t ORDER BY id, amount",
	}, `
		0 c 10 2 7 10 a
		0 u 20 2 7 11 ~
		0 c 30 1 7 1 b
		0 d 40 1
		= 1,1,b 2,10,a 2,11,a
		0 c 10 2 7 10 a
		0 u 20 2 7 11 ~
		0 c 30 1 7 1 b
		0 d 40 1
		0 r 50 2 7 11 a
		= 1,1,b 2,10,a 2,11,a`},
	{"first-row takes the first to arrive", paymentsJob{
		table: "(id INT PRIMARY KEY NOT ENFORCED, note STRING) WITH ('merge-engine' = 'first-row', " +
			"'ignore-delete' = 'true')",
		query: "SELECT order_id, note FROM events",
		rows:  "SELECT * FROM t",
	}, `
		0 c 10 9 7 10 first
		0 c 20 1 7 10 second
		= 7,first`},
	{"a table keyed by the log position keeps every version", paymentsJob{
		table: "(id INT, lsn BIGINT, amount INT, PRIMARY KEY (id, lsn) NOT ENFORCED)",
		query: "SELECT id, lsn, amount FROM events",
		rows:  "SELECT id, amount FROM t ORDER BY lsn",
	}, `
		0 c 10 1 7 10 a
		0 u 20 1 7 11 a
		= 1,10 1,11`},
}

func TestCurrentRows(t *testing.T) {
	t.Parallel()
	for _, script := range currentRowsScripts {
		t.Run(script.name, func(t *testing.T) {
			t.Parallel()
			script.job.play(onOwnBroker(t), script.text)
		})
	}
}

func TestPlainMirrorKeepsNoCopy(t *testing.T) {
	t.Parallel()
	for name, columns := range map[string]string{
		"declared key": paymentColumns,
		"record key":   strings.Replace(paymentColumns, " PRIMARY KEY NOT ENFORCED", "", 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := onOwnBroker(t)
			mirror := paymentsJob{
				table:   "(id BIGINT PRIMARY KEY NOT ENFORCED, note STRING, paid BOOLEAN)",
				columns: columns,
				query:   "SELECT id, UPPER(note), amount > 0 FROM events",
				rows:    "SELECT * FROM t",
			}
			mirror.play(k, "0 c 10 1 7 0 a\n0 c 20 2 7 0 b\n0 u 30 1 7 5 ~\n0 d 40 2\n= 1,A,true")
			if files := k.filesOf("state/*"); len(files) > 0 {
				t.Errorf("the mirror has the state files %v", files)
			}
			// The same check finds the files of a table that needs a copy.
			mirror.query += " WHERE note <> ''"
			mirror.play(k, "0 u 50 1 7 0 c\n0 u 60 1 7 1 ~\n= 1,C,true")
			if len(k.filesOf("state/*")) == 0 {
				t.Error("the table has no state files")
			}
		})
	}
}

func TestUpsertKafkaFeedsSums(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	source := k.source("id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT",
		"'key.format' = 'json', 'value.format' = 'json'")
	job := k.write("job.sql", sumTable("t")+strings.Replace(source, "'kafka'", "'upsert-kafka'", 1)+
		"INSERT INTO t SELECT order_id, n FROM events")
	upsert := func(id, order, n int) *kgo.Record {
		return &kgo.Record{
			Key:   fmt.Appendf(nil, `{"id":%d}`, id),
			Value: fmt.Appendf(nil, `{"id":%d,"order_id":%d,"n":%d}`, id, order, n),
		}
	}
	k.send(upsert(1, 7, 10), upsert(2, 7, 5), upsert(3, 7, 1))
	k.merger("run", job, "--until-caught-up")
	k.send(upsert(1, 8, 11), upsert(2, 7, 5), &kgo.Record{Key: []byte(`{"id":3}`)})
	k.merger("run", job, "--until-caught-up")
	k.expect("SELECT * FROM t ORDER BY id", "7,5 8,11")
}

// A table with a copy has one owner. When that instance dies, another goes on from the copy in the table.
func TestCopyInAnInstanceGroup(t *testing.T) {
	t.Parallel()
	g := newInstanceGroup(onOwnBroker(t), "")
	g.renameFile(filepath.Base(paymentsJob{}.write(g.kafkaLake)), "t.sql")
	awaitRows := func(want string) {
		g.eventually("the rows "+want, func() bool { return g.csv(totalsRows) == want })
	}
	g.send(paymentRecord("0 c 10 1 1 10 a"), paymentRecord("1 c 20 2 2 5 b"))
	g.catchUpAlone()
	owner := g.join("--group-timeout 6s")
	g.eventually("the first instance to start", func() bool { return owner.starts() > 0 })
	spare := g.join("--group-timeout 6s")
	g.send(paymentRecord("0 u 30 1 2 10 ~"))
	awaitRows("1,0,, 2,15,10,a")
	g.kill(owner)
	g.send(paymentRecord("0 u 30 1 2 10 ~"), paymentRecord("0 u 40 1 3 10 ~"))
	awaitRows("1,0,, 2,5,5,b 3,10,10,a")
	g.stop(spare)
}
