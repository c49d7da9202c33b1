package decode

import (
	"fmt"
	"slices"

	"merger/internal/source"
	"merger/internal/source/dblog"
	"merger/internal/value"
)

// imageSender turns the row images of a change-data-capture (CDC) message into Changes: inserts, updates and deletes.
// The message, or envelope, holds the images and the operation. A row image is a database row as it was before a change
// (the old row) or after it (the new row). All CDC formats share this code.
type imageSender struct {
	// read decodes an image into row, leaving the columns that the image lacks as they are. An image that matches no
	// column is an error, unless partial is set.
	read func(image []byte, row []value.Value, partial bool) error

	keys keyReader

	// The decoder sets these for each message, before it calls send or sendUpdate.
	emit            func(*Change) error
	placeholders    []placeholder
	oldRowTest      OldRowTest
	key             *SourceKey
	oldRowMayBeFake bool
	log             dblog.Entry
	// shard is Change.Shard.
	shard   value.Shard
	listing *Listing
	meta    []value.Value

	// These are reused for each change.
	row, before []value.Value
	change      Change
	// image and oldImage are what the current change's Row and Before were decoded from. Each may be nil.
	image, oldImage []byte
}

func newImageSender(o *jsonOptions, keys *keyCatalog, read func([]byte, []value.Value, bool) error) imageSender {
	return imageSender{
		read:   read,
		keys:   newKeyReader(keys, o),
		meta:   make([]value.Value, len(o.Metadata)),
		row:    make([]value.Value, len(o.Fields)),
		before: make([]value.Value, len(o.Fields)),
	}
}

// UseRecord implements ChangeDecoder.
func (s *imageSender) UseRecord(record *source.Record) { s.keys.record = record }

// imageAt returns the image of the current change that is at the place InRow or InOldRow, or nil.
func (s *imageSender) imageAt(place KeyPlace) []byte {
	if place == InOldRow {
		return s.oldImage
	}
	return s.image
}

// omission says what it means when a row image of an update lacks a column. That differs between capture tools.
type omission uint8

const (
	// omitsNulls means that a column that is missing from either row is null.
	omitsNulls omission = iota
	// oldOmitsUnchanged means that the old row lists only the columns that changed.
	oldOmitsUnchanged
	// bothOmitUnchanged means that both rows may list only the key and the columns that changed.
	bothOmitUnchanged
	// newOmitsUnchangedOrNull is like oldOmitsUnchanged, but the new row may be incomplete too. A column that it lacks
	// has become null if the old row lists the column, and is otherwise unchanged.
	newOmitsUnchangedOrNull
	// omitsKept is bothOmitUnchanged for a source in which every missing field keeps its stored value anyway.
	omitsKept
)

func missingImageError(name string) error {
	return fmt.Errorf("the message has no %q row; have the capture tool send it", name)
}

// send emits an insert or a delete. name is the envelope's member that holds the image, for error messages.
//
// A delete with a key needs no image, and its image need not match any column, since the key may be elsewhere.
func (s *imageSender) send(kind value.Kind, name string, image []byte) error {
	needsOnlyKey := kind == value.Delete && s.key != nil
	if image == nil && !needsOnlyKey {
		return missingImageError(name)
	}
	clear(s.row)
	if image != nil {
		if err := s.read(image, s.row, needsOnlyKey); err != nil {
			return err
		}
	}
	s.change = Change{Kind: kind, Row: s.row, KeyOnly: image == nil}
	s.image = image
	s.oldImage = nil
	return s.finish()
}

// sendTruncate emits the change that removes all rows of a database table.
func (s *imageSender) sendTruncate() error {
	clear(s.row)
	s.key = s.keys.Declared
	s.listing = nil
	s.change = Change{Kind: value.Delete, Row: s.row, KeyOnly: true, Truncates: true}
	return s.finish()
}

// sendUpdate emits an update. before may be nil. name is the envelope's member that holds the new row.
func (s *imageSender) sendUpdate(name string, after, before []byte, omits omission) error {
	if after == nil {
		return missingImageError(name)
	}
	clear(s.row)
	clear(s.before)
	if omits == bothOmitUnchanged || omits == newOmitsUnchangedOrNull {
		for i := range s.row {
			s.row[i] = value.Unchanged
			s.before[i] = value.Unchanged
		}
	}
	// A new row that lists only the key and the changed columns may have none of the source's columns.
	isPartial := s.key != nil && omits != omitsNulls && omits != oldOmitsUnchanged
	if err := s.read(after, s.row, isPartial); err != nil {
		return err
	}
	s.change = Change{Kind: value.UpdateAfter, Row: s.row}
	s.image = after
	s.oldImage = before
	if omits == oldOmitsUnchanged || omits == newOmitsUnchangedOrNull {
		copy(s.before, s.row)
	}
	if before != nil {
		if err := s.read(before, s.before, true); err != nil {
			return err
		}
		if slices.ContainsFunc(s.before, func(v value.Value) bool { return v.Valid }) {
			s.change.Before = s.before
		}
	}
	if omits == bothOmitUnchanged || omits == newOmitsUnchangedOrNull {
		s.completeNewRow(omits)
	}
	return s.finish()
}

// completeNewRow settles each column that the new row lacks and the old row has. If the old row lacks the column too,
// the column stays value.Unchanged, a marker that means "keep the value that the target table has stored".
func (s *imageSender) completeNewRow(omits omission) {
	for i, old := range s.before {
		switch {
		case s.row[i] != value.Unchanged, old == value.Unchanged:
		case omits == newOmitsUnchangedOrNull:
			s.row[i] = value.Value{}
		default:
			s.row[i] = old
		}
	}
	s.change.Unchanged = slices.Contains(s.row, value.Unchanged) || slices.Contains(s.change.Before, value.Unchanged)
}

// finish adds to s.change what applies to the whole message, and emits it.
func (s *imageSender) finish() error {
	c := &s.change
	c.Meta = s.meta
	c.Log = &s.log
	c.Shard = s.shard
	c.Listing = s.listing
	c.OldRowTest = s.oldRowTest
	c.OldRowMayBeFake = s.oldRowMayBeFake
	c.Key = s.key
	markUnchanged(c, s.placeholders)
	return emitChange(s.emit, c)
}

// unknownOperationError is the error for an operation that is missing, or that is not an insert, update or delete.
// member is the envelope's member that names the operation.
func unknownOperationError(member, operation string) error {
	if operation == "" {
		return fmt.Errorf("the message has no %q; check that 'format' names the tool that wrote it", member)
	}
	return fmt.Errorf("the message's %q is %s, which is no change to one row; "+
		"have the capture tool leave such events out", member, value.Excerpt(operation))
}

// partialImageOmission returns the omission for an update whose rows may both leave out unchanged columns. If s.Sparse
// is set, the target table keeps its stored value for every missing field anyway, so no value.Unchanged markers are
// needed.
func (s *Spec) partialImageOmission() omission {
	if s.Sparse {
		return omitsKept
	}
	return bothOmitUnchanged
}
