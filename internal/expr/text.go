package expr

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions that convert, join, split and test whole texts.

func init() {
	defineTextMapping("UPPER", upper)
	defineTextMapping("LOWER", strings.ToLower)
	defineTextMapping("INITCAP", initCap)
	defineTextMapping("REVERSE", reverse)
	defineSimple("TRANSLATE", "text text text", stringType, translate)
	defineSimple("REPLACE", "text text text", stringType, func(args []value.Value) value.Value {
		return value.Text(strings.ReplaceAll(args[0].S, args[1].S, args[2].S))
	})

	defineSimple("TRIM", "text text text", stringType, trim)
	defineTrim("LTRIM", strings.TrimLeft)
	defineTrim("RTRIM", strings.TrimRight)
	defineTrim("BTRIM", strings.Trim)

	defineSimple("||,CONCAT", "text...", stringType, func(args []value.Value) value.Value {
		return value.Text(joinNonNull(args, ""))
	})
	define("CONCAT_WS", "text...", compileConcatWithSeparator)
	defineSimple("SPLIT", "text text", schema.ArrayOf(stringType), split)
	defineSimple("SPLIT_INDEX", "text text integer", stringType, splitIndex)
	define("ELT", "integer text...", compileNthText)

	defineSimple("STARTSWITH", "text text", booleanType, func(args []value.Value) value.Value {
		return value.Bool(strings.HasPrefix(args[0].S, args[1].S))
	})
	defineSimple("ENDSWITH", "text text", booleanType, func(args []value.Value) value.Value {
		return value.Bool(strings.HasSuffix(args[0].S, args[1].S))
	})
	defineTextTest("IS_DIGIT", func(text string) bool { return consistsOf(text, unicode.IsDigit) })
	defineTextTest("IS_ALPHA", func(text string) bool { return consistsOf(text, unicode.IsLetter) })
	defineTextTest("IS_DECIMAL", func(text string) bool {
		_, isNumber := value.ParseFloat(value.Trim(text), schema.Double)
		return isNumber
	})

	defineSimple("ASCII", "text", intType, firstCodePoint)
	define("CHR", "integer", compileCharacter)
	defineVolatile("UUID", stringType, func(Session) value.Value { return value.Text(uuid.NewString()) })
}

// defineTextMapping adds a function from one text to another.
func defineTextMapping(name string, f func(string) string) {
	defineSimple(name, "text", stringType, func(args []value.Value) value.Value { return value.Text(f(args[0].S)) })
}

// defineTextTest adds a test of one text. A NULL is tested like an empty text, so the result is never NULL.
func defineTextTest(name string, holds func(string) bool) {
	define(name, "text", func(c *call) *Expr {
		return c.test(func(v value.Value) bool { return holds(v.S) })
	})
}

// defineTrim adds a function that removes the characters of its second argument, by default spaces, from a text.
func defineTrim(name string, remove func(text, characters string) string) {
	define(name, "text text?", func(c *call) *Expr {
		c.setDefault(1, " ")
		return c.simple(stringType, func(args []value.Value) value.Value {
			return value.Text(remove(args[0].S, args[1].S))
		})
	})
}

// consistsOf reports whether a text has at least one character, and only characters of the given class.
func consistsOf(text string, inClass func(rune) bool) bool {
	return text != "" && strings.TrimFunc(text, inClass) == ""
}

// upper expands ß to SS, as Java does and Go does not.
func upper(text string) string { return strings.ToUpper(strings.ReplaceAll(text, "ß", "SS")) }

func reverse(text string) string {
	characters := []rune(text)
	slices.Reverse(characters)
	return string(characters)
}

