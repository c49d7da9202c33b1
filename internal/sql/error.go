package sql

import "fmt"

// Pos is a position in a script. Lines and columns count from 1, and columns count characters, not bytes.
type Pos struct {
	File         string
	Line, Column int
}

// Position returns p. Every node of the syntax tree embeds a Pos, and so implements Node.
func (p Pos) Position() Pos { return p }

func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Error is a mistake in a script.
type Error struct {
	Pos
	Cause string
	// Hint tells the user how to correct the mistake.
	Hint string
}

// Errorf returns the Error for a mistake at p.
func (p Pos) Errorf(hint, format string, args ...any) *Error {
	return &Error{p, fmt.Sprintf(format, args...), hint}
}

// Fail reports a mistake at p by panicking with an *Error, which Catch recovers. Parsing, and the later resolution of
// names and types, recurse deeply and stop at the first mistake, so unwinding the stack is simpler than returning an
// error from every call.
func (p Pos) Fail(hint, format string, args ...any) {
	panic(p.Errorf(hint, format, args...))
}

// Catch recovers from Fail and stores the error in *err. It must be deferred directly. Other panics continue.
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
