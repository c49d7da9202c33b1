package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
)

// procedure is one of Paimon's procedures that merger supports.
type procedure struct {
	// parameters are those after the first, which is always the table. They are in Paimon's order, separated by spaces.
	parameters string
	// plan adds the steps of a call. It must read each argument that it supports from call.arguments, since any other
	// argument is refused.
	plan func(*call)
}

var procedures = map[string]procedure{
	"compact": {
		"partitions order_strategy order_by options where partition_idle_time compact_strategy", (*call).compact,
	},
	"materialize_deletion_vectors": {"partitions options where", (*call).materializeDeletionVectors},
	"reassign_row_id":              {"partitions", (*call).reassignRowID},
	"create_global_index":          {"index_column index_type partitions options", (*call).createGlobalIndex},
	"drop_global_index":            {"index_column index_type partitions", (*call).dropGlobalIndex},
	"drop_partition":               {"partitions", (*call).dropPartition},
	"rescale":                      {"bucket_num partition scan_parallelism sink_parallelism", (*call).rescale},
	"alter_column_default_value":   {"column default_value", (*call).alterColumnDefault},

	"expire_snapshots":               {"retain_max retain_min older_than max_deletes options", (*call).expireSnapshots},
	"remove_orphan_files":            {"older_than dry_run parallelism mode", (*call).removeOrphanFiles},
	"create_tag":                     {"tag snapshot_id time_retained", (*call).tag},
	"delete_tag":                     {"tag", (*call).tag},
	"rename_tag":                     {"tag target_tag", (*call).tag},
	"expire_tags":                    {"older_than", (*call).expireTags},
	"trigger_tag_automatic_creation": {"", (*call).triggerTagCreation},
	"expire_partitions": {
		"expiration_time timestamp_formatter timestamp_pattern expire_strategy max_expires options",
		(*call).expirePartitions,
	},
	"reset_consumer":        {"consumer_id next_snapshot_id", (*call).resetConsumer},
	"clear_consumers":       {"including_consumers excluding_consumers", (*call).clearConsumers},
	"rollback_to_timestamp": {"timestamp", (*call).rollBack},
	"rollback_to":           {"tag snapshot_id", (*call).rollBack},
}

// call is a CALL statement that is being planned.
type call struct {
	*planner
	*sql.Procedure
	// tableName is the argument "table".
	tableName sql.Name
	// arguments reads the arguments as text, by the names of their parameters, and collects their errors.
	arguments *option.Reader
}

func (p *planner) procedure(s *sql.Procedure) {
	parts := s.Name.Parts
	called, isKnown := procedures[s.Name.Last()]
	if !isKnown || len(parts) < 2 || parts[len(parts)-2] != "sys" {
		s.Name.Fail("the procedures are sys."+strings.Join(slices.Sorted(maps.Keys(procedures)), ", sys."),
			"the procedure %s is not supported", s.Name)
	}
	written := p.bindArguments(s, strings.Fields("table "+called.parameters))
	arguments := option.NewReader(written.Map())
	tableText := strings.ReplaceAll(arguments.Required("table", "default.t"), "`", "")
	check(s.Pos, written, arguments.Err())
	tableName := sql.Name{Pos: s.Pos, Parts: strings.Split(tableText, ".")}
	// In CALL c.sys.compact('d.t'), the table is in the procedure's catalog.
	if len(parts) == 3 && len(tableName.Parts) == 2 {
		tableName.Parts = slices.Insert(tableName.Parts, 0, parts[0])
	}

	called.plan(&call{planner: p, Procedure: s, tableName: tableName, arguments: arguments})
	for _, argument := range written {
		if argument.Value != "" && !slices.Contains(arguments.Asked(), argument.Key) {
			arguments.Fail(argument.Key, "leave it out", "is not supported")
		}
	}
	check(s.Pos, written, arguments.Err())
}

// bindArguments returns the arguments that are not NULL, as text under the names of their parameters.
func (p *planner) bindArguments(s *sql.Procedure, parameters []string) (arguments sql.Options) {
	scope := &expr.Scope{Session: p.obeyed.Session}
	for i, argument := range s.Arguments {
		at := argument.Value.Position()
		name := argument.Column.Name
		if name == "" && i < len(parameters) {
			name = parameters[i]
		}
		if !slices.Contains(parameters, name) {
			at.Fail(suggest.Hint(name, parameters), "%s has no such parameter", s.Name)
		}
		text, _ := scope.Cast(at, scope.Bind(argument.Value), value.StringType).AsConstant()
		if text.Valid {
			arguments = append(arguments, sql.Option{Pos: at, Key: name, Value: text.S})
		}
	}
	return arguments
}

// table returns the table that the call is about.
func (c *call) table() *catalog.Table { return c.writable(c.tableName, nil) }

// ignore accepts arguments that only tune the Flink job which Paimon would start.
func (c *call) ignore(parameters ...string) {
	for _, name := range parameters {
		c.arguments.Lookup(name)
	}
}

// parsePairs parses an argument such as a=1,b=2.
func parsePairs(at sql.Pos, text string) (options sql.Options) {
	for pair := range strings.SplitSeq(text, ",") {
		key, valueText, _ := strings.Cut(pair, "=")
		options = append(options, sql.Option{Pos: at, Key: strings.TrimSpace(key), Value: strings.TrimSpace(valueText)})
	}
	return options
}
