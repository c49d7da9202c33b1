package integration

import (
	"cmp"
	"fmt"
	"strings"

	"merger/internal/command/sqltest"
)

// Options.
const (
	// deadLetter makes a source store its bad records as dead letters, where they would otherwise stop the job.
	deadLetter = "'merger.on-error' = 'dead-letter'"
	// asIceberg makes a table Iceberg-compatible.
	asIceberg = "'metadata.iceberg.storage' = 'table-location'"
	// aggregation chooses the merge engine that applies an aggregate function to each column.
	aggregation = "'merge-engine' = 'aggregation'"
)

// sequenceGroup returns the options of a partial-update table in which one column orders the updates of the members.
func sequenceGroup(sequenceColumn, members string) string {
	return fmt.Sprintf("'merge-engine' = 'partial-update', 'fields.%s.sequence-group' = '%s'", sequenceColumn, members)
}

// andAggregate returns a comma, followed by the option that gives a column an aggregate function.
func andAggregate(column, function string) string {
	return fmt.Sprintf(", 'fields.%s.aggregate-function' = '%s'", column, function)
}

// withDataEvolution ends the CREATE TABLE statement of a data-evolution table that has deletion vectors.
const withDataEvolution = " WITH (" + sqltest.Evolving + ", 'deletion-vectors.enabled' = 'true');"

// withDataEvolutionAnd is withDataEvolution with more options.
func withDataEvolutionAnd(options string) string {
	return strings.Replace(withDataEvolution, ");", ", "+options+");", 1)
}

// Definitions of a table t with the columns id and v, one for each kind of table.
const (
	keyTable         = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v INT);\n"
	partitionedTable = "CREATE TABLE IF NOT EXISTS t (id INT, v INT, PRIMARY KEY (id, v) NOT ENFORCED) " +
		"PARTITIONED BY (v);\n"
	dataEvolutionTable = "CREATE TABLE IF NOT EXISTS t (id INT, v INT)" + withDataEvolution + "\n"
	appendTable        = "CREATE TABLE IF NOT EXISTS t (id INT, v INT);\n"
)

// Statements about the table t.
const (
	copyAll              = "INSERT INTO t SELECT * FROM s;\n"
	compactT             = "CALL sys.compact('default.t');"
	expireOldSnapshots   = "CALL sys.expire_snapshots('default.t', 1);"
	materializeDeletions = "CALL sys.materialize_deletion_vectors('default.t');"
	allRows              = "SELECT id, v FROM t ORDER BY id"
	// deadLettersQuery gives the offset or line of each dead letter, and the stage at which the record failed.
	deadLettersQuery = "SELECT `offset`, stage FROM t_dead_letters ORDER BY 1"
)

// sumTable returns the definition of a table that sums the column n for each id.
func sumTable(name string) string {
	return "CREATE TABLE " + name + " (id INT, n INT, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '2', " +
		"'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');\n"
}

// fileSource returns the WITH clause of a source that reads a file or a folder.
func fileSource(path, format string) string {
	return fmt.Sprintf("WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = '%s')", path, format)
}

// jsonSource returns the definition of a source that reads JSON from the file NAME.jsonl. The options may be empty.
func jsonSource(name, columns, options string) string {
	return sourceInFormat("json", name, columns, options)
}

// sourceInFormat is jsonSource for any format.
func sourceInFormat(format, name, columns, options string) string {
	if options != "" {
		options = ", " + options
	}
	return fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'path' = '%[1]s.jsonl', "+
		"'format' = '%[3]s'%[4]s);\n", name, columns, format, options)
}

// fileJob writes job.sql, with a job that reads events.jsonl and sums an expression for each id into the table t. The
// source has the columns id and n. The type of n is typeOfN, or INT if that is empty.
func (l *lake) fileJob(typeOfN, sourceOptions, expression string) string {
	source := jsonSource("events", "id INT, n "+cmp.Or(typeOfN, "INT"), sourceOptions)
	return l.write("job.sql", sumTable("t")+source+"INSERT INTO t SELECT id, "+expression+" FROM events")
}

// addOnes appends records to the input of fileJob, which add 1 to each key from 0 to keys-1.
func (l *lake) addOnes(keys int) {
	records := make([]string, keys)
	for i := range records {
		records[i] = fmt.Sprintf(`{"id":%d,"n":1}`, i)
	}
	l.appendLines("events.jsonl", records...)
}

// sumJob writes job.sql, with a job that reads CSV from a path and sums the column n for each id into the table t.
func (l *lake) sumJob(path string) string {
	source := "CREATE TEMPORARY TABLE s (id INT, n INT) " + fileSource(path, "csv") + ";\n"
	return l.write("job.sql", sumTable("t")+source+"INSERT INTO t SELECT * FROM s")
}

// replays runs merger replay, and checks its report. The report has a row for each table, such as "default.t,4,0,1":
// the table's name, and how many dead letters were applied, have failed again, and were skipped.
func (l *lake) replays(job, want string) {
	l.Helper()
	got := strings.Join(lines(l.merger("replay", job, "--output", "csv"))[1:], " ")
	if got != want {
		l.Errorf("the replay reports %s, want %s", got, want)
	}
}

// mistake is input that merger must refuse, with a phrase that the error must contain.
type mistake struct {
	input  string
	phrase string
}
