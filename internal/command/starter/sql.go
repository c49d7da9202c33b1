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

// This file writes the job file of merger init as SQL text: the tables, a source table for each topic, and an INSERT
// from each source. A comment that starts with GUESS asks the user to check a choice.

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

// quote returns the names in backticks, with commas between them.
func quote(names ...string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, sql.QuoteNames(name))
	}
	return strings.Join(quoted, ", ")
}

// comment returns a comment of one line. Names from the messages may hold line breaks, which would end it.
func comment(format string, arguments ...any) string {
	return "-- " + strings.Join(strings.Fields(fmt.Sprintf(format, arguments...)), " ") + "\n"
}

// jobSQL returns the whole job file. emptyTopics names the topics that match a pattern, and have no record.
func (r *Request) jobSQL(tables []*plannedTable, emptyTopics []string) string {
	var statements, inserts strings.Builder
	readsDebezium := false
	for _, t := range tables {
		statements.WriteString("\n" + t.comments() + t.createSQL())
		for _, s := range t.sources {
			statements.WriteString("\n" + s.comments() + r.createSourceSQL(s))
			inserts.WriteString(t.insertSQL(s))
			readsDebezium = readsDebezium || s.isDebezium()
		}
	}
	text := comment("Written by merger init. Look at each GUESS, and then try it with merger check.")
	if readsDebezium {
		text += comment("Debezium reports a TRUNCATE only with skipped.operations=none. Otherwise the rows stay here.")
	}
	for _, topic := range emptyTopics {
		text += comment("The topic %s is left out, since it has no record to learn from.", topic)
	}
	if r.Warehouse != "" {
		text += "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = " + sql.QuoteText(r.Warehouse) + ");\n"
		text += "USE CATALOG lake;\n"
	}
	text += "SET 'execution.checkpointing.interval' = '10 s';\n"
	return text + statements.String() + "\nEXECUTE STATEMENT SET BEGIN\n" + inserts.String() + "END;\n"
}

// comments says what the table's rows are, and why it has no other topics.
func (t *plannedTable) comments() (text string) {
	if t.others == nil && t.whyAlone != "" {
		text = comment("%s has a table of its own.", t.sources[0].entity) + comment("%s", t.whyAlone)
	}
	for _, l := range t.foreignKeys {
		text += comment("GUESS: %s.%s is %s.%s, so the job joins that row.",
			l.from.entity, l.fieldName(), l.parent.entity, l.parent.fields[l.parent.key[0]].Name)
	}
	for _, l := range t.others {
		if t.isGuess {
			parentKey := l.parent.fields[l.parent.key[0]].Name
			text += comment("GUESS: %s.%s is %s.%s.", l.from.entity, l.fieldName(), l.parent.entity, parentKey)
		}
	}
	return text
}

// createSQL returns the statement that creates the table.
func (t *plannedTable) createSQL() string {
	text := "CREATE TABLE IF NOT EXISTS " + quote(t.name) + " (\n"
	for _, f := range t.key {
		text += "  " + quote(f.Name) + " " + formatType(f.Type) + ",\n"
	}
	for _, s := range t.sources {
		if t.others != nil {
			text += "  " + s.columnsComment()
		}
		for _, o := range s.outputs {
			text += "  " + quote(o.Name) + " " + formatType(o.Type) + ",\n"
		}
	}
	text += "  PRIMARY KEY (" + quote(t.key.Names()...) + ") NOT ENFORCED\n) WITH (\n"
	return text + "  " + strings.Join(t.options(), ",\n  ") + "\n);\n"
}

// columnsComment describes the columns that the source fills in a table of several topics.
func (s *plannedSource) columnsComment() string {
	switch {
	case s.isChild && s.isChangeStream():
		return comment("From %s: its rows for this key, and their count. Declare a sum like the count.", s.entity)
	case s.isChild:
		return comment("From %s: its rows for this key.", s.entity)
	case s.isChangeStream():
		return comment("From %s", s.entity)
	}
	return comment("From %s: the newest record. To add a column up, set 'fields.NAME.aggregate-function' = 'sum'.",
		s.entity)
}

// options returns the table's options. In a table of several topics, each source's columns form one sequence group:
// columns that are updated together, and only by a record whose sequence field is at least the stored one. So a record
// competes only with other records from the same source.
func (t *plannedTable) options() (options []string) {
	add := func(key string, values ...string) {
		options = append(options, sql.QuoteText(key)+" = "+sql.QuoteText(strings.Join(values, ",")))
	}
	if t.others == nil {
		add("sequence.field", t.sources[0].sequenceColumn())
		return options
	}
	add("merge-engine", "partial-update")
	for _, s := range t.sources {
		add("fields."+s.sequenceColumn()+".sequence-group", s.sequenceGroup()...)
		for _, o := range s.outputs {
			if o.function != "" {
				add("fields."+o.Name+".aggregate-function", o.function)
			}
			if o.nestedKey != nil {
				add("fields."+o.Name+".nested-key", o.nestedKey...)
			}
		}
	}
	if owners := t.rowOwners(); owners != nil {
		add("merger.row-owner", owners...)
	}
	return options
}

