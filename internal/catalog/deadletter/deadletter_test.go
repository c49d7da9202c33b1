package deadletter

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

var (
	errBadJSON = errors.New("bad JSON")
	kafkaID    = ID{Source: "orders", Stream: source.Stream{Topic: "shop", Partition: 2}, TopicID: "x", Offset: 7}
	fileID     = ID{Source: "orders", Stream: source.Stream{Path: "/in/orders.csv"}, Offset: 7}
)

func kafkaRecord(key, content []byte) *source.Record {
	return &source.Record{Value: content, Offset: 7, Millis: 1000, Kafka: &kgo.Record{
		Key: key, Value: content, LeaderEpoch: 3, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}},
	}}
}

// A record goes into an outbox file, from there into the dead-letter table, and from there to a replay.
func TestARecordReachesItsReplayUnchanged(t *testing.T) {
	for _, c := range []struct {
		name   string
		id     ID
		record *source.Record
	}{
		{"a Kafka record", kafkaID, kafkaRecord([]byte("k"), []byte("{"))},
		{"bytes that are not UTF-8", kafkaID, kafkaRecord([]byte{0xff}, []byte{0, 0xfe})},
		{"a null value stays null", kafkaID, kafkaRecord([]byte("k"), nil)},
		{"an empty key stays empty", kafkaID, kafkaRecord([]byte{}, []byte("{"))},
		{"a line of a file", fileID, &source.Record{Value: []byte("1,x"), Header: "id,amount", Offset: 7}},
	} {
		t.Run(c.name, func(t *testing.T) {
			outbox, err := Encode([]OutboxEntry{{DeadLetter: OfRecord(c.id, c.record, Decode, errBadJSON)}})
			if err != nil {
				t.Fatal(err)
			}
			entries, err := Parse(outbox)
			if err != nil || len(entries) != 1 {
				t.Fatalf("the outbox has %v, %v", entries, err)
			}
			stored, err := FromRow(entries[0].Event().Values)
			if err != nil || stored.ID != c.id || stored.Stage != Decode || stored.Reason != "bad JSON" {
				t.Fatalf("the table has %+v, %v", stored, err)
			}
			if replayed := stored.Record(); !reflect.DeepEqual(&replayed, c.record) {
				t.Errorf("the replay gets %+v, want %+v", replayed, c.record)
			}
		})
	}
}

func TestTheOutboxFormat(t *testing.T) {
	deadLetter := OfRecord(fileID, &source.Record{Value: []byte("hi")}, Query, errBadJSON)
	removal := OutboxEntry{DeadLetter: deadLetter, Removed: true}
	const want = `{"source":"orders","path":"/in/orders.csv","offset":7,"stage":"query","reason":"bad JSON",` +
		`"key":null,"value":"aGk=","detail":{},"removed":true}` + "\n"
	if got, err := Encode([]OutboxEntry{removal}); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if kind := removal.Event().Kind; kind != value.Delete {
		t.Errorf("a removal is an event of the kind %v", kind)
	}
	if _, err := Parse([]byte(want[:20])); err == nil {
		t.Error("a truncated line is accepted")
	}
}

var (
	idColumn     = schema.Field{ID: 1, Name: "id", Type: schema.Type{Kind: schema.Int}}
	amountColumn = schema.Field{ID: 2, Name: "amount", Type: schema.Type{Kind: schema.Int}}
)

// failedEvent inserts the id 7 with the amount 95.
func failedEvent() Event {
	return CopyEvent(&value.Event{Values: []value.Value{value.Int(7), value.Int(95)}, Given: []int32{0, 1}})
}

func TestFailedEventsAreShownAsJSON(t *testing.T) {
	table := &schema.Table{ID: 4, Fields: schema.Fields{idColumn, amountColumn}}
	got := OfEvents(kafkaID, table, []Event{failedEvent(), failedEvent()}, errors.New("overflow"))
	const event = `{"kind":"+I","row":{"id":7,"amount":95}}`
	if string(got.Value) != "["+event+","+event+"]" || got.Stage != Merge || got.Detail.SchemaID != 4 {
		t.Errorf("got %+v with the value %s", got, got.Value)
	}
}

func TestAFailedEventFollowsChangesOfTheColumns(t *testing.T) {
	renamed := schema.Field{ID: 2, Name: "total", Type: schema.Type{Kind: schema.BigInt}}
	addedAgain := schema.Field{ID: 3, Name: "amount", Type: schema.Type{Kind: schema.Int}}
	for _, c := range []struct {
		name    string
		columns schema.Fields
		want    []value.Value
	}{
		{"renamed, widened and moved", schema.Fields{renamed, idColumn}, []value.Value{value.Int(95), value.Int(7)}},
		{"dropped", schema.Fields{idColumn}, []value.Value{value.Int(7)}},
		{"dropped and added again", schema.Fields{idColumn, addedAgain}, []value.Value{value.Int(7), {}}},
	} {
		event := failedEvent()
		got, err := event.Restore(schema.Fields{idColumn, amountColumn}, c.columns)
		if err != nil || !slices.Equal(got.Values, c.want) {
			t.Errorf("%s: got %v, %v, want %v", c.name, got, err, c.want)
		}
	}
}

// Users can edit the dead-letter table with SQL.
func TestADamagedDetailIsRefused(t *testing.T) {
	row := make([]value.Value, columnCount)
	row[detailAt] = value.Text("{")
	if _, err := FromRow(row); !errors.Is(err, errDamagedDetail) {
		t.Errorf("with invalid JSON, got %v", err)
	}
	columns := schema.Fields{idColumn, amountColumn}
	event := failedEvent()
	event.Cells = event.Cells[:1]
	if _, err := event.Restore(columns, columns); !errors.Is(err, errDamagedDetail) {
		t.Errorf("with truncated cells, got %v", err)
	}
}

func TestTheDeadLetterTableInheritsOnlyRetention(t *testing.T) {
	options := map[string]string{"bucket": "16", "merge-engine": "aggregation", "snapshot.time-retained": "2 h"}
	got := Definition(&schema.Table{Options: options})
	if want := map[string]string{"bucket": "1", "snapshot.time-retained": "2 h"}; !maps.Equal(got.Options, want) {
		t.Errorf("the options are %v, want %v", got.Options, want)
	}
	if want := []string{"source", "stream", "topic_id", "partition", "offset"}; !slices.Equal(got.PrimaryKey, want) {
		t.Errorf("the primary key is %v, want %v", got.PrimaryKey, want)
	}
}
