// Package server is the read-only HTTP server of a running job. It serves these routes:
//
//	/                           the status page, whose files are embedded from ./page
//	/v1/status                  the job's status as JSON
//	/v1/tables/TABLE/rows/KEY   one committed row as JSON
//	/metrics                    Prometheus metrics
//	/healthz, /readyz           health checks
//	/debug/pprof/               Go's profiles, if they are enabled
//
// Requests are handled concurrently. The handlers reach the job only through a status.Board, which is safe for that.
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
	// lookupsMax limits the concurrent lookups of rows. A lookup can be slow: it may have to read a data file, and it
	// waits for a commit that is in progress.
	lookupsMax    = 4
	lookupTimeout = 25 * time.Second
	readTimeout   = 5 * time.Second
	writeTimeout  = 30 * time.Second
	// scrapesMax limits the concurrent requests for /metrics.
	scrapesMax = 4
)

// contentSecurityPolicy lets the status page load only the server's own files, and forbids showing it in a frame.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; frame-ancestors 'none'"

const onlyMetricsNotice = "off loopback and without a token, only /healthz, /readyz and /metrics are served; " +
	"for the status page and rows, set MERGER_HTTP_TOKEN"

//go:embed page
var page embed.FS

// Options configure the server.
type Options struct {
	// Address is HOST:PORT. With only a port, the server listens on loopback.
	Address string
	// Token is the secret that every request except the health checks must present. Without a token, a server that
	// listens beyond loopback serves only the health checks and the metrics, because the other routes show data.
	Token string
	// Profiles enables /debug/pprof/.
	Profiles bool
	Log      *zap.Logger
}

type server struct {
	Options
	board *status.Board
	// loopback is set if the server listens only on a loopback address.
	loopback bool
	// lookupSlots is a semaphore that holds one element for each lookup in progress.
	lookupSlots chan struct{}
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
	s := &server{
		Options:     o,
		board:       board,
		loopback:    listener.Addr().(*net.TCPAddr).IP.IsLoopback(),
		lookupSlots: make(chan struct{}, lookupsMax),
	}
	errorLog, _ := zap.NewStdLogAt(o.Log, zap.DebugLevel) // This fails only for an invalid level.
	httpServer := &http.Server{
		Handler:        s.routes(),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    writeTimeout,
		MaxHeaderBytes: headerBytesMax,
		ErrorLog:       errorLog,
	}
	go func() {
		_ = httpServer.Serve(netutil.LimitListener(listener, connectionsMax)) // This returns when stop is called.
	}()
	o.Log.Info("serving", zap.String("url", "http://"+listener.Addr().String()))
	if !s.loopback && o.Token == "" {
		o.Log.Info(onlyMetricsNotice)
	}
	return func() { _ = httpServer.Close() }, nil
}

// routes returns the handler for all requests.
func (s *server) routes() http.Handler {
	protected := s.protectedRoutes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			replyError(w, http.StatusMethodNotAllowed, "this server only answers GET")
			return
		}
		path := r.URL.EscapedPath()
		if path == "/readyz" || path == "/healthz" {
			s.serveHealth(w, path == "/readyz")
			return
		}
		if allowed := s.authorize(w, r); !allowed {
			return
		}
		// Lookups bypass the ServeMux, which would clean the path. A key can be empty or ".", and must stay as it is.
		if rest, isLookup := strings.CutPrefix(path, "/v1/tables/"); isLookup {
			s.serveRow(w, r, strings.Split(rest, "/"))
			return
		}
		protected.ServeHTTP(w, r)
	})
}

// protectedRoutes returns the routes that need authorization, except for the lookup of rows.
func (s *server) protectedRoutes() *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		s.board,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	pageFiles, _ := fs.Sub(page, "page") // This fails only for an invalid path.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(pageFiles))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesMax}))
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) {
		replyJSON(w, http.StatusOK, s.board)
	})
	if s.Profiles {
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	}
	return mux
}

// serveHealth answers a health check. Both /healthz and /readyz fail if the job cannot commit. The readiness check also
// fails while the job is starting.
func (s *server) serveHealth(w http.ResponseWriter, readiness bool) {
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

// authorize reports whether a request is allowed. If it is not, authorize has already sent the error response.
func (s *server) authorize(w http.ResponseWriter, r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	switch {
	case s.Token != "":
		return s.checkToken(w, r)
	case !s.loopback && r.URL.EscapedPath() != "/metrics":
		replyError(w, http.StatusForbidden, onlyMetricsNotice)
		return false
	case s.loopback && host != "localhost" && net.ParseIP(host) == nil:
		// This prevents DNS rebinding: a web page could make its own host name resolve to loopback, and the browser
		// would then let that page read the responses.
		replyError(w, http.StatusForbidden, "without a token, the URL's host must be localhost or an IP address")
		return false
	}
	return true
}

// checkToken is authorize for a server that has a token. It accepts the token as a bearer token, or as the password of
// basic authentication, which is how a browser can send it.
func (s *server) checkToken(w http.ResponseWriter, r *http.Request) bool {
	_, given, isBasic := r.BasicAuth()
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !isBasic && strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	// Comparing hashes keeps the time of the comparison from revealing the token's length.
	got := sha256.Sum256([]byte(given))
	want := sha256.Sum256([]byte(s.Token))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="merger"`)
	replyError(w, http.StatusUnauthorized,
		"send the token as Authorization: Bearer TOKEN, or as the password of HTTP basic authentication, "+
			"with any user name")
	return false
}

// serveRow answers a lookup of one row. segments holds the escaped parts of the path after /v1/tables/: the table's
// name, the word "rows", and one value for each key column.
func (s *server) serveRow(w http.ResponseWriter, r *http.Request, segments []string) {
	if len(segments) < 3 || segments[1] != "rows" {
		replyError(w, http.StatusNotFound, "the route is /v1/tables/DATABASE.TABLE/rows/KEY")
		return
	}
	for i := range segments {
		segments[i], _ = url.PathUnescape(segments[i]) // The escapes from EscapedPath are always valid.
	}
	select {
	case s.lookupSlots <- struct{}{}:
		defer func() { <-s.lookupSlots }()
	case <-time.After(time.Second):
		w.Header().Set("Retry-After", "1")
		replyError(w, http.StatusTooManyRequests, "too many lookups are under way")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), lookupTimeout)
	defer cancel()
	row, err := s.board.Find(ctx, segments[0], segments[2:])
	switch {
	case row != nil:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(row, '\n'))
	case err == nil:
		replyError(w, http.StatusNotFound, "no committed row has that key; merger explain says why")
	case errors.Is(err, status.ErrNoTable):
		replyError(w, http.StatusNotFound, err.Error())
	case errors.Is(err, status.ErrBadKey):
		replyError(w, http.StatusBadRequest, err.Error())
	case errors.Is(err, context.DeadlineExceeded):
		replyError(w, http.StatusServiceUnavailable, "a long commit is under way; try again")
	default:
		replyError(w, http.StatusServiceUnavailable, err.Error())
	}
}

func replyError(w http.ResponseWriter, code int, text string) {
	replyJSON(w, code, map[string]string{"error": text})
}

func replyJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // An error means that the client has disconnected.
}
