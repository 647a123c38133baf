package registry_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

const (
	versionsPage = "registry.test/v1/acme/thing/versions"
	downloadPage = "registry.test/v1/acme/thing/1.0.0/download/" + runtime.GOOS + "/" + runtime.GOARCH
	sums         = "ffff  other.zip\nabcd *thing.zip\n"
)

// sign returns a new key, as a registry lists it, and its signature of sums. Both date from 2020.
func sign(t *testing.T, keyLifetime time.Duration) (key, signature string) {
	return signWith(t, &packet.Config{KeyLifetimeSecs: uint32(keyLifetime.Seconds())})
}

func signWith(t *testing.T, config *packet.Config) (key, signature string) {
	t.Helper()
	config.Algorithm, config.Time = packet.PubKeyAlgoEdDSA, func() time.Time { return time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC) }
	entity, err := openpgp.NewEntity("Test", "", "", config)
	must(t, err)
	var public, signed strings.Builder
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	must(t, err)
	must(t, errors.Join(entity.Serialize(armored), armored.Close(), openpgp.DetachSign(&signed, entity, strings.NewReader(sums), config)))
	return fmt.Sprintf(`{"ascii_armor": %q}`, public.String()), signed.String()
}

// release is what a registry says about version 1.0.0.
type release struct{ filename, shasum, keys, sums, signature string }

func (s *server) publish(r release) {
	s.pages[downloadPage] = text(fmt.Sprintf(`{"filename": %q, "shasum": %q, "signing_keys": {"gpg_public_keys": [%s]},
		"download_url": "/thing.zip", "shasums_url": "/sums", "shasums_signature_url": "/sums.sig"}`, r.filename, r.shasum, r.keys))
	s.pages["registry.test/sums"] = text(r.sums)
	s.pages["registry.test/sums.sig"] = text(r.signature)
	s.pages["registry.test/thing.zip"] = text("archive")
}

func TestLocateRequiresASignedChecksum(t *testing.T) {
	t.Parallel()
	key, signature := sign(t, 0)
	expiredKey, expiredSignature := sign(t, time.Hour)
	for name, c := range map[string]struct {
		release release
		want    string
	}{
		"valid":                       {release{"thing.zip", "ABCD", key, sums, signature}, ""},
		"expired key":                 {release{"thing.zip", "abcd", expiredKey, sums, expiredSignature}, ""},
		"after an unreadable key":     {release{"thing.zip", "abcd", `{"ascii_armor": "?"},` + key, sums, signature}, ""},
		"no key":                      {release{"thing.zip", "abcd", "", sums, signature}, "has no signature"},
		"unlisted key":                {release{"thing.zip", "abcd", key, sums, expiredSignature}, "is not valid"},
		"empty signature":             {release{"thing.zip", "abcd", key, sums, ""}, "is not valid"},
		"altered sums":                {release{"thing.zip", "1234", key, "1234  thing.zip\n", signature}, "is not valid"},
		"altered sums, expired key":   {release{"thing.zip", "1234", expiredKey, "1234  thing.zip\n", expiredSignature}, "is not valid"},
		"unsigned checksum":           {release{"thing.zip", "1234", key, sums, signature}, "not among the published ones"},
		"the checksum of another zip": {release{"thing.zip", "ffff", key, sums, signature}, "not among the published ones"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer()
			s.publish(c.release)
			p, err := s.start(t, "").Locate(t.Context(), thing, "1.0.0")
			expectError(t, err, c.want)
			if err == nil && (p.Origin != "registry registry.test" || !slices.Equal(p.Hashes, []string{"zh:abcd"})) {
				t.Errorf("got %+v", p)
			}
		})
	}
}

func TestTheTokenGoesOnlyToTheRegistrysOwnAPI(t *testing.T) {
	t.Parallel()
	s := newServer()
	key, signature := sign(t, 0)
	s.publish(release{"thing.zip", "abcd", key, sums, signature})
	s.pages[versionsPage] = http.RedirectHandler("https://cdn.registry.test/versions", http.StatusFound)
	s.pages["cdn.registry.test/versions"] = text("{}")
	source := s.start(t, "")
	_, err := source.Versions(t.Context(), thing)
	must(t, err)
	p, err := source.Locate(t.Context(), thing, "1.0.0")
	must(t, err)
	if content, err := download(t, p); content != "archive" || err != nil {
		t.Errorf("downloaded %q, %v", content, err)
	}
	for page, want := range map[string]string{
		versionsPage: "Bearer secret", downloadPage: "Bearer secret",
		"cdn.registry.test/versions": "", "registry.test/sums": "", "registry.test/sums.sig": "", "registry.test/thing.zip": "",
	} {
		if got, _ := s.authorization.Load(page); got != want {
			t.Errorf("%s was sent %q, want %q", page, got, want)
		}
	}
}

