package connector

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/decode"
	"merger/internal/value"
	"merger/schema"
)

// When a column of the database is renamed or dropped, its field vanishes from the messages, and the job stops. This
// file reads the two options with which the user lets it go on, and words the error that names them.

// fieldOptionPrefix starts the keys of both options. The column's name and one of the suffixes follow.
const fieldOptionPrefix = "merger.field."

const (
	// alsoNamedSuffix ends the option that lists other names of a column's field, with ; between them.
	alsoNamedSuffix = ".also-named"
	// goneSuffix ends the option that lets messages lack a column's field. The column is then null.
	goneSuffix = ".gone"
)

// WithoutOtherNames returns the fields that schema evolution has added to a source, except for those that the source's
// options give as another name of a column. Such a field was taken for a new one when the column was renamed.
func WithoutOtherNames(evolved schema.Fields, options map[string]string) schema.Fields {
	r := option.NewReader(options)
	evolved = slices.Clone(evolved)
	for key := range options {
		if _, suffix := splitFieldOption(key); suffix != alsoNamedSuffix {
			continue
		}
		for _, name := range r.List(key, ";") {
			evolved = slices.DeleteFunc(evolved, func(f schema.Field) bool { return strings.EqualFold(f.Name, name) })
		}
	}
	return evolved
}

// checkFieldOptions examines the options for columns that the source does not have, or whose format cannot obey them.
func (c *Connector) checkFieldOptions(r *option.Reader, d Definition) {
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		column, suffix := splitFieldOption(key)
		format := c.value.format
		switch {
		case suffix == "", format == nil:
		case d.Fields.Index(column) < 0:
			r.Lookup(key)
			// A source is first checked without the columns that schema evolution has added.
			if !c.Evolves {
				r.Fail(key, suggest.Hint(column, d.Fields.Names()), "names %s, which is not a physical column", column)
			}
		case suffix == alsoNamedSuffix && (format.Name == "csv" || format.Name == "raw" || format.Unpack != nil):
			r.Fail(key, "remove it",
				"needs a format that names its fields in each record, which %s does not", format.Name)
		}
	}
}

// splitFieldOption returns the column and the suffix in the key of one of the two options, and otherwise "".
func splitFieldOption(key string) (column, suffix string) {
	rest, hasPrefix := strings.CutPrefix(key, fieldOptionPrefix)
	for _, suffix := range []string{alsoNamedSuffix, goneSuffix} {
		if column, hasSuffix := strings.CutSuffix(rest, suffix); hasPrefix && hasSuffix {
			return column, suffix
		}
	}
	return "", ""
}

// readFieldOptions returns decode.Spec.OtherNames for the columns with the given names, and which of them are gone.
func readFieldOptions(r *option.Reader, d Definition, columns []string) (otherNames [][]string, isGone []bool) {
	isGone = make([]bool, len(columns))
	var taken []string
	for i, column := range columns {
		goneKey := fieldOptionPrefix + column + goneSuffix
		isGone[i] = r.Bool(goneKey)
		if isGone[i] && slices.Contains(d.PrimaryKey, column) {
			r.Fail(goneKey, "declare the key that the database has now, and fill a new table",
				"cannot be set for a column of the PRIMARY KEY")
		}
		key := fieldOptionPrefix + column + alsoNamedSuffix
		names := r.List(key, ";")
		if r.Has(key) && names == nil {
			r.Fail(key, "give the field's other names, with ; between them", "is empty")
		}
		for _, name := range names {
			isSame := func(other string) bool { return strings.EqualFold(other, name) }
			if slices.ContainsFunc(d.Fields.Names(), isSame) {
				r.Fail(key, "give the field's other name, and declare no column with that name",
					"names %s, which is a column of the source", name)
			} else if slices.ContainsFunc(taken, isSame) {
				r.Fail(key, "give each name once, since a field fills only one column", "repeats the name %s", name)
			}
			taken = append(taken, name)
		}
		if names != nil && otherNames == nil {
			otherNames = make([][]string, len(columns))
		}
		if names != nil {
			otherNames[i] = names
		}
	}
	return otherNames, isGone
}

// vanishedError is the error for a field that earlier messages have had, and that a listing lacks.
func (p *recordPart) vanishedError(field int, listing *decode.Listing) error {
	column := p.fields[field].Name
	unused := p.spec.UnusedNames(listing)
	var names []string
	if p.spec.OtherNames != nil {
		names = slices.Clone(p.spec.OtherNames[field])
	}
	found := ""
	newName := "NEW_NAME"
	if len(unused) > 0 {
		newName = likeliestName(column, unused)
		found = "; it has " + value.Excerpt(strings.Join(unused, ", ")) + ", for which the source has no column"
	}
	return fmt.Errorf("the column %s has vanished: earlier messages had it, and this one does not%s\n"+
		"  hint: if it was renamed, add '%s' = '%s' to the source's options; "+
		"if it was dropped, add '%s' = 'true', and each row that changes from now on has null there",
		column, found, fieldOptionPrefix+column+alsoNamedSuffix, strings.Join(append(names, newName), ";"),
		fieldOptionPrefix+column+goneSuffix)
}

// likeliestName guesses to which of some names a column was renamed: one that contains the old name or is a part of it,
// else one that is spelt alike, else the first.
func likeliestName(column string, names []string) string {
	old := strings.ToLower(column)
	for _, name := range names {
		if lower := strings.ToLower(name); strings.Contains(lower, old) || strings.Contains(old, lower) {
			return name
		}
	}
	return cmp.Or(suggest.Closest(column, names), names[0])
}
