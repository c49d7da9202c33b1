package paimon

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// A system table is a read-only view of a table's metadata, with the same columns as in Paimon's Java library. This
// file computes those that describe data files. A bucket is one shard of a table's partition.

// PartitionTexts formats the partition values of a bucket as text. If named is set, each has the form "column=value".
func (t *Table) PartitionTexts(id BucketID, named bool) (texts []string, err error) {
	values, err := t.PartitionValues(id)
	for i, v := range values {
		f := &t.Schema.Fields[t.partitionKey[i]]
		text := string(value.AppendPlain(nil, &f.Type, v))
		if f.Type.Kind.IsTimestamp() {
			text = strings.Replace(text, "T", " ", 1)
		}
		if named {
			text = f.Name + "=" + text
		}
		texts = append(texts, text)
	}
	return texts, err
}

// partitionRows returns the rows of the system table $partitions.
func partitionRows(_ context.Context, t *Table, state *State) (rows [][]value.Value, err error) {
	// The positions of the columns that merger fills.
	const (
		nameAt, recordsAt, bytesAt, filesAt, updatedAt = 0, 1, 2, 3, 4
		bucketsAt, doneAt, deletedAt                   = 9, 10, 11
	)
	byName := map[string][]value.Value{}
	for _, bucket := range state.Buckets() {
		texts, err := t.PartitionTexts(bucket.ID, true)
		if err != nil {
			return nil, err
		}
		name := strings.Join(texts, "/")
		if byName[name] == nil {
			zero := value.Int(0)
			byName[name] = []value.Value{
				nameAt: value.Text(name), recordsAt: zero, bytesAt: zero, filesAt: zero,
				bucketsAt: value.Int(int64(t.Options.Buckets)), doneAt: value.Bool(false), deletedAt: zero,
			}
		}
		row := byName[name]
		deleted := bucket.DeletedRowCounts()
		for _, f := range bucket.Files {
			row[recordsAt].N += f.Rows
			row[bytesAt].N += f.Size
			row[filesAt].N++
			row[deletedAt].N += deleted[f.Name]
			row[updatedAt] = value.Int(max(row[updatedAt].N, f.creationTime().N))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		rows = append(rows, byName[name])
	}
	return rows, nil
}

func (f *DataFile) creationTime() value.Value { return clockTime(intOrNull(f.CreationMillis).N) }

// fileRows returns the rows of the system table $files.
func fileRows(ctx context.Context, t *Table, state *State) (rows [][]value.Value, err error) {
	for _, bucket := range state.Buckets() {
		partition, err := t.PartitionTexts(bucket.ID, false)
		if err != nil {
			return nil, err
		}
		for _, f := range bucket.Files {
			written, err := t.SchemaAt(ctx, f.SchemaID)
			if err != nil {
				return nil, err
			}
			path, _ := t.filePath(bucket.ID, f.Name) // Only a bad partition can fail, and PartitionTexts has read it.
			format := strings.TrimPrefix(filepath.Ext(f.Name), ".")
			nullCounts, minima, maxima := t.formatStats(f, written)
			source := Append
			if f.Compacted() {
				source = Compact
			}
			rows = append(rows, []value.Value{
				inBraces(partition), value.Int(int64(bucket.ID.Bucket)),
				value.Text(t.Store.Location(path)), value.Text(format),
				value.Int(f.SchemaID), value.Int(int64(f.Level)), value.Int(f.Rows), value.Int(f.Size),
				t.Layout.buckets.formatKey(t, f.MinKey), t.Layout.buckets.formatKey(t, f.MaxKey),
				nullCounts, minima, maxima,
				value.Int(f.MinSequence), value.Int(f.MaxSequence), f.creationTime(), intOrNull(f.DeleteRows),
				value.Text(source), intOrNull(f.FirstRowID), textList(f.WriteColumns),
			})
		}
	}
	return rows, nil
}

// inBraces formats texts as "{a, b}".
func inBraces(texts []string) value.Value { return value.Text("{" + strings.Join(texts, ", ") + "}") }

// textList returns an ARRAY of the texts, or NULL for nil.
func textList(texts *[]string) value.Value {
	if texts == nil {
		return value.Value{}
	}
	members := make([]value.Value, len(*texts))
	for i, text := range *texts {
		members[i] = value.Text(text)
	}
	return value.Nest(members)
}

// javaText formats a value as Java's toString does in Paimon. The exception is a binary string, for which Java prints
// only the array's identity, and merger prints base64.
func javaText(t *schema.Type, v value.Value) string {
	if !v.Valid {
		return "null"
	}
	return partitionText(t, v, true)
}

// formatStats formats a file's statistics for the table's current columns, each result as "{a=1, b=2}".
func (t *Table) formatStats(f *DataFile, written *schema.Table) (nullCounts, minima, maxima value.Value) {
	fields := t.Schema.Fields
	stats := f.ColumnStats(written, fields)
	var nullTexts, minTexts, maxTexts []string
	for _, name := range slices.Sorted(slices.Values(fields.Names())) {
		at := fields.Index(name)
		nullTexts = append(nullTexts, name+"="+javaText(&schema.Type{Kind: schema.BigInt}, stats[at].Nulls))
		minTexts = append(minTexts, name+"="+javaText(&fields[at].Type, stats[at].Min))
		maxTexts = append(maxTexts, name+"="+javaText(&fields[at].Type, stats[at].Max))
	}
	return inBraces(nullTexts), inBraces(minTexts), inBraces(maxTexts)
}
