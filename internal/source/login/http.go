package login

import (
	"crypto/tls"
	"errors"
	"net/http"
	"time"
)

const redirectsMax = 10

// HTTPClient returns a client for requests that carry credentials. It refuses a redirect from HTTPS to plain HTTP.
func HTTPClient(config *tls.Config, timeout time.Duration) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: time.Minute,
		},
		Timeout: timeout,
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
				return errors.New("the server redirects from https to plain text")
			}
			if len(earlier) >= redirectsMax {
				return errors.New("the server keeps redirecting")
			}
			return nil
		},
	}
}
