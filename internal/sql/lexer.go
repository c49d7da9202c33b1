package sql

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

// Do not reorder the kinds. Their numbers are part of a statement's NormalizedText, whose digest a table stores to
// recognise a statement that has run already.
const (
	endToken    tokenKind = iota // The end of the script.
	wordToken                    // A keyword, or a name without quotes.
	quotedToken                  // A name in backticks.
	textToken                    // A string in single quotes.
	numberToken                  // A number without a sign.
	symbolToken                  // An operator or punctuation.
)

type token struct {
	Pos
	kind tokenKind
	// text is the token without any quotes. In a string, each ${NAME} has been replaced by the value of that
	// environment variable.
	text string
	// key is what the parser compares with keywords and symbols: a symbol, or a word in upper case. It is "" for all
	// other tokens, so that a quoted name never matches a keyword.
	key string
	// hasVariable is set if a string contains an environment variable.
	hasVariable bool
}

// Environment returns the value of a variable that a string refers to as ${NAME}, and whether the variable is set.
type Environment func(name string) (string, bool)

// lexer splits a script into tokens. It reads a token only when the parser asks for it, because the parser reads the
// unquoted key and value of SET as raw text.
type lexer struct {
	// rest is the text that has not been read yet.
	rest string
	// at is the position of rest in the script.
	at  Pos
	env Environment
	// inHint is set between /*+ and */.
	inHint bool
}

// neverEnds is part of the error message for a comment, a string or a quoted name that is not closed.
const neverEnds = "never ends"

var (
	twoCharacterSymbols = []string{"<>", "!=", "<=", ">=", "||", "=>"}
	numberPattern       = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	variablePattern     = regexp.MustCompile(`\$\{\w+\}`)
)

// take consumes n bytes and returns them. A line ends in \n, \r\n or \r.
func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	for i, c := range taken {
		l.at.Column++
		if c == '\n' || (c == '\r' && !strings.HasPrefix(l.rest[i+1:], "\n")) {
			l.at.Line++
			l.at.Column = 1
		}
	}
	l.rest = l.rest[n:]
	return taken
}

func (l *lexer) takeWhile(accept func(rune) bool) string {
	n := strings.IndexFunc(l.rest, func(c rune) bool { return !accept(c) })
	if n < 0 {
		n = len(l.rest)
	}
	return l.take(n)
}

// skipBlank consumes white space and comments. An optimizer hint, which starts with /*+, is not a comment.
func (l *lexer) skipBlank() {
	for {
		l.takeWhile(func(c rune) bool { return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' })
		switch {
		case strings.HasPrefix(l.rest, "--"), strings.HasPrefix(l.rest, "//"):
			l.takeWhile(func(c rune) bool { return c != '\n' && c != '\r' })
		case strings.HasPrefix(l.rest, "/*") && !strings.HasPrefix(l.rest, "/*+"):
			end := strings.Index(l.rest[2:], "*/")
			if end < 0 {
				l.at.Fail("close it with */", "this comment "+neverEnds)
			}
			l.take(end + 4)
		default:
			return
		}
	}
}

func isWordPart(c rune) bool {
	return c == '_' || c == '$' || unicode.IsLetter(c) || unicode.IsDigit(c)
}

// next consumes the next token and returns it.
func (l *lexer) next() token {
	l.skipBlank()
	t := token{Pos: l.at}
	c, _ := utf8.DecodeRuneInString(l.rest)
	switch {
	case l.rest == "":
	case c == '\'':
		written := l.quoted("'", "string")
		t.kind = textToken
		t.text = l.expandVariables(t.Pos, written)
		t.hasVariable = variablePattern.MatchString(written)
	case c == '`':
		t.kind = quotedToken
		t.text = l.quoted("`", "name")
	case strings.HasPrefix(l.rest, "${"):
		t.Fail("put it inside a string, as in '${NAME}'", "a variable stands outside a string")
	case (c == '.' || c-'0' <= 9) && numberPattern.MatchString(l.rest):
		t.kind = numberToken
		t.text = l.take(len(numberPattern.FindString(l.rest)))
	case isWordPart(c):
		t.kind = wordToken
		t.text = l.takeWhile(isWordPart)
		t.key = strings.ToUpper(t.text)
	default:
		t.kind = symbolToken
		t.text = l.symbol(c)
		t.key = t.text
	}
	return t
}

func (l *lexer) symbol(c rune) string {
	for _, symbol := range twoCharacterSymbols {
		if strings.HasPrefix(l.rest, symbol) {
			return l.take(len(symbol))
		}
	}
	switch {
	case strings.HasPrefix(l.rest, "/*+"):
		l.inHint = true
		return l.take(3)
	case strings.HasPrefix(l.rest, "*/") && l.inHint:
		l.inHint = false
		return l.take(2)
	case strings.ContainsRune("()[],;.+-*/%=<>", c):
		return l.take(1)
	case strings.ContainsRune(`"“”‘’`, c):
		l.at.Fail("strings take plain single quotes, and names take backticks", "unexpected quote %c", c)
	}
	l.at.Fail("remove it, or type its plain ASCII form", "unexpected character %q", c)
	return ""
}

// quoted consumes a string or a quoted name, and returns its content. Inside it, two quotes stand for one.
func (l *lexer) quoted(quote, what string) string {
	for end := 1; ; end += 2 {
		n := strings.Index(l.rest[end:], quote)
		if n < 0 {
			l.at.Fail("close it with "+quote+", and double any "+quote+" inside it", "this %s "+neverEnds, what)
		}
		end += n
		if !strings.HasPrefix(l.rest[end+1:], quote) {
			return strings.ReplaceAll(l.take(end + 1)[1:end], quote+quote, quote)
		}
	}
}

// expandVariables replaces each ${NAME} in a text by the value of that environment variable.
func (l *lexer) expandVariables(at Pos, text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		name := variable[2 : len(variable)-1]
		replacement, set := l.env(name)
		if !set {
			at.Fail("set it, as in: export "+name+"=…", "the environment variable %s is not set", name)
		}
		return replacement
	})
}

// unquotedText consumes an unquoted key or value of SET, which ends in front of one of the characters in ends.
func (l *lexer) unquotedText(ends string) string {
	at := l.at
	text := l.takeWhile(func(c rune) bool { return !strings.ContainsRune(ends, c) })
	return l.expandVariables(at, strings.TrimSpace(text))
}
