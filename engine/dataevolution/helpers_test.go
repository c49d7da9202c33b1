package dataevolution

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/schema"
)

// The field ids of the test table.
const (
	columnA = iota + 1
	columnB
	columnC
	columnAddress
	fieldCity
	fieldZip
	columnPhoto
	columnEmbedding
)

var (
	intType = schema.Type{Kind: schema.Int}

	// testTable has the columns a, b, c, address ROW<city, zip>, photo and embedding. The last two stand for a BLOB
	// and a VECTOR column: the name of a file says whether the file is a dedicated file.
	testTable = &schema.Table{Fields: schema.Fields{
		{ID: columnA, Name: "a", Type: intType},
		{ID: columnB, Name: "b", Type: intType},
		{ID: columnC, Name: "c", Type: intType},
		{ID: columnAddress, Name: "address", Type: schema.Type{Kind: schema.Row, Fields: []schema.Field{
			{ID: fieldCity, Name: "city", Type: intType},
			{ID: fieldZip, Name: "zip", Type: intType},
		}}},
		{ID: columnPhoto, Name: "photo", Type: intType},
		{ID: columnEmbedding, Name: "embedding", Type: intType},
	}}
	testSchemas = Schemas{0: testTable}
)

func column(name string) schema.Field { return testTable.Fields[testTable.Fields.Index(name)] }

// file parses the description of a data file, such as "f1 ids=0-9 version=2 columns=a,b bytes=50".
//
// The first word is the file's name. A name that ends in ".blob" or has ".vector." makes a dedicated file. A file that
// has no row ids yet gives "rows=10" in place of its ids. By default, a file has the columns a, b, c and address, one
// byte, and no version.
func file(description string) *paimon.DataFile {
	words := strings.Fields(description)
	parsed := &paimon.DataFile{Name: words[0], Size: 1, WriteColumns: &[]string{"a", "b", "c", "address"}}
	for _, word := range words[1:] {
		key, text, _ := strings.Cut(word, "=")
		switch key {
		case "ids":
			ids := parseRange(text)
			parsed.FirstRowID = &ids.First
			parsed.Rows = ids.Len()
		case "rows":
			parsed.Rows = parseNumber(text)
		case "version":
			parsed.MinSequence = parseNumber(text)
			parsed.MaxSequence = parsed.MinSequence
		case "columns":
			parsed.WriteColumns = new(strings.Split(text, ","))
		case "bytes":
			parsed.Size = parseNumber(text)
		default:
			panic("unknown word in the description of a file: " + word)
		}
	}
	return parsed
}

func parseNumber(text string) int64 {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return number
}

// parseRange parses the first and the last id, as in "0-9".
func parseRange(text string) Range {
	first, last, _ := strings.Cut(text, "-")
	return Range{parseNumber(first), parseNumber(last) + 1}
}

func formatRange(ids Range) string { return fmt.Sprint(ids.First, "-", ids.End-1) }

// join formats each element of a list, and puts a separator between the results.
func join[T any](elements []T, separator string, format func(T) string) string {
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i] = format(element)
	}
	return strings.Join(texts, separator)
}

func fileNames(files []*paimon.DataFile) string {
	return join(files, " ", func(file *paimon.DataFile) string { return file.Name })
}

func bucketOf(descriptions ...string) *paimon.Bucket {
	bucket := &paimon.Bucket{}
	for _, description := range descriptions {
		bucket.Files = append(bucket.Files, file(description))
	}
	return bucket
}

// inBucket returns files as those of a change.
func inBucket(descriptions ...string) (files []paimon.BucketFile) {
	for _, description := range descriptions {
		files = append(files, paimon.BucketFile{DataFile: file(description)})
	}
	return files
}

// withDeletedRows gives a bucket a deletion vector for the row range whose anchor has a name.
func withDeletedRows(bucket *paimon.Bucket, anchor string, count int) *paimon.Bucket {
	// The type of a deletion vector's description is not exported, so it is built from JSON.
	index := &paimon.IndexFile{}
	description := fmt.Sprintf(`{"Ranges": [{"DataFile": %q, "Cardinality": %d}]}`, anchor, count)
	if err := json.Unmarshal([]byte(description), index); err != nil {
		panic(err)
	}
	bucket.Indexes = append(bucket.Indexes, index)
	return bucket
}

// globalIndex returns a B-tree index on the column a. The index does not say from which snapshot it was built.
func globalIndex(name, ids string) *paimon.IndexFile {
	rows := parseRange(ids)
	global := &paimon.GlobalIndex{First: rows.First, Last: rows.End - 1, FieldID: columnA}
	return &paimon.IndexFile{Name: name, IndexType: "btree", Global: global}
}

func withIndexes(bucket *paimon.Bucket, indexes ...*paimon.IndexFile) *paimon.Bucket {
	bucket.Indexes = append(bucket.Indexes, indexes...)
	return bucket
}

func formatIndexes(indexes []*paimon.IndexFile) string {
	return join(indexes, " ", func(index *paimon.IndexFile) string {
		return index.Name + ":" + formatRange(IndexRange(index))
	})
}

func rowRangesOf(t *testing.T, bucket *paimon.Bucket) []*RowRange {
	t.Helper()
	rowRanges, err := RowRanges(bucket)
	if err != nil {
		t.Fatal(err)
	}
	return rowRanges
}

// optionsOf parses options such as "compaction.min.file-num=2" for a data-evolution table. The target file size is
// 100 bytes, and opening a file costs 1 byte.
func optionsOf(t *testing.T, settings ...string) *Options {
	t.Helper()
	values := map[string]string{dataEvolutionKey: "true", "source.split.open-file-cost": "1"}
	for _, setting := range settings {
		key, text, _ := strings.Cut(setting, "=")
		values[key] = text
	}
	reader := option.NewReader(values)
	files := paimon.Options{TargetFileBytes: 100, TracksRows: values[dataEvolutionKey] == "true"}
	options := ParseOptions(reader, files)
	if err := reader.Err(); err != nil {
		t.Fatal(err)
	}
	return &options
}

// oneBucket is the state of a table that has a single bucket.
type oneBucket struct{ bucket *paimon.Bucket }

func (s oneBucket) Bucket(paimon.BucketID) *paimon.Bucket { return s.bucket }

func (s oneBucket) Buckets() []*paimon.Bucket { return []*paimon.Bucket{s.bucket} }

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}
