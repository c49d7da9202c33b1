package paimon

import (
	"context"
	"maps"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// SystemTable describes a table's own metadata, under the names that Paimon gives to these columns.
type SystemTable struct {
	Fields schema.Fields
	Rows   func(context.Context, *Table, *State) ([][]value.Value, error)
}

// SystemTables are read as `t$name`.
var SystemTables = map[string]SystemTable{
	"snapshots": {ListFields("snapshot_id# schema_id# commit_user commit_identifier# commit_kind commit_time@ " +
		"total_record_count# delta_record_count# changelog_record_count#"), snapshotRows},
	"files": {ListFields("partition bucket# file_path schema_id# level# record_count# file_size_in_bytes# " +
		"min_sequence_number# max_sequence_number# masked_count#"), fileRows},
	"options": {ListFields("key value"), optionRows},
}

// ListFields reads names that end in # for a number, @ for a time, and neither for text.
func ListFields(names string) (fields schema.Fields) {
	for name := range strings.FieldsSeq(names) {
		t := schema.Type{Kind: schema.VarChar, Precision: schema.Unbounded}
		if strings.HasSuffix(name, "#") {
			t = schema.Type{Kind: schema.BigInt}
		} else if strings.HasSuffix(name, "@") {
			t = schema.Type{Kind: schema.TimestampLTZ, Precision: 3}
		}
		fields = append(fields, schema.Field{Name: strings.TrimRight(name, "#@"), Type: t})
	}
	return fields
}

func snapshotRows(ctx context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	ids, err := t.SnapshotIDs(ctx)
	for _, id := range ids {
		s, err := t.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		if s != nil {
			rows = append(rows, []value.Value{
				value.Int(s.ID), value.Int(s.SchemaID), value.Text(s.CommitUser), value.Int(s.CommitIdentifier), value.Text(s.CommitKind),
				value.Int(s.TimeMillis), value.Int(s.TotalRecordCount), value.Int(s.DeltaRecordCount), value.Int(s.ChangelogRecordCount),
			})
		}
	}
	return rows, err
}

func fileRows(_ context.Context, t *Table, state *State) (rows [][]value.Value, err error) {
	for _, bucket := range state.Buckets() {
		values, err := t.PartitionValues(bucket.ID)
		if err != nil {
			return nil, err
		}
		var partition []string
		for i, column := range t.partitionKey {
			partition = append(partition, string(value.AppendPlain(nil, &t.Schema.Fields[column].Type, values[i])))
		}
		masked := bucket.Masked()
		for _, f := range bucket.Files {
			path, _ := t.filePath(bucket.ID, f.Name) // The partition has been read above.
			rows = append(rows, []value.Value{
				value.Text("{" + strings.Join(partition, ", ") + "}"), value.Int(int64(bucket.ID.Bucket)), value.Text(t.Store.Location(path)),
				value.Int(f.SchemaID), value.Int(int64(f.Level)), value.Int(f.Rows), value.Int(f.Size),
				value.Int(f.MinSequence), value.Int(f.MaxSequence), value.Int(masked[f.Name]),
			})
		}
	}
	return rows, nil
}

func optionRows(_ context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	for _, key := range slices.Sorted(maps.Keys(t.Schema.Options)) {
		rows = append(rows, []value.Value{value.Text(key), value.Text(t.Schema.Options[key])})
	}
	return rows, nil
}
