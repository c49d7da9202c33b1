package aggregate

import (
	"merger/internal/value"
	"merger/schema"
)

// ForQuery returns the step of SQL's SUM, MIN or MAX, which combines the result so far with one more input. It takes
// the name in lower case and the type of the result. The steps are those by which tables aggregate their columns,
// except that MIN and MAX also take nested types. It returns nil for another name, and for a sum of a type that is not
// a number.
//
// The step must be given two values that are not null. It fails only if a sum overflows.
func ForQuery(name string, result *schema.Type) func(total, input value.Value) (value.Value, error) {
	switch {
	case name == "sum" && result.Kind.IsNumber():
		return bindSum(result, nil).add
	case name == "min":
		return keepExtreme(result, lowest)
	case name == "max":
		return keepExtreme(result, highest)
	}
	return nil
}
