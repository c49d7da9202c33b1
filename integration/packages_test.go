//go:build interop

package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// runDemoAndExample runs the demo and the README's example in a folder, with the merger binary that is in the folder
// bin.
func (l *lake) runDemoAndExample(bin, folder string) {
	example := building.ReplaceAllString(l.snippets("README.md", "sh")[0], "")
	out := l.shell(folder,
		fmt.Sprintf("PATH=%s:$PATH; test $(command -v merger) = %[1]s/merger; merger demo --dir demo\n", bin)+example)
	l.expectParts(out, "has counted each once", l.snippets("README.md", "text")[0])
}

func TestPackageArchives(t *testing.T) {
	l := newLakeOnDisk(t)
	dist := peer.Path("../dist")
	l.shell(dist, "sha256sum --check SHA256SUMS; for archive in *.tar.gz; do tar -xzf $archive -C "+l.dir+"; done")
	for _, platform := range words("linux_amd64 linux_arm64 darwin_amd64 darwin_arm64") {
		folders, _ := filepath.Glob(l.dir + "/merger_*_" + platform)
		if len(folders) != 1 {
			t.Fatal("make dist has no archive for ", platform)
		}
		system, processor, _ := strings.Cut(platform, "_")
		info, err := buildinfo.ReadFile(folders[0] + "/merger")
		l.must(err)
		l.expectParts(info.String(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor)
		l.expectParts(l.shell(folders[0], "cat LICENSE NOTICES"), "Apache License", "==== github.com/twmb/franz-go:")
		if system == runtime.GOOS && processor == runtime.GOARCH {
			l.runDemoAndExample(folders[0], folders[0])
		}
	}
}

func TestPackageInstallsFromAClone(t *testing.T) {
	l := newLakeOnDisk(t)
	install := exec.CommandContext(t.Context(), "sh", "-ec",
		"git clone -q "+peer.Path("..")+" clone; cd clone; go install ./cmd/merger")
	install.Dir = l.dir
	_, err := peer.Output(install, "GOBIN="+l.dir+"/bin")
	l.must(err)
	l.runDemoAndExample(l.dir+"/bin", l.dir+"/clone")
}

// ops runs an operations tool, such as kubectl, and returns its output.
func (l *lake) ops(args ...string) (string, error) {
	return peer.Output(peer.Command(l.Context(), append([]string{"ops"}, args...)...))
}

// startOps starts a server, such as Prometheus, that runs until the test ends. It does not wait until the server is
// ready.
func (l *lake) startOps(format string, args ...any) {
	_, err := l.ops("kubectl", "version", "--client") // The first use installs all the tools.
	l.must(err)
	server := l.launchCommand(peer.Command(l.Context(), words("ops "+fmt.Sprintf(format, args...))...))
	l.Cleanup(func() { _ = server.Wait() })
}

func (l *lake) freePorts() int {
	port, err := peer.FreePorts()
	l.must(err)
	return port
}

// The tests have no container engine. So docker-compose only parses the file, and the test then runs merger with that
// file's command and environment, against a real broker and S3 server.
func TestPackageCompose(t *testing.T) {
	broker := startBroker(t)
	k := newKafkaLake(t, broker.Address, "orders")
	text, err := k.ops("docker-compose", "-f", peer.Path("../deploy/compose.yaml"), "config", "--format", "json")
	k.must(err)
	var file struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
		}
	}
	k.must(json.Unmarshal([]byte(text), &file))
	service := file.Services["merger"]
	for name, given := range service.Environment {
		k.env = append(k.env, name+"="+given)
	}
	onS3(k.lake, sharedS3.use(t), strings.TrimPrefix(service.Environment["WAREHOUSE"], "s3://lake/"))
	k.env = append(k.env, "BROKERS="+broker.Address)
	k.create("payments")
	k.write("job.sql", k.page("deploy/job.sql"))
	k.send(&kgo.Record{Value: []byte(`{"id":1,"status":"paid","ts":2}`)},
		&kgo.Record{Topic: "payments", Value: []byte(`{"order_id":1,"amount":9.5,"ts":1}`)})
	onAFreePort := strings.Replace(strings.Join(service.Command, " "), "0.0.0.0:9090", "0", 1)
	k.merger(words(onAFreePort + " --until-caught-up")...)
	k.expect("SELECT id, status, paid FROM wide", "1,paid,9.50")
}

