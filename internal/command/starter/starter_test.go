package starter

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/source"
)

// topicsOf infers topics from records. A record is its value, or its key and its value with " => " between them.
func topicsOf(t *testing.T, name string, records ...string) []*topic {
	t.Helper()
	s := &sample{topic: name}
	for _, text := range records {
		record := &kgo.Record{Value: []byte(text)}
		if key, message, hasKey := strings.Cut(text, " => "); hasKey {
			record = &kgo.Record{Key: []byte(key), Value: []byte(message)}
		}
		s.records = append(s.records, source.Record{Value: record.Value, Kafka: record})
	}
	inferred, err := new(Request).inferTopics(s)
	if err != nil {
		t.Fatal(err)
	}
	return inferred
}

func topicOf(t *testing.T, name string, records ...string) *topic {
	t.Helper()
	return topicsOf(t, name, records...)[0]
}

// changesOf infers a topic of Debezium's inserts. key names the fields of the record key, with spaces between them.
func changesOf(t *testing.T, table, key string, rows ...string) *topic {
	t.Helper()
	var records []string
	for _, row := range rows {
		recordKey := jsonObject{}
		for name := range strings.FieldsSeq(key) {
			recordKey[name] = objectOf([]byte(row))[name]
		}
		encoded, err := json.Marshal(recordKey)
		if err != nil {
			t.Fatal(err)
		}
		records = append(records,
			fmt.Sprintf(`%s => {"op":"c","after":%s,"source":{"table":%q,"lsn":7}}`, encoded, row, table))
	}
	return topicOf(t, "shop.public."+table, records...)
}

func jobOf(t *testing.T, r *Request, topics ...*topic) string {
	t.Helper()
	tables, err := planTables(topics)
	if err != nil {
		t.Fatal(err)
	}
	return r.jobSQL(tables, nil)
}

func expectParts(t *testing.T, job string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(job, part) {
			t.Errorf("%s is missing from:\n%s", part, job)
		}
	}
}

func TestAFieldGetsATypeThatHoldsAllSampledValues(t *testing.T) {
	for _, c := range []struct {
		name, field string
		// values is a JSON array of the field's sampled values.
		values   string
		wantType string
		// wantGuess says whether the job file must mark the type as a guess.
		wantGuess bool
	}{
		{"integers", "a", `[1, -2, null]`, "BIGINT", false},
		{"an integer beyond BIGINT", "a", `[99999999999999999999]`, "DECIMAL(38, 0)", true},
		{"fractions", "score", `[1, 2.5]`, "DOUBLE", true},
		{"money", "price", `[1, 2.5]`, "DECIMAL(18, 2)", true},
		{"money with a long fraction", "price", `[0.123456]`, "DOUBLE", true},
		{"booleans", "a", `[true, false]`, "BOOLEAN", false},
		{"dates", "a", `["2026-01-31"]`, "DATE", false},
		{"local timestamps", "a", `["2026-01-31 08:00:00"]`, "TIMESTAMP(3)", false},
		{"timestamps in UTC", "a", `["2026-01-31T08:00:00.1234Z"]`, "TIMESTAMP_LTZ(6)", false},
		{"a date among other strings", "a", `["2026-01-31", "soon"]`, "STRING", false},
		{"arrays", "a", `[[1], []]`, "ARRAY<BIGINT>", false},
		{"objects", "a", `[{"x":1}, {"y":"b"}]`, "ROW<`x` BIGINT, `y` STRING>", true},
		{"objects that look like maps", "a", `[{"en-GB":1}]`, "STRING", true},
		{"mixed kinds", "a", `[1, "b"]`, "STRING", true},
		{"only nulls", "a", `[null]`, "STRING", true},
	} {
		var values []json.RawMessage
		if err := json.Unmarshal([]byte(c.values), &values); err != nil {
			t.Fatal(err)
		}
		s := newShape()
		for _, v := range values {
			s.observe(v, 0)
		}
		got, guess := s.typeOf(c.field)
		if formatType(got) != c.wantType || (guess != "") != c.wantGuess {
			t.Errorf("%s: got %s with the guess %q, want %s", c.name, formatType(got), guess, c.wantType)
		}
	}
}

