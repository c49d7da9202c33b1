package paimon

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// A table is divided into partitions by the values of its partition columns, and each partition into numbered buckets.
// A BucketID holds the partition's encoded values and the bucket's number.

// PartitionValues returns the values of a bucket's partition columns.
func (t *Table) PartitionValues(id BucketID) ([]value.Value, error) {
	row, err := readCountedRow([]byte(id.Partition), t.Schema.Fields, t.partitionKey)
	if err != nil {
		return nil, err
	}
	values := make([]value.Value, len(t.partitionKey))
	for i, column := range t.partitionKey {
		values[i] = row[column]
	}
	return values, nil
}

// BucketFolder returns the folder of a bucket's files within the table, such as "day=2024-01-01/bucket-3".
func (t *Table) BucketFolder(id BucketID) (string, error) {
	texts, err := t.folderTexts(id)
	if err != nil {
		return "", err
	}
	folder := ""
	for i, column := range t.Schema.PartitionKeys {
		folder += folderName(column, texts[i]) + "/"
	}
	return folder + "bucket-" + strconv.Itoa(int(id.Bucket)), nil
}

// folderTexts formats a bucket's partition values for use in folder names. The texts are not escaped yet.
//
// A null, a blank string and a value that equals Options.defaultPartition all give the same folder. That does no harm,
// because the table's metadata holds the true values for each file, and file names are unique.
func (t *Table) folderTexts(id BucketID) ([]string, error) {
	values, err := t.PartitionValues(id)
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(values))
	for i, v := range values {
		typ := &t.Schema.Fields[t.partitionKey[i]].Type
		texts[i] = t.Options.defaultPartition
		if v.Valid && (!typ.Kind.IsText() || !value.IsBlank(v.S)) {
			texts[i] = partitionText(typ, v, t.Options.LegacyPartitionNames)
		}
	}
	return texts, nil
}

func folderName(column, text string) string { return escapePath(column) + "=" + escapePath(text) }

// longestFileName is as long as the longest path that merger writes below a partition's folder.
var longestFileName = "bucket-2147483647/data-" + uuid.Nil.String() + "-0.vector.parquet" + sidecarSuffix

// checkPartition fails if the name of a partition's folder, or the path of a file in it, would not suit the store.
func (t *Table) checkPartition(id BucketID) error {
	texts, err := t.folderTexts(id)
	if err != nil || len(texts) == 0 {
		return err
	}
	columns := t.Schema.PartitionKeys
	columnError := func(i int, cause error) error {
		const hint = "shorten or correct the value, or partition by a part or a hash of it"
		return fmt.Errorf("the value %s of the partition column %s cannot be part of a folder's path: %w; %s",
			value.Excerpt(texts[i]), columns[i], cause, hint)
	}
	names := make([]string, len(texts))
	longest := 0
	for i, text := range texts {
		names[i] = folderName(columns[i], text)
		if err := storage.CheckName(t.Store, names[i]); err != nil {
			return columnError(i, err)
		}
		if len(names[i]) > len(names[longest]) {
			longest = i
		}
	}
	if err := storage.CheckPathLength(t.Store, t.path(path.Join(names...), longestFileName)); err != nil {
		return columnError(longest, err)
	}
	return nil
}

// partitionText formats a value that is not null. With asJava, dates, times and timestamps are formatted as Java's
// toString formats Paimon's internal values, in which a date is a number of days and a time a number of milliseconds.
func partitionText(typ *schema.Type, v value.Value, asJava bool) string {
	switch {
	case asJava && (typ.Kind == schema.Date || typ.Kind == schema.Time):
		return strconv.FormatInt(v.N, 10)
	case asJava && typ.Kind.IsTimestamp():
		// Java's LocalDateTime omits trailing zeros of the fraction, three at a time, and then the seconds if they are
		// 0.
		text := string(value.AppendTimestamp(nil, v, 9, 'T'))
		text = strings.TrimSuffix(strings.TrimSuffix(text, "000"), "000")
		return strings.TrimSuffix(strings.TrimSuffix(text, ":00.000"), ".000")
	}
	return string(value.AppendPlain(nil, typ, v))
}

// escapePath percent-encodes the same characters as Paimon does in a partition's folder name.
func escapePath(text string) string {
	var escaped []byte
	for _, c := range []byte(text) {
		if c < ' ' || c == 0x7f || strings.IndexByte(`"#%'*/:=?\{}[]^`, c) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
