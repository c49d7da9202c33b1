package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"math"
	"math/big"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// avroLake is a Kafka lake with a fake schema registry, which needs TLS and a login.
type avroLake struct {
	*kafkaLake
	registry *srfake.Registry
	server   *httptest.Server
}

func withRegistry(k *kafkaLake) *avroLake {
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte("reader:"+password))
	a := &avroLake{
		kafkaLake: k,
		registry:  srfake.New(srfake.WithAuth(authorization)),
	}
	k.Cleanup(a.registry.Close)
	a.server = httptest.NewUnstartedServer(a.registry.Handler())
	a.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	a.server.StartTLS()
	k.Cleanup(a.server.Close)
	k.write("registry.pem", pemOf("CERTIFICATE", a.server.Certificate().Raw))
	return a
}

// options returns the options of a source that reads an Avro format, and logs in to the registry with the given
// password.
func (a *avroLake) options(format, secret string) string {
	const options = `'format' = '%s', '%[1]s.url' = '%s', '%[1]s.ssl.truststore.location' = 'registry.pem',
		'%[1]s.basic-auth.credentials-source' = 'USER_INFO', '%[1]s.basic-auth.user-info' = 'reader:%[3]s'`
	return earliest + ", " + fmt.Sprintf(options, format, a.server.URL, secret)
}

// sendAvro registers a schema, and sends records in Confluent's wire format.
func (a *avroLake) sendAvro(schema string, records ...map[string]any) {
	id, _, err := a.registry.RegisterSchema(fmt.Sprint("subject-", len(schema)), sr.Schema{Schema: schema})
	a.must(err)
	for _, record := range records {
		message, err := avro.MustParse(schema).AppendEncode([]byte{0, 0, 0, 0, byte(id)}, record)
		a.must(err)
		a.send(&kgo.Record{Value: message})
	}
}

// initAvro generates a job for the topic with merger init, runs the job, and returns its text.
func (a *avroLake) initAvro() string {
	job := a.merger("init", "--brokers", a.brokers, "--topics", a.topic, "--registry", a.server.URL,
		"-D", "avro-confluent.ssl.truststore.location=registry.pem",
		"-D", "avro-confluent.basic-auth.credentials-source=USER_INFO",
		"-D", "avro-confluent.basic-auth.user-info=reader:"+password)
	a.env = append(a.env, "AVRO_CONFLUENT_BASIC_AUTH_USER_INFO=reader:"+password,
		"DEBEZIUM_AVRO_CONFLUENT_BASIC_AUTH_USER_INFO=reader:"+password)
	a.merger("run", "--until-caught-up", a.write("first.sql", job))
	a.noSecretIn(a.dir + "/first.sql")
	return job
}

