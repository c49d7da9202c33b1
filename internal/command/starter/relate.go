package starter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// This file decides which topics share a table. A table has a row for each key of its main topic, such as orders.
// Another topic joins the table only if one of its fields, such as order_id, holds the main topic's keys:
//   - If that field is the topic's whole key, the topic is one-to-one, and its fields become columns.
//   - Otherwise the topic is a child: it may have many rows for one order, and they are collected in an array.
//
// Every other topic gets a table of its own. That is never wrong, whereas a wrong merge mixes unrelated rows. If a
// field of a main topic holds the keys of another table's topic, the job joins that topic; see join.go.

// childrenMax is the most children of one parent that a sample may show for them to be collected in an array. Each
// change to a child rewrites the whole array.
const childrenMax = 100

// link says that a field of one topic holds the keys of another, its parent.
type link struct {
	from   *topic
	column int
	parent *topic
}

func (l link) isOneToOne() bool { return slices.Equal(l.from.key, []int{l.column}) }

func (l link) fieldName() string { return l.from.fields[l.column].Name }

// family is the topics of one table.
type family struct {
	// main is the main topic's link to itself, whose column holds the table's key. If the table has only the main
	// topic, the table's key is main.from.key instead, which may have several fields.
	main link
	// others holds the links of the table's other topics.
	others []link
	// foreignKeys holds the links from the main topic to the topics of other tables.
	foreignKeys []link
	// isGuess is set unless the user has said that the topics belong together.
	isGuess bool
	// whyAlone says why the main topic has joined no other table. It may be empty.
	whyAlone string
}

// relate divides topics whose keys are known into families, in the order of their main topics.
func relate(topics []*topic) []*family {
	if topics[0].mergeKey != "" {
		return relateByMergeKey(topics)
	}
	links := map[*topic][]link{}
	referrers := map[*topic]int{}
	for _, t := range topics {
		links[t] = t.findLinks(topics)
		for _, l := range links[t] {
			referrers[l.parent]++
		}
	}
	families := map[*topic]*family{}
	for _, t := range topics {
		families[t] = &family{main: link{t, t.key[0], t}, foreignKeys: links[t], isGuess: true}
	}
	for _, t := range topics {
		// A topic to which others refer needs a row of its own for each key, so it joins no other table.
		if links[t] == nil || referrers[t] > 0 {
			continue
		}
		l := closestLink(links[t], referrers)
		isListedFirst := slices.Index(topics, t) < slices.Index(topics, l.parent)
		switch {
		case !l.isOneToOne() && referrers[l.parent] == 1 && isListedFirst:
			// Whoever gives --topics orders,customers most likely wants a row for each order.
		case l.mostChildren() > childrenMax:
			families[t].whyAlone = fmt.Sprintf("One row of %s has too many %s for an array.", l.parent.entity, t.entity)
		default:
			families[l.parent].others = append(families[l.parent].others, l)
			delete(families, t)
		}
	}
	var ordered []*family
	for _, t := range topics {
		if f := families[t]; f != nil && !f.joinPeer(ordered) {
			ordered = append(ordered, f)
		}
	}
	for _, f := range ordered {
		if f.whyAlone == "" && len(ordered) > 1 {
			f.whyAlone = f.explainSeparation(topics, links)
		}
	}
	return ordered
}

// relateByMergeKey puts all topics into one family, as --key asks. The main topic is the first whose key --key names.
// If there is none, the table has a row for each value that any topic has, and main.from is nil.
func relateByMergeKey(topics []*topic) []*family {
	f := &family{}
	for _, t := range topics {
		l := link{from: t, column: t.fields.Index(t.mergeKey)}
		if f.main.from == nil && l.isOneToOne() {
			f.main = l
		} else {
			f.others = append(f.others, l)
		}
	}
	return []*family{f}
}

