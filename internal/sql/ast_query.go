package sql

// Query is one or more SELECTs that are joined by UNION ALL.
type Query struct {
	Pos
	// With holds the common table expressions, each in the form of a view.
	With    []Create
	Selects []*Select
	OrderBy []Ordering
	// Limit is negative if the query has no LIMIT.
	Limit  int64
	Offset int64
}

// Select is one SELECT, or one row of VALUES. From and Where are nil if their clauses are missing.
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

// From is the input of a SELECT: a table, a view or a subquery.
type From struct {
	Pos
	// Name is the table or the view. It is unset for a subquery.
	Name Name
	// Query is the subquery, or nil.
	Query *Query
	Alias string
	// Columns are the new names of the columns in AS alias (a, b), or nil.
	Columns []Ident
	// Hints are the options of /*+ OPTIONS(…) */.
	Hints Options
	// Version is the argument of VERSION AS OF, or nil. It is the id or the name (tag) of an earlier version of the
	// table, in the form of an option with the key scan.version.
	Version *Option
	// Time is the expression of FOR SYSTEM_TIME AS OF or TIMESTAMP AS OF, or nil.
	Time Expr
}

// Ordering is one entry of ORDER BY.
type Ordering struct {
	Expr                   Expr
	Descending, NullsFirst bool
}
