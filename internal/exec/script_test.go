package exec_test

import (
	"testing"

	"merger/config"
	"merger/internal/sql"
)

// planScript plans a script in an empty warehouse, and carries none of it out.
func planScript(t *testing.T, script string) *config.Plan {
	t.Helper()
	statements, err := sql.Parse("test.sql", script, nil)
	if err != nil {
		t.Fatal(err)
	}
	session, err := config.NewSession(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	planned, err := session.Plan(t.Context(), statements)
	if err != nil {
		t.Fatal(err)
	}
	return planned
}
