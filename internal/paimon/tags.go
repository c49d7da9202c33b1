package paimon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

func tagFile(name string) string { return "tag/tag-" + name }

// Tag returns the snapshot that a tag keeps, or nil.
func (t *Table) Tag(ctx context.Context, name string) (*Snapshot, error) {
	return t.readSnapshot(ctx, tagFile(name))
}

// storedTag is a tag's file.
type storedTag struct {
	*Snapshot
	// Created is Paimon's: the year, month, day, hour, minute, second and nanosecond in the writer's time zone, which it
	// does not name. Java leaves out the last two if they are 0.
	Created []int   `json:"tagCreateTime,omitempty"`
	Seconds float64 `json:"tagTimeRetained,omitempty"`
	// CreatedMillis is merger's own, and the same in every zone.
	CreatedMillis int64 `json:"mergerCreateTimeMillis,omitempty"`
}

// created returns when a tag was created, given when its file was written, whatever the machine's time zone.
func (s storedTag) created(written time.Time) time.Time {
	const zoneOffsetMax = 15 * time.Hour
	if s.CreatedMillis != 0 {
		return time.UnixMilli(s.CreatedMillis)
	}
	c := append(s.Created, 0, 0)
	if len(c) < 7 {
		return written
	}
	wallClock := time.Date(c[0], time.Month(c[1]), c[2], c[3], c[4], c[5], c[6], time.UTC)
	if written.Sub(wallClock).Abs() < zoneOffsetMax {
		return written
	}
	return wallClock // The file has been copied or renamed since.
}

// Tag is a snapshot that is kept under a name.
type Tag struct {
	*Snapshot
	Name    string
	Created time.Time
	// Life is how long it is kept, or 0 for ever.
	Life time.Duration
}

// Tags returns the table's tags, by name.
func (t *Table) Tags(ctx context.Context) (tags []Tag, err error) {
	files, err := readPrefixed[storedTag](ctx, t, "tag")
	for _, file := range files {
		stored := file.content
		if stored.Snapshot == nil || stored.BaseManifestList == "" || stored.DeltaManifestList == "" {
			return nil, t.damaged(errNoLists, tagFile(file.name))
		}
		life := time.Duration(stored.Seconds * float64(time.Second))
		tags = append(tags, Tag{stored.Snapshot, file.name, stored.created(file.written), life})
	}
	return tags, err
}

// RenameTag gives a tag another name.
func (t *Table) RenameTag(ctx context.Context, from, to string) error {
	data, err := t.read(ctx, tagFile(from))
	if err == nil {
		err = t.Store.Publish(ctx, t.path(tagFile(to)), data)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s has no tag %s; its $tags table lists them", t.Location(), from)
	case errors.Is(err, fs.ErrExist):
		return t.errTagged(to)
	case err != nil:
		return err
	}
	return t.DeleteTag(ctx, from)
}

// ErrTagged is in the error for a name that a tag has already.
var ErrTagged = errors.New("already has a tag")

func (t *Table) errTagged(name string) error {
	return fmt.Errorf("%s %w %s; choose another name, or CALL sys.delete_tag", t.Location(), ErrTagged, name)
}

// CreateTag keeps a snapshot under a name, for as long as the tag stays.
func (t *Table) CreateTag(ctx context.Context, tag Tag) error {
	name := tag.Name
	s := tag.Snapshot
	stored := storedTag{Snapshot: tag.Snapshot, Seconds: tag.Life.Seconds()}
	if c := tag.Created.Local(); tag.Life > 0 {
		stored.Created = []int{c.Year(), int(c.Month()), c.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond()}
		stored.CreatedMillis = c.UnixMilli()
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	if err := t.Store.Publish(ctx, t.path(tagFile(name)), data); errors.Is(err, fs.ErrExist) {
		if stored, err := t.Tag(ctx, name); stored == nil || stored.UUID != s.UUID {
			return cmp.Or(err, t.errTagged(name))
		}
		return nil
	} else if err != nil {
		return err
	}
	if stands, err := t.Stands(ctx, s); stands || err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("snapshot %d expired while it was being tagged; tag a newer one", s.ID), t.DeleteTag(ctx, name))
}

// DeleteTag removes a tag. The files that only it has kept become orphans.
func (t *Table) DeleteTag(ctx context.Context, name string) error {
	return t.Store.Delete(ctx, t.path(tagFile(name)))
}

// ExpireTags removes the tags whose time is up, and any that was created before a time. It returns how many.
func (t *Table) ExpireTags(ctx context.Context, now, before time.Time) (count int, err error) {
	tags, err := t.Tags(ctx)
	for _, tag := range tags {
		if err == nil && (tag.Created.Before(before) || (tag.Life > 0 && now.Sub(tag.Created) > tag.Life)) {
			count++
			err = t.DeleteTag(ctx, tag.Name)
		}
	}
	return count, err
}
