//go:build unix

package schemafetch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"github.com/hashicorp/terraform-svchost/auth"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// publicFetcher uses a loopback server under every host name. That has acme/thing 1.0.0, with no key.
func (x *fixture) publicFetcher(allow string) *Fetcher {
	archive := packageOf(x.t, providerScript("id"))
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/.well-known/terraform.json": `{"providers.v1":"/v1/"}`,
		"/v1/-/thing/versions":        `{"id":"terraform-providers/thing","moved_to":"Acme/thing"}`,
		"/v1/acme/thing/versions":     `{"versions":[{"version":"1.0.0"}]}`,
		"/v1/acme/thing/1.0.0/":       fmt.Sprintf(`{"filename":"thing.zip","download_url":"/zip","shasums_url":"/sums","shasum":"%x"}`, sha256.Sum256(archive)),
		"/sums":                       fmt.Sprintf("%x  thing.zip\n", sha256.Sum256(archive)),
		"/zip":                        string(archive),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	server := httptest.NewTLSServer(mux)
	x.t.Cleanup(server.Close)
	transport := server.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "127.0.0.1"
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	f, rule := x.fetcher(), Rule("")
	must(x.t, rule.UnmarshalText([]byte(allow)))
	source, err := registry.NewSource(transport, auth.NoCredentials, "")
	must(x.t, err)
	f.Source, f.Allow = source, Allow{rule}
	return f
}

func TestAnUnsignedPackageIsNamedAsSuch(t *testing.T) {
	x := newFixture(t)
	must(t, x.publicFetcher("acme").Fetch(t.Context(), Release{"registry.opentofu.org/acme/thing", "1.0.0"}))
	if len(x.warnings) != 1 || !strings.Contains(x.warnings[0].Error(), "is unsigned") || !strings.HasSuffix(x.done[0].Source, "(unsigned)") {
		t.Errorf("got the warnings %v, and %+v", x.warnings, x.done)
	}
}

// withSignatures stands for a registry that has a key, by taking its packages from the mirror.
type withSignatures struct {
	registry.Source
	packages registry.Source
}

func (s withSignatures) Locate(ctx context.Context, provider tfaddr.Provider, version string) (registry.Package, error) {
	return s.packages.Locate(ctx, provider, version)
}

func TestAProviderFromBeforeNamespacesIsLookedUp(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "id")
	fetchFor := func(provider, allow string) (Outcome, error) {
		state := strings.Replace(string(stateWith(t, "id")), `provider[\"`+thing+`\"]`, provider, 1)
		measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
			return x.cache.Fits(ctx, []byte(state), only)
		}
		fits, err := measure(t.Context(), nil)
		must(t, err)
		f := x.publicFetcher(allow)
		f.Source = withSignatures{f.Source, x.fetcher().Source}
		return f.FetchFor(t.Context(), fits[0], measure)
	}
	_, err := fetchFor(`provider[\"registry.terraform.io/hashicorp/thing\"]`, "*")
	expectError(t, err, "not published")
	_, err = fetchFor("provider.thing", "hashicorp")
	expectError(t, err, "--allow 'hashicorp/*,registry.terraform.io/acme/thing'")
	x.expectLocated()
	if out, err := fetchFor("provider.thing", "registry.terraform.io/acme/thing"); err != nil || out.Provider != "registry.terraform.io/acme/thing" || out.Unfit > 0 {
		t.Errorf("got %+v, %v", out, err)
	}
}
