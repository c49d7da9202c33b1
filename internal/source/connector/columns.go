package connector

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// A message that lacks a declared column is in one of three situations:
//   - The database table does not have the column yet.
//   - The message is an old one, from before the column was added, which the capture tool has sent again.
//   - The column has vanished: it has been renamed or dropped. Reading on would replace its stored values with nulls.
//
// To tell them apart, each stream (a Kafka partition or a file) remembers since which change it has seen each column. A
// column has vanished if a newer change lacks it.

// sighting is the first change of a stream that has listed some columns. Tables store it as JSON. It never changes.
type sighting struct {
	Since value.Version `json:"since,omitzero"`
	// IsAdded is set if earlier changes of the stream have lacked the columns.
	IsAdded bool     `json:"added,omitempty"`
	Columns []string `json:"columns"`
}

// precedes reports whether a later record of the same stream, which lacks the columns, holds a newer change too.
func (s *sighting) precedes(change value.Version) bool {
	order := change.Compare(s.Since)
	return order > 0 || change == (value.Version{}) || (order == 0 && !s.IsAdded)
}

// surelyPrecedes is precedes for a record of another stream, whose order of arrival says nothing.
func (s *sighting) surelyPrecedes(change value.Version) bool {
	return change.Compare(s.Since) > 0 && change.Millis >= s.Since.Millis
}

// topicColumns holds, by database table, a sighting of each column in any of a topic's streams. It is safe for
// concurrent use.
type topicColumns struct{ byTable sync.Map }

func (t *topicColumns) of(table string, width int) []atomic.Pointer[sighting] {
	sightings, _ := t.byTable.LoadOrStore(table, make([]atomic.Pointer[sighting], width))
	return sightings.([]atomic.Pointer[sighting])
}

// tableColumns is what one stream has shown of one database table. Tables store the exported fields as JSON.
type tableColumns struct {
	Sightings []sighting `json:"seen,omitempty"`
	// WritesNulls is set once a message has had decode.Listing.WritesNulls.
	WritesNulls bool `json:"writesNulls,omitempty"`

	name string
	// byColumn and inTopic are parallel to the fields of the record's value.
	byColumn []*sighting
	inTopic  []atomic.Pointer[sighting]
	// unseen lists the fields that have no sighting yet, and are not declared gone.
	unseen []int
}

// streamColumns is what one stream has shown of the source's columns.
type streamColumns struct {
	part   *recordPart
	topic  *topicColumns
	tables map[string]*tableColumns
	// last is the entry of tables that was used last.
	last *tableColumns
	// encoded is tables as JSON, unless isChanged is set.
	encoded   source.JSON
	isChanged bool
}

func newStreamColumns(c *Connector, topic *topicColumns) *streamColumns {
	return &streamColumns{part: &c.value, topic: topic, tables: map[string]*tableColumns{}}
}

// restore takes in what stored has returned. It forgets the columns that are no longer declared, or are declared gone.
func (s *streamColumns) restore(stored source.JSON) error {
	if stored == "" {
		return nil
	}
	var tables map[string]tableColumns
	if err := json.Unmarshal([]byte(stored), &tables); err != nil {
		return fmt.Errorf("the stored list of the messages' columns is damaged; "+
			"roll the table back to an earlier snapshot: %w", err)
	}
	s.adopt(tables)
	return nil
}

// continueFrom takes in what another stream has shown.
func (s *streamColumns) continueFrom(earlier *streamColumns) {
	tables := map[string]tableColumns{}
	for name, t := range earlier.tables {
		tables[name] = *t
	}
	s.adopt(tables)
}

func (s *streamColumns) adopt(tables map[string]tableColumns) {
	for name, stored := range tables {
		t := s.table(name)
		t.WritesNulls = stored.WritesNulls
		for _, seen := range stored.Sightings {
			isListed := func(field int) bool { return slices.Contains(seen.Columns, s.part.fields[field].Name) }
			s.note(t, seen, isListed)
		}
	}
}

// stored returns what a table must store to go on after a restart.
func (s *streamColumns) stored() source.JSON {
	if s.isChanged {
		encoded, _ := json.Marshal(s.tables) // These types always encode.
		s.encoded = source.JSON(encoded)
		s.isChanged = false
	}
	return s.encoded
}

func (s *streamColumns) table(name string) *tableColumns {
	if s.last != nil && s.last.name == name {
		return s.last
	}
	t := s.tables[name]
	if t == nil {
		t = s.newTable(strings.Clone(name))
	}
	s.last = t
	return t
}

func (s *streamColumns) newTable(name string) *tableColumns {
	width := len(s.part.fields)
	t := &tableColumns{name: name, byColumn: make([]*sighting, width), inTopic: s.topic.of(name, width)}
	for field := range width {
		if !s.part.isGone[field] {
			t.unseen = append(t.unseen, field)
		}
	}
	s.tables[name] = t
	return t
}

// note makes seen the sighting of the unseen fields for which isListed is true, if there are any.
func (s *streamColumns) note(t *tableColumns, seen sighting, isListed func(field int) bool) {
	if !slices.ContainsFunc(t.unseen, isListed) {
		return
	}
	noted := &sighting{Since: seen.Since, IsAdded: seen.IsAdded}
	for _, field := range t.unseen {
		if isListed(field) {
			noted.Columns = append(noted.Columns, s.part.fields[field].Name)
			t.byColumn[field] = noted
			if noted.Since != (value.Version{}) {
				t.inTopic[field].CompareAndSwap(nil, noted)
			}
		}
	}
	t.unseen = slices.DeleteFunc(t.unseen, isListed)
	t.Sightings = append(t.Sightings, *noted)
	s.isChanged = true
}

// check fails if a column has vanished from a change of a database table. Otherwise it notes the change's new columns.
func (s *streamColumns) check(table string, listing *decode.Listing, version value.Version) error {
	if listing.SchemaNumber != 0 {
		table = listing.RecordType
		version = value.Version{Position: listing.SchemaNumber}
	}
	t := s.table(table)
	if listing.WritesNulls && !t.WritesNulls {
		t.WritesNulls = true
		s.isChanged = true
	}
	if !listing.MayOmitNulls || t.WritesNulls {
		for _, field := range listing.Missing {
			if t.hasVanished(field, version) {
				return decode.Fatal{Err: s.part.vanishedError(field, listing)}
			}
		}
	}
	if len(t.unseen) > 0 {
		s.note(t, sighting{Since: version, IsAdded: len(t.Sightings) > 0}, func(field int) bool {
			_, isMissing := slices.BinarySearch(listing.Missing, field)
			return !isMissing
		})
	}
	return nil
}

// hasVanished judges a field that a change lacks.
func (t *tableColumns) hasVanished(field int, change value.Version) bool {
	if seen := t.byColumn[field]; seen != nil {
		return seen.precedes(change)
	}
	seen := t.inTopic[field].Load()
	return seen != nil && seen.surelyPrecedes(change)
}
