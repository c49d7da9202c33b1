//go:build interop

package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"merger/checkpoint"
	"merger/integration/internal/peer"
	"merger/internal/paimon"
)

var disturbances = flag.Int("disturbances", 12, "how many kills, freezes, joins and network cuts the soak's group must survive")

const soakTimeout = 3 * time.Second

// groupSoak is three instances, each on a machine of its own.
type groupSoak struct {
	*s3Lake
	feed      *soakFeed
	random    *rand.Rand
	machines  []*machine
	instances []*running
}

func (g *groupSoak) start(i int) {
	g.state = fmt.Sprint(g.dir, "/state-", i)
	command := g.command("run", "job.sql", "--memory=256MiB", "--group=soak", "--group-timeout", soakTimeout.String())
	g.instances[i] = g.launchCommand(inNamespace(g.T, g.machines[i].pid, command))
	g.eventually("an instance to join", func() bool { return strings.Contains(g.instances[i].log(), " started ") || g.hasEnded() })
}

func (g *groupSoak) hasEnded() bool {
	for _, r := range g.instances {
		if r != nil && strings.Contains(r.log(), "\nmerger: ") {
			g.Fatalf("an instance has ended by itself:\n%s", r.log())
		}
	}
	return false
}

// awaitAllBuckets waits until each has committed what the topics hold now.
func (g *groupSoak) awaitAllBuckets() {
	ends, err := kadm.NewClient(g.feed.client).ListEndOffsets(g.Context(), "a", "b")
	g.must(err)
	table, err := paimon.Open(g.Context(), g.store, "default.db/t")
	g.must(err)
	g.eventually("all buckets to go on", func() bool {
		snapshot, _ := table.LatestSnapshot(g.Context())
		progress, _ := checkpoint.ReadProgress(table, snapshot)
		reached := 0
		for name, s := range progress.Sources {
			for _, p := range s.Positions {
				if p.Offset >= ends[name][p.Partition].Offset {
					reached++
				}
			}
		}
		return reached == 4 || g.hasEnded()
	})
}

// disturb troubles an instance, either for a moment or until the others have taken its buckets.
func (g *groupSoak) disturb(kind string, long bool) {
	i := g.random.IntN(len(g.instances))
	r := g.instances[i]
	cables := g.machines[i].cables
	var mend func()
	switch kind {
	case "kill":
		g.kill(r)
		mend = func() { g.start(i) }
		if g.random.IntN(3) == 0 {
			g.must(os.RemoveAll(fmt.Sprint(g.dir, "/state-", i)))
		}
	case "leave and join":
		g.must(r.signal(syscall.SIGTERM))
		g.instances[i], mend = nil, func() { g.start(i) }
	case "freeze":
		g.must(r.Process.Signal(syscall.SIGSTOP))
		mend = func() { g.must(r.Process.Signal(syscall.SIGCONT)) }
	default:
		cables = map[string][]string{"cut from Kafka": cables[:1], "cut from the store": cables[1:], "cut from both": cables}[kind]
		setCables(g.T, "down", cables...)
		mend = func() { setCables(g.T, "up", cables...) }
	}
	time.Sleep(time.Duration(g.random.Int64N(int64(soakTimeout / 2))))
	if long {
		g.awaitAllBuckets()
	}
	mend()
	time.Sleep(time.Duration(g.random.Int64N(int64(time.Second))))
}

func TestSlowGroupSoak(t *testing.T) {
	if !enterHub(t, fmt.Sprint("-disturbances=", *disturbances)) {
		return
	}
	port, err := peer.FreePorts()
	if err != nil {
		t.Fatal(err)
	}
	brokers := fmt.Sprint(kafkaHost, ":", port)
	broker := startBroker(t, "PEER_LISTENERS=CABLED://"+brokers,
		"PEER_PROPERTIES="+shortSessions+"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CABLED:PLAINTEXT")
	f := &soakFeed{kafkaLake: newKafkaLake(t, broker.Address, "a"), totals: map[int]map[string]*[3]int64{}}
	f.create("b")
	g := &groupSoak{s3Lake: onS3(newLakeOnDisk(t), sharedS3.use(t), "group"), feed: f, random: rand.New(rand.NewPCG(3, 4)), instances: make([]*running, 3)}
	listener, err := net.Listen("tcp", storeHost+":0")
	g.must(err)
	cabled := &httptest.Server{Listener: listener, Config: &http.Server{Handler: g.handler, ReadHeaderTimeout: time.Hour}}
	cabled.Start()
	defer cabled.Config.Close()
	g.env = append(g.env, "BROKERS="+brokers, "AWS_ENDPOINT_URL="+cabled.URL)
	g.write("job.sql", strings.NewReplacer("100 ms", "500 ms", "'bucket' = '3'", "'bucket' = '6', 'metadata.iceberg.storage' = 'table-location'",
		".min' = '3'", ".min' = '30'", ".max' = '3'", ".max' = '30'").Replace(soakJob))

	feeding, stopFeeding := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stopFeeding()
	background.Go(func() { f.run(feeding) })
	for i := range g.instances {
		g.machines = append(g.machines, newMachine(t, i))
		g.start(i)
	}
	kinds := []string{"kill", "freeze", "leave and join", "cut from Kafka", "cut from the store", "cut from both"}
	met := map[string]int{}
	for round := 0; round < *disturbances && !t.Failed(); round++ {
		kind := kinds[round%len(kinds)]
		g.disturb(kind, round/len(kinds)%2 == 0)
		met[kind]++
	}
	stopFeeding()
	background.Wait()
	g.must(f.client.Flush(t.Context()))
	g.awaitAllBuckets()
	for _, r := range g.instances {
		g.must(r.signal(syscall.SIGTERM))
	}
	g.merger("verify", "job.sql")
	warehouse := g.download()
	rows, letters := f.audit(g.lake, warehouse)
	// DuckDB reads from S3, so its process needs the lake's environment and cannot be a shared tool.
	python, err := peer.Start(peer.Command(t.Context(), "python", peer.Path("peer/read.py")), g.env...)
	g.must(err)
	defer python.Close()
	duckDBRows, err := python.Ask("duckdb-iceberg\t" + warehouse + "\tt")
	g.must(err)
	sameRows(t, "DuckDB's rows", duckDBRows, f.rows())
	t.Logf("%v; Paimon and DuckDB read %d rows, and Paimon %d dead letters, from %d records", met, rows, letters, f.records)
}
