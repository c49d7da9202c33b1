package command_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"merger/config"
	"merger/internal/base/option"
	"merger/internal/command"
	"merger/internal/command/sqltest"
	"merger/internal/sql"
	"merger/internal/storage"
)

// receiptCounter counts how often a statement's receipt is opened for reading.
type receiptCounter struct {
	storage.Store
	reads atomic.Int64
}

func (s *receiptCounter) Open(ctx context.Context, name string) (storage.File, error) {
	if strings.Contains(name, "/statement-") {
		s.reads.Add(1)
	}
	return s.Store.Open(ctx, name)
}

func TestAJobFileReadsEachReceiptOnce(t *testing.T) {
	const inserts = 12
	script := "CREATE TABLE t (n INT);"
	for n := range inserts {
		script += fmt.Sprintf("INSERT INTO t VALUES (%d);", n)
	}
	statements, err := sql.Parse("job.sql", script, nil)
	if err != nil {
		t.Fatal(err)
	}
	warehouse := t.TempDir()
	store, err := storage.Open(warehouse, option.NewReader(nil))
	if err != nil {
		t.Fatal(err)
	}
	counter := &receiptCounter{Store: store}
	session := config.NewSessionIn(counter)
	session.Restartable = true
	planned, err := command.Plan(t.Context(), session, statements)
	if err != nil {
		t.Fatal(err)
	}

	runner := &command.Runner{Options: sqltest.Options(), Out: io.Discard, Restartable: true}
	if err := runner.Run(t.Context(), planned); err != nil {
		t.Fatal(err)
	}

	// No later statement needs the last one's receipt.
	if reads := counter.reads.Load(); reads != inserts-1 {
		t.Errorf("%d INSERTs have read %d receipts", inserts, reads)
	}
	if rows := sqltest.Run(warehouse, "SELECT COUNT(*) FROM t"); rows != fmt.Sprint(inserts) {
		t.Errorf("the table has %s rows", rows)
	}
}
