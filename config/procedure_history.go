package config

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"merger/internal/catalog"
)

// This file plans the procedures that deal with a table's history: its snapshots, its tags (named snapshots), its
// consumers (the stored positions of streaming readers), and the removal of old files and partitions.

func (c *call) expireSnapshots() {
	table := c.table()
	keep := table.Options.Retention
	keep.Max = c.arguments.Int("retain_max", keep.Max, 1, math.MaxInt32)
	keep.Min = c.arguments.Int("retain_min", min(keep.Min, keep.Max), 1, math.MaxInt32)
	if keep.Min > keep.Max {
		c.arguments.Fail("retain_min", "lower it", "is above the maximum number of snapshots to keep, which is %d",
			keep.Max)
	}
	keep.Time = c.olderThan(keep.Time)
	c.add(&Expire{Pos: c.Pos, Table: table, Keep: keep})
}

// olderThan returns how long ago the time in the argument "older_than" is, or the fallback if there is no such
// argument.
func (c *call) olderThan(fallback time.Duration) time.Duration {
	if c.arguments.String("older_than", "") == "" {
		return fallback
	}
	return max(0, time.Since(c.timeOption(c.arguments, "older_than")))
}

func (c *call) removeOrphanFiles() {
	table := c.table()
	c.ignore("parallelism", "mode")
	before := time.Now().Add(-c.olderThan(table.Options.OrphanAge))
	c.add(&RemoveOrphans{Pos: c.Pos, Table: table, Before: before, DryRun: c.arguments.Bool("dry_run")})
}

// tag plans sys.create_tag, sys.delete_tag and sys.rename_tag.
func (c *call) tag() {
	table := c.table()
	step := &Tag{Pos: c.Pos, Table: table, Delete: c.Name.Last() == "delete_tag"}
	step.Name = checkedName(c.Pos, c.arguments.Required("tag", "march"))
	step.At.ID = c.arguments.Int("snapshot_id", 0, 1, math.MaxInt64)
	step.Life = c.arguments.Duration("time_retained", table.Lifecycle.TagTimeToLive)
	if c.Name.Last() == "rename_tag" {
		step.NewName = checkedName(c.Pos, c.arguments.Required("target_tag", "april"))
	}
	c.add(step)
}

func (c *call) expireTags() {
	step := &Age{Pos: c.Pos, Table: c.table()}
	if c.arguments.String("older_than", "") != "" {
		step.TagsBefore = c.timeOption(c.arguments, "older_than")
	}
	c.add(step)
}

func (c *call) triggerTagCreation() {
	table := c.table()
	if table.Lifecycle.AutomaticTags == nil {
		c.Fail("set 'tag.automatic-creation' = 'process-time', or CALL sys.create_tag",
			"%s does not create tags automatically", table.Name)
	}
	c.add(&Age{Pos: c.Pos, Table: table, Periods: true})
}

// partitionExpiryOptions maps the parameters of sys.expire_partitions to the table options that they override.
var partitionExpiryOptions = map[string]string{
	"expiration_time":     "partition.expiration-time",
	"timestamp_formatter": "partition.timestamp-formatter",
	"timestamp_pattern":   "partition.timestamp-pattern",
	"expire_strategy":     "partition.expiration-strategy",
	"max_expires":         "partition.expiration-max-num",
}

// expirePartitions gives its step a copy of the table in which the arguments override the stored options.
func (c *call) expirePartitions() {
	table := c.table()
	definition := new(*table.Schema)
	definition.Options = maps.Clone(definition.Options)
	for _, o := range parsePairs(c.Pos, c.arguments.String("options", "")) {
		if strings.HasPrefix(o.Key, "partition.expiration-") || strings.HasPrefix(o.Key, "partition.timestamp-") {
			definition.Options[o.Key] = o.Value
		}
	}
	for parameter, key := range partitionExpiryOptions {
		if text := c.arguments.String(parameter, ""); text != "" {
			definition.Options[key] = text
		}
	}
	overridden, err := catalog.NewTable(table.Name, table.Place(), definition)
	check(c.Pos, nil, err)
	if overridden.Lifecycle.PartitionExpiry == nil {
		c.arguments.Required("expiration_time", "30 d")
	}
	c.add(&Age{Pos: c.Pos, Table: overridden, Partitions: true})
}

func (c *call) resetConsumer() {
	step := &SetConsumers{Pos: c.Pos, Table: c.table()}
	step.ID = checkedName(c.Pos, c.arguments.Required("consumer_id", "reports"))
	step.Next = c.arguments.Int("next_snapshot_id", 0, 1, math.MaxInt64)
	c.addOnce(c.Procedure, step.Table, step)
}

func (c *call) clearConsumers() {
	table := c.table()
	isIncluded := c.patternArgument("including_consumers", true)
	isExcluded := c.patternArgument("excluding_consumers", false)
	matches := func(id string) bool { return isIncluded(id) && !isExcluded(id) }
	c.addOnce(c.Procedure, table, &SetConsumers{Pos: c.Pos, Table: table, Matches: matches})
}

// patternArgument returns the test for an argument that is a regular expression. Without a valid argument, the test
// gives the fallback for every text.
func (c *call) patternArgument(parameter string, fallback bool) func(string) bool {
	if c.arguments.String(parameter, "") != "" {
		if pattern := c.arguments.Pattern(parameter); pattern != nil {
			return pattern.MatchString
		}
	}
	return func(string) bool { return fallback }
}

// rollBack plans sys.rollback_to and sys.rollback_to_timestamp.
func (c *call) rollBack() {
	step := &Rollback{Pos: c.Pos, Table: c.table()}
	// Paimon also takes a snapshot's id in the place of the tag.
	tagOrID := c.arguments.String("tag", "")
	switch {
	case !isDigits(tagOrID):
		step.To.Tag = checkedName(c.Pos, tagOrID)
	case c.arguments.Has("timestamp"):
		step.To.Time = time.UnixMilli(c.arguments.Int("timestamp", 0, 0, math.MaxInt64))
	default:
		step.Snapshot, _ = strconv.ParseInt(c.arguments.String("snapshot_id", tagOrID), 10, 64)
		step.To.ID = step.Snapshot
		if step.Snapshot < 1 {
			const hint = "write CALL sys.rollback_to(`table` => 'default.t', snapshot_id => 3), or tag => 'march'"
			c.arguments.Reject(hint, "the snapshot's id is missing")
		}
	}
	if catalog.IsDeadLetters(step.Table.Schema) {
		c.arguments.Reject("roll back the table that they belong to",
			"dead letters cannot be rolled back by themselves")
	}
	c.addOnce(c.Procedure, step.Table, step)
}
