package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// oddlyNamed creates and fills a table whose partition columns have names that Avro does not allow. The column
// event_x2Dday has the name that `event-day` gets when it is escaped for Avro.
const oddlyNamed = "CREATE TABLE odd (id INT, `event-day` STRING, `日期` INT, `1st` INT, event_x2Dday INT, " +
	"PRIMARY KEY (id, `event-day`, `日期`, `1st`) NOT ENFORCED) PARTITIONED BY (`event-day`, `日期`, `1st`) WITH (" +
	asIceberg + ");" +
	"INSERT INTO odd VALUES (1, 'mon', 1, 1, 1), (2, 'mon', 1, 1, 2), (3, 'tue', 2, 1, 3); " +
	"INSERT INTO odd VALUES (1, 'mon', 1, 1, 4);"

func TestIcebergTakesAnyPartitionColumnName(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(oddlyNamed + "CALL sys.expire_snapshots('default.odd', 1)")
	l.expect("SELECT snapshot_id FROM `odd$snapshots`", "2")
	if snapshots := l.icebergSnapshots("default.db/odd"); snapshots != "[2]" {
		t.Errorf("Iceberg has the snapshots %s", snapshots)
	}
}

const icebergTable = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED) WITH ('bucket' = '1', " + asIceberg + ");"

// icebergFiles returns the Iceberg manifests and manifest lists of the table t that match a pattern.
func (l *lake) icebergFiles(pattern string) []string {
	files, err := filepath.Glob(filepath.Join(tableFolder(l.warehouse, "t"), "metadata", "files", pattern))
	l.must(err)
	return files
}

// An Avro file that is cut off at the end of a block looks complete. The next commit must notice the damage, and write
// its Iceberg metadata afresh.
func TestATruncatedIcebergFileIsNotReused(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*_list.avro", "*_manifest.avro"} {
		l := newLake(t)
		l.sql(icebergTable + "INSERT INTO t VALUES (1)")
		file := l.icebergFiles(pattern)[0]
		data, err := os.ReadFile(file)
		l.must(err)
		l.must(os.WriteFile(file, data[:bytes.Index(data, data[len(data)-16:])+16], 0o666))
		l.sql("INSERT INTO t VALUES (2); CALL sys.expire_snapshots('default.t', 1)")
		// Expiry can remove the first snapshot's manifest only if the second snapshot does not reuse it.
		if old := l.icebergFiles("1_*"); len(old) > 0 || l.icebergSnapshots("default.db/t") != "[2]" {
			t.Errorf("with %s cut, Iceberg has the snapshots %s, and still has %v", pattern,
				l.icebergSnapshots("default.db/t"), old)
		}
	}
}

// While Iceberg metadata cannot be written, commits go on. But the last snapshot that Iceberg readers see must not
// expire.
func TestExpiryKeepsTheSnapshotsThatStaleIcebergMetadataNeeds(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(icebergTable + "INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)")
	folder := filepath.Dir(l.icebergFiles("*")[0])
	l.must(os.Rename(folder, folder+".aside"))
	l.must(os.WriteFile(folder, nil, 0o666))
	l.sql("INSERT INTO t VALUES (3)")
	const expire = "CALL sys.expire_snapshots('default.t', 1)"
	l.failsSQL(1, expire, "snapshot 2 and all later ones are kept")
	l.expect("SELECT snapshot_id FROM `t$snapshots`", "2 3")
	l.must(os.Remove(folder))
	l.must(os.Rename(folder+".aside", folder))
	l.expect(expire+"; SELECT snapshot_id FROM `t$snapshots`", "3")
}

// icebergSnapshots returns the ids of the snapshots that an Iceberg reader finds in a folder of the warehouse, in the
// form "[3 4]".
func (l *lake) icebergSnapshots(folder string) string {
	l.Helper()
	hint, err := os.ReadFile(filepath.Join(l.warehouse, folder, "metadata/version-hint.text"))
	l.must(err)
	data, err := os.ReadFile(filepath.Join(l.warehouse, folder, "metadata", "v"+string(hint)+".metadata.json"))
	l.must(err)
	var version struct {
		Snapshots []struct {
			ID int `json:"snapshot-id"`
		}
	}
	l.must(json.Unmarshal(data, &version))
	return strings.NewReplacer("{", "", "}", "").Replace(fmt.Sprint(version.Snapshots))
}

func TestIcebergMetadataFollowsTheTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	expect := func(statements, folder, want string) {
		t.Helper()
		l.sql(statements)
		if l.icebergSnapshots(folder) != want {
			t.Errorf("after %s, Iceberg has the snapshots %s, want %s", statements, l.icebergSnapshots(folder), want)
		}
	}
	const own, catalog, files = "default.db/t", "iceberg/default/t", "SELECT file_path FROM `t$files`"
	job := l.csvJob(tableWithHiddenState(byID, ", 'bucket' = '1'"), "")
	l.feed(job, "1,1,a,+I", "2,1,a,+I")
	before := l.csv(files)
	expect("ALTER TABLE t SET ('metadata.iceberg.storage' = 'table-location')", own, "[3]")
	if l.csv(files) != before {
		t.Error("files were rewritten although their types do not need it")
	}
	expect("DELETE FROM t WHERE id = 1", own, "[3 4]")

	// Imitate a crash before the newest metadata file was written, and then a crash before its version hint was
	// written.
	metadata := filepath.Join(l.warehouse, own, "metadata")
	l.must(os.Remove(filepath.Join(metadata, "v2.metadata.json")))
	l.write("warehouse/"+own+"/metadata/version-hint.text", "1")
	expect("CALL sys.expire_snapshots('default.t', 3)", own, "[3 4]")
	l.write("warehouse/"+own+"/metadata/version-hint.text", "1")
	l.merger("run", job)
	expect("ALTER TABLE t MODIFY ts DECIMAL(20, 0)", own, "[3 4 5 6]")
	if l.csv(files) == before {
		t.Error("no file was rewritten for a type that Iceberg cannot reach")
	}
	expect("CALL sys.expire_snapshots('default.t', 1)", own, "[6]")
	if left := l.filesOf("metadata/files/*"); len(left) != 4 {
		t.Errorf("want a list, two manifests and a Puffin file, got %v", left)
	}

	expect("ALTER TABLE t SET ('metadata.iceberg.storage' = 'hadoop-catalog')", catalog, "[7]")
	l.failsSQL(2, "ALTER TABLE t ADD seen TIMESTAMP(9)", "seen", "precision of 6")
	l.failsSQL(2, "ALTER TABLE t SET ('metadata.iceberg.storage' = 'hive-catalog')",
		"'metadata.iceberg.storage' cannot be")
	l.failsSQL(2, "ALTER TABLE t SET ('metadata.iceberg.format-version' = '2')", "must be 3")
	l.failsSQL(2, "CREATE TABLE log (n INT) WITH ('metadata.iceberg.storage' = 'table-location')",
		"without a primary key")
	for _, statements := range []string{
		"ALTER TABLE t RESET ('metadata.iceberg.storage')",
		"ALTER TABLE t SET ('metadata.iceberg.storage' = 'hadoop-catalog'); DROP TABLE t",
	} {
		l.sql(statements)
		for _, folder := range []string{metadata, filepath.Join(l.warehouse, catalog)} {
			if _, err := os.Stat(folder); err == nil {
				t.Errorf("%s has left %s", statements, folder)
			}
		}
	}
}
