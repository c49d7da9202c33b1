package expr

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"merger/internal/sql"
)

// A fingerprint identifies an expression as the script wrote it, ignoring white space, aliases and implicit casts. A
// table stores digests of the fingerprints of the expressions that pick a row's bucket, to notice when a job changes
// those expressions. So the bytes that this file produces must never change.

// WithFingerprint returns a copy of e with the given fingerprint.
func (e *Expr) WithFingerprint(fingerprint string) *Expr {
	result := *e
	result.Fingerprint = fingerprint
	return &result
}

// fingerprint computes the fingerprint of an expression that has been bound without error.
//
// The fingerprint of a name is the fingerprint of the column that it refers to, or the column's name if the column has
// no fingerprint. Any other expression has a digest as its fingerprint, because its text could grow exponentially
// through nested views.
func (s *Scope) fingerprint(node sql.Expr) string {
	if name, isName := node.(*sql.Name); isName {
		table, parts := s.split(name)
		column := parts[0]
		if found := s.find(name.Pos, table, column); found != nil && found.Fingerprint != "" {
			column = found.Fingerprint
		}
		return strings.Join(append([]string{column}, parts[1:]...), ".")
	}
	digest := sha256.New()
	s.writeSyntax(digest, node)
	return fmt.Sprintf("%.16x", digest.Sum(nil))
}

// writeSyntax writes a syntax tree in prefix order, without its positions in the script.
func (s *Scope) writeSyntax(w io.Writer, node sql.Expr) {
	switch node := node.(type) {
	case *sql.Name:
		_, _ = fmt.Fprintf(w, "name %q,", s.fingerprint(node))
	case *sql.Literal:
		_, _ = fmt.Fprintf(w, "literal %d %q,", node.Kind, node.Text)
	case *sql.Interval:
		_, _ = fmt.Fprintf(w, "interval %q %s %s,", node.Amount, node.Unit, node.To)
	case *sql.Member:
		_, _ = fmt.Fprintf(w, "member %q of ", node.Name)
		s.writeSyntax(w, node.Of)
	case *sql.Call:
		_, _ = fmt.Fprintf(w, "call %q of %d as %v,", node.Name, len(node.Args), node.Type)
		for _, arg := range node.Args {
			s.writeSyntax(w, arg)
		}
	}
}
