package expr

import (
	"strings"
	"unicode/utf8"

	"merger/internal/value"
)

// This file defines the text functions that take or return positions and lengths. They count characters, not bytes,
// and the first character has the position 1.

// textBytesMax bounds the result of REPEAT, LPAD and RPAD, so that one small record cannot exhaust the memory.
const textBytesMax = 64 << 20

func init() {
	defineSimple("CHAR_LENGTH,CHARACTER_LENGTH", "text", intType, func(args []value.Value) value.Value {
		return value.Int(runeCount(args[0].S))
	})
	defineSimple("SUBSTRING,SUBSTR", "text integer integer?", stringType, substring)
	defineSimple("LEFT", "text integer", stringType, func(args []value.Value) value.Value {
		return value.Text(firstRunes(args[0].S, args[1].N))
	})
	defineSimple("RIGHT", "text integer", stringType, func(args []value.Value) value.Value {
		text := args[0].S
		return value.Text(dropRunes(text, runeCount(text)-max(0, args[1].N)))
	})
	defineSimple("POSITION,LOCATE", "text text integer?", intType, position)
	defineSimple("INSTR", "text text", intType, func(args []value.Value) value.Value {
		return position([]value.Value{args[1], args[0]})
	})
	defineSimple("OVERLAY", "text text integer integer?", stringType, overlay)
	define("LPAD,RPAD", "text integer text", compilePad)
	define("REPEAT", "text integer", func(c *call) *Expr {
		return strict(stringType, c.args, func(env *Env, args []value.Value) value.Value {
			return c.repeat(env, args[0].S, max(0, args[1].N))
		})
	})
}

func runeCount(text string) int64 { return int64(utf8.RuneCountInString(text)) }

// runeOffset returns the number of bytes that the first n characters of a text take. The result is 0 for a negative n,
// and the length of the text for an n that is too large.
func runeOffset(text string, n int64) int {
	if n >= int64(len(text)) {
		return len(text)
	}
	for offset := range text {
		if n <= 0 {
			return offset
		}
		n--
	}
	return len(text)
}

// firstRunes returns the first n characters of a text.
func firstRunes(text string, n int64) string { return text[:runeOffset(text, n)] }

// dropRunes returns a text without its first n characters.
func dropRunes(text string, n int64) string { return text[runeOffset(text, n):] }

// substring is SUBSTRING(text, start [, length]). A negative start counts from the end, and a negative length gives
// NULL.
func substring(args []value.Value) value.Value {
	text := args[0].S
	start := args[1].N
	skipped := max(start, 1) - 1
	if start < 0 {
		skipped = runeCount(text) + start
	}
	text = dropRunes(text, skipped)
	if skipped < 0 {
		text = ""
	}
	if len(args) == 2 {
		return value.Text(text)
	}
	length := args[2].N
	return nullUnless(value.Text(firstRunes(text, length)), length >= 0)
}

// position is LOCATE(wanted, text [, start]). It returns 0 if the wanted text is not found.
func position(args []value.Value) value.Value {
	wanted := args[0].S
	text := args[1].S
	from := 0
	if len(args) == 3 && wanted != "" {
		from = runeOffset(text, max(1, args[2].N)-1)
	}
	found := strings.Index(text[from:], wanted)
	if found < 0 {
		return value.Int(0)
	}
	return value.Int(runeCount(text[:from+found]) + 1)
}

// overlay is OVERLAY(text PLACING replacement FROM start [FOR length]). A start outside the text changes nothing.
func overlay(args []value.Value) value.Value {
	text := args[0].S
	replacement := args[1].S
	start := args[2].N
	length := runeCount(replacement)
	if len(args) == 4 {
		length = args[3].N
	}
	if start < 1 || start > runeCount(text) {
		return args[0]
	}
	offset := runeOffset(text, start-1)
	return value.Text(text[:offset] + replacement + dropRunes(text[offset:], length))
}

// repeat returns a text repeated count times. It fails if the result would exceed textBytesMax.
func (c *call) repeat(env *Env, text string, count int64) value.Value {
	if count > textBytesMax/int64(max(1, len(text))) {
		return env.fail(c.Pos, "%s would give more than %d MiB; limit its count with LEAST", c.Name, textBytesMax>>20)
	}
	return value.Text(strings.Repeat(text, int(count)))
}

// compilePad compiles LPAD(text, length, filler) and RPAD. A text that is longer than the length is truncated.
func compilePad(c *call) *Expr {
	return strict(stringType, c.args, func(env *Env, args []value.Value) value.Value {
		length := args[1].N
		filler := args[2].S
		if length < 0 || filler == "" {
			return value.Value{}
		}
		text := firstRunes(args[0].S, length)
		missing := length - runeCount(text)
		copies := min(missing, textBytesMax)/runeCount(filler) + 1
		padding := firstRunes(c.repeat(env, filler, copies).S, missing)
		if c.Name == "LPAD" {
			return value.Text(padding + text)
		}
		return value.Text(text + padding)
	})
}
