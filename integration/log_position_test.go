package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// shipment returns Debezium's message for a shipment of an order, from PostgreSQL. The change has an LSN, follows the
// commit at lastCommit (0 for none), and was committed at a second.
func shipment(operation string, id, order int, status string, lastCommit, lsn, second int) string {
	sequence := strings.Replace(fmt.Sprintf(`[\"%d\",\"%d\"]`, lastCommit, lsn), `\"0\"`, "null", 1)
	return fmt.Sprintf(`{"op":%q,"after":{"id":%d,"order_id":%d,"status":%q},`+
		`"source":{"connector":"postgresql","lsn":%d,"sequence":"%s","ts_ms":%d000}}`,
		operation, id, order, status, lsn, sequence, second)
}

const (
	shipmentColumns = "id INT PRIMARY KEY NOT ENFORCED, order_id INT, status STRING, " +
		"pos BIGINT METADATA FROM 'value.source.position' VIRTUAL"
	// latestShipment keeps each order's status from the shipment that has changed last.
	latestShipment = `CREATE TABLE t (order_id INT PRIMARY KEY NOT ENFORCED, status STRING, pos BIGINT)
		WITH ('merge-engine' = 'partial-update', 'fields.pos.sequence-group' = 'status');`
	shipmentMirror = `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, status STRING, pos BIGINT)
		WITH ('sequence.field' = 'pos');`
	debeziumFromEarliest = earliest + ", 'format' = 'debezium-json'"
)

func (k *kafkaLake) sendTo(partition int32, messages ...string) {
	for _, message := range messages {
		k.send(&kgo.Record{Partition: partition, Value: []byte(message)})
	}
}

// Partition 0 never sees its positions drop. Its change after the failover must still be the order's latest, whether
// the job reads it together with the old server's last change or after a restart.
func TestFailoverCountsInEveryPartition(t *testing.T) {
	t.Parallel()
	for _, restarts := range []bool{false, true} {
		k := onOwnBroker(t)
		job := k.write("t.sql", latestShipment+k.source(shipmentColumns, debeziumFromEarliest)+
			"INSERT INTO t SELECT order_id, status, pos FROM events")
		k.sendTo(0, shipment("c", 1, 7, "label", 40, 50, 1))
		// The old server's last changes are beyond what the job previews at the start of a backlog.
		var records []*kgo.Record
		for i := range 1200 {
			message := shipment("c", 2, 7, "sent", 50+i/10, 51+i/10, 2)
			records = append(records, &kgo.Record{Partition: 1, Value: []byte(message)})
		}
		k.send(records...)
		k.sendTo(1, shipment("u", 2, 7, "returned", 4000, 5000, 10))
		if restarts {
			k.merger("run", "--until-caught-up", job)
		}
		k.sendTo(0, shipment("u", 1, 7, "delivered", 290, 300, 40))
		k.merger("run", "--until-caught-up", job)
		k.expect("SELECT status FROM t", "delivered")

		k.sendTo(1, shipment("u", 2, 7, "lost", 310, 320, 41))
		k.merger("run", "--until-caught-up", job)
		k.expect("SELECT status, pos FROM t", fmt.Sprint("lost,", 1<<62+1<<53+320))
		k.merger("verify", job)
	}
}

// After a reset the job sees nothing of the old server's log, and must still rank above the rows that it has stored.
func TestFailoverOutlastsResetsAndAConstant(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	job := k.write("t.sql", shipmentMirror+k.source(shipmentColumns, debeziumFromEarliest)+
		"INSERT INTO t SELECT id, status, pos + 1125899906842624 FROM events")
	k.sendTo(0, shipment("c", 1, 7, "a", 4000, 5000, 1), shipment("u", 1, 7, "b", 100, 120, 30))
	k.merger("run", "--until-caught-up", job)
	k.expect("SELECT status FROM t", "b")
	for i, target := range []string{"latest", "partition:0,offset:1", "earliest"} {
		k.merger("offsets", job, "--reset", target)
		k.sendTo(0, shipment("u", 1, 7, fmt.Sprint(i), 130+i, 130+i, 31+i))
		k.merger("run", "--until-caught-up", job)
		k.expect("SELECT status, pos FROM t", fmt.Sprint(i, ",", 1<<62+1<<53+1<<50+130+i))
	}
}

func TestPositionsContinueInTheNextFile(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("t.sql", shipmentMirror+"CREATE TABLE events ("+shipmentColumns+") "+
		"WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'debezium-json');"+
		"INSERT INTO t SELECT id, status, pos FROM events")
	for i, message := range []string{
		shipment("r", 1, 7, "read", 0, 872, 1),
		shipment("u", 1, 7, "open", 0, 624, 2),
		shipment("u", 1, 7, "later", 880, 900, 3),
		shipment("u", 1, 7, "failed-over", 10, 20, 4),
	} {
		l.write(fmt.Sprintf("in/%d.jsonl", i), message+"\n")
		l.merger("run", job)
		l.expect("SELECT status FROM t", words("read open later failed-over")[i])
		l.merger("verify", job)
	}
}

// A dead letter is decoded alone, without the records before it.
func TestReplayedChangeKeepsItsPosition(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl",
		shipment("c", 1, 7, "1", 4000, 5000, 1),
		shipment("r", 1, 7, "2", 0, 872, 30),
		shipment("u", 1, 7, "x3", 0, 624, 31))
	job := l.write("t.sql", shipmentMirror+sourceInFormat("debezium-json", "events", shipmentColumns, deadLetter)+
		"INSERT INTO t SELECT id, CAST(CAST(status AS INT) AS STRING), pos FROM events")
	l.merger("run", job)
	l.expect("SELECT status FROM t", "2")
	l.merger("replay", l.replaceInFile(job, "CAST(status AS INT)", "CAST(REPLACE(status, 'x', '') AS INT)"))
	l.expect("SELECT status, pos FROM t", fmt.Sprint("3,", 1<<62+1<<53+873))
}
