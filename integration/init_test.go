package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// initJob creates and fills topics, generates a job for them with merger init, and runs that job. It returns the job's
// text. Each topic is given as its name, followed by its records as "key=value".
func (k *kafkaLake) initJob(flags string, topics ...[]string) string {
	k.Helper()
	var names []string
	for _, topic := range topics {
		k.create(topic[0])
		for _, record := range topic[1:] {
			key, message, _ := strings.Cut(record, "=")
			k.send(&kgo.Record{Topic: topic[0], Key: []byte(key), Value: []byte(message)})
		}
		names = append(names, topic[0])
	}
	return k.runInit(strings.Join(names, ","), words(flags)...)
}

// runInit generates the file job.sql for some topics, checks it and runs it. It returns the job's text.
func (k *kafkaLake) runInit(topics string, flags ...string) string {
	k.Helper()
	job := k.merger(append([]string{"init", "--brokers", k.brokers, "--topics", topics}, flags...)...)
	k.expectParts(k.merger("check", k.write("job.sql", job)), "The job is valid")
	k.merger("run", "job.sql", "--until-caught-up")
	return job
}

func testInit(k *kafkaLake) {
	job := k.initJob("", []string{
		"init.orders",
		`={"id":1,"user_id":5,"status":"paid","created_at":1,"updated_at":"2026-01-31T08:00:02Z","tags":["a"],` +
			`"to":{"city":"杭州","select":1},"note":null,"odd":1}`,
		`={"id":1,"user_id":5,"status":"new","created_at":1,"updated_at":"2026-01-31T08:00:01.123456Z","odd":"x"}`,
		`=not JSON`,
	}, []string{
		"init.items",
		`={"id":7,"order_id":1,"n":1,"version":2}`,
		`={"id":7,"order_id":1,"n":5,"version":1}`,
		`={"id":8,"order_id":1,"n":2,"version":3}`,
	}, []string{
		"init.payments",
		`={"exchange_id":3,"updated_by":4,"order_id":1,"amount":12.5,"status":"ok","rate":0.123456,` +
			`"it's a, b":true,"day":"2026-01-31"}`,
	})
	k.expectParts(job,
		"`order_id` BIGINT, -- GUESS: the key, since it names a row of another topic",
		"GUESS: payments.order_id is orders.id",
		"`amount` DECIMAL(18, 2), -- GUESS",
		"`updated_at` TIMESTAMP_LTZ(6), -- GUESS: it orders the events",
		"`note` STRING, -- GUESS: the sample has no value",
		"`rate` DOUBLE",
		"`day` DATE",
		"METADATA FROM 'timestamp' VIRTUAL -- GUESS",
		"GUESS: 1 of them cannot be read",
		"ROW<`city` STRING, `select` BIGINT>",
		"`tags` ARRAY<STRING>")
	k.expect("SELECT id, orders_status, payments_status, amount, `to`.city, it_s_a_b, odd FROM orders_wide",
		"1,paid,ok,12.50,杭州,true,1")
	k.expect("SELECT COUNT(*) FROM orders_wide_dead_letters", "1")
	k.expect("SELECT CARDINALITY(items), items[1].n + items[2].n FROM orders_wide", "2,3")

	change := func(op string, lsn int, row string) string {
		return fmt.Sprintf(`{"code":"c"}={"op":%q,"before":null,"after":%s,`+
			`"source":{"connector":"postgresql","lsn":%d}}`, op, row, lsn)
	}
	job = k.initJob("", []string{
		"init.db.stock",
		change("u", 20, `{"code":"c","qty":2}`),
		change("c", 10, `{"code":"c","qty":1}`),
	}, []string{
		"init.db.items",
		`{"schema":{},"payload":{"sku":"c"}}={"schema":{"type":"struct",` +
			`"fields":[{"field":"after","type":"struct","fields":[{"field":"sku","type":"string"},` +
			`{"field":"made","type":"int32","name":"io.debezium.time.Date"}]}]},` +
			`"payload":{"op":"c","after":{"sku":"c","made":1}}}`,
	}, []string{
		"init.db.names",
		`c={"database":"d","table":"names","type":"insert","data":{"name":"cup","version":3,"ref":"c"}}`,
	})
	k.expectParts(job, "'value.source.position'", "'debezium-json.schema-include' = 'true'", "'maxwell-json'",
		"PRIMARY KEY (`ref`)", "stock has a table of its own")
	k.expect("SELECT code, qty FROM stock", "c,2")
	k.expect("SELECT sku, made FROM items", "c,1970-01-02")
	k.expect("SELECT ref, name FROM names", "c,cup")

	k.env = append(k.env, "KAFKA_SOME_PASSWORD=unused")
	job = k.initJob("--key n,text -D properties.client.id=me -D properties.some.password="+password,
		[]string{"init.ab", `={"n":1,"v":2}`}, []string{"init.cd", `={"text":"1","v":3}`})
	k.expect("SELECT n, ab_v, cd_v FROM ab_wide", "1,2,3")
	k.expectParts(job, "'properties.client.id' = 'me'", "'${KAFKA_SOME_PASSWORD}'")
	ask := func(topic string) []string { return []string{"init", "--brokers", k.brokers, "--topics", topic} }
	k.fails(1, ask("init.ab"), "cannot tell which field is the key", "--key", "It has n, v")
	k.fails(1, ask("init.order"), "did you mean init.orders")
	k.fails(1, ask(k.topic), "no record to learn from")
	k.produce(time.Now(), "1,a")
	k.fails(1, ask(k.topic), "neither JSON objects nor Avro")
	k.fails(1, ask("nothing.*"), "no topic matches")
	k.fails(2, ask("a,a"), "each topic once")
	k.fails(2, append(ask("a,b,c"), "--key", "id,id"), "one name for each of the 3")
}

