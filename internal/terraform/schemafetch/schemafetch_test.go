//go:build unix

package schemafetch

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/schemacache"
)

func TestParseRelease(t *testing.T) {
	t.Parallel()
	const aws = "registry.terraform.io/hashicorp/aws"
	for given, want := range map[Release]Release{{"aws", ""}: {aws, ""}, {"hashicorp/aws", "v6.1"}: {aws, "6.1.0"}, {"aws", "~> 6"}: {}, {"a b", ""}: {}} {
		if got, err := ParseRelease(given.Provider, given.Version); got != want || (err != nil) != (want == Release{}) {
			t.Errorf("%s: got %s, %v", given, got, err)
		}
	}
}

func TestFetchDefaultsToTheLockedVersionAndThenTheNewestStableOne(t *testing.T) {
	x := newFixture(t)
	for _, version := range []string{"1.2.0", "1.9.0", "1.10.0", "2.0.0-beta1", "latest"} {
		x.publish(version, "a")
	}
	f := x.fetcher()
	must(t, f.Fetch(t.Context(), Release{Provider: thing}))
	f.Lock = lockOf("1.2.0")
	must(t, f.Fetch(t.Context(), Release{Provider: thing}))
	must(t, f.Fetch(t.Context(), Release{thing, "2.0.0-beta1"}))
	x.expectLocated("1.10.0", "1.2.0", "2.0.0-beta1")
}

func TestACachedReleaseIsFetchedAgainOnlyToReplaceIt(t *testing.T) {
	x, r := newFixture(t), Release{thing, "1.0.0"}
	x.publish(r.Version, "a")
	first := x.fetcher()
	for _, f := range []*Fetcher{first, first, x.fetcher()} {
		must(t, f.Fetch(t.Context(), r))
	}
	x.expectLocated(r.Version)

	x.publish(r.Version, "b")
	replacing := x.fetcher()
	replacing.Replace = true
	must(t, replacing.Fetch(t.Context(), r))
	var changed []bool
	for _, entry := range x.done {
		changed = append(changed, entry.Changed)
	}
	if want := []bool{true, false, false, true}; !slices.Equal(changed, want) {
		t.Errorf("reported the changes %v, want %v", changed, want)
	}
}

func TestFetchingADamagedReleaseRepairsIt(t *testing.T) {
	x, r, ctx := newFixture(t), Release{thing, "1.0.0"}, t.Context()
	x.publish(r.Version, "a")
	must(t, x.fetcher().Fetch(ctx, r))
	indexes, err := x.blobs.List(ctx, "schemas/v1/index/")
	must(t, err)
	must(t, x.blobs.Put(ctx, indexes[0], nil))
	x.cache = schemacache.New(x.blobs, schemacache.Options{}) // The first has the index in memory.

	repairing := x.fetcher()
	for _, f := range []*Fetcher{repairing, repairing, x.fetcher()} {
		must(t, f.Fetch(ctx, r))
	}
	x.expectLocated(r.Version, r.Version)
	if damage, err := x.cache.Verify(ctx); damage != nil || err != nil {
		t.Errorf("afterwards, the cache has the damage %v, %v", damage, err)
	}
}

func TestAPackageRunsOnlyIfItMatchesTheSourceAndTheLockFile(t *testing.T) {
	// The script fails, so that the error shows whether it ran.
	const script, ran = "#!/bin/sh\necho it ran >&2\n", "it ran"
	archive := packageOf(t, script)
	zh, h1 := zipHash(archive), contentHash(script)
	for name, c := range map[string]struct {
		source []string
		lock   Lock
		want   string
	}{
		"no hashes":                   {},
		"zh from the source, h1 lock": {[]string{zh}, lockOf("1.0.0", "zh:other", h1), ""},
		"h1 from the source, zh lock": {[]string{"h1:other", h1}, lockOf("1.0.0", zh), ""},
		"another version is locked":   {[]string{zh}, lockOf("2.0.0", "zh:other"), ""},
		"the source differs":          {[]string{"zh:other", "h1:other"}, lockOf("1.0.0", zh), "any checksum that mirror"},
		"unknown kind of hash":        {[]string{"h9:other"}, Lock{}, "any checksum that mirror"},
		"the lock file differs":       {[]string{zh}, lockOf("1.0.0", "h1:other"), "any checksum that the lock file records"},
	} {
		t.Run(name, func(t *testing.T) {
			x, temporary := newFixture(t), t.TempDir()
			t.Setenv("TMPDIR", temporary)
			x.put("1.0.0", archive, c.source...)
			f := x.fetcher()
			f.Lock = c.lock
			err := f.Fetch(t.Context(), Release{thing, "1.0.0"})
			expectError(t, err, cmp.Or(c.want, ran))
			if didRun := strings.Contains(fmt.Sprint(err), ran); didRun != (c.want == "") {
				t.Errorf("the provider ran: %v", didRun)
			}
			if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
				t.Errorf("left the temporary files %v, %v", left, err)
			}
		})
	}
}

func TestAnUnusableArchiveIsRefused(t *testing.T) {
	t.Parallel()
	// listing returns an archive whose files have headers but no content.
	listing := func(headers ...zip.FileHeader) []byte {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		for _, header := range headers {
			_, err := w.CreateRaw(&header)
			must(t, err)
		}
		must(t, w.Close())
		return out.Bytes()
	}
	file, large, link := zip.FileHeader{Name: "a"}, zip.FileHeader{Name: "a", UncompressedSize64: maxUnpacked/2 + 1}, zip.FileHeader{Name: "a"}
	link.SetMode(fs.ModeSymlink)
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"not a zip":        {[]byte("<html>"), "cannot be read as a zip archive"},
		"parent folder":    {zipOf(t, "a/../../b", ""), "would escape its folder"},
		"absolute path":    {zipOf(t, filepath.Join(t.TempDir(), "a"), ""), "would escape its folder"},
		"backslash":        {zipOf(t, `..\a`, ""), "would escape its folder"},
		"link":             {listing(link), "is a link or a device"},
		"large in total":   {listing(large, large), "expands past the limit"},
		"too many files":   {listing(slices.Repeat([]zip.FileHeader{file}, maxFiles+1)...), "more files than the limit"},
		"one name twice":   {listing(file, file), "duplicate entries"},
		"another provider": {zipOf(t, executableName+"amajig", ""), "no executable named " + executableName},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newFixture(t)
			x.put("1.0.0", c.archive)
			expectError(t, x.fetcher().Fetch(t.Context(), Release{thing, "1.0.0"}), c.want)
		})
	}
}
