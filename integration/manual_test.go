package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

// TestEverySnippetIsRun runs the code blocks of every page of the manual, compares the output that the page shows with
// the real output, and checks the page's links. A page that is not in manualTests is simply run from top to bottom.
func TestEverySnippetIsRun(t *testing.T) {
	t.Parallel()
	for _, path := range manualPaths(t) {
		t.Run(strings.TrimSuffix(path, ".md"), func(t *testing.T) {
			t.Parallel()
			m := openManualPage(t, path)
			m.checkLinks()
			if pagesOfOtherTests[path] {
				return
			}
			test, isListed := manualTests[path]
			if !isListed {
				test = (*manualPage).runInOrder
			}
			test(m)
			for _, s := range m.unused {
				t.Errorf("no test runs this snippet of %s:\n%s", path, s.text)
			}
		})
	}
}

// manualPaths returns the path of every page, from the root of the repository.
func manualPaths(t *testing.T) (paths []string) {
	for _, pattern := range words("*.md docs/*.md docs/*/*.md examples/*/*.md") {
		matches, err := filepath.Glob("../" + pattern)
		if err != nil || matches == nil {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, match := range matches {
			paths = append(paths, strings.TrimPrefix(match, "../"))
		}
	}
	return paths
}

// pagesOfOtherTests lists the pages whose snippets need other engines. The tests in the comments run them.
var pagesOfOtherTests = map[string]bool{
	"docs/how-to/query-from-other-engines.md": true, // TestSlowTheManualsReaders
	"docs/how-to/move-from-flink.md":          true, // TestSlowMigration
	"examples/postgres/README.md":             true, // TestInteropShop, on other ports
}

// manualTests has a test for each page that needs input files, a server or extra checks.
var manualTests = map[string]func(*manualPage){
	"README.md":                               testReadme,
	"docs/tutorial.md":                        testTutorial,
	"docs/concepts/data-evolution.md":         testDataEvolutionPage,
	"docs/how-to/change-a-job.md":             runInOrderWithKafka,
	"docs/how-to/change-a-schema.md":          testSchemaPage,
	"docs/how-to/follow-changes.md":           testFollowPage,
	"docs/how-to/handle-bad-records.md":       testBadRecordsPage,
	"docs/how-to/mirror-a-database.md":        runInOrderWithKafka,
	"docs/how-to/patch-columns.md":            testPatchPage,
	"docs/how-to/recover.md":                  testRecoveryPage,
	"docs/how-to/scale-out.md":                testScaleOutPage,
	"docs/how-to/start-from-topics.md":        testInitPage,
	"docs/how-to/take-a-new-snapshot.md":      testSnapshotPage,
	"docs/how-to/update-from-go.md":           testGoPage,
	"docs/how-to/use-s3.md":                   testS3Page,
	"docs/reference/blobs-vectors-indexes.md": testBlobsPage,
	"docs/reference/change-formats.md":        testChangeFormatsPage,
	"docs/reference/commands.md":              testCommandsPage,
	"docs/reference/formats.md":               testFormatsPage,
	"docs/reference/metrics.md":               testMetricsPage,
	"examples/documents/README.md":            testDocumentsExample,
}

func runInOrderWithKafka(m *manualPage) {
	m.startKafka()
	m.runInOrder()
}

func testReadme(m *manualPage) {
	m.expectNextTextIn(m.runNextScript())
	m.expectParts(m.runNextScript(), "has counted each once")
	m.expectParts(m.page("examples/join/job.sql"), m.next("sql"))
	m.merger("run", "examples/join/job.sql")
	m.expect("SELECT id, customer, paid FROM sales WHERE id = 1", "1,Harbour Books,1270.50")
}

func testTutorial(m *manualPage) {
	m.startKafka()
	m.replace("--http 9090", "--http 0")
	m.runNextScript() // Creates the topics.
	m.runNextScript() // Writes the job.
	m.expectNextTextIn(m.runNextScript())

	m.runNextScript() // Starts the job in the background.
	isJobRunning := true
	var jobID int
	_, err := fmt.Sscan(m.readFile(filepath.Join(m.dir, "job.pid")), &jobID)
	m.must(err)
	job, err := os.FindProcess(jobID)
	m.must(err)
	m.Cleanup(func() {
		if isJobRunning {
			_ = job.Kill() // This fails only if the job has ended by itself.
		}
	})
	m.awaitNextText()

	m.runNextScript() // Sends the late records.
	m.awaitNextText()
	m.expectNextTextIn(m.runNextScript())

	m.runNextScript() // Kills the job.
	isJobRunning = false
	m.runInOrder()
}

func testInitPage(m *manualPage) {
	m.startKafkaWithAnOrder()
	m.replace("--http 9090", "--http 0 --until-caught-up")
	m.runInOrder()
	m.warehouse = filepath.Join(m.dir, "my-lake")
	m.expect("SELECT id, status, amount FROM orders_wide", "1,paid,9.50")
}

func testSnapshotPage(m *manualPage) {
	m.next("postgresql") // TestInteropShop sends such a signal to Debezium.
	runInOrderWithKafka(m)
}

func testMetricsPage(m *manualPage) {
	m.startKafkaWithAnOrder()
	m.merger("run", "job.sql", "--until-caught-up")
	server := m.serve("job.sql")
	server.awaitMetrics("merger_ready 1")
	m.replace("http://localhost:9090", server.url)
	m.runInOrder()
	m.must(server.signal(os.Interrupt))
}

func testScaleOutPage(m *manualPage) {
	m.startKafkaWithAnOrder()
	m.replace("--group wide", "--group wide --until-caught-up")
	m.expectParts(m.runNextScript(), "| all ", "wide/")
	m.expect("SELECT id, status, paid FROM wide", "1,paid,9.50")
}

// testS3Page also follows the page's steps for moving a warehouse. The job must continue on the copy, and so must not
// add the payments to their sums again.
func testS3Page(m *manualPage) {
	m.merger("run", "examples/orders/job.sql")
	localWarehouse := m.warehouse
	s3 := m.startS3("shop")
	for _, path := range filesIn(localWarehouse) {
		name := strings.TrimPrefix(path, localWarehouse+"/")
		m.must(s3.store.Publish(m.Context(), name, []byte(m.readFile(path))))
	}
	m.runInOrder()
	m.expect("SELECT paid FROM wide WHERE id = 1", "1270.50")
}

func testFollowPage(m *manualPage) {
	m.next("sql stream") // TestSlowFlinkFollowsTheChangelog runs this snippet on Flink.
	m.runInOrder()
}

func testCommandsPage(m *manualPage) {
	const tryCompletion = "complete -p merger; merger __complete run --output ''; merger __complete explain ''"
	m.expectParts(m.runScript(m.next("sh")+tryCompletion), "__start_merger", "raw-csv", "sql\n:8")
	m.runInOrder()
}

func testBadRecordsPage(m *manualPage) {
	m.runNextScript()
	m.expectParts(m.sql("SELECT stage FROM parcels_dead_letters")[0], `"stage":"decode"`)
	m.runInOrder()
	m.expect("SELECT COUNT(*) FROM parcels_dead_letters", "0")
}

func testRecoveryPage(m *manualPage) {
	m.write("e.jsonl", `{"id":1}`+"\n{\n")
	m.merger("run", m.write("job.sql", `
		SET 'merger.on-error' = 'dead-letter';
		CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED);
		CREATE TABLE e (id INT) `+fileSource("e.jsonl", "json")+`;
		INSERT INTO wide SELECT * FROM e`))
	m.sql("DELETE FROM wide")
	m.replace("snapshot_id => 42", "snapshot_id => 2")
	m.runInOrder()
	m.expect("SELECT id FROM wide", "1")
}

func testChangeFormatsPage(m *manualPage) {
	m.write("e.jsonl", `{"op":"c","after":{"id":1,"placed":1000000,"paid":"BNI="}}`+"\n")
	const columns = "(id INT PRIMARY KEY NOT ENFORCED, placed TIMESTAMP(3), paid DECIMAL(8, 2))"
	job := fmt.Sprintf(`
		CREATE TABLE t %[1]s;
		CREATE TABLE e %[1]s WITH ('connector' = 'filesystem', 'path' = 'e.jsonl', 'format' = 'debezium-json', %[2]s);
		INSERT INTO t SELECT * FROM e`, columns, m.next("sql"))
	m.merger("run", m.write("job.sql", job))
	m.expect("SELECT * FROM t", "1,1970-01-01T00:00:01.000,12.34")
}

func testDataEvolutionPage(m *manualPage) {
	type caption struct {
		ID      int64  `parquet:"id"`
		Caption string `parquet:"caption"`
	}
	m.must(parquet.WriteFile(m.write("captions/1.parquet", ""), []caption{{2, "fog"}}))
	m.runInOrder()
	m.expect("SELECT id, caption FROM photos ORDER BY id", "1, 2,fog")
}

// testGoPage checks that each line of the page's Go snippet comes from the examples that the package table runs.
func testGoPage(m *manualPage) {
	m.expectParts(m.page("table/example_test.go"), lines(m.next("go"))...)
}

func testFormatsPage(m *manualPage) {
	m.write("stock.csv", m.next("text"))
	m.merger("run", m.write("job.sql", `
		CREATE TABLE t (id INT, qty INT);
		CREATE TABLE s (id INT, qty INT) `+fileSource("stock.csv", "csv")+`;
		INSERT INTO t SELECT * FROM s`))
	m.expect("SELECT * FROM t", "1,5")
}

func testPatchPage(m *manualPage) {
	m.runInOrder()
	m.sql("INSERT INTO documents (id, label, label_ts) VALUES (1, 'new', 2), (1, 'old', 1)")
	m.expect("SELECT id, label FROM documents", "1,new")
}

func testBlobsPage(m *manualPage) {
	m.write("incoming/1.tiff", "picture")
	m.runInOrder()
	m.expect("SELECT CAST(image AS STRING) FROM scans WHERE id = 1", "picture")
}

func testSchemaPage(m *manualPage) {
	m.sql(`CREATE TABLE t (
		id INT PRIMARY KEY NOT ENFORCED, qty INT, address ROW<zip INT>, items ARRAY<ROW<k INT>>, phone STRING,
		status STRING, ts INT, attributes MAP<STRING, ROW<old INT, kept INT>>
	) WITH ('merge-engine' = 'partial-update', 'snapshot.time-retained' = '1 d')`)
	m.runInOrder()
	m.expectParts(m.csv("DESCRIBE t"), "qty,BIGINT", "note,STRING", "city", "sku")
}

func testDocumentsExample(m *manualPage) {
	m.startKafka("labels", "embeddings")
	m.runScript("cd examples/documents\n" + m.next("sh"))
	m.warehouse = filepath.Join(m.dir, "examples/documents/lake")
	m.expect("SELECT label, embedding[1], SUBSTRING(CAST(body AS STRING), 1, 3) FROM documents ORDER BY id",
		"travel,1.0,The finance,0.5,Inv")
	m.expect("SELECT COUNT(*) FROM `documents$files` WHERE file_format = 'blob'", "1")
}