func TestTheFormatAndTheFieldsAreRecognised(t *testing.T) {
	const connectSchema = `{"type":"struct","fields":[{"field":"after","type":"struct",` +
		`"fields":[{"field":"id","type":"int32"}]}]}`
	for _, c := range []struct{ message, wantFormat, wantType string }{
		{`{"id":1}`, "json", "BIGINT"},
		{`{"op":"c","after":{"id":1}}`, "debezium-json", "BIGINT"},
		{`{"schema":` + connectSchema + `,"payload":{"op":"c","after":{"id":1}}}`, "debezium-json", "INT"},
		{`{"op":"c","after":"{\"id\":{\"$date\":1}}","source":{"connector":"mongodb"}}`, "debezium-json",
			"TIMESTAMP_LTZ(3)"},
		{`{"type":"INSERT","database":"d","mysqlType":{"id":"int"},"data":[{"id":"1"}]}`, "canal-json", "INT"},
		{`{"op_type":"I","after":{"id":1}}`, "ogg-json", "BIGINT"},
		{`{"type":"INSERT","database":"d","data":[{"id":"1"}]}`, "canal-json", "STRING"},
		{`{"type":"insert","database":"d","data":{"id":1}}`, "maxwell-json", "BIGINT"},
	} {
		got := topicOf(t, "orders", c.message)
		hasWantedField := len(got.fields) == 1 && got.fields[0].Name == "id" &&
			formatType(got.fields[0].Type) == c.wantType
		if got.format != c.wantFormat || !hasWantedField {
			t.Errorf("%s: got %s with %v, want %s with id %s", c.message, got.format, got.fields, c.wantFormat,
				c.wantType)
		}
	}
}

func TestTheCommonestFormatWinsAndTheOtherMessagesAreCounted(t *testing.T) {
	got := topicOf(t, "orders", "not JSON", `{"id":1}`, `{"id":2}`)
	if got.format != "json" || got.undecodable != 1 {
		t.Errorf("got %s with %d undecodable messages, want json with 1", got.format, got.undecodable)
	}
}

func TestFindingTheKey(t *testing.T) {
	const canal = `{"type":"INSERT","database":"d","table":"t","pkNames":["b","a"],"data":[{"id":"1","a":"2","b":"3"}]}`
	for _, c := range []struct {
		name   string
		record string
		// want lists the key's fields, or is "" if there must be an error.
		want string
	}{
		{"an id", `{"id":9,"user_id":1}`, "id"},
		{"an id that is named after the topic", `{"user_id":1,"payment_id":9}`, "payment_id"},
		{"a reference to another topic, without an own id", `{"user_id":9,"order_id":1}`, "order_id"},
		{"a field that equals the Kafka key", `{"sku":"A1"} => {"id":9,"sku":"A1"}`, "sku"},
		{"an own id, if the Kafka key is the parent's", `1 => {"id":9,"order_id":1}`, "id"},
		{"no field that is null", `{"id":null}`, ""},
		{"Debezium's record key", `{"n":2} => {"op":"c","after":{"id":1,"n":2}}`, "n"},
		{"Canal's pkNames", canal, "a b"},
		{"Maxwell's key columns", `{"type":"insert","database":"d","table":"t","primary_key_columns":["n"],` +
			`"data":{"id":1,"n":2}}`, "n"},
		{"GoldenGate's key columns", `{"op_type":"I","primary_keys":["N"],"after":{"ID":1,"N":2}}`, "N"},
		{"MongoDB's _id", `{"id":"\"a\""} => {"op":"c","after":"{\"id\":1,\"_id\":\"a\"}",` +
			`"source":{"connector":"mongodb"}}`, "_id"},
		{"no reference in a database table without a key", `{"op":"c","after":{"order_id":1}}`, ""},
	} {
		payments := topicOf(t, "payments", c.record)
		err := payments.findKey([]*topic{payments, topicOf(t, "orders", `{"id":1}`)})
		var names []string
		for _, column := range payments.key {
			names = append(names, payments.fields[column].Name)
		}
		if got := strings.Join(names, " "); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q and the error %v, want %q", c.name, got, err, c.want)
		}
	}
}

func TestChoosingTheSequenceField(t *testing.T) {
	for _, c := range []struct{ name, message, want string }{
		{"a version is better than a time", `{"id":1,"updated_at":5,"version":2}`, "version"},
		{"a time of update is better than any other time", `{"id":1,"paid_at":4,"updated_at":5}`, "updated_at"},
		{"a time of creation does not order updates", `{"id":1,"created_at":5}`, "record_time"},
		{"the log position is best", `{"op":"c","after":{"id":1,"version":2},"source":{"lsn":7}}`, "log_position"},
		{"no field orders a database's changes", `{"op":"c","after":{"id":1,"updated_at":2}}`, "record_time"},
	} {
		job := jobOf(t, new(Request), topicOf(t, "orders", c.message))
		if !strings.Contains(job, "'sequence.field' = '"+c.want+"'") {
			t.Errorf("%s: want %s in:\n%s", c.name, c.want, job)
		}
	}
}

