package decode

import (
	"strings"
	"testing"
)

func TestJSONKeepsANumberOrRefusesIt(t *testing.T) {
	checkMessages(t, []messageCase{
		{"json", "amount INT", "", `{"amount":2.9}`, `field amount: cannot read "2.9" as INT`},
		{"json", "amount TINYINT", "", `{"amount":1.0}{"amount":1e2}`, `+I{"amount":1} +I{"amount":100}`},
		{"json", "amount TINYINT", "", `{"amount":128}`, `cannot read "128" as TINYINT`},
		{"json", "amount BIGINT", "", `{"amount":9007199254740993.0}`, `+I{"amount":9007199254740993}`},
		{"json", "amount BIGINT", "", `{"amount":9223372036854775808}`, "outside the type's range"},
		{"json", "amount DECIMAL(6, 2)", "", `{"amount":12345.67}`, `"12345.67" as DECIMAL(6, 2)`},
		{"json", "amount DECIMAL(6, 2)", "", `{"amount":9999.995}`, `"9999.995" as DECIMAL(6, 2)`},
		{"json", "amount ARRAY<DECIMAL(6, 2)>", "", `{"amount":[1e9]}`, `field amount[1]: cannot read "1e9"`},
		{"json", "amount FLOAT", "", `{"amount":1e40}`, `"1e40" as FLOAT`},
		{"json", "amount DOUBLE", "", `{"amount":1e400}`, `"1e400" as DOUBLE`},
		{"json", "amount STRING", "", `{"amount":[12345678901234567.89]}`, `+I{"amount":"[12345678901234567.89]"}`},
		{"maxwell-json", "a STRING", "", `{"type":"insert","data":{"a":1.10}}`, `+I{"a":"1.10"}`},
		{"json", "ok BOOLEAN", "", `{"ok":1}{"ok":0}{"ok":"t"}`, `+I{"ok":true} +I{"ok":false} +I{"ok":true}`},
		{"json", "ok BOOLEAN", "", `{"ok":2}`, `"2" as BOOLEAN`},
		{"json", "a INT", "", `{"a":true}`, `"true" as INT`},
		{"json", "a BYTES", "", `{"a":true}`, `"true" as BYTES`},
	})
}

func TestJSONStrings(t *testing.T) {
	checkMessages(t, []messageCase{
		{"json", "a INT, b DATE, c BOOLEAN, d STRING, e BYTES", "", `{"a":"","b":" ","c":"","d":"","e":""}`,
			`+I{"a":null,"b":null,"c":null,"d":"","e":""}`},
		{"json", "a STRING", "", `{"a":"x\ud83d"}`,
			"field a: \"x?\" has a \\u escape that is half of a surrogate pair"},
		{"json", "a STRING", "", `{"a":["\ud83d"]}`, "half of a surrogate pair"},
		{"json", "a MAP<STRING, INT>", "", `{"a":{"\ud83d":1}}`, "half of a surrogate pair"},
		{"json", "a STRING", "", `{"b":"\ud83d","a":"é"}`, `+I{"a":"é"}`},
	})
}

func TestJSONNamesInAnotherLetterCase(t *testing.T) {
	checkMessages(t, []messageCase{
		{"json", "name STRING, größe INT", "", `{"NAME":"x","Größe":1}`, `+I{"name":"x","größe":1}`},
		{"json", "ab INT", "", `{"ab":1,"AB":2}{"AB":"x","Ab":2,"ab":null}`, `+I{"ab":1} +I{"ab":null}`},
		{"json", "ab INT", "", `{"Ab":1,"AB":2}`, `field ab: it is ambiguous, since the record has both "Ab" and "AB"`},
		{"json", "ab INT, AB INT", "", `{"AB":1}`, `+I{"ab":null,"AB":1}`},
		{"json", "ab INT, AB INT", "", `{"AB":1,"Ab":2}`, `+I{"ab":2,"AB":1}`},
		{"json", "ab INT, AB INT", "", `{"Ab":1}`, "field Ab: it is ambiguous"},
		{"json", "a ARRAY<ROW<b INT>>, c INT", "", `{"A":[{"B":1}],"c":2}`, `+I{"a":[{"b":1}],"c":2}`},
		{"json", "a INT", "", `{"A":"x"}`, `field a: cannot read "x"`},
		{"json", "a INT", "fail-on-missing-field=true", `{"A":1}`, `+I{"a":1}`},
		{"ogg-json", "id INT", "", `{"op_type":"I","after":{"ID":1}}`, `+I{"id":1}`},
		{"debezium-json", "A DATE", "",
			messageWithSchema(`"type":"int64","name":"io.debezium.time.Timestamp"`, "86400000"),
			`+I{"A":"1970-01-02"}`},
	})
}

