package topics

import "fmt"

// Catalog starts a script whose warehouse is the environment variable WAREHOUSE.
const Catalog = `CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;
`

// Source returns the statement that declares a source for the topic PREFIX-NAME on BROKERS, which are environment
// variables. Unless the source is endless, it ends where the topic ends when the job starts.
func Source(name, columns, format string, isEndless bool) string {
	bound := "latest-offset"
	if isEndless {
		bound = "unbounded"
	}
	return fmt.Sprintf(`CREATE TEMPORARY TABLE %s (%s) WITH (
  'connector' = 'kafka', 'topic' = '${PREFIX}-%[1]s', 'properties.bootstrap.servers' = '${BROKERS}',
  'properties.group.id' = '${PREFIX}', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = '%[3]s',
  'format' = '%[4]s'
);
`, name, columns, bound, format)
}
