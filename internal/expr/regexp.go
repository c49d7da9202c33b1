package expr

import (
	"errors"
	"regexp"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// This file defines LIKE and the functions of regular expressions. The text is the first argument, and the pattern is
// the second.

func init() {
	define("LIKE", "text text text?", compileLike)
	defineRegexp("REGEXP", "text text", booleanType, matches)
	defineRegexp("REGEXP_SUBSTR", "text text", stringType, extractFirst)
	defineRegexp("REGEXP_EXTRACT", "text text integer?", stringType, extractFirst)
	defineRegexp("REGEXP_EXTRACT_ALL", "text text integer?", schema.ArrayOf(stringType), extractAll)
	defineRegexp("REGEXP_REPLACE", "text text text", stringType, replaceMatches)
	defineRegexp("REGEXP_COUNT", "text text", intType, countMatches)
	define("STR_TO_MAP", "text text? text?", compileTextToMap)
}

func defineRegexp(name, signature string, result schema.Type, f func(*regexp.Regexp, []value.Value) value.Value) {
	define(name, signature, func(c *call) *Expr { return withPattern(c, result, regexp.Compile, f) })
}

func matches(pattern *regexp.Regexp, args []value.Value) value.Value {
	return value.Bool(pattern.MatchString(args[0].S))
}

func countMatches(pattern *regexp.Regexp, args []value.Value) value.Value {
	return value.Int(int64(len(pattern.FindAllStringIndex(args[0].S, -1))))
}

// replaceMatches takes the replacement literally, as Flink does: $1 does not refer to a capturing group.
func replaceMatches(pattern *regexp.Regexp, args []value.Value) value.Value {
	return value.Text(pattern.ReplaceAllLiteralString(args[0].S, args[2].S))
}

// extractFirst returns a capturing group of the first match. By default it returns the whole match.
func extractFirst(pattern *regexp.Regexp, args []value.Value) value.Value {
	text := args[0].S
	group := int64(0)
	if len(args) == 3 {
		group = args[2].N
	}
	return capturedText(text, pattern.FindStringSubmatchIndex(text), group)
}

// extractAll returns a capturing group of every match, by default group 1. It returns NULL if there is no such group.
func extractAll(pattern *regexp.Regexp, args []value.Value) value.Value {
	text := args[0].S
	group := int64(1)
	if len(args) == 3 {
		group = args[2].N
	}
	if group < 0 || group > int64(pattern.NumSubexp()) {
		return value.Value{}
	}
	var captured []value.Value
	for _, offsets := range pattern.FindAllStringSubmatchIndex(text, -1) {
		captured = append(captured, capturedText(text, offsets, group))
	}
	return value.Nest(captured)
}

// capturedText returns the text of a capturing group, given the result of FindStringSubmatchIndex. It returns NULL if
// the group does not exist or did not match.
func capturedText(text string, offsets []int, group int64) value.Value {
	if group < 0 || group >= int64(len(offsets)/2) || offsets[2*group] < 0 {
		return value.Value{}
	}
	return value.Text(text[offsets[2*group]:offsets[2*group+1]])
}

// compileLike compiles text LIKE pattern [ESCAPE escape].
func compileLike(c *call) *Expr {
	escape := ""
	if len(c.args) == 3 {
		escape = c.constant(2).S
		if runeCount(escape) != 1 {
			c.Fail("write it as in ESCAPE '!'", "the escape of LIKE must be one character")
		}
	}
	parse := func(pattern string) (*regexp.Regexp, error) { return likeToRegexp(pattern, escape) }
	return withPattern(c, booleanType, parse, matches)
}

// likeToRegexp translates a LIKE pattern, in which % matches any text and _ matches any one character.
func likeToRegexp(pattern, escape string) (*regexp.Regexp, error) {
	var translated strings.Builder
	afterEscape := false
	for _, c := range pattern {
		isEscape := string(c) == escape
		switch {
		case afterEscape && c != '%' && c != '_' && !isEscape:
			return nil, errors.New("only %, _ and the escape itself can be escaped")
		case !afterEscape && isEscape:
			afterEscape = true
		case !afterEscape && c == '%':
			translated.WriteString(".*")
		case !afterEscape && c == '_':
			translated.WriteString(".")
		default:
			translated.WriteString(regexp.QuoteMeta(string(c)))
			afterEscape = false
		}
	}
	if afterEscape {
		return nil, errors.New("it ends in its escape character")
	}
	return regexp.Compile("(?s)^" + translated.String() + "$")
}

// compileTextToMap compiles STR_TO_MAP(text, pairDelimiter, keyDelimiter). As in Flink, both delimiters are regular
// expressions, and a key without a value maps to NULL.
func compileTextToMap(c *call) *Expr {
	c.setDefault(1, ",")
	c.setDefault(2, "=")
	keyDelimiter, err := regexp.Compile(c.constant(2).S)
	if err != nil {
		c.Fail("the delimiters are regular expressions", "the delimiter cannot be used: %v", err)
	}
	toMap := func(pairDelimiter *regexp.Regexp, args []value.Value) value.Value {
		pairs := pairDelimiter.Split(args[0].S, -1)
		// Java's split drops empty texts at the end.
		for len(pairs) > 0 && pairs[len(pairs)-1] == "" {
			pairs = pairs[:len(pairs)-1]
		}
		var members []value.Value
		for _, pair := range pairs {
			entry := [2]value.Value{value.Text(""), {}}
			for i, piece := range keyDelimiter.Split(pair, 2) {
				entry[i] = value.Text(piece)
			}
			members = append(members, entry[:]...)
		}
		return makeMap(members)
	}
	return withPattern(c, schema.MapOf(stringType, stringType), regexp.Compile, toMap)
}
