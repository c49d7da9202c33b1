package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
	"merger/integration/internal/scratch"
	"merger/internal/runtime/status"
)

// served is a job with --http.
type served struct {
	*lake
	*running
	url, token string
}

func (l *lake) serve(args ...string) *served {
	s := &served{lake: l, running: l.launch(append([]string{"run", "--http", "0"}, args...)...)}
	l.eventually("the server", func() bool {
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(s.log())
		return s.url != "" || strings.Contains(s.log(), "merger:")
	})
	return s
}

func (s *served) request(method, path string, change func(*http.Request)) (int, string) {
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, nil)
	s.must(err)
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	change(request)
	reply, err := http.DefaultClient.Do(request)
	s.must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	s.must(err)
	return reply.StatusCode, string(body)
}

func (s *served) get(path string) (int, string) {
	return s.request(http.MethodGet, path, func(*http.Request) {})
}

func (s *served) answers(path string, code int, part string) {
	s.Helper()
	if got, body := s.get(path); got != code || !strings.Contains(body, part) {
		s.Errorf("%s answers %d %.500s, want %d with %s", path, got, body, code, part)
	}
}

func (s *served) await(what string, holds func(*status.Status) bool) {
	s.Helper()
	s.eventually(what, func() bool {
		var shown status.Status
		_, body := s.get("/v1/status")
		s.must(json.Unmarshal([]byte(body), &shown))
		return shown.State != status.Starting && holds(&shown)
	})
}

func (s *served) awaitMetrics(lines ...string) {
	s.Helper()
	for _, line := range lines {
		s.eventually(line, func() bool {
			_, body := s.get("/metrics")
			return strings.Contains(body, "\n"+line+"\n")
		})
	}
}

func (k *kafkaLake) produce(at time.Time, values ...string) {
	for _, text := range values {
		k.send(&kgo.Record{Value: []byte(text), Timestamp: at})
	}
}

func (k *kafkaLake) twoGroups(interval string) string {
	return k.write("t.sql", `SET 'execution.checkpointing.interval' = '`+interval+`'; SET 'merger.on-error' = 'dead-letter';
		CREATE TABLE t (day DATE, id STRING, a STRING, ts_a INT, b BIGINT, ts_b INT, PRIMARY KEY (day, id) NOT ENFORCED) PARTITIONED BY (day) WITH ('bucket' = '2',
			'merge-engine' = 'partial-update', 'fields.ts_a.sequence-group' = 'a', 'fields.ts_b.sequence-group' = 'b', 'fields.b.aggregate-function' = 'sum');`+
		k.source("id STRING, a STRING, ts_a INT, b BIGINT, ts_b INT", earliest+", 'format' = 'json'")+
		"INSERT INTO t SELECT DATE '2026-01-31', * FROM events WHERE a IS NULL OR a <> 'hide'")
}

