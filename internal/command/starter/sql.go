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

// This file writes the job file of merger init as SQL text: one table named wide, a source table for each topic, and an
// INSERT from each source. A comment that starts with GUESS asks the user to check a choice.

// formatType formats a type as SQL. It leaves out every NOT NULL, since a later record may have a null that the sample
// lacks.
func formatType(t schema.Type) string {
	var members []string
	switch t.Kind {
	case schema.Array:
		return "ARRAY<" + formatType(*t.Member(0)) + ">"
	case schema.Map:
		return "MAP<" + formatType(*t.Member(0)) + ", " + formatType(*t.Member(1)) + ">"
	case schema.Row:
		for _, f := range t.Fields {
			members = append(members, sql.QuoteNames(f.Name)+" "+formatType(f.Type))
		}
		return "ROW<" + strings.Join(members, ", ") + ">"
	case schema.TimestampLTZ:
		return fmt.Sprintf("TIMESTAMP_LTZ(%d)", t.Precision)
	}
	return t.Nullable().String()
}

// jobSQL returns the whole job file. key is the key column of the table.
func (r *Request) jobSQL(key schema.Field, sources []*plannedSource) string {
	text := "-- Written by merger init. Look at each GUESS, and then try it with merger check.\n"
	if r.Warehouse != "" {
		text += "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = " + sql.QuoteText(r.Warehouse) + ");\n"
		text += "USE CATALOG lake;\n"
	}
	text += "SET 'execution.checkpointing.interval' = '10 s';\n"
	text += "SET 'merger.on-error' = 'dead-letter';\n\n"
	text += createTableSQL(key, sources)
	for _, s := range sources {
		text += "\n" + r.createSourceSQL(s)
	}
	text += "\nEXECUTE STATEMENT SET BEGIN\n"
	for _, s := range sources {
		text += s.insertSQL(key)
	}
	return text + "END;\n"
}

// createTableSQL returns the statement that creates the table. Each source's columns form one sequence group: columns
// that are updated together, and only by a record whose sequence field is at least the stored one. So a record competes
// only with other records from the same source.
func createTableSQL(key schema.Field, sources []*plannedSource) string {
	text := "CREATE TABLE IF NOT EXISTS wide (\n"
	text += "  " + sql.QuoteNames(key.Name) + " " + formatType(key.Type) + ",\n"
	for _, s := range sources {
		text += "  -- From " + s.sqlName + "\n"
		for i, f := range s.fields {
			if i != s.key {
				text += "  " + sql.QuoteNames(s.columns[i]) + " " + formatType(f.Type) + ",\n"
			}
		}
	}
	text += "  PRIMARY KEY (" + sql.QuoteNames(key.Name) + ") NOT ENFORCED\n) WITH (\n"
	text += "  -- GUESS: each column keeps its newest value. " +
		"To add one up instead, set 'fields.NAME.aggregate-function' = 'sum'.\n"
	text += "  'merge-engine' = 'partial-update'"
	for _, s := range sources {
		members := strings.Join(s.sequenceGroup(), ",")
		text += fmt.Sprintf(",\n  'fields.%s.sequence-group' = '%s'", s.columns[s.sequence], members)
	}
	return text + "\n);\n"
}

// sequenceGroup returns the columns that the source's sequence field orders. The option 'sequence-group' needs at least
// one column, so if the source has no others, the sequence column lists itself.
func (s *plannedSource) sequenceGroup() (columns []string) {
	for i, column := range s.columns {
		if i != s.key && i != s.sequence {
			columns = append(columns, column)
		}
	}
	if columns == nil {
		return []string{s.columns[s.sequence]}
	}
	return columns
}

// createSourceSQL returns the statement that declares a source table. A secret is not written into the file: its option
// refers to a variable instead, such as ${KAFKA_SASL_JAAS_CONFIG}.
func (r *Request) createSourceSQL(s *plannedSource) string {
	text := fmt.Sprintf("-- The types are those of the last %s.\n", output.Count(int64(s.messageCount), "record"))
	if s.undecodable > 0 {
		text += fmt.Sprintf("-- GUESS: %d of them cannot be read like this, and would be dead letters.\n",
			s.undecodable)
	}
	text += "CREATE TEMPORARY TABLE " + sql.QuoteNames(s.sqlName) + " (\n"
	for i, f := range s.fields {
		text += "  " + sql.QuoteNames(f.Name) + " " + formatType(f.Type)
		if i == s.sequence && s.metadata != "" {
			text += " METADATA FROM '" + s.metadata + "' VIRTUAL"
		}
		if i < len(s.fields)-1 {
			text += ","
		}
		if guess := s.guesses[f.Name]; guess != "" {
			text += " -- GUESS: " + guess
		}
		text += "\n"
	}
	text += ") WITH (\n"
	text += "  'connector' = 'kafka', 'topic' = " + sql.QuoteText(s.name)
	text += ", 'properties.bootstrap.servers' = " + sql.QuoteText(r.Brokers) + ",\n"
	for _, options := range []map[string]string{r.Properties, s.options} {
		for _, key := range slices.Sorted(maps.Keys(options)) {
			given := options[key]
			// An @ suggests a URL that holds a password.
			if isSecret(key) || strings.Contains(given, "@") {
				given = "${" + strings.ToUpper(columnName(strings.Replace(key, "properties", "kafka", 1))) + "}"
			}
			text += "  " + sql.QuoteText(key) + " = " + sql.QuoteText(given) + ",\n"
		}
	}
	return text + "  'scan.startup.mode' = 'earliest-offset', 'format' = '" + s.format + "'\n);\n"
}

// isSecret reports whether an option holds a secret. An option such as 'basic-auth.credentials-source' only says where
// a secret comes from.
func isSecret(key string) bool {
	if strings.HasSuffix(key, "-source") || strings.HasSuffix(key, ".source") {
		return false
	}
	return catalog.IsSecret(key) || strings.HasSuffix(key, "user.info")
}

// insertSQL returns the INSERT that feeds the table from this source. key is the key column of the table.
func (s *plannedSource) insertSQL(key schema.Field) string {
	var columns, values []string
	for i, f := range s.fields {
		columns = append(columns, sql.QuoteNames(s.columns[i]))
		values = append(values, sql.QuoteNames(f.Name))
		if i == s.key && key.Type.Kind.IsText() && !f.Type.Kind.IsText() {
			values[i] = "CAST(" + values[i] + " AS STRING)"
		}
	}
	return fmt.Sprintf("  INSERT INTO wide (%s)\n  SELECT %s FROM %s;\n",
		strings.Join(columns, ", "), strings.Join(values, ", "), sql.QuoteNames(s.sqlName))
}
