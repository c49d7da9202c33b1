package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

var printedAlter = regexp.MustCompile(`(?m)^ +ALTER TABLE .*;$`)

// In each case, a job's CREATE TABLE is edited after its first run. The job must refuse to run, and print ALTER TABLE
// statements. After those statements, the edited job must give the right rows.
func TestAnEditedDefinitionStopsTheJob(t *testing.T) {
	t.Parallel()
	const grouped = "'merge-engine' = 'partial-update', 'fields.a.sequence-group' = 'b'"
	job := func(columns, options string) string {
		return "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, " + columns + ") " +
			"WITH (" + options + ");" +
			jsonSource("s", "id INT, "+columns, "") + copyAll
	}
	for name, c := range map[string]struct{ columns, options, query, want string }{
		"swapped": {"b INT, a INT", grouped, "a, b", "3,4"},
		"widened": {"a INT, b BIGINT", grouped, "a, b", "3,4"},
		"added":   {"c INT, a INT, b INT", grouped, "a, b, c", "3,4,5"},
		"renamed": {"a INT, c INT", strings.Replace(grouped, "'b'", "'c'", 1), "a, c", "3,5"},
		"dropped": {"a INT", strings.Replace(grouped, "'b'", "'a'", 1), "*", "1,3"},
		"summed":  {"a INT, b INT", grouped + ", 'fields.b.aggregate-function' = 'sum'", "a, b", "3,6"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.appendLines("s.jsonl", `{"id":1,"a":1,"b":2}`)
			l.merger("run", l.write("job.sql", job("a INT, b INT", grouped)))
			l.appendLines("s.jsonl", `{"id":1,"a":3,"b":4,"c":5}`)
			edited := job(c.columns, c.options)
			_, err := peer.Output(l.command("run", l.write("job.sql", edited)))
			l.failed(err, 2, "exists and is different")
			alters := strings.Join(printedAlter.FindAllString(err.Error(), -1), "\n")
			// The printed statements also work as part of the job file.
			l.write("job.sql", strings.Replace(edited, copyAll, alters+copyAll, 1))
			l.merger("run", "job.sql")
			l.merger("run", "job.sql")
			l.merger("run", l.write("job.sql", edited))
			l.expect("SELECT "+c.query+" FROM t", c.want)
		})
	}
}

func TestWhatADefinitionMayDifferIn(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	create := func(options string) string { return strings.Replace(keyTable, ";", " WITH ("+options+");", 1) }
	l.sql(keyTable + "INSERT INTO t VALUES (1, 1)")
	l.merger("run", l.write("job.sql",
		create("'merge-engine' = 'deduplicate', 'bucket' = '3'")+"INSERT INTO t VALUES (2, 2)"))
	l.expect("CREATE TABLE IF NOT EXISTS t (other STRING);"+allRows, "1,1 2,2")
	l.failsSQL(2, "CREATE TABLE IF NOT EXISTS t (v INT, id INT PRIMARY KEY NOT ENFORCED); INSERT INTO t VALUES (3, 4)",
		"MODIFY `v` INT FIRST")
	summed := create("'merge-engine' = 'aggregation', 'fields.v.aggregate-function' = 'sum'")
	l.fails(2, []string{"check", l.write("job.sql", summed)}, "SET ('fields.v.aggregate-function' = 'sum'",
		"cannot be changed")
	l.fails(2, []string{"run", l.write("job.sql", appendTable)}, "its primary key is (id)", "no ALTER TABLE")
}