// rowOwners returns the sequence columns of the sources without whose rows the table has no row. It returns nil if no
// source can delete a row.
func (t *plannedTable) rowOwners() (columns []string) {
	if !slices.ContainsFunc(t.sources, func(s *plannedSource) bool { return s.isChangeStream() }) {
		return nil
	}
	if t.main.from != nil {
		return []string{t.sources[0].sequenceColumn()}
	}
	for _, s := range t.sources {
		columns = append(columns, s.sequenceColumn())
	}
	return columns
}

func (s *plannedSource) sequenceColumn() string { return s.outputs[len(s.outputs)-1].Name }

// sequenceGroup returns the columns that the source's sequence field orders. The option 'sequence-group' needs at least
// one column, so if the source has no others, the sequence column lists itself.
func (s *plannedSource) sequenceGroup() (columns []string) {
	for _, o := range s.outputs[:max(1, len(s.outputs)-1)] {
		columns = append(columns, o.Name)
	}
	return columns
}

// comments says what the source's declaration rests on.
func (s *plannedSource) comments() string {
	text := comment("The types are those of the last %s.", output.Count(int64(s.messageCount), "record"))
	if s.undecodable > 0 {
		fate := "be dead letters"
		if s.isChangeStream() {
			fate = "stop the job"
		}
		text += comment("GUESS: %d of them cannot be read like this, and would %s.", s.undecodable, fate)
	}
	for _, name := range s.formerFields {
		text += comment("GUESS: the field %s was dropped. If it was renamed, set 'merger.field.NEW.also-named' = %s.",
			name, sql.QuoteText(name))
	}
	if s.options[s.format+".table.include"] != "" {
		text += comment("The topic has several tables. The job skips those that had no change in the sample.")
	}
	return text
}

// createSourceSQL returns the statement that declares a source table. A secret is not written into the file: its option
// refers to a variable instead, such as ${KAFKA_SASL_JAAS_CONFIG}.
func (r *Request) createSourceSQL(s *plannedSource) string {
	text := "CREATE TEMPORARY TABLE " + quote(s.sqlName) + " (\n"
	for i, f := range s.fields {
		text += "  " + quote(f.Name) + " " + formatType(f.Type)
		if i == s.sequence && s.metadata != "" {
			text += " METADATA FROM '" + s.metadata + "' VIRTUAL"
		}
		if i < len(s.fields)-1 || s.isChangeStream() {
			text += ","
		}
		if guess := s.guesses[f.Name]; guess != "" {
			text += " " + comment("GUESS: %s", guess)
		} else {
			text += "\n"
		}
	}
	if s.isChangeStream() {
		text += "  PRIMARY KEY (" + quote(s.keyNames()...) + ") NOT ENFORCED\n"
	}
	text += ") WITH (\n"
	text += "  'connector' = 'kafka', 'topic' = " + sql.QuoteText(s.name)
	text += ", 'properties.bootstrap.servers' = " + sql.QuoteText(r.Brokers) + ",\n"
	for _, options := range []map[string]string{r.Properties, s.options} {
		for _, key := range slices.Sorted(maps.Keys(options)) {
			given := options[key]
			// The options that have been inferred from the messages hold no secret, whatever their fields are called.
			isInferred := strings.HasPrefix(key, s.format+".field.") || strings.HasSuffix(key, ".include")
			// An @ suggests a URL that holds a password.
			if !isInferred && (isSecret(key) || strings.Contains(given, "@")) {
				given = "${" + strings.ToUpper(columnName(strings.Replace(key, "properties", "kafka", 1))) + "}"
			}
			text += "  " + sql.QuoteText(key) + " = " + sql.QuoteText(given) + ",\n"
		}
	}
	// A change stream stops at a bad record. Going on without a change would leave a row that the database lacks.
	if !s.isChangeStream() {
		text += "  'merger.on-error' = 'dead-letter',\n"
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

// insertSQL returns the INSERT that feeds the table from one of its sources.
func (t *plannedTable) insertSQL(s *plannedSource) string {
	columns := t.key.Names()
	var expressions []string
	for part, column := range s.tableKey {
		f := s.fields[column]
		expression := s.field(f.Name)
		if t.key[part].Type.Kind.IsText() && !f.Type.Kind.IsText() {
			expression = "CAST(" + expression + " AS STRING)"
		}
		expressions = append(expressions, expression)
	}
	for _, o := range s.outputs {
		columns = append(columns, o.Name)
		expressions = append(expressions, o.expression)
	}
	from := quote(s.sqlName)
	if s.joins != nil {
		from = s.joinSQL()
	}
	if s.isChild && s.isChangeStream() && !slices.Contains(s.key, s.tableKey[0]) {
		// A database allows a child without a parent.
		from += " WHERE " + quote(s.fields[s.tableKey[0]].Name) + " IS NOT NULL"
	}
	return fmt.Sprintf("  INSERT INTO %s (%s)\n  SELECT %s FROM %s;\n",
		quote(t.name), quote(columns...), strings.Join(expressions, ", "), from)
}
