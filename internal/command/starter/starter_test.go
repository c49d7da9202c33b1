package starter

import (
	"encoding/json"
	"strings"
	"testing"
)

// topicOf infers a topic from messages that have no Kafka keys.
func topicOf(t *testing.T, name string, values ...string) *topic {
	t.Helper()
	var messages []message
	for _, v := range values {
		messages = append(messages, message{value: []byte(v)})
	}
	inferred, err := new(Request).inferTopic(name, messages)
	if err != nil {
		t.Fatal(err)
	}
	return inferred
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

func TestGuessingTheKey(t *testing.T) {
	orders := topicOf(t, "shop.orders", `{"customer_id":5,"id":1}`)
	payments := topicOf(t, "payments", `{"id":9,"order_id":1}`)
	keyed := topicOf(t, "stock", `{"id":9,"sku":"A1"}`)
	keyed.keys = [][]byte{[]byte(`{"sku":"A1"}`)}
	for _, c := range []struct {
		name string
		// topics holds the job's topics. The key is guessed for the first.
		topics []*topic
		want   string
	}{
		{"alone, a topic's key is named like an id", []*topic{payments}, "id"},
		{"a field that refers to another topic wins", []*topic{payments, orders}, "order_id"},
		{"an id to which another topic refers wins", []*topic{orders, payments}, "id"},
		{"a field that equals the Kafka key wins", []*topic{keyed}, "sku"},
		{"a field that is ever null is no key", []*topic{topicOf(t, "t", `{"id":1}`, `{"id":null}`)}, ""},
	} {
		got := ""
		if key, _ := c.topics[0].guessKey(c.topics); key >= 0 {
			got = c.topics[0].fields[key].Name
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestChoosingTheSequenceField(t *testing.T) {
	for _, c := range []struct{ name, message, want string }{
		{"a version is better than a time", `{"id":1,"updated_at":5,"version":2}`, "version"},
		{"a time of update is better than any other time", `{"id":1,"paid_at":4,"updated_at":5}`, "updated_at"},
		{"a time of creation does not order updates", `{"id":1,"created_at":5}`, "record_time"},
		{"the log position is best", `{"op":"c","after":{"id":1,"version":2},"source":{"lsn":7}}`, "log_position"},
	} {
		sampled := topicOf(t, "orders", c.message)
		s, err := (&Request{Key: "id"}).planSource(sampled, []*topic{sampled})
		if err != nil {
			t.Fatal(err)
		}
		if got := s.fields[s.sequence].Name; got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTheJobMergesTheTopicsAndHoldsNoSecret(t *testing.T) {
	r := &Request{Brokers: "localhost:9092", Properties: map[string]string{"properties.sasl.jaas.config": "hunter2"}}
	job, err := r.writeJob([]*topic{
		topicOf(t, "orders", `{"id":1,"status":"new","ts":5}`),
		topicOf(t, "payments", `{"order_id":"1","amount":9.5,"ts":6}`),
	})
	if err != nil {
		t.Fatal(err)
	}
	for why, want := range map[string]string{
		"a name in two topics gets a prefix":     "INSERT INTO wide (`id`, `amount`, `payments_ts`)",
		"each topic has a sequence group":        "'fields.orders_ts.sequence-group' = 'status'",
		"keys of different types become strings": "SELECT CAST(`id` AS STRING)",
		"a secret becomes a variable":            "'properties.sasl.jaas.config' = '${KAFKA_SASL_JAAS_CONFIG}'",
	} {
		if !strings.Contains(job, want) {
			t.Errorf("%s: %s is missing from:\n%s", why, want, job)
		}
	}
	if strings.Contains(job, "hunter2") {
		t.Errorf("the job holds the secret:\n%s", job)
	}
}
