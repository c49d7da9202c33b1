package table

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"merger/internal/value"
	"merger/schema"
)

// toGo converts a stored value to the Go type that the package comment lists. The result shares no memory with the
// value.
func toGo(t *schema.Type, v value.Value) any {
	switch kind := t.Kind; {
	case !v.Valid:
		return nil
	case kind == schema.Boolean:
		return v.True()
	case kind.IsInteger():
		return v.N
	case kind.IsFloat():
		return v.Float()
	case kind == schema.Decimal:
		return string(value.AppendPlain(nil, t, v))
	case kind.IsText():
		return strings.Clone(v.S)
	case kind.IsBytes():
		return []byte(v.S)
	case kind == schema.Time:
		return time.Duration(v.N) * time.Millisecond
	case kind == schema.Date:
		return time.UnixMilli(v.N * value.MillisPerDay).UTC()
	case kind.IsTimestamp():
		return v.Time().UTC()
	}
	return nestedToGo(t, v.Members(nil))
}

func nestedToGo(t *schema.Type, members []value.Value) any {
	list := make([]any, len(members))
	for i, m := range members {
		list[i] = toGo(t.Member(i), m)
	}
	switch t.Kind {
	case schema.Row:
		row := map[string]any{}
		for i, m := range list {
			row[t.Fields[i].Name] = m
		}
		return row
	case schema.Map:
		entries := map[any]any{}
		for i := 0; i < len(list); i += 2 {
			// Keys and values alternate. A slice or a map cannot be the key of a Go map, so such a key becomes a
			// string.
			key := list[i]
			switch keyType := t.Member(0); {
			case keyType.Kind.IsBytes():
				key = strings.Clone(members[i].S)
			case keyType.Kind.IsNested():
				key = string(value.AppendJSON(nil, keyType, members[i]))
			}
			entries[key] = list[i+1]
		}
		return entries
	}
	return list
}

// fromGo converts a program's value to a stored value of a type. It fails if the type cannot hold the value.
func fromGo(t *schema.Type, given any) (value.Value, error) {
	if given == nil {
		return value.Value{}, nil
	}
	if t.Kind.IsNested() {
		return nestedFromGo(t, reflect.ValueOf(given))
	}
	v, err := scalarFromGo(t, given)
	if err != nil {
		return value.Value{}, fmt.Errorf("%w: %w", misfit(t, given), err)
	}
	if !v.Valid {
		return value.Value{}, misfit(t, given)
	}
	return v, nil
}

func misfit(t *schema.Type, given any) error {
	return fmt.Errorf("the %T %s is no %s", given, value.Excerpt(fmt.Sprint(given)), t.Nullable())
}

// scalarFromGo is fromGo for a type that is not nested. It returns NULL if the Go type is wrong for t, and an error if
// the Go type is right but t cannot hold the value.
func scalarFromGo(t *schema.Type, given any) (value.Value, error) {
	kind := t.Kind
	switch given := given.(type) {
	case bool:
		return value.Value{N: value.Bool(given).N, Valid: kind == schema.Boolean}, nil
	case string:
		if kind == schema.Decimal {
			return value.Parse(given, t)
		}
		return value.Value{S: given, Valid: kind.IsBytes() || (kind.IsText() && utf8.ValidString(given))}, nil
	case []byte:
		return value.Value{S: string(given), Valid: kind.IsBytes()}, nil
	case time.Duration:
		if kind != schema.Time || given < 0 || given >= 24*time.Hour {
			return value.Value{}, nil
		}
		return value.TimeOfDay(value.FromTime(time.Unix(0, int64(given))), t.Precision)
	case time.Time:
		return timeFromGo(kind, given)
	}
	switch number := reflect.ValueOf(given); {
	case kind.IsFloat() && number.CanFloat():
		return value.FitNumber(value.Float(number.Float()), &schema.Type{Kind: schema.Double}, t)
	case !kind.IsFloat() && !kind.IsInteger():
	case number.CanInt():
		return value.FitNumber(value.Int(number.Int()), &schema.Type{Kind: schema.BigInt}, t)
	case number.CanUint():
		unsigned := value.FromBig(new(big.Int).SetUint64(number.Uint()), value.MaxDigits)
		return value.FitNumber(unsigned, &schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits}, t)
	}
	return value.Value{}, nil
}

// timeFromGo takes a DATE from the calendar of the time's own location.
func timeFromGo(kind schema.Kind, given time.Time) (value.Value, error) {
	year, month, day := given.Date()
	switch {
	case kind != schema.Date && !kind.IsTimestamp():
		return value.Value{}, nil
	case year < 0 || year > 9999:
		return value.Value{}, value.ErrOutOfRange
	case kind == schema.Date:
		return value.Int(value.Days(year, int(month), day)), nil
	}
	return value.FromTime(given), nil
}

func nestedFromGo(t *schema.Type, given reflect.Value) (value.Value, error) {
	var list []any
	row, isRow := given.Interface().(map[string]any)
	switch {
	case t.Kind == schema.Array && given.Kind() == reflect.Slice:
		for _, element := range given.Seq2() {
			list = append(list, element.Interface())
		}
	case t.Kind == schema.Map && given.Kind() == reflect.Map:
		keys := given.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			list = append(list, key.Interface(), given.MapIndex(key).Interface())
		}
	case t.Kind == schema.Row && isRow:
		for name := range row {
			if schema.Fields(t.Fields).Index(name) < 0 {
				return value.Value{}, fmt.Errorf("%s has no field %s", t.Nullable(), name)
			}
		}
		for _, f := range t.Fields {
			list = append(list, row[f.Name])
		}
	default:
		return value.Value{}, misfit(t, given.Interface())
	}
	members := make([]value.Value, len(list))
	for i := range list {
		member, err := fromGo(t.Member(i), list[i])
		if err != nil {
			return value.Value{}, err
		}
		members[i] = member
	}
	return value.Nest(members), nil
}