func TestOptionsWithoutEffectAreRefused(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE u (id INT PRIMARY KEY NOT ENFORCED, v INT, ts INT)")
	for _, m := range []mistake{
		{"'fields.ts.sequence-group' = 'v'", "'merge-engine' = 'partial-update'"},
		{"'fields.ts.sequence-group' = 'v', 'merge-engine' = 'aggregation'", "'merge-engine' = 'partial-update'"},
		{"'fields.v.aggregate-function' = 'sum'", "'merge-engine' = 'aggregation'"},
		{"'fields.default-aggregate-function' = 'sum', 'merge-engine' = 'first-row'", "'merge-engine' = 'aggregation'"},
		{"'aggregation.remove-record-on-delete' = 'true'", "'merge-engine' = 'aggregation'"},
		{"'partial-update.remove-record-on-delete' = 'true'", "'merge-engine' = 'partial-update'"},
		{"'changelog-producer' = 'lookup', 'changelog.time-retained' = '7 d'", "'snapshot.time-retained'"},
		{"'changelog-producer' = 'input', 'changelog.num-retained.min' = '99'", "'snapshot.num-retained.min'"},
	} {
		l.failsSQL(2, "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v INT, ts INT) WITH ("+m.input+")", m.phrase)
		l.failsSQL(2, "ALTER TABLE u SET ("+m.input+")", m.phrase)
	}
}

// editSchema replaces text in a table's first schema file, to imitate a definition that another program has stored.
func (l *lake) editSchema(table, old, replacement string) {
	file := filepath.Join(tableFolder(l.warehouse, table), "schema", "schema-0")
	l.replaceInFile(file, old, replacement)
}

func TestATableWithOptionsThatOnlyEarlierReleasesStoredStillWorks(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.env = append(l.env, "TEAM=blue")
	const create = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v INT) WITH ('team' = '${TEAM}', 'api-key' = 'k');"
	l.sql(create)
	l.editSchema("t", `"options": {`,
		`"options": {"team": "blue", "api-key": "k", "fields.v.aggregate-function": "sum",`)
	l.appendLines("s.jsonl", `{"id":1,"v":10}`)
	source := jsonSource("s", "id INT, v INT", "")
	l.fails(2, []string{"run", l.write("job.sql", source+copyAll)}, "RESET ('fields.v.aggregate-function')")
	l.write("job.sql", strings.Replace(create, "TABLE", "TABLE IF NOT EXISTS", 1)+source+
		"ALTER TABLE t ADD w INT; INSERT INTO t (id, v) SELECT * FROM s")
	l.merger("run", "job.sql")
	l.merger("run", "job.sql")
	l.expect(allRows, "1,10")
}

func TestUnusedOptionsStoreNoSecret(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.env = append(l.env, "SECRET="+password, "BUCKETS=3")
	options := "'bucket' = '${BUCKETS}', 'owner' = 'ann@example.com', 'note' = 'x${SECRET}', " +
		"'snapshot.note' = '${SECRET}'"
	for _, key := range words("s3.encryption.key fs.azure.sas.a.b api-key private-key passwd jdbc.pwd") {
		options += ", '" + key + "' = '" + password + "'"
	}
	for key, address := range map[string]string{
		"url.a": "jdbc:mysql://u:PW@db/x", "url.b": "jdbc:postgresql://db/x?user=u&password=PW",
		"url.c": "jdbc:oracle:thin:u/PW@db", "url.d": "u:PW@tcp(db)/x", "url.e": "https://db/x?sv=1&sig=PW",
	} {
		options += ", '" + key + "' = '" + strings.Replace(address, "PW", password, 1) + "'"
	}
	l.appendLines("s.jsonl", `{"id":1,"v":10}`)
	job := l.write("job.sql",
		`CREATE CATALOG c WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}', 'table-default.x' = '${SECRET}');
		USE CATALOG c; CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v INT) WITH (`+options+`);
		ALTER TABLE t SET ('later' = '${SECRET}', 'kept' = 'yes');`+
			jsonSource("s", "id INT, v INT", deadLetter)+copyAll)
	l.merger("run", job)
	l.merger("run", job)
	l.expect("SELECT `key`, `value` FROM `t$options` WHERE `key` IN ('bucket', 'kept', 'owner') ORDER BY 1",
		"bucket,3 kept,yes owner,ann@example.com")
	l.expect("SELECT COUNT(*) FROM `t$schemas`", "2")
	l.must(filepath.WalkDir(l.warehouse, func(path string, entry fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), password) {
			t.Errorf("%s holds the secret:\n%s", path, text)
		}
		return err
	}))
}
