package integration

import (
	"fmt"
	"strings"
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