// A real API server must accept the manifests under the "restricted" pod security standard. The cluster has no node, so
// the test then runs merger itself, with the container's arguments.
func TestPackageKubernetes(t *testing.T) {
	l := newLakeOnDisk(t)
	etcd := l.freePorts()
	api := l.freePorts()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.must(err)
	data, err := x509.MarshalECPrivateKey(key)
	l.must(err)
	l.startOps(`etcd --data-dir %s/etcd --listen-client-urls http://127.0.0.1:%d
		--advertise-client-urls http://127.0.0.1:%[2]d --listen-peer-urls http://127.0.0.1:%d`, l.dir, etcd, etcd+1)
	l.startOps(`kube-apiserver --etcd-servers http://127.0.0.1:%d --bind-address 127.0.0.1 --advertise-address 127.0.0.1
		--endpoint-reconciler-type none --secure-port %d --cert-dir %s --token-auth-file %s
		--service-account-issuer test --service-account-key-file %s --service-account-signing-key-file %[5]s
		--service-cluster-ip-range 10.0.0.0/24`,
		etcd, api, l.dir, l.write("tokens", password+",test,1,system:masters\n"),
		l.write("key.pem", pemOf("EC PRIVATE KEY", data)))
	kubectl := func(args string) (string, error) {
		const command = `kubectl --kubeconfig /dev/null --cache-dir %s --server https://127.0.0.1:%d
			--certificate-authority %[1]s/apiserver.crt --token %[3]s %s`
		return l.ops(words(fmt.Sprintf(command, l.dir, api, password, args))...)
	}
	l.eventually("the API server", func() bool {
		_, err := kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")
		return err == nil
	})
	applied, err := kubectl("apply --validate=strict --warnings-as-errors -k " + peer.Path("../deploy"))
	l.must(err)
	l.expectParts(applied, "statefulset.apps/merger created", "service/merger created", "configmap/merger-job-",
		"poddisruptionbudget.policy/merger created")

	args, err := kubectl("get statefulset merger -o jsonpath={.spec.template.spec.containers[0].args[*]}")
	l.must(err)
	(&manualPage{lake: l}).startKafkaWithAnOrder()
	outsideAPod := strings.NewReplacer("/job/", "", "$(REPLACES)", "", "0.0.0.0:9090", "0", "/state/", "")
	l.merger(words(outsideAPod.Replace(args) + " --until-caught-up")...)
	l.expect("SELECT id, status, paid FROM wide", "1,paid,9.50")
}

// Prometheus scrapes two unhealthy jobs. Every panel of the dashboard must have data, and exactly the right alerts must
// become active.
func TestPackageDashboardAndAlerts(t *testing.T) {
	k := newKafkaLake(t, startBroker(t).Address, "events")
	k.produce(time.Now().Add(-2*time.Hour), `{"id":"x","ts_a":2}`, `{"id":"x","ts_a":1}`, "{")
	s := k.serve(k.twoSequenceGroupsJob("50 ms"))
	s.awaitMetrics(`merger_dead_letters{table="default.t"} 1`)
	// The second job has its own warehouse. It does not commit during the test, so it falls behind.
	k.lake = newLake(t)
	behind := k.serve(k.twoSequenceGroupsJob("10 min"))
	port := k.freePorts()
	const configFormat = "{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q], " +
		"scrape_configs: [{job_name: merger, static_configs: [{targets: [%q, %q]}]}]}"
	config := k.write("prometheus.yaml", fmt.Sprintf(configFormat, peer.Path("../deploy/alerts.yaml"),
		strings.TrimPrefix(s.url, "http://"), strings.TrimPrefix(behind.url, "http://")))
	k.startOps("prometheus --web.listen-address 127.0.0.1:%d --storage.tsdb.path %s/data --config.file %s",
		port, k.dir, config)
	// answers waits until a query of Prometheus gives at least one series.
	answers := func(query string) {
		t.Helper()
		k.eventually(query, func() bool {
			var answer struct{ Data struct{ Result []any } }
			reply, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/api/v1/query?query=%s", port,
				url.QueryEscape(query)))
			if err != nil {
				return false
			}
			defer reply.Body.Close()
			return json.NewDecoder(reply.Body).Decode(&answer) == nil && len(answer.Data.Result) > 0
		})
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	k.must(json.Unmarshal([]byte(k.page("deploy/grafana.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Error("the dashboard has no panel")
	}
	for _, panel := range dashboard.Panels {
		answers(strings.NewReplacer("$job", "merger", "$__rate_interval", "1m").Replace(panel.Targets[0].Expr))
	}
	for _, name := range words("MergerStreamBehind MergerStreamSilent MergerDeadLetters") {
		answers(fmt.Sprintf("ALERTS{alertname=%q}", name))
	}
	answers(`absent(ALERTS{alertname=~"MergerDown|MergerSourceUnreachable|MergerCompactionBehind"})`)
	answers(`absent(ALERTS{alertname="MergerStreamBehind", instance="` + strings.TrimPrefix(s.url, "http://") + `"})`)
	k.must(s.signal(os.Interrupt))
	answers(`ALERTS{alertname="MergerDown"}`)
	_ = behind.signal(os.Kill)
}
