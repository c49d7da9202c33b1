package integration

import (
	"fmt"
	"strings"
	"testing"
)

// changeWithSchema returns a Debezium message with Kafka Connect's schema. The row has the key id, and further INT
// columns that are given as "name=value" words.
func changeWithSchema(operation string, lsn, id int, columns string) string {
	fields := `{"field":"id","type":"int32"}`
	row := fmt.Sprintf(`"id":%d`, id)
	for _, column := range words(columns) {
		name, number, _ := strings.Cut(column, "=")
		fields += fmt.Sprintf(`,{"field":%q,"type":"int32","optional":true}`, name)
		row += fmt.Sprintf(`,%q:%s`, name, number)
	}
	image := "after"
	if operation == "d" {
		image = "before"
	}
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":%q,"type":"struct","fields":[%s]}]},`+
		`"payload":{"op":%q,%[1]q:{%[4]s},"source":{"connector":"postgresql","lsn":%d}}}`,
		image, fields, operation, row, lsn)
}

const (
	alsoNamedGrandTotal = "'merger.field.total.also-named' = 'grand_total'"
	totalIsGone         = "'merger.field.total.gone' = 'true'"
)

// mirrorOfEvents writes a job that mirrors events.jsonl, with the key id and further columns.
func (l *lake) mirrorOfEvents(columns, sourceOptions string) string {
	columns = "id INT PRIMARY KEY NOT ENFORCED" + columns
	return l.write("job.sql", "CREATE TABLE IF NOT EXISTS t ("+columns+");"+
		sourceInFormat("debezium-json", "events", columns, sourceOptions)+"INSERT INTO t SELECT * FROM events")
}

func TestRenamedColumnStopsTheJob(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const columns = ", total INT, n INT"
	l.appendLines("events.jsonl", changeWithSchema("c", 1, 1, "total=10"), changeWithSchema("c", 2, 2, "total=20 n=1"))
	l.merger("run", l.mirrorOfEvents(columns, ""))
	l.appendLines("events.jsonl", changeWithSchema("u", 3, 1, "note=0 grand_total=10 n=2"))
	for _, options := range []string{"", deadLetter} {
		l.fails(1, []string{"run", l.mirrorOfEvents(columns, options)},
			"events.jsonl, line 3", "column total has vanished", alsoNamedGrandTotal, totalIsGone)
		l.expect("SELECT * FROM t ORDER BY id", "1,10, 2,20,1")
	}
	job := l.mirrorOfEvents(columns, alsoNamedGrandTotal)
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "1,10,2 2,20,1")
	l.merger("verify", job)
}

func TestSumsGoOnAfterARenameAndADrop(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := func(options string) string {
		return l.write("job.sql", `CREATE TABLE t (o INT PRIMARY KEY NOT ENFORCED, total INT)
				WITH ('merge-engine' = 'aggregation', 'fields.total.aggregate-function' = 'sum');`+
			sourceInFormat("debezium-json", "events", "id INT PRIMARY KEY NOT ENFORCED, o INT, total INT", options)+
			"INSERT INTO t SELECT o, total FROM events")
	}
	for id := 1; id <= 4; id++ {
		l.appendLines("events.jsonl", changeWithSchema("c", id, id, fmt.Sprint("o=9 total=", 1<<id)))
	}
	l.appendLines("events.jsonl",
		changeWithSchema("d", 5, 1, "o=null grand_total=null"), changeWithSchema("u", 6, 2, "o=9 grand_total=100"))
	l.merger("run", job(alsoNamedGrandTotal))
	l.expect("SELECT total FROM t", "124")
	l.appendLines("events.jsonl", changeWithSchema("d", 7, 2, "o=null"), changeWithSchema("u", 8, 3, "o=9"))
	l.fails(1, []string{"run", job(alsoNamedGrandTotal)}, "line 7", "column total has vanished")
	l.merger("run", job(alsoNamedGrandTotal+", "+totalIsGone))
	l.expect("SELECT total FROM t", "16")
}

func TestRenamedColumnUnderSchemaEvolution(t *testing.T) {
	t.Parallel()
	const evolves = "'merger.schema-evolution' = 'true'"
	l := newLake(t)
	l.appendLines("events.jsonl",
		changeWithSchema("c", 1, 1, "total=10"), changeWithSchema("c", 2, 2, "grand_total=20"))
	l.fails(1, []string{"run", l.mirrorOfEvents("", evolves)}, "line 2", alsoNamedGrandTotal)
	l.merger("run", l.mirrorOfEvents("", evolves+", "+alsoNamedGrandTotal))
	l.expect("SELECT * FROM t ORDER BY id", "1,10 2,20")

	// Here the database has had both columns for a while, so the new name has become a column of the table.
	l = newLake(t)
	l.appendLines("events.jsonl",
		changeWithSchema("c", 1, 1, "total=10 grand_total=10"), changeWithSchema("c", 2, 2, "grand_total=20"))
	l.fails(1, []string{"run", l.mirrorOfEvents(", total INT", evolves)}, "line 2", "column total has vanished")
	l.merger("run", l.mirrorOfEvents(", total INT", evolves+", "+alsoNamedGrandTotal))
	l.expect("SELECT * FROM t ORDER BY id", "1,10,10 2,20,")
}

func TestRenamedAvroField(t *testing.T) {
	t.Parallel()
	record := func(fields string) string {
		return `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"}` + fields + `]}`
	}
	field := func(name string) string { return `,{"name":"` + name + `","type":["null","int"],"default":null}` }
	envelope := func(row string) string {
		return `{"type":"record","name":"Envelope","fields":[{"name":"after","type":` + row + `},` +
			`{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":"long"}]}},` +
			`{"name":"op","type":"string"}]}`
	}
	for _, c := range []struct{ format, options string }{
		{"avro-confluent", ""},
		{"avro-confluent", ", 'avro-confluent.schema' = '" + record(field("total")) + "'"},
		{"debezium-avro-confluent", ""},
	} {
		k := onOwnBroker(t)
		a := withRegistry(k)
		send := func(fields string, lsn int, row map[string]any) {
			if c.format == "avro-confluent" {
				a.sendAvro(record(fields), row)
				return
			}
			origin := map[string]any{"lsn": lsn}
			a.sendAvro(envelope(record(fields)), map[string]any{"op": "c", "after": row, "source": origin})
		}
		run := func(options string) []string {
			source := k.source("id INT, total INT", a.options(c.format, password)+c.options+options)
			const table = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, total INT);"
			job := k.write("t.sql", table+source+"INSERT INTO t SELECT * FROM events")
			return []string{"run", "--until-caught-up", job}
		}
		// The first schema returns after the column has been added: from an old producer, or as a repeat.
		send("", 1, map[string]any{"id": 1})
		send(field("total"), 2, map[string]any{"id": 2, "total": 20})
		send("", 1, map[string]any{"id": 1})
		send(field("grand_total"), 3, map[string]any{"id": 2, "grand_total": 21})
		k.fails(1, run(""), "partition 0, offset 3", alsoNamedGrandTotal)
		k.expect("SELECT * FROM t ORDER BY id", "1, 2,20")
		k.merger(run(", " + alsoNamedGrandTotal)...)
		k.expect("SELECT * FROM t ORDER BY id", "1, 2,21")
	}
}
