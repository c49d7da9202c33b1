package decode

import (
	"fmt"
	"slices"
)

// avroResolver applies the Avro specification's rules of schema resolution, which say how data written with one schema
// (the writer's) is read with another (the reader's). It caches the result for each pair of a writer's type and a
// reader's type, so that resolving a recursive type terminates.
//
// The result is a copy of the writer's type, because only that type describes the bytes of a message. The copy also has
// the reader's field names and enum symbols, and the fields that only the reader has, with their defaults. Where the
// two types do not match, the copy's mismatch is set. That is an error only for a message that actually has such a
// value.
type avroResolver map[[2]*avroType]*avroType

func resolveAvro(writer, reader *avroType) *avroType { return avroResolver{}.resolve(writer, reader) }

func (resolver avroResolver) resolve(writer, reader *avroType) *avroType {
	pair := [2]*avroType{writer, reader}
	if t := resolver[pair]; t != nil {
		return t
	}
	t := new(*writer)
	resolver[pair] = t
	if writer.kind == avroUnion {
		t.branches = nil
		for _, branch := range writer.branches {
			t.branches = append(t.branches, resolver.resolve(branch, reader))
		}
		return t
	}
	match := matchingBranch(writer, reader)
	if match == nil {
		t.mismatch = fmt.Errorf("the writer's %s does not match the %s that 'schema' has for it", writer, reader)
		return t
	}
	// The writer's logical type says best what its values mean. The reader's is used only if the writer gives none.
	if writer.logical == "" && writer.wire.encoding != asUnsigned {
		t.logical = match.logical
		t.wire = match.wire
	}
	switch writer.kind {
	case avroBytes, avroString:
		t.kind = match.kind
	case avroEnum:
		t.readerSymbols = resolveSymbols(writer, match)
	case avroArray, avroMap:
		t.element = resolver.resolve(writer.element, match.element)
	case avroRecord:
		resolver.resolveFields(t, match)
	}
	return t
}

// matchingBranch picks the reader's type, or the branch of the reader's union, that accepts a writer's type that is not
// a union. It prefers the same kind and name, and then a kind to which the writer's kind can be promoted. As in Java,
// the names need not agree if only one branch has the right kind. It returns nil if nothing matches.
func matchingBranch(writer, reader *avroType) *avroType {
	var sameKind []*avroType
	for _, branch := range reader.alternatives() {
		if branch.kind == writer.kind && branch.size == writer.size {
			sameKind = append(sameKind, branch)
		}
	}
	if i := slices.IndexFunc(sameKind, func(b *avroType) bool { return b.name == writer.name }); i >= 0 {
		return sameKind[i]
	}
	name := shortAvroName(writer.name)
	for _, branch := range sameKind {
		if shortAvroName(branch.name) == name || slices.Contains(branch.aliases, name) || len(sameKind) == 1 {
			return branch
		}
	}
	for _, branch := range reader.alternatives() {
		if promotes(writer.kind, branch.kind) {
			return branch
		}
	}
	return nil
}

// promotes reports whether Avro allows a value of one kind to be read as another: a number as a wider number, a string
// as bytes, or bytes as a string.
func promotes(from, to avroKind) bool {
	switch from {
	case avroInt, avroLong, avroFloat:
		return to > from && to <= avroDouble
	case avroString:
		return to == avroBytes
	case avroBytes:
		return to == avroString
	}
	return false
}

// resolveSymbols returns the reader's symbol for each of the writer's symbols. That is the same symbol if the reader
// has it, and otherwise the reader's default, which may be "".
func resolveSymbols(writer, reader *avroType) []string {
	symbols := make([]string, len(writer.symbols))
	for i, symbol := range writer.symbols {
		symbols[i] = reader.defaultSymbol
		if slices.Contains(reader.symbols, symbol) {
			symbols[i] = symbol
		}
	}
	return symbols
}

// resolveFields matches the fields of record, a copy of the writer's record, with the reader's fields. It matches by
// name, or failing that by the reader's aliases. Unmatched fields of the writer are marked as dropped, and unmatched
// fields of the reader go into record.added.
func (resolver avroResolver) resolveFields(record, reader *avroType) {
	written := record.fields
	fields := slices.Clone(written)
	for i := range fields {
		fields[i].dropped = true
	}
	for _, wanted := range reader.fields {
		at := slices.IndexFunc(written, func(f avroField) bool { return f.name == wanted.name })
		if at < 0 {
			at = slices.IndexFunc(written, func(f avroField) bool {
				return slices.Contains(wanted.aliases, f.name) && reader.field(f.name) == nil
			})
		}
		if at < 0 || !fields[at].dropped {
			record.added = append(record.added, wanted)
			continue
		}
		fields[at].name = wanted.name
		fields[at].typ = resolver.resolve(written[at].typ, wanted.typ)
		fields[at].dropped = false
	}
	record.fields = fields
}
