package integration

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

// The faults that the proxy can inject. With these four, the proxy answers the request itself.
const (
	// bareNotFound is a 404 without an S3 error in its body, as from a gateway that has no route to the store.
	bareNotFound  = "404"
	conflict      = "409"
	internalError = "500"
	slowDown      = "503"
)

// With these four faults, the request does reach the server.
const (
	// droppedReply closes the connection in place of the server's reply.
	droppedReply = "dropped reply"
	// cutReply closes the connection halfway through the reply's body.
	cutReply = "cut reply"
	// delay holds the request back for a moment.
	delay = "delay"
	// unconditional removes the header If-None-Match, to imitate a store that has no conditional writes.
	unconditional = "unconditional"
)

// s3ErrorCodes holds the error code in the body of each error that the proxy makes up.
var s3ErrorCodes = map[string]string{
	conflict:      "ConditionalRequestConflict",
	internalError: "InternalError",
	slowDown:      "SlowDown",
}

// proxy is an HTTP proxy in front of an S3 server. It injects faults into the requests that a test chooses.
type proxy struct {
	// URL is the endpoint for clients.
	URL string
	// handler is the proxy itself, for a test that needs to serve it on another address too.
	handler http.Handler

	mu sync.Mutex
	// choose returns the fault for a request, or "" for no fault. It is called with mu held. It may be nil.
	choose func(*http.Request) string
	// met counts the requests by their fault.
	met map[string]int
}

func newProxy(t *testing.T, server string) *proxy {
	p := &proxy{met: map[string]int{}}
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 32}
	p.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, transport, server) })
	listener := httptest.NewServer(p.handler)
	t.Cleanup(listener.Close)
	t.Cleanup(transport.CloseIdleConnections)
	p.URL = listener.URL
	return p
}

// set installs the function that chooses each request's fault.
func (p *proxy) set(choose func(*http.Request) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// injectRandomFaults gives a random fault to the given fraction of all requests.
func (p *proxy) injectRandomFaults(fraction float64) {
	random := rand.New(rand.NewPCG(1, 2))
	p.set(func(*http.Request) string {
		if random.Float64() >= fraction {
			return ""
		}
		faults := []string{bareNotFound, conflict, internalError, slowDown, droppedReply, cutReply, delay}
		return faults[random.IntN(len(faults))]
	})
}

// faults returns how many requests have met each fault. The key "" counts the requests without a fault.
func (p *proxy) faults() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.met)
}

func (p *proxy) serve(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, server string) {
	fault := ""
	p.mu.Lock()
	if p.choose != nil {
		fault = p.choose(r)
	}
	p.met[fault]++
	p.mu.Unlock()
	switch fault {
	case bareNotFound:
		_, _ = io.Copy(io.Discard, r.Body)
		http.NotFound(w, r)
		return
	case conflict, internalError, slowDown:
		_, _ = io.Copy(io.Discard, r.Body)
		status, _ := strconv.Atoi(fault)
		w.WriteHeader(status)
		// The message echoes the access key, so that tests notice if merger passes it on in its errors.
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>",
			s3ErrorCodes[fault], r.Header.Get("Authorization"))
		return
	case delay:
		time.Sleep(100 * time.Millisecond)
	case unconditional:
		r.Header.Del("If-None-Match")
	}
	// The Host header stays unchanged, since it is part of the request's signature.
	forward := r.Clone(r.Context())
	forward.URL.Scheme = "http"
	forward.URL.Host = server
	forward.RequestURI = ""
	if r.ContentLength == 0 {
		forward.Body = nil
	}
	reply, err := transport.RoundTrip(forward)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer reply.Body.Close()
	if fault == droppedReply {
		_, _ = io.Copy(io.Discard, reply.Body)
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	if fault == cutReply {
		_, _ = io.CopyN(w, reply.Body, reply.ContentLength/2)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	if _, err := io.Copy(w, reply.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
}
