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

// textBytesMax bounds what REPEAT and padding make of a short record.
const textBytesMax = 64 << 20

func init() {
	for names, f := range map[string]func(string) string{
		"UPPER":   func(s string) string { return strings.ToUpper(strings.ReplaceAll(s, "ß", "SS")) },
		"LOWER":   strings.ToLower,
		"INITCAP": initCap,
		"REVERSE": func(s string) string {
			runes := []rune(s)
			slices.Reverse(runes)
			return string(runes)
		},
	} {
		defineSimple(names, "text", stringType, func(a []value.Value) value.Value { return value.Text(f(a[0].S)) })
	}
	for name, f := range map[string]func(s, cutset string) string{
		"LTRIM": strings.TrimLeft, "RTRIM": strings.TrimRight, "BTRIM": strings.Trim,
	} {
		define(name, "text text?", func(c *call) *Expr {
			c.setDefault(1, " ")
			return c.simple(stringType, func(a []value.Value) value.Value { return value.Text(f(a[0].S, a[1].S)) })
		})
	}
	defineSimple("TRIM", "text text text", stringType, trim)
	defineSimple("CHAR_LENGTH,CHARACTER_LENGTH", "text", intType, func(a []value.Value) value.Value { return value.Int(runeCount(a[0].S)) })
	defineSimple("SUBSTRING,SUBSTR", "text integer integer?", stringType, substring)
	defineSimple("LEFT", "text integer", stringType, func(a []value.Value) value.Value { return value.Text(a[0].S[:runeOffset(a[0].S, a[1].N)]) })
	defineSimple("RIGHT", "text integer", stringType, func(a []value.Value) value.Value {
		return value.Text(a[0].S[runeOffset(a[0].S, runeCount(a[0].S)-max(0, a[1].N)):])
	})
	defineSimple("||,CONCAT", "text...", stringType, func(a []value.Value) value.Value { return value.Text(join(a, "")) })
	define("CONCAT_WS", "text...", func(c *call) *Expr {
		return calledOnNull(stringType, c.args, func(_ *Env, a []value.Value) value.Value {
			return nullUnless(value.Text(join(a[1:], a[0].S)), a[0].Valid)
		})
	})
	defineSimple("REPLACE", "text text text", stringType, func(a []value.Value) value.Value { return value.Text(strings.ReplaceAll(a[0].S, a[1].S, a[2].S)) })
	defineSimple("POSITION,LOCATE", "text text integer?", intType, position)
	defineSimple("INSTR", "text text", intType, func(a []value.Value) value.Value { return position([]value.Value{a[1], a[0]}) })
	defineSimple("OVERLAY", "text text integer integer?", stringType, overlay)
	defineSimple("STARTSWITH", "text text", booleanType, func(a []value.Value) value.Value { return value.Bool(strings.HasPrefix(a[0].S, a[1].S)) })
	defineSimple("ENDSWITH", "text text", booleanType, func(a []value.Value) value.Value { return value.Bool(strings.HasSuffix(a[0].S, a[1].S)) })
	define("LPAD,RPAD", "text integer text", compilePad)
	define("REPEAT", "text integer", func(c *call) *Expr {
		return strict(stringType, c.args, func(env *Env, a []value.Value) value.Value { return c.repeat(env, a[0].S, max(0, a[1].N)) })
	})
	defineSimple("SPLIT_INDEX", "text text integer", stringType, splitIndex)
	defineSimple("SPLIT", "text text", schema.ArrayOf(stringType), func(a []value.Value) value.Value {
		var parts []value.Value
		for part := range strings.SplitSeq(a[0].S, a[1].S) {
			if a[0].S != "" {
				parts = append(parts, value.Text(part))
			}
		}
		return value.Nest(parts)
	})
	defineSimple("ASCII", "text", intType, func(a []value.Value) value.Value {
		first, _ := utf8.DecodeRuneInString(a[0].S + "\x00")
		return value.Int(int64(first))
	})
	define("CHR", "integer", func(c *call) *Expr {
		return strictUnary(stringType, c.args[0], func(env *Env, code value.Value) value.Value {
			if !value.Fits(code.N, schema.Int) || !utf8.ValidRune(rune(code.N)) {
				return env.fail(c.Pos, "no character has the code %d; leave out such values with CASE or WHERE", code.N)
			}
			return value.Text(string(rune(code.N)))
		})
	})
	for name, is := range map[string]func(rune) bool{"IS_DIGIT": unicode.IsDigit, "IS_ALPHA": unicode.IsLetter} {
		define(name, "text", func(c *call) *Expr {
			return calledOnNull(booleanType, c.args, func(_ *Env, a []value.Value) value.Value {
				return value.Bool(a[0].S != "" && strings.TrimFunc(a[0].S, is) == "")
			})
		})
	}
	define("IS_DECIMAL", "text", func(c *call) *Expr {
		return calledOnNull(booleanType, c.args, func(_ *Env, a []value.Value) value.Value {
			_, ok := value.ParseFloat(value.Trim(a[0].S), schema.Double)
			return value.Bool(ok)
		})
	})
	defineSimple("TRANSLATE", "text text text", stringType, translate)
	define("ELT", "integer text...", func(c *call) *Expr {
		return calledOnNull(stringType, c.args, func(_ *Env, a []value.Value) value.Value {
			if a[0].N < 1 || a[0].N >= int64(len(a)) {
				return value.Value{}
			}
			return a[a[0].N]
		})
	})
	defineVolatile("UUID", stringType, func(Session) value.Value { return value.Text(uuid.NewString()) })
}

