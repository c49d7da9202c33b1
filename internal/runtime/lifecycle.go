package runtime

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/keyless"
)

// ageing is when each part of a table's lifecycle was last seen to.
type ageing struct{ period, partitions, records time.Time }

// Age does what the table's lifecycle asks for at a time, once all that was read before it has been committed.
func (t *Table) Age(ctx context.Context, now time.Time) (err error) {
	policy := t.plan.Lifecycle
	if t.plan.Options.WriteOnly {
		return nil
	}
	if p := policy.Periods; p != nil && t.Leads() && p.Last(now) != t.aged.period {
		t.aged.period, err = p.Last(now), t.TagPeriods(ctx, now)
	}
	if p := policy.Partitions; p != nil && t.Leads() && err == nil && now.Sub(t.aged.partitions) >= p.Interval {
		t.aged.partitions, err = now, t.ExpirePartitions(ctx, now)
	}
	if r := policy.Records; r != nil && err == nil && now.Sub(t.aged.records) >= r.Interval {
		t.aged.records, err = now, t.ExpireRecords(ctx, now)
	}
	return err
}

// TagPeriods gives the periods that have ended by a time their tags.
func (t *Table) TagPeriods(ctx context.Context, now time.Time) error {
	periods := t.plan.Lifecycle.Periods
	tags, err := t.plan.Tags(ctx)
	var names []string
	var lastTagged int64
	for _, tag := range tags {
		if periods.Owns(tag.Name) {
			names = append(names, tag.Name)
			lastTagged = max(lastTagged, tag.ID)
		}
	}
	create, remove := periods.Plan(names, now)
	for i := 0; err == nil && i < len(create); i++ {
		// Paimon fails on a snapshot that has the tags of two periods.
		if s := t.State().Snapshot; s == nil || s.ID <= lastTagged {
			if err := t.Touch(ctx); err != nil {
				return err
			}
		}
		tag := paimon.Tag{Snapshot: t.State().Snapshot, Name: create[i], Created: now, Life: t.plan.Lifecycle.TagLife}
		lastTagged = tag.ID
		err = t.plan.CreateTag(ctx, tag)
		if err == nil {
			t.log.Info("tagged", zap.String("tag", tag.Name), zap.Int64("snapshot", tag.ID))
		} else if errors.Is(err, paimon.ErrTagged) {
			err = nil // Another writer was first.
		}
	}
	for i := 0; err == nil && i < len(remove); i++ {
		err = t.plan.DeleteTag(ctx, remove[i])
	}
	return err
}

// Chooser says which buckets of a state are meant.
type Chooser = func(*paimon.State) (func(paimon.BucketID) bool, error)

// Drop removes whole buckets. For a table without a key, it commits even if there are none.
func (t *Table) Drop(ctx context.Context, cp checkpoint.Checkpoint, choose Chooser) error {
	if t.Keyless == nil {
		return t.Committer.Drop(ctx, cp, choose)
	}
	return t.Keyless.Run(ctx, cp, func(d *keyless.Draft) error {
		include, err := choose(d.State())
		d.Overwrite(include, false)
		return err
	})
}

// ExpirePartitions drops those that have expired at a time.
func (t *Table) ExpirePartitions(ctx context.Context, now time.Time) error {
	policy := t.plan.Lifecycle.Partitions
	expired, unreadable, err := policy.Expired(t.plan.Table, t.State(), now)
	if len(unreadable) > 0 {
		t.log.Warn("some partitions cannot expire, since they spell no time; see 'partition.timestamp-formatter' and 'partition.timestamp-pattern'",
			zap.Int("count", len(unreadable)), zap.String("first", unreadable[0]))
	}
	if len(expired) == 0 {
		return err
	}
	err = t.Drop(ctx, checkpoint.Checkpoint{Expires: true}, func(state *paimon.State) (_ func(paimon.BucketID) bool, err error) {
		expired, _, err = policy.Expired(t.plan.Table, state, now)
		return func(id paimon.BucketID) bool { return expired[id.Partition] }, err
	})
	if err == nil {
		t.log.Info("expired partitions", zap.Int("count", len(expired)))
	}
	return err
}

// ExpireRecords deletes the rows that have expired at a time, as events, so that the changelog and all local state follow.
func (t *Table) ExpireRecords(ctx context.Context, now time.Time) error {
	policy := t.plan.Lifecycle.Records
	fields := t.plan.Schema.Fields
	if policy == nil {
		return nil
	}
	wanted := make([]bool, len(fields))
	e := value.Event{Kind: value.Expire}
	for _, column := range slices.Compact(slices.Sorted(slices.Values(append(fields.Indexes(t.plan.Key), policy.Column)))) {
		wanted[column] = true
		e.Given = append(e.Given, int32(column))
	}
	events := t.NewSorter()
	defer events.Release()
	lane := events.NewLane()
	router := t.plan.NewRouter()
	var key []byte
	err := t.plan.ScanFiles(ctx, t.State(), wanted, func(id paimon.BucketID, f *paimon.DataFile) bool {
		written, err := t.plan.SchemaAt(ctx, f.SchemaID)
		return t.Owns(id.Bucket) && (err != nil || policy.MayHold(f.Extents(written, fields[policy.Column:][:1])[0], f.Rows, now))
	}, func(row []value.Value) error {
		if !policy.IsExpired(row[policy.Column], now) {
			return nil
		}
		e.Values = row
		key = value.AppendKey(key[:0], fields, t.plan.EventKey, row)
		return lane.Add(router.Route(row), key, &e)
	})
	if seen := t.State(); errors.Is(err, fs.ErrNotExist) && t.Refresh(ctx) == nil && t.State() != seen {
		return t.ExpireRecords(ctx, now) // Another writer has expired what was being read.
	} else if err = cmp.Or(err, lane.Flush()); err != nil || events.Len() == 0 {
		return err
	}
	err = t.Commit(ctx, checkpoint.Checkpoint{Events: &events.Buffer, Expires: true})
	if err == nil {
		t.log.Info("expired rows", zap.Int64("count", events.Len()))
	}
	return err
}

// NewSorter returns one for events that do not come from the job's sources.
func (t *Table) NewSorter() *lsm.Sorter {
	return &lsm.Sorter{BytesMax: t.options.share(sorterShare, t.tables), Folder: t.stateFolder}
}
