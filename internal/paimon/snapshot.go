package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"
)

const (
	snapshotVersion = 3
	earliestHint    = "EARLIEST"
	latestHint      = "LATEST"
)

// The kinds of commit that merger makes.
const (
	// Append adds files and masks rows. Streaming readers take its new files as changes.
	Append = "APPEND"
	// Compact removes and adds files, and changes no row.
	Compact = "COMPACT"
	// Overwrite replaces files and rows. Streaming readers pass over it.
	Overwrite = "OVERWRITE"
)

// Snapshot is one committed version of a table.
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
	// Operation is the kind of statement behind another engine's snapshot, if that engine says.
	Operation string `json:"operation,omitempty"`
	// NextRowID is set in a table that tracks rows.
	NextRowID  *int64            `json:"nextRowId,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

// Next returns the id of the snapshot after s, which may be nil, and the first row id that it could give.
func (s *Snapshot) Next() (id, rowID int64) {
	if s == nil {
		return 1, 0
	}
	return s.ID + 1, intOrNull(s.NextRowID).N
}

// isAhead reports whether the snapshot claims to be from after a time.
func (s *Snapshot) isAhead(now time.Time) bool { return s.TimeMillis > now.UnixMilli() }

// SnapshotIDs lists the snapshots in order. The LATEST hint is no substitute: a stalled writer can set it back.
func (t *Table) SnapshotIDs(ctx context.Context) ([]int64, error) {
	names, err := t.Store.List(ctx, t.path("snapshot"))
	return numbersIn(names, "snapshot"), err
}

// snapshotIDsUpToHint is SnapshotIDs that fails if the listing ends below the LATEST hint. A hint is written after its
// snapshot, so the listing is then short, or the newest snapshots are lost. A writer would build on an older state, or
// on none, and take the newer files for orphans.
func (t *Table) snapshotIDsUpToHint(ctx context.Context) ([]int64, error) {
	var hinted int64
	for range listedReadsMax {
		hint, err := t.read(ctx, "snapshot", latestHint)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		hinted, _ = strconv.ParseInt(string(hint), 10, 64) // Without a number, it tells nothing.
		ids, err := t.SnapshotIDs(ctx)
		if err != nil || hinted <= 0 || (len(ids) > 0 && ids[len(ids)-1] >= hinted) {
			return ids, err
		}
	}
	return nil, fmt.Errorf("snapshot %d of %s is missing, although the file snapshot/%s names it as the newest; restore it "+
		"from a backup, or delete that file to go on without it", hinted, t.Location(), latestHint)
}

// Snapshot returns a snapshot, or nil if there is none with that id. A read and a listing must agree on that.
func (t *Table) Snapshot(ctx context.Context, id int64) (*Snapshot, error) {
	if id < 1 {
		return nil, nil
	}
	for range listedReadsMax {
		if s, err := t.PollSnapshot(ctx, id); s != nil || err != nil {
			return s, err
		}
		if ids, err := t.SnapshotIDs(ctx); err != nil || !slices.Contains(ids, id) {
			return nil, err
		}
	}
	return nil, t.errListedButMissing(numbered("snapshot", id))
}

// PollSnapshot is Snapshot without the listing, for a caller that loses nothing but time by a wrong nil.
func (t *Table) PollSnapshot(ctx context.Context, id int64) (*Snapshot, error) {
	return t.readSnapshot(ctx, numbered("snapshot", id))
}

var errNoLists = errors.New("it does not name its manifest lists")

func (t *Table) readSnapshot(ctx context.Context, name string) (*Snapshot, error) {
	data, err := t.read(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var s Snapshot
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, t.damaged(err, name)
	}
	if s.BaseManifestList == "" || s.DeltaManifestList == "" {
		return nil, t.damaged(errNoLists, name)
	}
	return &s, nil
}

// LatestSnapshot returns a snapshot that has been the newest during the call, or nil if the table has none.
func (t *Table) LatestSnapshot(ctx context.Context) (*Snapshot, error) {
	var read *Snapshot
	ids, err := t.snapshotIDsUpToHint(ctx)
	for tried := int64(0); ; {
		if err != nil || len(ids) == 0 {
			return nil, err
		}
		// Between a listing and a read, a snapshot can expire and a stray take its name. So what was read counts only if
		// its id is still the highest, or if the next snapshot names it.
		id := ids[len(ids)-1]
		switch {
		case id == tried && read == nil:
			return nil, t.errListedButMissing(numbered("snapshot", id))
		case id == tried:
			return read, nil
		case read != nil:
			if child, err := t.Snapshot(ctx, tried+1); err != nil {
				return nil, err
			} else if child != nil && child.Parent() == read.UUID {
				return read, nil
			}
		}
		read, err = t.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		tried = id
		ids, err = t.SnapshotIDs(ctx)
		// A listing that goes back is short, or another engine has rolled the table back.
		if err == nil && (len(ids) == 0 || ids[len(ids)-1] < tried) {
			ids, err = t.snapshotIDsUpToHint(ctx)
		}
	}
}

// PublishSnapshot creates a snapshot's file, with the outcomes of storage.Store.Publish.
func (t *Table) PublishSnapshot(ctx context.Context, s *Snapshot) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return t.Store.Publish(ctx, t.path(numbered("snapshot", s.ID)), data)
}

// DeleteSnapshot removes a snapshot's own file.
func (t *Table) DeleteSnapshot(ctx context.Context, id int64) error {
	return t.Store.Delete(ctx, t.path(numbered("snapshot", id)))
}

// HintLatest saves other readers a listing.
func (t *Table) HintLatest(ctx context.Context, s *Snapshot) error {
	if s.ID == 1 {
		if err := t.hint(ctx, earliestHint, s.ID); err != nil {
			return err
		}
	}
	if err := t.hint(ctx, latestHint, s.ID); err != nil {
		return err
	}
	// If the writer has stalled meanwhile, Paimon would look for a snapshot that is gone. With no hint, it lists.
	if stands, err := t.Stands(ctx, s); stands || err != nil {
		return err
	}
	return t.Store.Delete(ctx, t.path("snapshot", latestHint))
}

func (t *Table) hint(ctx context.Context, name string, id int64) error {
	return t.Store.Replace(ctx, t.path("snapshot", name), strconv.AppendInt(nil, id, 10))
}