func TestTheJobMergesTheTopicsAndHoldsNoSecret(t *testing.T) {
	r := &Request{Brokers: "localhost:9092", Properties: map[string]string{"properties.sasl.jaas.config": "hunter2"}}
	job := jobOf(t, r,
		topicOf(t, "orders", `{"id":1,"status":"new","ts":5}`),
		topicOf(t, "payments", `{"order_id":"1","amount":9.5,"ts":6}`))
	expectParts(t, job,
		"INSERT INTO `orders_wide` (`id`, `amount`, `payments_ts`)",
		"'fields.orders_ts.sequence-group' = 'status'",
		"SELECT CAST(`id` AS STRING)",
		"'merger.on-error' = 'dead-letter'",
		"'properties.sasl.jaas.config' = '${KAFKA_SASL_JAAS_CONFIG}'")
	if strings.Contains(job, "hunter2") {
		t.Errorf("the job holds the secret:\n%s", job)
	}
}

func TestAChangeStreamHasAKeyAndNoDeadLetters(t *testing.T) {
	job := jobOf(t, new(Request), changesOf(t, "stock", "sku shop", `{"shop":1,"sku":"a","n":2}`))
	expectParts(t, job, "PRIMARY KEY (`shop`, `sku`) NOT ENFORCED\n) WITH (\n  'connector'")
	if strings.Contains(job, "dead-letter") {
		t.Errorf("the job would go on without a bad change:\n%s", job)
	}
}

func TestDebeziumsEncodingsAreGuessedWithoutASchema(t *testing.T) {
	row := `{"id":1,"paid_at":1767225600000000,"seen_at":1767225600000,"due_date":20454,"count":20454,"price":9.5,` +
		`"total":"BNI=","rate":{"scale":2,"value":"BNI="},"label":"2026-01-31","status":"paid"}`
	expectParts(t, jobOf(t, new(Request), changesOf(t, "orders", "id", row)),
		"`paid_at` TIMESTAMP(6), -- GUESS", "'debezium-json.field.paid_at' = 'MicroTimestamp'",
		"`seen_at` TIMESTAMP(3), -- GUESS", "`due_date` DATE, -- GUESS", "`count` BIGINT,\n", "`price` DOUBLE,\n",
		"`total` STRING, -- GUESS: base64", "`rate` DECIMAL(38, 18)", "`label` STRING,\n", "`status` STRING,\n  `log")
}

func TestADroppedColumnIsNotDeclared(t *testing.T) {
	const older = `{"id":1,"total":5}`
	// A producer that never writes a null may have left the field out because it is null.
	expectParts(t, jobOf(t, new(Request), changesOf(t, "orders", "id", older, `{"id":2}`)), "`total` BIGINT")
	job := jobOf(t, new(Request), changesOf(t, "orders", "id", older, `{"id":2,"grand_total":6,"note":null}`))
	expectParts(t, job, "`grand_total` BIGINT", "GUESS: the field total")
	if strings.Contains(job, "`total`") {
		t.Errorf("the job declares the dropped column:\n%s", job)
	}
}

func TestEachTableOfATopicGetsASource(t *testing.T) {
	const insert = `{"type":"insert","database":"shop","table":%q,"data":{"id":1}}`
	topics := topicsOf(t, "maxwell", fmt.Sprintf(insert, "users"), fmt.Sprintf(insert, "orders"))
	expectParts(t, jobOf(t, new(Request), topics...),
		"EXISTS `users`", "EXISTS `orders`", "'maxwell-json.table.include' = 'orders'")
}

func FuzzInferringAJob(f *testing.F) {
	f.Add(`{"id":1}`, `{"op":"c","after":{"id":1,"a\n":[{"b":1e3}]},"source":{"table":"t","lsn":1}}`)
	f.Add("", `{"type":"INSERT","database":"d","data":[null,{"id":"1"}],"mysqlType":{"id":"int"},"pkNames":["id"]}`)
	f.Add("1", `{"op":"c","after":"{\"_id\":{\"$oid\":\"a\"}}","source":{"connector":"mongodb"}}`)
	f.Fuzz(func(t *testing.T, key, text string) {
		if text == "" {
			return
		}
		record := source.Record{Value: []byte(text), Kafka: &kgo.Record{Key: []byte(key)}}
		topics, err := new(Request).inferTopics(&sample{topic: "t", records: []source.Record{record}})
		if err != nil {
			return
		}
		if tables, err := planTables(topics); err == nil {
			expectParts(t, new(Request).jobSQL(tables, nil), "INSERT INTO")
		}
	})
}