func runeCount(s string) int64 { return int64(utf8.RuneCountInString(s)) }

// runeOffset returns the byte offset after n characters, kept within s.
func runeOffset(s string, n int64) int {
	if n >= int64(len(s)) {
		return len(s)
	}
	for offset := range s {
		n--
		if n < 0 {
			return offset
		}
	}
	return len(s)
}

// join passes over nulls.
func join(parts []value.Value, separator string) string {
	var joined strings.Builder
	between := ""
	for _, part := range parts {
		if part.Valid {
			joined.WriteString(between)
			joined.WriteString(part.S)
			between = separator
		}
	}
	return joined.String()
}

func initCap(s string) string {
	text := []byte(s)
	inWord := false
	for i, c := range text {
		letter := (c|0x20)-'a' < 26
		if letter && inWord {
			text[i] |= 0x20
		} else if letter {
			text[i] &^= 0x20
		}
		inWord = letter || c-'0' <= 9
	}
	return string(text)
}

// translate drops the characters that have no replacement.
func translate(a []value.Value) value.Value {
	from := []rune(a[1].S)
	to := []rune(a[2].S)
	return value.Text(strings.Map(func(c rune) rune {
		if at := slices.Index(from, c); at >= len(to) {
			return -1
		} else if at >= 0 {
			return to[at]
		}
		return c
	}, a[0].S))
}

func trim(a []value.Value) value.Value {
	side := a[0].S
	cutset := a[1].S
	text := a[2].S
	if side != "TRAILING" {
		text = strings.TrimLeft(text, cutset)
	}
	if side != "LEADING" {
		text = strings.TrimRight(text, cutset)
	}
	return value.Text(text)
}

func substring(a []value.Value) value.Value {
	text := a[0].S
	start := max(a[1].N, 1) - 1
	if a[1].N < 0 {
		start = runeCount(text) + a[1].N
	}
	text = text[runeOffset(text, start):]
	if start < 0 {
		text = ""
	}
	if len(a) == 2 {
		return value.Text(text)
	}
	return nullUnless(value.Text(text[:runeOffset(text, a[2].N)]), a[2].N >= 0)
}

func position(a []value.Value) value.Value {
	text := a[1].S
	from := 0
	if len(a) == 3 && a[0].S != "" {
		from = runeOffset(text, max(1, a[2].N)-1)
	}
	at := strings.Index(text[from:], a[0].S)
	if at < 0 {
		return value.Int(0)
	}
	return value.Int(runeCount(text[:from+at]) + 1)
}

func overlay(a []value.Value) value.Value {
	text := a[0].S
	start := a[2].N
	length := runeCount(a[1].S)
	if len(a) == 4 {
		length = a[3].N
	}
	if start < 1 || start > runeCount(text) {
		return a[0]
	}
	head := runeOffset(text, start-1)
	return value.Text(text[:head] + a[1].S + text[head:][runeOffset(text[head:], length):])
}

func (c *call) repeat(env *Env, text string, count int64) value.Value {
	if count > textBytesMax/int64(max(1, len(text))) {
		return env.fail(c.Pos, "%s would give more than %d MiB; limit its count with LEAST", c.Name, textBytesMax>>20)
	}
	return value.Text(strings.Repeat(text, int(count)))
}

func compilePad(c *call) *Expr {
	return strict(stringType, c.args, func(env *Env, a []value.Value) value.Value {
		if a[1].N < 0 || a[2].S == "" {
			return value.Value{}
		}
		text := a[0].S[:runeOffset(a[0].S, a[1].N)]
		missing := a[1].N - runeCount(text)
		padding := c.repeat(env, a[2].S, min(missing, textBytesMax)/runeCount(a[2].S)+1).S
		padding = padding[:runeOffset(padding, missing)]
		if c.Name == "LPAD" {
			return value.Text(padding + text)
		}
		return value.Text(text + padding)
	})
}

func splitIndex(a []value.Value) value.Value {
	index := a[2].N
	for part := range strings.SplitSeq(a[0].S, a[1].S) {
		if index == 0 {
			return nullUnless(value.Text(part), a[0].S != "")
		}
		index--
	}
	return value.Value{}
}
