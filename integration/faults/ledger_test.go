package faults

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/integration/internal/faulty"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// ledger records every change of the store, and so knows each table's true history, whatever the processes believe.
type ledger struct {
	// histories holds the snapshots that have not expired, oldest first, by the table's folder.
	histories map[string][]*commit
	// real is set for the UUID of each snapshot that has ever been its table's latest.
	real map[string]bool
	// byID holds every snapshot of the main table, by its id.
	byID map[string]*commit
	// commits counts the audited snapshots of all seeds.
	commits *int
	// bucketOf holds the bucket of each key.
	bucketOf    [keys]int32
	bucketCount int
}

func (l *ledger) buckets() int32 { return int32(l.bucketCount) }

// sourceBucket is the unit that has an owner and a position: one source in one bucket.
type sourceBucket struct {
	source string
	bucket int32
}

// commit is a snapshot that is part of its table's history.
type commit struct {
	*paimon.Snapshot
	// reader has opened the files that the snapshot needs.
	reader   *faulty.Store
	progress checkpoint.Progress
	// owners holds the process that has claimed each source and bucket last.
	owners map[sourceBucket]*process
	// replayed holds the dead letters that have been applied.
	replayed map[deadletter.ID]bool
}

// head returns the latest snapshot of the table in a folder, or an empty one if there is none.
func (l *ledger) head(folder string) *commit {
	if history := l.histories[folder]; len(history) > 0 {
		return history[len(history)-1]
	}
	return &commit{
		Snapshot: &paimon.Snapshot{},
		owners:   map[sourceBucket]*process{},
		replayed: map[deadletter.ID]bool{},
	}
}

// snapshotFolder reports whether a file is a snapshot. If so, it also returns the folder of the snapshot's table.
func snapshotFolder(name string) (string, bool) {
	return path.Dir(path.Dir(name)), strings.HasPrefix(path.Base(name), "snapshot-")
}

func (w *world) check(err error) bool {
	if err != nil {
		w.fail("the audit cannot read the table: %w", err)
	}
	return err == nil
}

// Published audits a snapshot at the moment at which it appears. It passes over other files, and over stray snapshots.
func (w *world) Published(by *faulty.Store, name string, data []byte) {
	p := w.processOf[by]
	folder, isSnapshot := snapshotFolder(name)
	if !isSnapshot {
		return
	}
	snapshot := &paimon.Snapshot{}
	parent := w.head(folder)
	if !w.check(json.Unmarshal(data, snapshot)) || snapshot.Parent() != parent.UUID {
		return
	}
	w.log("commit %s: %s %.8s %s", name, snapshot.CommitKind, snapshot.UUID, snapshot.Properties)
	c := &commit{
		Snapshot: snapshot,
		reader:   w.files.Inspector(),
		owners:   maps.Clone(parent.owners),
		replayed: maps.Clone(parent.replayed),
	}
	w.histories[folder] = append(w.histories[folder], c)
	w.real[c.UUID] = true
	*w.commits++
	table, err := paimon.Open(context.Background(), c.reader, folder)
	if !w.check(err) {
		return
	}
	rows := w.read(table, c)
	if folder != tableFolder {
		return
	}
	c.progress, err = checkpoint.ReadProgress(table, snapshot)
	if !w.check(err) {
		return
	}
	w.byID[itoa(c.ID)] = c
	isRollback := c.Epoch() != parent.Epoch()
	if isRollback {
		w.auditRollback(c)
	} else {
		w.auditOwners(p, parent, c)
	}
	if c.Outbox() != "" {
		changes, err := paimon.ReadOutbox(context.Background(), table, c.Outbox(), deadletter.Parse)
		w.check(err)
		if c.Outbox() != parent.Outbox() && !isRollback {
			w.auditReplay(c, changes)
		}
	}
	w.auditRows(c, rows)
}

// auditRollback checks that a rollback has the positions of its target. The epoch ends with the target's id.
func (w *world) auditRollback(c *commit) {
	_, targetID, _ := strings.Cut(c.Epoch(), ":")
	target := w.byID[targetID]
	c.replayed = target.replayed
	c.owners = map[sourceBucket]*process{}
	if !reflect.DeepEqual(c.progress.Sources, target.progress.Sources) {
		w.fail("the rollback in snapshot %d lacks the positions of snapshot %s", c.ID, targetID)
	}
}