func TestARecordWithoutADeclaredField(t *testing.T) {
	checkMessages(t, []messageCase{
		{"json", "id INT", "", `{"key":1}`, `none of the declared fields "id", but has "key"`},
		{"json", "id INT", "", `{"op":"c","after":{"id":1}}`, "'debezium-json'"},
		{"json", "id INT, v INT", "", `{"data":[{"id":"7","v":"1"}],"id":3,"isDdl":false}`, "'canal-json'"},
		{"json", "ts INT, v INT", "", `{"database":"d","table":"t","type":"insert","ts":1,"data":{"v":1}}`,
			"'maxwell-json'"},
		{"json", "op STRING", "", `{"op":"c","after":{"id":1}}`, `+I{"op":"c"}`},
		{"json", "id INT, v INT", "", `{"id":1,"data":{"v":1}}`, `+I{"id":1,"v":null}`},
		{"json", "id INT", lenient, `[{"key":1},{"id":2}]`, `+I{"id":2}`},
		{"json", "id INT", "", `{}{"id":null}`, `+I{"id":null} +I{"id":null}`},
		{"debezium-json", "id INT", "", `{"op":"c","after":{"key":1}}`, "none of the declared fields"},
		{"maxwell-json", "id INT", "", `{"type":"update","data":{"id":1,"n":2},"old":{"n":1}}`,
			`-U{"id":1} +U{"id":1}`},
	})
}

func TestEveryObjectOfAMessageIsRead(t *testing.T) {
	const insert = `{"op":"c","after":{"a":1}}`
	const wrapped = `{"schema":{},"payload":` + insert + `}`
	checkMessages(t, []messageCase{
		{"json", "a INT", "", "\ufeff{\"a\":1}\n{\"a\":2},[{\"a\":3}] ,\x00", `+I{"a":1} +I{"a":2} +I{"a":3}`},
		{"json", "a INT", "", `{"a":1} trailing`, `expected an object at byte 9, found "trailing"`},
		{"json", "a INT", "", `{"a":1}{"a":`, "is not JSON"},
		{"json", "a INT", "", `[{"a":1},2]`, "expected an object"},
		{"json", "a INT", lenient, `[{"a":1},`, ""},
		{"debezium-json", "a INT", "", wrapped + `{"ts_ms":1}` + wrapped + "[" + insert + "]",
			`+I{"a":1} +I{"a":1} +I{"a":1}`},
		{"debezium-json", "a INT", lenient, `{"payload":1}` + insert, `+I{"a":1}`},
		{"debezium-json", "a INT", "", insert + "x", "is not JSON"},
	})
}

func TestAZeroDateNamesItsField(t *testing.T) {
	f, fields := buildFormat(t, "maxwell-json", "due DATE", "")
	var ignored error
	decoder := f.NewDecoder(Hooks{Ignored: func(err error) { ignored = err }})
	changes, err := decodeAll(decoder, fields, []byte(`{"type":"insert","data":{"due":"0000-00-00"}}`))
	checkOutcome(t, "a zero date", changes, err, `+I{"due":null}`)
	if ignored == nil || !strings.HasPrefix(ignored.Error(), "field due: MySQL's date") {
		t.Errorf("the ignored error is %v", ignored)
	}
}
