package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"merger/internal/storage"
)

const (
	snapshotVersion = 3
	// earliestHint and latestHint name the files that hold the lowest and the highest snapshot id. They save readers
	// from listing the folder of snapshots. They are written after the commit, so they may be out of date.
	earliestHint = "EARLIEST"
	latestHint   = "LATEST"
)

// The kinds of commit that merger makes.
const (
	// Append adds files and marks rows as deleted. Streaming readers, which follow the table commit by commit, read the
	// new files as changes.
	Append = "APPEND"
	// Compact replaces files without changing the table's rows.
	Compact = "COMPACT"
	// Overwrite replaces files and rows. Streaming readers skip it.
	Overwrite = "OVERWRITE"
)

// Snapshot is one committed version of a table, in the JSON of Paimon's snapshot file. A manifest list names manifests,
// which name data files. The base manifest list leads to the data files from before the commit, and the delta manifest
// list to the files that the commit added or removed.
type Snapshot struct {
	Version               int    `json:"version"`
	UUID                  string `json:"uuid,omitempty"`
	ID                    int64  `json:"id"`
	SchemaID              int64  `json:"schemaId"`
	BaseManifestList      string `json:"baseManifestList"`
	DeltaManifestList     string `json:"deltaManifestList"`
	ChangelogManifestList string `json:"changelogManifestList,omitempty"`
	IndexManifest         string `json:"indexManifest,omitempty"`
	CommitUser            string `json:"commitUser"`
	CommitIdentifier      int64  `json:"commitIdentifier"`
	CommitKind            string `json:"commitKind"`
	TimeMillis            int64  `json:"timeMillis"`
	TotalRecordCount      int64  `json:"totalRecordCount"`
	DeltaRecordCount      int64  `json:"deltaRecordCount"`
	ChangelogRecordCount  int64  `json:"changelogRecordCount,omitempty"`
	Watermark             *int64 `json:"watermark,omitempty"`
	// The sizes of the lists are 0 if the writer has not recorded them.
	BaseManifestListSize      int64 `json:"baseManifestListSize,omitempty"`
	DeltaManifestListSize     int64 `json:"deltaManifestListSize,omitempty"`
	ChangelogManifestListSize int64 `json:"changelogManifestListSize,omitempty"`
	// Operation is the kind of statement that made the snapshot. merger does not record it, but some of the other
	// engines that write Paimon tables do.
	Operation string `json:"operation,omitempty"`
	// NextRowID is the first free row id. It is nil unless the table gives its rows ids (Options.TracksRows).
	NextRowID  *int64            `json:"nextRowId,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

// Next returns the id of the snapshot that will follow s, and the first free row id. A nil s stands for a new table.
func (s *Snapshot) Next() (id, rowID int64) {
	if s == nil {
		return 1, 0
	}
	return s.ID + 1, intOrNull(s.NextRowID).N
}

// isAfter reports whether the snapshot's own timestamp is later than the given time.
func (s *Snapshot) isAfter(moment time.Time) bool { return s.TimeMillis > moment.UnixMilli() }

// SnapshotIDs lists the ids of the snapshots in ascending order. The LATEST hint cannot replace this listing, because
// a stalled writer can set the hint back to an older id.
func (t *Table) SnapshotIDs(ctx context.Context) ([]int64, error) {
	names, err := t.Store.List(ctx, t.path("snapshot"))
	return numbersIn(names, "snapshot"), err
}

// shortListingsMax is how many listings may end below the LATEST hint before that is an error.
const shortListingsMax = 3

// snapshotIDsUpToHint is like SnapshotIDs, but fails if the listing ends below the id in the LATEST hint.
//
// The hint is written after its snapshot, so either the listing is incomplete or the newest snapshots are lost. A
// writer that went on would build on an older state, and the newer data files would then be deleted as unused.
func (t *Table) snapshotIDsUpToHint(ctx context.Context) ([]int64, error) {
	var hinted int64
	for range shortListingsMax {
		hint, err := t.read(ctx, "snapshot", latestHint)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		hinted, _ = strconv.ParseInt(string(hint), 10, 64) // A missing or garbled hint gives 0, and is ignored.
		ids, err := t.SnapshotIDs(ctx)
		reachesHint := hinted <= 0 || (len(ids) > 0 && ids[len(ids)-1] >= hinted)
		if err != nil || reachesHint {
			return ids, err
		}
	}
	return nil, fmt.Errorf("snapshot %d of %s is missing, although the file snapshot/%s names it as the newest; "+
		"restore it from a backup, or delete that file to go on without it", hinted, t.Location(), latestHint)
}

// Snapshot returns the snapshot with the given id. It returns nil only if a read finds no such file, and a listing of
// the folder confirms that.
func (t *Table) Snapshot(ctx context.Context, id int64) (*Snapshot, error) {
	if id < 1 {
		return nil, nil
	}
	name := numbered("snapshot", id)
	data, found, err := storage.ReadIfExists(ctx, t.Store, t.path(name))
	if !found {
		return nil, err
	}
	return t.parseSnapshot(data, name)
}

// PollSnapshot is like Snapshot, but believes a read that says the snapshot is missing, and so saves a listing. Use it
// only where a wrong nil costs nothing but time.
func (t *Table) PollSnapshot(ctx context.Context, id int64) (*Snapshot, error) {
	return t.readSnapshot(ctx, numbered("snapshot", id))
}

var errNoLists = errors.New("it does not name its manifest lists")

// readSnapshot reads the file of a snapshot, or of a tag, which is a named copy of a snapshot. It returns nil if the
// file is missing.
func (t *Table) readSnapshot(ctx context.Context, name string) (*Snapshot, error) {
	data, err := t.read(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return t.parseSnapshot(data, name)
}

func (t *Table) parseSnapshot(data []byte, name string) (*Snapshot, error) {
	var s Snapshot
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, t.damaged(err, name)
	}
	if s.BaseManifestList == "" || s.DeltaManifestList == "" {
		return nil, t.damaged(errNoLists, name)
	}
	return &s, nil
}

// LatestSnapshot returns a snapshot that was the newest at some moment during the call, or nil if the table has none.
//
// Listing the snapshots and reading the highest id is not enough. Between the listing and the read, newer snapshots can
// be committed, and that snapshot can be deleted as expired. A stalled writer can then create a different snapshot with
// the same id, which is no part of the table's history. So the snapshot that was read is accepted only if a second
// listing still ends in its id, or if the next snapshot names it as its parent.
func (t *Table) LatestSnapshot(ctx context.Context) (*Snapshot, error) {
	ids, err := t.snapshotIDsUpToHint(ctx)
	if err != nil {
		return nil, err
	}
	for len(ids) > 0 {
		id := ids[len(ids)-1]
		candidate, err := t.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		ids, err = t.listSnapshotsAgain(ctx, id)
		if err != nil || len(ids) == 0 {
			return nil, err
		}
		isStillHighest := ids[len(ids)-1] == id
		switch {
		case isStillHighest && candidate == nil:
			return nil, storage.ListedButMissingError(t.Store, t.path(numbered("snapshot", id)))
		case isStillHighest:
			return candidate, nil
		case candidate == nil:
			continue
		}
		child, err := t.Snapshot(ctx, id+1)
		if err != nil {
			return nil, err
		}
		if child != nil && child.Parent() == candidate.UUID {
			return candidate, nil
		}
	}
	return nil, nil
}

// listSnapshotsAgain lists the snapshots a second time. highestID is the last id of the first listing.
func (t *Table) listSnapshotsAgain(ctx context.Context, highestID int64) ([]int64, error) {
	ids, err := t.SnapshotIDs(ctx)
	if err != nil || (len(ids) > 0 && ids[len(ids)-1] >= highestID) {
		return ids, err
	}
	// Either this listing is incomplete, or another engine, such as Flink, has rolled the table back by deleting its
	// newest snapshots. A rollback also lowers the LATEST hint, so the hint tells which.
	return t.snapshotIDsUpToHint(ctx)
}

// PublishSnapshot commits a snapshot by creating its file. It fails with fs.ErrExist if a snapshot with that id exists,
// which may be s itself if the store has retried the request. After any other error, the file may or may not have been
// created.
func (t *Table) PublishSnapshot(ctx context.Context, s *Snapshot) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return t.Store.Publish(ctx, t.path(numbered("snapshot", s.ID)), data)
}

// DeleteSnapshot deletes a snapshot's file, and none of the files that the snapshot names.
func (t *Table) DeleteSnapshot(ctx context.Context, id int64) error {
	return t.Store.Delete(ctx, t.path(numbered("snapshot", id)))
}

// HintLatest writes the id of a snapshot that has just been committed to the LATEST hint.
func (t *Table) HintLatest(ctx context.Context, s *Snapshot) error {
	if s.ID == 1 {
		if err := t.hint(ctx, earliestHint, s.ID); err != nil {
			return err
		}
	}
	if err := t.hint(ctx, latestHint, s.ID); err != nil {
		return err
	}
	// This writer may have stalled for so long that its snapshot has expired. Paimon would fail on a hint that names a
	// missing snapshot, whereas without a hint it lists the folder.
	if exists, err := t.HasSnapshot(ctx, s); exists || err != nil {
		return err
	}
	return t.Store.Delete(ctx, t.path("snapshot", latestHint))
}

func (t *Table) hint(ctx context.Context, name string, id int64) error {
	return t.Store.Replace(ctx, t.path("snapshot", name), strconv.AppendInt(nil, id, 10))
}