func TestVersionsLeavesOutThoseThatCannotRunHere(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.pages[versionsPage] = text(fmt.Sprintf(`{"versions": [
		{"version": "1.0.0", "protocols": ["4"]},
		{"version": "2.0.0", "protocols": ["4", "5.1"]},
		{"version": "3.0.0", "platforms": [{"os": %[1]q, "arch": "other"}]},
		{"version": "4.0.0", "protocols": ["6.0"], "platforms": [{"os": %[1]q, "arch": %[2]q}]},
		{"version": "5.0.0"}]}`, runtime.GOOS, runtime.GOARCH))
	got, err := s.start(t, "").Versions(t.Context(), thing)
	if want := []string{"2.0.0", "4.0.0", "5.0.0"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestOnlyAMissingProviderCountsAsNotPublished(t *testing.T) {
	t.Parallel()
	const discoveryPage = "registry.test/.well-known/terraform.json"
	for name, c := range map[string]struct {
		page         string
		answer       http.Handler
		want         string
		notPublished bool
	}{
		"no such provider":    {versionsPage, nil, "not published on registry registry.test", true},
		"no discovery":        {discoveryPage, nil, "is not a provider registry", true},
		"only modules":        {discoveryPage, text(`{"modules.v1": "/m/"}`), "is not a provider registry", true},
		"discovery fails":     {discoveryPage, status(http.StatusBadGateway), "answered 502", false},
		"token refused":       {versionsPage, status(http.StatusForbidden), "terraform login registry.test", false},
		"not JSON":            {versionsPage, text("<html>"), "did not answer as a provider registry", false},
		"too large":           {versionsPage, text(strings.Repeat(" ", 16<<20) + "{}"), "limit of 16 MiB", false},
		"redirect loop":       {versionsPage, http.RedirectHandler("versions", http.StatusFound), "redirects without end", false},
		"redirect to HTTP":    {versionsPage, http.RedirectHandler("http://registry.test/", http.StatusFound), "not an https:// URL", false},
		"service is not TLS":  {discoveryPage, text(`{"providers.v1": "http://registry.test/"}`), "not an https:// URL", false},
		"service has no link": {discoveryPage, text(`{"providers.v1": ""}`), "not a URL", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer()
			s.pages[c.page] = c.answer
			_, err := s.start(t, "").Versions(t.Context(), thing)
			expectError(t, err, c.want)
			if errors.Is(err, registry.ErrNotPublished) != c.notPublished {
				t.Errorf("ErrNotPublished does not classify %v correctly", err)
			}
		})
	}
}

// asOpenTofu serves the same pages under the name of OpenTofu's registry.
func (s *server) asOpenTofu() tfaddr.Provider {
	for page, handler := range maps.Clone(s.pages) {
		s.pages[strings.Replace(page, "registry.test", "registry.opentofu.org", 1)] = handler
	}
	return tfaddr.MustParseProviderSource("registry.opentofu.org/acme/thing")
}

func TestOpenTofusRegistryNeedsNoKey(t *testing.T) {
	t.Parallel()
	key, signature := sign(t, 0)
	briefKey, briefSignature := signWith(t, &packet.Config{SigLifetimeSecs: 60})
	for name, c := range map[string]struct {
		release         release
		want, elsewhere string
	}{
		"no key":                  {release{"thing.zip", "abcd", "", sums, ""}, "", "has no signature"},
		"no key, another sum":     {release{"thing.zip", "1234", "", sums, ""}, "its checksum is not among", "has no signature"},
		"expired signature":       {release{"thing.zip", "abcd", briefKey, sums, briefSignature}, "", "is not valid"},
		"expired, and altered":    {release{"thing.zip", "1234", briefKey, "1234  thing.zip\n", briefSignature}, "is not valid", "is not valid"},
		"a key that did not sign": {release{"thing.zip", "abcd", briefKey, sums, signature}, "is not valid", "is not valid"},
		"signed":                  {release{"thing.zip", "abcd", key, sums, signature}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer()
			s.publish(c.release)
			there, source := s.asOpenTofu(), s.start(t, "")
			p, err := source.Locate(t.Context(), there, "1.0.0")
			expectError(t, err, c.want)
			if err == nil && p.Unsigned != (c.release.keys == "") {
				t.Errorf("got %+v", p)
			}
			_, err = source.Locate(t.Context(), thing, "1.0.0")
			expectError(t, err, c.elsewhere)
		})
	}
}

func TestACallIsTriedTwice(t *testing.T) {
	t.Parallel()
	for failures, want := range map[int32]string{1: "", 2: "answered 503"} {
		s, calls := newServer(), new(atomic.Int32)
		s.pages[versionsPage] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) <= failures {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			text("{}")(w, r)
		})
		_, err := s.start(t, "").Versions(t.Context(), thing)
		if expectError(t, err, want); calls.Load() != 2 {
			t.Errorf("made %d calls", calls.Load())
		}
	}
}

func TestANetrcLoginGoesOnlyWithThePackage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "netrc")
	must(t, os.WriteFile(path, []byte("# ours\r\nmachine other.test login a password b\r\nmachine registry.test\r\n  login user\r\n  password pass\r\n"), 0o600))
	t.Setenv("NETRC", path)
	s := newServer()
	key, signature := sign(t, 0)
	s.publish(release{"thing.zip", "abcd", key, sums, signature})
	p, err := s.start(t, "").Locate(t.Context(), thing, "1.0.0")
	must(t, err)
	_, err = download(t, p)
	must(t, err)
	for page, want := range map[string]string{"registry.test/thing.zip": "Basic dXNlcjpwYXNz", "registry.test/sums": "", downloadPage: "Bearer secret"} {
		if got, _ := s.authorization.Load(page); got != want {
			t.Errorf("%s was sent %q, want %q", page, got, want)
		}
	}
}
