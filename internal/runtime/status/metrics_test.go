package status

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// scrape returns the lines that Prometheus would read from the board.
func scrape(t *testing.T, b *Board) []string {
	registry := prometheus.NewRegistry()
	registry.MustRegister(b)
	reply := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, request)
	return strings.Split(reply.Body.String(), "\n")
}

func TestTheStatusBecomesMetrics(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*Status)
		want   string
	}{
		{"a job that is starting is not ready", func(*Status) {}, `merger_ready 0`},
		{"a spare is ready", func(s *Status) { s.State = Spare }, `merger_ready 1`},
		{
			"a source's metrics are labelled with its name",
			func(s *Status) { s.Source("clicks").Records = 5 },
			`merger_source_records_total{source="clicks"} 5`,
		},
		{
			"a name that ends in _total is a counter",
			func(s *Status) { s.Source("clicks") },
			`# TYPE merger_source_records_total counter`,
		},
		{
			"any other name is a gauge",
			func(s *Status) { s.Source("clicks") },
			`# TYPE merger_source_lag_records gauge`,
		},
		{
			"a source whose brokers are unreachable is down",
			func(s *Status) { s.Source("clicks").BrokerError = "connection refused" },
			`merger_source_up{source="clicks"} 0`,
		},
		{
			"freshness is reported by table and source",
			func(s *Status) { s.Table("wide").Freshness["clicks"] = 2.5 },
			`merger_freshness_seconds{source="clicks",table="wide"} 2.5`,
		},
		{
			"a sequence group reports its late events",
			func(s *Status) { s.Table("wide").Groups = []*ColumnGroup{{Name: "paid_at", Ordered: true, Late: 3}} },
			`merger_group_late_events_total{group="paid_at",table="wide"} 3`,
		},
		{
			"an instance reports only its own buckets",
			func(s *Status) {
				s.Table("wide").Instances = []Instance{{Buckets: []int32{0}}, {Buckets: []int32{1, 2}, Self: true}}
			},
			`merger_owned_buckets{table="wide"} 2`,
		},
		{
			"a name that is not UTF-8 does not break the scrape",
			func(s *Status) { s.Table("a\xffb").Rows = 1 },
			`merger_rows{table="a?b"} 1`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := NewBoard("", "", 0)
			b.Update(c.change)
			if lines := scrape(t, b); !slices.Contains(lines, c.want) {
				t.Errorf("%s is missing from:\n%s", c.want, strings.Join(lines, "\n"))
			}
		})
	}
}
