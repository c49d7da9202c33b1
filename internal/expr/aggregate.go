package expr

import (
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file has the names and the result types of the aggregate functions. Package accumulate computes them.

// aggregates gives each aggregate function's result type for the type of its last argument. That type is the zero Type
// if the function cannot take the argument.
var aggregates = map[string]func(argument schema.Type) schema.Type{
	"COUNT": func(schema.Type) schema.Type { return bigIntType },
	"SUM":   sumType,

	"AVG": averageType, "VAR_POP": averageType, "VAR_SAMP": averageType,
	"STDDEV_POP": averageType, "STDDEV_SAMP": averageType,

	"MIN": schema.Type.Nullable, "MAX": schema.Type.Nullable,
	"FIRST_VALUE": schema.Type.Nullable, "LAST_VALUE": schema.Type.Nullable,

	"LISTAGG": joinedTextType, "JSON_ARRAYAGG": joinedTextType, "JSON_OBJECTAGG": joinedTextType,
	"ARRAY_AGG": func(element schema.Type) schema.Type { return schema.ArrayOf(element.Nullable()) },
}

var aggregateSynonyms = map[string]string{"VARIANCE": "VAR_SAMP", "STDDEV": "STDDEV_SAMP"}

// hintsForOtherAggregates has a way out for some aggregate functions of Flink and of other systems.
var hintsForOtherAggregates = map[string]string{
	"COLLECT":               "there is no type MULTISET; use ARRAY_AGG",
	"APPROX_COUNT_DISTINCT": "use COUNT(DISTINCT x), which is exact",
	"STRING_AGG":            "use LISTAGG",
	"GROUP_CONCAT":          "use LISTAGG",
}

// AggregateName returns the main name of an aggregate function, or "" if there is no such function.
func AggregateName(name string) string {
	if aggregates[name] != nil {
		return name
	}
	return aggregateSynonyms[name]
}

// IsAggregate reports whether the named function combines many rows into one value.
func IsAggregate(name string) bool { return AggregateName(name) != "" }

// AggregateType returns the result type of an aggregate call whose last argument has the given type.
func AggregateType(call *sql.Call, argument schema.Type) schema.Type {
	name := AggregateName(call.Name)
	result := aggregates[name](argument)
	switch {
	case result.Kind != schema.Null, name == "MIN", name == "MAX":
	case name == "LISTAGG":
		call.Fail("CAST it to STRING", "%s cannot take %s", call.Name, argument.Nullable())
	default:
		call.Fail("CAST it to a number", "%s cannot take %s", call.Name, argument.Nullable())
	}
	return result
}

// sumType is the widest type of the argument's family, whereas Flink keeps an integer's type and lets the sum wrap
// around.
func sumType(argument schema.Type) schema.Type {
	switch {
	case argument.Kind.IsInteger():
		return bigIntType
	case argument.Kind.IsFloat():
		return doubleType
	case argument.Kind == schema.Decimal:
		return decimalType(value.MaxDigits, argument.Scale)
	}
	return schema.Type{}
}

func averageType(argument schema.Type) schema.Type {
	const scaleMin = 6
	switch {
	case argument.Kind == schema.Decimal:
		return decimalType(value.MaxDigits, max(scaleMin, argument.Scale))
	case argument.Kind.IsNumber():
		return argument.Nullable()
	}
	return schema.Type{}
}

func joinedTextType(argument schema.Type) schema.Type {
	if argument.Kind.IsText() {
		return stringType
	}
	return schema.Type{}
}

// AsJSON returns an expression for the JSON text of an argument of JSON_ARRAYAGG or JSON_OBJECTAGG. It is NULL if the
// argument is.
func AsJSON(argument sql.Expr) sql.Expr {
	if buildsJSON(argument) {
		return argument
	}
	return &sql.Call{Pos: argument.Position(), Name: "JSON_STRING", Args: []sql.Expr{argument}}
}
