package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"merger/internal/runtime/status"
)

// served is a running job with an HTTP server.
type served struct {
	*lake
	*running
	// url is the server's address, without a path.
	url string
	// token is sent as the bearer token of each request, unless it is empty.
	token string
}

// serve starts a job with an HTTP server on a free port, and waits until the job has logged the server's address or has
// failed.
func (l *lake) serve(args ...string) *served {
	s := &served{lake: l, running: l.launch(append([]string{"run", "--http", "0"}, args...)...)}
	l.eventually("the server", func() bool {
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(s.log())
		return s.url != "" || strings.Contains(s.log(), "merger:")
	})
	return s
}

// request sends a request, after the function change has adjusted it. It returns the reply's status code and body.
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

// answers checks that a GET request gives the status code, and a body that contains part.
func (s *served) answers(path string, code int, part string) {
	s.Helper()
	if got, body := s.get(path); got != code || !strings.Contains(body, part) {
		s.Errorf("%s answers %d %.500s, want %d with %s", path, got, body, code, part)
	}
}

// await waits until the job has started and its status meets a condition.
func (s *served) await(what string, holds func(*status.Status) bool) {
	s.Helper()
	s.eventually(what, func() bool {
		var current status.Status
		_, body := s.get("/v1/status")
		s.must(json.Unmarshal([]byte(body), &current))
		return current.State != status.Starting && holds(&current)
	})
}

// awaitMetrics waits until /metrics has shown each of the lines.
func (s *served) awaitMetrics(lines ...string) {
	s.Helper()
	for _, line := range lines {
		s.eventually(line, func() bool {
			_, body := s.get("/metrics")
			return strings.Contains(body, "\n"+line+"\n")
		})
	}
}
