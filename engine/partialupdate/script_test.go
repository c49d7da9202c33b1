package partialupdate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"merger/engine/internal/testtext"
	"merger/internal/value"
	"merger/schema"
)

// TestScripts runs the scripts in testdata. A script has these commands, each followed by input lines, a line "----"
// and the expected output:
//
//	table [keyless]    Defines a table. The first line lists its columns, and each further line is an option.
//	                   The table also has the key column id, which events and results leave out.
//	fold [any-order]   Folds events into a key that the table does not know, and prints the row. With "any-order",
//	                   every order of arrival must give the same row.
//	then               Folds more events into the same key, and prints the row.
//	commit [new]       Changes source rows in one commit, and prints the row and how many inputs were read. A line
//	                   is "NAME:" and then the words of that row's add, or "gone". With "new", it starts from an
//	                   unknown key. With "sole", the events have the role Sole. With "reversed", the changes reach
//	                   the fold in the opposite order. With "explain", it prints the effects instead. A line
//	                   "believed:" and then a retraction takes back a row that the copy has never seen.
//	explain            Folds more events into the same key, and prints their effects.
//	alter              Defines the next version of the table, upgrades the row, and prints the row.
//	tally              Prints the counts of the events since the last fold command.
//	describe           Prints how each column is merged, and where the order of arrival shows.
//	paimon             Merges rows as Paimon's reader would, and prints the result.
//
// An event is a kind (+I, -U, +U, -D, UPDATE, DELETE or expiry) and then words. A word such as amount=5 gives a column
// a value in JSON, or the value "unchanged" or "stored". All other columns are null. The other words are:
//
//	sparse     The columns that the event does not name are absent, as under merger.absent-field = keep.
//	key-only   The event is a retraction without its old values. The value "stored" stands for the row's value.
//	@1000      The timestamp of the event's record, in milliseconds.
//
// A row that is not visible is printed as "no row", or as "tombstone" if the table has to keep it. A visible row is
// printed without its null columns.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s script
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			output, err := s.run(d)
			if err != nil {
				return "error: " + err.Error()
			}
			return output
		})
	})
}

// script holds a table and the stored row of one key.
type script struct {
	table  *schema.Table
	rules  *Rules
	merger *RowMerger
	// stored is nil while the table does not know the key.
	stored *value.Row
	source *testSource
}

func (s *script) run(d *datadriven.TestData) (string, error) {
	lines := strings.Split(d.Input, "\n")
	switch d.Cmd {
	case "table":
		return "", s.define(lines, !d.HasArg("keyless"))
	case "fold":
		if d.HasArg("any-order") {
			return s.foldInAllOrders(lines)
		}
		return s.foldIntoUnknownKey(lines)
	case "then":
		return s.fold(lines)
	case "commit":
		return s.commit(d, lines)
	case "explain":
		return s.explain(lines)
	case "alter":
		return s.alter(lines)
	case "tally":
		return s.formatTally(), nil
	case "describe":
		return s.describe(), nil
	case "paimon":
		return s.mergeAsPaimon(lines)
	}
	return "", fmt.Errorf("unknown command %s", d.Cmd)
}

func (s *script) define(lines []string, hasKey bool) (err error) {
	fields := testtext.Fields("id INT NOT NULL, " + lines[0])
	s.table = &schema.Table{Fields: fields, Options: testtext.Options(lines[1:])}
	if hasKey {
		s.table.PrimaryKey = []string{"id"}
	}
	s.rules, err = New(s.table)
	if err != nil {
		return err
	}
	s.merger = s.rules.NewRowMerger()
	return nil
}

func (s *script) parseEvent(line string) *value.Event {
	words := strings.Fields(line)
	event := value.FullEvent(len(s.table.Fields))
	event.Values[0] = value.Int(1)
	for event.Kind.String() != words[0] {
		event.Kind++
	}
	event.Sparse = slices.Contains(words, "sparse")
	event.KeyOnly = slices.Contains(words, "key-only")
	for _, word := range words[1:] {
		_, _ = fmt.Sscanf(word, "@%d", &event.Millis)
		name, text, isValue := strings.Cut(word, "=")
		if !isValue {
			continue
		}
		column := s.table.Fields.Index(name)
		switch {
		case text == "unchanged":
			event.Values[column] = value.Unchanged
			event.Unchanged = true
		case text == "stored", text == "null" && (event.Sparse || event.Kind == value.Assign):
			event.Values[column] = value.Cleared
		default:
			event.Values[column] = testtext.Value(&s.table.Fields[column].Type, text)
		}
	}
	if event.Kind == value.Expire {
		event.Given = slices.DeleteFunc(event.Given, func(column int32) bool { return !event.Values[column].Valid })
	}
	return event
}

