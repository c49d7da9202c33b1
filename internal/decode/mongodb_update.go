package decode

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Under 'capture.mode' = 'change_streams', Debezium's MongoDB connector describes an update without the new document:
//
//	{"updatedFields": "{\"qty\": 3, \"address.city\": \"Rome\"}", "removedFields": ["note"], "truncatedArrays": null}
//
// Each name is a path, with dots between the names of nested fields and the indexes of arrays. This file turns such a
// description into a document: the whole new document if the message has the old one, and otherwise a document with
// just the changed fields.

// documentEdit is one step of an update.
type documentEdit struct {
	path string
	// raw is the Extended JSON that the path is set to. It is null for a removed field, and nil for a shortened array.
	raw []byte
	// removes is set if the field is removed, and not set to null.
	removes bool
	// size is the new length of a shortened array.
	size int
}

// parseUpdate returns the edits in an update's description, in the order in which they apply.
func parseUpdate(description []byte) ([]documentEdit, error) {
	var edits []documentEdit
	for _, array := range elementsOf(memberOf(description, "truncatedArrays")) {
		size, err := strconv.Atoi(value.View(memberOf(array, "size")))
		if err != nil || size < 0 {
			return nil, errors.New(`an element of the message's "truncatedArrays" has no "size"; check what wrote it`)
		}
		edits = append(edits, documentEdit{path: jsonText(memberOf(array, "field")), size: size})
	}
	for _, path := range elementsOf(memberOf(description, "removedFields")) {
		edits = append(edits, documentEdit{path: jsonText(path), raw: []byte("null"), removes: true})
	}
	updated := memberOf(description, "updatedFields")
	if updated == nil {
		return edits, nil
	}
	fields, err := checkedDocument(value.Bytes(jsonText(updated)))
	for path, raw := range membersOf(fields) {
		edits = append(edits, documentEdit{path: path, raw: raw})
	}
	return edits, err
}

// checkedDocument returns a document in a form that membersOf can take apart, or an error if it is no JSON object.
func checkedDocument(document []byte) ([]byte, error) {
	s := scanner{data: wrapNonFinite(document)}
	if s.peek() != '{' {
		s.fail("expected an object")
	}
	object := s.skip()
	if s.err != nil {
		return nil, fmt.Errorf("MongoDB's document: %w", s.err)
	}
	return object, nil
}

// changedFields returns a document with the top-level fields that the edits set or remove. An edit inside a field is
// left out if no column holds that part. Otherwise it is an error, because the rest of the column's value is unknown.
// root describes the source's columns. Under evolves, each top-level field counts as having a column.
func changedFields(edits []documentEdit, root *columnNode, evolves bool) ([]byte, error) {
	document := &documentNode{indexes: map[string]int{}}
	for _, edit := range edits {
		steps := splitPath(edit.path, root)
		switch {
		case len(steps) == 1 && edit.raw != nil:
			document.member(steps[0]).raw = edit.raw
		case isInColumn(steps, root), evolves && root.member(steps[0]) == nil:
			return nil, fmt.Errorf("the update changes %s, which is only a part of the column %s, and the message "+
				"has no document to take the rest from; set the MongoDB connector's 'capture.mode' to "+
				"change_streams_update_full", value.Excerpt(edit.path), value.Excerpt(steps[0]))
		}
	}
	return document.appendTo(nil), nil
}

// splitPath splits a path at its dots, unless a column has the whole path as its name.
func splitPath(path string, root *columnNode) []string {
	if root.member(path) != nil {
		return []string{path}
	}
	return strings.Split(path, ".")
}

// isInColumn reports whether some column holds the part of a document that a path leads to.
func isInColumn(steps []string, n *columnNode) bool {
	for _, step := range steps {
		switch n.kind() {
		case schema.Row, schema.Map:
			n = n.member(step)
		case schema.Array:
			// Setting an element may lengthen the array, whichever of the element's fields are declared.
			return true
		}
	}
	return n != nil
}

