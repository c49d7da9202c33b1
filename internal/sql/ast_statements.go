package sql

import "merger/schema"

// Statement is a pointer to one of the statement types in this file, or a *Query.
type Statement = Node

// Object is a kind of named object in a catalog.
type Object string

// The kinds of object.
const (
	Catalog  Object = "catalog"
	Database Object = "database"
	Table    Object = "table"
	View     Object = "view"
)

// Create is CREATE CATALOG, CREATE DATABASE, CREATE TABLE or CREATE VIEW.
type Create struct {
	Pos
	Object      Object
	Name        Name
	Temporary   bool
	IfNotExists bool
	Comment     string
	// Options is the WITH clause.
	Options Options

	// Columns are the columns of a table or a view. The columns of a view have only names.
	Columns       []Column
	PrimaryKey    []Ident
	PartitionKeys []Ident
	// Like is the LIKE clause of a table, or nil.
	Like *Like
	// Query is the definition of a view.
	Query *Query
}

// Column is a column of CREATE TABLE.
type Column struct {
	Ident
	// Type is unset for a computed column.
	Type    schema.Type
	Comment string
	// Expr is the expression of a computed column, and otherwise nil.
	Expr Expr
	// MetadataKey is set for a METADATA column, which is filled from a property of the input record and not from its
	// content. It names that property, such as timestamp.
	MetadataKey string
}

// Like is the LIKE clause of CREATE TABLE.
type Like struct {
	Source Name
	// Modes maps a feature of the source table, such as OPTIONS or PARTITIONS, to INCLUDING, EXCLUDING or OVERWRITING.
	Modes map[string]string
}

// Alter is ALTER TABLE. All its changes together make one new version of the table's schema.
type Alter struct {
	Pos
	Name     Name
	IfExists bool
	Edits    []ColumnEdit
	// NewName is set by RENAME TO, which changes nothing else.
	NewName *Name
	// Set lists the options to set.
	Set Options
	// Reset lists the options to remove. They have only keys.
	Reset Options
}

// ColumnEdit is one change of ALTER TABLE to a column, or to a field of a ROW column. A field of this struct that has
// its zero value asks for no change.
type ColumnEdit struct {
	// Action is ADD, MODIFY, DROP or RENAME.
	Action string
	// Path names the column, and then any fields inside the column.
	Path Name
	Type *schema.Type
	// RelaxesNull is set by DROP NOT NULL.
	RelaxesNull bool
	// KeepsNull is set by ALTER COLUMN, which is Spark's syntax. A new type then leaves the column's NOT NULL as it is.
	KeepsNull bool
	Comment   *string
	NewName   string
	// First moves the column to the front.
	First bool
	// After moves the column behind the named column.
	After *Ident
}

// Drop is DROP CATALOG, DROP DATABASE, DROP TABLE or DROP VIEW.
type Drop struct {
	Pos
	Object                       Object
	Name                         Name
	Temporary, IfExists, Cascade bool
}

// Use is USE CATALOG name, or USE name for a database.
type Use struct {
	Pos
	Object Object
	Name   Name
}

// Set is SET or RESET. A RESET without a key resets all settings.
type Set struct {
	Option
	Reset bool
}

// Unused is a statement that only Flink needs, such as ADD JAR. merger accepts it and does nothing.
type Unused struct {
	Pos
	// What is the statement's leading keywords.
	What string
}

// Insert is INSERT INTO, or INSERT OVERWRITE.
type Insert struct {
	Pos
	Overwrite bool
	Table     Name
	// Hints are the options of /*+ OPTIONS(…) */.
	Hints Options
	// Columns is the list of columns after the table, or nil.
	Columns []Ident
	// Static holds the fixed partition values of PARTITION (column = value).
	Static []Assignment
	Query  *Query
	NormalizedText
}

// NormalizedText is a statement's text in a form that does not depend on white space, comments or the case of unquoted
// words. A table stores a digest of the text, by which a restarted job recognises a statement that it has run already,
// so the form must not change.
type NormalizedText struct {
	// Text has the tokens after the statement's first word.
	Text string
}

// Assignment is column = value, or name => value in a CALL.
type Assignment struct {
	// Column is the first part of the name. In a dotted name such as t.price, that part may be the table.
	Column Ident
	// Path holds the other parts of a dotted name.
	Path  []string
	Value Expr
}

// Merge is MERGE INTO.
type Merge struct {
	Pos
	Target, Source From
	On             Expr
	Clauses        []MergeClause
	NormalizedText
}

// Match says which rows a clause of MERGE INTO is for.
type Match uint8

// The kinds of match.
const (
	Matched            Match = iota // A row of the target that matches a row of the source.
	NotMatched                      // A row of the source that matches no row of the target.
	NotMatchedBySource              // A row of the target that matches no row of the source.
)

// MergeClause is one WHEN … THEN … of MERGE INTO.
type MergeClause struct {
	Pos
	Match Match
	// Condition is the expression after AND, or nil.
	Condition Expr
	// Action is UPDATE, DELETE or INSERT.
	Action string
	// Star is set for UPDATE SET * and INSERT *, which fill each column from the source column of the same name.
	Star bool
	// Assignments have no column names if an INSERT lists no columns.
	Assignments []Assignment
}

// Truncate is TRUNCATE TABLE, or ALTER TABLE … DROP PARTITION.
type Truncate struct {
	Pos
	Table Name
	// Partitions has the column values of each PARTITION (…). It is empty if the whole table is truncated.
	Partitions [][]Assignment
	NormalizedText
}

// Modify is UPDATE or DELETE. A DELETE has no assignments.
type Modify struct {
	Pos
	Table       From
	Assignments []Assignment
	Where       Expr
	NormalizedText
}

// Show is SHOW CATALOGS, SHOW DATABASES, SHOW TABLES, SHOW VIEWS, SHOW CURRENT … or SHOW CREATE TABLE.
type Show struct {
	Pos
	// Object is the kind of object to list.
	Object Object
	// Current is set for SHOW CURRENT CATALOG and SHOW CURRENT DATABASE.
	Current bool
	// In is the name after FROM or IN, or nil.
	In *Name
	// Create is the table of SHOW CREATE TABLE, or nil.
	Create *Name
}

// Explain is EXPLAIN [PLAN FOR], followed by a query, INSERT, UPDATE, DELETE, MERGE INTO or a statement set, which is a
// group of INSERTs.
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

// Procedure is CALL. An argument that is passed by position has an empty Column.
type Procedure struct {
	Pos
	Name      Name
	Arguments []Assignment
	NormalizedText
}