func testAvro(k *kafkaLake) {
	a := withRegistry(k)
	const schema = `{"type":"record","name":"r","fields":[{"name":"id","type":"int"},
		{"name":"price","default":null,
			"type":["null",{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}]},
		{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"seen","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"kind","type":{"type":"enum","name":"e","symbols":["A","B"]}},{"name":"f","type":"float"},
		{"name":"days","type":{"type":"map","values":{"type":"array","items":{"type":"int","logicalType":"date"}}}}%s]}`
	day := time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC)
	record := func(id int) map[string]any {
		return map[string]any{
			"id":    id,
			"price": big.NewRat(-1234, 100),
			"day":   day,
			"seen":  day.Add(time.Microsecond),
			"kind":  "B",
			"f":     float32(0.1),
			"days":  map[string]any{"x": []any{day}},
		}
	}
	a.sendAvro(fmt.Sprintf(schema, ""), record(1))
	k.send(
		&kgo.Record{Value: []byte(`{"id":2}`)},        // not Avro
		&kgo.Record{Value: []byte{0, 0, 0, 0, 99, 1}}, // an unknown schema
		&kgo.Record{Value: []byte{0, 0, 0, 0, 1, 2}},  // cut short
		&kgo.Record{}, // a tombstone, which is no error
	)
	grown := record(3)
	grown["ratio"] = math.NaN()
	a.sendAvro(fmt.Sprintf(schema, `,{"name":"ratio","type":"double"}`), grown)
	job := func(options string) []string {
		const columns = "id INT PRIMARY KEY NOT ENFORCED, price DECIMAL(10, 2), `day` DATE, seen TIMESTAMP(6), " +
			"kind STRING, f FLOAT, days MAP<STRING, ARRAY<DATE>>"
		return []string{"run", "--until-caught-up", k.write("t.sql", "CREATE TABLE t ("+columns+");"+
			k.source(columns, options+", 'merger.schema-evolution' = 'true', "+deadLetter)+
			"INSERT INTO t SELECT * FROM events")}
	}
	// An error of the registry stops the job. It does not make the record a dead letter.
	k.fails(1, job(a.options("avro-confluent", password+"-wrong")), "offset 0", "the registry at",
		"basic-auth.user-info")
	k.fails(1, job(strings.Replace(a.options("avro-confluent", password), "truststore.location", "truststore.type", 1)),
		"certificate")
	k.expect(deadLettersQuery, "")
	k.merger(job(a.options("avro-confluent", password))...)
	const row = `"price":"-12.34","day":"1969-12-31","seen":"1969-12-31T00:00:00.000001","kind":"B","f":0.1,` +
		`"days":{"x":["1969-12-31"]}`
	sameRows(k.T, "the table", k.sql("SELECT * FROM t"),
		[]string{`{"id":1,` + row + `,"ratio":null}`, `{"id":3,` + row + `,"ratio":"NaN"}`})
	k.expect(deadLettersQuery, "1,decode 2,decode 3,decode")
	k.noSecretIn(k.warehouse)
	k.fails(1, []string{"init", "--brokers", k.brokers, "--topics", k.topic}, "--registry")
	k.expectParts(a.initAvro(), "`price` DECIMAL(10, 2)", "`ratio` DOUBLE", "`days` MAP<STRING, ARRAY<DATE>>",
		"3 of them cannot be read")
}

func testDebeziumAvro(k *kafkaLake) {
	a := withRegistry(k)
	const schema = `{"type":"record","name":"Envelope","namespace":"shop.items","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[
			{"name":"id","type":"int"},
			{"name":"body","type":["null","string"]},
			{"name":"n","type":{"type":"bytes","scale":2,"precision":10,
				"connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"}},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}}]}],"default":null},
		{"name":"after","type":["null","Value"],"default":null},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":["null","long"]}]}},
		{"name":"op","type":"string"}]}`
	row := func(id int, body string, n int64) any {
		return map[string]any{"id": id, "body": body, "n": big.NewRat(n, 1), "at": int64(1500)}
	}
	change := func(op string, before, after any, lsn int64) map[string]any {
		return map[string]any{"op": op, "before": before, "after": after, "source": map[string]any{"lsn": lsn}}
	}
	a.sendAvro(schema, change("c", nil, row(1, "large", 10), 1), change("c", nil, row(2, "", 5), 2),
		change("u", row(1, strings.Trim(unavailableValue, `"`), 10), row(1, strings.Trim(unavailableValue, `"`), 7), 3),
		change("d", row(2, "", 5), nil, 4))
	// The last record has its schema's id in a header, and not in front of its value.
	last, err := avro.MustParse(schema).Encode(change("c", nil, row(3, "headed", 1), 5))
	k.must(err)
	k.send(&kgo.Record{
		Value:   last,
		Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: []byte{0, 0, 0, 0, 1}}},
	})
	const table = `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, body STRING, n DECIMAL(10, 2), at TIMESTAMP(6),
			pos BIGINT) WITH ('merge-engine' = 'partial-update', 'fields.pos.sequence-group' = 'body,n,at',
			'fields.n.aggregate-function' = 'sum', 'merger.row-owner' = 'pos');`
	const columns = "id INT, body STRING, n DECIMAL(10, 2), at TIMESTAMP(6), " +
		"pos BIGINT METADATA FROM 'value.source.position'"
	source := k.source(columns, a.options("debezium-avro-confluent", password))
	k.merger("run", "--until-caught-up", k.write("t.sql", table+source+"INSERT INTO t SELECT * FROM events"))
	k.expect("SELECT * FROM t ORDER BY id",
		"1,large,7.00,1970-01-01T00:00:00.001500,3 3,headed,1.00,1970-01-01T00:00:00.001500,5")
	k.expectParts(a.initAvro(), "'debezium-avro-confluent'", "'value.source.position'")
	k.expect("SELECT id, body, n FROM debezium_avro ORDER BY id", "1,large,7.00 3,headed,1.00")
}
