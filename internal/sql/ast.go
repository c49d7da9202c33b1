// Package sql parses the subset of Apache Flink's SQL that merger runs. It checks syntax only: the packages config and
// expr resolve names and types.
//
// The parser is a recursive descent parser that stops at the first mistake. Every node of the syntax tree has its
// position in the script, and every [Error] has a position and a hint on how to correct the mistake.
//
// Each call of [Parse] has its own state, so goroutines may parse at the same time.
package sql

import "strings"

// Node is an element of the syntax tree.
type Node interface{ Position() Pos }

// Ident is a single identifier, without its backticks.
type Ident struct {
	Pos
	Name string
}

// Name is a dotted name such as db.orders. In an expression it refers to a column. The column's name may then be
// preceded by that of its table, and followed by fields of a ROW, as in orders.address.city.
type Name struct {
	Pos
	Parts []string
}

func (n Name) String() string { return strings.Join(n.Parts, ".") }

// Last returns the part after the last dot.
func (n Name) Last() string { return n.Parts[len(n.Parts)-1] }

// Option is one 'key' = 'value' pair.
type Option struct {
	Pos
	Key, Value string
	// FromVariable is set if the value contains an environment variable, as in '${PASSWORD}'.
	FromVariable bool
}

// Options is a list of options in the order in which they are written.
type Options []Option

// Map returns the values by key. If a key occurs twice, the last value wins.
func (options Options) Map() map[string]string {
	values := make(map[string]string, len(options))
	for _, o := range options {
		values[o.Key] = o.Value
	}
	return values
}
