package expr

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

func init() {
	matches := func(re *regexp.Regexp, a []value.Value) value.Value { return value.Bool(re.MatchString(a[0].S)) }
	define("LIKE", "text text text?", func(c *call) *Expr {
		escape := ""
		if len(c.args) == 3 {
			escape = c.constant(2).S
			if runeCount(escape) != 1 {
				c.Fail("write it as in ESCAPE '!'", "the escape of LIKE must be one character")
			}
		}
		return withPattern(c, booleanType, func(pattern string) (*regexp.Regexp, error) { return compileLike(pattern, escape) }, matches)
	})
	define("REGEXP", "text text", func(c *call) *Expr { return withPattern(c, booleanType, regexp.Compile, matches) })
	define("REGEXP_EXTRACT", "text text integer?", func(c *call) *Expr { return withPattern(c, stringType, regexp.Compile, extractGroup) })
	define("REGEXP_REPLACE", "text text text", func(c *call) *Expr {
		return withPattern(c, stringType, regexp.Compile, func(re *regexp.Regexp, a []value.Value) value.Value {
			return value.Text(re.ReplaceAllLiteralString(a[0].S, a[2].S))
		})
	})
	define("REGEXP_COUNT", "text text", func(c *call) *Expr {
		return withPattern(c, intType, regexp.Compile, func(re *regexp.Regexp, a []value.Value) value.Value {
			return value.Int(int64(len(re.FindAllStringIndex(a[0].S, -1))))
		})
	})
	define("REGEXP_SUBSTR", "text text", func(c *call) *Expr { return withPattern(c, stringType, regexp.Compile, extractGroup) })
	define("REGEXP_EXTRACT_ALL", "text text integer?", func(c *call) *Expr {
		return withPattern(c, schema.ArrayOf(stringType), regexp.Compile, func(re *regexp.Regexp, a []value.Value) value.Value {
			group := int64(1)
			if len(a) == 3 {
				group = a[2].N
			}
			var found []value.Value
			for _, spans := range re.FindAllStringSubmatchIndex(a[0].S, -1) {
				found = append(found, groupOf(a[0].S, spans, group))
			}
			return nullUnless(value.Nest(found), group >= 0 && group <= int64(re.NumSubexp()))
		})
	})
	define("STR_TO_MAP", "text text? text?", compileTextToMap)
}

func compileLike(pattern, escape string) (*regexp.Regexp, error) {
	var re strings.Builder
	escaped := false
	for _, c := range pattern {
		switch text := string(c); {
		case escaped && c != '%' && c != '_' && text != escape:
			return nil, errors.New("only %, _ and the escape itself can be escaped")
		case !escaped && text == escape:
			escaped = true
		case !escaped && c == '%':
			re.WriteString(".*")
		case !escaped && c == '_':
			re.WriteString(".")
		default:
			re.WriteString(regexp.QuoteMeta(text))
			escaped = false
		}
	}
	if escaped {
		return nil, errors.New("it ends in its escape")
	}
	return regexp.Compile("(?s)^" + re.String() + "$")
}

func extractGroup(re *regexp.Regexp, a []value.Value) value.Value {
	group := int64(0)
	if len(a) == 3 {
		group = a[2].N
	}
	return groupOf(a[0].S, re.FindStringSubmatchIndex(a[0].S), group)
}

func groupOf(text string, spans []int, group int64) value.Value {
	if group < 0 || group >= int64(len(spans)/2) || spans[2*group] < 0 {
		return value.Value{}
	}
	return value.Text(text[spans[2*group]:spans[2*group+1]])
}

// compileTextToMap takes its two delimiters as regular expressions, as Flink does.
func compileTextToMap(c *call) *Expr {
	c.setDefault(1, ",")
	c.setDefault(2, "=")
	inner, err := regexp.Compile(c.constant(2).S)
	if err != nil {
		c.Fail("the delimiters are regular expressions", "the delimiter cannot be used: %v", err)
	}
	return withPattern(c, schema.MapOf(stringType, stringType), regexp.Compile, func(outer *regexp.Regexp, a []value.Value) value.Value {
		pairs := outer.Split(a[0].S, -1)
		for len(pairs) > 0 && pairs[len(pairs)-1] == "" {
			pairs = pairs[:len(pairs)-1]
		}
		var members []value.Value
		for _, pair := range pairs {
			parts := slices.Concat(inner.Split(pair, 2), []string{"", ""})
			members = append(members, value.Text(parts[0]), nullUnless(value.Text(parts[1]), len(parts) == 4))
		}
		return makeMap(members)
	})
}
