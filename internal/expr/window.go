package expr

import (
	"fmt"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file computes the bounds of time windows. As in Flink, the bounds are wall-clock times: TIMESTAMP(3), with no
// time zone. An instant (a TIMESTAMP_LTZ) falls into windows by its wall-clock time in the session's zone, so a window
// of one day runs from midnight to midnight there.

// windowsPerRowMax bounds the windows that one row is in, since the row is copied for each.
const windowsPerRowMax = 100_000

var windowBoundType = schema.Type{Kind: schema.Timestamp, Precision: 3}

// Window is a division of time into windows. A window is identified by its end, which is not part of it.
//
//	TUMBLE     [offset + n × size,    offset + n × size + size)
//	HOP        [offset + n × slide,   offset + n × slide + size)
//	CUMULATE   [offset + n × size,    offset + n × size + k × slide)     for k from 1 to size / slide
type Window struct {
	session Session
	at      sql.Pos
	windowShape
}

// windowShape has its lengths in milliseconds.
type windowShape struct {
	slide, size, offset int64
	isCumulative        bool
}

// NewWindow binds the intervals of TUMBLE, HOP or CUMULATE. The slide is nil for TUMBLE, and the offset may be nil.
func (s Session) NewWindow(at sql.Pos, function string, slide, size, offset sql.Expr) *Window {
	w := &Window{session: s, at: at}
	w.isCumulative = function == "CUMULATE"
	w.size = positiveMillis(size)
	w.slide = w.size
	if slide != nil {
		w.slide = positiveMillis(slide)
	}
	if offset != nil {
		w.offset = windowMillis(offset)
	}
	if count := (w.size + w.slide - 1) / w.slide; count > windowsPerRowMax {
		at.Fail("move the windows by a longer interval",
			"each row would be in %d windows, and the limit is %d", count, windowsPerRowMax)
	}
	if w.isCumulative && w.size%w.slide != 0 {
		at.Fail("make the size a multiple of the step", "the steps of CUMULATE do not add up to its size")
	}
	return w
}

func windowMillis(node sql.Expr) int64 {
	interval, isInterval := node.(*sql.Interval)
	if !isInterval {
		node.Position().Fail("write it as in INTERVAL '5' MINUTE", "this argument of a window must be an interval")
	}
	c := &call{Call: &sql.Call{Pos: interval.Pos}}
	length := c.parseInterval(interval)
	if length.months != 0 {
		interval.Fail("for months and years, group by FLOOR(ts TO MONTH) or FLOOR(ts TO YEAR)",
			"a window cannot be measured in months or years")
	}
	return length.millis
}

func positiveMillis(node sql.Expr) int64 {
	millis := windowMillis(node)
	if millis <= 0 {
		node.Position().Fail("give a length above zero", "this interval of a window must be positive")
	}
	return millis
}

// Equal reports whether two divisions of time are the same.
func (w *Window) Equal(other *Window) bool { return w.windowShape == other.windowShape }

// IsTumbling reports whether each time is in exactly one window.
func (w *Window) IsTumbling() bool { return w.slide == w.size }

// floor returns the latest time that is not after a given one, and is the offset plus a multiple of a length.
func (w *Window) floor(millis, length int64) int64 {
	_, excess := value.FloorDiv(millis-w.offset, length)
	return millis - excess
}

// lastEnd returns the end of the last window that starts at or before a wall-clock time.
func (w *Window) lastEnd(millis int64) int64 {
	if w.isCumulative {
		return w.floor(millis, w.size) + w.size
	}
	return w.floor(millis, w.slide) + w.size
}

func (w *Window) start(end int64) int64 {
	if w.isCumulative {
		return w.floor(end-1, w.size)
	}
	return end - w.size
}

// apply returns a call of an operator that depends on the window's shape.
func (w *Window) apply(name string, arg *Expr, compile func(arg *Expr) *Expr) *Expr {
	op := &operator{
		name:     name,
		at:       w.at,
		settings: fmt.Sprintf("slide %d size %d offset %d cumulative %t", w.slide, w.size, w.offset, w.isCumulative),
		zone:     w.session.Zone,
		format: func(args []fragment) fragment {
			return formatFunction(name, append(args, atom(w.describe())))
		},
		compile: func(args []*Expr) *Expr { return compile(args[0]) },
	}
	return op.apply(arg)
}

func (w *Window) describe() string {
	text := fmt.Sprintf("%d ms", w.size)
	switch {
	case w.isCumulative:
		text += fmt.Sprintf(" in steps of %d ms", w.slide)
	case !w.IsTumbling():
		text += fmt.Sprintf(" every %d ms", w.slide)
	}
	if w.offset != 0 {
		text += fmt.Sprintf(" from %d ms", w.offset)
	}
	return text
}

// ofWallClock returns a call that computes a value from the wall-clock time of a timestamp, in milliseconds.
func (w *Window) ofWallClock(name string, time *Expr, result schema.Type, f func(millis int64) value.Value) *Expr {
	return w.apply(name, time, func(time *Expr) *Expr {
		return strictUnary(result, time, func(env *Env, v value.Value) value.Value {
			millis := w.session.toWallClock(v, time.Type.Kind).N
			if !inCalendar(millis-w.size) || !inCalendar(w.lastEnd(millis)) {
				c := &call{Call: &sql.Call{Pos: w.at}}
				return c.failOutsideCalendar(env, "a window of "+describe(&time.Type, v))
			}
			return f(millis)
		}).usingZoneIf(time.Type.Kind == schema.TimestampLTZ)
	})
}

// End returns the end of the tumbling window that a timestamp is in.
func (w *Window) End(time *Expr) *Expr {
	return w.ofWallClock("WINDOW_END", time, windowBoundType, func(millis int64) value.Value {
		return value.Int(w.lastEnd(millis))
	})
}

// Ends returns an ARRAY with the end of each window that a timestamp is in, the earliest first.
func (w *Window) Ends(time *Expr) *Expr {
	return w.ofWallClock("WINDOW_ENDS", time, schema.ArrayOf(windowBoundType), func(millis int64) value.Value {
		last := w.lastEnd(millis)
		ends := make([]value.Value, max(0, (last-millis+w.slide-1)/w.slide))
		for i := range ends {
			ends[len(ends)-1-i] = value.Int(last - int64(i)*w.slide)
		}
		return value.Nest(ends)
	})
}

// Start returns the start of the window with an end.
func (w *Window) Start(end *Expr) *Expr {
	name := "WINDOW_START"
	if w.isCumulative {
		name = "CUMULATE_START" // Several such windows have the same start.
	}
	return w.apply(name, end, func(end *Expr) *Expr {
		return strictUnary(windowBoundType, end, infallible(func(end value.Value) value.Value {
			return value.Int(w.start(end.N))
		})).addingNoFailure()
	})
}

// Time returns the last millisecond of the window with an end, in the type of the timestamps that the window divides.
func (w *Window) Time(end *Expr, t schema.Type) *Expr {
	t = schema.Type{Kind: t.Kind, Precision: max(t.Precision, windowBoundType.Precision)}
	return w.apply("WINDOW_LAST_"+t.Kind.String(), end, func(end *Expr) *Expr {
		return strictUnary(t, end, infallible(func(end value.Value) value.Value {
			return w.session.fromWallClock(value.Int(end.N-1), t.Kind)
		})).addingNoFailure().usingZoneIf(t.Kind == schema.TimestampLTZ)
	})
}

// AsWindowStart returns the end from which e computes the start of a window, if no other end gives that start.
func (e *Expr) AsWindowStart() (end *Expr, isStart bool) {
	end, isBound := e.AsWindowBound()
	return end, isBound && e.call.operator.name == "WINDOW_START"
}

// AsWindowBound returns the end of a window, if e is a result of Window.Start or Window.Time for that end.
func (e *Expr) AsWindowBound() (end *Expr, isBound bool) {
	switch name, args, _ := e.AsCall(); name {
	case "WINDOW_START", "CUMULATE_START", "WINDOW_LAST_TIMESTAMP", "WINDOW_LAST_TIMESTAMP_LTZ":
		return args[0], true
	}
	return nil, false
}
