package starter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file reads meaning from the names of topics and fields, and derives the names in a job file from them. An entity
// is what a topic's rows are, such as "orders" or "order_items".

var (
	nonAlphanumeric = regexp.MustCompile(`[^\pL\pN]+`)
	// wordBoundary matches the two letters around the start of a word in a name such as orderItem.
	wordBoundary = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	// idSuffix matches names such as id, order_id, order_no and orderId.
	idSuffix = regexp.MustCompile(`(?i:(^|_)(id|key|no))$|[a-z]I[dD]$`)
	// genericID matches the names that the keys of unrelated topics often share.
	genericID = regexp.MustCompile(`^((row|record|event|message|msg|object|entity|parent|external)_)?` +
		`(id|key|no|pk|uuid|guid|code|name|number)$`)
)

// columnName derives a column's name from a field's name. It replaces punctuation with underscores, because options
// list columns with commas between them. It drops underscores at the ends, because Paimon's own columns start with one.
func columnName(field string) string {
	return cmp.Or(strings.Trim(nonAlphanumeric.ReplaceAllString(field, "_"), "_"), "field")
}

// snakeCase turns a name such as OrderItems or order-items into order_items.
func snakeCase(name string) string {
	return strings.ToLower(columnName(wordBoundary.ReplaceAllString(name, "${1}_$2")))
}

// versionPart matches a part of a topic's name that says nothing by itself, such as v1.
var versionPart = regexp.MustCompile(`^([vV]?\d+|.)$`)

// entityName returns the name of the database table, if that is known, and otherwise the last part of the topic's name.
// So shop.public.orders gives orders. A version is left out: shop.orders.v1 gives orders too.
func entityName(topic, table string) string {
	if table != "" {
		return snakeCase(table[strings.LastIndex(table, ".")+1:])
	}
	for _, part := range slices.Backward(strings.Split(topic, ".")) {
		if part != "" && !versionPart.MatchString(part) {
			return snakeCase(part)
		}
	}
	return snakeCase(topic)
}

// singulars returns the words that may be the singular of an entity. The entity itself is one of them.
func singulars(entity string) []string {
	words := []string{entity, strings.TrimSuffix(entity, "s"), strings.TrimSuffix(entity, "es")}
	if stem, found := strings.CutSuffix(entity, "ies"); found {
		words = append(words, stem+"y")
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// idStem returns what a field is the id of: "order" for order_id, order_no and orderId. It returns "" for other names.
func idStem(field string) string {
	name := snakeCase(field)
	if !idSuffix.MatchString(name) {
		return ""
	}
	return name[:max(0, strings.LastIndex(name, "_"))]
}

// namesRowOf reports whether a field of one entity is named like a reference to another, as order_id is for orders. If
// both entities start with the same word, as t_payment and t_order do, the field may leave that word out.
func namesRowOf(field, entity, other string) bool {
	names := singulars(other)
	if prefix, rest, _ := strings.Cut(other, "_"); strings.HasPrefix(entity, prefix+"_") {
		names = append(names, singulars(rest)...)
	}
	return slices.Contains(names, idStem(field))
}

// isSpecificID reports whether a field's name says what the field identifies, as user_id and sku do, and id does not.
func isSpecificID(field string) bool {
	return !genericID.MatchString(snakeCase(field))
}

// takeUniqueName returns the first of the names that is not yet taken, ignoring letter case, and marks it as taken. If
// all are taken, it adds _2, _3 and so on to the last name.
func takeUniqueName(taken map[string]bool, names ...string) string {
	for i := 0; ; i++ {
		name := names[min(i, len(names)-1)]
		if i >= len(names) {
			name = fmt.Sprint(name, "_", i-len(names)+2)
		}
		if !taken[strings.ToLower(name)] {
			taken[strings.ToLower(name)] = true
			return name
		}
	}
}
