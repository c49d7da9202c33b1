package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

var (
	intType    = schema.Type{Kind: schema.Int}
	bigIntType = schema.Type{Kind: schema.BigInt}
	blobType   = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: true}
)

// appendTable returns a definition with the columns id, day, amount and paid_at. Each option has the form "key=value".
func appendTable(options ...string) *schema.Table {
	fields := NumberFields(schema.Fields{
		{Name: "id", Type: schema.Type{Kind: schema.Int, NotNull: true}},
		{Name: "day", Type: value.StringType},
		{Name: "amount", Type: intType},
		{Name: "paid_at", Type: bigIntType},
	})
	return &schema.Table{Fields: fields, Options: optionMap(options...)}
}

func optionMap(options ...string) map[string]string {
	parsed := map[string]string{}
	for _, text := range options {
		key, text, _ := strings.Cut(text, "=")
		parsed[key] = text
	}
	return parsed
}

func primaryKeyTable(options ...string) *schema.Table {
	d := appendTable(options...)
	d.PrimaryKey = []string{"id"}
	return d
}

func evolutionTable(options ...string) *schema.Table {
	return appendTable(append(options, "row-tracking.enabled=true", "data-evolution.enabled=true")...)
}

func withColumn(d *schema.Table, name string, t schema.Type) *schema.Table {
	d.Fields = NumberFields(append(d.Fields, schema.Field{Name: name, Type: t}))
	return d
}

func partitionedBy(d *schema.Table, column string) *schema.Table {
	d.PartitionKeys = []string{column}
	return d
}

// create checks a definition as CREATE TABLE does.
func create(d *schema.Table) (*Table, error) {
	stored, _ := WithLayout(d)
	return NewTable("t", Place{}, stored)
}

// expectRefusal checks that err is an *option.Error that contains want. If want is "", there must be no error.
func expectRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err == nil {
		return
	}
	if _, isOptionError := errors.AsType[*option.Error](err); !isOptionError || want == "" {
		t.Errorf("got %v, want %q", err, want)
	} else if !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q in it", err, want)
	}
}

func TestWhatEachKindSupports(t *testing.T) {
	appending := []Operation{Overwrite, MergeInto, EditInPlace}
	for _, c := range []struct {
		name       string
		definition *schema.Table
		key        []string
		want       []Operation
	}{
		{"primary key", primaryKeyTable(), []string{"id"}, []Operation{Follow, Rescale, LookUpByKey, Retract}},
		{"append", appendTable(), nil, appending},
		{"data evolution", evolutionTable(), nil, append(appending, RowIDProcedures, EditByRowID)},
		{"patched", evolutionTable("merger.key=id"), []string{"id"}, []Operation{LookUpByKey, RowIDProcedures}},
	} {
		table, err := create(c.definition)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if !slices.Equal(table.Key, c.key) {
			t.Errorf("%s: the key is %v, want %v", c.name, table.Key, c.key)
		}
		for operation := Overwrite; operation <= EditByRowID; operation++ {
			if got := table.Supports(operation); got != slices.Contains(c.want, operation) {
				t.Errorf("%s: Supports(%d) is %v", c.name, operation, got)
			}
		}
	}
}

func TestDefinitionsAreChecked(t *testing.T) {
	const noPrimaryKey = "is not supported in a table without a primary key"
	const iceberg = "metadata.iceberg.storage=table-location"
	vector := schema.VectorOf(schema.Type{Kind: schema.Float}, 3)
	for _, c := range []struct {
		name       string
		definition *schema.Table
		// refusal is a part of the error, or "" if the definition is accepted.
		refusal string
	}{
		{"an unknown option is kept for other engines", primaryKeyTable("sink.parallelism=4"), ""},
		{"a misspelt merge option", primaryKeyTable("merge-engin=aggregation"), "is not an option"},
		{"an unsupported option", primaryKeyTable("branch=dev"), "is not supported"},
		{"an unsupported option with its harmless value", primaryKeyTable("branch=main"), ""},
		{"a source's option", primaryKeyTable("merger.on-error=skip"), "is not an option of a table"},
		{"a reserved column name", withColumn(appendTable(), "_ROW_ID", intType), "is reserved"},

		{"a partition column outside the key", partitionedBy(primaryKeyTable(), "day"), ""},
		{"a key of only partition columns", partitionedBy(primaryKeyTable(), "id"), "has only partition columns"},
		{"a bucket key outside the key", primaryKeyTable("bucket-key=day"), "not a key column"},
		{"mod buckets on an INT", primaryKeyTable("bucket-function.type=mod"), ""},
		{"row tracking with a primary key", primaryKeyTable("row-tracking.enabled=true"), "with a primary key"},
		{"a VECTOR with a primary key", withColumn(primaryKeyTable(), "v", vector), "with a primary key"},
		{"Iceberg with a primary key", primaryKeyTable(iceberg), ""},

		{"an append table with any partition column", partitionedBy(appendTable(), "day"), ""},
		{"an append table with a merge engine", appendTable("merge-engine=aggregation"), noPrimaryKey},
		{"an append table that ignores deletes", appendTable("ignore-delete=true"), ""},
		{"an append table with buckets", appendTable("bucket=4"), noPrimaryKey},
		{"an append table with Iceberg", appendTable(iceberg), noPrimaryKey},
		{"an append table with row expiry", appendTable("record-level.expire-time=1 d"), noPrimaryKey},
		{"a BLOB without data evolution", withColumn(appendTable(), "b", blobType), "needs a data-evolution table"},
		{"a BLOB with data evolution", withColumn(evolutionTable(), "b", blobType), ""},

		{"a patched table with a merge engine", evolutionTable("merger.key=id", "merge-engine=partial-update"), ""},
		{"a patched key without the partition", partitionedBy(evolutionTable("merger.key=id"), "day"), "omits the"},
		{"a patched table with buckets", evolutionTable("merger.key=id", "bucket=4"), noPrimaryKey},
		{"a patched first-row table", evolutionTable("merger.key=id", "merge-engine=first-row"), "cannot be first-row"},
		{"merger.key without data evolution", appendTable("merger.key=id"), "needs a data-evolution table"},
		{"merger.key with a primary key", primaryKeyTable("merger.key=id"), "needs a data-evolution table"},
		{"merger.key of an unknown column", evolutionTable("merger.key=idd"), "which is no column"},
		{"an empty merger.key", evolutionTable("merger.key="), "which is no column"},
		{"merger.key with a column twice", evolutionTable("merger.key=id,id"), "names id twice"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := create(c.definition)
			expectRefusal(t, err, c.refusal)
		})
	}
}

