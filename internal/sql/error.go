package sql

import (
	"fmt"
)

// Pos is a place in a script. Lines and columns count from 1, columns in characters.
type Pos struct {
	File         string
	Line, Column int
}

// Position returns p. Every node embeds a Pos.
func (p Pos) Position() Pos { return p }

func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Error is a mistake in a script.
type Error struct {
	Pos
	Cause string
	// Hint is the way out.
	Hint string
}

// Errorf returns the Error for a mistake at p.
func (p Pos) Errorf(hint, format string, args ...any) *Error {
	return &Error{p, fmt.Sprintf(format, args...), hint}
}

// Fail abandons the work on a statement. Parsing and binding recurse deeply and stop at the first mistake, so they
// unwind to a Catch instead of passing an error up through every call.
func (p Pos) Fail(hint, format string, args ...any) {
	panic(p.Errorf(hint, format, args...))
}

// Catch, when deferred, turns a Fail into *err.
func Catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case *Error:
		*err = caught
	default:
		panic(caught)
	}
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s\n  hint: %s", e.Pos, e.Cause, e.Hint) }
