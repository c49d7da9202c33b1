package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/lifecycle"
	"merger/internal/sql"
)

// checkUpgrade stops a job that the first release has run last, if it would now do something else in silence. That
// release ran most statements of a job file at every start, and took the machine's time zone where none was set.
func (p *planner) checkUpgrade() {
	if len(p.edits) > 0 && p.scriptRanUnderFirstRelease() {
		p.edits[0].Fail("take it out of the job file; if it is still to be done, run it with merger sql",
			"an older merger has run this job and kept no record of its statements, so this one may have run already")
	}
	if p.plan.Job != nil && !isUTC(time.Local) {
		p.checkZones()
	}
}

// isUTC reports whether a zone's clocks show UTC in winter and in summer.
func isUTC(zone *time.Location) bool {
	now := time.Now().In(zone)
	_, offset := now.Zone()
	_, offsetInHalfAYear := now.AddDate(0, 6, 0).Zone()
	return offset == 0 && offsetInHalfAYear == 0
}

func (p *planner) checkZones() {
	job := p.plan.Job
	zone := sql.QuoteText(cmp.Or(os.Getenv("TZ"), "GMT"+time.Now().Format("-07:00")))
	const cause = "an older merger has written %s in this machine's time zone, and the default is now UTC"
	if feed := job.feedInDefaultZone(); feed != nil {
		hint := fmt.Sprintf("put SET '%s' = %s; at the top of the job, or set it to 'UTC'", zoneKey, zone)
		if slices.ContainsFunc(job.Tables, p.ranUnderFirstRelease) {
			feed.Fail(hint, cause, feed.Table.Name)
		}
		p.warn(feed.Pos, "times are converted in UTC; for this machine's zone, %s", hint)
	}
	for _, table := range job.Tables {
		if table.Lifecycle.UsesDefaultZone && p.ranUnderFirstRelease(table) {
			hint := fmt.Sprintf("run ALTER TABLE %s SET ('%s' = %s); or set it to 'UTC'", quoteTable(table.Name), lifecycle.ZoneKey, zone)
			job.inserts[0].Fail(hint, cause, "the tags or the partitions of "+table.Name)
		}
	}
}

// feedInDefaultZone returns a feed whose results depend on a time zone that the job has not set, or nil.
func (j *Job) feedInDefaultZone() *Feed {
	if !slices.ContainsFunc(j.inserts, func(s jobInsert) bool { return !s.session.obeyed.hasZone }) {
		return nil
	}
	for _, source := range j.Sources {
		for _, feed := range source.Feeds {
			usesZone := slices.ContainsFunc(feed.Outputs, func(o Output) bool { return o.UsesZone })
			if usesZone || (feed.Filter != nil && feed.Filter.UsesZone) {
				return feed
			}
		}
	}
	return nil
}

// scriptRanUnderFirstRelease reports whether a table has a trace of this script that only the first release leaves.
func (p *planner) scriptRanUnderFirstRelease() bool {
	if job := p.plan.Job; job != nil {
		return slices.ContainsFunc(job.Tables, p.ranUnderFirstRelease)
	}
	// That release recorded an INSERT of values too, but wrote no receipt for it.
	return slices.ContainsFunc(p.plan.Before, func(step Step) bool {
		values, is := step.(*Values)
		if !is {
			return false
		}
		table := values.Rows[0].Table
		if !slices.Contains(p.storedProgress(values.Pos, table).Statements, values.Identity) {
			return false
		}
		hasReceipt, err := catalog.TableReceipt(table.Place(), values.Identity).Exists(p.ctx)
		check(values.Pos, nil, err)
		return !hasReceipt
	})
}

// ranUnderFirstRelease reports whether a table has read one of the job's sources only under the first release.
func (p *planner) ranUnderFirstRelease(table *catalog.Table) bool {
	job := p.plan.Job
	names := p.storedProgress(job.inserts[0].Pos, table).FirstRelease
	return slices.ContainsFunc(job.Sources, func(s *Source) bool { return slices.Contains(names, s.Name) })
}

// storedProgress is empty for a table that has none, or that another engine has taken over.
func (p *planner) storedProgress(at sql.Pos, table *catalog.Table) checkpoint.Progress {
	snapshot, err := table.LatestSnapshot(p.ctx)
	check(at, nil, err)
	if snapshot == nil || (!table.IsShared() && !checkpoint.IsOurs(snapshot)) {
		return checkpoint.Progress{}
	}
	progress, err := checkpoint.ProgressAt(p.ctx, table.Table, snapshot)
	check(at, nil, err)
	return progress
}
