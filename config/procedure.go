package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon/globalindex"
	"merger/internal/sql"
	"merger/internal/value"
)

// procedures lists the parameters of each, in Paimon's order. The first is the table.
var procedures = map[string][]string{
	"compact":                        {"table", "partitions", "order_strategy", "order_by", "options", "where", "partition_idle_time", "compact_strategy"},
	"materialize_deletion_vectors":   {"table", "partitions", "options", "where"},
	"reassign_row_id":                {"table", "partitions"},
	"create_global_index":            {"table", "index_column", "index_type", "partitions", "options"},
	"drop_global_index":              {"table", "index_column", "index_type", "partitions"},
	"drop_partition":                 {"table", "partitions"},
	"expire_snapshots":               {"table", "retain_max", "retain_min", "older_than", "max_deletes", "options"},
	"remove_orphan_files":            {"table", "older_than", "dry_run", "parallelism", "mode"},
	"create_tag":                     {"table", "tag", "snapshot_id", "time_retained"},
	"delete_tag":                     {"table", "tag"},
	"rename_tag":                     {"table", "tag", "target_tag"},
	"expire_tags":                    {"table", "older_than"},
	"trigger_tag_automatic_creation": {"table"},
	"expire_partitions":              {"table", "expiration_time", "timestamp_formatter", "timestamp_pattern", "expire_strategy", "max_expires", "options"},
	"rescale":                        {"table", "bucket_num", "partition", "scan_parallelism", "sink_parallelism"},
	"reset_consumer":                 {"table", "consumer_id", "next_snapshot_id"},
	"clear_consumers":                {"table", "including_consumers", "excluding_consumers"},
	"rollback_to_timestamp":          {"table", "timestamp"},
	"rollback_to":                    {"table", "tag", "snapshot_id"},
	"alter_column_default_value":     {"table", "column", "default_value"},
}

func (p *planner) procedure(s *sql.Procedure) {
	name := s.Name.Last()
	if parts := s.Name.Parts; procedures[name] == nil || len(parts) < 2 || parts[len(parts)-2] != "sys" {
		s.Name.Fail("the procedures are sys."+strings.Join(slices.Sorted(maps.Keys(procedures)), ", sys."),
			"the procedure %s is not supported", s.Name)
	}
	arguments := p.arguments(s, procedures[name])
	r := option.NewReader(arguments.Map())
	table := sql.Name{Pos: s.Pos, Parts: strings.Split(strings.ReplaceAll(r.Required("table", "default.t"), "`", ""), ".")}
	check(s.Pos, arguments, r.Err())
	if len(s.Name.Parts) == 3 && len(table.Parts) == 2 {
		table.Parts = slices.Insert(table.Parts, 0, s.Name.Parts[0])
	}
	switch name {
	case "compact":
		c := p.compaction(s.Pos, p.writable(table, nil), r)
		c.Minor = r.Enum("compact_strategy", "full", "minor") == "minor"
		p.add(c)
	case "materialize_deletion_vectors":
		c := p.compaction(s.Pos, p.evolving(table, name), r)
		c.Materialises = true
		p.add(c)
	case "reassign_row_id":
		t := p.evolving(table, name)
		p.add(&Renumber{s.Pos, t, p.partitionCondition(t, "", namedPartitions(s.Pos, t, r))})
	case "create_global_index", "drop_global_index":
		p.index(s.Pos, p.evolving(table, name), r, name == "drop_global_index")
	case "drop_partition":
		if len(r.List("partitions", ";")) == 0 {
			s.Fail("name it, as in CALL sys.drop_partition('default.t', 'day=2026-01-31')", "the partition is missing")
		}
		p.truncate(s.Pos, table, s.Text, func(t *catalog.Table) sql.Expr {
			return namedPartitions(s.Pos, t, r)
		})
	case "expire_snapshots":
		p.expire(s.Pos, table, r)
	case "remove_orphan_files":
		p.removeOrphans(s.Pos, table, r)
	case "create_tag", "delete_tag", "rename_tag":
		p.tag(s.Pos, p.writable(table, nil), name, r)
	case "expire_tags":
		p.expireTags(s.Pos, p.writable(table, nil), r)
	case "trigger_tag_automatic_creation":
		p.tagPeriods(s.Pos, p.writable(table, nil))
	case "expire_partitions":
		p.expirePartitions(s.Pos, p.writable(table, nil), r)
	case "rescale":
		p.rescale(s.Pos, table, r)
	case "reset_consumer":
		t := p.writable(table, nil)
		p.addOnce(s, t, resetConsumer(s.Pos, t, r))
	case "clear_consumers":
		t := p.writable(table, nil)
		p.addOnce(s, t, clearConsumers(s.Pos, t, r))
	case "rollback_to", "rollback_to_timestamp":
		t := p.writable(table, nil)
		p.addOnce(s, t, rollback(s.Pos, t, r))
	default:
		p.alterDefault(s.Pos, table, r)
	}
	for _, argument := range arguments {
		if argument.Value != "" && !slices.Contains(r.Asked(), argument.Key) {
			r.Fail(argument.Key, "leave it out", "is not supported")
		}
	}
	check(s.Pos, arguments, r.Err())
}

