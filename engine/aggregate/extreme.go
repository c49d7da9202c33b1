package aggregate

import (
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// extreme says which input a function keeps. It is the sign that value.Compare gives for a better input.
type extreme int

const (
	lowest  extreme = -1
	highest extreme = 1
)

// keepExtreme returns the step of min or max: the function that combines the result so far with one more input.
func keepExtreme(dataType *schema.Type, wanted extreme) step {
	return func(total, input value.Value) (value.Value, error) {
		if value.Compare(dataType, input, total)*int(wanted) > 0 {
			return input, nil
		}
		return total, nil
	}
}

func newExtreme(dataType *schema.Type, wanted extreme) *function {
	compare := func(a, b value.Value) int { return value.Compare(dataType, a, b) * int(wanted) }
	return &function{add: keepExtreme(dataType, wanted), compare: compare, commutative: true}
}

func extremeBinder(wanted extreme) binder {
	return func(dataType *schema.Type, _ *option.Reader) *function {
		if dataType.Kind.IsNested() {
			return nil
		}
		return newExtreme(dataType, wanted)
	}
}

// booleanBinder serves bool_and, which is the minimum of booleans, and bool_or, which is their maximum.
func booleanBinder(wanted extreme) binder {
	return func(dataType *schema.Type, _ *option.Reader) *function {
		if dataType.Kind != schema.Boolean {
			return nil
		}
		return newExtreme(dataType, wanted)
	}
}
