//go:build interop

package integration

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Paimon's snapshot expiry and orphan removal do not know the files of durable state, and must leave them alone.
func TestInteropPaimonsMaintenanceLeavesDurableStateWhole(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for amount := 1; amount <= 5; amount++ {
		l.pay(amount, 1, amount)
	}
	table := tableFolder(l.warehouse, "t")
	copied := filepath.Join(l.dir, "copy")
	l.must(os.CopyFS(copied, os.DirFS(table)))
	// This file shows that the orphan removal has run, and takes files of this age.
	orphan := filepath.Join(copied, "manifest", "manifest-left-by-a-crash")
	l.must(os.WriteFile(orphan, []byte("x"), 0o666))
	twoDaysAgo := time.Now().Add(-48 * time.Hour)
	l.must(filepath.WalkDir(copied, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, twoDaysAgo, twoDaysAgo))
	}))
	before := l.contentsOf(filepath.Join(copied, "state"))

	l.ask([]string{"maintain\t" + copied}, "paimon")

	if _, err := os.Stat(orphan); err == nil {
		t.Error("Paimon has not removed the orphan")
	}
	if after := l.contentsOf(filepath.Join(copied, "state")); len(before) == 0 || !maps.Equal(after, before) {
		t.Errorf("of %d files of durable state, %d are left", len(before), len(after))
	}
	l.must(os.RemoveAll(table))
	l.must(os.Rename(copied, table))
	l.expect("SELECT COUNT(*) FROM `t$snapshots`", "1")
	l.pay(2, 1, 100)
	l.expect(allOrders, "1,113")
	l.sql(expireOldSnapshots + "CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')")
	if manifests, _ := filepath.Glob(filepath.Join(table, "state", "manifest-*")); len(manifests) != 1 {
		t.Errorf("merger's own orphan removal has left the manifests %v", manifests)
	}
	l.pay(1, 2, 7)
	sameRows(t, "the table", l.readWithPaimon(l.warehouse, "t"), words(`{"id":1,"paid":112} {"id":2,"paid":7}`))
}