// arguments returns the arguments that are not null, as text under their parameters' names.
func (p *planner) arguments(s *sql.Procedure, parameters []string) (arguments sql.Options) {
	scope := &expr.Scope{Session: p.obeyed.Session}
	for i, a := range s.Arguments {
		at := a.Value.Position()
		name := a.Column.Name
		if name == "" && i < len(parameters) {
			name = parameters[i]
		} else if !slices.Contains(parameters, name) {
			at.Fail(suggest.Hint(name, parameters), "%s has no such parameter", s.Name)
		}
		if v, _ := scope.Cast(at, scope.Bind(a.Value), value.StringType).AsConstant(); v.Valid {
			arguments = append(arguments, sql.Option{Pos: at, Key: name, Value: v.S})
		}
	}
	return arguments
}

// evolving opens the table of a procedure that needs row ids.
func (p *planner) evolving(name sql.Name, procedure string) *catalog.Table {
	table := p.writable(name, nil)
	if !table.Supports(catalog.RowIDProcedures) {
		name.Fail("CALL sys.compact, which also drops its deleted rows", "sys.%s is for tables with data evolution, which %s is not", procedure, table.Name)
	}
	return table
}

// parsePairs reads an argument such as a=1,b=2.
func parsePairs(at sql.Pos, text string) (options sql.Options) {
	for pair := range strings.SplitSeq(text, ",") {
		key, text, _ := strings.Cut(pair, "=")
		options = append(options, sql.Option{Pos: at, Key: strings.TrimSpace(key), Value: strings.TrimSpace(text)})
	}
	return options
}

func (p *planner) compaction(at sql.Pos, table *catalog.Table, r *option.Reader) *Compact {
	// The other options tune Flink's job.
	tuned, err := table.Tuned(parsePairs(at, r.String("options", "")).Map())
	check(at, nil, err)
	condition := namedPartitions(at, table, r)
	if text := r.String("where", ""); text != "" && condition != nil {
		r.Fail("where", "give one of the two", "cannot be combined with partitions")
	} else if text != "" {
		condition, err = sql.ParseExpr(at.String()+": where", text)
		if err != nil {
			panic(err)
		}
	}
	return &Compact{Pos: at, Table: tuned, Partitions: p.partitionCondition(table, "", condition)}
}

