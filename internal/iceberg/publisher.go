package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"merger/internal/paimon"
)

// This package makes a Paimon table readable in Apache Iceberg's table format. In both formats, a snapshot is the table
// as of one commit. Each Iceberg snapshot is derived from the Paimon snapshot with the same id, whose files a
// paimon.State lists.
//
// A version is one numbered Iceberg metadata file, which lists snapshots. The last of them is the version's current
// snapshot. The hint file tells readers the number of the newest version. A snapshot's own files are manifests, which
// list data files, and Puffin files, which hold bitmaps of deleted rows.

// ErrIncompatibleFiles is returned if the table has data files that Iceberg's readers would misread. They must be
// rewritten by a compaction first.
var ErrIncompatibleFiles = errors.New("some files must first be rewritten for Iceberg")

// Publisher keeps one table's Iceberg metadata up to date.
type Publisher struct {
	table *paimon.Table
	// folder is the result of Folder.
	folder string
	schema *ice.Schema
	spec   ice.PartitionSpec

	// newest is the newest version that this Publisher has seen, or nil if the versions must be listed first.
	newest *version
	// entries caches the entries of the latest snapshot's manifests, by the manifest's location.
	entries map[string][]entry
}

// NewPublisher returns a Publisher, or nil if the table does not ask for Iceberg metadata.
func NewPublisher(t *paimon.Table) *Publisher {
	if Folder(t) == "" {
		return nil
	}
	return &Publisher{table: t, folder: Folder(t), schema: schemaOf(t.Schema), spec: specOf(t.Schema)}
}

// PublishedSnapshotID returns the id of the snapshot that Iceberg's readers see, or 0 if there is none. The answer is
// cached, so another writer may have published a later snapshot since.
func (p *Publisher) PublishedSnapshotID(ctx context.Context) (id int64, err error) {
	defer p.resetOnError(&err)
	if p.newest == nil {
		if err := p.findNewest(ctx, 0); err != nil {
			return 0, err
		}
	}
	if !p.isForThisLocation(p.newest) {
		return 0, nil
	}
	return p.newest.SnapshotID, nil
}

// Publish makes a state visible to Iceberg's readers, with the table's current definition. It does nothing if they
// already see that state or a later state.
func (p *Publisher) Publish(ctx context.Context, state *paimon.State) (err error) {
	defer p.resetOnError(&err)
	if p.newest != nil && p.isUpToDate(p.newest, state.Snapshot) {
		return nil
	}
	// The loop repeats only if another writer has stored a version meanwhile.
	for {
		if err := p.refresh(ctx); err != nil {
			return err
		}
		if isBehind, err := p.isBehind(ctx, p.newest, state.Snapshot); !isBehind {
			return err
		}
		if err := p.tryPublish(ctx, state); err != nil {
			return err
		}
		if p.isUpToDate(p.newest, state.Snapshot) {
			return nil
		}
	}
}

