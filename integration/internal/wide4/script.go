package wide4

import (
	"fmt"
	"slices"
	"strings"
)

type column struct{ name, typ string }

// valueColumns holds the columns of one sequence group. The first is the sequence.
var valueColumns = []column{
	{"seq", "BIGINT"},
	{"qty", "INT"},
	{"hits", "BIGINT"},
	{"ref", "BIGINT"},
	{"score", "DOUBLE"},
	{"amount", "DECIMAL(12, 2)"},
	{"status", "STRING"},
	{"name", "STRING"},
	{"token", "STRING"},
	{"seen", "TIMESTAMP(3)"},
}

var suffixes = []string{"", "2"}

// suffixes returns one suffix for each copy of valueColumns in a sequence group. The suffix is added to the column
// names.
func (s Shape) suffixes() []string {
	if s.Wide {
		return suffixes
	}
	return suffixes[:1]
}

func groupName(group int) string { return string(rune('a' + group)) }

// formatColumns lists columns as SQL text, five to a line. The format takes a column's name and its type.
func formatColumns(format string, columns []column) string {
	var lines []string
	for line := range slices.Chunk(columns, 5) {
		var formatted []string
		for _, c := range line {
			formatted = append(formatted, fmt.Sprintf(format, c.name, c.typ))
		}
		lines = append(lines, strings.Join(formatted, ", "))
	}
	return "  " + strings.Join(lines, ",\n  ")
}

// Script returns the SQL text of the job.
func (s Shape) Script() string {
	key := []column{{"id", "BIGINT"}}
	partitioning := ""
	format := "json"
	bound := " 'scan.bounded.mode' = 'latest-offset',"
	settings := ""
	if s.TextKeys {
		key[0].typ = "STRING"
	}
	if s.Daily {
		key = append(key, column{"dt", "STRING"})
		partitioning = " PARTITIONED BY (dt)"
	}
	if s.Debezium {
		// Flink refuses a union of change streams without this setting.
		format = "debezium-json"
		settings = "SET 'table.exec.sink.upsert-materialize' = 'NONE';\n"
	}
	if s.Endless {
		bound = ""
	}
	var fields []column
	for _, suffix := range s.suffixes() {
		for _, c := range valueColumns {
			fields = append(fields, column{c.name + suffix, c.typ})
		}
	}
	var columns, options, sources, queries []string
	for group := range s.groups() {
		name := groupName(group)
		columns = append(columns, formatColumns(name+"_%s %s", fields))
		members := strings.Join(strings.Fields(formatColumns(name+"_%[1]s", fields[1:])), "")
		options = append(options, fmt.Sprintf("  'fields.%s_seq.sequence-group' = '%s'", name, members))
		if !s.NoSums {
			options = append(options, fmt.Sprintf("  'fields.%s_hits.aggregate-function' = 'sum'", name))
		}
		if s.Only != "" && !strings.Contains(s.Only, name) {
			continue
		}
		keyColumns := formatColumns("%s %s", key)
		if s.Keyed {
			keyColumns += " PRIMARY KEY NOT ENFORCED"
		}
		sources = append(sources,
			fmt.Sprintf(sourceScript, name, keyColumns, formatColumns("`%s` %s", fields), bound, format))
		outputs := slices.Repeat([]string{formatColumns("CAST(NULL AS %[2]s)", fields)}, s.groups())
		outputs[group] = formatColumns("`%[1]s`", fields)
		keyNames := formatColumns("%[1]s", key)
		query := fmt.Sprintf("SELECT\n%s,\n%s\nFROM `%s`", keyNames, strings.Join(outputs, ",\n"), name)
		queries = append(queries, query)
	}
	return fmt.Sprintf(jobScript,
		settings,
		formatColumns("%s %s", key),
		strings.Join(columns, ",\n"),
		strings.TrimSpace(formatColumns("%[1]s", key)),
		partitioning,
		s.Options+strings.Join(options, ",\n"),
		strings.Join(sources, ""),
		strings.Join(queries, "\nUNION ALL\n"))
}

const jobScript = "-- The wide4 benchmark job. " +
	`WAREHOUSE, BROKERS, PREFIX and DV (true or false) come from the environment.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;
%s
CREATE TABLE IF NOT EXISTS wide (
%s,
%s,
  PRIMARY KEY (%s) NOT ENFORCED
)%s WITH (
  'bucket' = '2',
  'merge-engine' = 'partial-update',
  'deletion-vectors.enabled' = '${DV}',
%s
);
%s
INSERT INTO wide
%s;
`

const sourceScript = "\nCREATE TEMPORARY TABLE `%s`" + ` (
%s,
%s
) WITH (
  'connector' = 'kafka', 'topic' = '${PREFIX}-%[1]s', 'properties.bootstrap.servers' = '${BROKERS}',
  'properties.group.id' = '${PREFIX}', 'scan.startup.mode' = 'earliest-offset',%[4]s
  'format' = '%[5]s'
);
`
