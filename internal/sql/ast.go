// Package sql parses the part of Flink SQL that merger runs. It knows syntax only; names and types are bound elsewhere.
package sql

import (
	"strings"

	"merger/schema"
)

// Node is anything that has a place in a script.
type Node interface{ Position() Pos }

// Ident is one name.
type Ident struct {
	Pos
	Name string
}

// Name is a dotted name. As an expression it is a column, perhaps with its table and members of a ROW.
type Name struct {
	Pos
	Parts []string
}

func (n Name) String() string { return strings.Join(n.Parts, ".") }

// Last returns the final part.
func (n Name) Last() string { return n.Parts[len(n.Parts)-1] }

// Option is 'key' = 'value'.
type Option struct {
	Pos
	Key, Value string
	// FromVariable is set if an environment variable has given some of the value.
	FromVariable bool
}

// Options is a list of options, in which the last of two equal keys wins.
type Options []Option

// Map returns the options by key.
func (options Options) Map() map[string]string {
	values := make(map[string]string, len(options))
	for _, o := range options {
		values[o.Key] = o.Value
	}
	return values
}

// Statement is one of the statement types below, or a *Query.
type Statement = Node

// Object is a kind of thing that has a name.
type Object string

// The kinds of object.
const (
	Catalog  Object = "catalog"
	Database Object = "database"
	Table    Object = "table"
	View     Object = "view"
)

// Create is CREATE CATALOG, DATABASE, TABLE or VIEW.
type Create struct {
	Pos
	Object                 Object
	Name                   Name
	Temporary, IfNotExists bool
	Comment                string
	Options                Options

	// Columns of a view have only names.
	Columns       []Column
	PrimaryKey    []Ident
	PartitionKeys []Ident
	Like          *Like
	Query         *Query
}

// Column is a column of CREATE TABLE. It is computed if it has an Expr, and metadata if it has a MetadataKey.
type Column struct {
	Ident
	Type        schema.Type
	Comment     string
	Expr        Expr
	MetadataKey string
}

// Like is the LIKE clause of CREATE TABLE.
type Like struct {
	Source Name
	// Modes maps OPTIONS, CONSTRAINTS, GENERATED, METADATA and PARTITIONS to INCLUDING, EXCLUDING or OVERWRITING.
	Modes map[string]string
}

// Drop is DROP of any object.
type Drop struct {
	Pos
	Object                       Object
	Name                         Name
	Temporary, IfExists, Cascade bool
}

// Use is USE CATALOG or USE.
type Use struct {
	Pos
	Object Object
	Name   Name
}

// Set is SET, or RESET. A RESET without a key resets everything.
type Set struct {
	Option
	Reset bool
}

// Unused is a statement that only Flink needs, such as ADD JAR.
type Unused struct {
	Pos
	What string
}

// Insert is INSERT INTO, or INSERT OVERWRITE.
type Insert struct {
	Pos
	Overwrite bool
	Table     Name
	Hints     Options
	Columns   []Ident
	// Static are the values of PARTITION (column = value).
	Static []Assignment
	Query  *Query
	Spelling
}

// Spelling identifies a statement whatever its layout and its comments.
type Spelling struct {
	// Text is the tokens that follow the statement's first word.
	Text string
}

// Assignment is column = value.
type Assignment struct {
	Column Ident
	// Path holds the rest of a dotted name, whose first part may be the table.
	Path  []string
	Value Expr
}

// Merge is MERGE INTO.
type Merge struct {
	Pos
	Target, Source From
	On             Expr
	Clauses        []MergeClause
	Spelling
}

// Match says which rows a clause of MERGE INTO is for.
type Match uint8

// The kinds of match.
const (
	Matched Match = iota
	NotMatched
	NotMatchedBySource
)

// MergeClause is WHEN … THEN. Its action is UPDATE, DELETE or INSERT.
type MergeClause struct {
	Pos
	Match     Match
	Condition Expr
	Action    string
	// Star takes each column from the source's of the same name. An INSERT that lists no columns leaves them unnamed.
	Star        bool
	Assignments []Assignment
}

// Truncate is TRUNCATE TABLE, or ALTER TABLE … DROP PARTITION.
type Truncate struct {
	Pos
	Table Name
	// Partitions is empty for the whole table.
	Partitions [][]Assignment
	Spelling
}

// Modify is UPDATE, or DELETE if it has no assignments.
type Modify struct {
	Pos
	Table       From
	Assignments []Assignment
	Where       Expr
	Spelling
}

// Show is SHOW CATALOGS, DATABASES, TABLES, VIEWS, CURRENT … or CREATE TABLE.
type Show struct {
	Pos
	Object  Object
	Current bool
	// In is the database of SHOW TABLES, and Create the table of SHOW CREATE TABLE.
	In, Create *Name
}

// Explain is EXPLAIN [PLAN FOR], followed by a query, INSERT, UPDATE, DELETE, MERGE INTO or a statement set.
type Explain struct {
	Pos
	// Statements holds the one statement to explain, or the INSERTs of a statement set.
	Statements []Statement
}

// Describe is DESCRIBE.
type Describe struct {
	Pos
	Name Name
}

// Procedure is CALL. An argument that is given by position has no column name.
type Procedure struct {
	Pos
	Name      Name
	Arguments []Assignment
	Spelling
}

// Query is selects joined by UNION ALL.
type Query struct {
	Pos
	With    []Create
	Selects []*Select
	OrderBy []Ordering
	// Limit is negative if there is none.
	Limit, Offset int64
}

// Select is one SELECT, or one row of VALUES.
type Select struct {
	Pos
	Items []Item
	From  *From
	Where Expr
}

// Item is one entry of a select list.
type Item struct {
	Expr  Expr
	Alias string
}

// From is a table or a subquery.
type From struct {
	Pos
	Name    Name
	Query   *Query
	Alias   string
	Columns []Ident
	Hints   Options
	// Version is the snapshot's id or the tag of VERSION AS OF, and Time the moment of FOR SYSTEM_TIME AS OF.
	Version *Option
	Time    Expr
}

// Ordering is one entry of ORDER BY.
type Ordering struct {
	Expr                   Expr
	Descending, NullsFirst bool
}

// Expr is a Name, or one of the types below.
type Expr = Node

// LiteralKind says how a literal was spelt.
type LiteralKind uint8

// The kinds of literal. A Word is a keyword argument, such as the DAY of TIMESTAMPADD.
const (
	NullLiteral LiteralKind = iota
	BooleanLiteral
	NumberLiteral
	TextLiteral
	BytesLiteral
	Word
)

// Literal is a constant.
type Literal struct {
	Pos
	Kind LiteralKind
	Text string
}

// Star is * or table.*.
type Star struct {
	Pos
	Table string
}

// Call is a function or an operator. Its name is in upper case. CASE has pairs of condition and result, then an ELSE.
type Call struct {
	Pos
	Name string
	Args []Expr
	// Type is the target of CAST, TRY_CAST or RETURNING.
	Type *schema.Type
}

// Member is a member of a ROW that an expression gives.
type Member struct {
	Ident
	Of Expr
}

// Interval is INTERVAL 'amount' unit.
type Interval struct {
	Pos
	Amount, Unit string
	// To is the last unit of an interval such as '1 02:30' DAY TO MINUTE, or "".
	To string
}
