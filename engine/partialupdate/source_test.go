package partialupdate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cockroachdb/datadriven"

	"merger/internal/value"
)

// testSource stands for merger's copy of a database table whose rows all feed one key. It turns the changes of those
// rows into revocable events, and serves the remaining adds.
type testSource struct {
	// current maps the name of each source row to the add that the row has given.
	current    map[string]*value.Event
	generation int64
	offset     int64
	// inputsRead counts the adds that the last commit has read, and is -1 if that commit has not asked for any.
	inputsRead int
}

func newTestSource() *testSource {
	return &testSource{current: map[string]*value.Event{}, generation: 1}
}

// change replaces a source row by an add, or deletes the row if the add is nil. It returns the resulting events.
func (s *testSource) change(name string, add *value.Event) (events []*value.Event) {
	s.offset++
	origin := value.Origin{Offset: s.offset}
	if old := s.current[name]; old != nil {
		retraction := *old
		retraction.Origin = origin
		retraction.Kind = value.Delete
		if add != nil {
			retraction.Kind = value.UpdateBefore
			retraction.Paired = true
		}
		events = append(events, &retraction)
		delete(s.current, name)
	}
	if add == nil {
		return events
	}
	add.Origin = origin
	add.Lineage.AddOrigin = origin
	add.Lineage.Generation = s.generation
	s.current[name] = add
	return append(events, add)
}

func byArrival(a, b *value.Event) int { return a.Arrival().Compare(b.Arrival()) }

// inputs returns an Inputs that gives no more than its contract promises.
func (s *testSource) inputs(rules *Rules) Inputs {
	return func(_ []value.Value, isWanted func(int) bool, visit func(*value.Event) error) error {
		s.inputsRead = 0
		var adds []*value.Event
		for _, add := range s.current {
			hasWanted := func(column int32) bool { return add.Values[column].Given() && isWanted(int(column)) }
			if add.Lineage.Role == value.Revocable && slices.ContainsFunc(add.Given, hasWanted) {
				adds = append(adds, add)
			}
		}
		slices.SortFunc(adds, byArrival)
		for _, add := range adds {
			s.inputsRead++
			if err := visitBriefly(rules, add, visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// visitBriefly visits a copy of an add that has only the columns that restating needs, and then overwrites the copy.
func visitBriefly(rules *Rules, add *value.Event, visit func(*value.Event) error) error {
	copied := *add
	copied.Values = make([]value.Value, len(add.Values))
	var memory [][]byte
	for column, given := range add.Values {
		if rules.IsNeededInInputs(column) {
			memory = append(memory, []byte(given.S))
			given.S = value.View(memory[len(memory)-1])
			copied.Values[column] = given
		}
	}
	err := visit(&copied)
	for _, bytes := range memory {
		clear(bytes)
	}
	return err
}

// commit folds events into a stored row, which may be nil, and returns what a table would then store.
func (s *testSource) commit(merger *RowMerger, stored *value.Row, events []*value.Event) (*value.Row, error) {
	s.generation++
	s.inputsRead = -1
	if err := merger.beginWithCopy(stored); err != nil {
		return nil, err
	}
	for _, event := range events {
		if event.Kind <= value.Delete {
			if _, err := merger.rules.Admit(event); err != nil {
				return nil, err
			}
		}
		if err := merger.Fold(event); err != nil {
			return nil, err
		}
	}
	if err := merger.Settle(s.inputs(merger.rules)); err != nil {
		return nil, err
	}
	return endAndStore(merger), nil
}

// endAndStore ends the current key, and returns what a table would store for it.
func endAndStore(merger *RowMerger) *value.Row {
	if !merger.End() {
		return nil
	}
	row := merger.row
	row.Hidden = strings.Clone(row.Hidden)
	if row.Kind == value.Delete && merger.IsForgettable(row, math.MinInt64) {
		return nil
	}
	return row
}

// commit runs the command of that name in a script.
func (s *script) commit(d *datadriven.TestData, lines []string) (string, error) {
	if d.HasArg("new") {
		s.forgetKey()
	}
	role := value.Revocable
	if d.HasArg("sole") {
		role = value.Sole
	}
	var changes [][]*value.Event
	for _, line := range lines {
		name, words, _ := strings.Cut(line, ":")
		if name == "believed" {
			retraction := s.parseEvent(words)
			retraction.Lineage.Role = role
			changes = append(changes, []*value.Event{retraction})
			continue
		}
		var add *value.Event
		if words != " gone" {
			add = s.parseEvent("+I" + words)
			add.Lineage.Role = role
		}
		changes = append(changes, s.source.change(name, add))
	}
	if d.HasArg("reversed") {
		slices.Reverse(changes)
	}
	if d.HasArg("explain") {
		return s.explainCommit(slices.Concat(changes...))
	}
	stored, err := s.source.commit(s.merger, s.stored, slices.Concat(changes...))
	if err != nil {
		return "", err
	}
	s.stored = stored
	if s.source.inputsRead < 0 {
		return s.formatRow(stored), nil
	}
	return fmt.Sprintf("%s (inputs read: %d)", s.formatRow(stored), s.source.inputsRead), nil
}

func (s *script) explainCommit(events []*value.Event) (string, error) {
	s.source.generation++
	if err := s.merger.beginWithCopy(s.stored); err != nil {
		return "", err
	}
	var output []string
	for _, event := range events {
		effects, err := s.merger.Explain(event)
		if err != nil {
			return "", err
		}
		output = appendEffects(output, effects)
	}
	effects, err := s.merger.ExplainSettle(s.source.inputs(s.rules))
	s.stored = endAndStore(s.merger)
	return strings.Join(appendEffects(output, effects), "\n"), err
}
