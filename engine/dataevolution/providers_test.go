package dataevolution

import (
	"fmt"
	"slices"
	"testing"

	"merger/schema"
)

// formatProviders gives each provider's name, and the indexes of the fields of a ROW that it provides.
func formatProviders(providers []Provider) string {
	return join(providers, " ", func(provider Provider) string {
		if provider.Fields == nil {
			return provider.Name
		}
		return fmt.Sprint(provider.Name, provider.Fields)
	})
}

func TestAColumnComesFromTheNewestFileThatHasIt(t *testing.T) {
	const inserted = "inserted ids=0-9 version=1 columns=a,b,address"
	cases := []struct {
		name    string
		updates []string
		column  string
		want    string
	}{
		{"a column that was never updated", []string{"u2 ids=0-9 version=2 columns=b"}, "a", "inserted"},
		{"two updates", []string{"u2 ids=0-9 version=2 columns=b", "u3 ids=0-9 version=3 columns=b"}, "b", "u3"},
		{"a column that no file has", nil, "c", ""},
		{"a whole ROW", []string{"u2 ids=0-9 version=2 columns=address"}, "address", "u2"},
		{"one field of a ROW", []string{"u2 ids=0-9 version=2 columns=address.zip"}, "address", "u2[1] inserted[0]"},
		{
			"both fields of a ROW, in separate updates",
			[]string{"u2 ids=0-9 version=2 columns=address.zip", "u3 ids=0-9 version=3 columns=address.city"},
			"address", "u3[0] u2[1]",
		},
		{
			"a whole ROW after one field",
			[]string{"u2 ids=0-9 version=2 columns=address.zip", "u3 ids=0-9 version=3 columns=address"},
			"address", "u3",
		},
	}
	for _, c := range cases {
		rowRange := rowRangesOf(t, bucketOf(append(c.updates, inserted)...))[0]
		expect(t, c.name, formatProviders(rowRange.Providers(testSchemas, column(c.column), rowRange.Range)), c.want)
	}
}

func TestAColumnIsFoundByIDAndNotByName(t *testing.T) {
	rowRange := rowRangesOf(t, bucketOf("inserted ids=0-9 version=1"))[0]
	renamed := schema.Field{ID: columnA, Name: "renamed", Type: intType}
	expect(t, "a renamed column", formatProviders(rowRange.Providers(testSchemas, renamed, rowRange.Range)), "inserted")
	addedAgain := schema.Field{ID: 99, Name: "a", Type: intType}
	expect(t, "a new column of an old name",
		formatProviders(rowRange.Providers(testSchemas, addedAgain, rowRange.Range)), "")
}

func TestEachPartOfARowRangeHasItsOwnVectorFile(t *testing.T) {
	rowRange := rowRangesOf(t, bucketOf(
		"inserted ids=0-9 version=1",
		"old.vector.parquet ids=0-9 version=1 columns=embedding",
		"new.vector.parquet ids=3-5 version=2 columns=embedding",
		"ignored.blob ids=0-7 version=1 columns=photo",
	))[0]
	got := join(rowRange.SplitAtVectorFiles(rowRange.Range), ", ", func(rows Range) string {
		return formatRange(rows) + " " + formatProviders(rowRange.Providers(testSchemas, column("embedding"), rows))
	})
	expect(t, "the providers", got, "0-2 old.vector.parquet, 3-5 new.vector.parquet, 6-9 old.vector.parquet")
}

func TestBlobFilesComeNewestFirst(t *testing.T) {
	rowRange := rowRangesOf(t, bucketOf(
		"inserted ids=0-9 version=1",
		"low.blob ids=0-4 version=1 columns=photo",
		"high.blob ids=5-9 version=1 columns=photo",
		"update.blob ids=4-6 version=2 columns=photo",
		"other-column.blob ids=0-9 version=3 columns=c",
	))[0]
	got := fileNames(rowRange.BlobFiles(testSchemas, columnPhoto, parseRange("0-4")))
	expect(t, "the files of the rows 0-4", got, "update.blob low.blob")
}

func TestAColumnWithoutAFileIsAllNull(t *testing.T) {
	rowRange := rowRangesOf(t, bucketOf("inserted ids=0-9 version=1 columns=a"))[0]
	if nulls := rowRange.ColumnStats(testSchemas, column("b")).Nulls; !nulls.Valid || nulls.N != 10 {
		t.Errorf("the column has %v nulls", nulls)
	}
}

func TestACompactionKeepsTheVersionOfEachColumn(t *testing.T) {
	columns := testTable.Fields[:3]
	task := Task(rowRangesOf(t, bucketOf(
		"f1 ids=0-9 version=1",
		"f2 ids=10-19 version=2",
		"update ids=0-9 version=5 columns=b",
	)))
	lowest, highest := task.Versions()
	versions := task.ColumnVersions(testSchemas, columns)
	if lowest != 1 || highest != 5 || versions == nil || !slices.Equal(*versions, []int64{2, 5, 2}) {
		t.Fatalf("the versions are %d to %d, and %v by column", lowest, highest, versions)
	}

	output := bucketOf("output ids=0-19 version=5 columns=a,b,c")
	output.Files[0].WriteColumnSequence = versions
	if got := rowRangesOf(t, output)[0].versionOf(testSchemas, column("a")); got != 2 {
		t.Errorf("after the compaction, the column a has the version %d", got)
	}
	if got := task[1:].ColumnVersions(testSchemas, columns); got != nil {
		t.Errorf("columns of one version have the list %v", *got)
	}
}
