// Package registry downloads provider packages from the registries that their addresses name, or
// from a network mirror.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"runtime"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/hashicorp/terraform-svchost/auth"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/helpers/retry"
)

// Platform is the kind of package that can run here.
const Platform = runtime.GOOS + "_" + runtime.GOARCH

const (
	// The AWS provider's list of versions takes under 1 MB.
	maxDocument = 16 << 20
	// A request fails if the server sends nothing for this long.
	stallTimeout = time.Minute
)

// ErrNotPublished is matched when a source has no such provider or version, or no package of it that can run here.
var ErrNotPublished = errors.New("not published")

// UnreachableError is a failure that is likely to pass, and to be the same for every provider on a host.
type UnreachableError struct{ Err error }

func (e UnreachableError) Error() string { return e.Err.Error() }
func (e UnreachableError) Unwrap() error { return e.Err }

// Source is a place that publishes providers. It is not safe for concurrent use.
type Source interface {
	// Versions lists a provider's versions in no order, without those known not to run here.
	Versions(ctx context.Context, provider tfaddr.Provider) ([]string, error)
	// Locate finds a version's package for this platform.
	Locate(ctx context.Context, provider tfaddr.Provider, version string) (Package, error)
	// Qualify finds the namespace of a provider that a state from before Terraform 0.13 knows only by name.
	Qualify(ctx context.Context, guess tfaddr.Provider) (tfaddr.Provider, error)
}

// Package is a zip archive that can be downloaded, or a provider on disk.
type Package struct {
	// Origin names the registry or mirror.
	Origin string
	// Hashes are the checksums that the source gives, written as in a lock file. The archive must match one, if there are any.
	Hashes []string
	// Unsigned is set if a registry gave no key for it.
	Unsigned bool
	// Path is set, in place of anything to download, for a package that is on this machine.
	Path string

	client *client
	url    *url.URL
}

// Open starts the download, with no token but with any login from .netrc, and returns its size or -1. The caller must check Hashes.
func (p Package) Open(ctx context.Context) (io.ReadCloser, int64, error) {
	resp, err := p.client.open(ctx, p.url, addNetrcLogin)
	if err != nil {
		return nil, 0, fmt.Errorf("downloading the package: %w", err)
	}
	return resp.Body, resp.ContentLength, nil
}

// client makes the requests of a Source.
type client struct {
	http        *http.Client
	credentials auth.CredentialsSource
}

// NewSource returns the network mirror at mirrorURL or, if that is empty, the registries that
// providers' addresses name. It sends each host its own token, if there is one.
func NewSource(transport http.RoundTripper, credentials auth.CredentialsSource, mirrorURL string) (Source, error) {
	c := &client{&http.Client{Transport: transport, CheckRedirect: checkRedirect}, credentials}
	if mirrorURL == "" {
		return &registries{c, map[svchost.Hostname]*url.URL{}}, nil
	}
	base, err := url.Parse(mirrorURL)
	if err != nil || base.User != nil || requireSecure(base) != nil {
		return nil, errors.New("a mirror's address must be a folder, or an https:// URL with no password in it")
	}
	return &mirror{c, base}, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("it redirects without end")
	}
	// Go would keep the token for another port, or a subdomain.
	if next.URL.Host != via[0].URL.Host {
		next.Header.Del("Authorization")
	}
	return requireSecure(next.URL)
}

// requireSecure refuses plain HTTP beyond this machine, since what is downloaded will be run.
func requireSecure(u *url.URL) error {
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
		return nil
	}
	return fmt.Errorf("the address at %q is not an https:// URL", u.Host)
}

const errNotFound statusError = http.StatusNotFound

// authorize adds credentials to a request, if there are any.
type authorize func(*http.Request) error

func anonymous(*http.Request) error { return nil }

func (c *client) addToken(req *http.Request) error {
	host, err := svchost.ForComparison(req.URL.Host)
	if err != nil {
		return nil //nolint:nilerr // No token can be configured for such a host.
	}
	token, err := c.credentials.ForHost(host)
	if token != nil {
		token.PrepareRequest(req)
	}
	return err
}

// statusError is an answer other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }

// retryOnce is what Terraform and OpenTofu do.
var retryOnce = retry.Policy{First: time.Second, Max: time.Second, Tries: 2}

// open names only the host in its errors, because the rest of a signed URL is a secret.
func (c *client) open(ctx context.Context, u *url.URL, authorize authorize) (*http.Response, error) {
	if err := requireSecure(u); err != nil {
		return nil, err
	}
	req, err := http.NewRequest(http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("the address at %q is not a URL", u.Host)
	}
	req.Header.Set("User-Agent", "statemill")
	if err := authorize(req); err != nil {
		return nil, fmt.Errorf("finding credentials for %s: %w", u.Host, err)
	}
	mayPass := func(err error) bool { return errors.As(err, new(UnreachableError)) }
	return retry.Do(ctx, retryOnce, mayPass, func() (*http.Response, error) { return c.send(ctx, req) })
}

func (c *client) send(ctx context.Context, req *http.Request) (*http.Response, error) {
	u := req.URL
	ctx, watchdog := iowatch.Start(ctx, "it", stallTimeout)
	resp, err := c.http.Do(req.WithContext(ctx))
	if err != nil {
		watchdog.Stop()
		return nil, UnreachableError{fmt.Errorf("cannot reach %s: %w", u.Host, errors.Unwrap(err))}
	}
	resp.Body = watchdog.Download(resp.Body)
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	_ = resp.Body.Close()
	err = fmt.Errorf("%s answered %w", u.Host, statusError(resp.StatusCode))
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		err = UnreachableError{err}
	}
	return nil, err
}

// get returns a small document, and the URL that links in it are relative to.
func (c *client) get(ctx context.Context, u *url.URL, authorize authorize) ([]byte, *url.URL, error) {
	resp, err := c.open(ctx, u, authorize)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxDocument))
	if errors.As(err, new(*http.MaxBytesError)) {
		err = errors.New("it is past the limit of 16 MiB")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the answer from %s: %w", u.Host, err)
	}
	return data, resp.Request.URL, nil
}

func getJSON[T any](ctx context.Context, c *client, u *url.URL) (doc T, base *url.URL, err error) {
	data, base, err := c.get(ctx, u, c.addToken)
	if errors.Is(err, statusError(http.StatusUnauthorized)) || errors.Is(err, statusError(http.StatusForbidden)) {
		err = fmt.Errorf("%w; give it a valid token with `terraform login %s`, or in a TF_TOKEN_ variable", err, u.Host)
	}
	if err == nil && json.Unmarshal(data, &doc) != nil {
		err = fmt.Errorf("%s did not answer as a provider registry or mirror does", u.Host)
	}
	return doc, base, err
}

func resolve(base *url.URL, link string) (*url.URL, error) {
	u, err := base.Parse(link)
	if err != nil || link == "" {
		return nil, fmt.Errorf("%s gave a link that is not a URL", base.Host)
	}
	return u, nil
}

// notPublished turns a 404 into ErrNotPublished.
func notPublished(err error, where string) error {
	if errors.Is(err, errNotFound) {
		return fmt.Errorf("%w on %s for %s", ErrNotPublished, where, Platform)
	}
	return err
}