func TestWithLayout(t *testing.T) {
	layout := []string{"bucket=8", "num-levels=64", "deletion-vectors.enabled=true"}
	for _, c := range []struct {
		name       string
		definition *schema.Table
		// added holds the options that are stored in addition to the user's, or in place of them.
		added     []string
		dropped   string
		overrides string
	}{
		{name: "an append table needs nothing", definition: appendTable()},
		{name: "a primary-key table gets merger's layout", definition: primaryKeyTable(), added: layout},
		{
			name: "dynamic buckets become fixed", definition: primaryKeyTable("bucket=-1"), added: layout,
			overrides: "'bucket' is stored as '8', not '-1'",
		},
		{
			name: "first-row has no deletion vectors", definition: primaryKeyTable("merge-engine=first-row"),
			added: append(slices.Clone(layout), "deletion-vectors.enabled=false"),
		},
		{
			name: "a patched table gets short row ranges", definition: evolutionTable("merger.key=id"),
			added: []string{"deletion-vectors.enabled=true", "target-file-row-num=16384"},
		},
		{
			name: "a secret is left out", definition: appendTable("catalog.url=https://user:pw@host"),
			dropped: "catalog.url", overrides: "'catalog.url' is not stored",
		},
	} {
		want := maps.Clone(c.definition.Options)
		maps.Copy(want, optionMap(c.added...))
		delete(want, c.dropped)
		stored, overrides := WithLayout(c.definition)
		if !maps.Equal(stored.Options, want) || strings.Join(overrides, "; ") != c.overrides {
			t.Errorf("%s: got %v and %q, want %v and %q", c.name, stored.Options, overrides, want, c.overrides)
		}
	}
}

func TestAnOptionOfAnotherMergeEngineHasNoEffect(t *testing.T) {
	const key = "fields.amount.aggregate-function"
	for engine, want := range map[string][]string{"deduplicate": {key}, "aggregation": nil, "partial-update": nil} {
		if got := Ineffective(primaryKeyTable("merge-engine="+engine, key+"=sum")); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", engine, got, want)
		}
	}
}

func TestRowRulesIgnoreWhatCannotChangeRows(t *testing.T) {
	const partialUpdate = "merge-engine=partial-update"
	stored := primaryKeyTable(partialUpdate, "fields.paid_at.sequence-group=amount,day", "bucket=4")
	for _, c := range []struct {
		options []string
		want    string
	}{
		{[]string{"merge-engine= Partial-Update", "fields.paid_at.sequence-group=day, amount", "bucket=2"}, "[]"},
		{[]string{partialUpdate, "fields.paid_at.sequence-group=amount,day", "ignore-delete=false"}, "[]"},
		{[]string{partialUpdate}, "[its 'fields.paid_at.sequence-group' is 'amount,day']"},
	} {
		got := Differences(RowRules(stored), RowRules(primaryKeyTable(c.options...)))
		if fmt.Sprint(got) != c.want {
			t.Errorf("%q: got %v, want %s", c.options, got, c.want)
		}
	}
}

func TestStatementsThatMayHoldASecret(t *testing.T) {
	for statement, want := range map[string]bool{
		"SET 's3.secret-key' = 'x';":                   true,
		"SET 'url' = 'https://user:pw@registry:8081';": true,
		"SET 'url' = 'https://registry:8081/a@b';":     false,
		"SELECT * FROM orders WHERE order_key = 7;":    false,
	} {
		if got := MayHoldSecret(statement); got != want {
			t.Errorf("%s: got %v", statement, got)
		}
	}
}