// findLinks returns the fields of t that are named after another topic, and whose values fit that topic's keys.
func (t *topic) findLinks(topics []*topic) (links []link) {
	for column, f := range t.fields {
		parent := t.parentNamedBy(column, topics)
		if parent == nil || len(parent.key) != 1 || !t.canIdentify(column) {
			continue
		}
		// If orders has the key id and also a field order_no, then order_no does not refer to the key.
		namesake := parent.fields.Index(f.Name)
		l := link{t, column, parent}
		if (namesake < 0 || namesake == parent.key[0]) && parent.canIdentify(parent.key[0]) && l.fits() {
			links = append(links, l)
		}
	}
	return links
}

// fits reports whether the sampled values of the link's field are keys of the parent.
func (l link) fits() bool {
	if l.isOneToOne() && !l.from.isChangeStream() && !l.parent.isChangeStream() && l.parent.isOwnID(l.parent.key[0]) {
		// Such topics are streams of events about the same things, and each may know things that the other does not.
		return true
	}
	keys := l.parent.distinctTexts(l.parent.key[0])
	values := l.from.distinctTexts(l.column)
	found := 0
	for text := range values {
		if keys[text] {
			found++
		}
	}
	return found > 0 && (l.parent.isPartial || 2*found >= len(values))
}

// distinctTexts returns the sampled values of a field that are not null.
func (t *topic) distinctTexts(column int) map[string]bool {
	texts := map[string]bool{}
	for _, row := range t.rows {
		if row[column].Valid {
			texts[t.text(row, column)] = true
		}
	}
	return texts
}

// closestLink chooses among the links of one topic. referrers counts the links to each topic.
func closestLink(links []link, referrers map[*topic]int) link {
	return slices.MaxFunc(links, func(a, b link) int {
		return cmp.Or(a.closeness()-b.closeness(), referrers[a.parent]-referrers[b.parent])
	})
}

// closeness ranks the links of one topic. The closest is a one-to-one link, and the next is one whose topic is named
// after the parent, as order_items is after orders.
func (l link) closeness() int {
	switch {
	case l.isOneToOne():
		return 2
	case strings.HasPrefix(l.from.entity, idStem(l.fieldName())+"_"):
		return 1
	}
	return 0
}

// mostChildren returns the largest number of rows that the sample has for one parent.
func (l link) mostChildren() (most int) {
	children := map[string]map[string]bool{}
	for _, row := range l.from.rows {
		if !row[l.column].Valid {
			continue
		}
		parent := l.from.text(row, l.column)
		if children[parent] == nil {
			children[parent] = map[string]bool{}
		}
		var key []string
		for _, column := range l.from.key {
			key = append(key, l.from.text(row, column))
		}
		children[parent][strings.Join(key, "\x00")] = true
		most = max(most, len(children[parent]))
	}
	return most
}

// joinPeer adds a lone topic of plain records to the first family of such records whose key has the same specific name,
// such as user_id. It reports whether there is such a family.
func (f *family) joinPeer(earlier []*family) bool {
	if f.others != nil || f.main.from.isChangeStream() || !isSpecificID(f.main.fieldName()) {
		return false
	}
	for _, peer := range earlier {
		if !peer.main.from.isChangeStream() && snakeCase(peer.main.fieldName()) == snakeCase(f.main.fieldName()) {
			peer.others = append(peer.others, link{f.main.from, f.main.column, peer.main.from})
			return true
		}
	}
	return false
}

// explainSeparation says why the family's main topic has not joined another table.
func (f *family) explainSeparation(topics []*topic, links map[*topic][]link) string {
	if f.others != nil || f.foreignKeys != nil {
		return ""
	}
	for _, t := range topics {
		for _, l := range links[t] {
			if l.parent == f.main.from {
				return fmt.Sprintf("%s.%s refers to %s.", t.entity, l.fieldName(), l.parent.entity)
			}
		}
	}
	return "The sample does not show how it relates to the other topics. If they share a key, name that with --key."
}
