//go:build interop

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"merger/checkpoint"
	"merger/integration/internal/peer"
	"merger/internal/paimon"
)

var disturbances = flag.Int("disturbances", 12, "how many kills, freezes, joins and network cuts the group soak has")

// soakTimeout is the --group-timeout of the group soak: how long an instance may be silent before it loses its buckets.
const soakTimeout = 3 * time.Second

// A disturbance is something that happens to one instance of the group.
type disturbance string

const (
	killInstance    disturbance = "kill"
	freezeInstance  disturbance = "freeze"
	restartInstance disturbance = "leave and join"
	cutFromKafka    disturbance = "cut from Kafka"
	cutFromStore    disturbance = "cut from the store"
	cutFromBoth     disturbance = "cut from both"
)

// groupSoak is an instance group that runs soakJob, with each instance on its own simulated machine.
type groupSoak struct {
	*s3Lake
	feed     *soakFeed
	random   *rand.Rand
	machines []*machine
	// instances holds the latest instance on each machine. An entry is nil while its machine has no instance.
	instances []*running
}

func (g *groupSoak) stateFolder(machine int) string { return fmt.Sprint(g.dir, "/state-", machine) }

// startInstance starts an instance on a machine, and waits until the instance has started its job.
func (g *groupSoak) startInstance(machine int) {
	g.state = g.stateFolder(machine)
	command := g.command("run", "job.sql", "--memory=256MiB", "--group=soak", "--group-timeout", soakTimeout.String())
	r := g.launchCommand(inNamespace(g.T, g.machines[machine].pid, command))
	g.instances[machine] = r
	g.eventually("an instance to join", func() bool {
		g.expectNoInstanceHasFailed()
		return strings.Contains(r.log(), " started ")
	})
}

func (g *groupSoak) expectNoInstanceHasFailed() {
	for _, r := range g.instances {
		if r != nil && strings.Contains(r.log(), "\nmerger: ") {
			g.Fatalf("an instance has ended by itself:\n%s", r.log())
		}
	}
}

// awaitAllBuckets waits until every bucket has committed all records that the topics hold at the time of the call.
func (g *groupSoak) awaitAllBuckets() {
	const partitions = 4 // Each of the two topics has two.
	ends, err := g.feed.admin.ListEndOffsets(g.Context(), "a", "b")
	g.must(err)
	table, err := paimon.Open(g.Context(), g.store, "default.db/t")
	g.must(err)
	g.eventually("all buckets to catch up", func() bool {
		g.expectNoInstanceHasFailed()
		// A read can fail if its snapshot expires meanwhile. The next poll then tries again.
		snapshot, _ := table.LatestSnapshot(g.Context())
		progress, _ := checkpoint.ReadProgress(table, snapshot)
		caughtUp := 0
		for topic, source := range progress.Sources {
			for _, position := range source.Positions {
				if position.Offset >= ends[topic][position.Partition].Offset {
					caughtUp++
				}
			}
		}
		return caughtUp == partitions
	})
}

// disturb applies a disturbance to a random instance, and then undoes it. A long disturbance lasts until the other
// instances have taken over the instance's buckets. A short disturbance ends before the group's timeout.
func (g *groupSoak) disturb(kind disturbance, long bool) {
	undo := g.begin(kind, g.random.IntN(len(g.instances)))
	time.Sleep(time.Duration(g.random.Int64N(int64(soakTimeout / 2))))
	if long {
		g.awaitAllBuckets()
	}
	undo()
	time.Sleep(time.Duration(g.random.Int64N(int64(time.Second))))
}

