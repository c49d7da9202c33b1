// Package registry asks a Confluent schema registry for Avro schemas, under Flink's options.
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
	// outageMax is how long a registry may fail, as it does during a restart.
	outageMax = 30 * time.Second
	// The pause between two attempts doubles from pauseMin to pauseMax.
	pauseMin = 25 * time.Millisecond
	pauseMax = time.Second
)

// ErrUnknown is in the error for an id under which the registry has no schema that merger reads.
var ErrUnknown = errors.New("check that the format's 'url' is the registry that the producer uses")

var errNotFound = errors.New("the registry lacks the schema")

// permanent is a failure of a server that would only repeat.
type permanent struct{ error }

// server is one of the registry's addresses.
type server struct {
	*sr.Client
	url string
}

// request asks one server for one schema.
type request func(context.Context, *sr.Client) (sr.Schema, error)

// Client may be shared between goroutines.
type Client struct {
	servers []server
	// preferred is the index of the server that last gave a schema.
	preferred atomic.Int64
	lookups   singleflight.Group
	unknown   *unknownSchemas
}

// New reads a format's options. It does not connect, and leaves a fault in r.
func New(r *option.Reader) *Client {
	c := &Client{servers: readServers(r)}
	c.unknown = unknownAt(c.place())
	return c
}

// Schema returns the text of a schema. Any error but ErrUnknown is the registry's, and says nothing about the record.
func (c *Client) Schema(id int) (string, error) {
	return c.lookUp(strconv.Itoa(id), func(ctx context.Context, client *sr.Client) (sr.Schema, error) {
		return client.SchemaByID(ctx, id)
	})
}

// SchemaByGUID is Schema for the kind of id that a record's header holds.
func (c *Client) SchemaByGUID(guid string) (string, error) {
	return c.lookUp(guid, func(ctx context.Context, client *sr.Client) (sr.Schema, error) {
		registered, err := client.SchemaByGUID(ctx, guid)
		return registered.Schema, err
	})
}

// lookUp lets all goroutines that want one schema share the requests, and the wait.
func (c *Client) lookUp(id string, ask request) (string, error) {
	text, err, _ := c.lookups.Do(id, func() (any, error) {
		patience, due := c.unknown.patienceFor(id)
		if !due {
			return "", c.errUnknown(id)
		}
		s, err := c.askPatiently(ask, patience)
		switch {
		case errors.Is(err, errNotFound), err == nil && s.Type != sr.TypeAvro:
			c.unknown.add(id)
			return "", c.errUnknown(id)
		case err != nil:
			return "", fmt.Errorf("cannot ask the registry at %s for the schema %s; "+
				"check it and the format's options, and start again: %w", c.place(), id, err)
		case len(s.References) > 0:
			return "", fmt.Errorf("the schema %s at %s refers to others, which is not supported; "+
				"register it whole", id, c.place())
		}
		return s.Schema, nil
	})
	return text.(string), err
}

func (c *Client) errUnknown(id string) error {
	return fmt.Errorf("the registry at %s has no Avro schema %s; %w", c.place(), id, ErrUnknown)
}

func (c *Client) place() string {
	var urls []string
	for _, s := range c.servers {
		urls = append(urls, s.url)
	}
	return strings.Join(urls, ",")
}

// askPatiently waits out an outage. It believes that a schema is missing only once the registry has said so for as
// long as the patience.
func (c *Client) askPatiently(ask request, patience time.Duration) (sr.Schema, error) {
	started := time.Now()
	var firstDenial time.Time
	for pause := pauseMin; ; pause = min(2*pause, pauseMax) {
		s, err := c.askEach(ask)
		if errors.Is(err, errNotFound) {
			firstDenial = cmp.Or(firstDenial, time.Now())
			if time.Since(firstDenial) >= patience {
				return s, err
			}
		} else if err == nil || errors.As(err, new(permanent)) || time.Since(started) >= outageMax {
			return s, err
		}
		time.Sleep(pause)
	}
}

// askEach tries the servers until one has the schema. If none has, it returns the error that leaves most hope.
func (c *Client) askEach(ask request) (sr.Schema, error) {
	var notFound, passing, lasting error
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
		case errors.As(err, new(permanent)):
			lasting = err
		default:
			passing = err
		}
	}
	return sr.Schema{}, cmp.Or(notFound, passing, lasting)
}

func (s server) ask(ask request) (sr.Schema, error) {
	schema, err := ask(context.Background(), s.Client)
	if err == nil && schema.Schema == "" {
		return schema, fmt.Errorf("the reply of %s holds no schema", s.url)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return schema, permanent{login.Explain(err)}
	}
	reply, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		return schema, err
	}
	// The reply's body stays out of the errors, since it may repeat the request.
	err = fmt.Errorf("%s answers %d", s.url, reply.StatusCode)
	switch status := reply.StatusCode; {
	case reply.ErrorCode == sr.ErrSchemaNotFound.Code:
		return schema, errNotFound
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusRequestTimeout:
		return schema, err
	case status == http.StatusNotFound:
		// A gateway says this while the registry behind it restarts.
		return schema, fmt.Errorf("%w, but not as a registry does; check the path in 'url'", err)
	}
	return schema, permanent{fmt.Errorf("%w; check 'url', 'basic-auth.user-info' and 'bearer-auth.token'", err)}
}
