package config

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/sql"
)

func (p *planner) tag(at sql.Pos, table *catalog.Table, procedure string, r *option.Reader) {
	s := &Tag{Pos: at, Table: table, Name: checkedName(at, r.Required("tag", "march")), Delete: procedure == "delete_tag"}
	s.At.ID = r.Int("snapshot_id", 0, 1, math.MaxInt64)
	s.Life = r.Duration("time_retained", table.Lifecycle.TagLife)
	if procedure == "rename_tag" {
		s.NewName = checkedName(at, r.Required("target_tag", "april"))
	}
	p.add(s)
}

func (p *planner) expireTags(at sql.Pos, table *catalog.Table, r *option.Reader) {
	s := &Age{Pos: at, Table: table}
	if r.String("older_than", "") != "" {
		s.TagsBefore = p.timeOption(r, "older_than")
	}
	p.add(s)
}

func (p *planner) tagPeriods(at sql.Pos, table *catalog.Table) {
	if table.Lifecycle.Periods == nil {
		at.Fail("set 'tag.automatic-creation' = 'process-time', or CALL sys.create_tag", "%s has no tags by period", table.Name)
	}
	p.add(&Age{Pos: at, Table: table, Periods: true})
}

// expirePartitions has the arguments override the table's options.
func (p *planner) expirePartitions(at sql.Pos, table *catalog.Table, r *option.Reader) {
	d := new(*table.Schema)
	d.Options = maps.Clone(d.Options)
	for _, o := range parsePairs(at, r.String("options", "")) {
		if strings.HasPrefix(o.Key, "partition.expiration-") || strings.HasPrefix(o.Key, "partition.timestamp-") {
			d.Options[o.Key] = o.Value
		}
	}
	for argument, key := range map[string]string{
		"expiration_time": "expiration-time", "timestamp_formatter": "timestamp-formatter", "timestamp_pattern": "timestamp-pattern",
		"expire_strategy": "expiration-strategy", "max_expires": "expiration-max-num",
	} {
		if text := r.String(argument, ""); text != "" {
			d.Options["partition."+key] = text
		}
	}
	table, err := catalog.NewTable(table.Name, table.Place(), d)
	check(at, nil, err)
	if table.Lifecycle.Partitions == nil {
		r.Required("expiration_time", "30 d")
	}
	p.add(&Age{Pos: at, Table: table, Partitions: true})
}

func (p *planner) rescale(at sql.Pos, name sql.Name, r *option.Reader) {
	r.Lookup("scan_parallelism") // These two tune Flink's job.
	r.Lookup("sink_parallelism")
	count := r.Required("bucket_num", "16")
	r.Int("bucket_num", 1, 1, math.MaxInt32)
	if r.String("partition", "") != "" {
		r.Fail("partition", "leave it out", "is not supported, since all partitions have one number of buckets")
	}
	check(at, nil, r.Err())
	p.alter(&sql.Alter{Pos: at, Name: name, Set: sql.Options{{Pos: at, Key: "bucket", Value: count}}})
}

func resetConsumer(at sql.Pos, table *catalog.Table, r *option.Reader) *SetConsumers {
	id := checkedName(at, r.Required("consumer_id", "reports"))
	return &SetConsumers{Pos: at, Table: table, ID: id, Next: r.Int("next_snapshot_id", 0, 1, math.MaxInt64)}
}

func clearConsumers(at sql.Pos, table *catalog.Table, r *option.Reader) *SetConsumers {
	matches := func(key string, unset bool) func(string) bool {
		if r.String(key, "") == "" {
			return func(string) bool { return unset }
		}
		return cmp.Or(r.Pattern(key), regexp.MustCompile("")).MatchString
	}
	including := matches("including_consumers", true)
	excluding := matches("excluding_consumers", false)
	return &SetConsumers{Pos: at, Table: table, Matches: func(id string) bool { return including(id) && !excluding(id) }}
}

// settle has the change that gives a table a definition, after another that may be nil, bring its files in line with it.
func settle(change *Change, before *paimon.Table, table *catalog.Table) {
	if table.Options.Iceberg != "" || (before != nil && before.Options.Buckets != table.Options.Buckets) {
		change.Settles = table
	}
	if apply := change.Apply; before != nil && iceberg.Folder(before) != iceberg.Folder(table.Table) {
		change.Apply = func(ctx context.Context) error {
			if err := apply(ctx); err != nil {
				return err
			}
			return iceberg.Remove(ctx, before)
		}
	}
}