func (p *planner) index(at sql.Pos, table *catalog.Table, r *option.Reader, drops bool) {
	name := r.Required("index_column", "user_id")
	kind := strings.ToLower(r.Required("index_type", globalindex.BTree))
	tuned, err := table.Tuned(parsePairs(at, r.String("options", "")).Map())
	check(at, nil, cmp.Or(r.Err(), err))
	column := resolveColumns(table.Schema.Fields, identsAt(at, []string{name}))[0]
	switch t := table.Schema.Fields[column].Type; {
	case drops:
	case kind != globalindex.BTree && kind != globalindex.Bitmap:
		r.Fail("index_type", "use btree or bitmap, or build it with Paimon", "is %s, which merger cannot build", value.Excerpt(kind))
	case !globalindex.Indexable(t):
		r.Fail("index_column", "index text, an exact number, a boolean or a time", "is of type %s, which cannot be indexed", t.Nullable())
	}
	p.add(&Index{at, tuned, p.partitionCondition(table, "", namedPartitions(at, table, r)), column, kind, drops})
}

func (p *planner) expire(at sql.Pos, name sql.Name, r *option.Reader) {
	table := p.writable(name, nil)
	keep := table.Options.Retention
	keep.Max = r.Int("retain_max", keep.Max, 1, math.MaxInt32)
	keep.Min = r.Int("retain_min", min(keep.Min, keep.Max), 1, math.MaxInt32)
	if keep.Min > keep.Max {
		r.Fail("retain_min", "lower it", "is above the %d snapshots that are kept at most", keep.Max)
	}
	keep.Time = p.age(r, keep.Time)
	p.add(&Expire{at, table, keep})
}

// age returns how long ago the argument older_than is.
func (p *planner) age(r *option.Reader, fallback time.Duration) time.Duration {
	if r.String("older_than", "") == "" {
		return fallback
	}
	return max(0, time.Since(p.timeOption(r, "older_than")))
}

func (p *planner) removeOrphans(at sql.Pos, name sql.Name, r *option.Reader) {
	table := p.writable(name, nil)
	r.Lookup("parallelism") // These two tune Flink's job.
	r.Lookup("mode")
	p.add(&RemoveOrphans{at, table, time.Now().Add(-p.age(r, table.Options.OrphanAge)), r.Bool("dry_run")})
}

func rollback(at sql.Pos, table *catalog.Table, r *option.Reader) *Rollback {
	s := &Rollback{Pos: at, Table: table}
	// Paimon also takes the id as the second of two arguments.
	if tag := r.String("tag", ""); strings.Trim(tag, "0123456789") != "" {
		s.To.Tag = checkedName(at, tag)
	} else if r.Has("timestamp") {
		s.To.Time = time.UnixMilli(r.Int("timestamp", 0, 0, math.MaxInt64))
	} else if s.Snapshot, _ = strconv.ParseInt(r.String("snapshot_id", tag), 10, 64); s.Snapshot < 1 {
		r.Reject("write CALL sys.rollback_to(`table` => 'default.t', snapshot_id => 3), or tag => 'march'", "the snapshot's id is missing")
	}
	s.To.ID = s.Snapshot
	if catalog.IsDeadLetters(s.Table.Schema) {
		r.Reject("roll back the table that they belong to", "dead letters cannot be rolled back by themselves")
	}
	return s
}

func (p *planner) alterDefault(at sql.Pos, name sql.Name, r *option.Reader) {
	p.writable(name, nil)
	t := p.findTable(name)
	column := r.Required("column", "status")
	text, set := r.Lookup("default_value")
	if !set {
		r.Required("default_value", "new")
	}
	check(at, nil, r.Err())
	next := new(*t.latest())
	next.Fields = slices.Clone(next.Fields)
	field := &next.Fields[resolveColumns(next.Fields, identsAt(at, []string{column}))[0]]
	// A job that restarts finds its default in place.
	if field.Default != nil && *field.Default == text {
		return
	}
	field.Default = &text
	defaultValue(at, p.obeyed.Session, *field)
	p.change(at, t.place, "set the default of "+t.name+"."+column, p.catalog.AddSchema(t.place, t.schemas, next))
}
