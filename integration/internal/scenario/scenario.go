// Package scenario generates random table definitions, each with a list of random events. The model simulation and the
// comparison with Flink both run them. A scenario depends only on its seed and its mode.
//
// Flink's results for some Sound scenarios are recorded. A change to the order or number of random draws changes those
// scenarios, and make record must then be run.
//
// The package has no shared state. A Scenario may be read by several goroutines.
package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// Mode limits the features that a scenario may use.
type Mode int

// The modes.
const (
	// Any allows events with equal sequences, NULL in sequence columns, and every table option.
	Any Mode = iota
	// Ordered puts every column under a sequence column, and gives every event a different sequence. The resulting rows
	// must then not depend on the order in which the events arrive.
	Ordered
	// Sound uses only features for which Paimon has a single, deterministic result if all events are in one commit.
	Sound
)

// The merge engines.
const (
	Deduplicate   = "deduplicate"
	PartialUpdate = "partial-update"
	Aggregation   = "aggregation"
	FirstRow      = "first-row"
)

// Column is a column of a random table. Its values are nil, bool, int, string, []any or map[string]any.
type Column struct {
	Name string
	// Type is the column's type as SQL text.
	Type string
	// Function is the column's aggregate function, or empty if the table's options give it none.
	Function string
	// Options holds the column's other options, by their names without the prefix "fields.NAME.".
	Options map[string]string
	// draw returns a random value for the column.
	draw func(*rand.Rand) any
}

// Group is a sequence group: columns that an event updates together, if the event's sequence is not older than the
// stored sequence.
type Group struct {
	// Sequence names the one or two columns that make up the sequence.
	Sequence []string
	Members  []*Column
	// Removes is true if the group is listed in 'partial-update.remove-record-on-sequence-group'.
	Removes bool
	// Owner is true if the group is listed in 'merger.row-owner'.
	Owner bool
}

// Event is a change to one key.
type Event struct {
	// Kind is +I, -U, +U or -D.
	Kind string
	// Values holds the event's fields by column name. A field may be missing, which differs from a nil value.
	Values map[string]any
}

// Retracts reports whether the event is a -U or a -D.
func (e Event) Retracts() bool { return e.Kind[0] == '-' }

// JSON returns the event's values as a JSON object.
func (e Event) JSON() []byte {
	data, _ := json.Marshal(e.Values) // This cannot fail, since every value has a JSON type.
	return data
}

// Scenario is a table definition and the events for that table.
type Scenario struct {
	// Engine is the merge engine.
	Engine string
	// Key names the columns of the primary key.
	Key    []string
	Groups []*Group
	// Rest holds the value columns that are in no sequence group.
	Rest []*Column
	// Sequenced is true if the column seq is the table's 'sequence.field'.
	Sequenced bool
	// Descending is true if a lower value of seq is the newer one.
	Descending bool
	// IgnoreDelete is the option 'ignore-delete'.
	IgnoreDelete bool
	// IgnoreBefore is the option 'ignore-update-before'.
	IgnoreBefore bool
	// RemoveOnDelete is the merge engine's option 'remove-record-on-delete'.
	RemoveOnDelete bool
	// Sparse is true if a missing field is to keep the stored value, and false if it is to count as NULL.
	Sparse bool
	// MovesBy names a partition column that is not in the key, or is empty. See PartitionOutsideKey.
	MovesBy string
	Events  []Event

	random *rand.Rand
	mode   Mode
	// retracts is true if the events may include -U and -D.
	retracts    bool
	columns     []*Column
	options     map[string]string
	partitioned bool
}

// KindColumn is the column that holds each event's kind in a Sound scenario. Flink reads those events from a JSON file,
// which has no other way to carry a kind.
const KindColumn = "op"

// New generates the scenario for a seed and a mode.
func New(seed uint64, mode Mode) *Scenario {
	s := &Scenario{random: rand.New(rand.NewPCG(seed, uint64(mode))), mode: mode}
	s.drawTable()
	s.drawEvents()
	return s
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (s *Scenario) chance(percent int) bool { return s.random.IntN(100) < percent }

// PartitionOutsideKey partitions the table by a random column that is not in its key, so that its rows move between
// partitions. That must not change the rows. It reports false if no column can be a partition column.
func (s *Scenario) PartitionOutsideKey() bool {
	types := []string{"INT", "BIGINT", "STRING", "BOOLEAN", "DATE", "DECIMAL(22, 2)"}
	var names []string
	for _, c := range s.columns {
		// The result of listagg can be too long for a folder's name.
		if slices.Contains(types, c.Type) && !slices.Contains(s.Key, c.Name) && c.Function != "listagg" {
			names = append(names, c.Name)
		}
	}
	if names != nil {
		s.MovesBy = pick(s.random, names...)
	}
	return names != nil
}

// Columns returns all columns in the table's order.
func (s *Scenario) Columns() []*Column { return s.columns }

// ColumnList returns the columns' names and types as SQL text, for a CREATE TABLE statement.
func (s *Scenario) ColumnList() string {
	var parts []string
	for _, c := range s.columns {
		parts = append(parts, c.Name+" "+c.Type)
	}
	return strings.Join(parts, ", ")
}

// Create returns the CREATE TABLE statement of a primary-key table.
func (s *Scenario) Create(name string) string {
	return s.create(name, ", PRIMARY KEY ("+strings.Join(s.Key, ", ")+") NOT ENFORCED", s.options)
}

// CreatePatched returns the CREATE TABLE statement of a data-evolution table with a 'merger.key', which must give the
// same rows as the primary-key table. Its row ranges are very short, so that a few events span several ranges.
func (s *Scenario) CreatePatched(name string) string {
	options := map[string]string{
		"row-tracking.enabled":    "true",
		"data-evolution.enabled":  "true",
		"merger.key":              strings.Join(s.Key, ","),
		"target-file-row-num":     "3",
		"compaction.min.file-num": "2",
	}
	maps.Copy(options, s.options)
	maps.DeleteFunc(options, func(key, _ string) bool {
		return strings.HasPrefix(key, "bucket") || key == "changelog-producer"
	})
	return s.create(name, "", options)
}

func (s *Scenario) create(name, constraint string, given map[string]string) string {
	var options []string
	for _, key := range slices.Sorted(maps.Keys(given)) {
		options = append(options, fmt.Sprintf("\n  '%s' = '%s'", key, given[key]))
	}
	var partitionColumns []string
	if s.partitioned {
		partitionColumns = append(partitionColumns, "part")
	}
	if s.MovesBy != "" {
		partitionColumns = append(partitionColumns, s.MovesBy)
	}
	partition := ""
	if partitionColumns != nil {
		partition = "PARTITIONED BY (" + strings.Join(partitionColumns, ", ") + ") "
	}
	return fmt.Sprintf("CREATE TABLE %s (%s%s) %sWITH (%s);\n",
		name, s.ColumnList(), constraint, partition, strings.Join(options, ","))
}

func (s *Scenario) String() string {
	text := s.Create("t")
	for _, e := range s.Events {
		text += fmt.Sprintf("%s %s\n", e.Kind, e.JSON())
	}
	return text
}
