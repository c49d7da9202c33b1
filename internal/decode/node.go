package decode

import (
	"bytes"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// schemasMax bounds the schemas that a reader remembers.
const schemasMax = 64

// node is a type, with what a reader learns about the order of its members.
type node struct {
	typ     *schema.Type
	members []*node
	// places has the members by name, and remembers the placeOf some other names.
	places  map[string]int
	matcher nameMatcher
	// follows[i+1] is the member that last came after the i-th. Producers keep their order, so most names cost one
	// comparison.
	follows []int
	quick   []quickMember

	// wire is nil if nothing is known of the value's encoding. Decoded is set if the type takes its meaning.
	wire    *wire
	decoded bool
	// A root is described if its wire is a message's schema, which also gives the defaults.
	described bool
	defaults  []value.Value
	// outgrown is what the source lacks for a described root, or nil.
	outgrown error
}

func newNode(t *schema.Type, w *wire) *node {
	n := &node{typ: t, follows: make([]int, len(t.Fields)+1), wire: w, decoded: w != nil && w.decodes(t)}
	wires := make([]*wire, len(t.Fields))
	if t.Kind == schema.Row {
		n.places = map[string]int{}
		n.matcher = newNameMatcher(t.Fields)
		wires = w.membersFor(n.matcher)
	} else if w != nil && w.typ.Kind == t.Kind {
		wires = w.members
	}
	for i, f := range t.Fields {
		member := newNode(t.Member(i), wires[i])
		n.members = append(n.members, member)
		if t.Kind == schema.Row {
			n.places[f.Name] = i
			n.follows[i] = i
			n.quick = append(n.quick, newQuickMember(string(value.AppendQuoted(nil, f.Name))+":", member))
		}
	}
	return n
}

// The places of the names that no member has exactly.
const (
	noColumn  = -1
	otherCase = -2
)

// placeOf returns the member that has a name, or else noColumn or otherCase.
func (n *node) placeOf(name string) int {
	const otherNamesMax = 1024
	place, known := n.places[name]
	if known {
		return place
	}
	place = noColumn
	if len(n.matcher.candidates(name)) > 0 {
		place = otherCase
	}
	if len(n.places) < len(n.members)+otherNamesMax && len(name) < otherNamesMax {
		n.places[strings.Clone(name)] = place
	}
	return place
}

// valueReader reads JSON into typed values.
type valueReader struct {
	scanner
	*jsonOptions
	Hooks
	// skippedRow is set if the record has an undeclared field in which an envelope would have its row.
	skippedRow bool
	// root is the row of the current message, and base that of one without a schema.
	root, base *node

	roots      map[string]*node
	lastSchema []byte
	lastRoot   *node

	// minute is how the last timestamp began.
	minute       [len("2006-01-02 15:04:")]byte
	minuteMillis int64
	knowsMinute  bool
}

func (o *jsonOptions) newReader(h Hooks) valueReader {
	root := o.newRoot(nil)
	return valueReader{jsonOptions: o, Hooks: h, root: root, base: root, roots: map[string]*node{}}
}

func (o *jsonOptions) newRoot(w *wire) *node {
	root := newNode(&schema.Type{Kind: schema.Row, Fields: o.Fields}, w)
	root.described = w != nil && w.typ.Kind == schema.Row
	root.defaults = make([]value.Value, len(o.Fields))
	if root.described {
		root.outgrown = o.growthFor(w.typ.Fields)
	}
	for i, m := range root.members {
		if m.wire != nil && m.wire.fallback != nil {
			reader := valueReader{scanner: scanner{data: m.wire.fallback}, jsonOptions: o, Hooks: Hooks{Ignored: func(error) {}}}
			root.defaults[i], _ = reader.value(m) // One that the column cannot hold is never met.
		}
		// The schema knows better, but for what it does not say by default.
		if declared := o.declared[o.Fields[i].Name]; declared != nil && !m.decoded {
			root.members[i] = newNode(m.typ, declared)
			root.quick[i] = newQuickMember(root.quick[i].spelling, root.members[i])
		}
	}
	return root
}

// describe has the current message read by a schema, unless that is nil. Parse is called for one that is new.
func (r *valueReader) describe(text []byte, parse func([]byte) (*wire, error)) error {
	if text == nil {
		return nil
	}
	if !bytes.Equal(text, r.lastSchema) {
		root := r.roots[string(text)]
		if root == nil {
			w, err := parse(text)
			if err != nil {
				return err
			}
			if len(r.roots) == schemasMax {
				clear(r.roots)
			}
			root = r.newRoot(w)
			r.roots[string(text)] = root
		}
		r.lastSchema = bytes.Clone(text)
		r.lastRoot = root
	}
	r.root = r.lastRoot
	return nil
}
