package sql

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	quotedToken
	textToken
	numberToken
	symbolToken
)

type token struct {
	Pos
	kind tokenKind
	text string
	// key is how keywords and symbols are matched: the text of a symbol, or of a word in upper case.
	key string
	// hasVariable is set if a string names an environment variable.
	hasVariable bool
}

// Environment looks up the variables that strings name as ${NAME}.
type Environment func(name string) (string, bool)

// lexer gives tokens on demand, so that the statements before a mistake are known.
type lexer struct {
	rest   string
	at     Pos
	env    Environment
	inHint bool
}

var (
	symbols         = []string{"<>", "!=", "<=", ">=", "||", "=>"}
	numberPattern   = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	variablePattern = regexp.MustCompile(`\$\{\w+\}`)
)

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

func (l *lexer) skipBlank() {
	for {
		l.takeWhile(func(c rune) bool { return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' })
		switch {
		case strings.HasPrefix(l.rest, "--"), strings.HasPrefix(l.rest, "//"):
			l.takeWhile(func(c rune) bool { return c != '\n' && c != '\r' })
		case strings.HasPrefix(l.rest, "/*") && !strings.HasPrefix(l.rest, "/*+"):
			end := strings.Index(l.rest[2:], "*/")
			if end < 0 {
				l.at.Fail("close it with */", "this comment never ends")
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

func (l *lexer) next() token {
	l.skipBlank()
	t := token{Pos: l.at}
	c, _ := utf8.DecodeRuneInString(l.rest)
	switch {
	case l.rest == "":
	case c == '\'':
		written := l.quoted("'", "string")
		t.kind = textToken
		t.text = l.expand(t.Pos, written)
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
	for _, symbol := range symbols {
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

// quoted reads up to the closing quote. A doubled quote stands for itself.
func (l *lexer) quoted(quote, what string) string {
	for end := 1; ; end += 2 {
		n := strings.Index(l.rest[end:], quote)
		if n < 0 {
			l.at.Fail("close it with "+quote+", and double any "+quote+" inside it", "this %s never ends", what)
		}
		end += n
		if !strings.HasPrefix(l.rest[end+1:], quote) {
			return strings.ReplaceAll(l.take(end + 1)[1:end], quote+quote, quote)
		}
	}
}

func (l *lexer) expand(at Pos, text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		name := variable[2 : len(variable)-1]
		replacement, set := l.env(name)
		if !set {
			at.Fail("set it, as in: export "+name+"=…", "the environment variable %s is not set", name)
		}
		return replacement
	})
}

// bare reads an unquoted key or value of SET, up to one of the given characters.
func (l *lexer) bare(ends string) string {
	at := l.at
	return l.expand(at, strings.TrimSpace(l.takeWhile(func(c rune) bool { return !strings.ContainsRune(ends, c) })))
}