// applyEvent takes an event through a checkpoint of its own, so the next event sees only what a table would store.
func (s *script) applyEvent(line string, fold func(*value.Event) error) error {
	event := s.parseEvent(line)
	if event.Kind <= value.Delete {
		admitted, err := s.rules.Admit(event)
		if !admitted {
			return err
		}
	}
	if err := s.merger.beginWithCopy(s.stored); err != nil {
		return err
	}
	if err := fold(event); err != nil {
		return err
	}
	s.stored = endAndStore(s.merger)
	return nil
}

func (s *script) fold(lines []string) (string, error) {
	for _, line := range lines {
		if err := s.applyEvent(line, s.merger.Fold); err != nil {
			return "", err
		}
	}
	return s.formatRow(s.stored), nil
}

func (s *script) foldIntoUnknownKey(lines []string) (string, error) {
	s.forgetKey()
	return s.fold(lines)
}

func (s *script) forgetKey() {
	s.stored = nil
	s.merger = s.rules.NewRowMerger()
	s.source = newTestSource()
}

// foldInAllOrders folds the events as they are listed last of all, so that the script can go on from that order.
func (s *script) foldInAllOrders(lines []string) (string, error) {
	var results []string
	for _, order := range slices.Backward(testtext.Permutations(lines)) {
		result, err := s.foldIntoUnknownKey(order)
		if err != nil {
			return "", err
		}
		results = append(results, result)
	}
	slices.Sort(results)
	return strings.Join(slices.Compact(results), "\nor "), nil
}

func (s *script) explain(lines []string) (string, error) {
	var output []string
	explain := func(event *value.Event) error {
		effects, err := s.merger.Explain(event)
		output = appendEffects(output, effects)
		return err
	}
	for _, line := range lines {
		if err := s.applyEvent(line, explain); err != nil {
			return "", err
		}
	}
	return strings.Join(output, "\n"), nil
}

func appendEffects(output []string, effects []Effect) []string {
	for _, effect := range effects {
		output = append(output, fmt.Sprintf("%s: %s %v", effect.Group, effect.Why, effect.Changes))
	}
	return output
}

func (s *script) alter(lines []string) (string, error) {
	before := s.table
	if err := s.define(lines, true); err != nil {
		return "", err
	}
	s.table.ID = before.ID + 1
	upgrade, err := NewUpgrade([]*schema.Table{before, s.table})
	if err != nil {
		return "", err
	}
	s.stored.Values = upgrade.Columns.Apply(make([]value.Value, len(s.table.Fields)), s.stored.Values)
	if err := upgrade.UpgradeHidden(s.stored); err != nil {
		return "", err
	}
	return s.formatRow(s.stored), nil
}

func (s *script) mergeAsPaimon(lines []string) (string, error) {
	var versions []value.Row
	for i, line := range lines {
		event := s.parseEvent(line)
		versions = append(versions, value.Row{Values: event.Values, Kind: event.Kind, Sequence: int64(i)})
	}
	row, err := s.rules.MergeAsPaimon(versions)
	if err != nil || row.Kind.Retracts() {
		return "no row", err
	}
	return s.formatRow(&row), nil
}

func (s *script) formatRow(row *value.Row) string {
	if row == nil {
		return "no row"
	}
	if row.Kind == value.Delete {
		return "tombstone"
	}
	var words []string
	for column, field := range s.table.Fields {
		if column > 0 && row.Values[column].Valid {
			words = append(words, field.Name+"="+testtext.Format(&field.Type, row.Values[column]))
		}
	}
	if len(words) == 0 {
		return "a row of nulls"
	}
	return strings.Join(words, " ")
}

func (s *script) formatTally() string {
	var lines []string
	for i, group := range s.rules.SequenceGroups() {
		lines = append(lines, fmt.Sprintf("%s: %+v", group.Name, s.merger.Tally()[i]))
	}
	return strings.Join(lines, "\n")
}

func (s *script) describe() string {
	var lines []string
	for column, field := range s.table.Fields {
		lines = append(lines, field.Name+": "+s.rules.Describe(column))
	}
	for _, note := range s.rules.OrderNotes() {
		lines = append(lines, "arrival shows in "+note)
	}
	return strings.Join(lines, "\n")
}
