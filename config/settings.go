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

// ZoneKey sets the session's time zone. The default is UTC, so that no result depends on the machine.
const ZoneKey = "table.local-time-zone"

// settings are the values of SET.
type settings map[string]string

// obeyed is the settings that merger reads.
type obeyed struct {
	expr.Session
	// checkpointInterval is how long merged rows may wait before they are published. Shorter gives fresher tables, but
	// more and smaller files. A full buffer commits earlier.
	checkpointInterval time.Duration
	dropsNulls         bool
	// hasZone is set unless the session's zone is the default.
	hasZone bool
}

func readSettings(r *option.Reader) obeyed {
	const intervalKey = "execution.checkpointing.interval"
	o := obeyed{
		Session:            expr.Session{Zone: time.UTC, LegacyCast: r.Enum("table.exec.legacy-cast-behaviour", "DISABLED", "ENABLED") != "DISABLED"},
		checkpointInterval: r.Duration(intervalKey, 10*time.Second),
		dropsNulls:         r.Enum("table.exec.sink.not-null-enforcer", "ERROR", "DROP") == "DROP",
	}
	if o.checkpointInterval < time.Millisecond {
		r.Fail(intervalKey, "give 1 ms or more", "is too short")
	}
	if name := r.String(ZoneKey, "default"); name != "default" {
		o.hasZone = true
		var err error
		o.Zone, err = expr.LoadZone(name)
		if err != nil {
			r.Fail(ZoneKey, expr.ZoneHint, "cannot be used: %v", err)
		}
	}
	// Every mode gives the same table, and no materializer is ever needed.
	r.Enum("execution.runtime-mode", "streaming", "batch", "automatic")
	r.Lookup("table.exec.sink.upsert-materialize")
	// Text that is too long for its column is a bad record under both.
	r.Enum("table.exec.sink.type-length-enforcer", "IGNORE", "ERROR")
	for key, harmless := range map[string]string{
		"table.exec.source.cdc-events-duplicate": "false",
		"table.sql-dialect":                      "default", "execution.savepoint.path": "", "execution.state-recovery.path": "",
	} {
		if !strings.EqualFold(r.String(key, harmless), harmless) {
			r.Fail(key, "remove it", "is not supported")
		}
	}
	connector.ReadOwnOptions(r)
	return o
}

func (s *Session) refreshObeyed() { s.obeyed = readSettings(option.NewReader(s.settings)) }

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
	// A table's option can be set as paimon.catalog.database.table.key.
	parts := strings.SplitN(s.Key, ".", 5)
	switch closest := suggest.Closest(s.Key, r.Asked()); {
	case closest == s.Key:
		p.settings[s.Key] = s.Value
		p.refreshObeyed()
	case s.File == "-D" && slices.Contains(p.storeOptions, s.Key):
	case closest != "":
		s.Fail("did you mean '"+closest+"'?", "'%s' is not a setting", s.Key)
	case parts[0] == "merger" || catalog.DecidesRows(s.Key) || (parts[0] == "paimon" && catalog.DecidesRows(parts[len(parts)-1])):
		s.Fail("a table's options go in its WITH clause; a job can SET "+strings.Join(connector.OwnOptions, ", "),
			"'%s' is not a setting", s.Key)
	default:
		p.noteUnused("'" + s.Key + "'")
	}
}

// forSources returns the settings that stand in for options of a source.
func (s settings) forSources() (options sql.Options) {
	for key, text := range s {
		if slices.Contains(connector.OwnOptions, key) {
			options = append(options, sql.Option{Key: key, Value: text})
		}
	}
	return options
}
