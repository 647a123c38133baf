//go:build unix

package schemafetch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

func TestScanFindsEachLayoutForThisPlatform(t *testing.T) {
	t.Setenv("TF_DATA_DIR", "")
	const (
		unpacked = thing + "/1.0.0/" + registry.Platform
		packed   = thing + "/" + executableName + "_2.0.0" + zipSuffix
		legacy   = ".terraform/plugins/" + registry.Platform + "/terraform-provider-aws_v2.70.0_x4"
	)
	folder, files := t.TempDir(), fstest.MapFS{}
	for _, name := range []string{
		unpacked + "/" + executableName, packed, legacy,
		thing + "/" + executableName + "_1.0.0" + zipSuffix,
		thing + "/3.0.0/other_platform/" + executableName,
		thing + "/latest/" + registry.Platform + "/" + executableName,
	} {
		files[name] = &fstest.MapFile{}
	}
	must(t, os.CopyFS(folder, files))
	got, err := Scan(folder)
	must(t, err)
	origin := "folder " + filepath.Base(folder)
	want := []Package{
		{Release{thing, "1.0.0"}, filepath.Join(folder, unpacked), origin},
		{Release{thing, "2.0.0"}, filepath.Join(folder, packed), origin},
		{Release{"registry.terraform.io/hashicorp/aws", "2.70.0"}, filepath.Join(folder, legacy), origin},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// workingFolder installs a script as version 1.0.0, and returns the path of a lock file with these hashes.
func workingFolder(t *testing.T, script, hashes string) (lockFile string) {
	t.Helper()
	t.Setenv("TF_DATA_DIR", "")
	folder := t.TempDir()
	must(t, os.CopyFS(folder, fstest.MapFS{
		".terraform/providers/" + thing + "/1.0.0/" + registry.Platform + "/" + executableName: {Data: []byte(script), Mode: 0o700},
		".terraform/providers/" + thing + "/1.0.0/" + registry.Platform + "/" + binaryName:     {Data: testBinary(), Mode: 0o700},
		workdir.LockFile: {Data: fmt.Appendf(nil, "provider %q {\n  version = \"1.0.0\"\n  hashes = [%s]\n}\n", thing, hashes)},
	}))
	return filepath.Join(folder, workdir.LockFile)
}

func TestRenderReadsAnInstalledProviderOnlyIfItIsLockedAndNeeded(t *testing.T) {
	script := providerScript("a")
	matching := strconv.Quote(contentHash(script))
	for name, c := range map[string]struct {
		hashes, pin, wantWarning string
		want                     jsonstate.Fidelity
		wantReads                int
	}{
		"locked":                    {hashes: matching, pin: "1.0.0", want: jsonstate.Exact, wantReads: 1},
		"another version is pinned": {hashes: matching, pin: "2.0.0", want: jsonstate.Partial},
		"no checksum":               {pin: "1.0.0", want: jsonstate.Partial, wantWarning: "has no checksum"},
		"another checksum":          {hashes: `"h1:other"`, pin: "1.0.0", want: jsonstate.Partial, wantWarning: "does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			x, lockFile := newFixture(t), workingFolder(t, script, c.hashes)
			opts := schemacache.RenderOptions{Pins: schemacache.Pins{thing: c.pin}}
			for range 2 {
				var out bytes.Buffer
				report, err := x.fetcher().Render(t.Context(), x.cache, &out, stateWith(t, "a"), lockFile, opts)
				must(t, err)
				if report.Fidelity != c.want || !json.Valid(out.Bytes()) {
					t.Errorf("got the fidelity %s, and the output %s", report.Fidelity, &out)
				}
			}
			if len(x.done) != c.wantReads {
				t.Errorf("read the provider %d times, want %d", len(x.done), c.wantReads)
			}
			expectError(t, errors.Join(x.warnings...), c.wantWarning)
		})
	}
}

func TestRenderWritesNothingBelowTheMinimumFidelity(t *testing.T) {
	x := newFixture(t)
	opts := schemacache.RenderOptions{Pins: schemacache.Pins{thing: "1.0.0"}, MinFidelity: jsonstate.Inferred}
	var out bytes.Buffer
	_, err := x.fetcher().Render(t.Context(), x.cache, &out, stateWith(t, "a"), workingFolder(t, "", ""), opts)
	if !errors.Is(err, jsonstate.ErrFidelity) || out.Len() > 0 {
		t.Errorf("got %v, and the output %s", err, &out)
	}
}

func TestACachedReleaseNeedNotBeInstalled(t *testing.T) {
	x, r := newFixture(t), Release{thing, "1.0.0"}
	folder := filepath.Dir(workingFolder(t, "", `"h1:any"`))
	must(t, os.RemoveAll(workdir.InstallDir(folder)))
	if err := x.fetcher().Sync(t.Context(), folder, true); !errors.Is(err, ErrIncomplete) {
		t.Errorf("with nothing cached, got %v", err)
	}
	expectError(t, errors.Join(x.warnings...), "is not installed")
	x.publish(r.Version, "a")
	must(t, x.fetcher().Fetch(t.Context(), r))
	must(t, x.fetcher().Sync(t.Context(), folder, true))
}

func TestAProviderReadsItsPackageButNoStateNearIt(t *testing.T) {
	if err := provider.CheckConfinement(); errors.Is(err, provider.ErrNoConfinement) {
		t.Skip(err)
	}
	t.Setenv("TF_DATA_DIR", "")
	const (
		installed = thing + "/1.0.0/" + registry.Platform
		cached    = "cache/" + registry.Platform
		legacy    = ".terraform/plugins/" + registry.Platform
	)
	// The executable is written in dir, and link leads to target.
	for name, c := range map[string]struct{ dir, executable, link, target, want string }{
		"unpacked":                   {dir: installed, want: "beside"},
		"linked to a plugin cache":   {dir: cached, link: installed, target: cached, want: "beside"},
		"linked to a working folder": {dir: ".", link: installed, target: "."},
		"a linked executable":        {dir: ".", link: installed + "/" + executableName, target: executableName},
		"a bare executable":          {dir: legacy, executable: executableName + "_v1.0.0_x4"},
	} {
		t.Run(name, func(t *testing.T) {
			x, folder := newFixture(t), t.TempDir()
			executable, beside := path.Join(c.dir, c.executable), path.Join(c.dir, "beside")
			if c.executable == "" {
				executable = path.Join(c.dir, executableName)
			}
			script := fmt.Sprintf("#!/bin/sh\nexec 3>&2 2>/dev/null\ncd '%s'\nread a < %s\nread b < terraform.tfstate\necho \"read [$a$b]\" >&3\n", folder, beside)
			must(t, os.CopyFS(folder, fstest.MapFS{
				executable: {Data: []byte(script), Mode: 0o700}, beside: {Data: []byte("beside")}, "terraform.tfstate": {Data: []byte("secret")},
			}))
			if link := filepath.Join(folder, c.link); c.link != "" {
				must(t, errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(filepath.Join(folder, c.target), link)))
			}
			expectError(t, x.fetcher().AddFolder(t.Context(), folder, ""), ErrIncomplete.Error())
			expectError(t, errors.Join(x.warnings...), "read ["+c.want+"]")
		})
	}
}
