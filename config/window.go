package config

import (
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds time windows, in both of Flink's spellings:
//
//	FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end
//	SELECT TUMBLE_START(ts, INTERVAL '1' HOUR) … GROUP BY TUMBLE(ts, INTERVAL '1' HOUR)
//
// Both give each row once for each window that it is in, with the window's end in a further column. From there on, a
// window is a group like any other. So a late row counts, and no watermark is needed.

// windowRelation binds the table function TUMBLE, HOP or CUMULATE over an input.
func (p *planner) windowRelation(from *sql.From, input relation) relation {
	call := from.Window
	window := p.obeyed.NewWindow(from.Pos, call.Function, call.Slide, call.Size, call.Offset)
	timeName := &sql.Name{Pos: call.Time.Pos, Parts: []string{call.Time.Name}}
	node, end, timeType := inWindows(input.node, p.scopeOver(input), timeName, window)

	fields := slices.Clone(input.fields)
	project := &plan.Project{Input: node, Columns: fields, Expressions: plan.ColumnsOf(fields)}
	add := func(name string, e *expr.Expr) {
		if input.fields.Index(name) >= 0 {
			from.Fail("rename that column in a view", "the input of %s already has a column %s", call.Function, name)
		}
		project.Add(name, e)
	}
	add("window_start", window.Start(end))
	add("window_end", end)
	add("window_time", window.Time(end, timeType))
	windowed := relationOf(project)
	windowed.visibility = input.visibility
	return windowed
}

// inWindows returns a node that gives each row of an input once for each window that the row's time is in. A row whose
// time is NULL is in none. The node's row starts with the input's, and end reads the window's end from it.
func inWindows(
	input plan.Node, scope *expr.Scope, timeSyntax sql.Expr, window *expr.Window,
) (node plan.Node, end *expr.Expr, timeType schema.Type) {
	at := timeSyntax.Position()
	time := scope.Bind(timeSyntax)
	if !time.Type.Kind.IsTimestamp() {
		at.Fail("convert it with TO_TIMESTAMP or TO_TIMESTAMP_LTZ, in a computed column or a view",
			"a window needs a TIMESTAMP or a TIMESTAMP_LTZ, and this is %s", time.Type.Nullable())
	}
	// Each use of an expression evaluates it anew. UNNEST reads the clock only once for a row.
	if window.IsTumbling() && !readsClock(input, time) {
		isNull := &sql.Call{Pos: at, Name: "IS NULL", Args: []sql.Expr{timeSyntax}}
		hasTime := scope.Condition(&sql.Call{Pos: at, Name: "NOT", Args: []sql.Expr{isNull}})
		return &plan.Filter{Input: input, Condition: hasTime}, window.End(time), time.Type
	}
	project := plan.Copying(input)
	ends := window.Ends(time)
	member := schema.Field{Name: "window_end", Type: *ends.Type.Member(0)}
	node = &plan.Unnest{Input: project, Column: project.Add("window_ends", ends), Members: schema.Fields{member}}
	return node, expr.Column(len(project.Columns), member.Type), time.Type
}

// readsClock reports whether an expression over an input's row may be different each time that it is evaluated.
func readsClock(input plan.Node, e *expr.Expr) bool {
	return slices.ContainsFunc(plan.Branches(plan.Simplify(input)), func(branch plan.Branch) bool {
		isVolatileColumn := func(column int) bool { return branch.Columns[column].Volatile }
		return e.Volatile || slices.ContainsFunc(e.Reads, isVolatileColumn)
	})
}

// groupWindow is a key of GROUP BY such as TUMBLE(ts, INTERVAL '1' HOUR).
type groupWindow struct {
	*expr.Window
	time *expr.Expr
	// end is the key's column in the row of a group.
	end *expr.Expr
}

var (
	groupWindowFunctions = []string{"TUMBLE", "HOP", "SESSION"}
	windowProperties     = []string{"START", "END", "ROWTIME", "PROCTIME"}
)

// isGroupWindow reports whether a key of GROUP BY is a window.
func isGroupWindow(call *sql.Call) bool { return slices.Contains(groupWindowFunctions, call.Name) }

// isWindowProperty reports whether a call is TUMBLE_START or one of its kin.
func isWindowProperty(call *sql.Call) bool {
	function, property, _ := strings.Cut(call.Name, "_")
	return slices.Contains(groupWindowFunctions, function) && slices.Contains(windowProperties, property)
}

// bindGroupWindow binds the arguments of a window in GROUP BY, or of one of its properties. It leaves end unset.
func bindGroupWindow(scope *expr.Scope, call *sql.Call) *groupWindow {
	function, _, _ := strings.Cut(call.Name, "_")
	intervals := call.Args[min(1, len(call.Args)):]
	var window *expr.Window
	switch {
	case function == "SESSION":
		call.Fail("group by TUMBLE or HOP instead", "SESSION windows are not supported")
	case function == "TUMBLE" && len(intervals) == 1:
		window = scope.NewWindow(call.Pos, function, nil, intervals[0], nil)
	case function == "HOP" && len(intervals) == 2:
		window = scope.NewWindow(call.Pos, function, intervals[0], intervals[1], nil)
	default:
		call.Fail("the forms are TUMBLE(ts, size) and HOP(ts, slide, size); "+
			"for an offset, write FROM TABLE("+function+"(TABLE t, DESCRIPTOR(ts), …))",
			"%s cannot take %d arguments", call.Name, len(call.Args))
	}
	return &groupWindow{Window: window, time: scope.Bind(call.Args[0])}
}

// property binds TUMBLE_START or one of its kin. The receiver is the window in GROUP BY, or nil if there is none.
func (w *groupWindow) property(input *expr.Scope, call *sql.Call) *expr.Expr {
	function, property, _ := strings.Cut(call.Name, "_")
	meant := bindGroupWindow(input, call)
	if w == nil || !w.Equal(meant.Window) || w.time.Hash() != meant.time.Hash() {
		call.Fail("GROUP BY must have "+function+"(…) with the same arguments", "%s has no window", call.Name)
	}
	switch property {
	case "START":
		return w.Start(w.end)
	case "END":
		return w.end
	}
	return w.Time(w.end, w.time.Type)
}
