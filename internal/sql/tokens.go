package sql

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/suggest"
)

// This file has the methods by which the parser looks at tokens and consumes them. A key is what a token is compared
// with: a keyword in upper case, or a symbol.

// peekAt returns the token that comes n tokens after the next token, without consuming any.
func (p *parser) peekAt(n int) token {
	for len(p.ahead) <= n {
		p.ahead = append(p.ahead, p.next())
	}
	return p.ahead[n]
}

func (p *parser) peek() token { return p.peekAt(0) }

// advance consumes the next token and returns it.
func (p *parser) advance() token {
	t := p.peek()
	p.ahead = p.ahead[1:]
	switch {
	case p.normalized == nil:
	case t.key != "":
		p.normalized.WriteString(t.key + " ")
	default:
		fmt.Fprintf(p.normalized, "%d%q ", t.kind, t.text)
	}
	return t
}

// is reports whether the given sequence of keys comes next.
func (p *parser) is(keys ...string) bool {
	for i, key := range keys {
		if p.peekAt(i).key != key {
			return false
		}
	}
	return true
}

// accept consumes the given sequence of keys if it comes next, and reports whether it did.
func (p *parser) accept(keys ...string) bool {
	if !p.is(keys...) {
		return false
	}
	for range keys {
		p.advance()
	}
	return true
}

// acceptOne consumes the next token if it is any of the keys, and returns that key. Otherwise it returns "".
func (p *parser) acceptOne(keys ...string) string {
	if slices.Contains(keys, p.peek().key) {
		return p.advance().key
	}
	return ""
}

// expect consumes the given sequence of keys, or fails.
func (p *parser) expect(keys ...string) {
	for _, key := range keys {
		p.expectOne(key)
	}
}

// expectOne is like acceptOne, but fails if none of the keys comes next.
func (p *parser) expectOne(keys ...string) string {
	key := p.acceptOne(keys...)
	if key != "" {
		return key // Do not peek at the next token: what follows SET or its = may be raw text, and not tokens.
	}
	if t := p.peek(); t.kind == wordToken && len(t.key) > 2 && suggest.Closest(t.key, keys) != "" {
		t.Fail(suggest.Hint(t.key, keys), "unexpected word %s", t.text)
	}
	p.failExpected(strings.Join(keys, " or "))
	return ""
}

// failExpected fails at the next token, with the message "expected what, found …".
func (p *parser) failExpected(what string) {
	t := p.peek()
	found := t.text
	hint := "check for a missing comma, bracket or semicolon just before"
	isReserved := slices.Contains(reserved, t.key)
	switch {
	case t.kind == endToken:
		found = "the end"
	case t.kind == textToken:
		found = "a string" // Do not print the string, which may be a password.
	case isReserved && strings.Contains(what, "name"):
		hint = t.key + " is a keyword; to use it as a name, write `" + t.text + "`; or check for a stray comma"
	case t.kind == wordToken && len(t.key) > 3 && !isReserved && suggest.Closest(t.key, reserved) != "":
		hint = suggest.Hint(t.key, reserved)
	}
	t.Fail(hint, "expected %s, found %s", what, found)
}
