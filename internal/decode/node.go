package decode

import (
	"bytes"

	"merger/internal/value"
	"merger/schema"
)

// schemasMax bounds the schemas that a reader remembers.
const schemasMax = 64

// node is a type, with what a reader learns about the order of its members.
type node struct {
	typ     *schema.Type
	members []*node
	byName  map[string]int
	// follows[i+1] is the member that last came after the i-th. Producers keep their order, so most names cost one comparison.
	follows []int
	quick   []quickMember

	// wire is nil if nothing is known of the value's encoding. Decoded is set if the type takes its meaning.
	wire    *wire
	decoded bool
	// A root is described if its wire is a message's schema, which also gives the defaults.
	described bool
	defaults  []value.Value
}

func newNode(t *schema.Type, w *wire) *node {
	n := &node{typ: t, byName: map[string]int{}, follows: make([]int, len(t.Fields)+1), wire: w, decoded: w != nil && w.decodes(t)}
	for i, f := range t.Fields {
		member := w.member(f.Name)
		if w != nil && t.Kind != schema.Row && w.typ.Kind == t.Kind {
			member = w.members[i]
		}
		n.members, n.byName[f.Name] = append(n.members, newNode(t.Member(i), member)), i
		n.quick, n.follows[i] = append(n.quick, newQuickMember(string(value.AppendQuoted(nil, f.Name))+":", n.members[i])), i
	}
	return n
}

// valueReader reads JSON into typed values.
type valueReader struct {
	scanner
	*jsonOptions
	Hooks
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
	root.described, root.defaults = w != nil && w.typ.Kind == schema.Row, make([]value.Value, len(o.Fields))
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
		r.lastSchema, r.lastRoot = bytes.Clone(text), root
	}
	r.root = r.lastRoot
	return nil
}
