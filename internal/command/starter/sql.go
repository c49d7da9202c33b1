package starter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/sql"
	"merger/schema"
)

// spell is Type.String without any NOT NULL, which a later record might break.
func spell(t schema.Type) string {
	var members []string
	switch t.Kind {
	case schema.Array:
		return "ARRAY<" + spell(*t.Member(0)) + ">"
	case schema.Map:
		return "MAP<" + spell(*t.Member(0)) + ", " + spell(*t.Member(1)) + ">"
	case schema.Row:
		for _, f := range t.Fields {
			members = append(members, sql.QuoteNames(f.Name)+" "+spell(f.Type))
		}
		return "ROW<" + strings.Join(members, ", ") + ">"
	case schema.TimestampLTZ:
		return fmt.Sprintf("TIMESTAMP_LTZ(%d)", t.Precision)
	}
	return t.Nullable().String()
}

func table(key schema.Field, streams []*stream) string {
	text := "CREATE TABLE IF NOT EXISTS wide (\n  " + sql.QuoteNames(key.Name) + " " + spell(key.Type) + ",\n"
	options := ""
	for _, s := range streams {
		var members []string
		text += "  -- From " + s.source + "\n"
		for i, f := range s.fields {
			if i != s.key {
				text += "  " + sql.QuoteNames(s.columns[i]) + " " + spell(f.Type) + ",\n"
			}
			if i != s.key && i != s.sequence {
				members = append(members, s.columns[i])
			}
		}
		if members == nil {
			members = s.columns[s.sequence:][:1]
		}
		options += fmt.Sprintf(",\n  'fields.%s.sequence-group' = '%s'", s.columns[s.sequence], strings.Join(members, ","))
	}
	return text + "  PRIMARY KEY (" + sql.QuoteNames(key.Name) + ") NOT ENFORCED\n) WITH (\n" +
		"  -- GUESS: each column keeps its newest value. To add one up instead, set 'fields.NAME.aggregate-function' = 'sum'.\n" +
		"  'merge-engine' = 'partial-update'" + options + "\n);\n"
}

func (r *Request) source(s *stream) string {
	text := fmt.Sprintf("-- The types are those of the last %s.\n", output.Count(int64(s.messages), "record"))
	if s.unread > 0 {
		text += fmt.Sprintf("-- GUESS: %d of them cannot be read like this, and would be dead letters.\n", s.unread)
	}
	text += "CREATE TEMPORARY TABLE " + sql.QuoteNames(s.source) + " (\n"
	for i, f := range s.fields {
		text += "  " + sql.QuoteNames(f.Name) + " " + spell(f.Type)
		if i == s.sequence && s.metadata != "" {
			text += " METADATA FROM '" + s.metadata + "' VIRTUAL"
		}
		if i < len(s.fields)-1 {
			text += ","
		}
		if doubt := s.doubts[f.Name]; doubt != "" {
			text += " -- GUESS: " + doubt
		}
		text += "\n"
	}
	text += ") WITH (\n  'connector' = 'kafka', 'topic' = " + sql.QuoteText(s.name) + ", 'properties.bootstrap.servers' = " + sql.QuoteText(r.Brokers) + ",\n"
	for _, options := range []map[string]string{r.Properties, s.options} {
		for _, key := range slices.Sorted(maps.Keys(options)) {
			given := options[key]
			if isSecret(key) || strings.Contains(given, "@") {
				given = "${" + strings.ToUpper(column(strings.Replace(key, "properties", "kafka", 1))) + "}"
			}
			text += "  " + sql.QuoteText(key) + " = " + sql.QuoteText(given) + ",\n"
		}
	}
	return text + "  'scan.startup.mode' = 'earliest-offset', 'format' = '" + s.format + "'\n);\n"
}

// isSecret reports whether an option holds a secret, as opposed to saying where one comes from.
func isSecret(key string) bool {
	if strings.HasSuffix(key, "-source") || strings.HasSuffix(key, ".source") {
		return false
	}
	return catalog.IsSecret(key) || strings.HasSuffix(key, "user.info")
}

func (s *stream) insert(key schema.Field) string {
	var columns, values []string
	for i, f := range s.fields {
		columns = append(columns, sql.QuoteNames(s.columns[i]))
		values = append(values, sql.QuoteNames(f.Name))
		if i == s.key && key.Type.Kind.IsText() && !f.Type.Kind.IsText() {
			values[i] = "CAST(" + values[i] + " AS STRING)"
		}
	}
	return fmt.Sprintf("  INSERT INTO wide (%s)\n  SELECT %s FROM %s;\n", strings.Join(columns, ", "), strings.Join(values, ", "), sql.QuoteNames(s.source))
}
