package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"merger/internal/base/option"
)

// reply is an HTTP response of the mock registry.
type reply struct {
	status int
	body   string
}

var (
	found       = reply{http.StatusOK, `{"schema":"\"int\""}`}
	notFound    = reply{http.StatusNotFound, `{"error_code":40403,"message":"Schema not found"}`}
	unavailable = reply{http.StatusServiceUnavailable, "down"}
)

// mock is an http.RoundTripper that needs no network, so that a test can run on synctest's fake clock.
type mock func() reply

func (m mock) RoundTrip(*http.Request) (*http.Response, error) {
	answer := m()
	recorder := httptest.NewRecorder()
	recorder.WriteHeader(answer.status)
	_, err := recorder.WriteString(answer.body)
	return recorder.Result(), err
}

func always(answer reply) mock { return func() reply { return answer } }

// until returns a mock that gives the answer for the duration d, and the schema after that.
func until(d time.Duration, answer reply) mock {
	started := time.Now()
	return func() reply {
		if time.Since(started) < d {
			return answer
		}
		return found
	}
}

func clientOf(t *testing.T, mocks ...mock) *Client {
	c := &Client{unknown: &unknownSchemas{}}
	for i, m := range mocks {
		url := fmt.Sprint("http://127.0.0.1:", i+1)
		client, err := sr.NewClient(sr.URLs(url), sr.HTTPClient(&http.Client{Transport: m}))
		if err != nil {
			t.Fatal(err)
		}
		c.servers = append(c.servers, server{client, url})
	}
	return c
}

func expectSchema(t *testing.T, c *Client, id int) {
	t.Helper()
	if text, err := c.Schema(id); err != nil || text != `"int"` {
		t.Errorf("the schema %d is %q, %v", id, text, err)
	}
}

func expectUnknown(t *testing.T, c *Client, id int) {
	t.Helper()
	if _, err := c.Schema(id); !errors.Is(err, ErrUnknown) {
		t.Fatalf("the schema %d gives %v", id, err)
	}
}

func TestTransientErrorsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expectSchema(t, clientOf(t, until(50*time.Millisecond, notFound)), 1)
		expectSchema(t, clientOf(t, until(4*time.Second, notFound)), 1)
		expectSchema(t, clientOf(t, until(25*time.Second, unavailable)), 1)
		expectSchema(t, clientOf(t, until(10*time.Second, reply{http.StatusNotFound, "404 page not found"})), 1)
	})
}

func TestAnotherAddressIsAskedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		for _, first := range []reply{unavailable, notFound, {http.StatusOK, "{}"}, {http.StatusForbidden, ""}} {
			expectSchema(t, clientOf(t, always(first), always(found)), 1)
		}
		if waited := time.Since(started); waited != 0 {
			t.Errorf("it has waited for %s", waited)
		}
	})
}

func TestARegistryFailureIsNotBlamedOnTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, answer := range map[string]reply{
			"holds no schema":      {http.StatusOK, "{}"},
			"unable to decode":     {http.StatusOK, "<html>"},
			"not as a registry":    {http.StatusNotFound, "404 page not found"},
			"answers 503":          unavailable,
			"basic-auth.user-info": {http.StatusUnauthorized, ""},
		} {
			_, err := clientOf(t, always(answer)).Schema(1)
			if errors.Is(err, ErrUnknown) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%v gives %v, want %q", answer, err, want)
			}
		}
	})
}

func TestRecordsWithOneUnknownIDWaitOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := notFound
		requests := 0
		c := clientOf(t, func() reply {
			requests++
			return answer
		})
		expectUnknown(t, c, 7)
		requests = 0
		started := time.Now()
		for range 1000 {
			time.Sleep(10 * time.Millisecond)
			expectUnknown(t, c, 7)
		}
		if took := time.Since(started); took != 10*time.Second || requests != 10 {
			t.Errorf("ten seconds of records took %s and %d requests", took, requests)
		}

		answer = found
		time.Sleep(askAgainAfter)
		expectSchema(t, c, 7)
	})
}

func TestManyUnknownIDsWaitBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(t, always(notFound))
		started := time.Now()
		for id := range 100 {
			expectUnknown(t, c, id)
		}
		if took := time.Since(started); took > 30*time.Second {
			t.Errorf("they took %s", took)
		}
	})
}

func TestPropertiesGiveALogin(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user+":"+password != "me:secret" && r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, found.body)
	}))
	defer registry.Close()
	for _, options := range []map[string]string{
		{"properties.basic.auth.credentials.source": "USER_INFO", "properties.basic.auth.user.info": "me:secret"},
		{"properties.schema.registry.basic.auth.user.info": "me:secret", "properties.auto.register.schemas": "false"},
		{"properties.basic.auth.user.info": "me:old", "basic-auth.user-info": "me:secret"},
		{"properties.bearer.auth.token": "secret"},
	} {
		options["url"] = registry.URL
		r := option.NewReader(options)
		c := New(r)
		if r.Err() != nil || len(r.UnaskedKeys()) > 0 {
			t.Fatalf("%v: %v, and %v are left", options, r.Err(), r.UnaskedKeys())
		}
		expectSchema(t, c, 1)
	}
}

func TestOptionsThatCannotBeObeyedAreRefused(t *testing.T) {
	const plain, secure = "http://127.0.0.1:1", "https://127.0.0.1:2"
	for _, c := range []struct{ url, key, want string }{
		{plain, "ssl.truststore.location", "plain text"},
		{secure + "," + plain, "ssl.keystore.password", "plain text"},
		{plain, "properties.schema.registry.ssl.key.password", "plain text"},
		{secure, "properties.schema.registry.ssl.truststore.location", "cannot be read"},
		{secure, "ssl.truststore.locaton", "did you mean"},
		{secure, "properties.bearer.auth.credentials.source", "STATIC_TOKEN"},
		{secure, "properties.proxy.host", "not supported"},
		{secure, "properties", "write each entry as an option"},
	} {
		r := option.NewReader(map[string]string{"url": c.url, c.key: "x"})
		New(r)
		if got := fmt.Sprint(r.Err()); !strings.HasPrefix(got, "'"+c.key+"' ") || !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s, want %q", c.key, got, c.want)
		}
	}
}
