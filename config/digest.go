package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// A table stores digests of the queries that have filled it, from which merger run --rebuild tells whether they have
// changed. A feed is a SELECT that only filters and projects the rows of one source, and a stateful query is any other.

// Digest identifies the SELECTs that read one source into one table.
type Digest struct {
	// Plan covers the SELECTs as they are bound.
	Plan string
	// Script covers the job's statements as they are written.
	Script string
	// Untyped is like Script, but leaves out the declared types of columns.
	Untyped string
}

// Digests identifies the job's queries into a table, by the name of each source that they read.
func (j *Job) Digests(table *catalog.Table) map[string]Digest {
	script := j.inserts[0].session.script
	digests := map[string]Digest{}
	for _, s := range j.Sources {
		selects := s.describeSelects(table)
		if len(selects) == 0 {
			continue
		}
		if s.DeclaredKey != nil {
			selects = append(selects, fmt.Sprintf("key %q", s.DeclaredKey.Fields.Names()))
		}
		digests[s.Name] = Digest{
			Plan:    shortDigest(sha256.Sum256([]byte(strings.Join(selects, "\n")))),
			Script:  script.typed,
			Untyped: script.untyped,
		}
	}
	return digests
}

// describeSelects returns a text for each SELECT from the source into a table. The texts do not depend on the columns
// that the SELECTs neither read nor fill, on the names and the order of the table's columns, or on the order of the
// SELECTs.
func (s *Source) describeSelects(table *catalog.Table) (selects []string) {
	fields := table.Schema.Fields
	add := func(root plan.Node, columns []int) {
		text := fmt.Sprintf("%x", plan.Hash(root))
		for _, column := range columns {
			text += fmt.Sprint(" ", fields[column].ID)
		}
		selects = append(selects, text)
	}
	for _, feed := range s.FeedsInto(table) {
		outputs := slices.SortedFunc(slices.Values(feed.Outputs), func(a, b plan.Output) int {
			return cmp.Compare(fields[a.Column].ID, fields[b.Column].ID)
		})
		branch := plan.Branch{Input: &plan.Scan{Relation: decodedRows{s}}, Filter: feed.Filter}
		var columns []int
		var filled schema.Fields
		for _, output := range outputs {
			branch.Columns = append(branch.Columns, output.Expr)
			columns = append(columns, output.Column)
			filled = append(filled, fields[output.Column])
		}
		add(branch.Tree(filled), columns)
	}
	for _, query := range s.job.QueriesInto(table) {
		if slices.Contains(query.Sources, s) {
			add(query.Root, query.Columns)
		}
	}
	slices.Sort(selects)
	return selects
}

// decodedRows is the plan.Relation that a feed reads.
type decodedRows struct{ source *Source }

func (r decodedRows) Fields() schema.Fields { return r.source.Fields }
func (r decodedRows) String() string        { return r.source.Name }
func (r decodedRows) Identity() string      { return r.source.Name }

// scriptDigests holds Digest.Script and Digest.Untyped.
type scriptDigests struct{ typed, untyped string }

// digestScript covers the statements that decide what a job's queries compute. It leaves out the options of sources
// and tables, which may hold secrets.
func digestScript(statements []sql.Statement) scriptDigests {
	digest := sha256.New()
	var types []schema.Type
	for _, statement := range statements {
		switch s := statement.(type) {
		case *sql.Insert:
			writeSyntax(digest, reflect.ValueOf(s))
		case *sql.Set:
			if strings.HasPrefix(s.Key, "table.") {
				writeSyntax(digest, reflect.ValueOf(s))
			}
		case *sql.Create:
			untyped := sql.Create{Name: s.Name, PrimaryKey: s.PrimaryKey, Like: s.Like, Query: s.Query}
			for _, column := range s.Columns {
				types = append(types, column.Type)
				column.Type = schema.Type{}
				untyped.Columns = append(untyped.Columns, column)
			}
			writeSyntax(digest, reflect.ValueOf(untyped))
		}
	}
	untyped := shortDigest([sha256.Size]byte(digest.Sum(nil)))
	writeSyntax(digest, reflect.ValueOf(types))
	return scriptDigests{typed: shortDigest([sha256.Size]byte(digest.Sum(nil))), untyped: untyped}
}

func shortDigest(digest [sha256.Size]byte) string { return fmt.Sprintf("%.8x", digest) }

// writeSyntax writes a syntax tree without its places in the script. It leaves out each field that has its zero value,
// so that a new field of a node does not change the text.
func writeSyntax(w io.Writer, node reflect.Value) {
	switch node.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !node.IsNil() {
			writeSyntax(w, node.Elem())
		}
	case reflect.Slice:
		_, _ = fmt.Fprint(w, node.Len(), ":")
		for i := range node.Len() {
			writeSyntax(w, node.Index(i))
		}
	case reflect.Struct:
		_, _ = fmt.Fprint(w, node.Type().Name(), "{")
		for i := range node.NumField() {
			if field := node.Field(i); !field.IsZero() && field.Type() != reflect.TypeFor[sql.Pos]() {
				_, _ = fmt.Fprint(w, node.Type().Field(i).Name, "=")
				writeSyntax(w, field)
			}
		}
		_, _ = fmt.Fprint(w, "}")
	default:
		_, _ = fmt.Fprintf(w, "%#v,", node)
	}
}
