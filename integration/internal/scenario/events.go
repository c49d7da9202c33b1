package scenario

import (
	"maps"
	"slices"
	"strconv"
)

const (
	keysMax   = 4
	eventsMax = 40
)

func (s *Scenario) drawEvents() {
	keys := 1 + s.random.IntN(keysMax)
	count := 1 + s.random.IntN(eventsMax)
	if s.mode == Sound {
		count += 2 * keys
	}
	ranks := s.random.Perm(count)
	for i := range count {
		key := s.random.IntN(keys)
		kind := pick(s.random, "+I", "+U")
		// In a Sound scenario, every key starts with two events that are not retractions. Paimon applies no aggregate
		// function to a key's only event, and takes the values of a retraction as the row if that retraction comes
		// first.
		opening := s.mode == Sound && i < 2*keys
		if opening {
			key = i % keys
		} else if s.retracts && s.chance(30) {
			kind = pick(s.random, "-U", "-D")
		}
		e := Event{kind, map[string]any{"id": key}}
		if s.columns[0].Type == "STRING" {
			e.Values["id"] = "a long shared prefix " + strconv.Itoa(key)
		}
		if s.partitioned {
			e.Values["part"] = "p/" + strconv.Itoa(key%2)
		}
		s.fill(e, i, ranks[i])
		s.Events = append(s.Events, s.perhapsUndoing(e))
	}
}

// sequence returns a sequence value for the event at index i. The rank is the event's position in a random order of all
// events.
func (s *Scenario) sequence(i, rank int) any {
	switch s.mode {
	case Ordered:
		return rank
	case Sound:
		return i / 2
	}
	return pick[any](s.random, s.random.IntN(6), i/2, i/2, i/2, nil)
}

// fill sets the value columns and the sequence columns of the event at index i. It leaves some sequence groups out.
func (s *Scenario) fill(e Event, i, rank int) {
	fillColumns := func(columns []*Column) {
		for _, c := range columns {
			if s.chance(75) {
				e.Values[c.Name] = c.draw(s.random)
			} else if s.chance(50) {
				e.Values[c.Name] = nil
			}
		}
	}
	for _, g := range s.Groups {
		if s.chance(40) {
			continue
		}
		e.Values[g.Sequence[0]] = s.sequence(i, rank)
		if len(g.Sequence) == 2 {
			e.Values[g.Sequence[1]] = e.Values[g.Sequence[0]]
			if s.mode != Sound {
				e.Values[g.Sequence[0]] = orNull(s.random, s.random.IntN(2))
			}
		}
		fillColumns(g.Members)
	}
	fillColumns(s.Rest)
	if s.Sequenced {
		e.Values["seq"] = s.sequence(i, rank)
		switch {
		case s.mode != Sound:
		case s.Engine == Deduplicate:
			e.Values["seq"] = orNull(s.random, s.random.IntN(9))
		case s.Descending:
			e.Values["seq"] = -i / 2
		}
	}
	if s.mode == Sound {
		e.Values[KindColumn] = e.Kind
	}
}

// perhapsUndoing sometimes gives a retraction the values of the previous event for its key, as a change stream would.
func (s *Scenario) perhapsUndoing(e Event) Event {
	if !e.Retracts() || s.mode != Any || s.chance(50) {
		return e
	}
	for _, earlier := range slices.Backward(s.Events) {
		if earlier.Values["id"] == e.Values["id"] {
			return Event{e.Kind, maps.Clone(earlier.Values)}
		}
	}
	return e
}
