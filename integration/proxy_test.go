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

// The faults of a proxy. Those after the first four reach the server.
const (
	// bareNotFound is what a gateway answers while it has no route to the store.
	bareNotFound = "404"
	conflict     = "409"
	internal     = "500"
	slowDown     = "503"
	droppedReply = "dropped reply"
	cutReply     = "cut reply"
	delay        = "delay"
	// unconditional takes the condition off a write, as a store without conditional writes does.
	unconditional = "unconditional"
)

// proxy stands in front of an S3 server, and gives requests the faults that choose returns.
type proxy struct {
	URL     string
	handler http.Handler

	mu     sync.Mutex
	choose func(*http.Request) string
	met    map[string]int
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

func (p *proxy) set(choose func(*http.Request) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choose = choose
}

// trouble gives a share of all requests a fault.
func (p *proxy) trouble(share float64) {
	random := rand.New(rand.NewPCG(1, 2))
	p.set(func(*http.Request) string {
		if random.Float64() >= share {
			return ""
		}
		return []string{bareNotFound, conflict, internal, slowDown, droppedReply, cutReply, delay}[random.IntN(7)]
	})
}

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
	case conflict, internal, slowDown:
		_, _ = io.Copy(io.Discard, r.Body)
		status, _ := strconv.Atoi(fault)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>",
			map[string]string{conflict: "ConditionalRequestConflict", internal: "InternalError", slowDown: "SlowDown"}[fault], r.Header.Get("Authorization"))
		return
	case delay:
		time.Sleep(100 * time.Millisecond)
	case unconditional:
		r.Header.Del("If-None-Match")
	}
	// The Host header stays, since it is signed.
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
