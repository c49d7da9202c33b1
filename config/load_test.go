package config

import (
	"context"
	"path"
	"testing"

	"merger/internal/sql"
	"merger/internal/storage"
)

// restlessStore is altered by someone else each time that a table's definitions have been listed.
type restlessStore struct {
	storage.Store
	alter func()
}

func (s restlessStore) List(ctx context.Context, folder string) ([]string, error) {
	if path.Base(folder) == "schema" {
		defer s.alter()
	}
	return s.Store.List(ctx, folder)
}

func TestLoadFitsItsTableBesideAnAlter(t *testing.T) {
	quiet, err := NewSession(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	plan := func(s *Session, text string) Step {
		statements, err := sql.Parse("sql", text, nil)
		if err != nil {
			t.Fatal(err)
		}
		planned, err := s.Plan(t.Context(), statements)
		if err != nil {
			t.Fatal(err)
		}
		return planned.Before[0]
	}
	change := func(text string) {
		if err := plan(quiet, text).(*Change).Apply(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	change("CREATE TABLE t (id INT)")
	column := "c"
	restless := NewSessionIn(restlessStore{quiet.flagged.store, func() {
		column += "c"
		change("ALTER TABLE t ADD " + column + " INT FIRST")
	}})

	load := plan(restless, "INSERT OVERWRITE t (id) VALUES (1)").(*DataChange)
	values := load.Root.Inputs()[0].Fields()
	if fields := load.Table.Schema.Fields; len(values) != len(fields) || column == "c" {
		t.Errorf("it has %d values for the columns %v", len(values), fields.Names())
	}
}
