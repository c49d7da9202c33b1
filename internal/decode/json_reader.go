package decode

import (
	"bytes"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// schemasMax is the number of message schemas that a jsonReader caches. A full cache is emptied.
const schemasMax = 64

// columnNode is the type of a column, or of a value nested in a column, together with what a jsonReader needs to read
// such values quickly. The root node is the ROW of all the source table's columns. Nodes change as the reader learns in
// which order the members of JSON objects come, so each reader has its own.
type columnNode struct {
	typ *schema.Type
	// members has a node for each field of a ROW, for the element of an ARRAY, or for the key and the value of a MAP.
	members []*columnNode
	// memberByName maps a ROW's field names to their indexes. It also caches memberIndex's answer for other names.
	memberByName map[string]int
	matcher      nameMatcher
	// nextMember[i+1] is the member that last followed member i, and nextMember[0] is the member that last came first.
	// Producers rarely change the order of members, so most names are recognised with one comparison.
	nextMember []int
	// fast holds, for each field of a ROW, what the fast path for plain values (json_fast.go) needs.
	fast []fastMember

	// wire says how the producer encoded the value. It is nil if no schema or option says so.
	wire *wireType
	// decodesWire caches wire.decodes(typ): whether the column takes what an encoded value means, such as the date for
	// a count of days, and not the value as written.
	decodesWire bool

	// The remaining fields are set only on a root.

	// hasSchema is set if wire comes from a schema that the message carries.
	hasSchema bool
	// outgrown is the error to return if that schema needs new or wider columns and schema evolution, which adds them,
	// is on.
	outgrown error
	// listing says which columns that schema has.
	listing *Listing
}

// newColumnNode builds the tree of nodes for a type. The wire type may be nil.
func newColumnNode(t *schema.Type, w *wireType) *columnNode { return newNamedNode(t, w, nil) }

// newNamedNode is newColumnNode for a ROW whose fields have other names too, as in Spec.OtherNames.
func newNamedNode(t *schema.Type, w *wireType, otherNames [][]string) *columnNode {
	n := &columnNode{typ: t, nextMember: make([]int, len(t.Fields)+1), wire: w}
	n.decodesWire = w != nil && w.decodes(t)
	wires := make([]*wireType, len(t.Fields))
	if t.Kind == schema.Row {
		n.memberByName = map[string]int{}
		n.matcher = newNameMatcher(t.Fields)
		n.matcher.otherNames = otherNames
		wires = w.membersFor(n.matcher)
	} else if w != nil && w.typ.Kind == t.Kind {
		wires = w.members
	}
	for i, f := range t.Fields {
		member := newColumnNode(t.Member(i), wires[i])
		n.members = append(n.members, member)
		if t.Kind == schema.Row {
			n.memberByName[f.Name] = i
			n.nextMember[i] = i
			n.fast = append(n.fast, newFastMember(string(value.AppendQuoted(nil, f.Name))+":", member))
		}
	}
	return n
}

// These are what memberIndex returns in place of an index.
const (
	// noColumn means that the name matches no column.
	noColumn = -1
	// differsInCase means that the name matches a column only if letter case is ignored, or by another name.
	differsInCase = -2
)

// memberIndex returns the index of the member with exactly this name, or noColumn, or differsInCase.
func (n *columnNode) memberIndex(name string) int {
	// These limits keep messages with ever new names from growing the cache without bound.
	const cachedNamesMax, nameBytesMax = 1024, 1024
	index, known := n.memberByName[name]
	if known {
		return index
	}
	index = noColumn
	if len(n.matcher.candidates(name)) > 0 || n.matcher.isOtherName(name) {
		index = differsInCase
	}
	if len(n.memberByName) < len(n.members)+cachedNamesMax && len(name) < nameBytesMax {
		n.memberByName[strings.Clone(name)] = index
	}
	return index
}

// jsonReader reads JSON into values of the source's column types. All JSON formats use it. It serves one goroutine.
type jsonReader struct {
	scanner
	*jsonOptions
	Hooks
	// sawEnvelopeField is set if the current object has a field "data" or "after" that matches no column.
	// Change-data-capture tools put the row in such a field, so that suggests that the user has chosen the wrong
	// format.
	sawEnvelopeField bool
	// root describes the row of the current message.
	root *columnNode
	// schemalessRoot is the root for messages that carry no schema.
	schemalessRoot *columnNode

	// rootsBySchema caches a root for the text of each schema that messages have carried.
	rootsBySchema map[string]*columnNode
	// lastSchema is the text of the latest schema. The next message nearly always repeats it.
	lastSchema []byte
	// lastRoot is the root for lastSchema.
	lastRoot *columnNode

	// minutePrefix is the text of the latest timestamp up to its seconds. It is valid if knowsMinute is set.
	minutePrefix [len("2006-01-02 15:04:")]byte
	// minuteMillis is the start of that minute, in milliseconds since 1970.
	minuteMillis int64
	knowsMinute  bool
}

func (o *jsonOptions) newReader(h Hooks) jsonReader {
	root := o.newRoot(nil)
	return jsonReader{
		jsonOptions:    o,
		Hooks:          h,
		root:           root,
		schemalessRoot: root,
		rootsBySchema:  map[string]*columnNode{},
	}
}

// newRoot builds the node of the source's row. w is the row's wire type from a message's schema, or nil.
func (o *jsonOptions) newRoot(w *wireType) *columnNode {
	root := newNamedNode(&schema.Type{Kind: schema.Row, Fields: o.Fields}, w, o.OtherNames)
	root.hasSchema = w != nil && w.typ.Kind == schema.Row
	if root.hasSchema {
		root.outgrown = o.checkSchemaGrowth(w.typ.Fields)
		root.listing = o.newListing(schema.Fields(w.typ.Fields).Names())
	}
	for i, m := range root.members {
		// The message's schema overrides an encoding that the user has declared. The declaration, a 'field.<name>'
		// option, counts only where the schema gives no encoding: by default, for example, Debezium does not say that a
		// column is unsigned.
		if declared := o.declaredWireTypes[o.Fields[i].Name]; declared != nil && !m.decodesWire {
			root.members[i] = newColumnNode(m.typ, declared)
			root.fast[i] = newFastMember(root.fast[i].quotedName, root.members[i])
		}
	}
	return root
}

// useSchema makes the reader decode the current message by the schema with the given text. It does nothing if text is
// nil. It calls parse only for a schema that is not cached.
func (r *jsonReader) useSchema(text []byte, parse func([]byte) (*wireType, error)) error {
	if text == nil {
		return nil
	}
	if !bytes.Equal(text, r.lastSchema) {
		root := r.rootsBySchema[string(text)]
		if root == nil {
			w, err := parse(text)
			if err != nil {
				return err
			}
			if len(r.rootsBySchema) == schemasMax {
				clear(r.rootsBySchema)
			}
			root = r.newRoot(w)
			r.rootsBySchema[string(text)] = root
		}
		r.lastSchema = bytes.Clone(text)
		r.lastRoot = root
	}
	r.root = r.lastRoot
	return nil
}
