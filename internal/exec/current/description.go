package current

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"merger/internal/decode"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// A copy holds the current rows of one source, and is stored with the table that the source fills. A feed is one SELECT
// from the source into that table. A cell is one value of a stored row.

// The names of a source's states start with these prefixes.
const (
	rowsPrefix      = "rows/"
	inputsPrefix    = "inputs/"
	handoversPrefix = "handovers/"
	waitingPrefix   = "waiting/"
)

// Description is what a table stores about one copy besides the rows. It is stored as JSON, so the tags must not
// change.
type Description struct {
	// Key lists the fields of the source's key, and how each is encoded. It is empty until a row has been read.
	Key string `json:"key,omitempty"`
	// KeyOrigin says where the key is known from.
	KeyOrigin string `json:"keyOrigin,omitempty"`
	// KeyFields are the fields of that key. A table of format version 4 lacks them.
	KeyFields paimon.FieldsJSON `json:"keyFields,omitempty"`
	// Scope says which of the source's rows the copy has taken: "all", or those that pass the filters with this hash.
	// It is empty if that is not known.
	Scope string `json:"scope,omitempty"`
	// IsPartial is set if the table had read the source before the copy was begun. The table then holds values of rows
	// that the copy has never seen.
	IsPartial bool `json:"partial,omitempty"`
	// BegunMillis is the time of the table's last commit before a partial copy was begun.
	BegunMillis int64 `json:"begun,omitempty"`
	// IsUnused is set while the table has taken no change of the source, although it may have read other records of
	// it. The copy will then be whole.
	IsUnused bool `json:"unused,omitempty"`

	// Layouts has an entry for each version of the job's query. Each stored row names its layout by index.
	Layouts []storedLayout `json:"layouts,omitempty"`
	// Truncates holds the newest truncate of each database table.
	Truncates []truncate `json:"truncates,omitempty"`
}

// storedLayout says what the cells of a row mean. The first cells hold Columns, and the others hold computed values.
type storedLayout struct {
	// Query is a hash of the feeds' expressions.
	Query string `json:"query"`
	// Columns are the source's columns that the feeds read, the physical columns first and then the metadata.
	Columns paimon.FieldsJSON `json:"columns"`
	// PhysicalColumns counts the physical columns.
	PhysicalColumns int `json:"physical"`
	// Width is the number of cells.
	Width int `json:"width"`
	// MirrorKey names the columns of the source's key if each source row has a key of the table to itself, so that the
	// table's row can stand in for an old row.
	MirrorKey []string `json:"mirrorKey,omitempty"`
	// Feeds is empty if the rows do not hold the values that the feeds have computed.
	Feeds []storedFeed `json:"feeds,omitempty"`
}

// storedFeed says which cells hold the event that one feed has computed from a row.
type storedFeed struct {
	Role value.Role `json:"role"`
	// KeepsInputs is plan.FeedKeeping.KeepsInputs.
	KeepsInputs bool `json:"inputs,omitempty"`
	// IsSparse is set if a null cell means that the event lacks the column.
	IsSparse bool `json:"sparse,omitempty"`
	// DroppedCell is the cell that is TRUE if the feed has given no event for the row.
	DroppedCell int `json:"dropped"`
	// Outputs are the table's columns that the event has, as the table defined them at the time.
	Outputs paimon.FieldsJSON `json:"outputs"`
	// OutputCells holds the cell of each output.
	OutputCells []int `json:"cells"`
}

// Describe returns the description of a table's copy of a source, or nil if the table has no such copy. The
// description is empty if TRUNCATE TABLE has removed the rows of the table and of the copy.
func Describe(states *state.Draft, sourceName string) (*Description, error) {
	text := states.Description(rowsPrefix + sourceName)
	if text == nil {
		return nil, nil
	}
	described := &Description{}
	if states.WasEmptied(rowsPrefix + sourceName) {
		return described, nil
	}
	if err := json.Unmarshal(text, described); err != nil {
		return nil, fmt.Errorf("%w: %w", damaged(sourceName), err)
	}
	for _, stored := range described.Layouts {
		if !stored.isSound() {
			return nil, damaged(sourceName)
		}
	}
	return described, nil
}

func damaged(sourceName string) error {
	return fmt.Errorf("the table's copy of the source %s is damaged; roll the table back, or restore it from a backup",
		sourceName)
}

// isSound reports whether every cell that the layout names exists.
func (l *storedLayout) isSound() bool {
	isMissing := func(cell int) bool { return cell < 0 || cell >= l.Width }
	cellsMax := len(l.Columns)
	for _, feed := range l.Feeds {
		cellsMax += 1 + len(feed.Outputs)
		if len(feed.Outputs) != len(feed.OutputCells) ||
			isMissing(feed.DroppedCell) || slices.ContainsFunc(feed.OutputCells, isMissing) {
			return false
		}
	}
	return l.PhysicalColumns >= 0 && l.PhysicalColumns <= len(l.Columns) &&
		len(l.Columns) <= l.Width && l.Width <= cellsMax
}

// addLayout returns the index of a layout, which it adds if it is new.
func (d *Description) addLayout(wanted storedLayout) (int, error) {
	wantedText, err := json.Marshal(wanted)
	if err != nil {
		return 0, err
	}
	for number, known := range d.Layouts {
		if text, _ := json.Marshal(known); bytes.Equal(text, wantedText) {
			return number, nil
		}
	}
	d.Layouts = append(d.Layouts, wanted)
	return len(d.Layouts) - 1, nil
}

// describeKey returns a text that is equal for two keys if they give a row the same bytes in the copy.
func describeKey(key *decode.SourceKey, source *Source) string {
	if source.ReadsSeveralTables && source.DeclaredKey == nil {
		return "the name and the key of each database table"
	}
	var parts []string
	for _, field := range key.Fields {
		parts = append(parts, strings.ToLower(field.Name)+" "+encodingOf(field.Type))
	}
	if source.ReadsSeveralTables {
		parts = append(parts, "the name of the database table")
	}
	return strings.Join(parts, ", ")
}

// encodingOf returns the widest type that value.AppendKey encodes as it does the given type.
func encodingOf(t schema.Type) string {
	switch {
	case t.Kind.IsInteger():
		return "BIGINT"
	case t.Kind.IsText():
		return "STRING"
	case t.Kind.IsBytes():
		return "BYTES"
	}
	return t.Nullable().String()
}

// checkKey fails if a copy holds its rows under another key than the source now has.
func checkKey(storedKey, key, sourceName string) error {
	if storedKey == "" || storedKey == key {
		return nil
	}
	return fmt.Errorf("the table's copy of the source %s has the key (%s), and the source now has the key (%s), so "+
		"its rows would count twice; give the source its former PRIMARY KEY and options, or run with --rebuild",
		sourceName, storedKey, key)
}