func testRoutes(k *kafkaLake) {
	k.produce(time.Now(), `{"id":"x/y","a":"new","ts_a":200,"b":9007199254740993,"ts_b":1}`, `{"id":"x/y","a":"old","ts_a":150}`, `{"id":"","a":"blank","ts_a":1}`, `{"id":`)
	s := k.serve(k.twoGroups("50 ms"))
	s.awaitMetrics(`merger_events_total{table="default.t"} 3`, `merger_dead_letters{table="default.t"} 1`, `merger_source_records_total{source="events"} 4`,
		`merger_source_bad_records_total{source="events"} 1`, `merger_group_late_events_total{group="ts_a",table="default.t"} 1`,
		`merger_group_events_total{group="ts_b",table="default.t"} 1`, `merger_freshness_seconds{source="events",table="default.t"} 0`, `merger_rows{table="default.t"} 2`)
	_, metrics := s.get("/metrics")
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	k.must(err)
	for _, p := range problems {
		if strings.HasPrefix(p.Metric, "merger_") {
			k.Error(p)
		}
	}
	for _, name := range regexp.MustCompile(`# TYPE (merger_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(k.page("docs/monitoring.md"), "`"+strings.TrimPrefix(name[1], "merger_")+"`") {
			k.Error("the manual lacks ", name[1])
		}
	}
	const rows = "/v1/tables/default.t/rows/2026-01-31/"
	s.answers(rows+"x%2Fy", 200, k.sql("SELECT * FROM t WHERE id = 'x/y'")[0]+"\n")
	s.answers(rows, 200, `"a":"blank"`)
	s.answers(rows+"z", 404, "no committed row")
	s.answers(rows+"x/y", 400, "one value for each of day, id")
	s.answers("/v1/tables/default.t/rows/soon/x", 400, "day is DATE")
	s.answers("/v1/tables/default.u/rows/1", 404, "no such table")
	k.sql("UPDATE t SET a = 'set' WHERE id = 'x/y'; DELETE FROM t WHERE id = ''")
	s.answers(rows+"x%2Fy", 200, `"a":"set"`)
	s.answers(rows, 404, "no committed row")
	s.answers("/readyz", 200, "running")
	s.answers("/", 200, "<title>merger")
	s.answers("/debug/pprof/", 404, "")
	if code, _ := s.request(http.MethodPost, "/v1/status", func(*http.Request) {}); code != http.StatusMethodNotAllowed {
		k.Error("a POST gets ", code)
	}
	if code, _ := s.request(http.MethodGet, "/v1/status", func(r *http.Request) { r.Host = "elsewhere.example" }); code != http.StatusForbidden {
		k.Error("another name gets ", code)
	}
	// Counts outlast a change of schema, and the dead letters a restart.
	k.sql("ALTER TABLE t ADD c INT")
	k.produce(time.Now(), `{"id":"x/y","a":"older","ts_a":100}`)
	s.awaitMetrics(`merger_group_late_events_total{group="ts_a",table="default.t"} 2`, `merger_events_total{table="default.t"} 4`)
	k.must(s.signal(syscall.SIGTERM))
	k.state += "-lost"
	s = k.serve(k.twoGroups("50 ms"))
	s.await("the dead letter", func(s *status.Status) bool {
		return len(s.Tables[0].Letters) == 1 && s.Tables[0].Letters[0].Value == `{"id":`
	})
	s.answers(rows+"x%2Fy", 200, `"c":null`)
	k.sql("DELETE FROM t_dead_letters")
	s.awaitMetrics(`merger_dead_letters{table="default.t"} 0`)
	k.must(s.signal(syscall.SIGTERM))
}

func testToken(k *kafkaLake) {
	k.produce(time.Now().Add(-time.Hour), `{"id":"x","a":"waiting","ts_a":1}`)
	job := k.twoGroups("1 h")
	k.fails(2, []string{"run", job, "--http", "0", "--http-token-file", k.write("empty", "\n")}, "would guard nothing")
	k.fails(2, []string{"run", job, "--http", "soon"}, "give a free port")
	k.fails(2, []string{"run", job, "--http-profiles"}, "need --http")
	s := k.serve(job, "--http-token-file", k.write("token", password+"\n"), "--http-profiles")
	for _, s.token = range []string{"", "wrong"} {
		for _, path := range words("/ /metrics /v1/status /v1/tables/t/rows/2026-01-31/x /debug/pprof/ /healthz/../metrics") {
			s.answers(path, 401, "Bearer")
		}
		s.answers("/healthz", 200, "")
	}
	if code, _ := s.request(http.MethodGet, "/", func(r *http.Request) { r.SetBasicAuth("me", password) }); code != http.StatusOK {
		k.Error("a browser gets ", code)
	}
	s.token = password
	s.await("the record's age", func(s *status.Status) bool { return s.Tables[0].Groups[0].Freshness >= 3600 })
	s.answers("/v1/tables/t/rows/2026-01-31/x", 404, "no committed row")
	s.answers("/debug/pprof/heap?debug=1", 200, "heap profile")
	k.must(s.signal(syscall.SIGTERM))
	if strings.Contains(s.log(), password) {
		k.Error("the log shows the token")
	}
}

func testRoutesOfAGroup(k *kafkaLake) {
	c := newCrowd(k, "")
	all := []*served{}
	k.job("t", earliest)
	c.round()
	for range 3 {
		k.state = scratch.Folder(k.T)
		all = append(all, k.serve("t.sql", "--group", k.topic, "--group-timeout", "5m"))
		all[len(all)-1].await("an instance", func(*status.Status) bool { return true })
	}
	c.awaitRounds()
	all[2].answers("/readyz", 200, "spare")
	all[2].answers("/v1/tables/t/rows/1", 503, "not running")
	all[0].await("both instances", func(s *status.Status) bool {
		shown := s.Tables[0].Instances
		return len(shown) == 2 && shown[0].Self && strings.HasSuffix(shown[1].Name, fmt.Sprint(":", all[1].Process.Pid))
	})
	for id := range groupKeys {
		all[0].answers(fmt.Sprint("/v1/tables/t/rows/", id), 200, fmt.Sprintf(`{"id":%d,"n":1}`, id))
	}
	all[0].answers("/v1/tables/t/rows/-1", 404, "")
	c.stop(all[2].running, all[1].running, all[0].running)
}

func testRoutesOfAPatchedTable(k *kafkaLake) {
	k.produce(time.Now(), `{"id":1,"v":"new","ts":2}`, `{"id":1,"v":"old","ts":1}`, `{"id":2,"v":"other","ts":1}`)
	s := k.serve(k.write("t.sql", `SET 'execution.checkpointing.interval' = '50 ms';
		CREATE TABLE t (id INT, v STRING, ts INT) WITH ('row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'merger.key' = 'id',
			'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'v'); CREATE TABLE log (id INT, v STRING, ts INT);`+
		k.source("id INT, v STRING, ts INT", earliest+", 'format' = 'json'")+"INSERT INTO t SELECT * FROM events; INSERT INTO log SELECT * FROM events"))
	s.awaitMetrics(`merger_group_late_events_total{group="ts",table="default.t"} 1`, `merger_rows{table="default.t"} 2`, `merger_rows{table="default.log"} 3`)
	s.answers("/v1/tables/t/rows/1", 200, `{"id":1,"v":"new","ts":2}`)
	s.answers("/v1/tables/t/rows/3", 404, "no committed row")
	s.answers("/v1/tables/log/rows/1", 400, "has none")
	k.must(s.signal(syscall.SIGTERM))
	if told := k.merger(words("explain t.sql --table t --key 1")...); !strings.Contains(told, `has what the committed events give: {"id":1,"v":"new","ts":2}`) {
		k.Error(told)
	}
}

func TestAJobWithoutItsBrokersIsAliveAndNotReady(t *testing.T) {
	t.Parallel()
	port, err := peer.FreePorts()
	k := &kafkaLake{lake: newLake(t), brokers: fmt.Sprint("127.0.0.1:", port), topic: "none"}
	k.must(err)
	s := k.serve(k.job("t", earliest+", 'properties.default.api.timeout.ms' = '300000'"))
	s.answers("/healthz", 200, "")
	s.answers("/readyz", 503, "starting")
	s.awaitMetrics("merger_ready 0", `merger_source_up{source="events"} 0`)
	_ = s.signal(syscall.SIGKILL)
}
