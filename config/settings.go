package config

import (
	"slices"
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/source/connector"
	"merger/internal/sql"
)

// ZoneKey is the setting for the session's time zone. The default is UTC, so that no result depends on the machine.
const ZoneKey = "table.local-time-zone"

const (
	intervalKey = "execution.checkpointing.interval"
	modeKey     = "execution.runtime-mode"
)

// settings holds the values of SET, as text.
type settings map[string]string

// obeyed holds the parsed values of the settings that merger obeys.
type obeyed struct {
	expr.Session
	// checkpointInterval is how long the rows that a job has read may wait before they are merged and committed. The
	// default is 10 s. Shorter gives fresher tables, but more and smaller files. A table commits earlier if its buffer
	// of waiting rows is full.
	checkpointInterval time.Duration
	// dropsNulls discards a row that has a null in a NOT NULL column. By default such a row is an error.
	dropsNulls bool
	// stateTTL is how long a join, a group or a rank keeps a row that does not change. It is 0 for ever.
	stateTTL time.Duration
	// hasZone is set if the script has set a time zone.
	hasZone bool
	// isBatch is set if the reading of a stored table ends at the table's latest snapshot.
	isBatch bool
}

// onlySupportedValues lists the settings of Flink of which merger supports just one value.
var onlySupportedValues = map[string]string{
	"table.exec.source.cdc-events-duplicate": "false",
	"table.sql-dialect":                      "default",
	"execution.savepoint.path":               "",
	"execution.state-recovery.path":          "",
}

// readSettings parses the settings. It asks the reader for every setting that merger knows, so afterwards the reader
// lists these, and holds any error.
func readSettings(r *option.Reader) (o obeyed) {
	o.Zone = time.UTC
	o.LegacyCast = r.Enum("table.exec.legacy-cast-behaviour", "DISABLED", "ENABLED") != "DISABLED"
	o.checkpointInterval = r.Duration(intervalKey, 10*time.Second)
	o.stateTTL = r.Duration("table.exec.state.ttl", 0)
	o.dropsNulls = r.Enum("table.exec.sink.not-null-enforcer", "ERROR", "DROP") == "DROP"
	if o.checkpointInterval < time.Millisecond {
		r.Fail(intervalKey, "give 1 ms or more", "is too short")
	}
	if name := r.String(ZoneKey, "default"); name != "default" {
		zone, err := expr.LoadZone(name)
		if err != nil {
			r.Fail(ZoneKey, expr.ZoneHint, "cannot be used: %v", err)
		}
		o.Zone = zone
		o.hasZone = true
	}
	o.isBatch = r.Enum(modeKey, "streaming", "batch", "automatic") == "batch"
	// merger merges the changes of each key in the order in which it read them, so Flink's upsert materializer is never
	// needed.
	r.Lookup("table.exec.sink.upsert-materialize")
	// Under both values, a record with text that is too long for its column is an error.
	r.Enum("table.exec.sink.type-length-enforcer", "IGNORE", "ERROR")
	for key, supported := range onlySupportedValues {
		if !strings.EqualFold(r.String(key, supported), supported) {
			r.Fail(key, "remove it", "is not supported")
		}
	}
	connector.ReadOwnOptions(r)
	return o
}

func (s *Session) refreshObeyed() { s.obeyed = readSettings(option.NewReader(s.settings)) }

// set carries out SET or RESET. A setting that merger does not know is assumed to be for Flink and only gives a
// warning, unless it looks like a mistake.
func (p *planner) set(s *sql.Set) {
	if s.Reset {
		delete(p.settings, s.Key)
		if s.Key == "" {
			clear(p.settings)
		}
		p.refreshObeyed()
		return
	}
	r := option.NewReader(map[string]string{s.Key: s.Value})
	readSettings(r)
	check(s.Pos, nil, r.Err())
	closest := suggest.Closest(s.Key, r.Asked())
	switch {
	case closest == s.Key:
		p.settings[s.Key] = s.Value
		p.refreshObeyed()
	case s.File == "-D" && slices.Contains(p.storeOptions, s.Key):
		// The setting comes from the flag -D, and has already been used to open the store of --warehouse.
	case closest != "":
		s.Fail("did you mean '"+closest+"'?", "'%s' is not a setting", s.Key)
	case mustNotBeIgnored(s.Key):
		s.Fail("a table's options go in its WITH clause; a job can SET "+strings.Join(connector.OwnOptions, ", "),
			"'%s' is not a setting", s.Key)
	default:
		p.noteUnused("'" + s.Key + "'")
	}
}

// mustNotBeIgnored reports whether an unknown setting is meant for merger, or is a table option that affects the rows.
// Flink lets a script set a table's option as paimon.catalog.database.table.key.
func mustNotBeIgnored(key string) bool {
	parts := strings.SplitN(key, ".", 5)
	if parts[0] == "merger" || catalog.AffectsRows(key) {
		return true
	}
	return parts[0] == "paimon" && catalog.AffectsRows(parts[len(parts)-1])
}

// forSources returns the settings that are defaults for the options of every source (Kafka topics or files), such as
// 'merger.on-error'.
func (s settings) forSources() (options sql.Options) {
	for key, text := range s {
		if slices.Contains(connector.OwnOptions, key) {
			options = append(options, sql.Option{Key: key, Value: text})
		}
	}
	return options
}
