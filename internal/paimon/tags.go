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

// storedTag is a tag's file. Its time is the year, month, day, hour, minute, second and nanosecond on the machine's clock, and
// Java leaves out the last two if they are 0.
type storedTag struct {
	*Snapshot
	Created []int   `json:"tagCreateTime,omitempty"`
	Seconds float64 `json:"tagTimeRetained,omitempty"`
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
	err = eachPrefixed(ctx, t, "tag", func(name string, written time.Time, stored storedTag) {
		if c := append(stored.Created, 0, 0); len(c) >= 7 {
			written = time.Date(c[0], time.Month(c[1]), c[2], c[3], c[4], c[5], c[6], time.Local)
		}
		tags = append(tags, Tag{cmp.Or(stored.Snapshot, &Snapshot{}), name, written, time.Duration(stored.Seconds * float64(time.Second))})
	})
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
	name, s, stored := tag.Name, tag.Snapshot, storedTag{Snapshot: tag.Snapshot, Seconds: tag.Life.Seconds()}
	if c := tag.Created.Local(); tag.Life > 0 {
		stored.Created = []int{c.Year(), int(c.Month()), c.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond()}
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
			count, err = count+1, t.DeleteTag(ctx, tag.Name)
		}
	}
	return count, err
}