// begin starts a disturbance on a machine, and returns the function that ends the disturbance.
func (g *groupSoak) begin(kind disturbance, machine int) (undo func()) {
	r := g.instances[machine]
	cut := func(cables ...string) func() {
		setCables(g.T, "down", cables...)
		return func() { setCables(g.T, "up", cables...) }
	}
	m := g.machines[machine]
	switch kind {
	case killInstance:
		g.kill(r)
		if g.random.IntN(3) == 0 {
			g.must(os.RemoveAll(g.stateFolder(machine)))
		}
		return func() { g.startInstance(machine) }
	case restartInstance:
		g.must(r.signal(syscall.SIGTERM))
		g.instances[machine] = nil
		return func() { g.startInstance(machine) }
	case freezeInstance:
		g.must(r.Process.Signal(syscall.SIGSTOP))
		return func() { g.must(r.Process.Signal(syscall.SIGCONT)) }
	case cutFromKafka:
		return cut(m.kafkaCable)
	case cutFromStore:
		return cut(m.storeCable)
	default:
		return cut(m.kafkaCable, m.storeCable)
	}
}

// newGroupSoak starts a broker and an S3 server that the machines can reach, writes the job, and starts the feed.
func newGroupSoak(t *testing.T) *groupSoak {
	g := &groupSoak{s3Lake: onS3(newLakeOnDisk(t), sharedS3.use(t), "group"), random: rand.New(rand.NewPCG(3, 4))}
	listener, err := net.Listen("tcp", storeHost+":0")
	g.must(err)
	store := &httptest.Server{
		Listener: listener,
		Config:   &http.Server{Handler: g.handler, ReadHeaderTimeout: time.Hour},
	}
	store.Start()
	// store.Close would wait for requests whose cable has been cut.
	t.Cleanup(func() { _ = store.Config.Close() })

	port, err := peer.FreePorts()
	g.must(err)
	brokers := fmt.Sprint(kafkaHost, ":", port)
	const protocols = "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CABLED:PLAINTEXT"
	broker := startBroker(t, "PEER_LISTENERS=CABLED://"+brokers, "PEER_PROPERTIES="+shortSessions+protocols)

	g.env = append(g.env, "BROKERS="+brokers, "AWS_ENDPOINT_URL="+store.URL)
	forAGroup := strings.NewReplacer(
		"100 ms", "500 ms",
		"'bucket' = '3'", "'bucket' = '6', "+asIceberg,
		"'snapshot.num-retained.min' = '3'", "'snapshot.num-retained.min' = '30'",
		"'snapshot.num-retained.max' = '3'", "'snapshot.num-retained.max' = '30'",
	)
	g.write("job.sql", forAGroup.Replace(soakJob))
	g.feed = startSoakFeed(t, broker.Address)
	return g
}

// Three instances share a job on live topics, while one instance after another is killed, frozen, restarted or cut off
// from the network. In the end, the table must count every record exactly once, both as Paimon and as Iceberg.
func TestSlowGroupSoak(t *testing.T) {
	if !enterHub(t, fmt.Sprint("-disturbances=", *disturbances)) {
		return
	}
	g := newGroupSoak(t)
	g.instances = make([]*running, 3)
	for machine := range g.instances {
		g.machines = append(g.machines, newMachine(t, machine))
		g.startInstance(machine)
	}

	kinds := []disturbance{killInstance, freezeInstance, restartInstance, cutFromKafka, cutFromStore, cutFromBoth}
	met := map[disturbance]int{}
	for round := range *disturbances {
		kind := kinds[round%len(kinds)]
		// The passes through all kinds are long and short in turn.
		long := round/len(kinds)%2 == 0
		g.disturb(kind, long)
		met[kind]++
		if t.Failed() {
			break
		}
	}
	g.feed.stop()
	g.awaitAllBuckets()
	for _, r := range g.instances {
		g.must(r.signal(syscall.SIGTERM))
	}

	g.merger("verify", "job.sql")
	warehouse := g.download()
	t.Logf("%v; %s", met, g.feed.check(warehouse))
	// DuckDB reads from S3, so its process needs the lake's environment and cannot be a shared tool.
	python, err := peer.Start(peer.Command(t.Context(), "python", peer.Path("peer/read.py")), g.env...)
	g.must(err)
	defer python.Close()
	duckDBRows, err := python.Ask("duckdb-iceberg\t" + warehouse + "\tt")
	g.must(err)
	sameRows(t, "DuckDB's rows", duckDBRows, g.feed.wantedRows())
}
