package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"merger/internal/base/heartbeat"
	"merger/internal/runtime/status"
)

// get sends a GET request for localhost straight to the server's handler, and returns the response.
func get(t *testing.T, s *server, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	s.routes().ServeHTTP(reply,
		httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+path, nil))
	return reply
}

func TestOffLoopbackWithoutATokenOnlyHealthAndMetricsAreServed(t *testing.T) {
	const private = "Ann's address"
	s := &server{Options: Options{Profiles: true}, board: status.NewBoard("test", "", 1)}
	s.board.SetState(status.Running)
	s.board.Update(func(shown *status.Status) {
		shown.Source("events").BrokerError = private
		shown.Table("t").LatestDeadLetters = []status.DeadLetter{{Reason: private, Value: private}}
	})
	expect := func(code int, paths string) {
		for path := range strings.FieldsSeq(paths) {
			if reply := get(t, s, path); reply.Code != code || strings.Contains(reply.Body.String(), private) {
				t.Errorf("%s answers %d %.200s, want %d", path, reply.Code, reply.Body, code)
			}
		}
	}
	expect(http.StatusOK, "/healthz /readyz /metrics")
	expect(http.StatusForbidden, "/ /page.js /v1/status /v1/tables/t/rows/1 /debug/pprof/heap /metrics/../v1/status")

	s.loopback = true
	if body := get(t, s, "/v1/status").Body.String(); !strings.Contains(body, private) {
		t.Errorf("on loopback, the status lacks the dead letter: %s", body)
	}
}

func TestHealthFailsOnlyForAWriterThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writer heartbeat.Monitor
		s := &server{board: status.NewBoard("test", "", 1)}
		s.board.SetState(status.Running)
		s.board.Watch("default.t", &writer)
		expect := func(what string, code int) {
			for _, path := range []string{"/healthz", "/readyz"} {
				if reply := get(t, s, path); reply.Code != code {
					t.Errorf("%s: %s answers %d %s, want %d", what, path, reply.Code, reply.Body, code)
				}
			}
		}
		time.Sleep(time.Hour)
		expect("idle", http.StatusOK)

		// A commit may take any time, as long as its heartbeats come less than 30 seconds apart.
		writer.Work()
		for range 100 {
			heartbeat.Beat(writer.Watch(t.Context()))
			time.Sleep(20 * time.Second)
		}
		expect("a long checkpoint", http.StatusOK)

		time.Sleep(20 * time.Second)
		expect("a commit that hangs", http.StatusServiceUnavailable)

		writer.Rest()
		expect("after that commit", http.StatusOK)
	})
}