// auditRows checks that each record within a snapshot's positions has been applied exactly once.
func (w *world) auditRows(c *commit, rows [][]value.Value) {
	got := map[int64][2]int64{}
	for _, row := range rows {
		got[row[0].N] = [2]int64{row[1].N, row[2].N}
	}
	if want := w.totals(c); len(got) != len(rows) || !maps.Equal(got, want) {
		w.fail("snapshot %d has %d rows with the counts and sums\n%v, but its positions make\n%v",
			c.ID, len(rows), got, want)
	}
}

// read returns a snapshot's rows. It opens every file that the snapshot needs.
func (w *world) read(table *paimon.Table, c *commit) (rows [][]value.Value) {
	ctx := context.Background()
	state, err := table.Load(ctx, c.Snapshot)
	if !w.check(err) {
		return nil
	}
	for _, bucket := range state.Buckets() {
		folder, err := table.BucketFolder(bucket.ID)
		w.check(err)
		for _, f := range bucket.Files {
			_, err := table.Store.Open(ctx, path.Join(table.Folder, folder, f.Name))
			w.check(err)
		}
	}
	w.check(table.Scan(ctx, state, nil, func(row []value.Value) error {
		rows = append(rows, value.CloneAll(row))
		return nil
	}))
	return rows
}

func lastOffset(positions []source.Position) (offset int64) {
	for _, position := range positions {
		offset = position.Offset
	}
	return offset
}

// offsetOf returns how far the bucket that is furthest behind has read a source.
func offsetOf(p checkpoint.Progress, name string) int64 { return lastOffset(p.Sources[name].Positions) }

// offsetIn returns how far one bucket has read a source.
func offsetIn(p checkpoint.Progress, name string, bucket int32) int64 {
	return lastOffset(p.Sources[name].Of(bucket).Positions)
}

func (l *ledger) hasRead(p checkpoint.Progress, r record) bool {
	return r.Offset < offsetIn(p, r.Source, l.bucketOf[r.key])
}

// auditOwners checks that no position goes back, and that only the last process to claim a position has moved it.
func (w *world) auditOwners(p *process, parent, c *commit) {
	for name, read := range c.progress.Sources {
		for bucket := range w.buckets() {
			unit := sourceBucket{name, bucket}
			if read.Of(bucket).Owner != parent.progress.Sources[name].Of(bucket).Owner {
				c.owners[unit] = p
			}
			before := offsetIn(parent.progress, name, bucket)
			now := offsetIn(c.progress, name, bucket)
			if now < before || (now > before && c.owners[unit] != p) {
				w.fail("in snapshot %d, %s moves bucket %d of the source %s from %d to %d, which goes back or is not "+
					"its own", c.ID, p.name, bucket, name, before, now)
			}
		}
	}
}

// auditReplay records the dead letters that a snapshot removes for good. Each must have been read by all buckets, and
// must not have been applied before.
func (w *world) auditReplay(c *commit, changes []deadletter.OutboxEntry) {
	for i, change := range changes {
		rewritten := i+1 < len(changes) && changes[i+1].ID == change.ID
		if !change.Removed || rewritten {
			continue
		}
		if c.replayed[change.ID] || change.Offset >= offsetOf(c.progress, change.Source) {
			w.fail("snapshot %d replays %v, which is no dead letter there", c.ID, change.ID)
		}
		c.replayed[change.ID] = true
	}
}

// Deleted checks that every snapshot stays readable until it expires, and that snapshots expire oldest first.
func (w *world) Deleted(name string) {
	for folder, history := range w.histories {
		for _, c := range history {
			if c.reader.HasOpened(name) {
				w.fail("%s was deleted, but snapshot %d of %s needs it", name, c.ID, folder)
			}
		}
	}
	folder, isSnapshot := snapshotFolder(name)
	history := w.histories[folder]
	at := slices.IndexFunc(history, func(c *commit) bool { return path.Base(name) == "snapshot-"+itoa(c.ID) })
	if !isSnapshot || at < 0 {
		return
	}
	w.log("removed %s", name)
	if len(history) == 1 || at > 0 {
		w.fail("%s was deleted, and is not the oldest of several", name)
	}
	w.histories[folder] = slices.Delete(history, at, at+1)
}
