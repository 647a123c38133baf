package registry_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

const (
	mirrorURL    = "https://mirror.test/base"
	mirrorFolder = "mirror.test/base/registry.test/acme/thing/"
)

func archives(platform, url string) http.Handler {
	return text(fmt.Sprintf(`{"archives": {%q: {"url": %q, "hashes": ["h1:x"]}}}`, platform, url))
}

func TestAMirrorListsAndLocatesPackages(t *testing.T) {
	t.Parallel()
	s := newServer()
	s.pages[mirrorFolder+"index.json"] = text(`{"versions": {"1.0.0": {}, "2.0.0": {}}}`)
	s.pages[mirrorFolder+"1.0.0.json"] = archives(registry.Platform, "thing.zip")
	s.pages[mirrorFolder+"2.0.0.json"] = archives("other_platform", "thing.zip")
	s.pages[mirrorFolder+"thing.zip"] = text("archive")
	source := s.start(t, mirrorURL)

	versions, err := source.Versions(t.Context(), thing)
	slices.Sort(versions)
	if err != nil || !slices.Equal(versions, []string{"1.0.0", "2.0.0"}) {
		t.Errorf("got %v, %v", versions, err)
	}
	p, err := source.Locate(t.Context(), thing, "1.0.0")
	must(t, err)
	if content, err := download(t, p); content != "archive" || p.Origin != "mirror mirror.test" || !slices.Equal(p.Hashes, []string{"h1:x"}) {
		t.Errorf("downloaded %q, %v from %+v", content, err, p)
	}
	if got, _ := s.authorization.Load(mirrorFolder + "index.json"); got != "" {
		t.Errorf("the mirror was sent %q", got)
	}
	for _, version := range []string{"2.0.0", "3.0.0"} {
		if _, err := source.Locate(t.Context(), thing, version); !errors.Is(err, registry.ErrNotPublished) {
			t.Errorf("%s: got %v", version, err)
		}
	}
}

func TestAFailedDownloadDoesNotRevealItsSignedURL(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"https://files.test/missing?signature=secret": "files.test answered 404",
		"https://files.test/broken?signature=secret":  "cannot reach files.test",
		"http://files.test/plain?signature=secret":    "not an https:// URL",
	} {
		s := newServer()
		s.pages[mirrorFolder+"1.0.0.json"] = archives(registry.Platform, url)
		s.pages["files.test/broken"] = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		p, err := s.start(t, mirrorURL).Locate(t.Context(), thing, "1.0.0")
		must(t, err)
		_, err = download(t, p)
		expectError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMirrorsAddressMustBeSecure(t *testing.T) {
	t.Parallel()
	for address, valid := range map[string]bool{
		"https://mirror.test/": true, "http://127.0.0.1:1/": true, "http://localhost:1/": true,
		"http://mirror.test/": false, "https://user:password@mirror.test/": false, "https:///path": false, "folder": false,
	} {
		if _, err := registry.NewSource(nil, nil, address); (err == nil) != valid {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
