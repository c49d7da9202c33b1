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

// Select is one SELECT, or one row of VALUES. A field is nil if its clause is missing.
type Select struct {
	Pos
	// Hints are the hints that follow the word SELECT.
	Hints    []Hint
	Distinct bool
	Items    []Item
	From     *From
	Where    Expr
	// GroupBy is empty, but not nil, for GROUP BY ().
	GroupBy []Expr
	Having  Expr
	Qualify Expr
}

// Hint is one hint such as STATE_TTL('o' = '1d').
type Hint struct {
	// Ident is the hint's name, in upper case.
	Ident
	// Options holds the arguments that have the form key = 'value'.
	Options Options
}

// Item is one entry of a select list.
type Item struct {
	Expr  Expr
	Alias string
}

// From is the input of a SELECT, or one side of a join. Exactly one of Name, Query, Join, Set, Unnest and Window is
// set.
type From struct {
	Pos
	// Name is a table or a view.
	Name   Name
	Query  *Query
	Join   *Join
	Set    *SetOperation
	Unnest *Unnest
	Window *TimeWindow
	// Lateral lets a subquery refer to the tables on its left.
	Lateral bool
	Alias   string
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

// Join is a join of two inputs. Its position is that of its first keyword, or of its comma.
type Join struct {
	Pos
	// Kind is INNER, LEFT, RIGHT or FULL. CROSS JOIN and a comma are an INNER join without a condition.
	Kind        string
	Left, Right *From
	// At most one of On, Using and Natural is set.
	On      Expr
	Using   []Ident
	Natural bool
}

// SetOperation combines the rows of two queries in any way but UNION ALL. The parser turns a INTERSECT b into
// SELECT * FROM (a INTERSECT b).
type SetOperation struct {
	Pos
	// Operator is UNION, INTERSECT or EXCEPT.
	Operator    string
	All         bool
	Left, Right *Query
}

// Unnest is UNNEST(collection) [WITH ORDINALITY].
type Unnest struct {
	Collection     Expr
	WithOrdinality bool
}

// TimeWindow is a call of a window table function, as in TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)).
type TimeWindow struct {
	// Function is TUMBLE, HOP or CUMULATE. The step of CUMULATE is its Slide.
	Function string
	Input    *From
	// Time is the column in DESCRIPTOR(…).
	Time Ident
	// Slide is nil for TUMBLE, and Offset is nil if the call has none.
	Slide, Size, Offset Expr
}

// Ordering is one entry of ORDER BY.
type Ordering struct {
	Expr                   Expr
	Descending, NullsFirst bool
}
