package integration

import (
	"fmt"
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

// twoSequenceGroupsJob writes t.sql, with a job that has the given checkpoint interval. Its table is partitioned, and
// has two sequence groups: a, ordered by ts_a, and the sum b, ordered by ts_b. The job drops records in which a is
// 'hide'.
func (k *kafkaLake) twoSequenceGroupsJob(interval string) string {
	return k.write("t.sql",
		`SET 'execution.checkpointing.interval' = '`+interval+`'; SET 'merger.on-error' = 'dead-letter';
		CREATE TABLE t (day DATE, id STRING, a STRING, ts_a INT, b BIGINT, ts_b INT, PRIMARY KEY (day, id) NOT ENFORCED)
		PARTITIONED BY (day) WITH ('bucket' = '2',
			'merge-engine' = 'partial-update', 'fields.ts_a.sequence-group' = 'a', 'fields.ts_b.sequence-group' = 'b',
			'fields.b.aggregate-function' = 'sum');`+
			k.source("id STRING, a STRING, ts_a INT, b BIGINT, ts_b INT", earliest+", 'format' = 'json'")+
			"INSERT INTO t SELECT DATE '2026-01-31', * FROM events WHERE a IS NULL OR a <> 'hide'")
}

func testRoutes(k *kafkaLake) {
	k.produce(time.Now(), `{"id":"x/y","a":"new","ts_a":200,"b":9007199254740993,"ts_b":1}`,
		`{"id":"x/y","a":"old","ts_a":150}`, `{"id":"","a":"blank","ts_a":1}`, `{"id":`)
	s := k.serve(k.twoSequenceGroupsJob("50 ms"))
	s.awaitMetrics(
		`merger_events_total{table="default.t"} 3`,
		`merger_dead_letters{table="default.t"} 1`,
		`merger_source_records_total{source="events"} 4`,
		`merger_source_bad_records_total{source="events"} 1`,
		`merger_group_late_events_total{group="ts_a",table="default.t"} 1`,
		`merger_group_events_total{group="ts_b",table="default.t"} 1`,
		`merger_freshness_seconds{source="events",table="default.t"} 0`,
		`merger_rows{table="default.t"} 2`)
	_, metrics := s.get("/metrics")
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	k.must(err)
	for _, p := range problems {
		if strings.HasPrefix(p.Metric, "merger_") {
			k.Error(p)
		}
	}
	for _, name := range regexp.MustCompile(`# TYPE (merger_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(k.page("docs/reference/metrics.md"), "`"+strings.TrimPrefix(name[1], "merger_")+"`") {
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
	unchanged := func(*http.Request) {}
	if code, _ := s.request(http.MethodPost, "/v1/status", unchanged); code != http.StatusMethodNotAllowed {
		k.Error("a POST gets ", code)
	}
	toAnotherHost := func(r *http.Request) { r.Host = "elsewhere.example" }
	if code, _ := s.request(http.MethodGet, "/v1/status", toAnotherHost); code != http.StatusForbidden {
		k.Error("another name gets ", code)
	}
	// Counters keep their values through a change of schema. The dead letters are still shown after a restart without
	// local state.
	k.sql("ALTER TABLE t ADD c INT")
	k.produce(time.Now(), `{"id":"x/y","a":"older","ts_a":100}`)
	s.awaitMetrics(`merger_group_late_events_total{group="ts_a",table="default.t"} 2`,
		`merger_events_total{table="default.t"} 4`)
	k.must(s.signal(syscall.SIGTERM))
	k.state += "-lost"
	s = k.serve(k.twoSequenceGroupsJob("50 ms"))
	s.await("the dead letter", func(s *status.Status) bool {
		return len(s.Tables[0].LatestDeadLetters) == 1 && s.Tables[0].LatestDeadLetters[0].Value == `{"id":`
	})
	s.answers(rows+"x%2Fy", 200, `"c":null`)
	k.sql("DELETE FROM t_dead_letters")
	s.awaitMetrics(`merger_dead_letters{table="default.t"} 0`)
	k.must(s.signal(syscall.SIGTERM))
}

// With a token, every route but the health check needs that token.
func testToken(k *kafkaLake) {
	k.produce(time.Now().Add(-time.Hour), `{"id":"x","a":"waiting","ts_a":1}`)
	job := k.twoSequenceGroupsJob("1 h")
	k.fails(2, []string{"run", job, "--http", "0", "--http-token-file", k.write("empty", "\n")}, "would guard nothing")
	k.fails(2, []string{"run", job, "--http", "soon"}, "give a free port")
	k.fails(2, []string{"run", job, "--http-profiles"}, "need --http")
	s := k.serve(job, "--http-token-file", k.write("token", password+"\n"), "--http-profiles")
	for _, token := range []string{"", "wrong"} {
		s.token = token
		const paths = "/ /metrics /v1/status /v1/tables/t/rows/2026-01-31/x /debug/pprof/ /healthz/../metrics"
		for _, path := range words(paths) {
			s.answers(path, 401, "Bearer")
		}
		s.answers("/healthz", 200, "")
	}
	asABrowser := func(r *http.Request) { r.SetBasicAuth("me", password) }
	if code, _ := s.request(http.MethodGet, "/", asABrowser); code != http.StatusOK {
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

// Three instances share two buckets, so the third is a spare. An instance can look up any key, even in a bucket that it
// does not own.
func testRoutesOfAGroup(k *kafkaLake) {
	c := newInstanceGroup(k, "")
	all := []*served{}
	k.job("t", earliest)
	c.sendRound()
	for range 3 {
		k.state = scratch.Folder(k.T)
		all = append(all, k.serve("t.sql", "--group", k.topic, "--group-timeout", "5m"))
		all[len(all)-1].await("an instance", func(*status.Status) bool { return true })
	}
	c.awaitAllRounds()
	all[2].answers("/readyz", 200, "spare")
	all[2].answers("/v1/tables/t/rows/1", 503, "not running")
	all[0].await("both instances", func(s *status.Status) bool {
		instances := s.Tables[0].Instances
		otherPID := fmt.Sprint(":", all[1].Process.Pid)
		return len(instances) == 2 && instances[0].Self && strings.HasSuffix(instances[1].Name, otherPID)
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
		CREATE TABLE t (id INT, v STRING, ts INT)
			WITH ('row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'merger.key' = 'id',
			'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'v');
		CREATE TABLE log (id INT, v STRING, ts INT);`+
		k.source("id INT, v STRING, ts INT", earliest+", 'format' = 'json'")+
		"INSERT INTO t SELECT * FROM events; INSERT INTO log SELECT * FROM events"))
	s.awaitMetrics(`merger_group_late_events_total{group="ts",table="default.t"} 1`, `merger_rows{table="default.t"} 2`,
		`merger_rows{table="default.log"} 3`)
	s.answers("/v1/tables/t/rows/1", 200, `{"id":1,"v":"new","ts":2}`)
	s.answers("/v1/tables/t/rows/3", 404, "no committed row")
	s.answers("/v1/tables/log/rows/1", 400, "has none")
	k.must(s.signal(syscall.SIGTERM))
	report := k.merger(words("explain t.sql --table t --key 1")...)
	if !strings.Contains(report, `has what the committed events give: {"id":1,"v":"new","ts":2}`) {
		k.Error(report)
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

func TestEventsWithoutASequenceAreCounted(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	for _, record := range []string{
		`"a":"kept","ts_a":1`,
		`"a":"lost"`,
		`"a":"lost","b":1,"ts_b":1`,
		`"b":2,"ts_b":2`,
	} {
		k.send(&kgo.Record{Value: []byte(`{"id":"x",` + record + `}`)})
	}
	s := k.serve(k.twoSequenceGroupsJob("50 ms"))
	s.awaitMetrics(`merger_group_events_total{group="ts_b",table="default.t"} 2`,
		`merger_group_unsequenced_events_total{group="ts_a",table="default.t"} 2`,
		`merger_group_unsequenced_events_total{group="ts_b",table="default.t"} 0`)
	s.answers("/v1/status", 200, `"unsequenced_events":2`)
	k.must(s.signal(syscall.SIGTERM))
	if !strings.Contains(s.log(), "whose sequence is null") {
		k.Errorf("the log does not warn: %s", s.log())
	}
	k.expect("SELECT a, b FROM t", "kept,3")
}
