package registry

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"merger/internal/base/option"
)

func TestALoginInAnAddressGoesOnlyToThatAddress(t *testing.T) {
	logins := make(chan string, 3)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, secret, _ := r.BasicAuth()
		logins <- name + ":" + secret
		_, _ = w.Write([]byte(found.body))
	}))
	defer registry.Close()
	withLogin := func(login string) string { return strings.Replace(registry.URL, "//", "//"+login+"@", 1) }
	addresses := withLogin("ann:one") + "," + registry.URL + "," + withLogin("bob:two")

	var got []string
	for _, server := range readServers(option.NewReader(map[string]string{"url": addresses})) {
		if _, err := server.SchemaByID(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
		got = append(got, <-logins)
	}
	if want := []string{"ann:one", ":", "bob:two"}; !slices.Equal(got, want) {
		t.Errorf("the addresses got the logins %q, want %q", got, want)
	}
}
