// Package registry asks a Confluent schema registry for Avro schemas, under Flink's options.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"merger/internal/login"
	"merger/internal/option"
)

const (
	// A registry that is restarting gets about half a minute.
	attemptsMax = 8
	// unknownFor is how long an id counts as unknown, so that a run of bad records does not flood the registry.
	unknownFor = time.Minute
)

// ErrUnknown is in the error for an id under which the registry has no schema that merger reads.
var ErrUnknown = errors.New("check that the format's 'url' is the registry that the producer uses")

// Client may be shared between goroutines.
type Client struct {
	client *sr.Client
	urls   []string

	mu      sync.Mutex
	unknown map[int]time.Time
}

// New reads a format's options. It does not connect, and leaves a fault in r.
func New(r *option.Reader) *Client {
	if r.Has("schema-registry.url") && !r.Has("url") {
		r.Required("schema-registry.url", "http://localhost:8081")
	} else {
		r.Required("url", "http://localhost:8081")
	}
	c := &Client{urls: append(r.List("url", ","), r.List("schema-registry.url", ",")...), unknown: map[int]time.Time{}}
	user, token := r.String("basic-auth.user-info", ""), r.String("bearer-auth.token", "")
	r.Enum("basic-auth.credentials-source", "USER_INFO", "URL")
	r.Enum("bearer-auth.credentials-source", "STATIC_TOKEN")
	for i, address := range c.urls {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || !strings.HasPrefix(parsed.Scheme, "http") {
			r.Fail("url", "write it as https://host:8081, with a comma between several", "is not an HTTP address")
			return c
		}
		if secret, _ := parsed.User.Password(); parsed.User != nil {
			user = parsed.User.Username() + ":" + secret
		}
		parsed.User = nil // It would show in errors.
		c.urls[i] = parsed.String()
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: login.ReadTLS(r.Under("ssl.")), IdleConnTimeout: time.Minute}
	options := []sr.ClientOpt{sr.URLs(c.urls...), sr.HTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second})}
	if name, secret, given := strings.Cut(user, ":"); given {
		options = append(options, sr.BasicAuth(name, secret))
	} else if user != "" {
		r.Fail("basic-auth.user-info", "write it as user:password", "has no colon")
	}
	if token != "" {
		options = append(options, sr.BearerToken(token))
	}
	var err error
	if c.client, err = sr.NewClient(options...); err != nil {
		r.Fail("url", "write it as https://host:8081", "cannot be used: %v", err)
	}
	return c
}

// Schema returns the text of a schema. Any error but ErrUnknown is the registry's, and says nothing about the record.
func (c *Client) Schema(id int) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place := strings.Join(c.urls, ",")
	unknown := fmt.Errorf("the registry at %s has no Avro schema %d; %w", place, id, ErrUnknown)
	if time.Since(c.unknown[id]) < unknownFor {
		return "", unknown
	}
	for attempt := 1; ; attempt++ {
		s, err := c.client.SchemaByID(context.Background(), id)
		reply, answered := errors.AsType[*sr.ResponseError](err)
		switch {
		case err == nil && len(s.References) > 0:
			return "", fmt.Errorf("the schema %d at %s refers to others, which is not supported; register it whole", id, place)
		case err == nil && s.Type == sr.TypeAvro:
			return s.Schema, nil
		case err == nil, answered && reply.ErrorCode == sr.ErrSchemaNotFound.Code:
			c.unknown[id] = time.Now()
			return "", unknown
		case answered && reply.StatusCode < http.StatusInternalServerError && reply.StatusCode != http.StatusTooManyRequests:
			return "", fmt.Errorf("the registry at %s answers %d; check the format's 'url', 'basic-auth.user-info' and 'bearer-auth.token'", place, reply.StatusCode)
		case attempt == attemptsMax, errors.As(err, new(*tls.CertificateVerificationError)):
			return "", fmt.Errorf("cannot ask the registry at %s for the schema %d; check it and the format's 'ssl.*' options, and start again: %w", place, id, err)
		}
		time.Sleep(100 * time.Millisecond << attempt)
	}
}
