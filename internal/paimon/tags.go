package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// A snapshot is the version of a table that one commit creates. Snapshot expiry deletes old snapshots and their files.
// A tag keeps one version readable, under a name.

func tagFile(name string) string { return "tag/tag-" + name }

// Tag returns the snapshot that a tag names, or nil if there is no such tag.
func (t *Table) Tag(ctx context.Context, name string) (*Snapshot, error) {
	return t.readSnapshot(ctx, tagFile(name))
}

// storedTag is the JSON of a tag's file: a copy of the snapshot, and the tag's creation time and time to live.
type storedTag struct {
	*Snapshot
	// Created is the tag's creation time as Paimon stores it: year, month, day, hour, minute, second and nanosecond. It
	// is in the writer's time zone, which is not recorded. Paimon's Java library omits the second and the nanosecond if
	// they are 0.
	Created []int `json:"tagCreateTime,omitempty"`
	// RetainedSeconds is the tag's time to live.
	RetainedSeconds float64 `json:"tagTimeRetained,omitempty"`
	// CreatedMillis is merger's addition: the creation time as Unix milliseconds, which need no time zone.
	CreatedMillis int64 `json:"mergerCreateTimeMillis,omitempty"`
}

// created returns when the tag was created. The result does not depend on this machine's time zone.
//
// A tag written by another engine, such as Flink, records only a wall-clock time in an unknown zone. The modification
// time of the tag's file depends on no zone, and is used instead if some time zone could explain the difference between
// the two.
func (s storedTag) created(modified time.Time) time.Time {
	const zoneOffsetMax = 15 * time.Hour
	if s.CreatedMillis != 0 {
		return time.UnixMilli(s.CreatedMillis)
	}
	parts := append(s.Created, 0, 0) // These zeros stand in for an omitted second and nanosecond.
	if len(parts) < 7 {
		return modified
	}
	wallClock := time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], parts[6], time.UTC)
	if modified.Sub(wallClock).Abs() < zoneOffsetMax {
		return modified
	}
	return wallClock // The file has been copied or renamed since the tag was created.
}

// Tag is a named snapshot. Snapshot expiry keeps the files that a tag needs.
type Tag struct {
	*Snapshot
	Name    string
	Created time.Time
	// TimeToLive is how long the tag is kept. Zero means forever.
	TimeToLive time.Duration
}

// Tags returns the table's tags, sorted by name.
func (t *Table) Tags(ctx context.Context) (tags []Tag, err error) {
	files, err := readPrefixed[storedTag](ctx, t, "tag")
	for _, file := range files {
		stored := file.content
		if stored.Snapshot == nil || stored.BaseManifestList == "" || stored.DeltaManifestList == "" {
			return nil, t.damaged(errNoLists, tagFile(file.name))
		}
		life := time.Duration(stored.RetainedSeconds * float64(time.Second))
		tags = append(tags, Tag{stored.Snapshot, file.name, stored.created(file.written), life})
	}
	return tags, err
}

// RenameTag gives a tag another name.
func (t *Table) RenameTag(ctx context.Context, from, to string) error {
	data, err := t.read(ctx, tagFile(from))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no tag %s; its $tags table lists them", t.Location(), from)
	}
	if err != nil {
		return err
	}
	switch err := t.Store.Publish(ctx, t.path(tagFile(to)), data); {
	case errors.Is(err, fs.ErrExist):
		return t.tagExistsError(to)
	case err != nil:
		return err
	}
	return t.DeleteTag(ctx, from)
}

// ErrTagExists is wrapped by the error for a tag name that is already in use.
var ErrTagExists = errors.New("already has a tag")

func (t *Table) tagExistsError(name string) error {
	return fmt.Errorf("%s %w %s; choose another name, or CALL sys.delete_tag", t.Location(), ErrTagExists, name)
}

// CreateTag stores a tag. It also succeeds if a tag of that name already names the same snapshot.
func (t *Table) CreateTag(ctx context.Context, tag Tag) error {
	stored := storedTag{Snapshot: tag.Snapshot, RetainedSeconds: tag.TimeToLive.Seconds()}
	if tag.TimeToLive > 0 {
		at := tag.Created.Local()
		stored.Created = []int{
			at.Year(), int(at.Month()), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond(),
		}
		stored.CreatedMillis = at.UnixMilli()
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	err = t.Store.Publish(ctx, t.path(tagFile(tag.Name)), data)
	if errors.Is(err, fs.ErrExist) {
		return t.checkSameTag(ctx, tag)
	}
	if err != nil {
		return err
	}
	// A snapshot expiry that began before the tag existed may have deleted the snapshot and its files.
	if exists, err := t.HasSnapshot(ctx, tag.Snapshot); exists || err != nil {
		return err
	}
	deleteErr := t.DeleteTag(ctx, tag.Name)
	return errors.Join(fmt.Errorf("snapshot %d expired while it was being tagged; tag a newer one", tag.ID), deleteErr)
}

// checkSameTag fails unless the stored tag with the same name names the same snapshot.
func (t *Table) checkSameTag(ctx context.Context, tag Tag) error {
	existing, err := t.Tag(ctx, tag.Name)
	if err != nil {
		return err
	}
	if existing == nil || existing.UUID != tag.UUID {
		return t.tagExistsError(tag.Name)
	}
	return nil
}

// DeleteTag removes a tag. The files that only this tag needed are left for orphan removal, a later sweep for files
// that no snapshot or tag names.
func (t *Table) DeleteTag(ctx context.Context, name string) error {
	return t.Store.Delete(ctx, t.path(tagFile(name)))
}

// ExpireTags deletes the tags whose time to live has passed, and all tags created before createdBefore. It returns how
// many tags have expired.
func (t *Table) ExpireTags(ctx context.Context, now, createdBefore time.Time) (count int, err error) {
	tags, err := t.Tags(ctx)
	if err != nil {
		return 0, err
	}
	for _, tag := range tags {
		isPastLife := tag.TimeToLive > 0 && now.Sub(tag.Created) > tag.TimeToLive
		if !isPastLife && !tag.Created.Before(createdBefore) {
			continue
		}
		count++
		if err := t.DeleteTag(ctx, tag.Name); err != nil {
			return count, err
		}
	}
	return count, nil
}
