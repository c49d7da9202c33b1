package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// manual hands out a page's snippets, and knows which are left.
type manual struct {
	*lake
	name string
	left [][]string
}

// next returns the first snippet of a kind that has not been taken.
func (m *manual) next(kind string) string {
	m.Helper()
	at := slices.IndexFunc(m.left, func(block []string) bool { return block[1] == kind })
	if at < 0 {
		m.Fatalf("%s has no more %s", m.name, kind)
	}
	text := strings.ReplaceAll(m.left[at][2], "/data/", m.dir+"/")
	m.left = slices.Delete(m.left, at, at+1)
	return text
}

var building = regexp.MustCompile(`(?m)^(go install|go test|export PATH).*`)

// inClone runs commands in a folder that has the examples. The packages' tests run the lines that build.
func (m *manual) inClone(script string) string {
	if _, err := os.Stat(m.dir + "/examples"); err != nil {
		m.must(os.CopyFS(m.dir+"/examples", os.DirFS("../examples")))
	}
	script = building.ReplaceAllString(script, "")
	return m.shell(m.dir, strings.ReplaceAll(script, "go run ./cmd/merger", "TMPDIR=$PWD merger"))
}

// prints checks that the next block of output is part of what some commands have printed, but for its times.
func (m *manual) prints(output string) {
	m.Helper()
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	m.expectParts(times.ReplaceAllString(output, ""), times.ReplaceAllString(m.next("text"), ""))
}

// quotes checks that each line of the next Go snippet is one of a file's, which other tests run.
func (m *manual) quotes(file string) { m.expectParts(m.page(file), lines(m.next("go"))...) }

// onKafka returns a broker that has the example's two streams.
func (m *manual) onKafka() *strings.Replacer {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "payments"))
	m.must(err)
	m.Cleanup(cluster.Close)
	k := &kafkaLake{lake: m.lake, brokers: cluster.ListenAddrs()[0]}
	k.client = k.connect()
	k.send(&kgo.Record{Topic: "orders", Value: []byte(`{"id":1,"status":"paid","ts":2}`)}, &kgo.Record{Topic: "payments", Value: []byte(`{"order_id":1,"amount":9.50,"ts":1}`)})
	m.warehouse = filepath.Join(m.dir, "lake")
	m.env = append(m.env, "BROKERS="+k.brokers, "WAREHOUSE="+m.warehouse)
	return strings.NewReplacer("localhost:9092", k.brokers, "--http 9090", "--http 0 --until-caught-up", "--group wide", "--group wide --until-caught-up")
}

