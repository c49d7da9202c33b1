package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"merger/internal/paimon"
)

// ErrUnshared says that some files must be rewritten before Iceberg's readers can be shown them.
var ErrUnshared = errors.New("some files must first be rewritten for Iceberg")

// Publisher keeps one table's Iceberg metadata. One goroutine drives it, and any number may share a table.
type Publisher struct {
	table  *paimon.Table
	folder string
	schema *ice.Schema
	spec   ice.PartitionSpec

	// newest is the newest version that it has seen, or nil.
	newest *version
	// entries holds those of the last snapshot's manifests, by location.
	entries map[string][]entry
}

// NewPublisher returns nil for a table that has no Iceberg metadata.
func NewPublisher(t *paimon.Table) *Publisher {
	if Folder(t) == "" {
		return nil
	}
	return &Publisher{table: t, folder: Folder(t), schema: schemaOf(t.Schema), spec: specOf(t.Schema)}
}

// Shown returns the id of the snapshot that Iceberg's readers get, or 0 if they get none of this table's. It may be
// behind what another writer has shown them since.
func (p *Publisher) Shown(ctx context.Context) (id int64, err error) {
	defer p.forgetAfter(&err)
	if p.newest == nil {
		if err := p.findNewest(ctx, 0); err != nil {
			return 0, err
		}
	}
	if !p.isHere(p.newest) {
		return 0, nil
	}
	return p.newest.SnapshotID, nil
}

// Show has Iceberg's readers get a state, under the table's definition, unless they get a later one already.
func (p *Publisher) Show(ctx context.Context, state *paimon.State) (err error) {
	defer p.forgetAfter(&err)
	if p.newest != nil && p.shows(p.newest, state.Snapshot) {
		return nil
	}
	for {
		if err := p.refresh(ctx); err != nil {
			return err
		}
		base := p.newest
		if behind, err := p.isBehind(ctx, base, state.Snapshot); !behind {
			return err
		}
		next := p.successor(base, 0)
		err = p.addSnapshot(ctx, next, state)
		if err == nil {
			err = p.publish(ctx, next)
		} else if errors.Is(err, fs.ErrNotExist) && p.findNewest(ctx, 0) == nil && p.newest.number != base.number {
			err = nil // Another writer has gone on, and expired what was being read.
		}
		if err != nil || p.shows(p.newest, state.Snapshot) {
			return err
		}
	}
}

// forgetAfter has the next call look afresh if this one has failed, since a hint may be left to write.
func (p *Publisher) forgetAfter(err *error) {
	if *err != nil && !errors.Is(*err, ErrUnshared) {
		p.newest, *err = nil, fmt.Errorf("the Iceberg metadata at %s: %w", p.location(), *err)
	}
}

// refresh looks for other writers' versions.
func (p *Publisher) refresh(ctx context.Context) error {
	if p.newest != nil {
		if next, err := p.readVersion(ctx, p.newest.number+1); next == nil {
			return err
		}
	}
	return p.findNewest(ctx, 0)
}

func (p *Publisher) shows(v *version, s *paimon.Snapshot) bool {
	if !p.isHere(v) || v.SchemaID < p.table.Schema.ID {
		return false
	}
	return s == nil || v.current().Summary[identityKey] == s.UUID
}

// isBehind reports whether a version is to be followed by one that shows a snapshot, which may be nil.
func (p *Publisher) isBehind(ctx context.Context, v *version, s *paimon.Snapshot) (bool, error) {
	if p.shows(v, s) {
		return false, nil
	} else if !p.isHere(v) || s == nil {
		return s != nil || v.SnapshotID == 0, nil
	}
	if v.SchemaID > p.table.Schema.ID {
		if newer, err := p.table.HasNewerSchema(ctx); newer || err != nil {
			return false, err
		}
	}
	if v.SnapshotID <= s.ID {
		return true, nil
	}
	// A higher id is that of a later snapshot, unless another engine has rolled the table back or replaced it.
	newest, err := p.table.LatestSnapshot(ctx)
	return newest != nil && newest.UUID == s.UUID, err
}

// Expire removes what only the snapshots that Paimon has expired need.
func (p *Publisher) Expire(ctx context.Context) (err error) {
	defer p.forgetAfter(&err)
	ids, err := p.table.SnapshotIDs(ctx)
	if err != nil || len(ids) == 0 {
		return err
	} else if err := p.refresh(ctx); err != nil || p.newest.SnapshotID < ids[0] || p.newest.SchemaID != p.table.Schema.ID {
		return err
	}
	if p.newest.Snapshots[0].ID < ids[0] {
		if err := p.publish(ctx, p.successor(p.newest, ids[0])); err != nil {
			return err
		}
	}
	numbers, err := p.listVersions(ctx)
	for i := 0; err == nil && i < len(numbers); i++ {
		var v *version
		v, err = p.readVersion(ctx, numbers[i])
		if v == nil {
			return err // Another writer is ahead at the same work. If not, this version still needs its files.
		} else if v.SnapshotID >= ids[0] && p.isHere(v) {
			return p.removeBefore(ctx, v.current())
		} else if i < len(numbers)-1 {
			err = p.table.Store.Delete(ctx, p.path(fmt.Sprintf(versionFormat, v.number)))
		}
	}
	return err
}

// removeBefore deletes the files that are older than a snapshot, and not its own. No file returns once it has been left out.
func (p *Publisher) removeBefore(ctx context.Context, oldest snapshot) error {
	manifests, err := p.readList(ctx, oldest)
	used := map[string]bool{}
	for _, m := range manifests {
		used[path.Base(m.FilePath())] = true
		if m.ManifestContent() == ice.ManifestContentDeletes && err == nil {
			var entries []entry
			entries, err = p.readManifest(ctx, m)
			for _, e := range entries {
				used[path.Base(e.puffin)] = true
			}
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Another writer is ahead at the same work.
	} else if err != nil {
		return err
	}
	names, err := p.table.Store.List(ctx, p.path(filesFolder))
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return used[name] }) {
		digits, _, _ := strings.Cut(name, "_")
		if sequence, bad := strconv.ParseInt(digits, 10, 64); bad == nil && sequence < oldest.Sequence && err == nil {
			err = p.table.Store.Delete(ctx, p.path(filesFolder, name))
		}
	}
	return err
}
