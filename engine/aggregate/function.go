// Package aggregate implements Paimon's aggregate functions, so that their results follow the sequence of a key's
// events and not the order in which the events arrive. An event is a row on its way to a table, and its sequence is its
// values in the columns that the table names as sequence fields.
//
// Each function is written for inputs that come in sequence. If events can arrive out of sequence, a column keeps just
// enough hidden state, which readers do not see, with each row to give the same result anyway:
//
//   - nothing, if the function is commutative, as sum and max are;
//   - the stamp of one input, if the function picks one of its inputs, as first_value does;
//   - otherwise a history: the inputs that can still affect the result, from which the result is computed again.
//
// A stamp is the encoded values of an event's sequence fields; see package seqgroup.
//
// Inputs that come from merger's copy of a database table can be taken back under any function; see revocable.go.
//
// The package does no I/O. A Column is immutable, so goroutines may share it.
package aggregate

import (
	"merger/engine/aggregate/sketch"
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// step combines the result so far, which is called the total, with one more input.
type step func(total, input value.Value) (value.Value, error)

// function is an aggregate function that is bound to a column's type and options. Its steps never get a null input.
type function struct {
	// start makes a total from the first input. If start is nil, the first input itself is the total.
	start func(input value.Value) (value.Value, error)
	// add gets a total that is not null.
	add step
	// retract takes an input back from a total, which may be null. It is nil if the function cannot retract.
	retract step
	// pick is set, in place of the steps, if the function's result is one of its inputs.
	pick *pick
	// commutative is set if the order of the inputs does not affect the result.
	commutative bool
	// invertible is set if retract always undoes add.
	invertible bool
	// round is set for a floating-point sum. It rounds a number to the column's type.
	round func(float64) value.Value
	// compare is set if the result is the best input. It is positive if its first argument is the better one.
	compare func(a, b value.Value) int
	// join, if set, returns one input that has the same effect on a total that is not null as several inputs in turn.
	join func(inputs []value.Value) (value.Value, error)
	// prune, if set, drops the inputs of a history that can no longer affect the result, whichever inputs arrive later.
	prune func(history []historyEntry) []historyEntry
	// arrivalEffect tells users how the order of arrival can still affect the result. It is usually empty.
	arrivalEffect string
}

// next returns the total after one more input, which is not null.
func (f *function) next(total, input value.Value, retract bool) (value.Value, error) {
	switch {
	case retract:
		return f.retract(total, input)
	case total.Valid:
		return f.add(total, input)
	case f.start != nil:
		return f.start(input)
	}
	return input, nil
}

// picksNewest reports whether the function is last_value or last_non_null_value.
func (f *function) picksNewest() bool { return f.pick != nil && f.pick.newest }

func (f *function) canRetract() bool { return f.retract != nil || f.picksNewest() }

// binder binds a function to a column's type, and to the column's options, which are those below fields.NAME.
// It returns nil if the function does not take the type.
type binder func(dataType *schema.Type, options *option.Reader) *function

// definition is an aggregate function that is not yet bound to a column.
type definition struct {
	// takes describes the types that the function takes, for an error message. It is empty if it takes all types.
	takes string
	bind  binder
}

const hllArrivalEffect = "the sketch's bytes can differ, and so can its estimate, within the sketch's error bound"

// definitions holds all functions, by the name that 'fields.NAME.aggregate-function' gives.
var definitions = map[string]definition{
	"sum":                    {"a number", bindSum},
	"product":                {"a number", bindProduct},
	"max":                    {"a type that is not nested", extremeBinder(highest)},
	"min":                    {"a type that is not nested", extremeBinder(lowest)},
	"bool_and":               {"BOOLEAN", booleanBinder(lowest)},
	"bool_or":                {"BOOLEAN", booleanBinder(highest)},
	"last_value":             {"", pickBinder(pick{newest: true, picksNulls: true})},
	"last_non_null_value":    {"", pickBinder(pick{newest: true})},
	"first_value":            {"", pickBinder(pick{picksNulls: true})},
	"first_non_null_value":   {"", pickBinder(pick{})},
	"first_not_null_value":   {"", pickBinder(pick{})},
	"listagg":                {"STRING", bindListagg},
	"collect":                {"an ARRAY", bindCollect},
	"merge_map":              {"a MAP", bindMergeMap},
	"merge_map_with_keytime": {"a MAP whose values are ROWs of two or more fields", bindMergeMapWithKeytime},
	"nested_update":          {"an ARRAY of ROW", bindNestedUpdate},
	"nested_partial_update":  {"an ARRAY of ROW", bindNestedPartialUpdate},
	"rbm32":                  {"BYTES", unionBinder(sketch.Roaring32, "RoaringBitmap", "")},
	"rbm64":                  {"BYTES", unionBinder(sketch.Roaring64, "Roaring64Bitmap", "")},
	"hll_sketch":             {"BYTES", unionBinder(sketch.HLL, "HLL sketch", hllArrivalEffect)},
	"theta_sketch":           {"BYTES", unionBinder(sketch.Theta, "compact theta sketch", "")},
}
