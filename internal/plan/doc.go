// Package plan describes what a SQL statement does as a tree of relational nodes.
//
// Package config binds a statement to such a tree, and package exec runs the tree. This package only builds, rewrites,
// prints and hashes trees. It reads no data, and knows tables and sources (Kafka topics or files) only through the
// interface Relation.
//
// Rows flow from the leaves to the root. An expression in a node reads the row of that node's input, by column index.
//
//	leaves:       Scan, Values
//	row by row:   Filter, Project, UnionAll
//	operators:    Join, Aggregate, Rank, Unnest
//	printed only: Sort, Limit
//	roots:        Insert, Edit
//
// To add an operator, write a type that implements Operator, have config build it, and have exec/flow run it. The rules
// of Simplify leave a node that they do not know in its place.
//
// Concurrency: nodes are never changed once they are built, so goroutines may share a tree. Rewriting returns new
// nodes.
package plan
