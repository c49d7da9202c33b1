package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/command/reread"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
)

// comparison finds the cells in which a table differs from its recomputation: a scratch table that has been filled by
// merging the job's source records again.
type comparison struct {
	job      *config.Job
	table    *catalog.Table
	progress checkpoint.Progress
	// otherSources names the sources that the table has read and this job lacks. Another job writes the table then.
	otherSources []string
	// partialCopies describes the sources that the table has read before it kept a copy of their rows.
	partialCopies []string
	// skipped marks the columns that cannot be recomputed: those that depend on the clock or on random numbers, and
	// those that only the other job fills.
	skipped []bool
	// doubts says, for each query whose rows depend on when it has run, why.
	doubts []string
	// doubtful marks the columns of those queries.
	doubtful []bool
	// report receives each difference as a row with the columns in the package variable Fields.
	report func([]value.Value) error

	rows          int64
	differingRows int64
	// doubtfulRows counts the rows that differ only in what a query with a doubt has given.
	doubtfulRows int64
	// badRecords counts the records that the job cannot apply now, although it has not stored them as dead letters
	// (records that failed when they were first read).
	badRecords int64
}

func newComparison(
	job *config.Job, table *catalog.Table, progress checkpoint.Progress, report func([]value.Value) error,
) *comparison {
	c := &comparison{job: job, table: table, progress: progress, report: report}
	sources := reread.SourcesOf(job, table)
	for _, name := range slices.Sorted(maps.Keys(progress.Sources)) {
		if !slices.ContainsFunc(sources, func(s *config.Source) bool { return s.Name == name }) {
			c.otherSources = append(c.otherSources, name)
		}
	}
	c.skipped = make([]bool, len(table.Schema.Fields))
	filled := make([]bool, len(table.Schema.Fields))
	for _, s := range sources {
		for _, feed := range s.Feeds {
			if feed.Table != table {
				continue
			}
			for _, o := range feed.Outputs {
				filled[o.Column] = true
				c.skipped[o.Column] = c.skipped[o.Column] || o.Volatile
			}
		}
	}
	c.doubtful = make([]bool, len(filled))
	for _, query := range job.QueriesInto(table) {
		why := query.WhyNotReproducible()
		if why != "" {
			c.doubts = append(c.doubts, fmt.Sprintf("the query at %s %s", query.Pos, why))
		}
		for _, column := range query.Columns {
			filled[column] = true
			c.doubtful[column] = c.doubtful[column] || why != ""
		}
		for _, column := range query.VolatileColumns() {
			c.skipped[column] = true
		}
	}
	for column := range filled {
		if c.otherSources != nil && !filled[column] {
			c.skipped[column] = true
		}
	}
	return c
}

// compare pairs the rows of the table, in a given state, with those of the scratch table, and compares each pair.
func (c *comparison) compare(
	ctx context.Context, options runtime.Options, state *paimon.State, scratch *catalog.Table,
) error {
	stored, err := sink.OpenReader(ctx, c.table.Table, state)
	if err != nil {
		return err
	}
	scratchState, err := scratch.LoadLatest(ctx)
	if err != nil {
		return err
	}
	recomputed, err := sink.OpenReader(ctx, scratch.Table, scratchState)
	if err != nil {
		return err
	}
	compared := make([]bool, len(c.skipped))
	for column, skipped := range c.skipped {
		compared[column] = !skipped
	}
	storedPartitions := map[string]bool{}
	for _, bucket := range state.Buckets() {
		storedPartitions[bucket.ID.Partition] = true
	}
	// A partition that only the scratch table has is not compared if it may have expired from the real table.
	partitionsExpire := c.table.Lifecycle.PartitionExpiry != nil && c.progress.Expiries > 0
	return stored.Compare(ctx, recomputed, sink.Comparison{
		Columns:     compared,
		Buckets:     func(id paimon.BucketID) bool { return storedPartitions[id.Partition] || !partitionsExpire },
		MemoryBytes: options.MemoryBytes,
		SpillFolder: options.StateFolder,
		Visit:       c.compareRows,
	})
}

