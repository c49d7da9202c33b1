package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/lifecycle"
	"merger/internal/sql"
)

// A table's progress is what its latest snapshot records about the jobs that have written it: the offsets up to which
// it has read their sources, and the statements that it has applied. A job file is a script that is run again at every
// restart. The first release is merger's first published version, which treated job files and time zones differently.

// Plan is session.Plan, followed by the checks that need the progress which the tables have stored. A mistake in the
// statements is returned as an *sql.Error, and only the plan's Warnings may then be used.
func Plan(ctx context.Context, session *config.Session, statements []sql.Statement) (*config.Plan, error) {
	checker := &progressChecker{ctx: ctx, progress: map[string]checkpoint.Progress{}}
	session.ReadRecorded = func(at sql.Pos, table *catalog.Table) config.Recorded {
		progress := checker.storedProgress(at, table)
		sources := slices.Collect(maps.Keys(progress.Sources))
		return config.Recorded{
			Statements: slices.Concat(progress.Statements, progress.Lost),
			Sources:    slices.Concat(sources, progress.Lost),
		}
	}
	planned, err := session.Plan(ctx, statements)
	if err != nil {
		return planned, err
	}
	checker.plan = planned
	return planned, checker.check(session.Restartable)
}

// progressChecker checks one plan. It reports a mistake by calling sql.Pos.Fail, which panics; check recovers the
// error.
type progressChecker struct {
	ctx  context.Context
	plan *config.Plan
	// progress caches the stored progress by the table's location.
	progress map[string]checkpoint.Progress
}

func (c *progressChecker) check(isJobFile bool) (err error) {
	defer sql.Catch(&err)
	for _, step := range c.plan.Before {
		if change, isChange := step.(*config.CatalogChange); isChange && change.Rescales != nil {
			c.checkRescale(change.Pos, change.Rescales)
		}
	}
	if isJobFile {
		c.checkEditsAfterUpgrade()
		c.checkZonesAfterUpgrade()
	}
	return nil
}

func failIfUnreadable(at sql.Pos, err error) {
	if err != nil {
		at.Fail(config.WarehouseHint, "%v", err)
	}
}

// checkRescale refuses a new number of buckets while the table's buckets have read their sources to different offsets,
// as happens when several processes share a job. A new bucket would mix the rows of several old buckets, so no single
// offset would be right for it.
func (c *progressChecker) checkRescale(at sql.Pos, table *catalog.Table) {
	snapshot, err := table.LatestSnapshot(c.ctx)
	failIfUnreadable(at, err)
	progress, err := checkpoint.ReadProgress(table.Table, snapshot)
	failIfUnreadable(at, err)
	if !progress.Fits(table.Options.Buckets) {
		cause, hint, _ := strings.Cut(checkpoint.ErrUneven.Error(), "; ")
		at.Fail(hint, "'bucket' of %s cannot be changed, since %s", table.Name, cause)
	}
}

// checkEditsAfterUpgrade stops a job file that changes stored rows, if merger's first release was the last to run it.
// That release ran such statements at every start and did not record them, so this release would run them once more.
func (c *progressChecker) checkEditsAfterUpgrade() {
	if c.plan.FirstEdit != nil && c.scriptRanUnderFirstRelease() {
		c.plan.FirstEdit.Fail("take it out of the job file; if it is still to be done, run it with merger sql",
			"an older merger has run this job and kept no record of its statements, "+
				"so this statement may have run already")
	}
}

// checkZonesAfterUpgrade stops a job whose results would silently change because of the default time zone. Merger's
// first release took the machine's zone where none was set, and the default is now UTC.
func (c *progressChecker) checkZonesAfterUpgrade() {
	job := c.plan.Job
	if job == nil || isUTC(time.Local) {
		return
	}
	zone := sql.QuoteText(cmp.Or(os.Getenv("TZ"), "GMT"+time.Now().Format("-07:00")))
	const cause = "an older merger has written %s in this machine's time zone, and the default is now UTC"
	if feed := job.FeedInDefaultZone(); feed != nil {
		hint := fmt.Sprintf("put SET '%s' = %s; at the top of the job, or set it to 'UTC'", config.ZoneKey, zone)
		if slices.ContainsFunc(job.Tables, c.ranUnderFirstRelease) {
			feed.Fail(hint, cause, feed.Table.Name)
		}
		warning := fmt.Sprintf("%s: times are converted in UTC; for this machine's zone, %s", feed.Pos, hint)
		c.plan.Warnings = append(c.plan.Warnings, warning)
	}
	for _, table := range job.Tables {
		if table.Lifecycle.UsesDefaultZone && c.ranUnderFirstRelease(table) {
			hint := fmt.Sprintf("run ALTER TABLE %s SET ('%s' = %s); or set it to 'UTC'",
				config.QuoteTable(table.Name), lifecycle.ZoneKey, zone)
			job.Position().Fail(hint, cause, "the tags or the partitions of "+table.Name)
		}
	}
}

// isUTC reports whether a zone's clocks show UTC in winter and in summer.
func isUTC(zone *time.Location) bool {
	now := time.Now().In(zone)
	_, offset := now.Zone()
	_, offsetInHalfAYear := now.AddDate(0, 6, 0).Zone()
	return offset == 0 && offsetInHalfAYear == 0
}

// scriptRanUnderFirstRelease reports whether some table has a trace of this script that only the first release leaves.
func (c *progressChecker) scriptRanUnderFirstRelease() bool {
	if job := c.plan.Job; job != nil {
		return slices.ContainsFunc(job.Tables, c.ranUnderFirstRelease)
	}
	// Every release records an INSERT … VALUES in the snapshot. Later releases also write a receipt, a small file, for
	// it. So a recorded statement without a receipt has run under the first release.
	return slices.ContainsFunc(c.plan.Before, func(step config.Step) bool {
		insert, isDataChange := step.(*config.DataChange)
		if !isDataChange || !insert.InsertsValues() {
			return false
		}
		if !slices.Contains(c.storedProgress(insert.Pos, insert.Table).Statements, insert.Identity) {
			return false
		}
		hasReceipt, err := receiptOf(insert.Table, insert.Identity).Exists(c.ctx)
		failIfUnreadable(insert.Pos, err)
		return !hasReceipt
	})
}

// ranUnderFirstRelease reports whether a table has read one of the job's sources only under the first release.
func (c *progressChecker) ranUnderFirstRelease(table *catalog.Table) bool {
	job := c.plan.Job
	names := c.storedProgress(job.Position(), cmp.Or(c.plan.StoredAs(table), table)).FirstRelease
	return slices.ContainsFunc(job.Sources, func(s *config.Source) bool { return slices.Contains(names, s.Name) })
}

// storedProgress returns a table's progress. That is empty if the table has no snapshot, or if another engine has
// committed the latest snapshot of a table that only merger may write.
func (c *progressChecker) storedProgress(at sql.Pos, table *catalog.Table) checkpoint.Progress {
	progress, isCached := c.progress[table.Location()]
	if isCached {
		return progress
	}
	snapshot, err := table.LatestSnapshot(c.ctx)
	failIfUnreadable(at, err)
	if snapshot != nil && (table.Layout.AllowsOtherEngines || checkpoint.IsOurs(snapshot)) {
		progress, err = checkpoint.ProgressAt(c.ctx, table.Table, snapshot)
		failIfUnreadable(at, err)
	}
	c.progress[table.Location()] = progress
	return progress
}
