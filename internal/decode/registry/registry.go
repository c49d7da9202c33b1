// Package registry fetches Avro schemas from a Confluent Schema Registry. It is configured by the options of Flink's
// Avro formats.
//
// A Client is safe for concurrent use. It retries through short outages, and separates two kinds of failure: an id that
// the registry does not know, which is the fault of the one Kafka record that carries the id (ErrUnknown), and any
// other error, which must stop the job.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"merger/internal/base/option"
	"merger/internal/source/login"
)

const (
	// outageMax is how long failed requests are retried. It is meant to outlast a restart of the registry.
	outageMax = 30 * time.Second
	// The pause between two attempts doubles from pauseMin to pauseMax.
	pauseMin = 25 * time.Millisecond
	pauseMax = time.Second
)

// ErrUnknown is wrapped in the error for an id under which the registry has no Avro schema. Its text is the advice that
// ends the error's message.
var ErrUnknown = errors.New("check that the format's 'url' is the registry that the producer uses")

// errNotFound is one server's answer that it has no such schema.
var errNotFound = errors.New("the registry lacks the schema")

// permanentError marks a failure that retrying would not cure, such as a rejected password.
type permanentError struct{ error }

// server is the client for one of the registry's addresses.
type server struct {
	*sr.Client
	url string
}

// request asks one server for one schema.
type request func(context.Context, *sr.Client) (sr.Schema, error)

// Client fetches schemas from one registry, which may have several addresses. It does not cache the schemas it finds.
type Client struct {
	servers []server
	// preferred is the index of the server that last returned a schema. That server is asked first.
	preferred atomic.Int64
	// lookups merges concurrent lookups of the same id.
	lookups singleflight.Group
	unknown *unknownSchemas
}

// New returns a Client for a format's options. It does not connect. An invalid option is recorded in r.
func New(r *option.Reader) *Client {
	c := &Client{servers: readServers(r)}
	c.unknown = unknownSchemasOf(c.addresses())
	return c
}

// Schema returns the text of the schema with the given id. An error that wraps ErrUnknown means that the record with
// this id is bad. Any other error is a problem with the registry.
func (c *Client) Schema(id int) (string, error) {
	return c.lookUp(strconv.Itoa(id), func(ctx context.Context, client *sr.Client) (sr.Schema, error) {
		return client.SchemaByID(ctx, id)
	})
}

// SchemaByGUID is like Schema, for a schema that a record's header identifies by a GUID.
func (c *Client) SchemaByGUID(guid string) (string, error) {
	return c.lookUp(guid, func(ctx context.Context, client *sr.Client) (sr.Schema, error) {
		registered, err := client.SchemaByGUID(ctx, guid)
		return registered.Schema, err
	})
}

// lookUp fetches one schema. Goroutines that want the same id at the same time share one series of requests.
func (c *Client) lookUp(id string, ask request) (string, error) {
	text, err, _ := c.lookups.Do(id, func() (any, error) {
		notFoundWait, shouldAsk := c.unknown.waitFor(id)
		if !shouldAsk {
			return "", c.unknownError(id)
		}
		s, err := c.askWithRetries(ask, notFoundWait)
		switch {
		case errors.Is(err, errNotFound), err == nil && s.Type != sr.TypeAvro:
			c.unknown.add(id)
			return "", c.unknownError(id)
		case err != nil:
			return "", fmt.Errorf("cannot ask the registry at %s for the schema %s; "+
				"check the registry and the format's options, and start again: %w", c.addresses(), id, err)
		case len(s.References) > 0:
			return "", fmt.Errorf("the schema %s at %s refers to other schemas, which is not supported; "+
				"register it with all its types defined inline", id, c.addresses())
		}
		return s.Schema, nil
	})
	return text.(string), err
}

func (c *Client) unknownError(id string) error {
	return fmt.Errorf("the registry at %s has no Avro schema %s; %w", c.addresses(), id, ErrUnknown)
}

// addresses returns the URLs of all servers, separated by commas.
func (c *Client) addresses() string {
	var urls []string
	for _, s := range c.servers {
		urls = append(urls, s.url)
	}
	return strings.Join(urls, ",")
}

// askWithRetries repeats a request with exponential backoff. It retries transient errors for outageMax. It retries the
// answer "not found" for notFoundWait, because a replica may not have received a new schema yet.
func (c *Client) askWithRetries(ask request, notFoundWait time.Duration) (sr.Schema, error) {
	started := time.Now()
	var firstNotFound time.Time
	for pause := pauseMin; ; pause = min(2*pause, pauseMax) {
		s, err := c.askEachServer(ask)
		switch {
		case errors.Is(err, errNotFound):
			firstNotFound = cmp.Or(firstNotFound, time.Now())
			if time.Since(firstNotFound) >= notFoundWait {
				return s, err
			}
		case err == nil, errors.As(err, new(permanentError)), time.Since(started) >= outageMax:
			return s, err
		}
		time.Sleep(pause)
	}
}

// askEachServer tries the servers in turn until one returns the schema. If all fail, it returns the error that is most
// worth retrying: "not found", or else a transient error, or else a permanent error.
func (c *Client) askEachServer(ask request) (sr.Schema, error) {
	var notFound, transient, permanent error
	first := int(c.preferred.Load())
	for i := range c.servers {
		at := (first + i) % len(c.servers)
		s, err := c.servers[at].ask(ask)
		switch {
		case err == nil:
			c.preferred.Store(int64(at))
			return s, nil
		case errors.Is(err, errNotFound):
			notFound = err
		case errors.As(err, new(permanentError)):
			permanent = err
		default:
			transient = err
		}
	}
	return sr.Schema{}, cmp.Or(notFound, transient, permanent)
}

// ask sends one request, and classifies a failure as errNotFound, as a permanentError, or as transient.
func (s server) ask(ask request) (sr.Schema, error) {
	schema, err := ask(context.Background(), s.Client)
	if err == nil && schema.Schema == "" {
		return schema, fmt.Errorf("the reply of %s holds no schema", s.url)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return schema, permanentError{login.Explain(err)}
	}
	reply, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		return schema, err
	}
	// The reply's body is left out of the error, because it may echo the request and its credentials.
	err = fmt.Errorf("%s answers %d", s.url, reply.StatusCode)
	switch status := reply.StatusCode; {
	case reply.ErrorCode == sr.ErrSchemaNotFound.Code:
		return schema, errNotFound
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusRequestTimeout:
		return schema, err
	case status == http.StatusNotFound:
		// A gateway answers with a plain 404 while the registry behind it restarts, so this counts as transient.
		return schema, fmt.Errorf("%w, but not as a registry does; check the path in 'url'", err)
	}
	return schema, permanentError{fmt.Errorf("%w; check 'url', 'basic-auth.user-info' and 'bearer-auth.token'", err)}
}
