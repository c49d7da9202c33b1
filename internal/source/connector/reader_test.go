package connector

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// recorder is a Reader that notes each change as its kind followed by its values in JSON, as in +I1,"Ann". It notes an
// ignored error as "ignored".
type recorder struct {
	*Reader
	changes []string
}

// newRecorder takes a source's columns in SQL, and its options as "key=value" words. Under upsert-kafka, the column id
// is the primary key.
func newRecorder(tb testing.TB, columns, options string) *recorder {
	tb.Helper()
	statements, err := sql.Parse("", "CREATE TABLE t ("+columns+")", nil)
	if err != nil {
		tb.Fatal(err)
	}
	d := Definition{Options: map[string]string{}}
	for _, c := range statements[0].(*sql.Create).Columns {
		d.Fields = append(d.Fields, schema.Field{Name: c.Name, Type: c.Type})
	}
	for word := range strings.FieldsSeq(options) {
		key, text, _ := strings.Cut(word, "=")
		d.Options[key] = text
	}
	if d.Options["connector"] == upsertKafka {
		d.PrimaryKey = []string{"id"}
	}
	c, err := New(d)
	if err != nil {
		tb.Fatal(err)
	}
	r := &recorder{}
	ignored := func(error) { r.changes = append(r.changes, "ignored") }
	r.Reader = c.NewReader(func(change *decode.Change) error {
		var cells []string
		for i := range d.Fields {
			cells = append(cells, string(value.AppendJSON(nil, &d.Fields[i].Type, change.Row[i])))
		}
		r.changes = append(r.changes, change.Kind.String()+strings.Join(cells, ","))
		return nil
	}, decode.Hooks{Ignored: ignored, Control: func() {}})
	return r
}

// expect compares the recorded changes with want. If want starts with "!", the rest of want must be part of err
// instead.
func (r *recorder) expect(t *testing.T, what string, err error, want string) {
	t.Helper()
	got := strings.Join(r.changes, " ")
	phrase, wantsError := strings.CutPrefix(want, "!")
	if wantsError && (err == nil || !strings.Contains(err.Error(), phrase)) {
		t.Errorf("%q: got %s, %v; want the error %s", what, got, err, phrase)
	} else if !wantsError && (err != nil || got != want) {
		t.Errorf("%q: got %s, %v; want %s", what, got, err, want)
	}
}

const (
	topic     = " topic=t properties.bootstrap.servers=localhost:1"
	plain     = "connector=kafka scan.startup.mode=earliest-offset" + topic
	jsonParts = " key.format=json value.format=json"
	keyed     = plain + jsonParts + " key.fields=id;region"
	upsert    = "connector=upsert-kafka" + topic + jsonParts
	exceptKey = " value.fields-include=EXCEPT_KEY"
)

func TestEveryKafkaRecordGivesARowOrAnError(t *testing.T) {
	const null = "\x00"
	bytesOf := func(text string) []byte {
		if text == null {
			return nil
		}
		return []byte(text)
	}
	for _, c := range []struct{ options, key, value, want string }{
		{keyed, null, `{"id":2,"v":"a"}`, `+I2,null,"a"`},
		{keyed, "", `{"id":2,"v":"a"}`, `+I2,null,"a"`},
		{keyed, `{"id":1,"region":"eu"}`, `{"id":1,"v":"a"}`, `+I1,"eu","a"`},
		{keyed, `{"id":1,"region":"eu"}`, `{"id":1,"region":null}`, `+I1,null,null`},
		{keyed, `{"id":1,"region":"eu"}`, `{"region":"us","v":null}`, `+I1,"us",null`},
		{keyed, `[{"id":1},{"id":2}]`, `{"v":"a"}`, "!more than one row"},
		{keyed + exceptKey, null, `{"v":"a"}`, "!key is null or empty"},
		{keyed + exceptKey, " ", `{"v":"a"}`, "!key is null or empty"},
		{keyed + exceptKey + " key.json.ignore-parse-errors=true", "", `{"v":"a"}`, "ignored"},
		{upsert, null, `{"id":2,"v":"a"}`, `+U2,null,"a"`},
		{upsert, `{"id":1}`, `{"v":"a"}`, `+U1,null,"a"`},
		{upsert, `{"id":1}`, null, `-D1,null,null`},
		{upsert, null, null, "!names no row"},
		{upsert, `{"id":null}`, null, "!names no row"},
		{upsert, `{"id":1}`, "", "!holds no row"},
		{upsert + exceptKey, "", `{"v":"a"}`, "!key is null or empty"},
		{upsert + exceptKey + " value.format=csv", `{"id":1}`, ",", `+U1,"",""`},
		{plain + " format=csv", null, "1,eu,a\r\n2,us,\"b\nc\"\n", `+I1,"eu","a" +I2,"us","b\nc"`},
		{plain + " format=csv", null, "id,region,v\n1,eu,a", `+I1,"eu","a"`},
		{plain + " format=csv", null, "id,v,region\n1,a,eu", "!header with other columns"},
	} {
		r := newRecorder(t, "id INT, region STRING, v STRING", c.options)
		// Read another record first, to check that nothing of its key is left over.
		_ = r.Read(&source.Stream{}, &source.Record{Kafka: &kgo.Record{Key: []byte(`{"id":9,"region":"old"}`)}})
		r.changes = nil
		record := &source.Record{Value: bytesOf(c.value), Kafka: &kgo.Record{Key: bytesOf(c.key)}}
		err := r.Read(&source.Stream{}, record)
		r.expect(t, c.key+" "+c.value, err, c.want)
	}
}

func TestAPeekIsNotSureOfAFieldThatTheKeyMayFill(t *testing.T) {
	peek := newRecorder(t, "id INT, region STRING", keyed).Peek(0)
	for message, want := range map[string]bool{`{"id":1}`: true, `{"nested":{"id":2}}`: false} {
		record := &source.Record{Value: []byte(message), Kafka: &kgo.Record{Key: []byte(`{"id":1}`)}}
		if _, sure := peek(record); sure != want {
			t.Errorf("%s: sure is %v", message, sure)
		}
	}
}

func TestRawValuesFitOrFail(t *testing.T) {
	for _, c := range []struct{ columnType, message, want string }{
		{"BOOLEAN", "\x01", "+Itrue"},
		{"BOOLEAN", "0", "!the byte 0 or 1"},
		{"TINYINT", "\xff", "+I-1"},
		{"INT", "\x80\x00\x00\x00", "+I-2147483648"},
		{"INT", "12345", "!takes 4 bytes"},
	} {
		r := newRecorder(t, "a "+c.columnType, plain+" format=raw")
		err := r.Read(&source.Stream{}, &source.Record{Value: []byte(c.message), Kafka: &kgo.Record{}})
		r.expect(t, c.message, err, c.want)
	}
}
