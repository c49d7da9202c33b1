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

// PartitionTexts spells the values of a bucket's partition, each after its column's name and = if named.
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

func partitionRows(_ context.Context, t *Table, state *State) (rows [][]value.Value, err error) {
	const records, bytes, files, updated, deleted = 1, 2, 3, 4, 11
	byName := map[string][]value.Value{}
	for _, bucket := range state.Buckets() {
		texts, err := t.PartitionTexts(bucket.ID, true)
		if err != nil {
			return nil, err
		}
		name := strings.Join(texts, "/")
		zero := value.Int(0)
		if byName[name] == nil {
			byName[name] = []value.Value{value.Text(name), zero, zero, zero, 9: value.Int(int64(t.Options.Buckets)), value.Bool(false), zero}
		}
		row := byName[name]
		masked := bucket.Masked()
		for _, f := range bucket.Files {
			row[records].N, row[bytes].N, row[files].N, row[deleted].N = row[records].N+f.Rows, row[bytes].N+f.Size, row[files].N+1, row[deleted].N+masked[f.Name]
			row[updated] = value.Int(max(row[updated].N, clockTime(intOrNull(f.CreationMillis).N).N))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		rows = append(rows, byName[name])
	}
	return rows, nil
}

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
			path, _ := t.filePath(bucket.ID, f.Name) // The partition has been read above.
			rows = append(rows, slices.Concat([]value.Value{
				value.Text("{" + strings.Join(partition, ", ") + "}"), value.Int(int64(bucket.ID.Bucket)), value.Text(t.Store.Location(path)),
				value.Text(strings.TrimPrefix(filepath.Ext(f.Name), ".")), value.Int(f.SchemaID), value.Int(int64(f.Level)), value.Int(f.Rows), value.Int(f.Size),
				t.Layout.buckets.formatKey(t, f.MinKey), t.Layout.buckets.formatKey(t, f.MaxKey),
			}, t.statsTexts(f, written), []value.Value{
				value.Int(f.MinSequence), value.Int(f.MaxSequence), clockTime(intOrNull(f.CreationMillis).N), intOrNull(f.DeleteRows),
				value.Text(map[bool]string{false: Append, true: Compact}[f.Compacted()]), intOrNull(f.FirstRowID), textList(f.WriteColumns),
			}))
		}
	}
	return rows, nil
}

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

// javaText spells a value as Java's toString does. Bytes, for which that is an address, are in base64.
func javaText(t *schema.Type, v value.Value) string {
	if !v.Valid {
		return "null"
	}
	return partitionText(t, v, true)
}

// statsTexts returns the null counts, the minima and the maxima of today's columns in a file.
func (t *Table) statsTexts(f *DataFile, written *schema.Table) []value.Value {
	fields := t.Schema.Fields
	extents := f.Extents(written, t.Schema.Fields)
	var counts, minima, maxima []string
	for _, name := range slices.Sorted(slices.Values(fields.Names())) {
		at := fields.Index(name)
		counts = append(counts, name+"="+javaText(&schema.Type{Kind: schema.BigInt}, extents[at].Nulls))
		minima = append(minima, name+"="+javaText(&fields[at].Type, extents[at].Min))
		maxima = append(maxima, name+"="+javaText(&fields[at].Type, extents[at].Max))
	}
	spell := func(entries []string) value.Value { return value.Text("{" + strings.Join(entries, ", ") + "}") }
	return []value.Value{spell(counts), spell(minima), spell(maxima)}
}
