package registry_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/hashicorp/terraform-svchost/auth"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

var thing = tfaddr.MustParseProviderSource("registry.test/acme/thing")

// server answers for every host name, from pages that are keyed by host and path.
type server struct {
	pages map[string]http.Handler
	// authorization holds the header that came with the last request for each page.
	authorization sync.Map
}

func newServer() *server {
	return &server{pages: map[string]http.Handler{"registry.test/.well-known/terraform.json": text(`{"providers.v1": "/v1/"}`)}}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.authorization.Store(r.Host+r.URL.Path, r.Header.Get("Authorization"))
	if page := s.pages[r.Host+r.URL.Path]; page != nil {
		page.ServeHTTP(w, r)
	} else {
		http.NotFound(w, r)
	}
}

// start returns a Source that connects only to this server, and has a token for registry.test.
func (s *server) start(t *testing.T, mirrorURL string) registry.Source {
	t.Helper()
	listening := httptest.NewTLSServer(s)
	t.Cleanup(listening.Close)
	transport := listening.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "127.0.0.1"
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, listening.Listener.Addr().String())
	}
	tokens := map[svchost.Hostname]map[string]any{"registry.test": {"token": "secret"}}
	source, err := registry.NewSource(transport, auth.StaticCredentialsSource(tokens), mirrorURL)
	must(t, err)
	return source
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func download(t *testing.T, p registry.Package) (string, error) {
	t.Helper()
	body, _, err := p.Open(t.Context())
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectError requires an error that contains want or, if that is empty, no error.
func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