// compareRows reports the cells in which the two rows of one key differ. Either row may be nil.
func (c *comparison) compareRows(stored, recomputed []value.Value) error {
	c.rows++
	if stored == nil || recomputed == nil {
		return c.reportMissingRow(stored, recomputed)
	}
	var differs, isDoubtful bool
	for column, field := range c.table.Schema.Fields {
		a, b := stored[column], recomputed[column]
		if a == b || c.skipped[column] || c.isRoundingError(column, a, b) {
			continue
		}
		if c.doubtful[column] {
			isDoubtful = true
			continue
		}
		differs = true
		cell := func(v value.Value) value.Value {
			return value.Value{S: string(value.AppendPlain(nil, &field.Type, v)), Valid: v.Valid}
		}
		if err := c.reportDifference(stored, field.Name, cell(a), cell(b)); err != nil {
			return err
		}
	}
	if differs {
		c.differingRows++
	} else if isDoubtful {
		c.doubtfulRows++
	}
	return nil
}

// reportMissingRow reports a whole row that only one side has, unless expiry or another job explains it.
func (c *comparison) reportMissingRow(stored, recomputed []value.Value) error {
	if stored == nil && c.hasExpired(recomputed) {
		return nil
	}
	if recomputed == nil && c.isOtherJobsRow(stored) {
		return nil
	}
	if c.doubts != nil {
		c.doubtfulRows++
		return nil
	}
	c.differingRows++
	object := func(row []value.Value) value.Value {
		if row == nil {
			return value.Value{}
		}
		return value.Text(string(value.AppendObject(nil, c.table.Schema.Fields, row)))
	}
	return c.reportDifference(slices.Concat(stored, recomputed), "*", object(stored), object(recomputed))
}

func (c *comparison) reportDifference(row []value.Value, column string, stored, recomputed value.Value) error {
	var keyFields schema.Fields
	var keyValues []value.Value
	for _, keyColumn := range c.table.Schema.Fields.Indexes(c.table.Schema.PrimaryKey) {
		keyFields = append(keyFields, c.table.Schema.Fields[keyColumn])
		keyValues = append(keyValues, row[keyColumn])
	}
	key := value.Text(string(value.AppendObject(nil, keyFields, keyValues)))
	return c.report([]value.Value{value.Text(c.table.Name), key, value.Text(column), stored, recomputed})
}

func (c *comparison) hasExpired(row []value.Value) bool {
	expiry := c.table.Lifecycle.RowExpiry
	return expiry != nil && expiry.IsExpired(row[expiry.Column], time.Now())
}

// isOtherJobsRow reports whether another job writes the table too, and the row is null in all non-key columns that this
// job fills.
func (c *comparison) isOtherJobsRow(row []value.Value) bool {
	for column, field := range c.table.Schema.Fields {
		if row[column].Valid && !c.skipped[column] && !slices.Contains(c.table.Key, field.Name) {
			return false
		}
	}
	return c.otherSources != nil
}

// relativeTolerance is how much a sum or a product of floats may change when its inputs come in another order.
var relativeTolerance = map[schema.Kind]float64{schema.Float: 1e-4, schema.Double: 1e-11}

// isRoundingError reports whether a column is a sum or a product of floats, and two values of it are close enough.
func (c *comparison) isRoundingError(column int, a, b value.Value) bool {
	tolerance, isFloat := relativeTolerance[c.table.Schema.Fields[column].Type.Kind]
	rule := c.table.Rules.Describe(column)
	accumulates := strings.HasPrefix(rule, "sum") || strings.HasPrefix(rule, "product")
	if !isFloat || !accumulates || !a.Valid || !b.Valid {
		return false
	}
	return math.Abs(a.Float()-b.Float()) <= tolerance*min(math.Abs(a.Float()), math.Abs(b.Float()))
}

// verdict counts the differences, and lists what may have caused them.
func (c *comparison) verdict() error {
	rows := output.Count(c.rows, "row")
	text := fmt.Sprintf("%s differs from its sources in %d of %s", c.table.Name, c.differingRows, rows)
	causes := slices.Concat(c.partialCopies, reread.CausesOfDifference(c.job, c.table, c.progress))
	if c.badRecords > 0 {
		const bad = "%d records fail under the job as it is now, and have no dead letter"
		causes = append(causes, fmt.Sprintf(bad, c.badRecords))
	}
	for _, cause := range causes {
		text += "\n  note: " + cause
	}
	return errors.New(text)
}