// Each topic has two rows, an update of the first, and a delete of the second.
func TestInitFollowsEachChangeFormat(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	canal := func(operation, table, row string) string {
		return fmt.Sprintf(`={"type":%q,"database":"d","table":%q,"pkNames":["id"],"data":[%s],"old":[{}],`+
			`"mysqlType":{"id":"int","cart_id":"int","n":"decimal(4,1)"}}`, operation, table, row)
	}
	k.initJob("", []string{
		"canal",
		canal("INSERT", "carts", `{"id":"1","cart_id":null,"n":"1.5"},{"id":"2","cart_id":null,"n":"2.0"}`),
		canal("INSERT", "users", `{"id":"1","cart_id":null,"n":"9.0"}`),
		canal("UPDATE", "carts", `{"id":"1","cart_id":null,"n":"3.5"}`),
		canal("DELETE", "carts", `{"id":"2","cart_id":null,"n":"2.0"}`),
	}, []string{
		"maxwell",
		`{"database":"d","table":"stock","pk.shop":1,"pk.sku":"a"}=` +
			`{"database":"d","table":"stock","type":"insert","data":{"shop":1,"sku":"a","n":1}}`,
		`{"database":"d","table":"stock","pk.shop":2,"pk.sku":"a"}=` +
			`{"database":"d","table":"stock","type":"insert","data":{"shop":2,"sku":"a","n":2}}`,
		`{"database":"d","table":"stock","pk.shop":1,"pk.sku":"a"}=` +
			`{"database":"d","table":"stock","type":"update","data":{"shop":1,"sku":"a","n":3},"old":{"n":1}}`,
		`{"database":"d","table":"stock","pk.shop":2,"pk.sku":"a"}=` +
			`{"database":"d","table":"stock","type":"delete","data":{"shop":2,"sku":"a","n":2}}`,
	}, []string{
		"ogg",
		`={"table":"S.PARTS","op_type":"I","primary_keys":["NR"],"after":{"NR":1,"NAME":"bolt","N":1}}`,
		`={"table":"S.PARTS","op_type":"I","primary_keys":["NR"],"after":{"NR":2,"NAME":"nut","N":2}}`,
		`={"table":"S.PARTS","op_type":"U","primary_keys":["NR"],"before":{"NR":1},"after":{"NR":1,"N":3}}`,
		`={"table":"S.PARTS","op_type":"D","primary_keys":["NR"],"before":{"NR":2}}`,
	}, []string{
		"mongo.d.notes",
		mongoChange("a", "c", `"{\"_id\": {\"$oid\": \"a\"}, \"n\": {\"$numberLong\": \"1\"}}"`),
		mongoChange("b", "c", `"{\"_id\": {\"$oid\": \"b\"}, \"n\": 2}"`),
		mongoChange("a", "u", `"{\"_id\": {\"$oid\": \"a\"}, \"n\": 3, \"to\": {\"x\": 1}}"`),
		mongoChange("b", "d", "null"),
	})
	k.expect("SELECT id, n FROM carts", "1,3.5")
	k.expect("SELECT id, n FROM users", "1,9.0")
	k.expect("SELECT shop, sku, n FROM stock", "1,a,3")
	k.expect("SELECT NR, NAME, N FROM parts", "1,bolt,3")
	k.expect("SELECT id, n, JSON_VALUE(`to`, '$.x') FROM notes", "a,3,1")
}

// mongoChange returns a record of Debezium's MongoDB connector, as "key=value".
func mongoChange(id, op, after string) string {
	return fmt.Sprintf(`{"id":"{\"$oid\": \"%s\"}"}={"op":%q,"before":null,"after":%s,`+
		`"source":{"connector":"mongodb","collection":"notes","ts_ms":1000,"ord":1}}`, id, op, after)
}

func TestInitCollectsChildrenWithoutTheirParent(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.initJob("--key cart", []string{
		"lines",
		`{"cart":1,"nr":1}={"op":"c","after":{"cart":1,"nr":1}}`,
		`{"cart":1,"nr":2}={"op":"c","after":{"cart":1,"nr":2}}`,
		`{"cart":2,"nr":1}={"op":"c","after":{"cart":2,"nr":1}}`,
		`{"cart":2,"nr":1}={"op":"d","before":{"cart":2,"nr":1}}`,
	})
	k.expect("SELECT cart, lines_count, CARDINALITY(lines) FROM lines_wide", "1,2,2")
}