// tryPublish makes one attempt to store a version for the state as the successor of p.newest. Losing a race is not an
// error.
func (p *Publisher) tryPublish(ctx context.Context, state *paimon.State) error {
	base := p.newest
	next := p.successor(base, 0)
	err := p.addSnapshot(ctx, next, state)
	if err == nil {
		return p.commitVersion(ctx, next)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	findErr := p.findNewest(ctx, 0)
	if findErr == nil && p.newest.number != base.number {
		return nil // Another writer has stored a newer version, and has expired a file that this attempt needed.
	}
	return err
}

// resetOnError must be deferred. After an error, it drops p.newest, so that the next call lists the versions again and
// repairs the hint file if needed. It also adds the metadata's location to the error.
func (p *Publisher) resetOnError(err *error) {
	if *err == nil || errors.Is(*err, ErrIncompatibleFiles) {
		return
	}
	p.newest = nil
	*err = fmt.Errorf("the Iceberg metadata at %s: %w", p.location(), *err)
}

// refresh updates p.newest if other writers have stored newer versions. Usually they have not, which one failed read of
// the next version shows.
func (p *Publisher) refresh(ctx context.Context) error {
	if p.newest != nil {
		if next, err := p.readVersion(ctx, p.newest.number+1); next == nil {
			return err
		}
	}
	return p.findNewest(ctx, 0)
}

// isUpToDate reports whether a version has the table's current definition, and was derived from s. A nil s stands for a
// table without snapshots.
func (p *Publisher) isUpToDate(v *version, s *paimon.Snapshot) bool {
	if !p.isForThisLocation(v) || v.SchemaID < p.table.Schema.ID {
		return false
	}
	return s == nil || v.current().Summary[identityKey] == s.UUID
}

// isBehind reports whether v should be followed by a new version for the snapshot s, which may be nil. It should not if
// v is up to date, or was derived from a later snapshot than s, or from a later definition of the table than this
// Publisher has.
func (p *Publisher) isBehind(ctx context.Context, v *version, s *paimon.Snapshot) (bool, error) {
	switch {
	case p.isUpToDate(v, s):
		return false, nil
	case s == nil:
		return v.SnapshotID == 0, nil
	case !p.isForThisLocation(v):
		return true, nil
	}
	if v.SchemaID > p.table.Schema.ID {
		if hasNewer, err := p.table.HasNewerSchema(ctx); hasNewer || err != nil {
			return false, err
		}
	}
	if v.SnapshotID <= s.ID {
		return true, nil
	}
	// The version has a higher snapshot id. Normally it is then newer than s. But if s is the table's newest snapshot,
	// another engine, such as Flink, has rolled the table back, or has replaced the whole table.
	newest, err := p.table.LatestSnapshot(ctx)
	return newest != nil && newest.UUID == s.UUID, err
}

// Expire deletes the Iceberg snapshots, versions and files that belong only to Paimon snapshots that have expired.
func (p *Publisher) Expire(ctx context.Context) (err error) {
	defer p.resetOnError(&err)
	ids, err := p.table.SnapshotIDs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	oldestID := ids[0]
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if p.newest.SnapshotID < oldestID || p.newest.SchemaID != p.table.Schema.ID {
		return nil // The Iceberg metadata or this Publisher is out of date, so a later call must do the work.
	}
	if p.newest.Snapshots[0].ID < oldestID {
		if err := p.commitVersion(ctx, p.successor(p.newest, oldestID)); err != nil {
			return err
		}
	}
	return p.deleteVersionsBefore(ctx, oldestID)
}

// deleteVersionsBefore deletes the versions whose current snapshot has an id below oldestID, and the files that only
// those versions need. It always keeps the newest version.
func (p *Publisher) deleteVersionsBefore(ctx context.Context, oldestID int64) error {
	numbers, err := p.listVersions(ctx)
	if err != nil {
		return err
	}
	for i, number := range numbers {
		v, err := p.readVersion(ctx, number)
		if v == nil {
			// If err is nil, the listed version was not found. Either another writer is deleting the same versions, or
			// the store has wrongly reported the version as missing, and the version still needs its files. Stopping is
			// right in both cases.
			return err
		}
		if v.SnapshotID >= oldestID && p.isForThisLocation(v) {
			return p.deleteFilesBefore(ctx, v.current())
		}
		if i == len(numbers)-1 {
			break
		}
		if err := p.table.Store.Delete(ctx, p.versionPath(number)); err != nil {
			return err
		}
	}
	return nil
}

// deleteFilesBefore deletes the files that were written before a snapshot, and that the snapshot does not use. No later
// snapshot uses them either, because a snapshot reuses only files that its parent, the snapshot before it, uses.
func (p *Publisher) deleteFilesBefore(ctx context.Context, oldest snapshot) error {
	used, err := p.filesUsedBy(ctx, oldest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Another writer has already expired this snapshot too.
	}
	if err != nil {
		return err
	}
	names, err := p.table.Store.List(ctx, p.path(filesFolder))
	if err != nil {
		return err
	}
	for _, name := range names {
		digits, _, _ := strings.Cut(name, "_")
		sequence, parseErr := strconv.ParseInt(digits, 10, 64)
		if used[name] || parseErr != nil || sequence >= oldest.Sequence {
			continue
		}
		if err := p.table.Store.Delete(ctx, p.path(filesFolder, name)); err != nil {
			return err
		}
	}
	return nil
}

// filesUsedBy returns the names of a snapshot's manifests and Puffin files.
func (p *Publisher) filesUsedBy(ctx context.Context, s snapshot) (map[string]bool, error) {
	manifests, err := p.readList(ctx, s)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, manifest := range manifests {
		used[path.Base(manifest.FilePath())] = true
		if manifest.ManifestContent() != ice.ManifestContentDeletes {
			continue
		}
		entries, err := p.readManifest(ctx, manifest)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			used[path.Base(e.puffin)] = true
		}
	}
	return used, nil
}
