package decode

import "errors"

// A decoder can fail in two ways. A parse error blames one message, and the user may choose to skip such errors with
// the option 'ignore-parse-errors'. Every other error must reach the caller. This file holds the types that keep the
// two apart.

// fieldError reports a value that does not fit its column. The rest of the message may be valid.
type fieldError struct {
	// path locates the value in the row, as in "items[2].price".
	path  string
	cause string
}

func (e *fieldError) Error() string { return "field " + e.path + ": " + e.cause }

// prependPath puts a step, which is a field name or an index such as "[2]", in front of a fieldError's path. It changes
// err in place and returns it. Any other error is returned unchanged.
func prependPath(step string, err error) error {
	if fieldErr, ok := errors.AsType[*fieldError](err); ok {
		if fieldErr.path != "" && fieldErr.path[0] != '[' {
			step += "."
		}
		fieldErr.path = step + fieldErr.path
	}
	return err
}

// unignorableError wraps an error that 'ignore-parse-errors' must not swallow: an error from the callback emit, which
// receives the decoded rows; a Fatal, which stops the job; or an Outgrown, which asks for new or wider columns.
// ignoreIfLenient removes the wrapper before the error leaves this package.
type unignorableError struct{ error }

// ignoreIfLenient applies 'ignore-parse-errors' to the error of a message. If lenient is set, it reports the error to
// the ignored callback and returns nil. An unignorableError is always returned, without its wrapper.
func ignoreIfLenient(err error, lenient bool, ignored func(error)) error {
	if err == nil {
		return nil
	}
	if wrapper, ok := errors.AsType[unignorableError](err); ok {
		return wrapper.error
	}
	if !lenient {
		return err
	}
	ignored(err)
	return nil
}

// emitChange calls emit, and marks its error so that it cannot be mistaken for a parse error and ignored.
func emitChange(emit func(*Change) error, change *Change) error {
	if err := emit(change); err != nil {
		return unignorableError{err}
	}
	return nil
}