// pages has what runs the snippets of each. Nil stands for a page that the test of that name runs whole.
var pages = map[string]func(*manual){
	"docs/reading.md":              nil, // TestSlowTheManualsReaders, TestSlowFlinkFollowsTheChangelog
	"docs/migration.md":            nil, // TestSlowMigration
	"examples/documents/README.md": nil, // TestTheDocumentsExample
	"examples/postgres/README.md":  nil, // TestSlowPostgres, on other ports
	"README.md": func(m *manual) {
		m.expectParts(m.inClone(m.next("sh")), "has counted each once")
		m.prints(m.inClone(m.next("sh")))
		m.inClone(m.onKafka().Replace(m.next("sh")))
		m.warehouse = m.dir + "/my-lake"
		m.expect("SELECT id, status, amount FROM wide", "1,paid,9.50")
	},
	"docs/monitoring.md": func(m *manual) {
		m.prints(m.inClone(m.next("sh")))
		local := m.onKafka()
		m.must(os.RemoveAll(m.warehouse))
		m.merger("run", m.write("job.sql", m.page("deploy/job.sql")), "--until-caught-up")
		s := m.serve("job.sql")
		s.awaitMetrics("merger_ready 1")
		m.prints(m.shell(m.dir, strings.ReplaceAll(local.Replace(m.next("sh")), "http://localhost:9090", s.url)))
		m.must(s.signal(os.Interrupt))
	},
	"docs/scaling.md": func(m *manual) {
		local := m.onKafka()
		m.write("job.sql", m.page("deploy/job.sql"))
		m.expectParts(m.shell(m.dir, local.Replace(m.next("sh"))), "| all ", "wide/")
		m.expect("SELECT id, status, paid FROM wide", "1,paid,9.50")
	},
	"docs/commands.md": func(m *manual) {
		m.expectParts(m.shell(m.dir, m.next("sh")+"complete -p merger; merger __complete run --output ''; merger __complete explain ''"), "__start_merger", "raw-csv", "sql\n:8")
	},
	"docs/recovery.md": func(m *manual) {
		m.write("e.jsonl", `{"id":1}`+"\n{\n")
		m.merger("run", m.write("job.sql", "SET 'merger.on-error' = 'dead-letter'; CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED); CREATE TABLE e (id INT) "+
			fileSource("e.jsonl", "json")+"; INSERT INTO wide SELECT * FROM e"))
		m.expectParts(m.sql(m.next("sql"))[0], `"stage":"decode"`)
		m.sql("DELETE FROM wide;" + strings.Replace(m.next("sql"), "42", "2", 1))
		m.expect("SELECT id FROM wide", "1")
	},
	"docs/cdc.md": func(m *manual) {
		m.write("e.jsonl", `{"op":"c","after":{"id":1,"placed":1000000,"paid":"BNI="}}`+"\n")
		const columns = "(id INT PRIMARY KEY NOT ENFORCED, placed TIMESTAMP(3), paid DECIMAL(8, 2))"
		m.merger("run", m.write("job.sql", fmt.Sprintf("CREATE TABLE t %s; CREATE TABLE e %[1]s WITH ('connector' = 'filesystem', 'path' = 'e.jsonl', "+
			"'format' = 'debezium-json', %s); INSERT INTO t SELECT * FROM e", columns, m.next("sql"))))
		m.expect("SELECT * FROM t", "1,1970-01-01T00:00:01.000,12.34")
	},
	"docs/data-evolution.md": func(m *manual) {
		type caption struct {
			ID      int64  `parquet:"id"`
			Caption string `parquet:"caption"`
		}
		m.must(parquet.WriteFile(m.write("captions/1.parquet", ""), []caption{{2, "fog"}}))
		m.sql(m.next("sql"))
		m.expect("SELECT id, caption FROM photos ORDER BY id", "1, 2,fog")
		m.quotes("table/example_test.go")
	},
	"docs/files.md": func(m *manual) {
		m.write("stock.csv", m.next("text"))
		m.merger("run", m.write("job.sql", "CREATE TABLE t (id INT, qty INT); CREATE TABLE s (id INT, qty INT) "+
			fileSource("stock.csv", "csv")+"; INSERT INTO t SELECT * FROM s"))
		m.expect("SELECT * FROM t", "1,5")
	},
	"docs/patches.md": func(m *manual) {
		m.sql(m.next("sql") + "INSERT INTO documents (id, label, label_ts) VALUES (1, 'new', 2), (1, 'old', 1)")
		m.expect("SELECT id, label FROM documents", "1,new")
	},
	"docs/payloads.md": func(m *manual) {
		m.write("incoming/1.tiff", "picture")
		m.sql(m.next("sql") + m.next("sql"))
		m.expect("SELECT CAST(image AS STRING) FROM scans WHERE id = 1", "picture")
	},
	"docs/schemas.md": func(m *manual) {
		m.sql(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, qty INT, address ROW<zip INT>, items ARRAY<ROW<k INT>>, phone STRING, status STRING, ts INT,
			attributes MAP<STRING, ROW<old INT, kept INT>>) WITH ('merge-engine' = 'partial-update', 'snapshot.time-retained' = '1 d');` + m.next("sql"))
		m.expectParts(m.csv("DESCRIBE t"), "qty,BIGINT", "note,STRING", "city", "sku")
	},
}

func TestEverySnippetIsRun(t *testing.T) {
	t.Parallel()
	names := []string{"../README.md", "../ARCHITECTURE.md", "../CHANGELOG.md"}
	for _, pattern := range words("../docs/*.md ../examples/*/*.md") {
		more, _ := filepath.Glob(pattern)
		names = append(names, more...)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			m := &manual{lake: newLake(t), name: strings.TrimPrefix(name, "../")}
			m.left = fenced.FindAllStringSubmatch(m.page(m.name), -1)
			m.checkLinks()
			if run, listed := pages[m.name]; run != nil {
				run(m)
			} else if listed {
				return
			}
			for _, block := range m.left {
				t.Errorf("no test runs this of %s:\n%s", m.name, block[0])
			}
		})
	}
}

func (m *manual) checkLinks() {
	for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(m.page(m.name), -1) {
		target := m.name
		if link[1] != "" {
			target = filepath.Join(filepath.Dir(m.name), link[1])
		}
		if _, err := os.Stat("../" + target); err != nil {
			m.Errorf("%s: %v", m.name, err)
		} else if link[2] != "" && !regexp.MustCompile(`(?mi)^#+ \W*`+strings.ReplaceAll(link[2], "-", `\W+`)+`\W*$`).MatchString(strings.ReplaceAll(m.page(target), "'", "")) {
			m.Errorf("%s links to %s, which has no heading %s", m.name, target, link[2])
		}
	}
}

func TestTheDocumentsExample(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "labels", "embeddings"))
	l := newLake(t)
	folder := peer.Path("../examples/documents")
	l.must(err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	l.must(err)
	defer client.Close()
	for _, topic := range words("labels embeddings") {
		data, err := os.ReadFile(filepath.Join(folder, topic+".jsonl"))
		l.must(err)
		for _, line := range lines(string(data)) {
			l.must(client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(line)}).FirstErr())
		}
	}
	l.must(os.CopyFS(l.dir, os.DirFS(folder)))
	// The topics have just been filled.
	script := strings.NewReplacer("localhost:9092", cluster.ListenAddrs()[0], "kafka-console-producer.sh", "true", "lake", l.warehouse)
	l.shell(l.dir, script.Replace(l.snippets("examples/documents/README.md", "sh")[0]))
	l.expect("SELECT label, embedding[1], SUBSTRING(CAST(body AS STRING), 1, 3) FROM documents ORDER BY id", "travel,1.0,The finance,0.5,Inv")
	l.expect("SELECT COUNT(*) FROM `documents$files` WHERE file_format = 'blob'", "1")
}
