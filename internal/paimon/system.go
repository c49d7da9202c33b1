package paimon

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// SystemTable is a read-only view of a table's metadata. It has the same columns as Paimon's system table of that name.
type SystemTable struct {
	Fields schema.Fields
	rows   func(context.Context, *Table, *State) ([][]value.Value, error)
}

// SystemTables holds the system tables by name. SQL reads one as in SELECT * FROM `orders$snapshots`.
var SystemTables = map[string]SystemTable{
	"snapshots": {rows: snapshotRows, Fields: ListFields(`
		snapshot_id# schema_id# commit_user commit_identifier# commit_kind commit_time~
		base_manifest_list delta_manifest_list changelog_manifest_list
		total_record_count# delta_record_count# changelog_record_count#
		watermark# next_row_id# operation writer_version`)},
	"schemas": {rows: schemaRows, Fields: ListFields(`
		schema_id# fields partition_keys primary_keys options comment update_time~`)},
	"files": {rows: fileRows, Fields: ListFields(`
		partition bucket% file_path file_format schema_id# level% record_count# file_size_in_bytes#
		min_key max_key null_value_counts min_value_stats max_value_stats min_sequence_number# max_sequence_number#
		creation_time~ deleteRowCount# file_source first_row_id# write_cols*`)},
	"partitions": {rows: partitionRows, Fields: ListFields(`
		partition record_count# file_size_in_bytes# file_count# last_update_time~
		created_at~ created_by updated_by options total_buckets% done? deleted_record_count#`)},
	"table_indexes": {rows: indexRows, Fields: ListFields(`
		partition bucket% index_type file_name file_size# row_count#
		row_range_start# row_range_end# index_field_id% index_field_name`)},
	"tags": {rows: tagRows, Fields: ListFields(`
		tag_name snapshot_id# schema_id# commit_time~ record_count# create_time~ time_retained`)},
	"consumers": {rows: consumerRows, Fields: ListFields("consumer_id next_snapshot_id#")},
	"options":   {rows: optionRows, Fields: ListFields("key value")},
}

// ListFields turns a list of column names, separated by white space, into columns. A column is a STRING, unless its
// name is followed by one of these characters:
//
//	#  BIGINT         ?  BOOLEAN          @  TIMESTAMP_LTZ(3)
//	%  INT            *  ARRAY<STRING>    ~  TIMESTAMP(3)
func ListFields(names string) (fields schema.Fields) {
	types := map[byte]schema.Type{
		'#': {Kind: schema.BigInt},
		'%': {Kind: schema.Int},
		'?': {Kind: schema.Boolean},
		'*': schema.ArrayOf(value.StringType),
		'@': {Kind: schema.TimestampLTZ, Precision: 3},
		'~': {Kind: schema.Timestamp, Precision: 3},
	}
	for name := range strings.FieldsSeq(names) {
		if t, marked := types[name[len(name)-1]]; marked {
			fields = append(fields, schema.Field{Name: name[:len(name)-1], Type: t})
		} else {
			fields = append(fields, schema.Field{Name: name, Type: value.StringType})
		}
	}
	return fields
}

// Rows returns the system table's rows for a state of the table, which is its files after one commit. Trailing columns
// that merger does not fill are null.
func (s SystemTable) Rows(ctx context.Context, t *Table, state *State) ([][]value.Value, error) {
	rows, err := s.rows(ctx, t, state)
	for i, row := range rows {
		rows[i] = append(row, make([]value.Value, len(s.Fields)-len(row))...)
	}
	return rows, err
}

func textOrNull(text string) value.Value { return value.Value{S: text, Valid: text != ""} }

func intOrNull(n *int64) value.Value {
	if n == nil {
		return value.Value{}
	}
	return value.Int(*n)
}

// clockTime converts Unix milliseconds to a TIMESTAMP that shows the time in UTC.
func clockTime(millis int64) value.Value { return value.Int(millis).WallClock(time.UTC) }

func jsonText(v any) value.Value {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // The callers pass values that were parsed from JSON, which always encode.
	return value.Text(strings.TrimSpace(text.String()))
}

func snapshotRows(ctx context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	ids, err := t.SnapshotIDs(ctx)
	for _, id := range ids {
		s, err := t.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		if s == nil {
			continue // The snapshot has expired since the listing.
		}
		changelogRecords := value.Value{N: s.ChangelogRecordCount, Valid: s.ChangelogRecordCount != 0}
		rows = append(rows, []value.Value{
			value.Int(s.ID), value.Int(s.SchemaID),
			value.Text(s.CommitUser), value.Int(s.CommitIdentifier), value.Text(s.CommitKind), clockTime(s.TimeMillis),
			value.Text(s.BaseManifestList), value.Text(s.DeltaManifestList), textOrNull(s.ChangelogManifestList),
			value.Int(s.TotalRecordCount), value.Int(s.DeltaRecordCount), changelogRecords,
			intOrNull(s.Watermark), intOrNull(s.NextRowID),
		})
	}
	return rows, err
}

func schemaRows(ctx context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	ids, err := schemaIDs(ctx, t.Store, t.Folder)
	for _, id := range ids {
		f, err := readSchemaFile(ctx, t.Store, t.Folder, id)
		if err != nil {
			return nil, err
		}
		rows = append(rows, []value.Value{
			value.Int(id), jsonText(f.Fields), jsonText(f.PartitionKeys), jsonText(f.PrimaryKeys), jsonText(f.Options),
			textOrNull(f.Comment), clockTime(f.TimeMillis),
		})
	}
	return rows, err
}

func tagRows(ctx context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	tags, err := t.Tags(ctx)
	for _, tag := range tags {
		row := []value.Value{
			value.Text(tag.Name), value.Int(tag.ID), value.Int(tag.SchemaID),
			clockTime(tag.TimeMillis), value.Int(tag.TotalRecordCount),
		}
		if tag.TimeToLive > 0 {
			row = append(row, clockTime(tag.Created.UnixMilli()), value.Text(javaDuration(tag.TimeToLive)))
		}
		rows = append(rows, row)
	}
	return rows, err
}

// zeroUnits matches the zero minutes and zero seconds that Go prints in a duration, and that Java omits.
var zeroUnits = regexp.MustCompile(`([hm])(?:0m0s|0m|0s)`)

// javaDuration formats a duration as Java does, such as "PT1H30M".
func javaDuration(d time.Duration) string {
	return "PT" + strings.ToUpper(zeroUnits.ReplaceAllString(d.String(), "$1"))
}

func consumerRows(ctx context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	consumers, err := t.Consumers(ctx)
	for _, c := range consumers {
		rows = append(rows, []value.Value{value.Text(c.ID), value.Int(c.NextSnapshot)})
	}
	return rows, err
}

func optionRows(_ context.Context, t *Table, _ *State) (rows [][]value.Value, err error) {
	for _, key := range slices.Sorted(maps.Keys(t.Schema.Options)) {
		rows = append(rows, []value.Value{value.Text(key), value.Text(t.Schema.Options[key])})
	}
	return rows, nil
}
