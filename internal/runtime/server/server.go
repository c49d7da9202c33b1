// Package server answers HTTP for a running job: its page, its metrics, its health and its rows. Nothing here changes anything.
package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"merger/internal/runtime/status"
)

const (
	connectionsMax = 128
	headerBytesMax = 16 << 10
	// lookupsMax bounds those under way. One may have to read a file, and waits for a commit that is.
	lookupsMax    = 4
	lookupTimeout = 25 * time.Second
	readTimeout   = 5 * time.Second
	writeTimeout  = 30 * time.Second
)

const onlyMetrics = "off loopback and without a token, only /healthz, /readyz and /metrics are served; " +
	"for the status page and rows, set MERGER_HTTP_TOKEN"

//go:embed page
var page embed.FS

// Options say where to listen, and for whom.
type Options struct {
	// Address is HOST:PORT, or a port on loopback.
	Address string
	// Token guards all but the health checks. If it is "", only the health checks and the metrics are served off loopback.
	Token    string
	Profiles bool
	Log      *zap.Logger
}

type server struct {
	Options
	board    *status.Board
	loopback bool
	lookups  chan struct{}
}

// Start listens, and serves in the background until stop is called.
func Start(board *status.Board, o Options) (stop func(), err error) {
	if port := strings.TrimPrefix(o.Address, ":"); !strings.Contains(port, ":") {
		o.Address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return nil, err
	}
	s := &server{Options: o, board: board, loopback: listener.Addr().(*net.TCPAddr).IP.IsLoopback(), lookups: make(chan struct{}, lookupsMax)}
	quiet, _ := zap.NewStdLogAt(o.Log, zap.DebugLevel) // That is a level.
	httpServer := &http.Server{
		Handler: s.routes(), ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: writeTimeout, MaxHeaderBytes: headerBytesMax, ErrorLog: quiet,
	}
	go func() { _ = httpServer.Serve(netutil.LimitListener(listener, connectionsMax)) }() // It ends when it is closed.
	o.Log.Info("serving", zap.String("url", "http://"+listener.Addr().String()))
	if !s.loopback && o.Token == "" {
		o.Log.Info(onlyMetrics)
	}
	return func() { _ = httpServer.Close() }, nil
}

func (s *server) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.board, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	files, _ := fs.Sub(page, "page") // That is a valid name.
	guarded := http.NewServeMux()
	guarded.Handle("GET /", http.FileServerFS(files))
	guarded.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: lookupsMax}))
	guarded.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, s.board) })
	if s.Profiles {
		guarded.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		guarded.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
		guarded.HandleFunc("GET /debug/pprof/", pprof.Index)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch path := r.URL.EscapedPath(); {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "this server only answers GET")
		case path == "/readyz", path == "/healthz":
			s.checkHealth(w, path == "/readyz")
		case !s.admits(w, r):
		case strings.HasPrefix(path, "/v1/tables/"):
			// The mux would tidy the path, in which a key can be empty or a dot.
			s.find(w, r, strings.Split(strings.TrimPrefix(path, "/v1/tables/"), "/"))
		default:
			guarded.ServeHTTP(w, r)
		}
	})
}

// checkHealth fails for a job that cannot commit. A check of readiness also fails for a job that is starting.
func (s *server) checkHealth(w http.ResponseWriter, readiness bool) {
	state := s.board.State()
	switch stall := s.board.Stall(); {
	case stall != "":
		http.Error(w, stall, http.StatusServiceUnavailable)
	case readiness && state == status.Starting:
		http.Error(w, string(state), http.StatusServiceUnavailable)
	default:
		_, _ = fmt.Fprintln(w, state)
	}
}

// admits reports whether a request may pass, and answers it if not.
func (s *server) admits(w http.ResponseWriter, r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	switch {
	case s.Token != "":
		return s.checkToken(w, r)
	case !s.loopback && r.URL.EscapedPath() != "/metrics":
		refuse(w, http.StatusForbidden, onlyMetrics)
		return false
	case s.loopback && host != "localhost" && net.ParseIP(host) == nil:
		// Any web page can point a name of its own at loopback, and would then be let to read the answers.
		refuse(w, http.StatusForbidden, "without a token, ask for localhost or an address, not for another name")
		return false
	}
	return true
}

// checkToken is admits for a server with a token. A browser sends the token as a password.
func (s *server) checkToken(w http.ResponseWriter, r *http.Request) bool {
	_, given, isBasic := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	got := sha256.Sum256([]byte(given))
	want := sha256.Sum256([]byte(s.Token))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="merger"`)
	refuse(w, http.StatusUnauthorized, "send the token as Authorization: Bearer TOKEN, or as the password of any user")
	return false
}

func (s *server) find(w http.ResponseWriter, r *http.Request, segments []string) {
	if len(segments) < 3 || segments[1] != "rows" {
		refuse(w, http.StatusNotFound, "the route is /v1/tables/DATABASE.TABLE/rows/KEY")
		return
	}
	for i := range segments {
		segments[i], _ = url.PathUnescape(segments[i]) // EscapedPath is always valid.
	}
	select {
	case s.lookups <- struct{}{}:
		defer func() { <-s.lookups }()
	case <-time.After(time.Second):
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, "too many lookups are under way")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), lookupTimeout)
	defer cancel()
	switch row, err := s.board.Find(ctx, segments[0], segments[2:]); {
	case row != nil:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(row, '\n'))
	case err == nil:
		refuse(w, http.StatusNotFound, "no committed row has that key; merger explain says why")
	case errors.Is(err, status.ErrNoTable):
		refuse(w, http.StatusNotFound, err.Error())
	case errors.Is(err, status.ErrBadKey):
		refuse(w, http.StatusBadRequest, err.Error())
	case errors.Is(err, context.DeadlineExceeded):
		refuse(w, http.StatusServiceUnavailable, "a long commit is under way; try again")
	default:
		refuse(w, http.StatusServiceUnavailable, err.Error())
	}
}

func refuse(w http.ResponseWriter, code int, text string) {
	reply(w, code, map[string]string{"error": text})
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The asker has gone.
}
