package scenario

import (
	"fmt"
	"strconv"
	"strings"
)

// add appends a column to the table, together with its options.
func (s *Scenario) add(c *Column) {
	s.columns = append(s.columns, c)
	if c.Function != "" {
		s.options["fields."+c.Name+".aggregate-function"] = c.Function
	}
	for key, text := range c.Options {
		s.options["fields."+c.Name+"."+key] = text
	}
}

func (s *Scenario) drawTable() {
	// An engine is listed several times to make it more likely.
	s.Engine = pick(s.random,
		Deduplicate, PartialUpdate, PartialUpdate, PartialUpdate, PartialUpdate, Aggregation, Aggregation, FirstRow)
	if s.Engine == FirstRow && s.mode == Ordered {
		s.Engine = PartialUpdate
	}
	s.options = map[string]string{"merge-engine": s.Engine, "bucket": pick(s.random, "1", "1", "2")}
	s.retracts = s.chance(70)
	s.Sparse = s.mode != Sound && s.Engine != FirstRow && s.chance(20)
	s.add(&Column{Name: "id", Type: pick(s.random, "INT", "BIGINT", "STRING")})
	s.Key = []string{"id"}
	s.partitioned = s.chance(10)
	if s.partitioned {
		s.add(&Column{Name: "part", Type: "STRING"})
		s.Key = append(s.Key, "part")
	}
	if s.Engine == PartialUpdate && s.chance(80) {
		for i := range 1 + s.random.IntN(3) {
			s.drawGroup(string(rune('a' + i)))
		}
	}
	s.Sequenced = s.Engine != FirstRow && (s.chance(40) || (s.mode == Ordered && s.Groups == nil))
	if s.Sequenced {
		s.add(&Column{Name: "seq", Type: "BIGINT"})
		s.options["sequence.field"] = "seq"
		s.Descending = s.chance(25)
		if s.Descending {
			s.options["sequence.field.sort-order"] = "descending"
		}
	}
	s.drawRetractionOptions()
	for i := range 1 + s.random.IntN(3) {
		if s.Groups == nil || s.Sequenced || (s.mode != Ordered && i > 0) {
			aggregated := s.Engine == Aggregation && s.chance(85)
			column := s.drawColumn(fmt.Sprint("v", i), aggregated)
			s.add(column)
			s.Rest = append(s.Rest, column)
		}
	}
	if s.mode == Sound {
		s.add(&Column{Name: KindColumn, Type: "STRING"})
		s.options["rowkind.field"] = KindColumn
	} else {
		s.drawFileOptions()
	}
}

// drawGroup adds a sequence group whose columns' names start with prefix.
func (s *Scenario) drawGroup(prefix string) {
	g := &Group{}
	for i := range pick(s.random, 1, 1, 2) {
		name := fmt.Sprint(prefix, "_seq", i)
		s.add(&Column{Name: name, Type: pick(s.random, "INT", "BIGINT")})
		g.Sequence = append(g.Sequence, name)
	}
	var names []string
	for i := range 1 + s.random.IntN(3) {
		c := s.drawColumn(fmt.Sprint(prefix, i), s.chance(60))
		s.add(c)
		g.Members = append(g.Members, c)
		names = append(names, c.Name)
	}
	s.options["fields."+strings.Join(g.Sequence, ",")+".sequence-group"] = strings.Join(names, ",")
	s.Groups = append(s.Groups, g)
}

// drawRetractionOptions chooses what the table does with -U and -D events.
func (s *Scenario) drawRetractionOptions() {
	withoutGroups := s.Engine == PartialUpdate && s.Groups == nil
	switch {
	case !s.retracts:
	case s.Engine == FirstRow, s.chance(10), withoutGroups && s.mode == Sound:
		s.IgnoreDelete = true
		s.options["ignore-delete"] = "true"
	case s.mode == Sound:
	case withoutGroups, s.Engine == Aggregation && s.chance(40):
		s.RemoveOnDelete = true
		s.options[s.Engine+".remove-record-on-delete"] = "true"
	case s.Groups != nil && s.chance(60):
		key := "merger.row-owner"
		removes := s.mode == Any && s.chance(50)
		if removes {
			key = "partial-update.remove-record-on-sequence-group"
		}
		var names []string
		for _, g := range s.Groups[:1+s.random.IntN(len(s.Groups))] {
			g.Removes = removes
			g.Owner = !removes
			names = append(names, g.Sequence[0])
		}
		s.options[key] = strings.Join(names, ",")
	}
	s.IgnoreBefore = s.chance(10)
	if s.IgnoreBefore {
		s.options["ignore-update-before"] = "true"
	}
}

// drawFileOptions chooses options that affect only how the table is stored. They must not change its rows.
func (s *Scenario) drawFileOptions() {
	s.options["num-sorted-run.compaction-trigger"] = pick(s.random, "2", "3", "8")
	s.options["compaction.max-size-amplification-percent"] = pick(s.random, "0", "200", "10000")
	s.options["file.compression"] = pick(s.random, "none", "snappy", "snappy", "zstd")
	if s.chance(15) {
		s.options["changelog-producer"] = "lookup"
	}
	if s.chance(30) {
		kept := strconv.Itoa(1 + s.random.IntN(3))
		s.options["snapshot.num-retained.min"] = kept
		s.options["snapshot.num-retained.max"] = kept
	}
}
