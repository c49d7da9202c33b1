package partialupdate

// testColumn is a column of a random table, and the values that source rows can have in it.
type testColumn struct {
	dataType string
	// options are those below fields.NAME, separated by semicolons. The first is the aggregate function's name.
	options string
	values  []string
}

var (
	someNumbers = []string{"0", "1", "2", "-2"}
	someTexts   = []string{`"a"`, `"b"`, `"a,c"`, `""`}
	someFlags   = []string{"true", "false"}
	someArrays  = []string{"[1]", "[2,1]", "[3,3]", "[]"}
	someRows    = []string{`[{"k":1,"v":1}]`, `[{"k":1,"v":2},{"k":2,"v":1}]`, `[{"k":3}]`, `[{"k":1}]`, `[]`}
)

const nestedType = "ARRAY<ROW<k INT, v INT>>"

var aggregatedColumns = []testColumn{
	{"INT", "sum", someNumbers},
	{"BIGINT", "product", someNumbers},
	{"INT", "max", someNumbers},
	{"STRING", "min", someTexts},
	{"BOOLEAN", "bool_and", someFlags},
	{"BOOLEAN", "bool_or", someFlags},
	{"STRING", "last_value", someTexts},
	{"STRING", "last_non_null_value", someTexts},
	{"STRING", "first_value", someTexts},
	{"STRING", "first_non_null_value", someTexts},
	{"STRING", "listagg", someTexts},
	{"STRING", "listagg; distinct = true", someTexts},
	{"ARRAY<INT>", "collect", someArrays},
	{"ARRAY<INT>", "collect; distinct = true", someArrays},
	{"MAP<STRING, INT>", "merge_map", []string{`{"a":1}`, `{"a":2,"b":1}`, `{"c":null}`, `{}`}},
	{"MAP<STRING, ROW<v INT, ts STRING>>", "merge_map_with_keytime", []string{
		`{"a":{"v":1,"ts":"1"}}`, `{"a":{"v":2,"ts":"2"},"b":{"v":2,"ts":"1"}}`, `{"a":{"v":3,"ts":"1"}}`,
	}},
	{nestedType, "nested_update", someRows},
	{nestedType, "nested_update; nested-key = k", someRows},
	{nestedType, "nested_update; nested-key = k; count-limit = 2", someRows},
	{nestedType, "nested_update; nested-key = k; nested-sequence-field = v", someRows},
	{nestedType, "nested_partial_update; nested-key = k", someRows},
	{"BYTES", "rbm32", nil},
	{"INT", "sum; ignore-retract = true", someNumbers},
	{"INT", "max; ignore-retract = true", someNumbers},
	{"STRING", "listagg; ignore-retract = true", someTexts},
	{"STRING", "last_value; ignore-retract = true", someTexts},
	{"STRING", "first_value; ignore-retract = true", someTexts},
}

// A random table has the columns id, s, t and u, which can be sequences, and then a to f. The options say which of a to
// f are aggregated.
var randomTables = []struct{ options, aggregated string }{
	{"", ""},
	{"sequence.field = s", ""},
	{"sequence.field = id,s,t; sequence.field.sort-order = descending", ""},
	{"merge-engine = aggregation", "abcde"},
	{"merge-engine = aggregation; sequence.field = s", "abcde"},
	{"merge-engine = aggregation; aggregation.remove-record-on-delete = true", "abcde"},
	{"merge-engine = aggregation; aggregation.remove-record-on-delete = true; sequence.field = s", "abcde"},
	{"merge-engine = partial-update; partial-update.remove-record-on-delete = true", ""},
	{"merge-engine = partial-update; partial-update.remove-record-on-delete = true; sequence.field = s", ""},
	{twoGroups, "bce"},
	{twoGroups + "; sequence.field = u", "bce"},
	{twoGroups + "; merger.row-owner = s", "bce"},
	{twoGroups + "; merger.row-owner = s,t", "c"},
	{twoGroups + "; partial-update.remove-record-on-sequence-group = s", "bce"},
}

const twoGroups = "merge-engine = partial-update; fields.s.sequence-group = a,b,c; fields.t.sequence-group = d,e"
