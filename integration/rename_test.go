package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"merger/internal/storage"
)

// paysInto writes a job that sums the change stream pays.jsonl into a table. The table has a copy, dead letters and
// Iceberg metadata. The job file creates the table t, and then runs some statements.
func (l *lake) paysInto(table, statements string) string {
	return l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ("+
		aggregation+andAggregate("n", "sum")+", 'bucket' = '1', 'metadata.iceberg.storage' = 'hadoop-catalog');"+
		"INSERT INTO t VALUES (9, 9);"+statements+
		sourceInFormat("debezium-json", "pays", "id INT PRIMARY KEY NOT ENFORCED, k INT, n INT", deadLetter)+
		"INSERT INTO "+table+" SELECT k, n FROM pays")
}

// withPays fills the table t, and returns a job file that renames it to u.
func (l *lake) withPays() (renamingJob string) {
	l.appendLines("pays.jsonl", upsert(`"id":1,"k":1,"n":1`), upsert(`"id":2,"k":1,"n":2`), "broken")
	l.merger("run", l.paysInto("t", ""))
	l.sql("CALL sys.create_tag('default.t', 'early')")
	l.appendLines("pays.jsonl", upsert(`"id":1,"k":1,"n":4`), "broken")
	return l.paysInto("u", "ALTER TABLE t RENAME TO u;")
}

// expectRenamed checks the warehouse after the job of withPays has run to its end.
func (l *lake) expectRenamed(warehouse storage.Store, job string) {
	l.Helper()
	l.merger("run", job)
	l.expect("SHOW TABLES", "u u_dead_letters")
	l.expect("SELECT * FROM u ORDER BY id", "1,6 9,9")
	l.expect("SELECT n FROM u VERSION AS OF 'early' WHERE id = 1", "3")
	l.expect("SELECT `offset` FROM u_dead_letters ORDER BY 1", "3 5")
	l.merger("verify", job)
	hasIceberg := false
	l.must(warehouse.Walk(l.Context(), ".", func(file storage.Entry) {
		hasIceberg = hasIceberg || strings.HasPrefix(file.Name, "iceberg/default/u/")
		isLeftOver := strings.HasPrefix(file.Name, "default.db/t") || strings.HasPrefix(file.Name, "iceberg/default/t/")
		if isLeftOver || strings.HasSuffix(file.Name, "/renaming") {
			l.Errorf("the file %s is left over", file.Name)
		}
	}))
	if !hasIceberg {
		l.Error("the table has no Iceberg metadata under its new name")
	}
}

func TestRename(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.withPays()
	l.expectParts(l.merger("check", job), "A run will rename the table default.t to u", "on from snapshot")
	l.merger("run", job)
	warehouse, err := storage.Open(l.warehouse, nil)
	l.must(err)
	l.expectRenamed(warehouse, job)
}

// The job file is killed at a later write each time, and goes on where it was.
func testS3RenameSurvivesKills(s *s3Lake) {
	job := s.withPays()
	kills := 0
	for n := 1; s.killAtWrite(n, "run", job); n += 3 {
		kills++
		rows, err := s.command("sql", "SELECT * FROM t").Output()
		if err != nil {
			rows, err = s.command("sql", "SELECT * FROM u").Output()
		}
		if !strings.Contains(string(rows), "9") {
			s.Fatalf("after a kill at write %d, the table has %s: %v", n, rows, err)
		}
	}
	if kills < 5 {
		s.Errorf("only %d kills have come in time", kills)
	}
	s.expectRenamed(s.store, job)
}

func TestRenameGoesOnAfterTheTableHasMoved(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.withPays()
	// A crash has come after the first of the two folders was renamed.
	folder := tableFolder(l.warehouse, "t")
	l.must(os.WriteFile(filepath.Join(folder, "merger", "renaming"), []byte(`{"from":"t","to":"u"}`), 0o666))
	l.must(os.Rename(folder, tableFolder(l.warehouse, "u")))
	l.failsSQL(2, "ALTER TABLE u RENAME TO v", "is being renamed", "ALTER TABLE `t` RENAME TO `u`")
	warehouse, err := storage.Open(l.warehouse, nil)
	l.must(err)
	l.expectRenamed(warehouse, job)
}

func TestRenameSwapsTwoTables(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(keyTable + "INSERT INTO t VALUES (1, 1); CREATE TABLE next (id INT, v INT); INSERT INTO next VALUES (2, 2)")
	script := l.write("swap.sql",
		"ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t; INSERT INTO t VALUES (3, 3)")
	for range 2 {
		l.merger("run", script)
		l.expect(allRows, "2,2 3,3")
		l.expect("SELECT * FROM old", "1,1")
	}
	l.expect("ALTER TABLE old RENAME TO a; ALTER TABLE `default`.a RENAME TO `default`.b; SELECT * FROM b", "1,1")
	l.sql("ALTER TABLE IF EXISTS missing RENAME TO other")
	for statement, phrase := range map[string]string{
		"ALTER TABLE t RENAME TO b":                               "exists already",
		"ALTER TABLE t RENAME TO t":                               "exists already",
		"ALTER TABLE missing RENAME TO u":                         "there is no table missing",
		"ALTER TABLE t RENAME TO `../u`":                          "cannot be a folder's name",
		"ALTER TABLE t RENAME TO `u$files`":                       "system table",
		"CREATE DATABASE d; ALTER TABLE t RENAME TO d.t":          "another database",
		"CREATE VIEW w AS SELECT 1; ALTER TABLE t RENAME TO w":    "a source or a view",
		"CREATE VIEW w AS SELECT 1; ALTER TABLE w RENAME TO next": "not stored",
	} {
		l.failsSQL(2, statement, phrase)
	}
	l.expect("SHOW TABLES", "b t")
}

// testRenameStopsAWriter renames a table under a busy job. A job that writes the new name counts each record once.
func testRenameStopsAWriter(l *lake) {
	k := onOwnBroker(l.T)
	k.lake = l
	r := k.start("run", k.job("t", earliest))
	k.send(amounts(0, 1)...)
	k.awaitCommits(r, 1)
	renaming := k.launch("sql", "ALTER TABLE t RENAME TO u")
	sum := 1
	k.eventually("the job to stop", func() bool {
		k.send(amounts(0, 1)...)
		sum++
		return strings.Contains(r.log(), "merger:")
	})
	k.must(renaming.wait())
	k.failed(r.wait(), 1)
	k.expect("SHOW TABLES", "u")
	k.catchUp("u", earliest, strconv.Itoa(sum))
	k.catchUp("t", earliest, strconv.Itoa(sum))
}

func TestRenameStopsAWriter(t *testing.T) {
	t.Parallel()
	testRenameStopsAWriter(newLake(t))
}
