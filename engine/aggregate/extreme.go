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

func extremeBinder(wanted extreme) binder {
	return func(dataType *schema.Type, _ *option.Reader) *function {
		if dataType.Kind.IsNested() {
			return nil
		}
		return &function{add: keepExtreme(dataType, wanted), commutative: true}
	}
}

// booleanBinder serves bool_and, which is the minimum of booleans, and bool_or, which is their maximum.
func booleanBinder(wanted extreme) binder {
	return func(dataType *schema.Type, _ *option.Reader) *function {
		if dataType.Kind != schema.Boolean {
			return nil
		}
		return &function{add: keepExtreme(dataType, wanted), commutative: true}
	}
}