// paddingMax limits the nulls that one update may add to arrays, by setting elements beyond their ends.
const paddingMax = 1 << 20

// applyEdits returns the document that the edits make of an old document.
func applyEdits(edits []documentEdit, old []byte, root *columnNode) ([]byte, error) {
	old, err := checkedDocument(old)
	if err != nil {
		return nil, err
	}
	document := &documentNode{raw: old}
	paddingLeft := paddingMax
	for _, edit := range edits {
		steps := splitPath(edit.path, root)
		if len(steps) > nestingMax || !document.apply(steps, edit, &paddingLeft) {
			return nil, fmt.Errorf("the update changes %s, which does not fit the message's old document; set the "+
				"MongoDB connector's 'capture.mode' to change_streams_update_full", value.Excerpt(edit.path))
		}
	}
	return document.appendTo(nil), nil
}

// documentNode is a value in a document that is being edited. An object or an array is taken apart only when an edit
// reaches into it.
type documentNode struct {
	// raw is the value's Extended JSON. It is nil once the value has been taken apart.
	raw     []byte
	isArray bool
	// children holds the elements of an array, or the members of an object. A removed member is nil.
	children []*documentNode
	// names holds the name of each member of an object, and indexes maps those names back.
	names   []string
	indexes map[string]int
}

// apply makes an edit at the end of a path, and reports whether the document has a place for it.
func (n *documentNode) apply(steps []string, edit documentEdit, paddingLeft *int) bool {
	parent := n
	for _, step := range steps {
		parent = n
		n = n.child(step, paddingLeft)
		if n == nil {
			return false
		}
	}
	switch {
	case edit.removes && !parent.isArray:
		parent.children[parent.indexes[steps[len(steps)-1]]] = nil
	case edit.raw != nil:
		*n = documentNode{raw: edit.raw}
	case !n.open() || !n.isArray:
		return false
	default:
		n.children = n.children[:min(edit.size, len(n.children))]
	}
	return true
}

// open takes the value apart, and reports whether it is an object or an array. A null becomes an empty object.
func (n *documentNode) open() bool {
	if n.raw == nil {
		return true
	}
	if n.raw[0] != '{' && n.raw[0] != '[' && string(n.raw) != "null" {
		return false
	}
	raw := n.raw
	*n = documentNode{isArray: raw[0] == '[', indexes: map[string]int{}}
	for _, element := range elementsOf(raw) {
		n.children = append(n.children, &documentNode{raw: element})
	}
	for name, member := range membersOf(raw) {
		n.member(name).raw = member
	}
	return true
}

// member returns a member of an open object, and adds it as a null if it is missing.
func (n *documentNode) member(name string) *documentNode {
	i, exists := n.indexes[name]
	if !exists {
		i = len(n.children)
		n.indexes[name] = i
		n.names = append(n.names, name)
		n.children = append(n.children, nil)
	}
	if n.children[i] == nil {
		n.children[i] = &documentNode{raw: []byte("null")}
	}
	return n.children[i]
}

// child returns the member or the element that a step of a path names, and adds it as a null if it is missing. It
// returns nil if the value can have no such child.
func (n *documentNode) child(step string, paddingLeft *int) *documentNode {
	if !n.open() {
		return nil
	}
	if !n.isArray {
		return n.member(step)
	}
	i, err := strconv.Atoi(step)
	if err != nil || i < 0 || i-len(n.children) > *paddingLeft {
		return nil
	}
	*paddingLeft -= max(0, i-len(n.children))
	for len(n.children) <= i {
		n.children = append(n.children, &documentNode{raw: []byte("null")})
	}
	return n.children[i]
}

func (n *documentNode) appendTo(dst []byte) []byte {
	if n.raw != nil {
		return append(dst, n.raw...)
	}
	brackets := "{}"
	if n.isArray {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	start := len(dst)
	for i, child := range n.children {
		if child == nil {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if !n.isArray {
			dst = append(value.AppendQuoted(dst, n.names[i]), ':')
		}
		dst = child.appendTo(dst)
	}
	return append(dst, brackets[1])
}
