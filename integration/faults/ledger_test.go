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
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// ledger watches every change of the store, and so knows each table's true history.
type ledger struct {
	// histories holds the retained snapshots of each table's folder, oldest first.
	histories map[string][]*commit
	// real holds, by uuid, every snapshot that was ever its table's newest, and byID those of the main table.
	real    map[string]bool
	byID    map[string]*commit
	commits *int
	// bucketOf has that of each key.
	bucketOf    [keys]int32
	bucketCount int
}

func (l *ledger) buckets() int32 { return int32(l.bucketCount) }

// share is one bucket's reading of a source.
type share struct {
	source string
	bucket int32
}

// commit is a snapshot that has followed its table's newest.
type commit struct {
	*paimon.Snapshot
	needs    map[string]bool
	progress checkpoint.Progress
	// owners holds the process that has claimed each share last.
	owners   map[share]*process
	replayed map[deadletter.ID]bool
}

func (l *ledger) head(folder string) *commit {
	if history := l.histories[folder]; len(history) > 0 {
		return history[len(history)-1]
	}
	return &commit{Snapshot: &paimon.Snapshot{}, owners: map[share]*process{}, replayed: map[deadletter.ID]bool{}}
}

func snapshotFolder(name string) (string, bool) {
	return path.Dir(path.Dir(name)), strings.HasPrefix(path.Base(name), "snapshot-")
}

func (w *world) check(err error) bool {
	if err != nil {
		w.fail("the audit cannot read the table: %w", err)
	}
	return err == nil
}

// created audits a snapshot at the moment at which it appears.
func (w *world) created(p *process, name string, data []byte) {
	folder, is := snapshotFolder(name)
	s := &paimon.Snapshot{}
	parent := w.head(folder)
	if !is || !w.check(json.Unmarshal(data, s)) || s.Parent() != parent.UUID {
		return
	}
	w.log("commit %s: %s %.8s %s", name, s.CommitKind, s.UUID, s.Properties)
	c := &commit{Snapshot: s, needs: map[string]bool{}, owners: maps.Clone(parent.owners), replayed: maps.Clone(parent.replayed)}
	w.histories[folder] = append(w.histories[folder], c)
	w.real[s.UUID] = true
	*w.commits++
	table, err := paimon.Open(context.Background(), &store{world: w, opened: c.needs}, folder)
	if !w.check(err) {
		return
	}
	rows := w.read(table, c)
	if folder != tableFolder {
		return
	}
	c.progress, err = checkpoint.ReadProgress(table, s)
	if !w.check(err) {
		return
	}
	w.byID[itoa(s.ID)] = c
	if _, id, _ := strings.Cut(s.Epoch(), ":"); s.Epoch() == parent.Epoch() {
		w.auditOwners(p, parent, c)
	} else if c.replayed, c.owners = w.byID[id].replayed, map[share]*process{}; !reflect.DeepEqual(c.progress.Sources, w.byID[id].progress.Sources) {
		w.fail("the rollback in snapshot %d lacks the positions of snapshot %s", s.ID, id)
	}
	if s.Outbox() != "" {
		changes, err := paimon.ReadOutbox(context.Background(), table, s.Outbox(), deadletter.Parse)
		w.check(err)
		if s.Outbox() != parent.Outbox() && s.Epoch() == parent.Epoch() {
			w.auditReplay(c, changes)
		}
	}
	got := map[int64][2]int64{}
	for _, row := range rows {
		got[row[0].N] = [2]int64{row[1].N, row[2].N}
	}
	if want := w.totals(c); len(got) != len(rows) || !maps.Equal(got, want) {
		w.fail("snapshot %d has %d rows with the counts and sums\n%v, but its positions make\n%v", s.ID, len(rows), got, want)
	}
}

// read returns a snapshot's rows, and notes every file that it needs.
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

// offsetOf returns that of the bucket that is furthest behind.
func offsetOf(p checkpoint.Progress, name string) int64 { return lastOffset(p.Sources[name].Positions) }

func offsetIn(p checkpoint.Progress, name string, bucket int32) int64 {
	return lastOffset(p.Sources[name].Of(bucket).Positions)
}

func (l *ledger) hasRead(p checkpoint.Progress, r record) bool {
	return r.Offset < offsetIn(p, r.Source, l.bucketOf[r.key])
}

func (w *world) auditOwners(p *process, parent, c *commit) {
	for name, s := range c.progress.Sources {
		for bucket := range w.buckets() {
			if s.Of(bucket).Owner != parent.progress.Sources[name].Of(bucket).Owner {
				c.owners[share{name, bucket}] = p
			}
			if before, now := offsetIn(parent.progress, name, bucket), offsetIn(c.progress, name, bucket); now < before || (now > before && c.owners[share{name, bucket}] != p) {
				w.fail("in snapshot %d, %s moves bucket %d of the source %s from %d to %d, which goes back or is not its own", c.ID, p.name, bucket, name, before, now)
			}
		}
	}
}

func (w *world) auditReplay(c *commit, changes []deadletter.Change) {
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

// deleted audits that every retained snapshot stays readable, and that they go oldest first.
func (w *world) deleted(name string) {
	for folder, history := range w.histories {
		for _, c := range history {
			if c.needs[name] {
				w.fail("%s was deleted, but snapshot %d of %s needs it", name, c.ID, folder)
			}
		}
	}
	folder, is := snapshotFolder(name)
	history := w.histories[folder]
	at := slices.IndexFunc(history, func(c *commit) bool { return path.Base(name) == "snapshot-"+itoa(c.ID) })
	if !is || at < 0 {
		return
	}
	w.log("removed %s", name)
	if len(history) == 1 || at > 0 {
		w.fail("%s was deleted, and is not the oldest of several", name)
	}
	w.histories[folder] = slices.Delete(history, at, at+1)
}