func isASCIILetter(c byte) bool { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') }

// initCap puts the first character of each word in upper case, and the other characters in lower case. As in Flink, a
// word is a run of ASCII letters and digits.
func initCap(text string) string {
	const lowerCaseBit = 0x20
	result := []byte(text)
	inWord := false
	for i, c := range result {
		switch {
		case isASCIILetter(c) && inWord:
			result[i] |= lowerCaseBit
		case isASCIILetter(c):
			result[i] &^= lowerCaseBit
		}
		inWord = isASCIILetter(c) || (c >= '0' && c <= '9')
	}
	return string(result)
}

// translate is TRANSLATE(text, from, to). It replaces each character that occurs in from by the character at the same
// position in to, and drops the character if to is too short.
func translate(args []value.Value) value.Value {
	from := []rune(args[1].S)
	to := []rune(args[2].S)
	replace := func(c rune) rune {
		switch i := slices.Index(from, c); {
		case i < 0:
			return c
		case i < len(to):
			return to[i]
		}
		return -1 // strings.Map drops the character.
	}
	return value.Text(strings.Map(replace, args[0].S))
}

// trim is TRIM(side characters FROM text), where side is LEADING, TRAILING or BOTH.
func trim(args []value.Value) value.Value {
	side := args[0].S
	characters := args[1].S
	text := args[2].S
	if side != "TRAILING" {
		text = strings.TrimLeft(text, characters)
	}
	if side != "LEADING" {
		text = strings.TrimRight(text, characters)
	}
	return value.Text(text)
}

// joinNonNull joins texts with a separator, leaving out NULLs.
func joinNonNull(texts []value.Value, separator string) string {
	var joined strings.Builder
	between := ""
	for _, text := range texts {
		if text.Valid {
			joined.WriteString(between)
			joined.WriteString(text.S)
			between = separator
		}
	}
	return joined.String()
}

// compileConcatWithSeparator compiles CONCAT_WS(separator, text, …), which is NULL only if the separator is NULL.
func compileConcatWithSeparator(c *call) *Expr {
	return calledOnNull(stringType, c.args, func(_ *Env, args []value.Value) value.Value {
		separator := args[0]
		return nullUnless(value.Text(joinNonNull(args[1:], separator.S)), separator.Valid)
	})
}

// split is SPLIT(text, separator). An empty text gives an empty array.
func split(args []value.Value) value.Value {
	if args[0].S == "" {
		return value.Nest(nil)
	}
	var pieces []value.Value
	for piece := range strings.SplitSeq(args[0].S, args[1].S) {
		pieces = append(pieces, value.Text(piece))
	}
	return value.Nest(pieces)
}

// splitIndex is SPLIT_INDEX(text, separator, index), where the index counts from 0.
func splitIndex(args []value.Value) value.Value {
	text := args[0].S
	toSkip := args[2].N
	for piece := range strings.SplitSeq(text, args[1].S) {
		if toSkip == 0 {
			return nullUnless(value.Text(piece), text != "")
		}
		toSkip--
	}
	return value.Value{}
}

// compileNthText compiles ELT(n, text, …), which returns the n-th text, counting from 1.
func compileNthText(c *call) *Expr {
	return calledOnNull(stringType, c.args, func(_ *Env, args []value.Value) value.Value {
		n := args[0].N
		if n < 1 || n >= int64(len(args)) {
			return value.Value{}
		}
		return args[n]
	})
}

// firstCodePoint is ASCII(text). An empty text gives 0.
func firstCodePoint(args []value.Value) value.Value {
	if args[0].S == "" {
		return value.Int(0)
	}
	first, _ := utf8.DecodeRuneInString(args[0].S)
	return value.Int(int64(first))
}

// compileCharacter compiles CHR(code), which returns the character with that Unicode code point.
func compileCharacter(c *call) *Expr {
	return strictUnary(stringType, c.args[0], func(env *Env, code value.Value) value.Value {
		if !value.Fits(code.N, schema.Int) || !utf8.ValidRune(rune(code.N)) {
			return env.fail(c.Pos, "no character has the code %d; leave out such values with CASE or WHERE", code.N)
		}
		return value.Text(string(rune(code.N)))
	})
}
