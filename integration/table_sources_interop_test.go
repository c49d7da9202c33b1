//go:build interop

package integration

import (
	"fmt"
	"strings"
	"testing"
)

// Flink writes tables whose rows are left for the reader to merge, and merger follows them and looks them up. After
// each round, merger's tables must have the rows that Paimon reads from the originals. Paimon also expires snapshots,
// and must keep those that merger's consumer needs.
func TestSlowTablesThatPaimonWritesAreFollowed(t *testing.T) {
	t.Parallel()
	const keyed = "(id INT, n INT, v STRING, PRIMARY KEY (id) NOT ENFORCED)"
	const unkeyed = "(id INT, n INT, v STRING)"
	const retention = "'snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '1'"
	tables := []struct{ name, columns, options string }{
		{"latest", keyed, "'bucket' = '2', " + compactsOften},
		{"summed", keyed, "'bucket' = '-1', 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'"},
		{"ordered", keyed, "'bucket' = '1', 'sequence.field' = 'n', 'deletion-vectors.enabled' = 'true'"},
		{"appended", unkeyed, "'compaction.min.file-num' = '2'"},
	}
	l := newLake(t)
	var create, job string
	for _, table := range tables {
		create += fmt.Sprintf("CREATE TABLE %s %s WITH (%s, %s);\n",
			table.name, table.columns, table.options, retention)
		job += fmt.Sprintf(`CREATE TABLE IF NOT EXISTS copy_%[1]s %s;
			INSERT INTO copy_%[1]s SELECT * FROM %[1]s /*+ OPTIONS('scan.mode' = 'latest-full') */;`,
			table.name, table.columns)
	}
	insert := func(rows string) string {
		script := "EXECUTE STATEMENT SET BEGIN\n"
		for _, table := range tables {
			script += fmt.Sprintf("INSERT INTO %s /*+ OPTIONS('write-buffer-size' = '4 mb') */ VALUES %s;\n",
				table.name, rows)
		}
		return script + "END;\n"
	}
	jobPath := l.write("job.sql", job)
	for round, script := range []string{
		create + insert("(1, 5, 'a'), (2, 5, 'b'), (3, 5, 'c')") + insert("(1, 1, 'd')"),
		insert("(2, 9, 'e'), (3, 2, 'f'), (4, 1, 'g')") + "DELETE FROM latest WHERE id = 1;" +
			"INSERT OVERWRITE summed VALUES (2, 7, 'h'), (5, 1, 'i');" + insert("(2, 10, 'j')"),
	} {
		l.flink(l.warehouse, l.write(fmt.Sprint("flink", round, ".sql"), batchSQL+script), manySinks...)
		process := l.launch("run", jobPath, "--until-caught-up")
		l.must(process.wait())
		if strings.Contains(process.log(), "reading the whole table again") {
			t.Errorf("Paimon has expired snapshots that were yet to be read:\n%s", process.log())
		}
		for _, table := range tables {
			want := l.readWithPaimon(l.warehouse, table.name)
			sameRows(t, table.name+" as followed", l.sql("SELECT * FROM copy_"+table.name), want)
			sameRows(t, table.name+" as selected", l.sql("SELECT * FROM "+table.name), want)
		}
	}
	l.expect("SELECT l.id, s.n FROM latest l JOIN summed FOR SYSTEM_TIME AS OF PROCTIME() s ON l.id = s.id", "2,17")
}
